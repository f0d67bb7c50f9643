"""The compiler's two representations: a `Function` of whole arrays, and a `BlockKernel` for one launch."""
