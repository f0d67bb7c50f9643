"""The operations that take one element of each operand at a time."""

import functools
import operator
from collections.abc import Callable, Container, Sequence
from typing import Any, NoReturn

import numpy as np

from anytile._dtypes import BOOL, INT32, INT64, DType, is_float
from anytile._passes.ranges import fits
from anytile.triton import _arithmetic, _bits
from anytile.triton._box import Box
from anytile.triton._ttir import Operation
from anytile.triton._typed import Typed, computed, known
from anytile.triton._values import Known, Mask, Pieces, Pointer


class Computer:
    """The host evaluates what steers the kernel, where it can. The device computes the rest."""

    def __init__(self, box: Box, steering: Container[int]) -> None:
        self._box, self._steering = box, steering

    def compute(self, operation: Operation, *operands: Typed) -> Typed:
        """For an operation that has no method of its own."""
        if exact := self._exactly(operation, operands):
            return exact
        function, dtype = self.function(operation)
        return self._apply(function, operands, dtype, self.is_on_host(operation, operands))

    def type_of(self, operation: Operation) -> DType:
        if operation.element not in _arithmetic.TYPES:
            self.refuse(f"the type {operation.element}; use float32, bfloat16 or float16")
        return _arithmetic.TYPES[operation.element]

    def refuse(self, problem: str) -> NoReturn:
        self._box.trace.refuse(problem)

    def pieces(self, x: Typed) -> Pieces:
        return self._box.on_device(*x)

    def reinterpreted(self, x: Typed, dtype: DType) -> Typed:
        """The same bits."""
        if x.dtype == dtype:
            return x
        if x.is_known:
            return known(x.array.astype(x.dtype).view(dtype), x.value.shape, dtype)
        return computed(
            Pieces.map(lambda part: _bits.reinterpreted(part, x.dtype, dtype), self.pieces(x)), dtype
        )

    def select(self, condition: Mask, a: Typed, b: Typed, *, on_host: bool) -> Typed:
        shape = a.value.shape
        chooser = Typed(
            condition if condition.shape else condition.rearranged([None] * len(shape), shape), BOOL
        )
        if not isinstance(a.value, Pointer):
            return self._apply(np.where, [chooser, a, b], a.dtype, on_host)
        if a.value.tensor != b.value.tensor:
            return a if self._is_all(chooser) else b
        offsets = [Typed(x.value.known, INT64) for x in (a, b)]
        if chooser.is_known and not (a.value.data or b.value.data):
            chosen = self._apply(np.where, [chooser, *offsets], INT64, on_host=True)
            return Typed(Pointer(a.value.tensor, chosen.value), a.dtype)
        sums = (Typed(self._sum(near, x.value.data), INT64) for near, x in zip(offsets, (a, b), strict=True))
        chosen = self._apply(np.where, [chooser, *sums], INT64, on_host=False)
        return Typed(Pointer(a.value.tensor, Known(shape, (np.array(0),)), chosen.value), a.dtype)

    def _is_all(self, chooser: Typed) -> bool:
        """Or else it must be false throughout, once the programs are so grouped."""
        if chooser.is_known:
            self._box.programs.agree(self._box.padded(chooser.array, chooser.value.shape))
        if not chooser.is_known or chooser.array.all() != chooser.array.any():
            self.refuse(
                "a choice between two tensors' pointers that depends on data; load from each, with a mask"
            )
        return bool(chooser.array.all())

    def is_on_host(self, operation: Operation, operands: Sequence[Typed]) -> bool:
        are_numbers = all(isinstance(x.value, Known) and x.value.number is not None for x in operands)
        return are_numbers or (
            all(x.is_known for x in operands) and any(each in self._steering for each in operation.results)
        )

    def function(self, operation: Operation) -> tuple[Callable[..., Any], DType]:
        name = operation.name
        if name in _arithmetic.COMPARISONS:
            return _arithmetic.COMPARISONS[name][operation.attribute(r"(\w+),")], BOOL
        dtype = self.type_of(operation) if operation.element else BOOL
        function = _arithmetic.OPERATIONS.get(name)
        if name in _arithmetic.CASTS:
            function = functools.partial(_arithmetic.CASTS[name], dtype=dtype)
        elif name == "tt.extern_elementwise":
            name = operation.attribute(r'symbol = "(\w+)"').removeprefix("__nv_")
            function = _arithmetic.MATH.get(name) or _arithmetic.MATH.get(name.removesuffix("f"))
        elif name == "tt.clampf":
            function = _arithmetic.CLAMPS[operation.attribute(r"propagateNan = (\w+)")]
        if not function:
            self.refuse(f"Triton's {name}, which is not supported; docs/triton.md lists what is")

        def typed(*arrays: Any) -> Any:
            x = function(*arrays)
            if not is_float(dtype):
                return x if x.dtype == dtype else x.astype(dtype)
            return x if name in _arithmetic.EXACT else _arithmetic.rounded(x, dtype)

        return typed, dtype

    def _apply(
        self, function: Callable[..., Any], operands: Sequence[Typed], dtype: DType, on_host: bool
    ) -> Typed:
        if on_host and all(x.is_known for x in operands):
            is_literal = all(getattr(x.value, "is_literal", False) for x in operands)
            return known(function(*(x.array for x in operands)), operands[0].value.shape, dtype, is_literal)
        return computed(Pieces.map(function, *map(self.pieces, operands)), dtype)

    def _exactly(self, operation: Operation, operands: Sequence[Typed]) -> Typed | None:
        """What keeps a sum of terms apart, and a mask as its bounds."""
        values, result = [x.value for x in operands], None
        match operation.name, values:
            case "arith.andi", [Mask() as a, Mask() as b]:
                return Typed(a & b, BOOL)
            case _ if not all(isinstance(x.value, Known) and not is_float(x.dtype) for x in operands):
                return None
            case "arith.addi", [a, b]:
                result = a + b
            case "arith.subi", [a, b]:
                result = a + b * -1
            case "arith.muli", [a, b] if a.number is not None or b.number is not None:
                result = a * b.number if b.number is not None else b * a.number
            case (("arith.extsi" | "arith.trunci"), [a]):
                result = a
            case "arith.extui", [a] if a.ends[0] >= 0:
                result = a
            case "arith.remsi", [a, b] if a.ends[0] >= 0 and a.ends[1] < b.ends[0]:
                result = a
            case "arith.cmpi", [a, b] if max(map(abs, (*a.ends, *b.ends))) < 2**62:
                below, above = a + b * -1, b + a * -1
                tests = {
                    "slt": [below],
                    "sle": [below + -1],
                    "sgt": [above],
                    "sge": [above + -1],
                    "eq": [below + -1, above + -1],
                }
                found = tests.get(operation.attribute(r"(\w+),"))
                return Typed(Mask(a.shape, tuple(found)), BOOL) if found else None
        if not result or (dtype := self.type_of(operation)) == BOOL or not fits(result.ends, dtype):
            return None
        return Typed(result, dtype)

    def _sum(self, x: Typed, other: Pieces | None) -> Pieces:
        wide = Pieces.map(lambda part: part.astype(INT64, copy=False), self.pieces(x))
        return Pieces.map(operator.add, wide, other) if other else wide

    # Each of the rest has the name of its operation.

    def arith_constant(self, operation: Operation) -> Typed:
        text = operation.attribute(r"^ (?:dense<)?([^ >]+)")
        if text in ("true", "false"):
            return known(text == "true", operation.shape, BOOL)
        dtype = self.type_of(operation)
        if text.startswith(("[", '"')):
            self.refuse("a constant block whose elements differ; make it with tl.arange")
        if not is_float(dtype):
            return known(int(text), operation.shape, dtype, True)
        number = np.array(int(text, 16), f"u{dtype.itemsize}").view(dtype) if "x" in text else float(text)
        return known(number, operation.shape, dtype, True)

    def ub_poison(self, operation: Operation) -> Typed:
        return known(0, operation.shape, self.type_of(operation), True)

    def arith_select(self, operation: Operation, condition: Typed, a: Typed, b: Typed) -> Typed:
        return self.select(condition.value, a, b, on_host=self.is_on_host(operation, [condition, a, b]))

    def tt_make_range(self, operation: Operation) -> Typed:
        start, end = (int(operation.attribute(rf"{name} = (-?\d+)")) for name in ("start", "end"))
        return known(np.arange(start, end)[(None,) * self._box.rank], operation.shape, INT32)

    def tt_addptr(self, _: Operation, pointer: Typed, offset: Typed) -> Typed:
        tensor, near, far = pointer.value.tensor, pointer.value.known, pointer.value.data
        if isinstance(offset.value, Known):
            return Typed(Pointer(tensor, near + offset.value, far), pointer.dtype)
        return Typed(Pointer(tensor, near, self._sum(offset, far)), pointer.dtype)

    def tt_bitcast(self, operation: Operation, x: Typed) -> Typed:
        dtype = self.type_of(operation)
        if dtype.itemsize != x.dtype.itemsize:
            self.refuse(
                f"a cast of a pointer from {x.dtype} to {dtype}; view the tensor as that type instead"
            )
        return Typed(x.value, dtype) if isinstance(x.value, Pointer) else self.reinterpreted(x, dtype)
