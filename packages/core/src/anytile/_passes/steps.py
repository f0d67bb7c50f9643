"""Orders a flat kernel's work on a core that takes and gives blocks outside of its vector code.

A step is the vector code between two such points. Within it, instructions on one shape share a sweep, where
values live in registers. Any other value is held in a slot of the core's memory, which it has only while it
is live.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from anytile._dtypes import FLOAT32, Shape
from anytile._ir import block
from anytile._ir.block import BlockKernel, Instruction, Value
from anytile._passes.affine import Indices
from anytile._passes.flatten import AddProducts, Assign, Give, Port, Repeat, Take, flatten, walk
from anytile._passes.pipeline import pipeline

_NARROW = 8
"""Rows this short would leave most lanes idle, so a vector takes one element from each of many rows."""
_ROUTINES = (AddProducts, block.Weigh, block.Transpose, block.Reshape)
_ORDERED = (Assign, block.Keep, block.Recall)


@dataclass(eq=False)
class Pass:
    """One loop over the elements of a shape."""

    shape: Shape
    axis: int | None
    """The one that a vector's lanes lie along."""
    instructions: list[Instruction] = field(default_factory=list)
    results: set[Value] = field(default_factory=set)

    @property
    def weight(self) -> tuple[int, bool, int]:
        return len(self.shape), self.shape[-1:] > (1,), math.prod(self.shape)


@dataclass(eq=False)
class Rounds:
    """Its body has steps if it takes or gives a block. If not, it is part of one."""

    repeat: Repeat
    body: list[Part]


@dataclass(eq=False)
class Step:
    body: list[Part]
    ports: list[Port]


Part: TypeAlias = Step | Rounds | Pass | Instruction


def outside(parts: Iterable[Part]) -> Iterator[Step | Rounds]:
    """The steps, and the loops round them."""
    for part in parts:
        assert isinstance(part, Step | Rounds)
        yield part
        yield from outside(part.body) if isinstance(part, Rounds) else ()


def programs(kernel: BlockKernel, indices: Indices) -> list[Program]:
    """One for each stage. The first takes a block before it gives any, so its core can run it for ever."""
    first, *others = pipeline(flatten(kernel, indices))

    def waits(instructions: Iterable[Instruction]) -> bool:
        for each in instructions:
            if isinstance(each, Repeat) and _has_steps(each):
                count = each.stop if isinstance(each.stop, int) else indices.known.get(each.stop, 0)
                return each.start == 0 and count > 0 and waits(each.body.instructions)
            if isinstance(each, Take | Give):
                return isinstance(each, Take)
        return False

    if not waits(first):
        first.insert(0, Take((Value(-1 << 62, FLOAT32),), Port("token", FLOAT32, ())))
    return [Program(each) for each in (first, *others)]


class Program:
    """What one core does for one place in the grid. Its last part is a step."""

    def __init__(self, instructions: Sequence[Instruction]) -> None:
        self.instructions = list(walk(instructions))
        self.constants = {each.result: each for each in self.instructions if isinstance(each, block.Constant)}
        self.taken: dict[Value, Take] = {}
        """The values that are read where they arrive."""
        self._uses = _uses(instructions)
        self.parts = self._cut(instructions)
        self.parts += [Step([], [])] * isinstance(self.parts[-1], Rounds)
        self.steps = [part for part in outside(self.parts) if isinstance(part, Step)]
        self.spans: dict[Value, list[int]] = {}
        """For each value that is held, the first and last part that needs it."""
        self._follow(self.parts, itertools.count())

    def slots(self) -> tuple[list[Value], dict[Value, int]]:
        """A block like those in each slot, and the slot of every held block."""
        found: dict[Value, int] = {}
        holders: list[Value] = []
        for value, (start, _) in self.spans.items():
            if value.shape:
                alike = (
                    n
                    for n, each in enumerate(holders)
                    if (each.dtype, each.shape) == (value.dtype, value.shape)
                )
                found[value] = slot = next(
                    (n for n in alike if self.spans[holders[n]][1] < start), len(holders)
                )
                holders[slot : slot + 1] = [value]
        return holders, found

    def _cut(self, instructions: Iterable[Instruction]) -> list[Part]:
        parts: list[Part] = []
        computed = (each for each in instructions if not isinstance(each, block.Constant))
        for are_rounds, run in itertools.groupby(computed, _has_steps):
            if are_rounds:
                parts += (Rounds(r, self._cut(r.body.instructions)) for r in run if isinstance(r, Repeat))
                continue
            straight = list(run)
            ports, uses = [each.port for each in straight if isinstance(each, Take | Give)], _uses(straight)
            for number, each in enumerate(straight):
                if isinstance(each, Take) and uses[each.result] < self._uses[each.result]:
                    # A later step needs it, by when its port has another block.
                    self.taken[arrived := replace(each.result, number=~each.result.number)] = each
                    straight[number] = block.Broadcast(each.results, arrived)
                elif isinstance(each, Take):
                    self.taken[each.result] = each
            parts.append(Step(self._passes(straight), list(dict.fromkeys(ports))))
        return parts

    def _passes(self, instructions: Iterable[Instruction]) -> list[Part]:
        parts: list[Part] = []
        for each in instructions:
            if isinstance(each, Repeat):
                parts.append(Rounds(each, self._passes(each.body.instructions)))
            elif isinstance(each, _ROUTINES):
                parts.append(each)
            elif not isinstance(each, Take | block.Constant):
                joined = _pass_for(each, parts)
                joined.instructions.append(each)
                joined.results.update(each.results)
        return parts

    def _follow(self, parts: Iterable[Part], clock: Iterator[int]) -> None:
        for part in parts:
            now = next(clock)
            if isinstance(part, Step):
                self._follow(part.body, clock)
            elif isinstance(part, Rounds):
                self._follow(part.body, clock)
                end = next(clock)
                for span in self.spans.values():
                    span[1] = end if span[0] < now < span[1] else span[1]
            else:
                for value in self._in_memory(part):
                    self.spans.setdefault(value, [now, now])[1] = now

    def _in_memory(self, part: Pass | Instruction) -> list[Value]:
        if isinstance(part, Pass):
            uses = _uses(part.instructions)
            variables = [each.result for each in part.instructions if isinstance(each, Assign)]
            made = (value for each in part.instructions for value in each.results)
            values = [*(v for v in uses if v not in part.results), *variables]
            values += (value for value in made if uses[value] < self._uses[value])
        else:
            values = [*part.operands, *part.results]
        return [value for value in values if value not in self.taken and value not in self.constants]


def _has_steps(instruction: Instruction) -> bool:
    return isinstance(instruction, Repeat) and any(
        isinstance(i, Take | Give) for i in instruction.body.walk()
    )


def _uses(instructions: Iterable[Instruction]) -> Counter[Value]:
    return Counter(value for each in walk(instructions) for value in each.operands)


def _pass_for(instruction: Instruction, parts: list[Part]) -> Pass:
    """One that needs nothing of a larger pass goes before it, and so does not cut it in two.

    A result is given by the pass that makes it.
    """
    match instruction:
        case (
            Give(source=whole) | block.Keep(source=whole) | block.Reduce(source=whole) | Instruction((whole,))
        ):
            shape = whole.shape
    is_wide = isinstance(instruction, block.Reduce) or shape[-1:] > (1,)
    is_tall = len(shape) == 2 and (not is_wide or shape[1] <= _NARROW < shape[0] // 2)
    new = Pass(shape, 0 if is_tall else len(shape) - 1 if is_wide else None)
    operands, place = instruction.operands, len(parts)
    if isinstance(instruction, Give):
        for part in reversed(parts):
            if not isinstance(part, Pass):
                break
            if instruction.source in part.results and (part.shape, part.axis) == (shape, new.axis):
                return part
    while place and isinstance(last := parts[place - 1], Pass):
        if (last.shape, last.axis) == (shape, new.axis):
            totals = {each.result for each in last.instructions if isinstance(each, block.Reduce)}
            # A slot's number has to be there before the pass.
            if totals.isdisjoint(operands) and (
                shape or not isinstance(instruction, block.Keep | block.Recall)
            ):
                return last
        if (
            isinstance(instruction, _ORDERED)
            or last.weight <= new.weight
            or not last.results.isdisjoint(operands)
        ):
            break
        place -= 1
    parts.insert(place, new)
    return new
