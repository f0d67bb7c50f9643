"""Chooses the blocks of a group: as large as a core holds, and as many as keep every core busy."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from anytile import CompileError
from anytile.backend import Primitive, Target
from anytile.backend.dtypes import BFLOAT16, Shape
from anytile.backend.ir import Group, Indices, Sharing, Tiled, cost, programs, tile, tile_attention
from anytile.npu._codegen.cpp import ARRAY_TYPES, EXPANDED, Core
from anytile.npu._codegen.mapping import Place, best_layout, factors, teams
from anytile.npu._codegen.memory import ALIGNMENT, LANES, ROOM, packet_bytes, round_up
from anytile.npu._target import WORD
from anytile.npu._target import Target as Chip

TARGET = Target(
    block=(4, 32),
    dot_block=(4, 32, 8),
    types=ARRAY_TYPES,
    dot_types=(BFLOAT16,),
    widens_int8=True,
    expanded=EXPANDED,
    optional=frozenset({Primitive.EXP_NONPOSITIVE}),
    word=WORD,
    branches_on_data=True,
    library=frozenset({"exp", "vecadd", "weigh"}),
)
"""With small blocks, whose sizes differ."""

_LARGEST_BLOCK = 4096
"""In elements. A larger one would take longer to fill the pipeline than it saves."""
_LARGEST_SIDE = 64
_WORTH_A_STEP, _FEW_STEPS = 256, 512
_SMALL_MATRIX, _STACKED = 64, 1024
"""The elements of one that shares its block, and of them all."""
_ATTENTION_BLOCKS = (32, 32), (24, 32), (16, 32), (16, 16), (8, 16), (4, 16), (4, 8)
"""Of queries and keys."""


def target_for(group: Group, columns: int, lanes: int, room: int = ROOM) -> Target:
    """For so many columns and lanes of cores, of which each has `room` bytes for blocks."""
    try:
        probe = _Probe(group, target := replace(TARGET, holds_rows=True), room)
    except (CompileError, TypeError):
        return TARGET  # core will say the same, with the function's name
    *batch, height, width = (1, *group.sizes)
    matrices = math.prod(batch)
    narrowest = probe.narrowest
    # A block of whole rows is contiguous, and so is the cheapest to move.
    row = max(2, round_up(width, WORD // narrowest))
    if (stack := _stack(group, probe, row, columns * lanes)) > 1:
        return replace(
            TARGET, block=(height, row), dot_block=(height, row, round_up(group.inner, 2)), stack=stack
        )
    if _runs_down(group):
        across = balanced(height, math.ceil(columns * lanes / matrices), 1024, 2 * LANES)
        probe = _Probe(group, target := replace(TARGET, across=math.prod(TARGET.block)), room)
        return replace(target, across=probe.largest((1, n, 1) for n in range(across, 0, -2 * LANES))[1])
    if group.inner:
        across = balanced(width, math.ceil(columns / matrices), _LARGEST_SIDE, LANES)
        if row <= across or (row <= _LARGEST_SIDE and matrices * height >= _LARGEST_SIDE * columns):
            across = row
        # Where two sides of a product are short, the third is longer, so that a step is worth its locks.
        inner = min(round_up(group.inner, 2), _longest(max(height, across)))
        heights = range(_longest(max(across, inner)), 0, -4)
        tallest = probe.largest((rows, across, inner) for rows in heights)[0]
        rows = balanced(height, math.ceil(lanes / math.ceil(matrices / columns)), tallest, 4)
        return replace(TARGET, dot_block=(min(rows, round_up(height, 2)), across, inner))
    if len(group.sizes) == 1 and not group.reduces:
        # Cheap work wants large objects, over which the cost of each lock and descriptor is spread.
        most = _LARGEST_BLOCK if sum(cost(node.op) for node in group.nodes) < 4 else 1024
        return replace(TARGET, block=probe.largest((1, most >> n, 1) for n in range(6))[:2])

    if not probe.fits(1, row, 1) or (row > _LARGEST_BLOCK and not group.reduces):
        probe = _Probe(group, target := replace(TARGET, branches_on_data=False), room)
        widest = probe.largest((1, _LARGEST_BLOCK >> n, 1) for n in range(8))[1]
        return replace(target, block=(1, balanced(width, 1, widest, 32)))
    heights = range(_LARGEST_BLOCK // row, 0, -1)
    tallest = probe.largest((rows, row, 1) for rows in (*heights[:: 1 + len(heights) // 32], 1))[0]
    if tallest < 2 or (row >= 1024 and matrices * height <= columns * lanes):
        return replace(target, block=(1, row))
    # A block needs no filler if its bytes are aligned, and a value for each row must fill whole words.
    unit = max(2, ALIGNMENT // math.gcd(ALIGNMENT, row * narrowest))
    unit = unit if unit <= min(tallest, height) else 2
    rows = balanced(height, math.ceil(columns * lanes / matrices), tallest // unit * unit, unit)
    return replace(target, block=(rows, row))


def attention(group: Group, name: str, chip: Chip, places: Sequence[Place]) -> Tiled:
    """With the largest blocks that fit, without leaving cores idle for it."""
    sharing = Sharing(team=len(teams(chip, places)[0]))  # a column's cores get the same keys
    for block in _ATTENTION_BLOCKS:
        tiled = tile_attention(group, replace(TARGET, attention_block=block, dot_types=None), name, sharing)
        kernel, indices = tiled.kernel, Indices(tiled.kernel, tiled.geometry.indices)
        stages = programs(kernel, indices)
        room = Core(kernel, indices, stages[0], "").room()
        grid = tiled.geometry.grid
        layout, ideal = (best_layout(kernel, indices, stages, grid, chip, places, n) for n in (room, ROOM))
        if layout.nbytes <= room and layout.lanes >= ideal.lanes:
            break
    return tiled


def _stack(group: Group, probe: "_Probe", row: int, cores: int) -> int:
    """How many small matrices share a block, as one would not be worth its locks and descriptors."""
    *_, count, height, _ = (1, 1, *group.sizes)
    inner = round_up(group.inner, 2)
    tallest, widest = max(height, inner), max(row, inner)
    # No array may be a column, nor may a factor repeat.
    is_plain = all(
        each.strides[-3:-2] != (0,) if each.inner_stride else each.strides[-1] == 1
        for each in (*group.reads, *group.writes)
    )
    if group.reduces or not is_plain or count < 2 * cores or tallest * widest > _SMALL_MATRIX:
        return 1
    stacks = range(_STACKED // (tallest * widest), 0, -1)
    most = next((n for n in stacks if probe.fits(2 * n * tallest, widest, widest)), 1)
    unit = ALIGNMENT // math.gcd(ALIGNMENT, row * probe.narrowest)  # so that no block needs filler
    return balanced(count, cores, most // unit * unit, unit) if unit <= most else most


def _runs_down(group: Group) -> bool:
    """Whether its reductions cross the rows that its arrays lie in, as in `x.sum(0)`.

    A row is then a step, so short ones are better turned by the host, unless they are few.
    """
    *others, length = group.sizes
    if not group.reduces or not others or (math.prod(others) < _WORTH_A_STEP and length > _FEW_STEPS):
        return False
    accesses = *group.reads, *group.writes
    return all(each.strides[-2] in (0, 1) for each in accesses) and any(
        each.strides[-1] > 1 for each in accesses
    )


def _longest(others: int) -> int:
    return _LARGEST_SIDE * min(max(LANES // others, 1) ** 2, 8)


def balanced(length: int, cores: int, most: int, unit: int) -> int:
    """The smallest block that takes no more rounds than one of `most`."""
    rounds = math.ceil(length / most / cores)
    return round_up(math.ceil(length / rounds / cores), unit)


class _Probe:
    """What a core holds does not depend on the blocks' sizes, so one tiling shows it for all."""

    def __init__(self, group: Group, target: Target, room: int) -> None:
        self._reserved = ROOM - room
        tiled = tile(group, target, "probe")
        indices = Indices(tiled.kernel, tiled.geometry.indices)
        self.narrowest = min(array.dtype.itemsize for array in tiled.signature.arrays)
        self._cores = []
        for program in programs(tiled.kernel, indices):
            # A FIFO has two objects. What follows a product's factors is gathered out of theirs.
            ports = {(port.name, port.shape): port for step in program.steps for port in step.ports}.values()
            pair = factors(program)
            twice = [port for port in ports if not pair or port in pair or port.is_written]
            self._cores.append(([*ports, *twice], Core(tiled.kernel, indices, program, "")))

    def fits(self, rows: int, columns: int, inner: int) -> bool:
        sizes = dict(zip(TARGET.dot_block, (rows, columns, inner), strict=True))
        sizes[math.prod(TARGET.block)] = rows * columns

        def resized(shape: Shape) -> Shape:
            return tuple(sizes.get(size, size) for size in shape)

        return all(
            self._reserved + packet_bytes(ports, resized) <= core.room(resized) for ports, core in self._cores
        )

    def largest(self, blocks: Iterable[tuple[int, int, int]]) -> tuple[int, int, int]:
        """The first that fits. If none does, the design's checker will say what is short."""
        for block in blocks:
            if self.fits(*block):
                break
        return block
