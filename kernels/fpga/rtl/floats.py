"""Taking floating-point numbers apart, and rounding them back together.

The steps here speak of a number as `p.sign`, `p.exponent` (biased) and `p.significand`, with flags that
override them: `p.nan` over `p.infinite` over `p.zero`.
"""

from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Mux

from .integers import FINE_BITS, NARROW, leading_zeros, shift_right_sticky, whole_bytes
from .pipeline import Pipeline, Value

EXPONENT_BITS = 8
BIAS = 127


@dataclass(frozen=True)
class Format:
    """The formats differ only in the length of the fraction."""

    fraction_bits: int

    def fraction(self, x: Value) -> Value:
        return x[: self.fraction_bits]

    def exponent(self, x: Value) -> Value:
        return x[self.fraction_bits : self.fraction_bits + EXPONENT_BITS]

    def is_nan(self, x: Value) -> Value:
        return self.exponent(x).all() & self.fraction(x).any()


BF16 = Format(7)
F32 = Format(23)
F56 = Format(47)
"""For running totals. It loses less over 2^24 additions than float32 does in one."""


def wide_exponent(value: Value) -> Value:
    """Trim a sum of exponents to a signed width that holds any which an operator can reach."""
    return (value + Const(0, 11).as_signed())[:11].as_signed()


def normalize(p: Pipeline) -> None:
    """Shift `p.significand` left until its top bit is set, and lower `p.exponent` to match."""
    p.distance = leading_zeros(p, p.significand)
    p.step()
    shift_left(p)
    p.exponent = wide_exponent(p.exponent - p.distance)


def shift_left(p: Pipeline) -> None:
    """Shift `p.significand` by `p.distance`. The last stage is left open."""
    width = len(p.significand)
    if width > NARROW:
        p.significand = (p.significand << whole_bytes(p.distance))[:width]
        p.step()
    p.significand = (p.significand << (p.distance[:FINE_BITS] if width > NARROW else p.distance))[:width]


def unpack(p: Pipeline, x: Value) -> None:
    """Take a float32 apart. Its 24-bit significand lies in [1, 2), even if it was subnormal."""
    exponent, fraction = F32.exponent(x), F32.fraction(x)
    p.sign = x[-1]
    p.nan = F32.is_nan(x)
    p.infinite = exponent.all()
    p.zero = ~x[:-1].any()
    p.exponent = exponent | ~exponent.any()
    p.significand = Cat(fraction, exponent.any())
    p.step()
    normalize(p)
    p.step()


def pack(p: Pipeline, format: Format) -> Value:
    """Round to nearest even. The significand's top bit has weight 1, and is clear only below the normals."""
    kept = p.significand[-1 - format.fraction_bits :]
    guard, *sticky = reversed(list(p.significand[: -len(kept)]))
    p.round_up = guard & Cat(kept[0], *sticky).any()
    p.magnitude = Cat(kept[:-1], Mux(kept[-1], p.exponent[:EXPONENT_BITS], 0))
    p.special = p.nan | p.infinite | (kept[-1] & (p.exponent >= 255))
    p.step()
    # A carry out of the fraction raises the exponent, into the normals or up to infinity.
    rounded = (p.magnitude + p.round_up)[: len(p.magnitude)]
    special = Cat(Const(0, format.fraction_bits - 1), p.nan, Const(255, EXPONENT_BITS))
    return Cat(Mux(p.special, special, rounded), p.sign)


def round_f32(p: Pipeline, *, can_underflow: bool = True) -> Value:
    """Round a significand in [1, 4), of any width, to a float32."""
    if len(p.significand) > 32:
        p.significand = Cat(p.significand[:-26].any(), p.significand[-26:])
        p.step()
    carried = p.significand[-1]
    aligned = Mux(carried, p.significand, Cat(0, p.significand[:-1]))
    p.significand = Mux(p.zero, 0, Cat(aligned[:-25].any(), aligned[-25:]))
    p.exponent = wide_exponent(p.exponent + carried)
    p.step()
    if can_underflow:
        p.distance = Mux(p.exponent > 0, 0, Mux(p.exponent < -30, 31, (1 - p.exponent)[:5]))
        p.step()
        p.significand = shift_right_sticky(p, p.significand, p.distance)
        p.step()
    return pack(p, F32)


def to_bf16(p: Pipeline) -> Value:
    p.nan = F32.is_nan(p.a)
    rounded = drop_bits(p, p.a, 16)
    return Mux(p.nan, Const(0x7FC0, 16), rounded)


def f56_to_f32(p: Pipeline) -> Value:
    """An adder's NaN has no low bits, so it stays one."""
    return drop_bits(p, p.a, F56.fraction_bits - F32.fraction_bits)


def drop_bits(p: Pipeline, x: Value, count: int) -> Value:
    """Round to nearest even, which takes a step."""
    p.round_up = x[count - 1] & Cat(x[: count - 1], x[count]).any()
    p.kept = x[count:]
    p.step()
    return (p.kept + p.round_up)[: len(p.kept)]
