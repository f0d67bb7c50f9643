"""ATen's elementwise operators and reductions, on traced values."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anytile import ops
from anytile._dtypes import BOOL, FLOAT32, is_float
from anytile._ir.primitives import Primitive
from anytile._trace import routines
from anytile._trace.elementwise import apply, real


def _axes(x: Any, dim: Any) -> Any:
    """No axes means all of them, and a tensor with none takes 0 for one."""
    axes = tuple(dim) if isinstance(dim, list | tuple) else dim
    return None if axes == () or not x.ndim else axes


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, dim=None, keepdim=False: function(x, _axes(x, dim), keepdims=keepdim)


def _extreme(function: Callable[..., Any], place: Callable[..., Any]) -> Callable[..., Any]:
    def extreme(x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
        return (
            function(x) if dim is None else [_reduction(each)(x, dim, keepdim) for each in (function, place)]
        )

    return extreme


def _variance(
    x: Any, dim: Any = None, *rest: Any, correction: float | None = None, keepdim: bool = False
) -> Any:
    """One overload has `unbiased` and `keepdim` by position."""
    correction, keepdim = rest[0] if rest else correction, rest[1] if rest[1:] else keepdim
    return np.var(x, _axes(x, dim), ddof=1 if correction is None else +correction, keepdims=keepdim)


def _variance_and_mean(x: Any, dim: Any = None, *rest: Any, **options: Any) -> Any:
    variance = _variance(x, dim, *rest, **options)
    return variance, np.mean(x, _axes(x, dim)).reshape(variance.shape)


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode != "trunc":
        return a // b if rounding_mode else a / b
    return np.trunc(a / b) if is_float((a * b).dtype) else (a - np.fmod(a, b)) // b


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return ops.gelu(x)
    return x * ops.sigmoid(
        math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)
    )  # (1 + tanh(u)) / 2 is sigmoid(2u)


def _along_last(function: Callable[[Any], Any], x: Any, dim: int) -> Any:
    results = function(np.swapaxes(x, dim, -1) if x.ndim else x[None])
    back = [np.swapaxes(each, dim, -1) if x.ndim else each[0] for each in results]
    return back if len(back) > 1 else back[0]


def _top_k(x: Any, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    def first(rows: Any) -> Any:
        indices: Any = routines.order(rows, k, descending=largest)
        return np.take_along_axis(rows, indices, -1), indices

    return _along_last(first, x, dim)


def _sort(x: Any, dim: int = -1, descending: bool = False, *, stable: bool | None = None) -> Any:
    return _top_k(x, x.shape[dim] if x.ndim else 1, dim, descending)


def _norm(x: Any, ord: float = 2, dim: Any = None, keepdim: bool = False) -> Any:
    return np.linalg.vector_norm(x, axis=_axes(x, dim), keepdims=keepdim, ord=ord)


def _distances(a: Any, b: Any, p: float, compute_mode: int | None = None) -> Any:
    return np.linalg.vector_norm(a[..., :, None, :] - b[..., None, :, :], axis=-1, ord=p)


def _assert(x: Any, message: str = "an assertion failed") -> None:
    x._trace.check(np.logical_not(x).reshape(()), RuntimeError, message)


_AS_IN_NUMPY = (
    "abs acos acosh asin asinh atan atan2 atanh bitwise_and bitwise_not bitwise_or bitwise_xor ceil copysign "
    "cos cosh exp exp2 expm1 floor fmod hypot isinf isnan log log10 log1p log2 logical_and logical_not "
    "logical_or logical_xor maximum minimum pow remainder signbit sin sinh sqrt tan tanh trunc where"
)

OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **{name: getattr(operator, name) for name in ("eq", "ge", "gt", "le", "lt", "mul", "ne", "neg")},
    **{name: getattr(ops, name) for name in ("relu", "sigmoid", "silu")},
    **{name: _reduction(getattr(np, name)) for name in ("amax", "amin", "argmax", "argmin", "mean", "prod")},
    **dict.fromkeys(["__lshift__", "bitwise_left_shift"], operator.lshift),
    **dict.fromkeys(["__rshift__", "bitwise_right_shift"], operator.rshift),
    "_assert_async": _assert,
    "_cdist_forward": _distances,
    "_pdist_forward": lambda x, p=2: _distances(x, x, p)[np.triu_indices(len(x), 1)],
    "_softmax": lambda x, dim, _: _along_last(lambda rows: [ops.softmax(rows)], x, dim),
    "add": lambda a, b, alpha=1: a + (b if alpha == 1 else b * alpha),
    "any": lambda x, dim=None, keepdim=False: np.any(x, () if dim == [] else _axes(x, dim), keepdims=keepdim),
    "clamp": lambda x, min=None, max=None: np.clip(x, min, max),
    "cumprod": lambda x, dim: np.cumprod(x, dim).reshape(x.shape),
    "cumsum": lambda x, dim: np.cumsum(x, dim).reshape(x.shape),
    "div": _divide,
    "erf": functools.partial(apply, Primitive.ERF),
    "gelu": _gelu,
    "linalg_vector_norm": _norm,
    "max": _extreme(np.max, np.argmax),
    "min": _extreme(np.min, np.argmin),
    "reciprocal": lambda x: 1 / real(x),
    "round": lambda x, decimals=0: np.round(x, decimals),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sign": lambda x: x if x.dtype == BOOL else (x > 0).astype(FLOAT32) - (x < 0),
    "sort": _sort,
    "sub": lambda a, b, alpha=1: a - (b if alpha == 1 else b * alpha),
    "sum": _reduction(np.sum),
    "topk": _top_k,
    "var": _variance,
    "var_mean": _variance_and_mean,
}
