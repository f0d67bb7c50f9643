"""Takes a kernel out of SSA form, for a core whose blocks come and go as streams, and lie in its own memory.

Loops, folds and branches all become `Repeat`, and what they carry becomes variables. A stream has no fill
value and cannot transpose, so those become instructions.
"""

import collections
import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

from anytile._dtypes import BOOL, FLOAT32, INT32, INT64, DType, Shape, is_float
from anytile._ir import block
from anytile._ir.block import BlockKernel, Index, Instruction, Region, Value, Window
from anytile._ir.primitives import Primitive, cast, identity
from anytile._passes.affine import Indices

_Each = TypeVar("_Each")


@dataclass(frozen=True, eq=False)
class Port:
    """Where one block enters or leaves a core."""

    name: str
    dtype: DType
    shape: Shape
    is_written: bool = False
    window: Window | None = None
    """None for the scalars, and for what one stage hands to the next."""
    line: str = ""
    has_scalars: bool = False


@dataclass(frozen=True)
class Take(Instruction):
    """A port's block, or for a scalar, the element at `position`. What is out of bounds is unspecified."""

    port: Port
    position: int = 0


@dataclass(frozen=True)
class Give(Instruction):
    port: Port
    source: Value


@dataclass(frozen=True)
class Assign(Instruction):
    """Its result is a variable. As in a `Broadcast`, the source may be smaller."""

    source: Value


@dataclass(frozen=True)
class Repeat(Instruction):
    """Runs its body `stop - start` times. A bool counts as 0 or 1."""

    start: Index
    stop: Index
    body: Region


@dataclass(frozen=True)
class AddProducts(Instruction):
    """Adds `left @ right` to the variable `sums`, which is its result. A factor is zero past its bounds."""

    sums: Value
    left: Value
    left_bounds: tuple[Index, ...]
    right: Value
    right_bounds: tuple[Index, ...]
    are_transposed: tuple[bool, ...]


def flatten(kernel: BlockKernel, indices: Indices) -> list[Instruction]:
    """The scalars that `indices` does not know come through one port, as 32-bit words."""
    return needed(_Flattener(kernel, indices).instructions)


def needed(instructions: Sequence[Instruction], given: Collection[Value] = ()) -> list[Instruction]:
    """Those with an effect, and what they are made from, as far back as `given`."""
    wanted, count = set[Value](), -1

    def keep(candidates: Sequence[Instruction]) -> list[Instruction]:
        found = []
        for each in reversed(candidates):
            if isinstance(each, Repeat):
                if not (body := keep(each.body.instructions)):
                    continue
                each = replace(each, body=Region(each.body.arguments, tuple(body)))
            elif each.results and not any(x in wanted and x not in given for x in each.results):
                continue
            wanted.update(each.operands)
            found.append(each)
        return found[::-1]

    while count < (count := len(wanted)):
        kept = keep(instructions)
    return kept


def walk(instructions: Iterable[Instruction]) -> Iterator[Instruction]:
    return Region((), tuple(instructions)).walk()


def _turned(axes: tuple[_Each, ...]) -> tuple[_Each, ...]:
    """Here a `Transpose` turns each matrix of a stack."""
    return *axes[:-2], axes[-1], axes[-2]


class _Flattener:
    def __init__(self, kernel: BlockKernel, indices: Indices) -> None:
        self._kernel, self._indices = kernel, indices
        every = list(kernel.body.walk())
        yields = (value for each in every for region in each.regions for value in region.yields)
        self._uses = collections.Counter([*yields, *(value for each in every for value in each.operands)])
        self._numbers = itertools.count(
            1 + max((v.number for v in (*indices.makers, *self._uses)), default=0)
        )
        self._variables: dict[Value, Value] = {}
        """The values that have no memory of their own."""
        self._transposed: dict[Value, Value] = {}
        self._splats: dict[Value, Value] = {}
        """The constant that each of these blocks is full of."""
        self._zero_filled: dict[Value, tuple[Value, tuple[Index, ...]]] = {}
        self._local: set[Value] = set()
        """What the region in hand defines."""
        self._line = ""
        self.instructions: list[Instruction] = []

        scalars = [value for value in kernel.body.arguments if value not in indices.known]
        port, untaken = Port("scalars", FLOAT32, (len(scalars),), has_scalars=True), list(scalars)
        for each in kernel.body.instructions:
            inside = list(walk([each]))
            used = {v for i in inside for v in (*i.operands, *(y for r in i.regions for y in r.yields))}
            self.instructions += (Take((v,), port, scalars.index(v)) for v in untaken if v in used)
            untaken = [value for value in untaken if value not in used]
            self._lower(each)

    def _lower(self, instruction: Instruction) -> None:
        self._line = instruction.line
        match instruction:
            case block.Load((result,), window, fill):
                self._load(result, window, fill)
                return
            case block.Store(_, window, source):
                port = self._port(window, source.shape, is_written=True)
                if port.window is not window:
                    source = self._define(block.Transpose, source.dtype, port.shape, source)
                self._emit(Give((), port, source))
            case block.Dot((result,), left, right, sums):
                self._start_as(result, sums)
                (left, *of_left), (right, *of_right) = self._factor(left), self._factor(right)
                orders = of_left[1], of_right[1]
                self._emit(AddProducts((result,), result, left, of_left[0], right, of_right[0], orders))
            case block.Weigh((peak, total, sums, _)):
                # In place, on copies of what has other uses.
                scores = replace(instruction.scores, number=next(self._numbers))
                for result, operand in zip((scores, peak, total, sums), instruction.operands, strict=False):
                    self._start_as(result, operand)
                self._emit(replace(instruction, scores=scores, peak=peak, total=total, sums=sums))
            case block.Loop(results, count, initial, body):
                self._assign(carried := body.arguments[1:], initial)
                self._repeat(0, count, body, carried)
                self._variables |= zip(results, carried, strict=True)
            case block.Fold():
                self._fold(instruction)
            case block.Branch(results, condition, if_true, if_false):
                self._repeat(0, condition, if_true, results)
                self._repeat(condition, 1, if_false, results)
            case block.Reduce((result,), combiner, source, bound) if source.shape[-1] == 1 < source.size:
                start = self._constant(identity(combiner, result.dtype), result.dtype)
                self._emit(
                    block.Apply((result,), Primitive.WHERE, (self._inside([bound], (1,)), source, start))
                )
            case block.Transpose((result,), source):
                self._transposed[result] = source
                self._emit(instruction)
            case block.Broadcast((result,), source) if isinstance(
                self._indices.makers.get(source), block.Constant
            ):
                self._splats[result] = source
                self._emit(instruction)
            case _:
                self._emit(instruction)
        self._local.update(instruction.results)

    def _start_as(self, variable: Value, operand: Value) -> None:
        """It takes over the operand's memory if this is that one's only use."""
        if operand in self._local and self._uses[operand] == 1:
            self._variables[variable] = taken = self._variables.get(operand, operand)
            for origins in (self._zero_filled, self._transposed):  # they will no longer hold its elements
                origins.pop(taken, None)
        else:
            self._emit(Assign((variable,), operand))

    # Blocks.

    def _port(self, window: Window, shape: Shape, *, is_written: bool) -> Port:
        """Of the block's transpose, if that is what lies in runs. An axis of one element has any stride."""
        array, first = self._kernel.signature.arrays[window.array], self._indices.first
        if len(shape) > 1 and 1 not in shape[-2:]:
            (down, across), bounds = (
                [first[i].fixed() for i in x[-2:]] for x in (window.strides, window.bounds)
            )
            if down == 1 and (across != 1 or bounds[0] > 1 == bounds[1]):
                window = replace(window, strides=_turned(window.strides), bounds=_turned(window.bounds))
                shape = _turned(shape)
        return Port(array.name, array.dtype, shape, is_written, window, self._line)

    def _load(self, result: Value, window: Window, fill: Value | None) -> None:
        port = self._port(window, result.shape, is_written=False)
        assert port.window
        value, bounds = self._define(Take, result.dtype, port.shape, port), port.window.bounds
        if fill and bounds != port.shape:
            taken, inside = value, self._inside(bounds, port.shape)
            value = self._apply(Primitive.WHERE, inside, taken, fill)
            if isinstance(maker := self._indices.makers.get(fill), block.Constant) and not maker.value:
                self._zero_filled[value] = taken, bounds
        if port.window is not window:
            source, value = value, self._define(block.Transpose, result.dtype, result.shape, value)
            self._transposed[value] = source
        self._variables[result] = value

    def _inside(self, bounds: Sequence[Index], shape: Shape) -> Value:
        inside = None
        for axis, bound in enumerate(bounds):
            end = self._constant(bound, INT64) if isinstance(bound, int) else bound
            position = (
                self._define(block.Iota, INT32, shape, axis) if shape != (1,) else self._constant(0, INT64)
            )
            test = self._apply(Primitive.LESS, position, end)
            inside = self._apply(Primitive.BITWISE_AND, inside, test) if inside else test
        assert inside
        return inside

    def _factor(self, value: Value) -> tuple[Value, Any, Any]:
        """The block that a product can read instead, with its bounds, and whether it is transposed."""
        value = self._variables.get(value, value)
        if source := self._transposed.get(value):
            source, bounds, is_transposed = self._factor(source)
            return source, bounds, not is_transposed
        return *self._zero_filled.get(value, (value, value.shape)), False

    # Control.

    def _repeat(self, start: Index, stop: Index, region: Region, targets: Sequence[Value]) -> None:
        """Its body keeps the counter as an argument, for those who evaluate the windows in it."""
        counter = region.arguments[:1]
        if counter:
            self._emit(Assign(counter, self._constant(0, INT64)))
        outer = self.instructions, self._local
        self.instructions, self._local = [], set(region.arguments)
        for each in region.instructions:
            self._lower(each)
        self._assign(targets, region.yields)
        if counter:
            self._emit(Assign(counter, self._apply(Primitive.ADD, *counter, self._constant(1, INT64))))
        body, (self.instructions, self._local) = Region(counter, tuple(self.instructions)), outer
        self._emit(Repeat((), start, stop, body))

    def _assign(self, targets: Sequence[Value], sources: Sequence[Value]) -> None:
        """All at once, as a source may be one of the targets."""
        pairs = (
            (a, self._splats.get(b) or self._variables.get(b, b))
            for a, b in zip(targets, sources, strict=True)
        )
        copies = [
            (a, self._define(block.Broadcast, b.dtype, b.shape, b) if b in targets else b)
            for a, b in pairs
            if a != b
        ]
        for target, source in copies:
            self._emit(Assign((target,), source))

    def _fold(self, fold: block.Fold) -> None:
        """Floats are added by Kahan's method."""
        if not fold.combiner:
            self._repeat(0, fold.count, fold.body, ())
            return
        total, (part,) = fold.result, fold.body.yields
        targets, start = [total], self._constant(identity(fold.combiner, total.dtype), total.dtype)
        outer, self.instructions = self.instructions, []
        if fold.combiner is Primitive.ADD and is_float(total.dtype):
            targets.append(excess := replace(total, number=next(self._numbers)))
            term = self._apply(Primitive.SUBTRACT, part, excess)
            after = self._apply(Primitive.ADD, total, term)
            error = self._apply(Primitive.SUBTRACT, self._apply(Primitive.SUBTRACT, after, total), term)
            size, infinity = self._apply(Primitive.ABSOLUTE, error), self._constant(math.inf, FLOAT32)
            is_finite = self._apply(Primitive.LESS, size, infinity)  # or an infinite sum would turn into NaN
            yields = [after, self._apply(Primitive.WHERE, is_finite, error, start)]
        else:
            yields = [self._apply(fold.combiner, total, part)]
        combining, self.instructions = self.instructions, outer
        self._assign(targets, [start] * len(targets))
        body = Region(fold.body.arguments, (*fold.body.instructions, *combining), tuple(yields))
        self._repeat(0, fold.count, body, targets)

    # Instructions.

    def _emit(self, instruction: Instruction) -> None:
        def variable(part: Any) -> Any:
            if isinstance(part, tuple):
                return tuple(map(variable, part))
            return self._variables.get(part, part) if isinstance(part, Value) else part

        parts = {each.name: variable(getattr(instruction, each.name)) for each in fields(instruction)}
        parts["line"] = self._line
        self.instructions.append(replace(instruction, **parts))

    def _define(self, kind: type[Instruction], dtype: DType, shape: Shape, *parts: Any) -> Value:
        self._emit(kind((result := Value(next(self._numbers), dtype, shape),), *parts))
        return result

    def _constant(self, number: float, dtype: DType) -> Value:
        return self._define(block.Constant, dtype, (), cast(number, dtype).tobytes())

    def _apply(self, primitive: Primitive, *operands: Value) -> Value:
        shape = max((each.shape for each in operands), key=lambda shape: (len(shape), math.prod(shape)))
        dtype = BOOL if primitive is Primitive.LESS else operands[-1].dtype
        return self._define(block.Apply, dtype, shape, primitive, operands)
