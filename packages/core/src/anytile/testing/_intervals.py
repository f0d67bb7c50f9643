"""Arrays of intervals, on which a NumPy function gives the results that docs/numerics.md allows a device."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from anytile._dtypes import FLOAT32, Array, DType, is_float, promote, round_once
from anytile._trace import layers

PRIMITIVE_ERROR = SUM_ERROR = 1e-5
_ROUNDING_ERROR = 2.0**-24
_ERROR_FOR_EACH_PRODUCT = 1e-6 / 96
_MAX_INDEPENDENT = 3

_EXACT = {"negative", "positive", "absolute", "fabs", "maximum", "minimum", "fmax", "fmin", "sign", "clip"}
_EXACT |= {"floor", "ceil", "trunc", "rint", "copysign"}
_ROUNDED = {"add", "subtract", "multiply", "square"}
_SUMS = {"sum", "mean", "cumsum", "cumulative_sum", "trace", "add.reduce", "add.accumulate"}
_SUMS |= {"average", "nansum", "nanmean"}
_PRODUCTS = {"matmul", "dot", "einsum", "tensordot", "inner", "vecdot", "convolve", "correlate"}
_COMPUTED = {"var", "std", "prod", "cumprod", "norm", "activation"}  # other functions only move or choose


@dataclass(eq=False)
class Intervals(NDArrayOperatorsMixin):
    """Floats are held in float64. `dtype` is the one that the array would have in a kernel."""

    low: Any
    high: Any
    dtype: DType
    matmul_error: float

    @classmethod
    def exactly(cls, array: Array, matmul_error: float) -> "Intervals":
        values = array.astype(np.float64 if is_float(array.dtype) else array.dtype)
        return cls(values, values.copy(), array.dtype, matmul_error)

    def astype(self, dtype: Any, **options: Any) -> "Intervals":
        dtype = np.dtype(dtype)
        low, high = (
            round_once(end, dtype).astype(np.float64) if is_float(dtype) else np.asarray(end).astype(dtype)
            for end in (self.low, self.high)
        )
        return Intervals(low, high, dtype, self.matmul_error)

    def widened_by(self, slack: Any) -> "Intervals":
        return Intervals(self.low - slack, self.high + slack, self.dtype, self.matmul_error)

    def _apply_op(self, op: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
        """For one of `anytile.ops`, which would take this for a plain array."""
        if formula := _FORMULAS.get(op.__name__):
            return formula(*args, **options)
        if op.__name__ == "top_k":
            return _apply("", op, *args, **options)
        return _apply("activation", op, *args, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(method := getattr(np.ndarray, name, None)):
            return functools.partial(_apply, name, lambda x, *a, **k: method(np.asarray(x), *a, **k), self)
        return _apply(name, getattr, self, name)

    def __getitem__(self, index: Any) -> Any:
        return _apply("", lambda array, at: array[at], self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        index = _replace(index, lambda each: each.low)
        self.low[index] = _replace(value, lambda each: each.low)
        self.high[index] = _replace(value, lambda each: each.high)

    def __len__(self) -> int:
        return len(self.low)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array((self.low + self.high) / 2 if is_float(self.dtype) else self.low, dtype)

    def __array_namespace__(self, **options: Any) -> Any:
        return np

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, /, *args: Any, out: Any = None, **options: Any
    ) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        result = _apply(name, getattr(ufunc, method), *args, **options)
        if out is None or not isinstance(out[0], Intervals):
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.astype:
            return self.astype(*args[1:])
        return _apply(function.__name__, function, *args, **options)


def _softmax(x: Any) -> Any:
    weights = np.exp(x - np.asarray(x).max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def _rms_norm(x: Any, weight: Any = None, eps: Any = 1e-6) -> Any:
    x = x * 1.0
    normal = x / np.sqrt(np.square(x).mean(-1, keepdims=True) + eps)
    normal = normal.widened_by(SUM_ERROR * np.abs(np.asarray(normal)).max(-1, keepdims=True, initial=0))
    return normal if weight is None else normal * weight


def _layer_norm(x: Any, weight: Any = None, bias: Any = None, eps: Any = 1e-5) -> Any:
    scaled = _rms_norm(x - np.asarray(x).mean(-1, keepdims=True), weight, eps)
    return scaled if bias is None else scaled + bias


def _attention(q: Any, k: Any, v: Any, mask: Any = None, *, causal: bool = False, scale: Any = None) -> Any:
    """A device rounds the weights at a scale of its own, so to either side."""
    result, largest = (layers.attention(None, q, k, each, mask, causal, scale) for each in (v, abs(v)))
    return result.widened_by(largest.high * float(np.spacing(result.dtype.type(1))))


def _conv2d(
    x: Any, weight: Any, bias: Any = None, *, stride: Any = 1, padding: Any = 0, groups: int = 1
) -> Any:
    return layers.conv2d(None, x, weight, bias, stride, padding, groups)


_FORMULAS: dict[str, Callable[..., Any]] = {
    each.__name__.lstrip("_"): each for each in (_softmax, _rms_norm, _layer_norm, _attention, _conv2d)
}


def _replace(value: Any, choose: Callable[[Intervals], Any]) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_replace(each, choose) for each in value)
    if type(value) is dict:
        return {name: _replace(each, choose) for name, each in value.items()}
    return choose(value) if isinstance(value, Intervals) else value


def _apply(name: str, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    if name in _PRODUCTS:  # a captured array is a factor too
        if name != "einsum":  # whose lists are of axes
            args = (*(np.asarray(x) if isinstance(x, list | tuple) else x for x in args[:2]), *args[2:])
        args = tuple(Intervals.exactly(x, 0) if isinstance(x, np.ndarray) else x for x in args)
    operands: list[Intervals] = []
    _replace((args, options), operands.append)
    floats = [each.dtype for each in operands if is_float(each.dtype)]
    if options.get("dtype") is not None and is_float(asked := np.dtype(options["dtype"])):
        floats, options["dtype"] = [asked], np.float64
    float_type, matmul_error = promote(*floats or [FLOAT32]), max(each.matmul_error for each in operands)

    def on(values: Sequence[Any]) -> Any:
        remaining = iter(values)
        given, named = _replace((args, options), lambda _: next(remaining))
        return function(*given, **named)

    def wrap(lows: Any, highs: Any, error: float) -> Any:
        if type(lows) in (tuple, list):
            return type(lows)(wrap(*ends, error) for ends in zip(lows, highs, strict=True))
        if not isinstance(lows, np.ndarray | np.generic):
            return lows
        if not is_float(lows.dtype):
            return Intervals(lows, highs, lows.dtype, matmul_error)
        if error:
            lows, highs = (
                np.multiply(lows, 1 - error * np.sign(lows)),
                np.multiply(highs, 1 + error * np.sign(highs)),
            )
        return Intervals(lows, highs, float_type, matmul_error)

    if name in _SUMS | _PRODUCTS:
        return wrap(*_linear(on, operands, name in _PRODUCTS, matmul_error), 0)
    if not isinstance(getattr(function, "__self__", None), np.ufunc) and name not in _COMPUTED:
        # Each end goes its own way, so that a view stays one.
        return wrap(on([each.low for each in operands]), on([each.high for each in operands]), 0)
    error = (
        0 if name.partition(".")[0] in _EXACT else _ROUNDING_ERROR if name in _ROUNDED else PRIMITIVE_ERROR
    )
    return wrap(*_at_corners(on, operands), error)


def _at_corners(on: Callable[[Sequence[Any]], Any], operands: Sequence[Intervals]) -> tuple[Any, Any]:
    """Over so narrow an interval, a function has its extremes at the ends, or at zero."""
    if len(operands) > _MAX_INDEPENDENT:
        return on([each.low for each in operands]), on([each.high for each in operands])
    points = [[each.low, each.high] for each in operands]
    if len(operands) == 1 and is_float(operands[0].dtype):
        points[0].append(np.clip(0, *points[0]))
    results = [on(corner) for corner in itertools.product(*points)]
    return functools.reduce(np.fmin, results), functools.reduce(np.fmax, results)


def _linear(
    on: Callable[[Sequence[Any]], Any], operands: Sequence[Intervals], is_product: bool, matmul_error: float
) -> tuple[Any, Any]:
    if not any(is_float(each.dtype) for each in operands):
        widened = [np.result_type(each.dtype, np.int32) for each in operands]
        low, high = (
            [np.asarray(getattr(x, end), kind) for x, kind in zip(operands, widened, strict=True)]
            for end in ("low", "high")
        )
        return on(low), on(high)
    error = SUM_ERROR
    if is_product:
        operands = [each.astype(each.dtype if is_float(each.dtype) else FLOAT32) for each in operands]
        is_narrow = all(each.dtype.itemsize == 2 for each in operands)
        products = on([np.ones(np.shape(each.low)) for each in operands])
        error = np.maximum(matmul_error if is_narrow else SUM_ERROR, products * _ERROR_FOR_EACH_PRODUCT)
    middles = [np.asarray(each, np.float64) for each in operands]
    largest = on([np.maximum(np.abs(each.low), np.abs(each.high)) for each in operands])
    slack = np.nan_to_num(largest * (1 + error) - on([np.abs(each) for each in middles]), posinf=0)
    middle = on(middles)
    return middle - slack, middle + slack
