"""Reads a float as its bits, and the reverse. It is arithmetic, so a NaN does not keep its payload."""

from typing import Any

import ml_dtypes
import numpy as np

from anytile._dtypes import FLOAT32, INT32, DType, is_float


def reinterpreted(x: Any, source: DType, target: DType) -> Any:
    bits = _bits_of(x, source) if is_float(source) else x
    return _float_of(bits.astype(INT32), target) if is_float(target) else bits.astype(target)


def _format(dtype: DType) -> tuple[int, int, list[int]]:
    """The bits of the fraction, the exponent's bias, and the powers of two that add up to that."""
    info = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    return info.nmant, info.maxexp - 1, [2**bit for bit in reversed(range(info.nexp - 1))]


def _bits_of(x: Any, dtype: DType) -> Any:
    (fraction, bias, steps), scaled, exponent = _format(dtype), abs(x), np.zeros_like(x)
    for step in steps:
        is_small = (scaled < 2.0 ** (1 - step)) & (exponent - step > -bias)
        is_large = scaled >= 2.0**step
        exponent = exponent + np.where(is_large, step, np.where(is_small, -step, 0.0))
        scaled = scaled * np.where(is_large, 2.0**-step, np.where(is_small, 2.0**step, 1.0))
    finite = ((exponent + (bias - 1)).astype(INT32) << fraction) + (scaled * 2.0**fraction).astype(INT32)
    infinity = (2 * bias + 1) << fraction
    magnitude = np.where(np.isfinite(x), finite, (x != x).astype(INT32) << (fraction - 1) | infinity)
    return np.where(np.signbit(x), magnitude + -(2 ** (8 * dtype.itemsize - 1)), magnitude)


def _float_of(bits: Any, dtype: DType) -> Any:
    fraction, bias, steps = _format(dtype)
    field, rest = (bits >> fraction) & (2 * bias + 1), (bits & (2**fraction - 1)).astype(FLOAT32)
    exponent, scaled = np.maximum(field, 1) - bias, rest * 2.0**-fraction + (field > 0)
    for step in steps:
        scaled = scaled * np.where(
            abs(exponent) & step == 0, 1.0, np.where(exponent > 0, 2.0**step, 2.0**-step)
        )
    magnitude = np.where(field > 2 * bias, np.where(rest == 0, np.inf, np.nan), scaled)
    return np.where(bits < 0, -magnitude, magnitude)
