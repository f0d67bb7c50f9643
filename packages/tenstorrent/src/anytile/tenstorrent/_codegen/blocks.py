"""Sizes a launch's blocks by rough counts of cycles. Each size is compiled in, so the choices are few."""

import itertools
import math
from dataclasses import replace

from anytile.backend import Primitive, Target
from anytile.backend.dtypes import BFLOAT16, FLOAT32
from anytile.backend.ir import Group, expand, rows
from anytile.tenstorrent._models import Model
from anytile.tenstorrent._program import TILE_ELEMENTS, TILE_SIDE

TARGET = Target(
    block=(TILE_SIDE, TILE_SIDE),
    dot_block=(TILE_SIDE, TILE_SIDE, TILE_SIDE),
    types=(BFLOAT16, FLOAT32),
    dot_types=(BFLOAT16,),
    # erf_tile is 3e-3 off, and recip_tile gives zero for the smallest normal results.
    expanded=frozenset({Primitive.ERF, Primitive.ERFC, Primitive.EXPIT, Primitive.RECIPROCAL}),
    word=BFLOAT16.itemsize,
)
NATIVE_TARGET = replace(TARGET, block=(4, TILE_ELEMENTS), library=frozenset({"exp", "vecadd"}))
"""A block is the `kNativeTiles` of `launch.hpp`."""

# In cycles.
_ROW = 24  # to ask the NoC for one
_BLOCK = 500  # to wait for DRAM
_TILE = 600  # for a little elementwise work
_TILE_PRODUCT = 64
_TILE_MOVE = 64  # between L1 and Dst

# In float32 tiles of L1, which has room for 340. The rest is for spills.
_ROOM = 224
_ROOM_FOR_SCRATCH = 96
_MOST_INNER_TILES = 16


def target_for(group: Group, model: Model, cores: int) -> Target:
    if group.inner:
        return replace(TARGET, dot_block=_dot_block(group, model, cores))
    if len(group.sizes) == 1:
        return TARGET
    target = replace(TARGET, block=_block(group, cores))
    if not group.reduces:
        return target
    keeping = replace(target, has_scratch=True)
    kept = sum(len(each.kept) for each in rows.passes(expand(group, target.expanded), keeping))
    row = _count(group.sizes[-1], target.block[1]) * target.block[1] // TILE_SIDE
    return keeping if kept * row <= _ROOM_FOR_SCRATCH else target


def _block(group: Group, cores: int) -> tuple[int, int]:
    *batch, height, width = group.sizes
    arrays = len(group.reads) + len(group.writes)
    if group.reduces or any(read.strides[-2] and not read.strides[-1] for read in group.reads):
        room = _ROOM - _ROOM_FOR_SCRATCH * group.reduces
        choices = [(TILE_SIDE, TILE_SIDE * tiles) for tiles in (1, 2, 4) if 3 * arrays * tiles <= room]
        choices += [] if group.reduces else [(1, TILE_ELEMENTS)]
    elif width < TILE_SIDE:  # so many rows that each block starts on an aligned address
        choices = [(TILE_SIDE // width * TILE_SIDE, width)]
    else:
        choices = [(TILE_ELEMENTS // columns, columns) for columns in (32, 128, 512, 1024)]

    def cycles(block: tuple[int, int]) -> int:
        across, down = _count(width, block[1]), math.prod(batch) * _count(height, block[0])
        rounds = _count(down, cores) * across if group.reduces else down * across
        return rounds * (_BLOCK + block[0] * _ROW + _count(math.prod(block), TILE_ELEMENTS) * _TILE)

    return min(choices, key=cycles, default=TARGET.block)


def _dot_block(group: Group, model: Model, cores: int) -> tuple[int, int, int]:
    """A large block reads and tilizes less, and a small one uses more cores."""
    *batch, height, width = group.sizes
    down, across, depth = (_count(size, TILE_SIDE) for size in (height, width, group.inner))
    others = len(group.reads) + len(group.writes) - 2
    is_transposed = all(read.inner_stride in (0, 1) for read in group.reads)

    def fits(rows: int, columns: int, inner: int) -> bool:
        return 2 * (rows + columns) * inner + (3 + 3 * others) * rows * columns <= _ROOM

    def cycles(block: tuple[int, int, int]) -> float:
        rows, columns, inner = block
        programs, tiles = math.prod(batch) * down // rows * across // columns, (rows + columns) * inner
        nbytes = tiles * TILE_ELEMENTS * BFLOAT16.itemsize
        asking = TILE_SIDE * _ROW * (rows + (columns if is_transposed else inner))
        reading = _BLOCK + max(asking, nbytes / model.noc_bytes_per_cycle)
        computing = rows * columns * (inner * _TILE_PRODUCT + 4 * _TILE_MOVE) + tiles * _TILE_MOVE
        steps = _count(depth, inner)
        on_a_core = steps * max(reading, computing) + min(reading, computing) + rows * columns * 3 * _TILE
        in_dram = programs * steps * nbytes * model.clock_hz / model.dram_bytes_per_second
        return max(_count(programs, cores) * on_a_core, in_dram)

    inners = {_count(depth, _count(depth, most)) for most in (1, 4, 8, _MOST_INNER_TILES)}
    choices = [
        (rows, columns, inner)
        for rows, columns, inner in itertools.product((1, 2, 4), (1, 2, 4, 8), sorted(inners))
        if down % rows == across % columns == 0 and fits(rows, columns, inner)
    ]
    rows, columns, inner = min(choices, key=cycles, default=(1, 1, 1))
    return rows * TILE_SIDE, columns * TILE_SIDE, inner * TILE_SIDE


def _count(amount: int, unit: int) -> int:
    return -(-amount // unit)
