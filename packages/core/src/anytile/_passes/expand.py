"""Primitives in terms of other primitives, for a device that has nothing better.

Each stays within a relative 1e-5 wherever its result is normal, given float32 arithmetic that rounds to
nearest and an exp that is good to 1e-6. Polynomials are minimax fits of the relative error.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from anytile._dtypes import FLOAT32
from anytile._ir.function import Node, Operation
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import Primitive, polynomial
from anytile._passes.group import Group


def expand(group: Group, primitives: Collection[Primitive]) -> Group:
    """Rewrite those of `primitives` that the group applies to floats.

    They may be ERF, ERFC, EXPIT, TANH, RECIPROCAL, MINIMUM and MAXIMUM. What remains is arithmetic, EXP,
    ABSOLUTE, comparisons and WHERE, and whichever of the seven were not named.
    """

    def lower(builder: FunctionBuilder, node: Node, operands: list[int]) -> int:
        if isinstance(node.op, Primitive) and node.op in primitives and node.dtype == FLOAT32:
            return _apply(node.op, *(_Value(builder, primitives, each) for each in operands)).position
        return builder.add(node.op, operands, node.dtype, (), node.detail)

    return group.rewritten(lower) if any(node.op in primitives for node in group.nodes) else group


def definition(primitive: Primitive, primitives: Collection[Primitive]) -> tuple[list[Node], int]:
    """One of `primitives` as nodes, the first of which are its operands, and the position of its result."""
    builder = FunctionBuilder()
    operands = [builder.add(Operation.ARRAY, [], FLOAT32, (), number) for number in range(primitive.arity)]
    result = _apply(primitive, *(_Value(builder, primitives, each) for each in operands))
    return builder.nodes, result.position


@dataclass(frozen=True, eq=False)
class _Value:
    builder: FunctionBuilder
    expanded: Collection[Primitive]
    position: int

    def __add__(self, other: _Value | float) -> _Value:
        return _apply(Primitive.ADD, self, other)

    def __mul__(self, other: _Value | float) -> _Value:
        return _apply(Primitive.MULTIPLY, self, other)

    def __rsub__(self, other: float) -> _Value:
        return _apply(Primitive.SUBTRACT, other, self)

    def __truediv__(self, other: _Value) -> _Value:
        return _apply(Primitive.DIVIDE, self, other)

    def __lt__(self, other: _Value | float) -> _Value:
        return _apply(Primitive.LESS, self, other)

    def __neg__(self) -> _Value:
        return _apply(Primitive.NEGATIVE, self)

    def __abs__(self) -> _Value:
        return _apply(Primitive.ABSOLUTE, self)


def _apply(primitive: Primitive, *args: _Value | float) -> _Value:
    first = next(arg for arg in args if isinstance(arg, _Value))
    if primitive in first.expanded:
        return _DEFINITIONS[primitive](*args)
    builder = first.builder
    operands = [arg.position if isinstance(arg, _Value) else builder.constant(arg, FLOAT32) for arg in args]
    dtype = primitive.result_type(builder.nodes[operands[-1]].dtype)
    return _Value(builder, first.expanded, builder.add(primitive, operands, dtype, ()))


def _where(condition: _Value, if_true: _Value | float, if_false: _Value | float) -> _Value:
    return _apply(Primitive.WHERE, condition, if_true, if_false)


def _odd(x: _Value, near_zero: Sequence[float], elsewhere: _Value) -> _Value:
    """An odd function that is given for |x|, by a formula which cancels below 0.5."""
    return _where(abs(x) < 0.5, x * polynomial(x * x, near_zero), _where(x < 0.0, -elsewhere, elsewhere))


def _expit(x: _Value) -> _Value:
    small = _apply(Primitive.EXP, -abs(x))  # never overflows, so the lower tail survives
    return _where(x < 0.0, small, 1.0) / (small + 1.0)


def _tanh(x: _Value) -> _Value:
    small = _apply(Primitive.EXP, abs(x) * -2.0)
    # The first coefficient is exactly 1, or a chip that flushes would lose the smallest normal number.
    return _odd(x, (1.0, -0.333281586, 0.132053476, -0.0447502226), (1.0 - small) / (small + 1.0))


def _erfc_of_magnitude(x: _Value) -> _Value:
    t = _apply(Primitive.RECIPROCAL, abs(x) + 3.0)
    scaled = (
        0.564471423,
        1.67539662,
        5.23510676,
        6.53174856,
        82.4876756,
        -194.167671,
        881.715368,
        -820.870881,
    )
    tail: _Value = _apply(Primitive.EXP, -(x * x)) * (t * polynomial(t, scaled))
    return tail


def _erfc(x: _Value) -> _Value:
    tail = _erfc_of_magnitude(x)
    return _where(x < 0.0, 2.0 - tail, tail)


def _erf(x: _Value) -> _Value:
    return _odd(x, (1.12837902, -0.376107337, 0.11245624, -0.0243891435), 1.0 - _erfc_of_magnitude(x))


def _first_if(condition: _Value, a: _Value, b: _Value) -> _Value:
    """Comparisons with NaN are false, so a NaN in `b` comes through unaided."""
    is_nan = _apply(Primitive.INVERT, _apply(Primitive.EQUAL, a, a))
    return _where(_apply(Primitive.BITWISE_OR, condition, is_nan), a, b)


_DEFINITIONS: dict[Primitive, Callable[..., _Value]] = {
    Primitive.RECIPROCAL: lambda x: _apply(Primitive.DIVIDE, 1.0, x),
    Primitive.MINIMUM: lambda a, b: _first_if(a < b, a, b),
    Primitive.MAXIMUM: lambda a, b: _first_if(b < a, a, b),
    Primitive.EXPIT: _expit,
    Primitive.TANH: _tanh,
    Primitive.ERF: _erf,
    Primitive.ERFC: _erfc,
}
