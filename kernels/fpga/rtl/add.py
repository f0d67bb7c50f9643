"""IEEE 754 addition. In bf16 this is the native `vecadd`."""

from amaranth.hdl import Cat, Const, Mux

from .floats import Format, pack, shift_left
from .integers import leading_zeros, shift_right_sticky
from .pipeline import Pipeline, Value


def add(p: Pipeline, format: Format) -> Value:
    width = format.fraction_bits + 4  # with the leading one, and guard, round and sticky bits
    shift_bits = width.bit_length()

    p.swap = p.a[:-1] < p.b[:-1]
    p.subtract = p.a[-1] ^ p.b[-1]
    p.step()

    # Ordered by magnitude, a NaN or an infinity is always the larger operand.
    p.large = Mux(p.swap, p.b, p.a)
    p.small = Mux(p.swap, p.a, p.b)[:-1]
    p.large_normal = format.exponent(p.large).any()
    p.small_normal = format.exponent(p.small).any()
    p.step()

    p.exponent = format.exponent(p.large) | ~p.large_normal
    p.gap = (p.exponent - (format.exponent(p.small) | ~p.small_normal))[:8]
    p.sign = p.large[-1]
    p.infinite = format.exponent(p.large).all()
    p.large = Cat(format.fraction(p.large), p.large_normal)
    p.small = Cat(format.fraction(p.small), p.small_normal)
    p.step()

    p.nan = p.infinite & (p.large[:-1].any() | (p.subtract & ~p.gap.any()))
    p.distance = p.gap[:shift_bits] | p.gap[shift_bits:].any().replicate(shift_bits)
    p.step()

    p.small = shift_right_sticky(p, Cat(Const(0, 3), p.small), p.distance)
    p.step()

    p.addend = Cat(p.small, 0) ^ p.subtract.replicate(width + 1)
    if width > 32:  # so long a carry chain takes a whole stage
        p.step()
    p.significand = (Cat(p.subtract, Const(0, 3), p.large) + Cat(p.subtract, p.addend))[1 : width + 2]
    # A bit that stops the count of leading zeros where the exponent would fall below the normals.
    p.floor = Cat(p.exponent == width - position for position in range(width))
    p.step()

    p.nonzero = p.significand.any()
    p.distance = leading_zeros(p, p.significand | p.floor)
    p.sign = p.sign & (p.nonzero | ~p.subtract)  # x - x is +0
    p.step()

    shift_left(p)
    p.exponent = (p.exponent + 1 - p.distance)[:8]
    p.step()
    return pack(p, format)
