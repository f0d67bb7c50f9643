"""Common activations, normalisations and layers: plain functions to trace, which also run on NumPy arrays.

On plain arrays they compute in float64 and round once, to the arrays' own type.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from anytile import _widened
from anytile._backend.arrays import host_array
from anytile._caller import user_line
from anytile._dtypes import BFLOAT16, FLOAT32, Array, DType, is_float, promote, round_once
from anytile._ir.primitives import Primitive
from anytile._trace import layers, moments, ordering
from anytile._trace.elementwise import apply, astype, typed
from anytile._trace.recording import Placeholder
from anytile._trace.tracer import Trace, Tracer

__all__ = [
    "attention",
    "conv2d",
    "gelu",
    "layer_norm",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "swiglu",
    "top_k",
]

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _recorded(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """It is noted as one call, and so may look at shapes and types."""

    @functools.wraps(function)
    def recorded(*args: Any, **options: Any) -> Any:
        for value in (*args, *options.values()):
            if isinstance(value, Placeholder):
                return value._record(recorded, *args, **options)
            if isinstance(value, _widened.Widened):
                return _widened.apply(function, *args, **options)
            if hasattr(type(value), "_apply_op"):  # the intervals of `testing.assert_close`
                return value._apply_op(function, *args, **options)
        return function(*args, **options)

    return recorded


def _widening(function: Callable[_Parameters, Any]) -> Callable[_Parameters, Array]:
    @_recorded
    @functools.wraps(function)
    def widened(*args: Any, **options: Any) -> Any:
        if trace := _trace_of(*args, *options.values()):
            arrays = (trace.lift(x) for x in (*args, *options.values()) if isinstance(x, np.ndarray))
            floats = [x._dtype for x in arrays if is_float(x._dtype)]
            result = trace.lift(function(*args, **options))
            # The formulas have float32 constants, which must not widen what a matmul after them takes.
            return typed(result, promote(*floats)) if floats else result
        array_types: list[DType] = []
        scalar_types: list[DType] = []

        def widen(value: Any) -> Any:
            if value is None or type(value) in (int, float):
                return value
            array = host_array(value, f"{function.__name__}: an argument")
            if array.dtype.kind == "c":
                raise TypeError(
                    f"{function.__name__} takes real numbers, not {array.dtype}; pass x.real or abs(x)"
                )
            if array.dtype.kind == "f" or array.dtype == BFLOAT16:
                (scalar_types if isinstance(value, np.generic) else array_types).append(array.dtype)
            return array.astype(np.float64)

        with np.errstate(all="ignore"):
            result = function(*map(widen, args), **{name: widen(value) for name, value in options.items()})
        # As in a kernel, a scalar does not widen the result of arrays.
        return round_once(result, np.result_type(*(array_types or scalar_types or [np.dtype(np.float64)])))

    return widened


def _trace_of(*values: Any) -> Trace | None:
    return next((value._trace for value in values if isinstance(value, Tracer)), None)


def _erfc(x: Any) -> Any:
    return (
        apply(Primitive.ERFC, x)
        if isinstance(x, Tracer)
        else np.asarray(np.frompyfunc(math.erfc, 1, 1)(x), float)
    )


def _expit(x: Any) -> Any:
    return apply(Primitive.EXPIT, x) if isinstance(x, Tracer) else 1 / (1 + np.exp(-x))


def _real(x: Any) -> Any:
    """Integers would wrap round when they are squared or subtracted."""
    return astype(x, FLOAT32) if isinstance(x, Tracer) and not is_float(x._dtype) else x


def _gated(x: Any, gate: Any) -> Any:
    """`x * gate`, for a gate that closes faster than `x` falls: at minus infinity, the limit is zero."""
    return np.where(x == -np.inf, -1.0, x) * gate


@_widening
def relu(x: Any) -> Any:
    return np.maximum(x, 0)


@_widening
def sigmoid(x: Any) -> Any:
    return _expit(x)


@_widening
def silu(x: Any) -> Any:
    return _gated(x, _expit(x))


@_widening
def gelu(x: Any) -> Any:
    """The exact form. It uses erfc, because `1 + erf` cancels in the lower tail."""
    return _gated(0.5 * x, _erfc(x * -math.sqrt(0.5)))


@_widening
def swiglu(gate: Any, up: Any) -> Any:
    return _gated(gate, _expit(gate)) * up


@_widening
def softmax(x: Any) -> Any:
    """Over the last axis. Large values and `-inf` masks are safe."""
    x = _real(x)
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights * (1 / np.sum(weights, axis=-1, keepdims=True))


@_widening
def rms_norm(x: Any, weight: Any = None, eps: Any = 1e-6) -> Any:
    """Over the last axis."""
    normal = moments.normalise(moments.about_zero(_real(x), eps), eps)
    return normal if weight is None else normal * weight


@_widening
def layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5) -> Any:
    """Over the last axis."""
    normal = moments.normalise(moments.about_mean(x, eps), eps)
    scaled = normal if weight is None else normal * weight
    return scaled if bias is None else scaled + bias


@_recorded
def attention(q: Any, k: Any, v: Any, mask: Any = None, *, causal: bool = False, scale: Any = None) -> Array:
    """`softmax(q @ k.mT * scale + mask) @ v`, of arrays of shape `(..., heads, length, width)`.

    `k` and `v` may have fewer heads. A bool mask keeps the keys where it is true. `causal` aligns the last
    query with the last key. A query that has no keys left gives zeros. `scale` is by default `width ** -0.5`.
    """
    if trace := _trace_of(q, k, v, mask, scale):
        return layers.attention(trace, q, k, v, mask, causal, scale)  # type: ignore[no-any-return]
    mask = None if mask is None else host_array(mask, "attention: the mask")

    def attention(q: Any, k: Any, v: Any) -> Any:
        return layers.attention(None, q, k, v, mask, causal, scale)

    return _widening(attention)(q, k, v)


@_recorded
def conv2d(
    x: Any, weight: Any, bias: Any = None, *, stride: Any = 1, padding: Any = 0, groups: int = 1
) -> Array:
    """Of `x` in NCHW and `weight` in OIHW, as PyTorch's. `stride` and `padding` are numbers or pairs."""

    def conv2d(x: Any, weight: Any, bias: Any) -> Any:
        return layers.conv2d(_trace_of(x, weight, bias), x, weight, bias, stride, padding, groups)

    return _widening(conv2d)(x, weight, bias)


@_recorded
def top_k(x: Any, k: int) -> tuple[Array, Array]:
    """The `k` largest along the last axis, from the largest down, and their indices. NaN is the largest."""
    k, x = operator.index(k), x if isinstance(x, Tracer) else host_array(x, "top_k: the array")
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise ValueError(f"top_k: k must be from 0 to the last size of {x.shape}, not {k}{user_line()}")
    if isinstance(x, Tracer):
        return ordering.top_k(x, k)  # type: ignore[return-value]
    backwards = x[..., ::-1].astype(
        FLOAT32 if x.dtype == BFLOAT16 else x.dtype
    )  # so that ties keep their order
    indices = x.shape[-1] - 1 - np.argsort(backwards, stable=True)[..., ::-1][..., :k]
    return np.take_along_axis(x, indices, -1), indices
