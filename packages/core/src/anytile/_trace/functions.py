"""Which of NumPy's and SciPy's names can be traced. Importing this fills the tracer's tables."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from anytile._dtypes import is_float
from anytile._ir.primitives import OPTIONAL, Primitive
from anytile._trace import (
    creation,
    elementwise,
    indexing,
    joins,
    ordering,
    products,
    reductions,
    rounding,
    transcendental,
    views,
)
from anytile._trace.elementwise import apply, logical
from anytile._trace.tracer import FUNCTIONS, MAKERS, METHODS, UFUNCS, Trace, Tracer


def _named(module: Any, names: str) -> dict[str, Callable[..., Any]]:
    return {name: getattr(module, name) for name in names.split()}


def _on_floats(function: Any) -> Callable[..., Any]:
    """NumPy gives a ufunc's result the promoted type, whichever operands the formula happens to use."""

    def ufunc(*values: Tracer) -> Tracer:
        floats = [elementwise.real(value) for value in values]
        dtype = elementwise.common_type(*values)
        return _as_ufunc(function(*floats), values, dtype if is_float(dtype) else floats[0]._dtype)

    return ufunc


def _on_any(function: Callable[..., Any]) -> Callable[..., Any]:
    def ufunc(*values: Tracer) -> Tracer:
        result, dtype = function(*values), elementwise.common_type(*values)
        are_floats = is_float(dtype) and is_float(result._dtype)
        return _as_ufunc(result, values, dtype if are_floats else result._dtype)

    return ufunc


def _as_ufunc(result: Tracer, values: tuple[Tracer, ...], dtype: Any) -> Tracer:
    return elementwise.result_of(result._position, dtype, *values)


def _of_types(function: Callable[..., Any], trace: Trace, *args: Any, **options: Any) -> Any:
    """For a question about types, a scalar stands for itself."""
    plain = ((x._class(0) if x._is_weak else x._dtype) if isinstance(x, Tracer) else x for x in args)
    return function(*plain, **options)


UFUNCS.update(
    {each.value: partial(apply, each) for each in Primitive if each not in {Primitive.WHERE, *OPTIONAL}}
    | _named(elementwise, "absolute clip exp positive reciprocal square")
    | {
        name: _on_any(function)
        for name, function in _named(
            rounding, "ceil floor floor_divide fmod isfinite isinf remainder sign signbit trunc"
        ).items()
    }
    | {
        name: _on_floats(function)
        for name, function in (
            _named(rounding, "copysign nextafter rint")
            | _named(transcendental, "arccos arcsin arctan arctan2 cos hypot sin tan")
            | _named(transcendental, "arccosh arcsinh arctanh cosh exp2 expm1 log1p logaddexp sinh")
            | {
                "fabs": np.absolute,
                "log2": partial(transcendental.logarithm, 2),
                "log10": partial(transcendental.logarithm, 10),
            }
            | {"deg2rad": lambda x: x * (math.pi / 180), "rad2deg": lambda x: x * (180 / math.pi)}
        ).items()
    },
    power=_on_any(transcendental.power),
    fmax=_on_any(lambda a, b: np.where((a > b) | (b != b), a, b)),
    fmin=_on_any(lambda a, b: np.where((a < b) | (b != b), a, b)),
    conjugate=elementwise.positive,
    isnan=lambda x: x != x,
    greater=lambda a, b: apply(Primitive.LESS, b, a),
    greater_equal=lambda a, b: apply(Primitive.LESS_EQUAL, b, a),
    not_equal=lambda a, b: apply(Primitive.INVERT, apply(Primitive.EQUAL, a, b)),
    logical_and=partial(logical, Primitive.BITWISE_AND),
    logical_or=partial(logical, Primitive.BITWISE_OR),
    logical_xor=partial(logical, Primitive.BITWISE_XOR),
    logical_not=partial(logical, Primitive.INVERT),
    matmul=products.matmul,
)

FUNCTIONS.update(
    _named(
        views, "broadcast_to diagonal expand_dims flip matrix_transpose moveaxis ravel reshape size squeeze"
    )
    | _named(views, "sliding_window_view swapaxes transpose unstack")
    | {name: partial(views.split, getattr(np, name)) for name in ("array_split", "hsplit", "split", "vsplit")}
    | _named(joins, "diff pad repeat roll tile")
    | _named(indexing, "getitem setitem take take_along_axis")
    | _named(ordering, "argsort isin searchsorted sort")
    | _named(products, "convolve correlate dot inner outer tensordot vecdot")
    | _named(elementwise, "astype clip copy full_like where")
    | _named(reductions, "count_nonzero mean")
    | dict.fromkeys(("sum", "add.reduce"), reductions.total)
    | dict.fromkeys(("prod", "multiply.reduce"), reductions.product)
    | dict.fromkeys(("max", "amax", "maximum.reduce"), partial(reductions.extreme, Primitive.MAXIMUM))
    | dict.fromkeys(("min", "amin", "minimum.reduce"), partial(reductions.extreme, Primitive.MINIMUM))
    | dict.fromkeys(("all", "logical_and.reduce"), partial(reductions.holds, True))
    | dict.fromkeys(("any", "logical_or.reduce"), partial(reductions.holds, False))
    | dict.fromkeys(("cumsum", "add.accumulate"), partial(reductions.running, Primitive.ADD))
    | dict.fromkeys(("cumprod", "multiply.accumulate"), partial(reductions.running, Primitive.MULTIPLY))
    | dict.fromkeys(("round", "around"), rounding.rounded)
    | dict.fromkeys(("real", "conj", "conjugate"), lambda x: x)
    | {"linalg.norm": reductions.norm, "linalg.vector_norm": reductions.vector_norm},
    argmax=partial(reductions.first_extreme, Primitive.MAXIMUM),
    argmin=partial(reductions.first_extreme, Primitive.MINIMUM),
    cumulative_sum=partial(reductions.cumulative, Primitive.ADD),
    cumulative_prod=partial(reductions.cumulative, Primitive.MULTIPLY),
    var=partial(reductions.dispersion, False),
    std=partial(reductions.dispersion, True),
    trace=products.trace_of,
    tril=partial(joins.triangle, True),
    triu=partial(joins.triangle, False),
    flatten=lambda x, order="C": views.reshape(x, -1, order, copy=True),
    fliplr=partial(views.flip, axis=1),
    flipud=partial(views.flip, axis=0),
    shape=lambda x: x._shape,
    ndim=lambda x: len(x._shape),
    imag=lambda x: elementwise.full_like(x, 0),
    empty_like=lambda x, *args, **options: elementwise.full_like(x, 0, *args, **options),
    zeros_like=lambda x, *args, **options: elementwise.full_like(x, 0, *args, **options),
    ones_like=lambda x, *args, **options: elementwise.full_like(x, 1, *args, **options),
)

MAKERS.update(
    _named(joins, "concatenate hstack meshgrid stack vstack")
    | dict.fromkeys(("asanyarray", "asarray", "from_dlpack"), creation.asarray)
    | dict.fromkeys(("empty", "zeros"), partial(creation.filled, 0)),
    array=partial(creation.asarray, copy=True),
    ascontiguousarray=creation.ascontiguousarray,
    ones=partial(creation.filled, 1),
    full=creation.full,
    namespace=creation.Namespace,
    broadcast_arrays=views.broadcast_arrays,
    einsum=products.einsum,
    can_cast=partial(_of_types, np.can_cast),
    result_type=partial(_of_types, np.result_type),
)

METHODS.update(name for name in FUNCTIONS if callable(getattr(np.ndarray, name, None)) and name != "sort")
