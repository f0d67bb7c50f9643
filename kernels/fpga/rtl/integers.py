"""Shifts and products, cut into stages of about four LUTs or one carry chain each."""

from amaranth.hdl import Cat, Const, Mux

from .pipeline import Pipeline, Value

NARROW = 16
"""A value of up to this many bits is shifted, or its zeros counted, in one stage."""
FINE_BITS = 3
"""A wider one is shifted by whole bytes in one stage, and by these low bits of the distance in another."""
DSP_BITS = 18


def whole_bytes(distance: Value) -> Value:
    return Cat(Const(0, FINE_BITS), distance[FINE_BITS:])


def shift_right_sticky(p: Pipeline, value: Value, distance: Value) -> Value:
    """Shift, keeping in bit 0 whether any set bit reached it. The last stage is left open."""
    p.shifting, p.distance = value, distance
    for bit in reversed(range(len(distance))):
        places = 1 << bit
        shifted = Cat(p.shifting[: places + 1].any(), p.shifting[places + 1 :])
        p.shifting = Mux(p.distance[bit], shifted, p.shifting)
        if len(value) > NARROW and bit in (FINE_BITS, FINE_BITS + 2):
            p.step()
    return p.shifting


def leading_zeros(p: Pipeline, value: Value) -> Value:
    """The count for zero is arbitrary. The last stage is left open."""
    if len(value) <= NARROW:
        return _count_as_tree(value)
    padded = Cat(Const(0, -len(value) % 8), value)
    groups = [padded[start : start + 8] for start in range(0, len(padded), 8)]
    p.occupied = Cat(group.any() for group in groups)
    p.counts = Cat(_count_as_tree(group) for group in groups)
    p.step()
    count = p.counts[:FINE_BITS]
    for number in range(1, len(groups)):
        count = Mux(p.occupied[number], p.counts.word_select(number, FINE_BITS), count)
    return Cat(count, _count_as_tree(p.occupied))


def _count_as_tree(value: Value) -> Value:
    if len(value) == 1:
        return Const(0, 0)
    half = 1 << (len(value) - 1).bit_length() - 1
    high, low = value[-half:], value[:-half]
    count = Mux(high.any(), _count_as_tree(high), _count_as_tree(low)) if half > 1 else Const(0, 0)
    return Cat(count, ~high.any())


def product(p: Pipeline, a: Value, b: Value) -> Value:
    """a * b, some steps later. A DSP takes most of a clock, so it has nothing but registers round it."""
    is_signed = a.shape().signed or b.shape().signed
    p.multiplicand, p.multiplier = a, b
    p.step()
    left, right = _pieces(p.multiplicand, is_signed), _pieces(p.multiplier, is_signed)
    terms = sorted(((i + j, x * y) for i, x in left for j, y in right), key=lambda term: term[0])
    while True:
        for number, (_, term) in enumerate(terms):
            setattr(p, f"term{number}", term)
        p.step()
        terms = [(weight, getattr(p, f"term{number}")) for number, (weight, _) in enumerate(terms)]
        if len(terms) == 1:
            total = terms[0][1][: len(a) + len(b)]
            return total.as_signed() if is_signed else total
        pairs = range(0, len(terms) - 1, 2)
        terms = [_add(*terms[first], *terms[first + 1]) for first in pairs] + terms[2 * len(pairs) :]


def _pieces(value: Value, is_signed: bool) -> list[tuple[int, Value]]:
    """Each with its lowest bit's place. They are cut from the top, so that a bf16 fills only one."""
    size = DSP_BITS - is_signed  # an unsigned piece then needs a bit for its sign
    start = max(0, len(value) - (DSP_BITS if value.shape().signed else size))
    pieces = [(start, value.shift_right(start))]
    for end in range(start, 0, -size):
        pieces.append((max(0, end - size), value[max(0, end - size) : end]))
    return pieces


def _add(place: int, low: Value, higher_place: int, high: Value) -> tuple[int, Value]:
    return place, low + high.shift_left(higher_place - place)
