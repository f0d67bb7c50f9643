"""NumPy's and SciPy's functions on traced values. Importing this fills the tracer's tables."""

import functools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from anytile._caller import user_line
from anytile._dtypes import FLOAT32
from anytile._graph import moments
from anytile._graph.ir import Op
from anytile._graph.tape import View, refuse
from anytile._graph.tracer import FUNCTIONS, REWRITES, UFUNCS, Kind, Tracer, apply, record

MAX_POWER = 32


def _are_bools(*values: Tracer) -> bool:
    return all(value.kind is Kind.BOOL for value in values)


def _logic(op: Op, *args: Tracer) -> Tracer:
    return record(op, *(arg.condition() for arg in args))


def _bitwise(op: Op, symbol: str, *args: Tracer) -> Tracer:
    if not _are_bools(*args):
        refuse(f"{symbol} on numbers; compare them first, in parentheses: (x > 0) & (x < 1)")
    return _logic(op, *args)


def _arithmetic(op: Op, on_bools: Op, a: Tracer, b: Tracer) -> Tracer:
    """In NumPy, True + True is True."""
    return _logic(on_bools, a, b) if _are_bools(a, b) else apply(op, a, b)


def _divide(a: Tracer, b: Tracer) -> Tracer:
    is_one = a.step.op is Op.CONSTANT and float(a.step.payload) == 1
    return apply(Op.RECIPROCAL, b) if is_one else apply(Op.DIVIDE, a, b)


def _reciprocal(x: Tracer) -> Tracer:
    if x.kind <= Kind.INTEGER:
        refuse("reciprocal of integers, which NumPy truncates; write 1 / x")
    return apply(Op.RECIPROCAL, x)


def _power(base: Tracer, exponent: Tracer) -> Tracer:
    if exponent.step.op is not Op.CONSTANT:
        refuse("** with a traced exponent; write np.exp(exponent * np.log(base))")
    power = float(exponent.step.payload)
    if abs(power) != 0.5 and not (power.is_integer() and abs(power) <= MAX_POWER):
        refuse(
            f"** {power:g}: the exponent must be 0.5 or a whole number up to {MAX_POWER}, of either sign; "
            f"write np.exp({power:g} * np.log(x))"
        )
    base = base.number().as_kind(max(base.kind, exponent.kind, Kind.INTEGER))
    return apply(Op.RECIPROCAL, _raised(base, -power)) if power < 0 else _raised(base, power)


def _raised(base: Tracer, power: float) -> Tracer:
    if power == 0.5:
        return apply(Op.SQRT, base)
    if power <= 1:
        return base if power else _full_like(base, 1)
    root = _raised(base, power // 2)
    square = apply(Op.MULTIPLY, root, root)
    return apply(Op.MULTIPLY, square, base) if power % 2 else square


def _full_like(x: Tracer, fill_value: Any, dtype: Any = None) -> Tracer:
    fill = x.lift(fill_value)
    filled = apply(Op.MULTIPLY, record(View.FILL, x, payload="1"), fill)
    if dtype is not None or x.kind is Kind.BOOL:
        return filled.astype(bool if dtype is None else dtype)
    if x.kind is Kind.INTEGER < fill.kind:
        refuse("full_like of integers with a float, which NumPy truncates; write dtype=np.float32")
    return filled.as_kind(x.kind)


def _where(condition: Tracer, if_true: Any, if_false: Any) -> Tracer:
    test, a, b = condition.condition(), condition.lift(if_true), condition.lift(if_false)
    return record(Op.WHERE, test, a.number(), b.number())


def _expand_dims(x: Tracer, axis: Any) -> Tracer:
    if axis != -1:
        refuse(f"a new axis at {axis}; only a last one can be added: write axis=-1")
    return x[..., None]


def _clip(x: Tracer, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Tracer:
    for op, bound in ((Op.MAXIMUM, a_min), (Op.MAXIMUM, min), (Op.MINIMUM, a_max), (Op.MINIMUM, max)):
        if bound is not None:
            x = apply(op, x, x.lift(bound))
    return x.copy()


def _accumulated(x: Tracer, dtype: Any) -> Tracer:
    if dtype is None:
        return x
    if np.dtype(dtype) not in (FLOAT32, x.dtype if x.kind > Kind.INTEGER else FLOAT32):
        refuse(f"a reduction in {np.dtype(dtype)}; sums accumulate in float32, so leave dtype= out")
    return x.astype(FLOAT32) if np.dtype(dtype) == FLOAT32 else x


def _reduce(op: Op, x: Tracer, axis: Any = None, *, keepdims: bool = False, dtype: Any = None) -> Tracer:
    if isinstance(axis, tuple) and len(axis) == 1:
        (axis,) = axis
    if axis is not None and not (isinstance(axis, numbers.Integral) and int(axis) >= -1):
        refuse(f"a reduction over axis {axis}; only the last axis can be reduced: write axis=-1")
    rank = 1 if axis is None else None if axis == -1 else int(axis) + 1
    return apply(op, _accumulated(x, dtype), rank=rank, keepdims=bool(keepdims), line=user_line())


def _mean(x: Tracer, axis: Any = None, *, keepdims: bool = False, dtype: Any = None) -> Tracer:
    result: Tracer = moments.mean(_accumulated(x, dtype), axis, keepdims)
    return result


def _dispersion(
    root: bool, x: Tracer, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False, dtype: Any = None
) -> Tracer:
    spread = moments.about_mean(_accumulated(x, dtype))
    variance = spread.sum_of_squares / (np.maximum(x.shape[-1] - ddof, 0) if ddof else x.shape[-1])
    per_row = np.sqrt(variance) / spread.scale if root else variance / spread.scale / spread.scale
    # Over an axis of one, this only checks `axis` and applies `keepdims`.
    return _reduce(Op.ROW_SUM, per_row, axis, keepdims=keepdims)


def _swap_axes(x: Tracer, axis1: int, axis2: int) -> Tracer:
    first, second = sorted((axis1, axis2))
    if second - first != 1 or (second != -1 and first < 0):
        refuse(f"swapping axes {axis1} and {axis2}; only the last two can be swapped, for the right of @")
    return x.viewed(View.TRANSPOSE, rank=None if second == -1 else second + 1)


def _reductions(op: Op, *names: str) -> dict[str, Callable[..., Tracer]]:
    return dict.fromkeys(names, functools.partial(_reduce, op))


# These operations are named as their ufuncs are.
_SAME_NAME = (
    *(Op.SUBTRACT, Op.NEGATIVE, Op.ABSOLUTE, Op.SQRT, Op.EXP, Op.LOG, Op.TANH),
    *(Op.ERF, Op.ERFC, Op.EXPIT, Op.LESS, Op.LESS_EQUAL, Op.EQUAL),
)

UFUNCS.update(
    {op.value: functools.partial(apply, op) for op in _SAME_NAME},
    add=functools.partial(_arithmetic, Op.ADD, Op.OR),
    multiply=functools.partial(_arithmetic, Op.MULTIPLY, Op.AND),
    maximum=functools.partial(_arithmetic, Op.MAXIMUM, Op.OR),
    minimum=functools.partial(_arithmetic, Op.MINIMUM, Op.AND),
    divide=_divide,
    reciprocal=_reciprocal,
    power=_power,
    square=lambda x: apply(Op.MULTIPLY, x, x),
    positive=lambda x: x.number().copy(),
    fabs=lambda x: apply(Op.ABSOLUTE, x).as_kind(max(x.kind, Kind.PYTHON_FLOAT)),
    greater=lambda a, b: apply(Op.LESS, b, a),
    greater_equal=lambda a, b: apply(Op.LESS_EQUAL, b, a),
    not_equal=lambda a, b: record(Op.NOT, apply(Op.EQUAL, a, b)),
    bitwise_and=functools.partial(_bitwise, Op.AND, "&"),
    bitwise_or=functools.partial(_bitwise, Op.OR, "|"),
    invert=functools.partial(_bitwise, Op.NOT, "~"),
    logical_and=functools.partial(_logic, Op.AND),
    logical_or=functools.partial(_logic, Op.OR),
    logical_not=functools.partial(_logic, Op.NOT),
    clip=_clip,
    matmul=lambda a, b: record(Op.MATMUL, a, b, line=user_line()),
)

FUNCTIONS.update(
    _reductions(Op.ROW_SUM, "sum", "add.reduce")
    | _reductions(Op.ROW_MAX, "max", "amax", "maximum.reduce")
    | _reductions(Op.ROW_MIN, "min", "amin", "minimum.reduce"),
    mean=_mean,
    var=functools.partial(_dispersion, False),
    std=functools.partial(_dispersion, True),
    where=_where,
    clip=_clip,
    transpose=lambda x: x.T,
    swapaxes=_swap_axes,
    matrix_transpose=lambda x: x.mT,
    copy=Tracer.copy,
    expand_dims=_expand_dims,
    empty_like=lambda x, dtype=None: _full_like(x, 0, dtype),
    zeros_like=lambda x, dtype=None: _full_like(x, 0, dtype),
    ones_like=lambda x, dtype=None: _full_like(x, 1, dtype),
    full_like=_full_like,
)

REWRITES.update(
    exp2="np.exp(x * math.log(2))",
    log2="np.log(x) / math.log(2)",
    log10="np.log(x) / math.log(10)",
    log1p="np.log(1 + x), which is less accurate near 0",
    expm1="np.exp(x) - 1, which is less accurate near 0",
    sign="np.where(x > 0, 1, np.where(x < 0, -1, x))",
    isnan="x != x",
    hypot="np.sqrt(a * a + b * b), which overflows sooner",
    fmax="np.where((a > b) | (b != b), a, b)",
    fmin="np.where((a < b) | (b != b), a, b)",
    dot="a @ b, if they have one or two axes",
    bitwise_xor="(a | b) & ~(a & b)",
)
