"""Signs, whole numbers and remainders of traced floats, in terms of the primitives. Each is exact."""

import math
from typing import Any

import ml_dtypes
import numpy as np

from anytile._dtypes import BOOL, is_float
from anytile._ir.primitives import Primitive
from anytile._trace.elementwise import apply, astype, common_type, positive, real, typed

WHOLE = 2.0**23
"""From here on, every float32 is a whole number."""


def has(x: Any, primitive: Primitive) -> bool:
    return primitive in x._trace.target.optional


def leading_bits(x: Any, bits: int) -> Any:
    """Veltkamp's split. The product of two such halves is exact."""
    spread = x * (2.0 ** (24 - bits) + 1)
    return spread - (spread - x)


def isinf(x: Any) -> Any:
    return abs(real(x)) == math.inf


def isfinite(x: Any) -> Any:
    return abs(real(x)) < math.inf


def signbit(x: Any) -> Any:
    if not is_float(x._dtype):
        return real(x) < 0
    if has(x, Primitive.COPYSIGN):
        return apply(Primitive.COPYSIGN, x._trace.lift(1.0), x) < 0
    return (x < 0) | (1 / x < 0)


def copysign(x: Any, sign: Any) -> Any:
    if has(x, Primitive.COPYSIGN):
        return apply(Primitive.COPYSIGN, x, sign)
    magnitude = abs(typed(real(x), common_type(real(x), real(sign))))
    return np.where(signbit(sign), -magnitude, magnitude)


def odd(x: Any, of_magnitude: Any) -> Any:
    """An odd function, which keeps a zero's sign."""
    return np.where(x < 0, -of_magnitude, np.where(x > 0, of_magnitude, x))


def sign(x: Any) -> Any:
    if x._dtype == BOOL:
        raise TypeError("a bool has no sign")
    return np.where(x > 0, 1, np.where(x < 0, -1, abs(x)) if x._dtype.kind != "u" else x)


def _nearest(magnitude: Any) -> Any:
    return np.where(magnitude < WHOLE, (magnitude + WHOLE) - WHOLE, magnitude)


def rint(x: Any) -> Any:
    return odd(real(x), _nearest(abs(real(x))))


def trunc(x: Any) -> Any:
    if not is_float(x._dtype):
        return positive(x)
    nearest = _nearest(abs(x))
    return odd(x, np.where(nearest > abs(x), nearest - 1, nearest))


def floor(x: Any) -> Any:
    return np.where(rint(x) > x, rint(x) - 1, rint(x)) if is_float(x._dtype) else positive(x)


def ceil(x: Any) -> Any:
    return -floor(-x) if is_float(x._dtype) else positive(x)


def rounded(x: Any, decimals: int = 0) -> Any:
    if not is_float(x._dtype):
        return positive(x) if decimals >= 0 else astype(rounded(real(x), decimals), x._dtype)
    scale = 10.0 ** abs(decimals)
    return rint(x * scale) / scale if decimals >= 0 else rint(x / scale) * scale


def fmod(a: Any, b: Any) -> Any:
    """Without the primitive, NaN where the quotient is too large to be exact."""
    if not is_float(common_type(a, b)):
        left = a % b
        return np.where((left != 0) & ((a < 0) != (left < 0)), left - b, left)
    if has(a, Primitive.FMOD):
        return apply(Primitive.FMOD, a, b)
    a, b = real(a), real(b)
    scale = np.where(abs(b) > 2.0**64, 2.0**-32, 1.0)  # or the split overflows
    top, bottom = abs(a) * scale, abs(b) * scale
    times = _nearest(top / bottom)
    # Dekker's product, so that nothing is rounded until most of it has cancelled.
    product, times_high, bottom_high = times * bottom, leading_bits(times, 12), leading_bits(bottom, 12)
    times_low, bottom_low = times - times_high, bottom - bottom_high
    error = times_high * bottom_high - product + times_high * bottom_low + times_low * bottom_high
    left = (top - product) - (error + times_low * bottom_low)
    left = np.where(times < WHOLE / 2, np.where(left < 0, left + bottom, left) / scale, math.nan)
    return np.where(abs(a) < abs(b), a, np.where(a < 0, -left, left))


def remainder(a: Any, b: Any) -> Any:
    if not is_float(common_type(a, b)):
        return apply(Primitive.REMAINDER, a, b)
    left = fmod(a, b)
    return np.where(
        left == 0, np.where(b < 0, -0.0, abs(left)), np.where((left < 0) != (b < 0), left + b, left)
    )


def floor_divide(a: Any, b: Any) -> Any:
    if not is_float(common_type(a, b)):
        return apply(Primitive.FLOOR_DIVIDE, a, b)
    left, quotient = fmod(a, b), a / b
    whole = rint((a - left) / b)
    whole = np.where(
        (left != 0) & ((left < 0) != (b < 0)), whole - 1, np.where(whole == 0, quotient * 0, whole)
    )
    return np.where(
        (b == 0) | (isfinite(a) & (abs(quotient) >= WHOLE / 4) & (left != left)), floor(quotient), whole
    )


def nextafter(x: Any, towards: Any) -> Any:
    """A step of just over half a last place rounds to the neighbour (Rump and others, 2009)."""
    dtype = common_type(real(x), real(towards))
    x, towards = astype(x, dtype), astype(towards, dtype)
    limits = ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]
    half, least = float(limits.eps) / 2, float(limits.smallest_subnormal)
    direction = np.where(towards > x, 1.0, -1.0)
    scale = np.where(abs(x) < 2.0**-64, 2.0**32, 1.0)  # so that the step does not underflow
    usual = (x * scale + direction * abs(x) * scale * (half * (1 + 2 * half))) / scale
    near_zero = np.where(abs(x) == least, np.where(x * direction < 0, x * 0, x * 2), x + direction * least)
    moved = np.where(abs(x) < 2 * float(limits.smallest_normal), near_zero, usual)
    moved = np.where(isinf(x), np.where(x < 0, -1.0, 1.0) * float(limits.max), moved)
    return np.where((x < towards) | (x > towards), moved, np.where(x == towards, towards, math.nan)).astype(
        dtype
    )
