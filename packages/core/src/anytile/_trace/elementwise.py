"""NumPy's and SciPy's elementwise functions on traced values."""

import math
from typing import Any

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, INT64, DType, is_float, promote
from anytile._ir.function import Operation
from anytile._ir.primitives import COMPARISONS, ON_FLOATS, ON_INTEGERS, Primitive
from anytile._trace.tracer import Tracer

_INT8 = np.dtype(np.int8)
_ON_BOOLS = {
    Primitive.ADD: Primitive.BITWISE_OR,
    Primitive.MULTIPLY: Primitive.BITWISE_AND,
    Primitive.MAXIMUM: Primitive.BITWISE_OR,
    Primitive.MINIMUM: Primitive.BITWISE_AND,
}


def common_type(*values: Tracer) -> DType:
    """A Python number changes an array's type only if it is of a higher kind: bool, integer, float."""
    strong = [value._dtype for value in values if not value._is_weak]
    weak = promote(*(value._dtype for value in values if value._is_weak), BOOL)
    dtype = promote(*strong) if strong else weak
    return weak if dtype == BOOL or (is_float(weak) and not is_float(dtype)) else dtype


def apply(primitive: Primitive, *values: Tracer) -> Tracer:
    trace, dtype = values[0]._trace, common_type(*values)
    if primitive in COMPARISONS and (exact := _compared_as_integers(primitive, *values)) is not None:
        return exact
    if primitive not in COMPARISONS | ON_FLOATS:
        _check_unsigned(dtype, *values)
    if dtype == BOOL and primitive in _ON_BOOLS:
        primitive = _ON_BOOLS[primitive]  # in NumPy, True + True is True
    elif primitive in ON_FLOATS and not is_float(dtype):
        dtype = FLOAT32
    elif dtype == BOOL and not primitive.takes(BOOL):
        dtype = _INT8 if primitive in COMPARISONS | ON_INTEGERS else INT64
    elif not is_float(dtype) and not all(_fits(value, dtype) for value in values):
        if primitive in COMPARISONS:
            dtype = INT64
        else:
            check_constants(dtype, *values)
    if not primitive.takes(FLOAT32 if is_float(dtype) else dtype):
        trace.refuse(
            f"{primitive} on floats; for & | ~, compare them first, in parentheses: (x > 0) & (x < 1)"
        )
    trace.common_shape(*(value._shape for value in values))
    position = trace.apply(primitive, *(value._as(dtype) for value in values))
    return result_of(position, primitive.result_type(dtype), *values)


def result_of(position: int, dtype: DType, *operands: Tracer, poses_as: type | None = None) -> Tracer:
    """Of Python's integers NumPy makes an int64, but a float that follows from scalars stays weak."""
    is_weak = dtype.kind not in "iu" and all(operand._is_weak for operand in operands)
    return Tracer(operands[0]._trace, position, dtype, is_weak=is_weak, poses_as=poses_as)


def _compared_as_integers(primitive: Primitive, a: Tracer, b: Tracer) -> Tracer | None:
    """float32 cannot tell large integers apart, so a large float that one meets is made an integer."""
    for integer, limit, is_right in (a, b, True), (b, a, False):
        number = limit._number
        if integer._dtype.kind == "i" and isinstance(number, float) and 2**24 <= abs(number) < 2**63:
            if primitive is Primitive.EQUAL and not number.is_integer():
                return apply(Primitive.LESS, integer, integer)
            rounded = math.ceil if (primitive is Primitive.LESS) == is_right else math.floor
            whole = a._trace.lift(rounded(number))
            return apply(primitive, *((integer, whole) if is_right else (whole, integer)))
    return None


def _check_unsigned(dtype: DType, *values: Tracer) -> None:
    """A wide unsigned scalar is held as an int64, which does not wrap round where NumPy's result does."""
    arrays = [value._dtype for value in values if value._shape]
    for value in values:
        is_wide = issubclass(value._class, np.unsignedinteger) and value._dtype == INT64
        if is_wide and arrays and not is_float(dtype) and np.result_type(value._class, *arrays).kind != "i":
            value._trace.refuse(f"arithmetic in {value._class.__name__}; make the scalar an int or an int64")


def check_constants(dtype: DType, *values: Tracer) -> None:
    for value in values:
        if dtype.kind in "iu" and value._is_weak and isinstance(value._number, int):
            limits = np.iinfo(dtype)
            if not limits.min <= value._number <= limits.max:
                value._trace.refuse(
                    f"a number that {dtype} cannot hold; cast the array to a wider type first"
                )


def _fits(value: Tracer, dtype: DType) -> bool:
    """Whether an integer type is known to hold a value. A scalar argument is checked at the call."""
    if not value._is_weak or value._dtype in (BOOL, dtype):
        return True
    limits = np.iinfo(dtype)
    return value._node.op is Operation.CONSTANT and limits.min <= int(value._node.constant) <= limits.max


def logical(primitive: Primitive, *values: Tracer) -> Tracer:
    return apply(primitive, *(astype(value, BOOL) for value in values))


def where(condition: Tracer, if_true: Any, if_false: Any) -> Tracer:
    trace = condition._trace
    choices = trace.lift(if_true), trace.lift(if_false)
    trace.common_shape(condition._shape, *(choice._shape for choice in choices))
    dtype = common_type(*choices)
    _check_unsigned(dtype, *choices)
    position = trace.apply(Primitive.WHERE, condition._as(BOOL), *(choice._as(dtype) for choice in choices))
    return result_of(position, dtype, condition, *choices, poses_as=np.ndarray)


def astype(x: Tracer, dtype: Any, *, copy: bool = True, device: Any = None) -> Tracer:
    trace = x._trace
    dtype = trace.array_type(dtype)
    if not copy and dtype == x._dtype:
        return x
    position = x._as(dtype)
    if is_float(dtype) and dtype != FLOAT32:
        node = trace.nodes[position]
        is_exact = node.op is Operation.CAST and trace.nodes[node.operands[0]].dtype in (dtype, BOOL)
        position = position if is_exact else trace.stage(position, dtype)
    return Tracer(trace, position, dtype, poses_as=np.ndarray if x._class is np.ndarray else None)


def typed(x: Tracer, dtype: DType) -> Tracer:
    """The same float32 values, under the type that NumPy would give them."""
    return Tracer(x._trace, x._position, dtype)


def real(x: Tracer) -> Any:
    """For a function whose result is a float."""
    return x if is_float(x._dtype) else result_of(x._as(FLOAT32), FLOAT32, x)


def copy(x: Tracer, order: str = "K") -> Tracer:
    """The order of its elements in memory is the compiler's to choose."""
    return result_of(
        x._position, x._dtype, x, poses_as=None if issubclass(x._class, np.generic) else np.ndarray
    )


def positive(x: Tracer) -> Tracer:
    return result_of(x._position, x._dtype, x)


def square(x: Tracer) -> Tracer:
    x = astype(x, _INT8) if x._dtype == BOOL else x
    return apply(Primitive.MULTIPLY, x, x)


def stage(x: Tracer) -> Tracer:
    trace = x._trace
    trace.line = trace.here()
    return (
        Tracer(trace, trace.stage(x._position, trace.float_type), x._dtype)
        if is_float(x._dtype)
        else x.__copy__()
    )


def absolute(x: Tracer) -> Tracer:
    return positive(x) if x._dtype == BOOL else apply(Primitive.ABSOLUTE, x)


def exp(x: Tracer) -> Tracer:
    node, nodes = x._node, x._trace.nodes
    if node.op is Primitive.SUBTRACT and Primitive.EXP_NONPOSITIVE in x._trace.target.optional:
        peak = nodes[node.operands[1]]
        if (peak.op, peak.detail, peak.operands) == (Operation.REDUCE, Primitive.MAXIMUM, node.operands[:1]):
            return apply(Primitive.EXP_NONPOSITIVE if node.dtype == FLOAT32 else Primitive.EXP, x)
    return apply(Primitive.EXP, x)


def reciprocal(x: Tracer) -> Tracer:
    if not is_float(x._dtype):
        x._trace.refuse("reciprocal of integers, which NumPy truncates; write 1 / x")
    return apply(Primitive.RECIPROCAL, x)


def full_like(
    x: Tracer, fill_value: Any, dtype: Any = None, *, shape: Any = None, device: Any = None
) -> Tracer:
    trace, fill = x._trace, x._trace.lift(fill_value)
    x = (
        x
        if shape is None
        else Tracer(trace, trace.constant(0, BOOL, np.broadcast_to(False, shape).shape), x._dtype)
    )
    if trace.common_shape(x._shape, fill._shape) != x._shape:
        trace.reject(f"a fill of shape {fill._shape} does not fit an array of shape {x._shape}")
    dtype = x._dtype if dtype is None else trace.array_type(dtype)
    check_constants(dtype, fill)
    return Tracer(trace, trace.broadcast(fill._as(dtype), x._shape), dtype, poses_as=np.ndarray)


def clip(x: Tracer, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Tracer:
    bounds = zip((Primitive.MAXIMUM, Primitive.MINIMUM) * 2, (a_min, a_max, min, max), strict=True)
    for primitive, bound in bounds:
        if bound is not None:
            x = apply(primitive, x, x._trace.lift(bound))
    return positive(x)
