"""NumPy's reductions and running totals, on traced values."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, INT32, INT64, LARGEST_EXACT, DType, is_float
from anytile._ir.primitives import Primitive
from anytile._trace import moments, routines
from anytile._trace.elementwise import apply, astype, full_like, typed
from anytile._trace.joins import concatenate
from anytile._trace.tracer import Tracer
from anytile._trace.views import arranged, as_rows, axes_of, expand_dims, reshape, sliced, swapaxes

_RADIX = 4  # how many parts a step combines, where a device has to go in steps


def _over_axes(per_row: Callable[[Tracer], Tracer], x: Tracer, axis: Any, keepdims: bool) -> Tracer:
    """Applies a reduction of the last axis to each of several in turn."""
    axes, rank = axes_of(x, axis), len(x._shape)
    if not axes:
        return arranged(per_row(expand_dims(x, -1)), range(rank), shares=False)
    for each in sorted(axes, reverse=True):
        x = swapaxes(per_row(swapaxes(x, each, -1)), each, -1)
    return arranged(x, [each for each in range(rank) if keepdims or each not in axes], shares=False)


def _accumulated(x: Tracer, dtype: Any, default: DType) -> Tracer:
    if dtype is not None and np.dtype(dtype) == np.float64:
        x._trace.refuse("a reduction in float64; sums accumulate in float32, so leave dtype= out")
    return astype(x, default if dtype is None else dtype, copy=False)


def sum_type(dtype: DType) -> DType:
    return dtype if is_float(dtype) else INT32 if dtype.itemsize < INT32.itemsize else INT64


def _reduced_axis(x: Tracer, axis: Any) -> Any:
    """NumPy's ufuncs reduce a value with no axes along axis 0 or -1, though `mean` does not."""
    return None if not x._shape and axis in (0, -1) else axis


def total(x: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce(
        Primitive.ADD, _accumulated(x, dtype, sum_type(x._dtype)), _reduced_axis(x, axis), keepdims
    )


def extreme(combiner: Primitive, x: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    axis = _reduced_axis(x, axis)
    if any(x._shape[each] == 0 for each in axes_of(x, axis)):
        x._trace.reject("rows that have no elements have no max or min")
    return _reduce(combiner, x, axis, keepdims)


def _reduce(combiner: Primitive, x: Tracer, axis: Any, keepdims: bool) -> Tracer:
    if x._dtype == BOOL:
        combiner = Primitive.MAXIMUM if combiner is Primitive.ADD else combiner
        return astype(_reduce(combiner, astype(x, INT32), axis, keepdims), BOOL)
    trace = x._trace
    return _over_axes(
        lambda x: Tracer(trace, trace.reduce(combiner, x._position), x._dtype), x, axis, keepdims
    )


def _real(x: Tracer, dtype: Any) -> Tracer:
    x = _accumulated(x, dtype, x._dtype if is_float(x._dtype) else FLOAT32)
    if not is_float(x._dtype):
        x._trace.refuse(f"a mean in {x._dtype}; leave dtype= out, and cast the result")
    return x


def mean(x: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    x = _real(x, dtype)
    return typed(_over_axes(moments.mean, x, axis, keepdims), x._dtype)


def dispersion(
    root: bool,
    x: Tracer,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
    correction: Any = 0,
) -> Tracer:
    ddof = ddof + correction

    def per_row(x: Tracer) -> Any:
        spread, count = moments.about_mean(x), moments.length(x)
        variance = spread.sum_of_squares / (
            np.maximum(count - ddof, 0) if isinstance(ddof, Tracer) or ddof else count
        )
        return np.sqrt(variance) / spread.scale if root else variance / spread.scale / spread.scale

    x = _real(x, dtype)
    return typed(_over_rows(per_row, x, axis, keepdims), x._dtype)


def _over_rows(per_row: Callable[[Tracer], Any], x: Tracer, axis: Any, keepdims: bool) -> Tracer:
    """For a reduction that cannot take its axes in turn."""
    axes = axes_of(x, axis)
    shape = [
        1 if each in axes else size for each, size in enumerate(x._shape) if keepdims or each not in axes
    ]
    reduced = per_row(as_rows(x, axes))
    return Tracer(x._trace, x._trace.reshape(reduced._position, tuple(shape)), reduced._dtype)


def holds(everywhere: bool, x: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    """`all`, or else `any`."""
    found = astype(~astype(x, BOOL) if everywhere else astype(x, BOOL), FLOAT32)
    largest = _reduce(Primitive.MAXIMUM, found, _reduced_axis(x, axis), keepdims)
    return largest == 0 if everywhere else largest > 0  # type: ignore[no-any-return]


def count_nonzero(x: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    def per_row(row: Tracer) -> Tracer:
        return astype(total(astype(row, BOOL), -1, INT32 if row._shape[-1] < 2**31 else INT64), INT64)

    return _over_rows(per_row, x, axis, keepdims)


def first_extreme(combiner: Primitive, x: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    """`argmax` or `argmin`. A NaN counts as the extreme."""

    def per_row(row: Any) -> Any:
        is_hit = row == extreme(combiner, row, -1, keepdims=True)
        is_hit = is_hit | (row != row) if is_float(row._dtype) else is_hit
        if (length := row._shape[-1]) > LARGEST_EXACT:
            return np.where(is_hit, np.arange(length), row.shape[-1]).min(-1)
        first = np.where(is_hit, np.arange(length, dtype=FLOAT32), math.inf).min(-1)
        return first.clip(0, LARGEST_EXACT).astype(INT64)  # the bounds are for a device without int64

    return _over_rows(per_row, x, _reduced_axis(x, axis if axis is None else operator.index(axis)), keepdims)


def product(x: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    def per_row(row: Tracer) -> Tracer:
        factors = [full_like(total(row, -1, row._dtype, keepdims=True), 1)]
        if row._shape[-1] > 1 and "scan" in x._trace.target.library and row._dtype != BOOL:
            return sliced(routines.scan(Primitive.MULTIPLY, row), -1, row._shape[-1] - 1, 1)
        while length := row._shape[-1]:
            part = length // _RADIX
            factors += (sliced(row, -1, start, 1) for start in range(part * _RADIX, length))
            row = functools.reduce(operator.mul, (sliced(row, -1, n * part, part) for n in range(_RADIX)))
        return functools.reduce(operator.mul, factors)

    return _over_rows(per_row, _accumulated(x, dtype, sum_type(x._dtype)), _reduced_axis(x, axis), keepdims)


def running(
    combiner: Primitive, x: Tracer, axis: Any = None, dtype: Any = None, *, include_initial: bool = False
) -> Tracer:
    """`cumsum` or `cumprod`."""
    trace, x = x._trace, _accumulated(x, dtype, sum_type(x._dtype))
    x = reshape(x, -1) if axis is None or not x._shape else x
    (axis,) = axes_of(x, axis)
    row, length = swapaxes(x, axis, -1), x._shape[axis]

    def after_identities(row: Tracer, count: int) -> Tracer:
        identities = np.broadcast_to(
            np.array(combiner is Primitive.MULTIPLY, row._dtype), (*row._shape[:-1], count)
        )
        return concatenate(trace, [identities, row], -1)

    if "scan" in trace.target.library and row._dtype != BOOL:
        row = routines.scan(combiner, row)
    else:
        reach = 1
        while reach < length:
            starts = range(0, min(_RADIX * reach, length), reach)
            padded = after_identities(row, starts[-1])
            row = functools.reduce(
                functools.partial(apply, combiner), (sliced(padded, -1, n, length) for n in starts)
            )
            reach *= _RADIX
    return swapaxes(after_identities(row, 1) if include_initial else row.__copy__(), axis, -1)


def cumulative(combiner: Primitive, x: Tracer, *, axis: Any = None, **options: Any) -> Tracer:
    if axis is None and len(x._shape) > 1:
        x._trace.reject(f"a cumulative sum or product of shape {x._shape} needs an axis")
    return running(combiner, x, axis, **options)


def vector_norm(x: Tracer, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tracer:
    def per_row(row: Any) -> Any:
        if ord == 2:
            spread = moments.about_zero(row, 0.0)
            return np.sqrt(spread.sum_of_squares) / spread.scale
        if abs(ord) == math.inf:
            return _reduce(Primitive.MAXIMUM, abs(row), -1, True) if ord > 0 else abs(row).min(-1)
        return (abs(row) ** ord).sum(-1) ** (1 / ord) if ord else total(row != 0, -1, FLOAT32)

    x = _real(x, None)
    return typed(_over_rows(per_row, x, axis, keepdims), x._dtype)


def norm(x: Tracer, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tracer:
    axes = axes_of(x, axis)
    if ord is None or len(axes) == 1 or (ord == "fro" and len(axes) == 2):
        return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None or len(axes) > 1 else ord)
    if len(axes) != 2 or ord not in (1, -1, math.inf, -math.inf):
        x._trace.refuse(f"a norm of order {ord!r} over {len(axes)} axes; a matrix takes 'fro', 1 or inf")
    sums = total(abs(_real(x, None)), axes[abs(ord) != 1], keepdims=True)
    return extreme(Primitive.MAXIMUM if ord > 0 else Primitive.MINIMUM, sums, axes, keepdims=keepdims)
