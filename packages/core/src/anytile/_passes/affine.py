"""Evaluates a kernel's indices for whole loops at once, as sums of multiples of the loops' counters.

This is for a device on which nothing can run a reader or a writer, so that its host writes descriptors.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from anytile._dtypes import BOOL, is_float
from anytile._errors import CompileError
from anytile._ir import block
from anytile._ir.block import BlockKernel, Index, Instruction, Value
from anytile._ir.primitives import Primitive, cast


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

    def __sub__(self, other: Affine | int) -> Affine:
        return self + other * -1

    def __mul__(self, factor: int) -> Affine:
        return Affine(self.constant * factor, {c: step * factor for c, step in self.terms.items() if factor})

    def __lt__(self, other: Affine | int) -> bool:
        difference = self - other
        low, high = difference._range()
        if high < 0 or low >= 0:
            return high < 0
        step = difference.step(counter := difference._widest())
        low, high = difference.without(counter)._range()
        margin = -1 - high if step > 0 else low
        raise Varies(counter, max(margin, 0) // abs(step) + 1)

    def step(self, counter: Counter) -> int:
        return self.terms.get(counter, 0)

    def without(self, counter: Counter) -> Affine:
        return Affine(self.constant, {each: step for each, step in self.terms.items() if each is not counter})

    def fixed(self) -> int:
        if self.terms:
            raise Varies(self._widest(), 1)
        return self.constant

    def _range(self) -> tuple[int, int]:
        reaches = [step * (counter.count - 1) for counter, step in self.terms.items()]
        low = self.constant + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches))

    def _widest(self) -> Counter:
        return max(self.terms, key=lambda counter: abs(self.terms[counter]))


class Indices:
    """What a kernel's integer scalars are made from, given those that come with the launch."""

    def __init__(self, kernel: BlockKernel, given: Mapping[str, int]) -> None:
        self.name = kernel.signature.name
        arguments = zip(kernel.body.arguments, kernel.signature.scalars, strict=True)
        self.known: dict[Index, int] = {value: given[p.name] for value, p in arguments if p.name in given}
        self.makers: dict[Value, Instruction] = {}
        """Of results, and of regions' arguments."""
        counters = []
        for each in kernel.body.walk():
            bound = [value for region in each.regions for value in region.arguments]
            self.makers |= dict.fromkeys((*each.results, *bound), each)
            counters += bound[:1]
        self.first = Scope(self, [Affine(0)] * kernel.signature.grid_rank, dict.fromkeys(counters, Affine(0)))
        """The first round of every loop, in the first program."""

    def sources(self, indices: Iterable[Index]) -> set[Value]:
        """These and all that they depend on."""
        found, unread = set[Value](), list(indices)
        while unread:
            if isinstance(value := unread.pop(), int) or value in found:
                continue
            found.add(value)
            match maker := self.makers.get(value):
                case block.Apply(_, Primitive.MULTIPLY, factors) if 0 in map(self.known.get, factors):
                    pass
                case block.Loop(results, count, initial, body) if value != body.arguments[0]:
                    n = (results if value in results else body.arguments[1:]).index(value)
                    unread += count, initial[n], body.arguments[1 + n], body.yields[n]
                case Instruction(results) if value in results:
                    unread += [
                        *maker.operands,
                        *(each.yields[results.index(value)] for each in maker.regions),
                    ]
        return found

    def grid_axes(self, indices: Iterable[Index]) -> set[int]:
        """Those whose program ids any of these depends on."""
        makers = map(self.makers.get, self.sources(indices))
        return {each.axis for each in makers if isinstance(each, block.ProgramId)}


class Scope:
    """A program, and a round of each loop that it is in."""

    def __init__(self, indices: Indices, ids: Sequence[Affine], counters: Mapping[Value, Affine]) -> None:
        self._indices, self.ids, self._counters = indices, ids, counters
        self._values = dict(counters)

    def within(self, counters: Mapping[Value, Affine]) -> Scope:
        return Scope(self._indices, self.ids, {**self._counters, **counters})

    def beside(self, axis: int, distance: Affine) -> Scope:
        """The same place in another program."""
        if distance == Affine(0):
            return self
        ids = [each + distance if n == axis else each for n, each in enumerate(self.ids)]
        return Scope(self._indices, ids, self._counters)

    def __getitem__(self, index: Index) -> Affine:
        if isinstance(index, int):
            return Affine(index)
        if (found := self._values.get(index)) is None:
            found = self._values[index] = self._evaluate(index)
        return found

    def clamped(self, bound: Index, size: int) -> int:
        value = self[bound]
        return 0 if value < 1 else value.fixed() if value < size else size

    def _evaluate(self, value: Value) -> Affine:
        if (known := self._indices.known.get(value)) is not None:
            return Affine(known)
        maker = self._indices.makers.get(value)
        match maker if value.size == 1 and not is_float(value.dtype) else None:
            case block.Constant() as constant:
                return Affine(int(constant.value))
            case block.ProgramId(_, axis):
                return self.ids[axis]
            case block.Cast(_, source) | block.Reshape(_, source) | block.Broadcast(_, source):
                return Affine(int(self[source].fixed() != 0)) if value.dtype == BOOL else self[source]
            case block.Apply(_, primitive, operands):
                return self._apply(primitive, operands)
            case block.Branch(results, condition, if_true, if_false):
                return self[(if_true if self[condition].fixed() else if_false).yields[results.index(value)]]
            case block.Fold(_, count, Primitive() as combiner, body):
                rounds = (self.within({body.arguments[0]: Affine(n)}) for n in range(self[count].fixed()))
                parts = (each[body.yields[0]].fixed() for each in rounds)
                return Affine(functools.reduce(lambda a, b: int(combiner.evaluate(a, b)), parts))
            case block.Loop() as loop:
                return self._carried(loop, value)
        raise CompileError(
            f"cannot compile {self._indices.name} for this device: its transfers are planned before the "
            "launch, so an address, a bound or a branch round an access can depend only on sizes, program "
            f"ids and counters{maker.line if maker else ''}"
        )

    def _apply(self, primitive: Primitive, operands: Sequence[Value]) -> Affine:
        a, b, c = (*(self[each] for each in operands), Affine(0), Affine(0))[:3]
        match primitive:
            case Primitive.ADD:
                return a + b
            case Primitive.SUBTRACT:
                return a - b
            case Primitive.MULTIPLY:
                return a * b.fixed() if a.terms else b * a.constant
            case Primitive.MINIMUM | Primitive.MAXIMUM:
                return a if (a < b) == (primitive is Primitive.MINIMUM) else b
            case Primitive.LESS | Primitive.LESS_EQUAL:
                return Affine(int(a < b + (primitive is Primitive.LESS_EQUAL)))
            case Primitive.EQUAL:
                return Affine(int(not (a < b or b < a)))
            case Primitive.WHERE:
                return b if a.fixed() else c
        numbers = (cast(np.int64(self[each].fixed()), each.dtype) for each in operands)
        return Affine(int(primitive.evaluate(*numbers)))

    def _carried(self, loop: block.Loop, value: Value) -> Affine:
        """Outside its loop, a carried value is the loop's result."""
        (counter, *carried), yields = loop.body.arguments, loop.body.yields
        number = (loop.results if value in loop.results else carried).index(value)
        rounds = self._counters.get(counter)
        if rounds is None or value in loop.results:
            rounds = Affine(0) if self[loop.count] < 0 else self[loop.count]
        match self._indices.makers.get(yields[number]):
            case block.Apply(_, Primitive.ADD, terms) if carried[number] in terms:
                step = terms[1 - terms.index(carried[number])]
                if self._indices.sources([step]).isdisjoint(loop.body.arguments):
                    return self[loop.initial[number]] + rounds * self[step].fixed()
        sources = self._indices.sources([carried[number]])
        live = [n for n, each in enumerate(carried) if each in sources]
        values = {carried[n]: self[loop.initial[n]] for n in live}
        for earlier in range(rounds.fixed()):
            scope = self.within({counter: Affine(earlier), **values})
            values = {carried[n]: scope[yields[n]] for n in live}
        return values[carried[number]]
