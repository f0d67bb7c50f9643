"""Writes a `BlockKernel` an instruction at a time."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from anytile._dtypes import INT64, Array, DType, Shape
from anytile._ir import block
from anytile._ir.block import BlockKernel, Index, Instruction, Parameter, Region, Signature, Value
from anytile._ir.function import common_shape
from anytile._ir.primitives import Primitive, cast
from anytile._ir.verifier import verify


class KernelBuilder:
    def __init__(self, first_number: int = 0) -> None:
        self.line = ""
        """The user's line, for the instructions that follow."""
        self._arrays: list[Parameter] = []
        self._scalars: dict[Value, Parameter] = {}
        self._scratches: list[block.Scratch] = []
        self._constants: dict[Value, Array] = {}
        self._numbers = itertools.count(first_number)
        self._open: list[list[Instruction]] = [[]]
        self._shared: list[dict[tuple[Any, ...], Value]] = [{}]

    def array(self, name: str, dtype: DType, *, is_written: bool = False) -> int:
        self._arrays.append(Parameter(name, dtype, is_written))
        return len(self._arrays) - 1

    def scalar(self, name: str, dtype: DType = INT64) -> Value:
        value = self.value(dtype)
        self._scalars[value] = Parameter(name, dtype)
        return value

    def scratch(self, dtype: DType, shape: Shape, slots: Index) -> int:
        self._scratches.append(block.Scratch(dtype, shape, slots))
        return len(self._scratches) - 1

    def value(self, dtype: DType, shape: Shape = ()) -> Value:
        return Value(next(self._numbers), dtype, shape)

    def emit(self, kind: type[Instruction], results: Sequence[Value], *parts: Any) -> tuple[Value, ...]:
        self._open[-1].append(kind(tuple(results), *parts, line=self.line))
        return tuple(results)

    def define(self, kind: type[Instruction], dtype: DType, shape: Shape, *parts: Any) -> Value:
        """The result of an instruction. One that reads no memory is shared with an equal one before it."""
        key = kind, dtype, shape, *parts
        if known := next((scope[key] for scope in self._shared if key in scope), None):
            return known
        (result,) = self.emit(kind, [self.value(dtype, shape)], *parts)
        if kind not in (block.Load, block.Gather, block.Recall):
            self._shared[-1][key] = result
        return result

    def constant(self, number: Any, dtype: DType) -> Value:
        value = self.define(block.Constant, dtype, (), cast(number, dtype).tobytes())
        self._constants[value] = cast(number, dtype)
        return value

    def apply(self, primitive: Primitive, *operands: Value) -> Value:
        if all(operand in self._constants for operand in operands):
            folded = primitive.evaluate(*(self._constants[operand] for operand in operands))
            return self.constant(folded, folded.dtype)
        shape = common_shape(operand.shape for operand in operands)
        assert shape is not None
        return self.define(block.Apply, primitive.result_type(operands[-1].dtype), shape, primitive, operands)

    def broadcast(self, source: Value, shape: Shape) -> Value:
        return source if source.shape == shape else self.define(block.Broadcast, source.dtype, shape, source)

    def index(self, primitive: Primitive, a: Index, b: Index) -> Index:
        """Arithmetic on indices, done now where it can be."""
        match primitive, a, b:
            case _, int(), int():
                return int(primitive.evaluate(a, b))
            case (Primitive.MULTIPLY, 0, _) | (Primitive.MULTIPLY, _, 0):
                return 0
            case (Primitive.ADD | Primitive.SUBTRACT, _, 0) | (Primitive.MULTIPLY, _, 1):
                return a
            case (Primitive.ADD, 0, _) | (Primitive.MULTIPLY, 1, _):
                return b
        return self.apply(primitive, *(self.constant(x, INT64) if isinstance(x, int) else x for x in (a, b)))

    def region(self, body: Callable[..., Sequence[Value]], *arguments: Value) -> Region:
        """Collects what `body(*arguments)` emits. It returns the values to yield."""
        self._open.append([])
        self._shared.append({})
        yields = body(*arguments)
        self._shared.pop()
        return Region(arguments, tuple(self._open.pop()), tuple(yields))

    def loop(
        self, count: Index, initial: Sequence[Value], body: Callable[..., Sequence[Value]]
    ) -> tuple[Value, ...]:
        region = self.region(body, self.value(INT64), *self._like(initial))
        return self.emit(block.Loop, self._like(initial), count, tuple(initial), region)

    def fold(
        self, count: Index, combiner: Primitive | None, body: Callable[[Value], Sequence[Value]]
    ) -> tuple[Value, ...]:
        region = self.region(body, self.value(INT64))
        return self.emit(block.Fold, self._like(region.yields), count, combiner, region)

    def branch(
        self,
        condition: Value,
        if_true: Callable[[], Sequence[Value]],
        if_false: Callable[[], Sequence[Value]],
    ) -> tuple[Value, ...]:
        regions = self.region(if_true), self.region(if_false)
        return self.emit(block.Branch, self._like(regions[0].yields), condition, *regions)

    def finish(self, name: str, grid_rank: int, library: block.LibraryCall | None = None) -> BlockKernel:
        signature = Signature(name, tuple(self._arrays), tuple(self._scalars.values()), grid_rank)
        body = Region(tuple(self._scalars), tuple(self._open[0]))
        verify(kernel := BlockKernel(signature, body, tuple(self._scratches), library))
        return kernel

    def _like(self, values: Sequence[Value]) -> list[Value]:
        return [self.value(value.dtype, value.shape) for value in values]
