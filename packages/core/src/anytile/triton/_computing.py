"""The operations that touch no memory and take no branch."""

import operator
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, INT32, INT64, Array, DType, Shape, computed_type, is_float
from anytile._passes.ranges import fits
from anytile.triton import _arithmetic, _bits, _reductions
from anytile.triton._box import Box
from anytile.triton._products import Products
from anytile.triton._ttir import Operation
from anytile.triton._values import Known, Mask, Pieces, Pointer, Value, spread


class Typed(NamedTuple):
    value: Any
    dtype: DType
    """For a pointer, of what it points at."""

    @property
    def is_known(self) -> bool:
        return isinstance(self.value, Known) or (isinstance(self.value, Mask) and not self.value.data)

    @property
    def array(self) -> Array:
        """Of one that is known."""
        return np.asarray(self.value.whole).astype(computed_type(self.dtype))


def known(x: Any, shape: Shape, dtype: DType, is_literal: bool = False) -> Typed:
    if dtype == BOOL:
        return Typed(Mask(shape, (Known(shape, (np.asarray(-np.asarray(x, INT64)),)),)), dtype)
    held = _arithmetic.rounded(x, dtype) if is_float(dtype) else np.asarray(x).astype(dtype).astype(INT64)
    return Typed(Known(shape, (held,), is_literal), dtype)


def computed(pieces: Pieces, dtype: DType) -> Typed:
    return Typed(Mask(pieces.shape, (), pieces) if dtype == BOOL else pieces, dtype)


class Computer:
    """The host evaluates what steers the kernel, where it can. The device computes the rest."""

    def __init__(self, box: Box, steering: Container[int], values: Mapping[int, Typed]) -> None:
        self._box, self._steering, self._values, self._products = box, steering, values, Products(box)

    def compute(self, operation: Operation, operands: Sequence[Typed]) -> Sequence[Typed]:
        if method := getattr(self, operation.name.replace(".", "_"), None):
            result = method(operation, *operands)
            return [result] if isinstance(result, Typed) else result
        return [self._exactly(operation, operands) or self._elementwise(operation, operands)]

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
        condition = condition.rearranged([None] * len(shape), shape) if not condition.shape else condition
        chooser = Typed(condition, BOOL)
        if not isinstance(a.value, Pointer):
            return self._apply(np.where, [chooser, a, b], a.dtype, on_host)
        if a.value.tensor != b.value.tensor:
            if (
                chooser.is_known
                and self._box.programs.agree(table := self._box.padded(condition.whole, shape))
                and table.all() == table.any()
            ):
                return a if table.all() else b
            self.refuse(
                "a choice between two tensors' pointers that depends on data; load from each, with a mask"
            )
        zero = Known(shape, (np.array(0),))
        if chooser.is_known and not (a.value.data or b.value.data):
            offsets = self._apply(
                np.where, [chooser, *(Typed(x.value.known, INT64) for x in (a, b))], INT64, True
            )
            return Typed(Pointer(a.value.tensor, offsets.value), a.dtype)
        sums = (Typed(self._sum(Typed(x.value.known, INT64), x.value.data), INT64) for x in (a, b))
        return Typed(
            Pointer(a.value.tensor, zero, self._apply(np.where, [chooser, *sums], INT64, False).value),
            a.dtype,
        )

    # Elementwise.

    def _is_on_host(self, operation: Operation, operands: Sequence[Typed]) -> bool:
        are_numbers = all(isinstance(x.value, Known) and x.value.number is not None for x in operands)
        return are_numbers or (
            all(x.is_known for x in operands) and any(each in self._steering for each in operation.results)
        )

    def _function(self, operation: Operation) -> tuple[Callable[..., Any], DType]:
        name = operation.name
        if name in _arithmetic.COMPARISONS:
            return _arithmetic.COMPARISONS[name][operation.attribute(r"(\w+),")], BOOL
        function, dtype = (
            _arithmetic.OPERATIONS.get(name),
            self.type_of(operation) if operation.element else BOOL,
        )
        if name in _arithmetic.CASTS:
            function = lambda x: _arithmetic.CASTS[name](x, dtype)  # noqa: E731
        elif name == "tt.extern_elementwise":
            function = _arithmetic.MATH.get(
                name := operation.attribute(r'symbol = "(\w+)"').removeprefix("__nv_")
            )
            function = function or _arithmetic.MATH.get(name.removesuffix("f"))
        elif name == "tt.clampf":
            low, high = (
                (np.fmax, np.fmin) if "propagateNan = none" in operation.text else (np.maximum, np.minimum)
            )
            function = lambda x, a, b: high(low(x, a), b)  # noqa: E731
        if not function:
            self.refuse(f"Triton's {name}, which is not supported; docs/triton.md lists what is")

        def typed(*arrays: Any) -> Any:
            x = function(*arrays)
            if not is_float(dtype):
                return x if x.dtype == dtype else x.astype(dtype)
            return x if name in _arithmetic.EXACT else _arithmetic.rounded(x, dtype)

        return typed, dtype

    def _elementwise(self, operation: Operation, operands: Sequence[Typed]) -> Typed:
        function, dtype = self._function(operation)
        return self._apply(function, operands, dtype, self._is_on_host(operation, operands))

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
        return self.select(condition.value, a, b, on_host=self._is_on_host(operation, [condition, a, b]))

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

    def tt_splat(self, operation: Operation, x: Typed) -> Typed:
        return _rearranged(x, [None] * len(operation.shape), operation.shape)

    def tt_unsplat(self, _: Operation, x: Typed) -> Typed:
        return _rearranged(x, [], ())

    def tt_broadcast(self, operation: Operation, x: Typed) -> Typed:
        return _rearranged(x, range(len(operation.shape)), operation.shape)

    def tt_trans(self, operation: Operation, x: Typed) -> Typed:
        return _rearranged(
            x, [*map(int, operation.attribute(r"array<i32: ([^>]*)>").split(","))], operation.shape
        )

    def tt_reshape(self, operation: Operation, x: Typed) -> Typed:
        old, new = x.value.shape, operation.shape
        axes = [axis for axis, size in enumerate(old) if size > 1]
        if [old[axis] for axis in axes] == [size for size in new if size > 1]:
            return _rearranged(x, [axes.pop(0) if size > 1 else None for size in new], new)
        return Typed(self._reshaped(x.value, x.dtype, new), x.dtype)

    tt_expand_dims = tt_reshape

    def _reshaped(self, value: Value, dtype: DType, shape: Shape) -> Any:
        rank = self._box.rank

        def reshaped(x: Any) -> Any:
            if not x.ndim or max(x.shape[rank:]) == 1:
                return x.reshape((*x.shape[:rank], *[1] * len(shape))) if x.ndim else x
            return spread(x, value.shape, rank).reshape((*x.shape[:rank], *shape))

        match value:
            case Known(_, terms, is_literal):
                return Known(shape, tuple(map(reshaped, terms)), is_literal)
            case Pieces():
                return Pieces.of(shape, reshaped(value.joined(rank)))
            case Mask(_, negatives, data):
                return Mask(
                    shape,
                    tuple(self._reshaped(x, dtype, shape) for x in negatives),
                    data and self._reshaped(data, dtype, shape),
                )
            case Pointer(tensor, near, far):
                return Pointer(
                    tensor, self._reshaped(near, dtype, shape), far and self._reshaped(far, dtype, shape)
                )

    def tt_dot(self, _: Operation, left: Typed, right: Typed, total: Typed) -> Typed:
        product = self._products.dot(self.pieces(left), self.pieces(right), self.pieces(total), left.dtype)
        is_narrow = is_float(total.dtype) and total.dtype != FLOAT32
        return Typed(
            Pieces.map(lambda x: _arithmetic.rounded(x, total.dtype), product) if is_narrow else product,
            total.dtype,
        )

    # On whole blocks.

    def _on_blocks(
        self,
        operation: Operation,
        operands: Sequence[Typed],
        function: Callable[..., Sequence[Any]],
        types: Sequence[DType] = (),
    ) -> list[Typed]:
        """`function` takes and gives arrays that have every program and element."""
        box = self._box
        if any(isinstance(x.value, Pointer) for x in operands):
            self.refuse(f"{operation.name} of pointers; apply it to their offsets")
        if on_host := self._is_on_host(operation, operands):
            arrays = [spread(x.array, x.value.shape, box.rank) for x in operands]
        else:
            arrays = [box.whole(*x) for x in operands]
        programs = np.broadcast_shapes(*(x.shape[: box.rank] for x in arrays))
        results = function(*(np.broadcast_to(x, (*programs, *x.shape[box.rank :])) for x in arrays))
        shapes = [tuple(map(int, x.shape[box.rank :])) for x in results]
        return [
            known(x, shape, dtype) if on_host else computed(Pieces.of(shape, x), dtype)
            for x, shape, dtype in zip(
                results, shapes, types or [operands[0].dtype] * len(results), strict=True
            )
        ]

    def tt_join(self, operation: Operation, *halves: Typed) -> list[Typed]:
        return self._on_blocks(operation, halves, lambda a, b: [np.stack([a, b], -1)])

    def tt_cat(self, operation: Operation, *halves: Typed) -> list[Typed]:
        return self._on_blocks(operation, halves, lambda a, b: [np.concatenate([a, b], self._box.rank)])

    def tt_split(self, operation: Operation, x: Typed) -> list[Typed]:
        return self._on_blocks(operation, [x], lambda x: [x[..., 0], x[..., 1]])

    def tt_gather(self, operation: Operation, *operands: Typed) -> list[Typed]:
        axis = self._axis(operation, operands[0])
        return self._on_blocks(operation, operands, lambda x, indices: [np.take_along_axis(x, indices, axis)])

    def tt_histogram(self, operation: Operation, *operands: Typed) -> list[Typed]:
        def counts(x: Any, mask: Any = None) -> list[Any]:
            hits = x[..., None, :] == np.arange(operation.shape[0], dtype=x.dtype)[:, None]
            return [(hits if mask is None else hits & mask[..., None, :]).sum(-1, dtype=INT32)]

        return self._on_blocks(operation, operands, counts, [INT32])

    def tt_reduce(self, operation: Operation, *operands: Typed) -> list[Typed]:
        axis, types = self._axis(operation, operands[0]), [x.dtype for x in operands]
        if not (ufunc := self._ufunc(operation, types)):
            combine = self._combiner(operation)
            return self._on_blocks(
                operation, operands, lambda *x: _reductions.reduce_in_halves(combine, x, axis), types
            )
        if self._is_on_host(operation, operands):
            return self._on_blocks(operation, operands, lambda x: [ufunc.reduce(x, axis)])
        return [
            self._finished(_reductions.reduce_pieces(ufunc, self.pieces(operands[0]), axis), ufunc, types[0])
        ]

    def tt_scan(self, operation: Operation, *operands: Typed) -> list[Typed]:
        axis, types = self._axis(operation, operands[0]), [x.dtype for x in operands]
        is_sum = self._ufunc(operation, types) is np.add

        def turned(arrays: Sequence[Any]) -> Sequence[Any]:
            return [np.flip(x, axis) for x in arrays] if "reverse = true" in operation.text else arrays

        def scanned(*arrays: Any) -> Sequence[Any]:
            if not is_sum:
                return turned(_reductions.scan_in_steps(self._combiner(operation), turned(arrays), axis))
            sums = np.cumsum(turned(arrays)[0], axis, dtype=arrays[0].dtype)
            return turned([_arithmetic.rounded(sums, types[0]) if is_float(types[0]) else sums])

        return self._on_blocks(operation, operands, scanned, types)

    def _finished(self, totals: Pieces, ufunc: np.ufunc, dtype: DType) -> Typed:
        is_rounded = ufunc is np.add and is_float(dtype)
        return Typed(
            Pieces.map(lambda x: _arithmetic.rounded(x, dtype), totals) if is_rounded else totals, dtype
        )

    def _axis(self, operation: Operation, x: Typed) -> int:
        """From the last, as -1."""
        return int(operation.attribute(r"axis = (\d+)")) - len(x.value.shape)

    def _ufunc(self, operation: Operation, types: Sequence[DType]) -> np.ufunc | None:
        body = operation.bodies[0]
        is_plain = (
            len(body.operations) == 2
            and sorted(body.operations[0].operands) == body.arguments
            and types[0] != BOOL
        )
        return _reductions.UFUNCS.get(body.operations[0].name) if is_plain else None

    def _combiner(self, operation: Operation) -> _reductions.Combiner:
        (*steps, end), arguments = operation.bodies[0].operations, operation.bodies[0].arguments

        def combine(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
            arrays = dict(zip(arguments, (*first, *second), strict=True))

            def array(number: int) -> Any:
                if number in arrays:
                    return arrays[number]
                outer = self._values[number]
                x = (
                    outer.array
                    if outer.is_known and not hasattr(first[0], "_trace")
                    else self.pieces(outer)[()]
                )
                return x[(..., *[None] * (first[0].ndim - x.ndim))] if x.ndim else x

            for step in steps:
                arrays[step.results[0]] = self._function(step)[0](*map(array, step.operands))
            return [*map(array, end.operands)]

        return combine


def _rearranged(x: Typed, order: Sequence[int | None], shape: Shape) -> Typed:
    return Typed(x.value.rearranged(order, shape), x.dtype)
