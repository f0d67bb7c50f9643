"""Chooses the blocks of a group: as large as a core holds, and as many as keep every core busy."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from anytile import CompileError
from anytile.backend import Primitive, Target
from anytile.backend.dtypes import BFLOAT16, ELEMENT_TYPES, INT32
from anytile.backend.ir import Group, cost, tile
from anytile.npu._codegen.design import STACK_BYTES
from anytile.npu._codegen.mapping import Place, teams
from anytile.npu._codegen.steps import ALIGNMENT, LANES, Steps, round_up
from anytile.npu._target import WORD
from anytile.npu._target import Target as Chip

TARGET = Target(
    block=(4, 32),
    dot_block=(4, 16, 8),
    types=(*ELEMENT_TYPES, INT32),
    dot_types=(BFLOAT16,),
    expanded=frozenset(
        {Primitive.RECIPROCAL, Primitive.EXPIT, Primitive.TANH, Primitive.ERF, Primitive.ERFC}
    ),
    word=WORD,
    has_scratch=True,
    library=frozenset({"exp", "vecadd"}),
)
"""With the smallest blocks."""

_ROOM = (64 << 10) - STACK_BYTES - 2048  # the last is for the kernel's constants
_LARGEST_BLOCK = 4096
"""In elements. A larger one would take longer to fill the pipeline than it saves."""
_LARGEST_SIDE = 64


def target_for(group: Group, chip: Chip, places: Sequence[Place]) -> Target:
    cores = teams(chip, places)
    columns, lanes = len(cores), len(cores[0])
    try:
        steps = _probe(group, TARGET)
    except (CompileError, TypeError):
        return TARGET  # core will say the same, with the function's name
    *batch, height, width = (1, *group.sizes)
    matrices = math.prod(batch)
    narrowest = min(array.dtype.itemsize for array in steps.kernel.signature.arrays)
    # A block of whole rows is contiguous, and so is the cheapest to move.
    row = max(2, round_up(width, WORD // narrowest))
    if group.inner:
        inner = min(_LARGEST_SIDE, round_up(group.inner, 8))
        across = _balanced(width, math.ceil(columns / matrices), _LARGEST_SIDE, LANES)
        if row <= across or (row <= _LARGEST_SIDE and matrices * height >= _LARGEST_SIDE * columns):
            across = row
        tallest = _largest(steps, ((rows, across, inner) for rows in range(_LARGEST_SIDE, 0, -4)))[0]
        rows = _balanced(height, math.ceil(lanes / math.ceil(matrices / columns)), tallest, 4)
        return replace(TARGET, dot_block=(rows, across, inner))
    if len(group.sizes) == 1 and not group.reduces:
        # Cheap work wants large objects, over which the cost of each lock and descriptor is spread.
        most = _LARGEST_BLOCK if sum(cost(node.op) for node in group.nodes) < 4 else 1024
        return replace(TARGET, block=_largest(steps, ((1, most >> n, 1) for n in range(6)))[:2])

    target = TARGET
    if not _fits(steps, 1, row, 1):
        steps = _probe(group, target := replace(TARGET, has_scratch=False))
    if not _fits(steps, 1, row, 1) or (row > _LARGEST_BLOCK and not group.reduces):
        widest = _largest(steps, ((1, _LARGEST_BLOCK >> n, 1) for n in range(8)))[1]
        return replace(target, block=(1, _balanced(width, 1, widest, 32)))
    heights = range(_LARGEST_BLOCK // row, 0, -1)
    tallest = _largest(steps, ((rows, row, 1) for rows in (*heights[:: 1 + len(heights) // 32], 1)))[0]
    if tallest < 2 or (row >= 1024 and matrices * height <= columns * lanes):
        return replace(target, block=(1, row))
    # A block needs no filler if its bytes are aligned, and a value for each row must fill whole words.
    unit = max(2, ALIGNMENT // math.gcd(ALIGNMENT, row * narrowest))
    unit = unit if unit <= min(tallest, height) else 2
    rows = _balanced(height, math.ceil(columns * lanes / matrices), tallest // unit * unit, unit)
    return replace(target, block=(rows, row))


def _probe(group: Group, target: Target) -> Steps:
    """What a core holds does not depend on the blocks' sizes."""
    tiled = tile(group, target, "probe")
    return Steps(tiled.kernel, tiled.geometry.indices)


def _balanced(length: int, cores: int, most: int, unit: int) -> int:
    """The smallest block that takes no more rounds than one of `most`."""
    rounds = math.ceil(length / most / cores)
    return round_up(math.ceil(length / rounds / cores), unit)


def _largest(steps: Steps, blocks: Iterable[tuple[int, int, int]]) -> tuple[int, int, int]:
    """The first that fits. If none does, the design's checker will say what is short."""
    for block in blocks:
        if _fits(steps, *block):
            break
    return block


def _fits(steps: Steps, rows: int, columns: int, inner: int) -> bool:
    sizes = {"rows": rows, "columns": columns, "inner": inner}
    for core in steps.cores:
        ports = {port for step in core for port in step.ports.values()}
        # A FIFO has two objects. What follows a product's operands is copied out of theirs.
        once = {port for port in ports if steps.dot and not port.is_written and "inner" not in port.axes}
        objects = sum((1 if port in once else 2) * port.nbytes(sizes) for port in ports)
        if objects + 4 * steps.kept_floats(sizes) > _ROOM:
            return False
    return True
