"""Comparisons in float32. Nothing is ordered against a NaN, and the two zeros are equal."""

from amaranth.hdl import Const, Mux

from .floats import F32
from .pipeline import Pipeline, Value

NAN = 0x7FC00000


def order(p: Pipeline) -> None:
    """Define `p.unordered` and `p.same`, and for operands whose bits differ `p.below`: -0 is below +0."""
    p.unordered = F32.is_nan(p.a) | F32.is_nan(p.b)
    p.same = (p.a == p.b) | ~(p.a[:-1] | p.b[:-1]).any()
    p.smaller = p.a[:-1] < p.b[:-1]
    p.step()
    p.below = Mux(p.a[-1] == p.b[-1], p.smaller ^ p.a[-1], p.a[-1])


def less(p: Pipeline) -> Value:
    order(p)
    return ~p.unordered & p.below & ~p.same


def less_equal(p: Pipeline) -> Value:
    order(p)
    return ~p.unordered & (p.below | p.same)


def equal(p: Pipeline) -> Value:
    order(p)
    return ~p.unordered & p.same


def minimum(p: Pipeline) -> Value:
    order(p)
    return Mux(p.unordered, Const(NAN, 32), Mux(p.below, p.a, p.b))


def maximum(p: Pipeline) -> Value:
    order(p)
    return Mux(p.unordered, Const(NAN, 32), Mux(p.below, p.b, p.a))
