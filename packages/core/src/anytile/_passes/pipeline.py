"""Cuts a flat map at its stages, so that each can have a core of its own.

A stage hands the next one every value that is still needed. So a stream that forks and rejoins cannot
deadlock at any depth, if those travel together.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from anytile._dtypes import DType
from anytile._ir import block
from anytile._ir.block import Instruction, Value
from anytile._passes.flatten import Give, Port, Take, needed

_OF_MAPS = (
    Take,
    Give,
    block.Constant,
    block.ProgramId,
    block.Apply,
    block.Cast,
    block.Stage,
    block.Broadcast,
)


def pipeline(instructions: Sequence[Instruction]) -> list[list[Instruction]]:
    """Anything but a map is one stage. The first takes all inputs, and the last gives all results."""
    if not all(isinstance(each, _OF_MAPS) for each in instructions):
        return [list(instructions)]
    levels: dict[Value, int] = defaultdict(int)
    """The stage that first has each value."""
    sources: dict[Value, tuple[int, DType]] = {}
    """For what is taken or staged: the stage after which it is handed on, and as what."""
    last = 0
    for each in (computed := [each for each in instructions if each.results]):
        last = max(last, level := max((levels[operand] for operand in each.operands), default=0))
        if isinstance(each, Take):
            sources[each.result] = 0, each.port.dtype if each.port.window else each.result.dtype
        elif isinstance(each, block.Stage):
            sources[each.result] = level, each.precision
        levels[each.result] = level + isinstance(each, block.Stage)

    stages, gives = [], [each for each in instructions if not each.results]
    for stage in reversed(range(last + 1)):
        given = {value: dtype for value, (level, dtype) in sources.items() if level < stage}
        body = needed([*computed, *gives], given)
        handed = dict.fromkeys(value for each in body for value in each.operands if value in given)
        ports = {value: Port(f"x{n}", given[value], value.shape) for n, value in enumerate(handed)}
        stages.append([*(Take((value,), port) for value, port in ports.items()), *body])
        gives = [Give((), replace(p, name=f"y{p.name[1:]}", is_written=True), v) for v, p in ports.items()]
    return stages[::-1]
