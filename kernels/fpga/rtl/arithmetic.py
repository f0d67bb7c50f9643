"""IEEE 754 multiplication, division and square root in float32."""

from amaranth.hdl import Cat, Const, Mux

from .floats import BIAS, round_f32, unpack, wide_exponent
from .integers import product
from .pipeline import Pipeline, Value


def multiply(p: Pipeline) -> Value:
    a, b = unpack_both(p)
    p.nan = a.nan | b.nan | (a.infinite & b.zero) | (a.zero & b.infinite)
    p.infinite = a.infinite | b.infinite
    p.zero = a.zero | b.zero
    p.exponent = wide_exponent(a.exponent + b.exponent - BIAS)
    p.significand = product(p, a.significand, b.significand)
    return round_f32(p)


def divide(p: Pipeline) -> Value:
    """Long division, one bit of the quotient a stage."""
    a, b = unpack_both(p)
    p.nan = a.nan | b.nan | (a.infinite & b.infinite) | (a.zero & b.zero)
    p.infinite = a.infinite | b.zero
    p.zero = a.zero | b.infinite
    p.exponent = wide_exponent(a.exponent - b.exponent + (BIAS - 1))
    p.divisor = b.significand
    p.remainder = a.significand
    p.quotient = Const(0, 26)
    for bit in reversed(range(26)):
        p.trial = (p.remainder - p.divisor)[:25]
        p.remainder = (Mux(p.trial[-1], p.remainder, p.trial) << 1)[:25]
        p.quotient = with_bit(p.quotient, bit, ~p.trial[-1])
        p.step()
    p.significand = Cat(p.remainder.any(), p.quotient)
    p.step()
    return round_f32(p)


def sqrt(p: Pipeline) -> Value:
    """The schoolbook method, one bit of the root a stage."""
    unpack(p, p.a)
    p.nan = p.nan | (p.sign & ~p.zero)
    # An odd power of two moves into the radicand, which then lies in [1, 4).
    p.remainder = Mux(p.exponent[0], Cat(0, p.significand), Cat(0, 0, p.significand))
    p.exponent = wide_exponent((p.exponent + BIAS) >> 1)
    p.root = Const(0, 25)
    p.step()
    for bit in reversed(range(25)):
        # Setting `bit` adds (2 * root + bit) * bit to the square; the remainder is kept divided by `bit`.
        p.trial = (p.remainder - (Cat(0, p.root) | (1 << bit)))[:28]
        p.remainder = Cat(0, Mux(p.trial[-1], p.remainder, p.trial)[:26])
        p.root = with_bit(p.root, bit, ~p.trial[-1])
        p.step()
    p.significand = Cat(p.remainder.any(), p.root, Const(0, 1))
    p.step()
    return round_f32(p, can_underflow=False)


def with_bit(word: Value, position: int, bit: Value) -> Value:
    """Yosys would turn a choice of constants into a flip-flop's own set, which needs a slice to itself."""
    return Cat(word[:position], bit, word[position + 1 :])


def unpack_both(p: Pipeline) -> tuple[Pipeline, Pipeline]:
    a, b = p.branch("a"), p.branch("b")
    unpack(a, p.a)
    unpack(b, p.b)
    p.sign = p.a[-1] ^ p.b[-1]
    p.join(a, b)
    return a, b
