"""The operations that only rearrange a block. Each method has the name of its operation."""

from collections.abc import Sequence
from typing import Any

from anytile._dtypes import Shape
from anytile.triton._ttir import Operation
from anytile.triton._typed import Typed
from anytile.triton._values import Known, Pieces, Value, mapped, spread


class Shapes:
    def __init__(self, rank: int) -> None:
        """`rank` counts the box's axes."""
        self._rank = rank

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
        return Typed(self._reshaped(x.value, new), x.dtype)

    tt_expand_dims = tt_reshape

    def _reshaped(self, value: Value, shape: Shape) -> Any:
        rank = self._rank

        def reshaped(x: Any) -> Any:
            if not x.ndim or max(x.shape[rank:]) == 1:
                return x.reshape((*x.shape[:rank], *[1] * len(shape))) if x.ndim else x
            return spread(x, value.shape, rank).reshape((*x.shape[:rank], *shape))

        return mapped(
            value,
            lambda x: Known(shape, tuple(map(reshaped, x.terms)), x.is_literal),
            lambda x: Pieces.of(shape, reshaped(x.joined(rank))),
            shape,
        )


def _rearranged(x: Typed, order: Sequence[int | None], shape: Shape) -> Typed:
    return Typed(x.value.rearranged(order, shape), x.dtype)
