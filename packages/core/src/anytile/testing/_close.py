"""A comparison within the error that a device is allowed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anytile._backend.arrays import element_type, host_array
from anytile._backend.device import BaseDevice
from anytile._backend.traced import native_function
from anytile._dtypes import ARRAY_TYPES, FLOAT32, Array, is_float, promote, round_once
from anytile._protocols import Device
from anytile._stage import stage_handler
from anytile.testing._intervals import PRIMITIVE_ERROR, Intervals
from anytile.testing._reference import ulp_distance

_SMALLEST_NORMAL = 2.0**-126


def assert_close(
    got: object, want: object, *inputs: object, device: Device | None = None, ulps: float = 1
) -> None:
    """Assert that `got` is what a device may give for the function `want` of `inputs`.

    Each sum, matmul and primitive in the function may be off by that device's bound for it, and the result by
    `ulps` steps of its type beyond that. Integers and bools must be exact. `device` is that of `got`, if that
    is a Buffer. `want` may also be the array itself, which has the bound of one primitive.
    """
    __tracebackhide__ = True
    results = got if isinstance(got, tuple) else (got,)
    if callable(want) or isinstance(want, str):
        owner = device or next((each.device for each in results if hasattr(each, "device")), None)
        function = native_function("assert_close", want) if isinstance(want, str) else want
        want = _allowed(function, inputs, getattr(owner, "matmul_error", BaseDevice.matmul_error))
    elif inputs:
        raise TypeError("assert_close: inputs follow a function, not an array; pass the steps as ulps=")
    wanted = want if isinstance(got, tuple) and isinstance(want, tuple | list) else (want,)
    if len(results) != len(wanted):
        raise AssertionError(f"got {len(results)} results, and wanted {len(wanted)}")
    for result, allowed in zip(results, wanted, strict=True):
        actual = host_array(result, "assert_close: got")
        _compare(actual.astype(element_type(actual.dtype, ARRAY_TYPES, "assert_close: got")), allowed, ulps)


def _allowed(function: Callable[..., Any], inputs: Sequence[object], matmul_error: float) -> Any:
    arguments: list[object] = []
    for position, value in enumerate(inputs, 1):
        if isinstance(value, int | float | np.generic):
            arguments.append(
                value if isinstance(value, int | np.integer | np.bool_) else float(np.float32(value))
            )
        else:
            array = host_array(value, subject := f"assert_close: input {position}")
            array = array.astype(element_type(array.dtype, ARRAY_TYPES, subject))
            arguments.append(Intervals.exactly(array, matmul_error))
    floats = [each.dtype for each in arguments if isinstance(each, Intervals) and is_float(each.dtype)]
    token = stage_handler.set(lambda x: x.astype(promote(*floats or [FLOAT32])) if is_float(x.dtype) else x)
    try:
        with np.errstate(all="ignore"):
            return function(*arguments)
    finally:
        stage_handler.reset(token)


def _compare(actual: Array, allowed: object, ulps: float) -> None:
    __tracebackhide__ = True
    if isinstance(allowed, Intervals):
        low, high = np.asarray(allowed.low), np.asarray(allowed.high)
    else:
        low = high = host_array(allowed, "assert_close: want")
        if is_float(actual.dtype):
            low, high = (low.astype(np.float64) * (1 + sign * PRIMITIVE_ERROR) for sign in (-1, 1))
    if actual.shape != low.shape:
        raise AssertionError(f"got shape {actual.shape}, and wanted {low.shape}")
    with np.errstate(all="ignore"):
        low, high = np.minimum(low, high), np.maximum(low, high)
        if is_float(actual.dtype):
            nearest = np.clip(
                np.nan_to_num(values := actual.astype(np.float64), posinf=np.inf, neginf=-np.inf), low, high
            )
            distance = ulp_distance(actual, round_once(nearest, actual.dtype))
            is_flushed = (values == 0) & (np.abs(nearest) < _SMALLEST_NORMAL)
            is_wrong = (distance > ulps) & ~is_flushed
        else:
            is_wrong = ~((low <= actual) & (actual <= high))
            distance = np.abs(actual.astype(np.float64) - low) + 1
    if wrong := np.count_nonzero(is_wrong):
        worst = tuple(map(int, np.unravel_index(np.argmax(np.where(is_wrong, distance, 0)), actual.shape)))
        least, most = low[worst].item(), high[worst].item()
        bounds = f"{least!r}" if least == most or least != least else f"from {least:.9g} to {most:.9g}"
        found = float(actual[worst]) if is_float(actual.dtype) else actual[worst].item()
        raise AssertionError(
            f"{wrong:,} of {actual.size:,} elements are out of bounds; the worst, at {worst}, is {found!r}, "
            f"and should be {bounds}"
        )
