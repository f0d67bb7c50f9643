"""Renders the body of a split kernel for a core that computes on whole blocks, and keeps them in slots.

Scalars, loops and branches are plain C++. Between loops, branches and instructions that move elements about,
the body is a stretch of elementwise work. A block that outlives its stretch has a home until its last use.
"""

import abc
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace

from anytile._ir import block
from anytile._ir.block import BlockKernel, Instruction, Region, Value
from anytile._ir.primitives import ON_FLOATS, Primitive
from anytile._passes.matrices import rearranges
from anytile._passes.render import Lines, Renderer
from anytile._passes.rewrite import definitions, last_uses

_ON_SCALARS = (
    block.Constant,
    block.ProgramId,
    block.Apply,
    block.Cast,
    block.Stage,
    block.Broadcast,
    block.Reshape,
)
_ONLY_ON_BLOCKS = ON_FLOATS - {Primitive.DIVIDE}


class Slots:
    """Of local memory. Each owner has a run of them, at the first place where it fits."""

    def __init__(self) -> None:
        self.owned: dict[Hashable, range] = {}
        self.most = 0

    @property
    def end(self) -> int:
        return max((each.stop for each in self.owned.values()), default=0)

    def take(self, owner: Hashable, count: int) -> int:
        first = 0
        for each in sorted(self.owned.values(), key=lambda each: each.start):
            if each.start - first >= count:
                break
            first = max(first, each.stop)
        self.owned[owner], self.most = range(first, first + count), max(self.most, first + count)
        return first


class StretchRenderer(Renderer, abc.ABC):
    """For a kernel from `as_matrices`. A device also renders folds of blocks, and whatever `rearranges`."""

    def __init__(self, kernel: BlockKernel) -> None:
        super().__init__(kernel)
        self.made_by, self.slots = definitions(kernel), Slots()
        self.order = {value: number for number, value in enumerate(self.made_by)}
        self.homes: dict[Value, str] = {}
        """The first slot of each block that has one."""
        self._needed_whole = {x for each in kernel.body.walk() if rearranges(each) for x in each.operands[:2]}
        self._dying: Collection[Value] = ()

    @abc.abstractmethod
    def slots_for(self, value: Value) -> int: ...

    @abc.abstractmethod
    def stretch(self, instructions: Sequence[Instruction], kept: Collection[Value]) -> Lines:
        """Has their effects, and houses each of `kept`. Only the last may reduce, or give a scalar."""

    @abc.abstractmethod
    def copy(self, source: Value, home: str) -> Lines:
        """`source` has a home, or is made of scalars and positions alone."""

    @abc.abstractmethod
    def first_element(self, value: Value, home: str) -> str: ...

    def house(self, value: Value) -> str:
        self.homes[value] = str(self.slots.take(value, self.slots_for(value)))
        return self.homes[value]

    def house_as(self, result: Value, operand: Value) -> Lines:
        """For an instruction that works in place. The operand gives up its home if this is its last use."""
        if operand not in self._dying or operand not in self.homes:
            return self.copy(operand, self.house(result))
        self.homes[result], self.slots.owned[result] = (
            self.homes[operand],
            self.slots.owned.pop(operand, range(0)),
        )
        return []

    def region(self, region: Region) -> Lines:
        """Its yields keep their homes until the stretch after it ends."""
        lines, stretch, outer = Lines(), list[Instruction](), set(self.slots.owned)
        last: dict[Hashable, int] = {**last_uses(region)}  # type: ignore[dict-item]

        def end_stretch(position: int) -> None:
            live = (x for each in stretch for x in each.results if last.get(x, -1) >= position)
            kept = [x for x in live if x in self._needed_whole or not self._is_cheap(x)]
            lines.extend(self.stretch(stretch, kept))
            for scalar in (x for x in kept if not x.shape):
                lines.extend(self.define(scalar, self.first_element(scalar, self.homes.pop(scalar))))
            stretch.clear()
            self.slots.owned = {
                x: s for x, s in self.slots.owned.items() if x in outer or last.get(x, -1) >= position
            }

        for position, each in enumerate(region.instructions):
            if _is_scalar(each):
                lines += self.steps([each])
            elif each.regions or rearranges(each):
                end_stretch(position)
                own = {*region.arguments, *self.slots.owned.keys() - outer}
                self._dying = [x for x in each.operands if x in own and last[x] == position]
                lines += self.statement(each)
            else:
                if (memory := _memory(each)) and memory in map(_memory, stretch):
                    end_stretch(position)
                stretch.append(each)
                if isinstance(each, block.Reduce) or any(not result.shape for result in each.results):
                    end_stretch(position + 1)
        end_stretch(len(region.instructions))
        return lines

    def declare(self, value: Value) -> str:
        return (
            f"// {self.name(value)} starts at slot {self.homes[value]}"
            if value.shape
            else super().declare(value)
        )

    def assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> Lines:
        homes, pairs = self.homes, list(zip(targets, sources, strict=True))
        blocks = {homes[to]: source for to, source in pairs if to.shape and homes[to] != homes.get(source)}
        # One that is about to be overwritten waits elsewhere.
        waiting = {x: replace(x, number=-1 - x.number) for x in blocks.values() if homes.get(x) in blocks}
        lines = [line for x, stand_in in waiting.items() for line in self.copy(x, self.house(stand_in))]
        lines += [line for home, x in blocks.items() for line in self.copy(waiting.get(x, x), home)]
        scalars = [(to, source) for to, source in pairs if not to.shape]
        return lines + super().assign([to for to, _ in scalars], [source for _, source in scalars])

    def loop(self, instruction: block.Loop) -> Lines:
        pairs = zip(instruction.body.arguments[1:], instruction.results, strict=True)
        self.homes.update([(carried, self.house(result)) for carried, result in pairs if result.shape])
        return super().loop(instruction)

    def branch(self, instruction: block.Branch) -> Lines:
        for result in instruction.results:
            if result.shape:
                self.house(result)
        return super().branch(instruction)

    def is_zero(self, value: Value) -> bool:
        made = self.made_by.get(value)
        if isinstance(made, block.Broadcast):
            return self.is_zero(made.source)
        return isinstance(made, block.Constant) and not made.value

    def _is_cheap(self, value: Value) -> bool:
        """Such a block is made again wherever it is needed."""
        made = self.made_by.get(value)
        if isinstance(made, block.Broadcast | block.Reshape) and value.shape and not rearranges(made):
            return not made.source.shape or self._is_cheap(made.source)
        return isinstance(made, block.Iota)


def _is_scalar(each: Instruction) -> bool:
    if not isinstance(each, _ON_SCALARS) or (
        isinstance(each, block.Apply) and each.primitive in _ONLY_ON_BLOCKS
    ):
        return False
    return not any(value.shape for value in (*each.results, *each.operands))


def _memory(each: Instruction) -> tuple[str, int] | None:
    """What a stretch may use once only, as it need keep no order."""
    if isinstance(each, block.Pop | block.Push):
        return "stream", each.array
    return ("scratch", each.scratch) if isinstance(each, block.Keep | block.Recall) else None
