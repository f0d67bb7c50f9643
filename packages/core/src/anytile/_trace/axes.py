"""NumPy's functions that work along axes, on traced values: views, reductions and matmul."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anytile import _indexing
from anytile._dtypes import BOOL, FLOAT32, INT32, INT64, DType, computed_type, is_float
from anytile._ir.function import along
from anytile._ir.primitives import Primitive
from anytile._trace import moments
from anytile._trace.elementwise import astype, common_type
from anytile._trace.tracer import Tracer


def _axes(x: Tracer, axis: Any, rank: int | None = None) -> tuple[int, ...]:
    rank = len(x._shape) if rank is None else rank
    try:
        return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)
    except ValueError as error:
        x._trace.reject(f"shape {x._shape} has no such axis: {error}", type(error))


def _arranged(x: Tracer, order: Sequence[int | None], *, shares: bool = True) -> Tracer:
    """With these of its axes, and a new one for each None. Those left out have one element."""
    shape = tuple(1 if axis is None else x._shape[axis] for axis in order)
    places = (order.index(axis) if axis in order else None for axis in range(len(x._shape)))
    return x._view(shape, tuple(along(place, len(order)) for place in places), shares=shares)


def getitem(x: Tracer, index: Any) -> Tracer:
    if not _indexing.is_basic(index):
        x._trace.refuse("indexing by an array or a traced value; choose elements with np.where")
    try:
        shape, coordinates = _indexing.select(x._shape, index)
    except IndexError as error:
        raise IndexError(f"{x._trace.name}: {error}{x._trace.here()}") from None
    is_element = not shape and Ellipsis not in (index if type(index) is tuple else [index])
    return x._view(shape, coordinates, shares=not is_element)


def transpose(x: Tracer, axes: Iterable[int] | None = None) -> Tracer:
    order = _axes(x, axes)[:: -1 if axes is None else 1]
    if len(order) != len(x._shape):
        x._trace.reject(f"a transpose of shape {x._shape} needs every axis, and got {axes}")
    return _arranged(x, order)


def swapaxes(x: Tracer, axis1: int, axis2: int) -> Tracer:
    (first,), (second,) = _axes(x, axis1), _axes(x, axis2)
    return _arranged(x, [{first: second, second: first}.get(axis, axis) for axis in range(len(x._shape))])


def expand_dims(x: Tracer, axis: Any) -> Tracer:
    rank = len(x._shape) + np.size(axis)
    new, old = _axes(x, axis, rank), iter(range(len(x._shape)))
    return _arranged(x, [None if each in new else next(old) for each in range(rank)])


def squeeze(x: Tracer, axis: Any = None) -> Tracer:
    dropped = [each for each in _axes(x, axis) if axis is not None or x._shape[each] == 1]
    if any(x._shape[each] != 1 for each in dropped):
        x._trace.reject(f"only an axis of one can be squeezed, and axis {axis} of {x._shape} is none")
    return _arranged(x, [each for each in range(len(x._shape)) if each not in dropped])


def _over_axes(per_row: Callable[[Tracer], Tracer], x: Tracer, axis: Any, keepdims: bool) -> Tracer:
    """Applies a reduction of the last axis to each of several in turn."""
    axes, rank = _axes(x, axis), len(x._shape)
    if not axes:
        return _arranged(per_row(expand_dims(x, -1)), range(rank), shares=False)
    for each in sorted(axes, reverse=True):
        x = swapaxes(per_row(swapaxes(x, each, -1)), each, -1)
    return _arranged(x, [each for each in range(rank) if keepdims or each not in axes], shares=False)


def _accumulated(x: Tracer, dtype: Any, default: DType) -> Tracer:
    if dtype is not None and np.dtype(dtype) == np.float64:
        x._trace.refuse("a reduction in float64; sums accumulate in float32, so leave dtype= out")
    return astype(x, default if dtype is None else dtype, copy=False)


def _sum_type(dtype: DType) -> DType:
    return dtype if is_float(dtype) else INT32 if dtype.itemsize < INT32.itemsize else INT64


def _reduced_axis(x: Tracer, axis: Any) -> Any:
    """NumPy's ufuncs reduce a value with no axes along axis 0 or -1, though `mean` does not."""
    return None if not x._shape and axis in (0, -1) else axis


def total(x: Tracer, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Tracer:
    return _reduce(
        Primitive.ADD, _accumulated(x, dtype, _sum_type(x._dtype)), _reduced_axis(x, axis), keepdims
    )


def extreme(combiner: Primitive, x: Tracer, axis: Any = None, *, keepdims: bool = False) -> Tracer:
    axis = _reduced_axis(x, axis)
    if any(x._shape[each] == 0 for each in _axes(x, axis)):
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
    return _typed(_over_axes(moments.mean, x, axis, keepdims), x._dtype)


def dispersion(
    root: bool, x: Tracer, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Tracer:
    if len(_axes(x, axis)) > 1:
        x._trace.refuse("a variance over several axes; reshape the array to have one before the call")

    def per_row(x: Tracer) -> Any:
        spread, count = moments.about_mean(x), moments.length(x)
        variance = spread.sum_of_squares / (np.maximum(count - ddof, 0) if ddof else count)
        return np.sqrt(variance) / spread.scale if root else variance / spread.scale / spread.scale

    x = _real(x, dtype)
    return _typed(_over_axes(per_row, x, axis, keepdims), x._dtype)


def _typed(x: Tracer, dtype: DType) -> Tracer:
    """The same float32 values, under the type that NumPy would give them."""
    return Tracer(x._trace, x._position, dtype)


def matmul(a: Tracer, b: Tracer) -> Tracer:
    """The operands are rounded to their type, and the sums are not."""
    trace, dtype = a._trace, common_type(a, b)
    if not a._shape or not b._shape or a._shape[-1] != b._shape[-2:][0]:
        trace.reject(
            f"@ needs the left's last size to equal the right's second to last, and got shapes {a._shape} "
            f"and {b._shape}; write a @ b.T if the right is stored transposed"
        )
    if dtype == BOOL:
        trace.refuse("@ of two bools; cast one to a number")
    if len(b._shape) == 1 < len(a._shape) and "matmul" in trace.target.library:
        return matmul(b, matrix_transpose(a))  # a product with one row is the one that is tuned
    left, right = a if len(a._shape) > 1 else a[None], b if len(b._shape) > 1 else b[:, None]
    batch = trace.common_shape(left._shape[:-2], right._shape[:-2])
    first, second = (
        trace.broadcast(trace.cast(x._as(dtype), dtype), (*batch, *x._shape[-2:])) for x in (left, right)
    )
    sums = dtype if is_float(dtype) or dtype.itemsize >= INT32.itemsize else INT32
    product = Tracer(trace, trace.dot(first, second, computed_type(sums)), sums)
    kept = [*range(len(batch)), *[len(batch)] * (left is a), *[len(batch) + 1] * (right is b)]
    return _arranged(product, kept, shares=False)


def size(x: Tracer, axis: Any = None) -> int:
    return math.prod(x._shape[each] for each in _axes(x, axis))


matrix_transpose = functools.partial(swapaxes, axis1=-1, axis2=-2)
