"""The kernel that looks through an array where it lies, for a card whose host does not have it."""

import functools

from anytile.backend import BlockKernel, Primitive
from anytile.backend.dtypes import FLOAT32, INT64, DType
from anytile.backend.ir import KernelBuilder, Value, Window, block
from anytile.tenstorrent._program import TILE_ELEMENTS, TILE_SIDE


@functools.cache
def magnitudes_kernel(dtype: DType) -> BlockKernel:
    """Each program gives the largest magnitude in its `share` of the pages of `rows` of 32 elements."""
    out, tile = KernelBuilder(), (TILE_SIDE, TILE_SIDE)
    source, result = out.array("source", dtype), out.array("largest", FLOAT32, is_written=True)
    rows, share = out.scalar("rows"), out.scalar("share")
    program = out.define(block.ProgramId, INT64, (), 0)

    def magnitudes(counter: Value) -> list[Value]:
        page = out.index(Primitive.ADD, out.index(Primitive.MULTIPLY, program, share), counter)
        left = out.index(Primitive.SUBTRACT, rows, out.index(Primitive.MULTIPLY, page, TILE_SIDE))
        bounds = out.index(Primitive.MINIMUM, out.index(Primitive.MAXIMUM, left, 0), TILE_SIDE), TILE_SIDE
        window = Window(source, out.index(Primitive.MULTIPLY, page, TILE_ELEMENTS), (TILE_SIDE, 1), bounds)
        loaded = out.define(block.Load, FLOAT32, tile, window, out.constant(0, FLOAT32))
        return [out.apply(Primitive.ABSOLUTE, loaded)]

    (largest,) = out.fold(share, Primitive.MAXIMUM, magnitudes)
    column = out.define(block.Reduce, FLOAT32, (TILE_SIDE, 1), Primitive.MAXIMUM, largest, TILE_SIDE)
    row = out.define(block.Transpose, FLOAT32, (1, TILE_SIDE), column)
    one = out.define(block.Reduce, FLOAT32, (1, 1), Primitive.MAXIMUM, row, TILE_SIDE)
    out.emit(block.Store, [], Window(result, program, (0, 0), (1, 1)), one)
    return out.finish("magnitudes", 1)
