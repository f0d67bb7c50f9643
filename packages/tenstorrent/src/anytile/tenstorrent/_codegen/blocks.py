"""Sizes a launch's blocks by rough counts of cycles.

A block's size is compiled in. A model's widths are fixed while its batches and sequences vary, so the choice
follows the widths, and takes only a rough measure of the number of rows.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from anytile.backend import Primitive, Target
from anytile.backend.dtypes import BFLOAT16, FLOAT32, INT32
from anytile.backend.ir import Group, Operation, Sharing, Tiled, expand, rows, tile_attention
from anytile.tenstorrent._codegen import shares
from anytile.tenstorrent._models import Core, Model
from anytile.tenstorrent._program import TILE_ELEMENTS, TILE_SIDE

TARGET = Target(
    block=(TILE_SIDE, TILE_SIDE),
    dot_block=(TILE_SIDE, TILE_SIDE, TILE_SIDE),
    types=(BFLOAT16, FLOAT32, INT32),
    dot_types=(BFLOAT16,),
    widens_int8=True,
    # erf_tile is 3e-3 off, and recip_tile gives zero for the smallest normal results.
    expanded=frozenset({Primitive.ERF, Primitive.ERFC, Primitive.EXPIT, Primitive.RECIPROCAL}),
    word=BFLOAT16.itemsize,
)
NATIVE_TARGET = replace(TARGET, block=(4, TILE_ELEMENTS), library=frozenset({"exp", "vecadd"}))
"""A block is the `kNativeTiles` of `launch.hpp`."""

# In cycles.
_ROW = 33  # to ask the NoC for one
_BLOCK = 500  # to wait for DRAM
_TILE = 600  # for a little elementwise work
_TILE_PRODUCT = 64
_TILE_MOVE = 64  # between L1 and Dst

# In float32 tiles of L1, which has room for 340. The rest is for spills.
_ROOM = 224
_ROOM_WITHOUT_SPILLS = 288  # for a tall product that nothing follows
_ROOM_FOR_SCRATCH = 96

_SHORT_ROW, _ACROSS = 8, 512
_ATTENTION_TILES = 64  # of a block of keys and its values
_SMALL_MATRIX = TILE_ELEMENTS // 2
_TURNED_BY_READER = 64  # the most elements of a transposed matrix that are worth copying one by one
_INNER_TILES = (1, 2, 4, 8, 12)
_MOST_PADDING = 1.25  # of the inner axis
_SMALL = 64 * TILE_ELEMENTS  # elements, so few that any block will do


class _Height(NamedTuple):
    """Products that share a block. In tiles."""

    most: float
    typical: int
    tallest_block: int


_ALIGNED_ELEMENTS = 32  # of bf16, in the 64 bytes to which a Blackhole's reads of DRAM keep
_LARGE = 2**18
_HEIGHTS = _Height(1, 1, 1), _Height(8, 4, 1), _Height(32, 16, 2), _Height(math.inf, 64, 4)


def target_for(group: Group, model: Model, cores: Sequence[Core]) -> Target:
    if (stack := _stack(group, len(cores))) > 1:
        *_, height, width = group.sizes
        return replace(
            TARGET,
            block=(height, width),
            dot_block=(height, width, max(group.inner, 1)),
            stack=stack,
            repeats_rows=True,
        )
    if group.inner:
        return replace(TARGET, dot_block=_dot_block(group, model, cores))
    if len(group.sizes) == 1:
        return TARGET
    accesses = *group.reads, *group.writes
    is_forwards = all(min(each.strides) >= 0 for each in accesses)
    if is_forwards and _has_short_rows(group):
        return replace(TARGET, across=_ACROSS, word=1, keeps_loads=True)
    # A transposed view is read as it lies, and turned in Dst.
    apart = [each for each in accesses if each.strides[-1] > 1]
    turns = is_forwards and bool(apart) and all(each.strides[-2] == 1 for each in apart)
    target = replace(TARGET, block=_block(group, turns), word=1 if turns else TARGET.word)
    if not group.reduces:
        return target
    keeping = replace(target, has_scratch=True)
    kept = sum(len(each.kept) for each in rows.passes(expand(group, target.expanded), keeping))
    row = _count(group.sizes[-1], target.block[1]) * target.block[1] // TILE_SIDE
    return keeping if kept * row <= _ROOM_FOR_SCRATCH else target


def attention(group: Group, name: str) -> Tiled:
    """A wide block of keys spreads the work that is done once a row, and a narrow one has less padding."""
    *_, keys, width, value_width = group.sizes
    most = min(
        max(keys // 2, min(keys, 128)),
        _ATTENTION_TILES // (_count(width, TILE_SIDE) + _count(value_width, TILE_SIDE)) * TILE_SIDE,
    )
    block = TILE_SIDE, next((size for size in (512, 256, 128) if size <= most), TILE_SIDE)
    target = replace(TARGET, attention_block=block, library=frozenset({"weigh"}))
    has_dots = group.nodes[group.nodes[-1].operands[0]].detail.dtype == BFLOAT16
    # The host says whether a stream is finite, and a block that is kept has to be looked through.
    return tile_attention(group, target, name, Sharing(alternates=True, keeps_queries=not has_dots))


def arranged(group: Group, cores: int) -> Group:
    """Small matrices that cannot share a tile are taken a row of each at a time."""
    return group if _stack(group, cores) > 1 else group.with_many_rows(_SMALL_MATRIX)


def _stack(group: Group, cores: int) -> int:
    """How many small matrices share a tile. For products, see `matmul.hpp`."""
    *_, count, height, width = 1, 1, *group.sizes
    if group.reduces or count < 2 * cores or min(height, width) < 2 or group.inner == 1:
        return 1
    if group.inner:
        is_transposed = any(each.inner_stride and each.strides[-1] > 1 for each in group.reads)
        widest = _TURNED_BY_READER // group.inner if is_transposed else TILE_SIDE
        return 1 if width > min(widest, TILE_SIDE) else TILE_SIDE // max(height, group.inner)
    accesses = *group.reads, *group.writes
    if height * width >= _SMALL_MATRIX or any(each.strides[-1] != 1 for each in accesses):
        return 1
    most, aligned = TILE_ELEMENTS // (height * width), TILE_SIDE // math.gcd(TILE_SIDE, height * width)
    return most // aligned * aligned or most


def _has_short_rows(group: Group) -> bool:
    """They would leave most of a tile idle, so the reader had better gather a column of them at a time."""
    *_, height, width = group.sizes
    return group.reduces and width <= _SHORT_ROW and height >= _ACROSS


def _block(group: Group, turns: bool) -> tuple[int, int]:
    *_, height, width = group.sizes
    is_short = height < TILE_SIDE // 2 and math.prod(group.sizes) > _SMALL
    height = 4 if is_short else TILE_ELEMENTS
    arrays = len(group.reads) + len(group.writes)
    if group.reduces or turns or any(read.strides[-2] and not read.strides[-1] for read in group.reads):
        room = _ROOM - _ROOM_FOR_SCRATCH * group.reduces
        choices = [
            (TILE_SIDE, TILE_SIDE * tiles) for tiles in (1, 2, 4) if (3 + turns) * arrays * tiles <= room
        ]
        choices += [] if group.reduces or turns else [(1, TILE_ELEMENTS)]
    elif width < TILE_SIDE:  # so many rows that each block starts on an aligned address
        choices = [(TILE_SIDE // width * TILE_SIDE, width)]
    elif whole_rows := _whole_rows(group):
        choices = [(whole_rows, width)]
    else:
        choices = [(TILE_ELEMENTS // columns, columns) for columns in (32, 128, 512, 1024)]

    def cycles(block: tuple[int, int]) -> int:
        blocks = _count(height, block[0]) * _count(width, block[1])
        return blocks * (_BLOCK + block[0] * _ROW + _count(math.prod(block), TILE_ELEMENTS) * _TILE)

    return min(choices, key=cycles, default=TARGET.block)


def _whole_rows(group: Group) -> int:
    """How many to take as one run, if the core would have to copy each into line. Otherwise 0.

    Each width then has C++ of its own, which is worth compiling only for a large array.
    """
    *_, height, width = group.sizes
    accesses = *group.reads, *group.writes
    period = _ALIGNED_ELEMENTS // math.gcd(_ALIGNED_ELEMENTS, width)
    rows = max(period, TILE_ELEMENTS // width // period * period)
    tiles = _count(rows * width, TILE_ELEMENTS)
    are_runs = all(each.strides[-2:] in ((width, 1), (0, 1)) for each in accesses)
    fits = tiles <= 4 and 3 * len(accesses) * tiles <= _ROOM
    return rows if period > 1 and are_runs and fits and height * width >= _LARGE else 0


def _dot_block(group: Group, model: Model, cores: Sequence[Core]) -> tuple[int, int, int]:
    """A large block reads and tilizes less, and a small one uses more cores."""
    *batch, height, width = group.sizes
    down, across, depth = (_count(size, TILE_SIDE) for size in (height, width, group.inner))
    all_rows, tallest = _height(math.prod(batch) * down).typical, _height(down).tallest_block
    others = len(group.reads) + len(group.writes) - 2
    is_transposed = all(read.inner_stride in (0, 1) for read in group.reads)
    is_bare = others == 1 and all(isinstance(node.op, Operation) for node in group.nodes)

    def fits(rows: int, columns: int, inner: int) -> bool:
        room = _ROOM_WITHOUT_SPILLS if is_bare and rows == 4 else _ROOM
        return 2 * (rows + columns) * inner + (3 + 3 * others) * rows * columns <= room

    def sharing(rows: int, columns: int) -> shares.Rectangle | None:
        is_tall = rows > 1 and math.prod(batch) == 1
        return shares.rectangle((all_rows // rows, _count(across, columns)), cores) if is_tall else None

    def cycles(block: tuple[int, int, int]) -> float:
        rows, columns, inner = block
        programs, tiles = all_rows // rows * across // columns, (rows + columns) * inner
        nbytes = tiles * TILE_ELEMENTS * BFLOAT16.itemsize
        asking = [TILE_SIDE * _ROW * count for count in (rows, columns if is_transposed else inner)]
        reading = _BLOCK + max(sum(asking), nbytes / model.noc.flit_bytes)
        turns, reads = _count(programs, len(cores)), programs * nbytes
        if shared := sharing(rows, columns):
            a_tile = nbytes / tiles / model.noc.flit_bytes
            leading = (ask + 2 * side * inner * a_tile for ask, side in zip(asking, block, strict=False))
            reading, turns = 2 * _BLOCK + max(leading), math.prod(shared.patch)
            reads = turns * nbytes * (shared.rows * rows + shared.columns * columns) // (rows + columns)
        summing = (4 if rows == 1 else 2) * _TILE_MOVE
        computing = rows * columns * (inner * _TILE_PRODUCT + summing) + tiles * _TILE_MOVE
        steps = _count(depth, inner)
        on_a_core = steps * max(reading, computing) + min(reading, computing) + rows * columns * 3 * _TILE
        return max(turns * on_a_core, steps * reads / model.dram_bytes_per_cycle)

    choices = [
        (rows, columns, inner)
        for rows, columns, inner in itertools.product((1, 2, 4), (1, 2, 4, 6, 8), _INNER_TILES)
        if rows <= tallest
        and (sharing(rows, columns) or (across % columns == 0 and columns != 6))
        and _count(depth, inner) * inner <= depth * _MOST_PADDING
        and fits(rows, columns, inner)
    ]
    rows, columns, inner = min(choices, key=cycles, default=(1, 1, 1))
    return rows * TILE_SIDE, columns * TILE_SIDE, inner * TILE_SIDE


def _height(tiles: int) -> _Height:
    return next(each for each in _HEIGHTS if tiles <= each.most)


def _count(amount: int, unit: int) -> int:
    return -(-amount // unit)
