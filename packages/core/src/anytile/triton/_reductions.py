"""Reductions and scans along an axis of a block, on arrays or traced values alike."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anytile.triton._values import Pieces, Region

Combiner = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]

UFUNCS: dict[str, np.ufunc] = {
    **dict.fromkeys(["arith.addf", "arith.addi"], np.add),
    **dict.fromkeys(["arith.maximumf", "arith.maxsi"], np.maximum),
    **dict.fromkeys(["arith.minimumf", "arith.minsi"], np.minimum),
    "arith.maxnumf": np.fmax,
    "arith.minnumf": np.fmin,
}
"""The combiners that a device has a reduction for."""


def reduce_pieces(ufunc: np.ufunc, value: Pieces, axis: int) -> Pieces:
    """`axis` counts from the last, as -1."""
    place = len(value.cuts) + axis

    def part(region: Region) -> Any:
        own = (each for each in value.parts if (*each[:place], *each[place + 1 :]) == region)
        return functools.reduce(
            ufunc, (reduce_along(ufunc, value[each], axis, len(each[axis])) for each in own)
        )

    return Pieces.build([*value.cuts[:place], *value.cuts[place + 1 :]], part)


def reduce_along(ufunc: np.ufunc, x: Any, axis: int, count: int) -> Any:
    """Of `count` elements, which one may stand for."""
    if not x.ndim or x.shape[axis] == 1:
        x = np.squeeze(x, axis) if x.ndim else x
        return x * x._trace.lift(np.array(count).astype(x.dtype)) if ufunc is np.add else x
    if ufunc is np.add:
        return x.sum(axis, dtype=x.dtype)
    if ufunc not in (np.fmax, np.fmin):
        return ufunc.reduce(x, axis)
    # These pass over NaN, unless there is nothing else. A device that can branch looks again only if it must.
    plain, identity = (np.maximum, -math.inf) if ufunc is np.fmax else (np.minimum, math.inf)
    quick = plain.reduce(x, axis, keepdims=True)
    is_right, is_number = quick == quick if x._trace.target.branches_on_data else np.False_, x == x
    extreme = np.where(is_right, quick, plain.reduce(np.where(is_number, x, identity), axis, keepdims=True))
    found = np.where(is_right, 1.0, np.where(is_number, 1.0, 0.0).max(axis, keepdims=True))
    return np.squeeze(np.where(found > 0, extreme, math.nan), axis)


def reduce_in_halves(combine: Combiner, arrays: Sequence[Any], axis: int) -> list[Any]:
    """A block's sizes are powers of two, and a combiner is commutative."""
    while half := arrays[0].shape[axis] // 2:
        arrays = np.broadcast_arrays(*combine(_cut(arrays, axis, 0, half), _cut(arrays, axis, half, None)))
    return [np.squeeze(x, axis) for x in arrays]


def scan_in_steps(combine: Combiner, arrays: Sequence[Any], axis: int) -> list[Any]:
    """Each step doubles how far back an element's total reaches."""
    reach = 1
    while reach < arrays[0].shape[axis]:
        earlier, later = _cut(arrays, axis, 0, -reach), _cut(arrays, axis, reach, None)
        pairs = zip(_cut(arrays, axis, 0, reach), combine(earlier, later), later, strict=True)
        arrays = [np.concatenate([done, np.broadcast_to(new, old.shape)], axis) for done, new, old in pairs]
        reach *= 2
    return list(arrays)


def _cut(arrays: Sequence[Any], axis: int, start: int, stop: int | None) -> list[Any]:
    return [x[(..., slice(start, stop), *[slice(None)] * (-1 - axis))] for x in arrays]
