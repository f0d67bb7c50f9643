"""What a kernel should give, and how far from it a result is."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from anytile._backend.arrays import element_type, host_array
from anytile._backend.traced import native_function
from anytile._dtypes import ARRAY_TYPES, FLOAT32, Array, DType, is_float, promote, round_once
from anytile._ir.primitives import cast
from anytile._stage import stage_handler
from anytile._trace.closures import Frozen
from anytile._trace.recording import BUILTINS
from anytile._widened import Widened, apply


def reference(fn: Callable[..., Any] | str, *inputs: object) -> Any:
    """`fn` on float64 copies of the inputs, rounded once at each stage and result.

    NumPy on bfloat16 arrays is no reference, as it rounds after every step. Floating scalars are first
    rounded to float32, which is how a kernel gets them. Integers and bools stay as they are. An array's
    `dtype` is as in a kernel, and `astype` rounds to a float without leaving float64.
    """
    function = native_function("reference", fn) if isinstance(fn, str) else fn
    floats: list[DType] = []
    arguments: list[object] = []
    for position, value in enumerate(inputs, 1):
        if isinstance(value, int | np.integer | np.bool_):
            arguments.append(value)
        elif isinstance(value, float | np.generic):
            arguments.append(round_once(value, FLOAT32).astype(np.float64)[()])
        else:
            array = host_array(value, f"reference: input {position}")
            dtype = element_type(array.dtype, ARRAY_TYPES, f"reference: input {position}")
            floats += [dtype] * is_float(dtype)
            arguments.append(Widened(cast(array, np.dtype(np.float64) if is_float(dtype) else dtype), dtype))
    dtype = promote(*floats) if floats else FLOAT32

    def rounded(value: Any) -> Array:
        return round_once(value, dtype) if is_float(np.asarray(value).dtype) else np.asarray(value)

    def staged(value: Any) -> Array:
        return np.asarray(rounded(value), np.result_type(value))

    token = stage_handler.set(functools.partial(apply, staged))
    try:
        with np.errstate(all="ignore"):
            result = Frozen(function).thaw(BUILTINS)(*arguments)
    finally:
        stage_handler.reset(token)
    return tuple(map(rounded, result)) if isinstance(result, tuple | list) else rounded(result)


def assert_ulp(got: object, want: object, ulps: float = 0) -> None:
    """Assert that no element of `got` is more than `ulps` steps of its type from `want`.

    `want` is first rounded to that type, if it is a float. Zeros are equal, and NaN equals only NaN.
    """
    __tracebackhide__ = True
    if isinstance(got, tuple) and isinstance(want, tuple):
        if len(got) != len(want):
            raise AssertionError(f"got {len(got)} results, and wanted {len(want)}")
        for pair in zip(got, want, strict=True):
            assert_ulp(*pair, ulps)
        return
    actual = host_array(got, "assert_ulp: got")
    actual = actual.astype(element_type(actual.dtype, ARRAY_TYPES, "assert_ulp: got"))
    expected = host_array(want, "assert_ulp: want")
    expected = round_once(expected, actual.dtype) if is_float(actual.dtype) else expected
    if actual.shape != expected.shape:
        raise AssertionError(f"got shape {actual.shape}, and wanted {expected.shape}")
    distance = ulp_distance(actual, expected)
    if wrong := np.count_nonzero(distance > ulps):
        worst = tuple(map(int, np.unravel_index(np.argmax(distance), distance.shape)))
        raise AssertionError(
            f"{wrong:,} of {actual.size:,} elements are more than {ulps:g} ULP off; the worst, at {worst}, "
            f"is {float(actual[worst])!r} for {float(expected[worst])!r} ({distance[worst]:g} ULP)"
        )


def ulp_distance(a: Array, b: Array) -> Array:
    """How many representable values apart two arrays of one type are. Infinite where only one is NaN."""
    if not is_float(a.dtype):
        return np.where(a == b, 0, np.maximum(np.abs(a.astype(np.float64) - b.astype(np.float64)), 1))
    with np.errstate(invalid="ignore"):
        a_is_nan, b_is_nan = np.isnan(a), np.isnan(b)
    distance = np.abs(_rank(a) - _rank(b))
    return np.where(a_is_nan | b_is_nan, np.where(a_is_nan & b_is_nan, 0, np.inf), distance)


def _rank(values: Array) -> Array:
    bits: Array = values.view(np.int16 if values.itemsize == 2 else np.int32)
    return np.where(bits < 0, np.iinfo(bits.dtype).min - bits.astype(np.int64), bits)
