"""Powers, logarithms, and the circular and hyperbolic functions, in terms of the primitives."""

import math
from typing import Any

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, is_float
from anytile._ir.function import Operation
from anytile._ir.primitives import Primitive, polynomial
from anytile._trace.elementwise import apply, astype, common_type, full_like, positive, real, result_of
from anytile._trace.rounding import WHOLE, copysign, has, isinf, leading_bits, odd, rint, signbit

_MOST_MULTIPLIED = 32
_LARGE = 2.0**26  # beside its square, 1 is lost
_PI = (
    3.140625,
    0.0009675025939941406,
    1.5099067240953445e-07,
    5.126688136514179e-12,
)  # in parts, so short that a product with half a float is exact
_ARCTANGENT = (
    1.0,
    -0.333331578,
    0.19993834,
    -0.142112275,
    0.106657345,
    -0.0755009308,
    0.0431725031,
    -0.0163366668,
    0.0029114386,
)


def _taylor(powers: range) -> list[float]:
    return [1 / math.factorial(power) for power in powers]


def power(base: Any, exponent: Any) -> Any:
    dtype = common_type(base, exponent)
    dtype = np.dtype(np.int8) if dtype == BOOL and not (base._is_weak and exponent._is_weak) else dtype
    is_known = exponent._node.op in (Operation.CONSTANT, Operation.SIZE) and not exponent._shape
    number = float(exponent._node.constant) if is_known else math.nan
    if abs(number) == 0.5 or (number.is_integer() and abs(number) <= _MOST_MULTIPLIED):
        if number < 0 and not is_float(dtype):
            if not base._is_weak:
                base._trace.reject(
                    "integers cannot be raised to a negative power; write x ** -1.0, with a point"
                )
            dtype = FLOAT32
        raised = _multiplied(result_of(base._as(dtype), dtype, base), abs(number))
        return apply(Primitive.RECIPROCAL, raised) if number < 0 else raised
    if not is_float(dtype):
        return _integer_power(astype(base, dtype), astype(exponent, dtype))
    if has(base, Primitive.POWER):
        return apply(Primitive.POWER, base, exponent)
    base, exponent = real(base), real(exponent)
    magnitude = np.where((abs(base) == 1) & (exponent == exponent), 1.0, np.exp(exponent * np.log(abs(base))))
    is_whole = rint(exponent) == exponent
    signed = np.where(signbit(base) & is_whole & (rint(exponent / 2) * 2 != exponent), -magnitude, magnitude)
    signed = np.where((base < 0) & ~isinf(base) & ~is_whole, math.nan, signed)
    return np.where((exponent == 0) | (base == 1), 1.0, signed)


def _multiplied(base: Any, exponent: float) -> Any:
    if exponent == 0.5:
        return apply(Primitive.SQRT, base)
    if exponent <= 1:
        return positive(base if exponent else full_like(base, 1))
    root = _multiplied(base, exponent // 2)
    square = apply(Primitive.MULTIPLY, root, root)
    return apply(Primitive.MULTIPLY, square, base) if exponent % 2 else square


def _integer_power(base: Any, exponent: Any) -> Any:
    base._trace.check(np.any(exponent < 0), ValueError, "integers cannot be raised to a negative power")
    raised: Any = full_like(base, 1)
    for bit in range(int(np.iinfo(base._dtype).max).bit_length()):
        raised, base = np.where((exponent >> bit) & 1, raised * base, raised), base * base
    return raised


def expm1(x: Any) -> Any:
    return np.where(abs(x) < 0.5, x * polynomial(x, _taylor(range(1, 9))), np.exp(x) - 1)


def log1p(x: Any) -> Any:
    """The quotient undoes the rounding of the sum (Goldberg)."""
    total = 1 + x
    return np.where(total == 1, x, np.log(total) * np.where(x > WHOLE, 1.0, x / (total - 1)))


def logarithm(base: float, x: Any) -> Any:
    """Within its rounding error of a whole number it is that number, so powers of the base are exact."""
    near = np.log(x) * (1 / math.log(base))
    return np.where(abs(near - rint(near)) <= abs(near) * 2.0**-22, rint(near), near)


def exp2(x: Any) -> Any:
    return power(x._trace.lift(2.0), x)


def logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.where(a == b, math.log(2), log1p(np.exp(-abs(a - b))))


def hypot(a: Any, b: Any) -> Any:
    size = abs(a) + abs(b)
    scale = np.where(size > 2.0**50, 2.0**-70, np.where(size < 2.0**-50, 2.0**90, 1.0))
    return np.where(
        isinf(a) | isinf(b), math.inf, np.sqrt(np.square(a * scale) + np.square(b * scale)) / scale
    )


def _hyperbolic(magnitude: Any, sign: float) -> Any:
    root = np.exp(magnitude / 2)  # as the exponential itself overflows before its half does
    return 0.5 * root * root + sign * 0.5 / root / root


def sinh(x: Any) -> Any:
    return np.where(
        abs(x) < 1, x * polynomial(x * x, _taylor(range(1, 12, 2))), odd(x, _hyperbolic(abs(x), -1))
    )


def cosh(x: Any) -> Any:
    return _hyperbolic(abs(x), 1)


def _log_of_sum(x: Any, excess: Any) -> Any:
    """log(1 + excess), where that sum tends to 2x."""
    is_large = x > _LARGE
    return log1p(np.where(is_large, x, excess)) + np.where(is_large, math.log(2), 0.0)


def arcsinh(x: Any) -> Any:
    return odd(x, _log_of_sum(abs(x), abs(x) + x * x / (1 + np.sqrt(1 + x * x))))


def arccosh(x: Any) -> Any:
    return np.where(x < 1, math.nan, _log_of_sum(x, (x - 1) + np.sqrt((x - 1) * (x + 1))))


def arctanh(x: Any) -> Any:
    return odd(x, 0.5 * log1p(2 * abs(x) / (1 - abs(x))))


def _shifted_sine(x: Any, half_turns: float) -> Any:
    """sin(x + half_turns * pi), by Cody and Waite's reduction. NaN where that is no longer exact."""
    whole = rint(x * (1 / math.pi) + half_turns)
    high = leading_bits(whole - half_turns, 12)
    angle, low = x, (whole - half_turns) - high
    for part in _PI:
        angle = (angle - high * part) - low * part
    sine = angle * polynomial(-(angle * angle), _taylor(range(1, 15, 2)))
    return np.where(abs(x) <= WHOLE / 2, np.where(rint(whole / 2) * 2 == whole, sine, -sine), math.nan)


def sin(x: Any) -> Any:
    return apply(Primitive.SIN, x) if has(x, Primitive.SIN) else np.where(x == 0, x, _shifted_sine(x, 0))


def cos(x: Any) -> Any:
    return apply(Primitive.COS, x) if has(x, Primitive.COS) else _shifted_sine(x, 0.5)


def tan(x: Any) -> Any:
    return sin(x) / cos(x)


def arctan2(y: Any, x: Any) -> Any:
    is_steep = abs(y) > abs(x)
    slope = np.where(is_steep, abs(x), abs(y)) / np.where(is_steep, abs(y), abs(x))
    slope = np.where(abs(y) == abs(x), np.where(x == 0, 0.0, 1.0), slope)  # zeros and infinities
    angle = slope * polynomial(slope * slope, _ARCTANGENT)
    angle = np.where(is_steep, math.pi / 2 - angle, angle)
    return copysign(np.where(signbit(x), math.pi - angle, angle), y)


def arctan(x: Any) -> Any:
    return arctan2(x, x._trace.lift(1.0))


def arcsin(x: Any) -> Any:
    return arctan2(x, np.sqrt((1 - x) * (1 + x)))


def arccos(x: Any) -> Any:
    return arctan2(np.sqrt((1 - x) * (1 + x)), x)
