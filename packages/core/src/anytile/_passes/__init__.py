"""From a `Function` to source: `fusion` makes groups, `tiling` a block kernel of each, and `render` text."""
