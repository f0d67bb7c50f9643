"""The `arith` dialect. A function that mlir-aie's two modules spell differently takes both orders."""

import enum
from collections.abc import Callable
from typing import Any

from xdsl.dialects import arith, builtin
from xdsl.ir import Attribute, Operation

from anytile.backend.support import user_line
from anytile.npu._mlir import standard
from anytile.npu._mlir.syntax import INDEX
from anytile.npu.iron import _values
from anytile.npu.iron._recording import emit
from anytile.npu.iron._values import Scalar, alike, operand
from anytile.npu.iron.dtype import mlir_type

__all__ = ["CmpFPredicate", "CmpIPredicate", "cmpf", "cmpi", "constant", "index_cast", "negf", "select"]

CmpIPredicate = enum.IntEnum("CmpIPredicate", "eq ne slt sle sgt sge ult ule ugt uge", start=0)
CmpFPredicate = enum.IntEnum(
    "CmpFPredicate", "AlwaysFalse OEQ OGT OGE OLT OLE ONE ORD UEQ UGT UGE ULT ULE UNE UNO AlwaysTrue", start=0
)


def _record(make: Callable[..., Operation], *operands: Any) -> Scalar:
    try:
        op = make(*operands)
        op.verify()
    except Exception as error:  # some of xDSL's verifiers raise a bare Exception
        reason = str(error).strip().partition("\n")[0]
        raise TypeError(
            f"{getattr(make, 'name', 'arith')} cannot take these: {reason}{user_line()}"
        ) from None
    return Scalar(emit(op).results[0])


def constant(value: Any, type: Any = None, index: bool = False) -> Scalar:
    if isinstance(value, Attribute):
        value, type = type, value
    return _values.constant(value, INDEX if index else None if type is None else mlir_type(type))


def index_cast(value: Any, in_: Any = None, *, to: Any = None, out: Any = None) -> Scalar:
    if isinstance(value, Attribute):
        value, in_ = in_, value
    wanted = next((mlir_type(each) for each in (in_, to, out) if each is not None), INDEX)
    return Scalar(operand(value, wanted, "the operand of index_cast"))


def index_castui(out: Any, in_: Any) -> Scalar:
    return Scalar(emit(standard.UnsignedIndexCastOp(operand(in_), results=[mlir_type(out)])).result)


def cmpi(predicate: int | str, lhs: Any, rhs: Any) -> Scalar:
    return _record(
        arith.CmpiOp, *alike(lhs, rhs), predicate if isinstance(predicate, str) else int(predicate)
    )


def cmpf(predicate: int | str, lhs: Any, rhs: Any) -> Scalar:
    return _record(
        arith.CmpfOp, *alike(lhs, rhs), predicate if isinstance(predicate, str) else int(predicate)
    )


def select(condition: Any, true_value: Any, false_value: Any) -> Scalar:
    return _record(arith.SelectOp, operand(condition, builtin.i1), *alike(true_value, false_value))


def negf(value: Any) -> Scalar:
    return _record(arith.NegfOp, operand(value))


def _binary(op: type[Operation]) -> Callable[[Any, Any], Scalar]:
    return lambda lhs, rhs: _record(op, *alike(lhs, rhs))


def _cast(op: type[Operation]) -> Callable[[Any, Any], Scalar]:
    return lambda out, in_: _record(op, operand(in_), mlir_type(out))


_BINARY = (arith.SignlessIntegerBinaryOperation, arith.FloatingPointLikeBinaryOperation)
_CASTS = ("bitcast", "extf", "extsi", "extui", "fptosi", "fptoui", "sitofp", "trunci", "truncf", "uitofp")
_OPS = {op.name.removeprefix("arith."): op for op in arith.Arith.operations}
_FUNCTIONS: dict[str, Any] = {
    **{name: _binary(op) for name, op in _OPS.items() if issubclass(op, _BINARY)},
    **{name: _cast(_OPS[name]) for name in _CASTS},
    **{
        each.__name__.replace("_", ""): each
        for each in (constant, index_cast, index_castui, cmpi, cmpf, select, negf)
    },
}
__all__ += sorted(_FUNCTIONS.keys() & _OPS.keys() - set(__all__))


def __getattr__(name: str) -> Any:
    """`addi`, and `AddIOp` for the same."""
    if (key := name.removesuffix("Op").lower()) not in _FUNCTIONS:
        raise AttributeError(name)
    return _FUNCTIONS[key]
