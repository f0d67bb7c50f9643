"""Triton's elementwise operations, in NumPy's terms. They take arrays or traced values alike.

An integer has no sign of its own in Triton's IR, and is held here as a signed one.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from anytile._dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, DType
from anytile._ir.primitives import Primitive
from anytile._trace import elementwise
from anytile._trace.tracer import Tracer

Function = Callable[..., Any]

TYPES: dict[str, DType] = {"i1": BOOL, "f16": FLOAT16, "bf16": BFLOAT16, "f32": FLOAT32}
TYPES |= {f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)}


def _lowest(x: Any) -> int:
    return int(np.iinfo(x.dtype).min)


def _unsigned(compare: Function) -> Function:
    return lambda a, b: compare(a, b) if a.dtype == BOOL else compare(a ^ _lowest(a), b ^ _lowest(b))


def _shift_in_zeros(x: Any, count: Any) -> Any:
    return np.where(count == 0, x, ((x >> 1) & ~_lowest(x)) >> np.maximum(count - 1, np.zeros((), x.dtype)))


def _quotient(a: Any, b: Any) -> Any:
    """Towards zero."""
    return a // b + ((a % b != 0) & ((a ^ b) < 0))


def _unsigned_quotient(a: Any, b: Any) -> Any:
    most = np.where(b < 0, np.zeros((), a.dtype), (((a >> 1) & ~_lowest(a)) // b) << 1)
    return most + _unsigned(operator.ge)(a - most * b, b)


def _high_product(a: Any, b: Any) -> Any:
    """Of unsigned numbers, from their halves, as no wider type may be at hand."""
    bits = 4 * a.dtype.itemsize

    def halves(x: Any) -> tuple[Any, Any]:
        return x & (2**bits - 1), (x >> bits) & (2**bits - 1)

    (a0, a1), (b0, b1) = halves(a), halves(b)
    low, high = halves(a1 * b0 + halves(a0 * b0)[1])
    return a1 * b1 + high + halves(a0 * b1 + low)[1]


def _primitive(primitive: Primitive) -> Function:
    return lambda x: elementwise.apply(primitive, x) if isinstance(x, Tracer) else primitive.evaluate(x)


def _exp_nonpositive(x: Any) -> Any:
    has_own = isinstance(x, Tracer) and Primitive.EXP_NONPOSITIVE in x._trace.target.optional
    return elementwise.apply(Primitive.EXP_NONPOSITIVE, x) if has_own else np.exp(x)


def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_erfc = _primitive(Primitive.ERFC)
_AS_IN_NUMPY = """
abs acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh exp exp2 expm1 floor fmod hypot isinf isnan
log log10 log1p log2 nextafter pow rint signbit sin sinh sqrt tan tanh trunc
"""

MATH: dict[str, Function] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    **dict.fromkeys(["div_rn", "fast_dividef"], operator.truediv),
    **dict.fromkeys(["fma", "fma_rn"], lambda a, b, c: a * b + c),
    **dict.fromkeys(["nearbyint", "roundeven", "llrint", "float2int_rn"], np.rint),
    **dict.fromkeys(["round", "llround"], _round_away),
    **dict.fromkeys(["rsqrt", "rsqrt_rn"], lambda x: 1 / np.sqrt(x)),
    **dict.fromkeys(["ldexp", "scalbn"], lambda x, n: x * np.exp2(n // 2) * np.exp2(n - n // 2)),
    "add_rn": operator.add,
    "cbrt": lambda x: np.copysign(abs(x) ** (1 / 3), x),
    "erf": _primitive(Primitive.ERF),
    "erfc": _erfc,
    "exp10": lambda x: 10.0**x,
    "fdim": lambda a, b: np.where(a <= b, 0, a - b),
    "finitef": np.isfinite,
    "float2int_rd": np.floor,
    "float2int_ru": np.ceil,
    "float2int_rz": np.trunc,
    "mul_rn": operator.mul,
    "normcdf": lambda x: 0.5 * _erfc(x * -math.sqrt(0.5)),
    "rcp_rn": lambda x: 1 / x,
    "rhypot": lambda a, b: 1 / np.hypot(a, b),
    "saturatef": lambda x: np.fmin(np.fmax(x, 0), 1),
    "sqrt_rn": np.sqrt,
    "sub_rn": operator.sub,
}
"""The `math` dialect's, and libdevice's."""
MATH |= {
    f"fast_{name}f": MATH[name]
    for name in ["cos", "exp", "exp10", "log", "log10", "log2", "pow", "sin", "tan", "tanh"]
}

OPERATIONS: dict[str, Function] = {
    **{f"math.{name}": function for name, function in MATH.items()},
    **dict.fromkeys(["math.absf", "math.absi"], np.abs),
    **dict.fromkeys(["arith.addf", "arith.addi"], lambda a, b: a ^ b if a.dtype == BOOL else a + b),
    **dict.fromkeys(["arith.subf", "arith.subi"], lambda a, b: a ^ b if a.dtype == BOOL else a - b),
    **dict.fromkeys(["arith.mulf", "arith.muli"], operator.mul),
    **dict.fromkeys(["arith.divf", "tt.precise_divf"], operator.truediv),
    **dict.fromkeys(["arith.maximumf", "arith.maxsi"], np.maximum),
    **dict.fromkeys(["arith.minimumf", "arith.minsi"], np.minimum),
    "anytile.exp_nonpositive": _exp_nonpositive,
    "anytile.scale_down": lambda a, b: a * (1 / b),
    "arith.andi": operator.and_,
    "arith.ceildivsi": lambda a, b: -(-a // b),
    "arith.divsi": _quotient,
    "arith.divui": _unsigned_quotient,
    "arith.maxnumf": np.fmax,
    "arith.maxui": lambda a, b: np.where(_unsigned(operator.lt)(a, b), b, a),
    "arith.minnumf": np.fmin,
    "arith.minui": lambda a, b: np.where(_unsigned(operator.lt)(a, b), a, b),
    "arith.negf": operator.neg,
    "arith.ori": operator.or_,
    "arith.remf": np.fmod,
    "arith.remsi": lambda a, b: a - _quotient(a, b) * b,
    "arith.remui": lambda a, b: a - _unsigned_quotient(a, b) * b,
    "arith.select": np.where,
    "arith.shli": operator.lshift,
    "arith.shrsi": operator.rshift,
    "arith.shrui": _shift_in_zeros,
    "arith.xori": operator.xor,
    "tt.mulhiui": _high_product,
    "tt.precise_sqrt": np.sqrt,
}

CLAMPS: dict[str, Function] = {
    "none": lambda x, low, high: np.fmin(np.fmax(x, low), high),
    "all": lambda x, low, high: np.minimum(np.maximum(x, low), high),
}
"""By which NaNs they pass on."""

_ORDERS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_OPPOSITES = {"lt": operator.ge, "le": operator.gt, "gt": operator.le, "ge": operator.lt}
COMPARISONS: dict[str, dict[str, Function]] = {
    "arith.cmpi": {
        **_ORDERS,
        **{f"s{name}": _ORDERS[name] for name in _OPPOSITES},
        **{f"u{name}": _unsigned(_ORDERS[name]) for name in _OPPOSITES},
    },
    "arith.cmpf": {
        **{f"o{name}": compare for name, compare in _ORDERS.items()},
        **{f"u{name}": lambda a, b, other=other: ~other(a, b) for name, other in _OPPOSITES.items()},
        "one": lambda a, b: (a < b) | (a > b),
        "ord": lambda a, b: (a == a) & (b == b),
        "ueq": lambda a, b: ~((a < b) | (a > b)),
        "une": operator.ne,
        "uno": lambda a, b: (a != a) | (b != b),
    },
}


def _zero_extended(x: Any, dtype: DType) -> Any:
    return x.astype(dtype) if x.dtype == BOOL else x.astype(dtype) & (-2 * _lowest(x) - 1)


def _truncated(x: Any, dtype: DType) -> Any:
    if dtype == BOOL:
        return (x & 1) != 0
    sign = -int(np.iinfo(dtype).min)
    # The host computes on a scalar, and takes a cast that changes its value for a mistake.
    return (x if x.ndim else ((x & (2 * sign - 1)) ^ sign) - sign).astype(dtype)


def _unsigned_to_float(x: Any, dtype: DType) -> Any:
    if x.dtype == BOOL:
        return x.astype(FLOAT32)
    if x.dtype.itemsize < 4:
        return _zero_extended(x, TYPES["i32"]).astype(FLOAT32)
    halved = ((x >> 1) & ~_lowest(x)) | (x & 1)  # the last bit still breaks a tie
    return np.where(x < 0, halved.astype(FLOAT32) * 2, x.astype(FLOAT32))


def _float_to_unsigned(x: Any, dtype: DType) -> Any:
    limit = -float(np.iinfo(dtype).min)
    return np.where(x < limit, x, np.trunc(x) - 2 * limit).astype(dtype)


CASTS: dict[str, Function] = {
    **dict.fromkeys(["arith.extf", "arith.truncf"], lambda x, dtype: x),
    "arith.extsi": lambda x, dtype: -x.astype(dtype) if x.dtype == BOOL else x.astype(dtype),
    "arith.extui": _zero_extended,
    "arith.fptosi": lambda x, dtype: x.astype(dtype),
    "arith.fptoui": _float_to_unsigned,
    "arith.sitofp": lambda x, dtype: -x.astype(FLOAT32) if x.dtype == BOOL else x.astype(FLOAT32),
    "arith.trunci": _truncated,
    "arith.uitofp": _unsigned_to_float,
}
"""Each takes the result's type too."""

EXACT = frozenset(
    [
        "arith.extf",
        "arith.maximumf",
        "arith.maxnumf",
        "arith.minimumf",
        "arith.minnumf",
        "arith.negf",
        "arith.select",
        "math.absf",
        "tt.clampf",
    ]
)
"""The results of these need no rounding to a narrow float."""


def rounded(x: Any, dtype: DType) -> Any:
    """A float is held as a float32, whatever it has been rounded to."""
    if isinstance(x, Tracer):
        return elementwise.typed(elementwise.astype(x, dtype), FLOAT32)
    return np.asarray(x).astype(dtype).astype(FLOAT32)
