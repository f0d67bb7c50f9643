"""Rewrites a block kernel an instruction at a time."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from typing import Any

from anytile._ir.block import BlockKernel, Instruction, Region, Value, Window
from anytile._ir.builder import KernelBuilder

Rule = Callable[[KernelBuilder, Instruction], Instruction | Sequence[Value]]
"""Gives the instruction to keep, or emits others and gives the values that stand for its results."""


def rewrite(kernel: BlockKernel, rule: Rule) -> BlockKernel:
    """The rule sees an instruction once its operands and regions have been rewritten."""
    regions = [kernel.body, *(region for each in kernel.body.walk() for region in each.regions)]
    values = [*definitions(kernel), *(value for region in regions for value in region.arguments)]
    out = KernelBuilder(first_number=max((value.number for value in values), default=0) + 1)
    moved: dict[Value, Value] = {}

    def rewritten(part: Any) -> Any:
        match part:
            case Value():
                return moved.get(part, part)
            case tuple():
                return tuple(map(rewritten, part))
            case Window(array, offset, strides, bounds):
                return Window(array, *rewritten((offset, strides, bounds)))
            case Region():
                return out.region(lambda *_: replay(part), *part.arguments)
        return part

    def replay(region: Region) -> Sequence[Value]:
        for old in region.instructions:
            parts = rewritten(_parts(old))
            out.line = old.line
            new = rule(out, type(old)(old.results, *parts, line=old.line))
            if isinstance(new, Instruction):
                new = out.emit(type(new), new.results, *_parts(new))
            moved.update(zip(old.results, new, strict=True))
        return [moved.get(value, value) for value in region.yields]

    return replace(kernel, body=rewritten(kernel.body))


def definitions(kernel: BlockKernel) -> dict[Value, Instruction]:
    return {result: each for each in kernel.body.walk() for result in each.results}


def last_uses(region: Region) -> dict[Value, int]:
    """The position of the last of its own instructions to use each value. Its yields come after them all."""
    found = {value: n for n, each in enumerate(region.instructions) for value in _uses(each)}
    return found | dict.fromkeys(region.yields, len(region.instructions))


def _uses(instruction: Instruction) -> list[Value]:
    return [*instruction.operands, *(value for inner in instruction.regions for value in last_uses(inner))]


def _parts(instruction: Instruction) -> tuple[Any, ...]:
    return tuple(getattr(instruction, each.name) for each in fields(instruction)[2:])
