"""AIE MLIR on xDSL. `aie`, `objectfifo`, `dma` and `aiex` hold the operations, and `text` reads them."""
