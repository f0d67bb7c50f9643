"""The operations that need whole blocks: products, reductions, scans and joins."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, INT32, DType, is_float
from anytile._trace.tracer import Tracer
from anytile.triton import _arithmetic, _reductions
from anytile.triton._box import Box
from anytile.triton._computing import Computer
from anytile.triton._products import Products
from anytile.triton._ttir import Operation
from anytile.triton._typed import Typed, computed, known
from anytile.triton._values import Pieces, Pointer, spread


class Blocks:
    """Each public method has the name of its operation."""

    def __init__(self, box: Box, computer: Computer, values: Mapping[int, Typed]) -> None:
        """A combiner may use `values`."""
        self._box, self._computer, self._values, self._products = box, computer, values, Products(box)

    def tt_dot(self, _: Operation, left: Typed, right: Typed, total: Typed) -> Typed:
        pieces = self._computer.pieces
        return _rounded(
            self._products.dot(pieces(left), pieces(right), pieces(total), left.dtype), total.dtype
        )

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
            self._computer.refuse(f"{operation.name} of pointers; apply it to their offsets")
        if on_host := self._computer.is_on_host(operation, operands):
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
            hits = x[..., None, :] == np.arange(operation.shape[0], dtype=INT32)[:, None]
            return [(hits if mask is None else hits & mask[..., None, :]).sum(-1, dtype=INT32)]

        return self._on_blocks(operation, operands, counts, [INT32])

    def tt_reduce(self, operation: Operation, *operands: Typed) -> list[Typed]:
        axis, types = self._axis(operation, operands[0]), [x.dtype for x in operands]
        if not (ufunc := self._ufunc(operation, types)):
            combine = self._combiner(operation)
            return self._on_blocks(
                operation, operands, lambda *x: _reductions.reduce_in_halves(combine, x, axis), types
            )
        if self._computer.is_on_host(operation, operands):
            return self._on_blocks(operation, operands, lambda x: [ufunc.reduce(x, axis)])
        totals = _reductions.reduce_pieces(ufunc, self._computer.pieces(operands[0]), axis)
        return [_rounded(totals, types[0]) if ufunc is np.add else Typed(totals, types[0])]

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

    def _axis(self, operation: Operation, x: Typed) -> int:
        """From the last, as -1."""
        return int(operation.attribute(r"axis = (\d+)")) - len(x.value.shape)

    def _ufunc(self, operation: Operation, types: Sequence[DType]) -> np.ufunc | None:
        return None if types[0] == BOOL else _reductions.UFUNCS.get(operation.combiner)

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
                    if outer.is_known and not isinstance(first[0], Tracer)
                    else self._computer.pieces(outer)[()]
                )
                return x[(..., *[None] * (first[0].ndim - x.ndim))] if x.ndim else x

            for step in steps:
                arrays[step.results[0]] = self._computer.function(step)[0](*map(array, step.operands))
            return [*map(array, end.operands)]

        return combine


def _rounded(sums: Pieces, dtype: DType) -> Typed:
    is_narrow = is_float(dtype) and dtype != FLOAT32
    return Typed(Pieces.map(lambda x: _arithmetic.rounded(x, dtype), sums) if is_narrow else sums, dtype)
