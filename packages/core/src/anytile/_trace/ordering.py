"""Sorting and searching of traced arrays."""

from typing import Any

import numpy as np

from anytile._dtypes import INT64, is_float
from anytile._trace import routines
from anytile._trace.indexing import gather, take, take_along_axis
from anytile._trace.tracer import Tracer
from anytile._trace.views import at_least, reshape, swapaxes


def argsort(
    x: Tracer, axis: Any = -1, kind: Any = None, *, stable: Any = None, descending: bool = False
) -> Tracer:
    x, axis = (reshape(x, -1), 0) if axis is None else (at_least(1, x), axis)
    rows = swapaxes(x, axis, -1)
    return swapaxes(routines.order(rows, rows._shape[-1], descending=descending), axis, -1)


def sort(x: Tracer, axis: Any = -1, kind: Any = None, **options: Any) -> Tracer:
    return take_along_axis(x, argsort(x, axis, **options), axis, are_checked=True)


def top_k(x: Tracer, k: int) -> tuple[Tracer, Tracer]:
    x._trace.line = x._trace.here()
    indices = routines.order(x, k, descending=True)
    return take_along_axis(x, indices, are_checked=True), indices


def searchsorted(x: Tracer, v: Any, side: str = "left", sorter: Any = None) -> Tracer:
    """By bisection."""
    trace, values = x._trace, x._trace.lift(v)
    if len(x._shape) != 1 or side not in ("left", "right"):
        trace.reject(
            f"searchsorted takes one axis and the side 'left' or 'right', not {x._shape} and {side!r}"
        )
    x = x if sorter is None else take(x, sorter)

    def precedes(a: Any, b: Any) -> Any:
        return (a < b) | ((b != b) & (a == a)) if is_float(a._dtype) or is_float(b._dtype) else a < b

    count, length = np.zeros_like(values, INT64), x.shape[0]
    for bit in reversed(range(length.bit_length())):
        further = np.minimum(count + (1 << bit), length)
        probe = gather(x, {0: further - 1}, 0)
        count = np.where(
            precedes(probe, values) if side == "left" else ~precedes(values, probe), further, count
        )
    return count  # type: ignore[return-value]


def isin(x: Tracer, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    found = np.any(x[..., None] == reshape(x._trace.lift(test_elements), -1), -1)
    return ~found if invert else found
