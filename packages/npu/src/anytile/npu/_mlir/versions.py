"""The versions of mlir-aie that an export can be for. The reader takes their forms, and older ones."""

import re
from typing import Literal, TypeAlias, get_args

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, MemRefType, ModuleOp, i32
from xdsl.ir import Attribute
from xdsl.rewriter import InsertPoint, Rewriter

from anytile import CompileError
from anytile.npu._mlir import aie, aiex, objectfifo
from anytile.npu._mlir.operation import AieOp
from anytile.npu._mlir.syntax import SubviewType, site_of

Version: TypeAlias = Literal["1.4.1", "4bf22b68b"]
"""A release, and the commit of 21 August 2026 in which an acquire gives its objects, and no subview."""

RELEASE: Version = "1.4.1"

_FORMER_SPELLING = re.compile(
    r"aiex\.runtime_sequence|dma_bd\s*\([^()]*>\s*,\s*\d|memcpy_nd\s*\(\s*\d|npu1_4col|\bCtrl\b"
    r"|\b(?:to|from)Stream\b|shim_dma_allocation +@\w+ *\((?:MM2S|S2MM)"
)
_OPERANDS: dict[type[AieOp], tuple[str, ...]] = {
    aie.UseLockOp: ("value",),
    aiex.SyncOp: ("column", "row", "direction", "channel", "column_num", "row_num"),
    aiex.ParameterOp: ("value",),
    aiex.WriteOp: ("address", "value"),
    aiex.MaskWriteOp: ("address", "value", "mask"),
    aiex.PatchOp: ("offset",),
    aiex.PushOp: ("repeat_count", "bd_id"),
}
"""The numbers that were properties until July 2026."""


def check_version(name: object) -> Version:
    known: tuple[Version, ...] = get_args(Version)
    if name not in known:
        raise ValueError(f"mlir_aie= is {' or '.join(map(repr, known))}, not {name!r}")
    return known[known.index(name)]


def is_spelled_formerly(text: str) -> bool:
    """Whether it has a spelling that the operations read, and no longer print."""
    return _FORMER_SPELLING.search(text) is not None


def restate(module: ModuleOp, version: Version) -> bool:
    """Give each operation the form that `version` reads. True if any had another."""
    changed = False
    for op in list(module.walk()):
        if isinstance(op, objectfifo.AcquireOp) and op.objects:
            has_subview = isinstance(op.objects[0].type, SubviewType)
            if has_subview != (version == RELEASE):
                (_drop_subview if has_subview else _add_subview)(op)
                changed = True
        elif isinstance(op, AieOp) and type(op) in _OPERANDS:
            changed |= _make_operands(op, _OPERANDS[type(op)])
    return changed


def _acquire_like(old: objectfifo.AcquireOp, *results: Attribute) -> objectfifo.AcquireOp:
    new = objectfifo.AcquireOp(results=results).adopt(old.properties | old.attributes)
    new.location = old.location
    return new


def _add_subview(op: objectfifo.AcquireOp) -> None:
    kind = op.objects[0].type
    assert isinstance(kind, MemRefType)
    held = _acquire_like(op, SubviewType(kind))
    accesses = [objectfifo.AccessOp(*held.objects, results=[kind], index=n) for n in range(op.count)]
    Rewriter.replace_op(op, [held, *accesses], [each.result for each in accesses])


def _drop_subview(op: objectfifo.AcquireOp) -> None:
    (subview,) = op.objects
    assert isinstance(subview.type, SubviewType)
    Rewriter.insert_op(
        held := _acquire_like(op, *[subview.type.object_type] * op.count), InsertPoint.before(op)
    )
    for access in [use.operation for use in subview.uses]:
        if not isinstance(access, objectfifo.AccessOp) or not 0 <= access.index < op.count:
            where = site_of(access) or "design"
            raise CompileError(
                f"{where}: a subview can only be accessed, within the {op.count} that it holds"
            )
        Rewriter.replace_op(access, [], [held.objects[access.index]])
    Rewriter.erase_op(op)


def _make_operands(op: AieOp, names: tuple[str, ...]) -> bool:
    numbers = [getattr(op, name) for name in names]
    if not any(isinstance(each, int) for each in numbers):
        return False
    op.operands = op.operands[: len(op.operands) - sum(not isinstance(each, int) for each in numbers)]
    for name, number in zip(names, numbers, strict=True):
        op.properties.pop(op.PROPERTIES[name].key, None)
        if isinstance(number, int):
            Rewriter.insert_op(constant := arith.ConstantOp(IntegerAttr(number, i32)), InsertPoint.before(op))
        setattr(op, name, constant.result if isinstance(number, int) else number)
    return True
