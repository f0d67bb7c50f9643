"""Evaluates a kernel's indices for whole loops at once, as sums of multiples of the loops' counters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from anytile.backend import Primitive
from anytile.backend.ir import Index, Value, block
from anytile.npu._codegen.steps import Steps


@dataclass(frozen=True, eq=False)
class Counter:
    """Goes from 0 to `count - 1`."""

    count: int


class Varies(Exception):
    """A decision comes out the same only in the first `rounds` of a loop."""

    def __init__(self, counter: Counter, rounds: int) -> None:
        self.counter, self.rounds = counter, rounds


@dataclass(frozen=True)
class Affine:
    constant: int
    terms: Mapping[Counter, int] = field(default_factory=dict)

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.constant + other, self.terms)
        sums = {each: self.step(each) + other.step(each) for each in (*self.terms, *other.terms)}
        return Affine(self.constant + other.constant, {each: step for each, step in sums.items() if step})

    def __mul__(self, factor: int) -> Affine:
        return Affine(self.constant * factor, {c: step * factor for c, step in self.terms.items() if factor})

    def step(self, counter: Counter) -> int:
        return self.terms.get(counter, 0)

    def without(self, counter: Counter) -> Affine:
        return Affine(self.constant, {each: step for each, step in self.terms.items() if each is not counter})

    def fixed(self) -> int:
        if self.terms:
            raise Varies(self._widest(), 1)
        return self.constant

    def is_negative(self) -> bool:
        low, high = self._range()
        if high < 0 or low >= 0:
            return high < 0
        step = self.step(counter := self._widest())
        low, high = self.without(counter)._range()
        margin = -1 - high if step > 0 else low
        raise Varies(counter, max(margin, 0) // abs(step) + 1)

    def _range(self) -> tuple[int, int]:
        reaches = [step * (counter.count - 1) for counter, step in self.terms.items()]
        return self.constant + sum(min(r, 0) for r in reaches), self.constant + sum(
            max(r, 0) for r in reaches
        )

    def _widest(self) -> Counter:
        return max(self.terms, key=lambda counter: abs(self.terms[counter]))


def evaluate(
    steps: Steps, index: Index, ids: list[Affine], counters: Mapping[Value | None, Affine]
) -> Affine:
    """In the program `ids`."""
    if isinstance(index, int):
        return Affine(index)
    match steps.formulas.get(index):
        case None:
            return Affine(steps.known[index]) if index in steps.known else counters[index]
        case block.Constant() as constant:
            return Affine(int(constant.value))
        case block.ProgramId(_, axis):
            return ids[axis]
        case block.Apply(_, primitive, operands):
            a, b = (evaluate(steps, operand, ids, counters) for operand in operands)
            if primitive is Primitive.MULTIPLY:
                return a * b.fixed() if a.terms else b * a.constant
            if primitive is Primitive.MINIMUM:
                return a if (a + b * -1).is_negative() else b
            return a + b * {Primitive.ADD: 1, Primitive.SUBTRACT: -1}[primitive]
    raise NotImplementedError(index)


def grid_axes(steps: Steps, index: Index) -> set[int]:
    """Those whose program ids an index depends on."""
    match steps.formulas.get(index) if isinstance(index, Value) else None:
        case block.ProgramId(_, axis):
            return {axis}
        case block.Apply(_, primitive, operands):
            if primitive is not Primitive.MULTIPLY or all(steps.known.get(each) != 0 for each in operands):
                return set[int]().union(*(grid_axes(steps, operand) for operand in operands))
    return set()
