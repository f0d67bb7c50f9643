"""exp and log in float32. Each reduces its argument to [0, 1), where a table of parabolas takes over."""

import math
from collections.abc import Callable

import numpy as np
from amaranth.hdl import Cat, Const, Mux
from numpy.typing import NDArray

from .floats import BIAS, F32, normalize, round_f32, unpack, wide_exponent
from .integers import FINE_BITS, product, whole_bytes
from .pipeline import Pipeline, Value

SEGMENT_BITS = 7
PRECISION = 29  # the fraction bits of an interpolated value


def exp(p: Pipeline) -> Value:
    """exp(x) = 2^n * 2^f, where n + f = x * log2(e)."""
    exponent = F32.exponent(p.a)
    huge = exponent >= BIAS + 7
    p.negative = p.a[-1]
    p.nan = F32.is_nan(p.a)
    p.infinite = huge & ~p.negative
    p.zero = huge & p.negative
    p.distance = (BIAS + 6 - exponent)[:8]
    p.fraction = F32.fraction(p.a)
    p.step()
    p.fixed = Cat(Const(0, 10), p.fraction, Const(1, 1)) >> whole_bytes(p.distance)
    p.step()
    p.fixed = p.fixed >> p.distance[:FINE_BITS]  # 27 fraction bits
    p.step()
    p.negative = p.negative & p.fixed.any()
    p.power = product(p, p.fixed, Const(round(math.log2(math.e) * 2**34)))[35:]  # 26 fraction bits
    # The bits that were dropped are never all zero, so this is the floor of the negated product.
    p.power = Cat(p.power, 0) ^ p.negative.replicate(len(p.power) + 1)
    p.step()
    p.exponent = wide_exponent(p.power[26:].as_signed() + BIAS)
    p.significand = interpolate(p, np.exp2, p.power[:26])[: PRECISION + 2]
    p.step()
    p.sign = Const(0, 1)
    return round_f32(p)


def log(p: Pipeline) -> Value:
    """log(x) = n * log(2) + u * g(u), where x = 2^n * (1 + u), u lies in [-1/4, 1/2), and g = log(1 + u) / u.

    Multiplying by an exact u keeps the relative error small near x = 1.
    """
    unpack(p, p.a)
    p.nan = p.nan | (p.sign & ~p.zero)
    p.infinite = p.infinite | p.zero
    fraction, halved = p.significand[:23], p.significand[22]
    p.n = wide_exponent(p.exponent + halved - BIAS)
    p.u = Mux(halved, Cat(fraction, Const(1, 1)), Cat(0, fraction)).as_signed()  # 24 fraction bits
    p.g = interpolate(p, log_ratio, fraction)[: PRECISION + 1]
    p.step()
    whole = p.branch("whole")
    whole.part = product(whole, p.n, Const(round(math.log(2) * 2**32)))
    p.small_part = product(p, p.u, p.g)[3:].as_signed()  # 50 fraction bits
    p.join(whole)
    p.total = (whole.part.shift_left(18) + p.small_part)[:58].as_signed()
    p.step()
    p.sign = p.total[-1]
    p.significand = abs(p.total)[:57]
    p.exponent = Const(BIAS + 5)
    p.step()
    normalize(p)
    p.step()
    p.zero = ~p.significand[-1]
    return round_f32(p, can_underflow=False)


def log_ratio(fraction: NDArray[np.float64]) -> NDArray[np.float64]:
    u = np.where(fraction < 0.5, fraction, (fraction - 1) / 2)
    return np.divide(np.log1p(u), u, out=np.ones_like(u), where=u != 0)


def interpolate(
    p: Pipeline, function: Callable[[NDArray[np.float64]], NDArray[np.float64]], x: Value
) -> Value:
    """Evaluate a function on [0, 1) as c0 + t * (c1 + t * c2), with t the offset into one of its segments."""
    # Fitting at t = 0 makes exp(0) exact. The other two points spread the error evenly.
    points = np.array([0.0, 0.4, 0.9])
    segments = 1 << SEGMENT_BITS
    samples = function((np.arange(segments) + points[:, None]) / segments)
    fitted = np.linalg.solve(np.vander(points, increasing=True), samples)
    columns = np.rint(fitted * 2**PRECISION).astype(np.int64)
    w0, w1, w2 = (int(np.abs(column).max()).bit_length() + 1 for column in columns)
    table = [c0 | c1 % 2**w1 << w0 | c2 % 2**w2 << w0 + w1 for c0, c1, c2 in columns.T.tolist()]

    p.t = x[:-SEGMENT_BITS]
    p.entry = p.look_up(table, w0 + w1 + w2, x[-SEGMENT_BITS:])
    p.c0, p.c1, p.c2 = p.entry[:w0], p.entry[w0:-w2].as_signed(), p.entry[-w2:].as_signed()
    p.step()
    p.term = product(p, p.c2, p.t).shift_right(len(p.t))
    p.slope = p.c1 + p.term
    p.step()
    p.term = product(p, p.slope, p.t).shift_right(len(p.t))
    return p.c0 + p.term
