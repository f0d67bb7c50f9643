"""The elementwise operations. Each means what the ufunc of its name means in NumPy or SciPy."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, Array, DType, is_float


class Primitive(enum.StrEnum):
    """The operands have one type, which is float32 if it is a float. `WHERE` has a bool before them."""

    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    MINIMUM = enum.auto()  # like MAXIMUM, passes NaN on
    MAXIMUM = enum.auto()
    NEGATIVE = enum.auto()
    ABSOLUTE = enum.auto()

    DIVIDE = enum.auto()
    RECIPROCAL = enum.auto()
    SQRT = enum.auto()
    EXP = enum.auto()
    LOG = enum.auto()
    TANH = enum.auto()
    ERF = enum.auto()
    ERFC = enum.auto()
    EXPIT = enum.auto()

    EXP_NONPOSITIVE = enum.auto()  # of a value that is known not to be above zero
    SIN = enum.auto()
    COS = enum.auto()
    POWER = enum.auto()
    FMOD = enum.auto()
    COPYSIGN = enum.auto()

    FLOOR_DIVIDE = enum.auto()  # like REMAINDER, gives 0 for a divisor of 0
    REMAINDER = enum.auto()
    LEFT_SHIFT = enum.auto()
    RIGHT_SHIFT = enum.auto()

    BITWISE_AND = enum.auto()
    BITWISE_OR = enum.auto()
    BITWISE_XOR = enum.auto()
    INVERT = enum.auto()

    LESS = enum.auto()
    LESS_EQUAL = enum.auto()
    EQUAL = enum.auto()
    WHERE = enum.auto()

    @property
    def arity(self) -> int:
        return 3 if self is Primitive.WHERE else 1 if self in _UNARY else 2

    def takes(self, dtype: DType) -> bool:
        if is_float(dtype):
            return dtype == FLOAT32 and self not in ON_INTEGERS | ON_BITS
        return self in ON_BITS or self is Primitive.WHERE if dtype == BOOL else self not in ON_FLOATS

    def result_type(self, operands: DType) -> DType:
        return BOOL if self in COMPARISONS else operands

    def evaluate(self, *operands: Any) -> Array:
        """Floats are computed in float64, and rounded once."""
        dtype = np.asarray(operands[-1]).dtype
        with np.errstate(all="ignore"):
            wide = (x.astype(np.float64) if x.dtype == FLOAT32 else x for x in map(np.asarray, operands))
            function = _NOT_IN_NUMPY.get(self) or getattr(np, self)
            return np.asarray(function(*wide), self.result_type(dtype))


def _named(names: str) -> frozenset[Primitive]:
    return frozenset(map(Primitive, names.split()))


OPTIONAL = _named("exp_nonpositive sin cos power fmod copysign")
"""A device gets these only if its `Target` asks for them. For the others they are written with the rest."""
ON_FLOATS = _named("divide reciprocal sqrt exp log tanh erf erfc expit") | OPTIONAL
ON_INTEGERS = _named("floor_divide remainder left_shift right_shift")
ON_BITS = _named("bitwise_and bitwise_or bitwise_xor invert")
COMPARISONS = _named("less less_equal equal")
COMMUTATIVE = _named("add multiply minimum maximum equal bitwise_and bitwise_or bitwise_xor")
COMBINERS = _named("add minimum maximum")
"""What a reduction may combine its elements with."""

_UNARY = ON_FLOATS - _named("divide power fmod copysign") | _named("negative absolute invert")
_NOT_IN_NUMPY: dict[Primitive, Callable[..., Any]] = {
    Primitive.ERF: np.frompyfunc(math.erf, 1, 1),
    Primitive.ERFC: np.frompyfunc(math.erfc, 1, 1),
    Primitive.EXP_NONPOSITIVE: np.exp,
    Primitive.EXPIT: lambda x: 1 / (1 + np.exp(-x)),
}
_COSTS = {
    **dict.fromkeys(_named("divide reciprocal"), 12),
    **dict.fromkeys(ON_INTEGERS, 40),
    **dict.fromkeys(_named("sin cos"), 20),
    **dict.fromkeys(_named("power fmod"), 100),
    Primitive.EXP_NONPOSITIVE: 12,
    Primitive.EXP: 14,
    Primitive.SQRT: 16,
    Primitive.LOG: 26,
    Primitive.TANH: 28,
    Primitive.EXPIT: 30,
    Primitive.ERFC: 42,
    Primitive.ERF: 54,
}


def cost(operation: object) -> int:
    """Roughly the instructions that a vector unit takes."""
    return _COSTS.get(operation, 1) if isinstance(operation, Primitive) else 1


def identity(combiner: Primitive, dtype: DType) -> int | float:
    if combiner is Primitive.ADD:
        return 0
    low, high = (-math.inf, math.inf) if is_float(dtype) else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if combiner is Primitive.MAXIMUM else high


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Of anything that has `*` and `+`. The constant term comes first."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def cast(values: Any, dtype: DType) -> Array:
    """A float that no integer of `dtype` holds gives an unspecified one."""
    with np.errstate(all="ignore"):
        return np.asarray(values).astype(dtype)
