"""Common activations and normalisations: plain functions to trace, which also run on NumPy arrays.

On plain arrays they compute in float64 and round once, to the arrays' own type.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from anytile import _widened
from anytile._backend.arrays import host_array
from anytile._dtypes import BFLOAT16, FLOAT32, Array, DType, is_float, round_once
from anytile._ir.primitives import Primitive
from anytile._trace import moments
from anytile._trace.elementwise import apply, astype
from anytile._trace.recording import Placeholder
from anytile._trace.tracer import Tracer

__all__ = ["gelu", "layer_norm", "relu", "rms_norm", "sigmoid", "silu", "softmax", "swiglu"]

_Parameters = ParamSpec("_Parameters")


def _widening(function: Callable[_Parameters, Any]) -> Callable[_Parameters, Array]:
    @functools.wraps(function)
    def widened(*args: Any, **options: Any) -> Any:
        values = [*args, *options.values()]
        for value in values:
            if isinstance(value, Placeholder):
                return value._record(widened, *args, **options)
        if any(isinstance(value, _widened.Widened) for value in values):
            return _widened.apply(widened, *args, **options)
        if any(isinstance(value, Tracer) for value in values):
            return function(*args, **options)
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
