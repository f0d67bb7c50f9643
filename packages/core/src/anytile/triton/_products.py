"""`tl.dot`. A loop that walks along the inner axis of two arrays becomes one product."""

import itertools
import string
from typing import Any, NamedTuple

import numpy as np

from anytile._dtypes import DType, computed_type, is_float
from anytile._ir.function import Operation
from anytile._trace.elementwise import typed
from anytile._trace.tracer import Tracer
from anytile.triton._box import Box
from anytile.triton._values import Pieces, Region


class _Sum(NamedTuple):
    start: Any
    left: Any
    right: Any


class Products:
    def __init__(self, box: Box) -> None:
        self._box = box
        self._sums: dict[int, _Sum] = {}
        """By the node that holds each."""

    def dot(self, left: Pieces, right: Pieces, total: Pieces, dtype: DType) -> Pieces:
        """`dtype` is the operands'."""
        steps = [*itertools.starmap(range, itertools.pairwise(sorted({*left.cuts[-1], *right.cuts[-2]})))]

        def part(region: Region) -> Any:
            *batch, rows, columns = region
            result = total[region]
            for inner in steps:
                a, b = left[(*batch, rows, inner)], right[(*batch, inner, columns)]
                if not (_is_zero(a) and _is_zero(b)):
                    rank = self._box.rank + len(region)
                    result = self._add(
                        result,
                        _with_inner(a, rank, -1, len(inner)),
                        _with_inner(b, rank, -2, len(inner)),
                        dtype,
                    )
            return result

        cuts = [{*a, *b, *c} for a, b, c in zip(left.cuts, right.cuts, total.cuts, strict=True)]
        return Pieces.build(
            [*cuts[:-2], {*left.cuts[-2], *total.cuts[-2]}, {*right.cuts[-1], *total.cuts[-1]}], part
        )

    def _add(self, start: Any, left: Any, right: Any, dtype: DType) -> Any:
        if earlier := self._sums.get(start._position):
            longer = _continued(earlier.left, left, -1), _continued(earlier.right, right, -2)
            if longer[0] is not None and longer[1] is not None:
                start, left, right = earlier.start, *longer
        batch = string.ascii_uppercase[: left.ndim - 2]
        factors = (typed(x, dtype) if is_float(dtype) else x for x in (left, right))
        product: Any = np.einsum(f"{batch}ik,{batch}kj->{batch}ij", *factors)
        product = (
            typed(product, computed_type(dtype))
            if is_float(dtype)
            else product.astype(start.dtype, copy=False)
        )
        result = product if _is_zero(start) else start + product
        self._sums[result._position] = _Sum(start, left, right)
        return result


def _is_zero(x: Tracer) -> bool:
    return x._node.op is Operation.CONSTANT and not x._node.constant


def _with_inner(x: Any, rank: int, axis: int, length: int) -> Any:
    shape = list(x._shape or [1] * rank)
    shape[axis] = length
    return np.broadcast_to(x, shape)


def _continued(first: Tracer, second: Tracer, axis: int) -> Tracer | None:
    """One view of both, if the second starts where the first ends."""
    trace = first._trace
    a, b = (trace.nodes[trace.narrowest(x._position)] for x in (first, second))
    if not (a.op is b.op is Operation.VIEW and a.operands == b.operands):
        return None
    shape, other = list(a.shape), list(b.shape)
    shape[axis] = other[axis] = a.shape[axis] + b.shape[axis]

    def follows(ours: Any, theirs: Any) -> bool:
        steps = zip(ours.steps, theirs.steps, b.shape, strict=True)
        is_parallel = all(step == its or size == 1 for step, its, size in steps)
        return is_parallel and theirs.offset == ours.offset + a.shape[axis] * ours.steps[axis]

    if shape != other or not all(map(follows, a.detail, b.detail)):
        return None
    return Tracer(
        trace, trace.cast(trace.view(a.operands[0], tuple(shape), a.detail), first._node.dtype), first._dtype
    )
