"""Lowers scratchpad parameters, much as AMD's compiler does. Each becomes a last argument of the sequence.

A core that reads one gets a buffer for it, and waits on a lock until the sequence has filled that.
"""

from typing import TypeVar

from xdsl.dialects import arith, builtin, memref
from xdsl.dialects.builtin import IntegerAttr, IntegerType, MemRefType, ModuleOp, i32
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from anytile.npu._design.channels import constant
from anytile.npu._design.errors import exceeds, refuse
from anytile.npu._design.netlist import Parameter
from anytile.npu._design.read import main_device
from anytile.npu._mlir import aie, aiex, dma
from anytile.npu._mlir.syntax import INDEX, Mixed

_Op = TypeVar("_Op", bound=Operation)

_MOST_PARAMETERS = 32
_VALUE_MASK = (1 << 30) - 1
"""The firmware clears two bits of each word, so a core's value is shifted past them."""


def lower_parameters(module: ModuleOp) -> tuple[ModuleOp, list[Parameter]]:
    """The module is copied if it has any."""
    if not any(isinstance(op, aiex.ScratchpadOp) for op in module.ops):
        return module, []
    lowering = _Lowering(module := module.clone())
    return module, lowering.parameters


def _insert(anchor: Operation, op: _Op) -> _Op:
    """Before the anchor, and with its line."""
    op.location = anchor.location
    Rewriter.insert_op(op, InsertPoint.before(anchor))
    return op


def _number(anchor: Operation, number: Mixed, kind: IntegerType | builtin.IndexType = i32) -> SSAValue:
    if (known := constant(number)) is None:
        assert isinstance(number, SSAValue)
        return number
    return _insert(anchor, arith.ConstantOp(IntegerAttr(known, kind))).result


class _Lowering:
    def __init__(self, module: ModuleOp) -> None:
        declared = [op for op in module.ops if isinstance(op, aiex.ScratchpadOp)]
        if len(declared) > _MOST_PARAMETERS:
            exceeds(declared[-1], f"the scratchpad holds {_MOST_PARAMETERS} parameters, not {len(declared)}")
        ops = list(main_device(module).walk())
        if (sequence := next((op for op in ops if isinstance(op, aie.SequenceOp)), None)) is None:
            refuse(declared[0], "a scratchpad parameter needs a runtime sequence")
        self._types: dict[str, Attribute] = {}
        self._arguments: dict[str, SSAValue] = {}
        for op in declared:
            kind, body = op.value_type, sequence.body.block
            if kind != builtin.bf16 and not (isinstance(kind, IntegerType) and kind.bitwidth <= 32):
                refuse(op, f"a scratchpad parameter is a bf16 or an integer of up to 32 bits, not {kind}")
            if op.sym_name in self._types:
                refuse(op, f"two scratchpad parameters are named {op.sym_name}")
            self._types[op.sym_name] = kind
            self._arguments[op.sym_name] = body.insert_arg(i32, len(body.args))

        self._copies: list[tuple[str, str]] = []
        """Each buffer's name, and its parameter's."""
        self._locks: list[SSAValue] = []
        for core in (op for op in ops if isinstance(op, aie.CoreOp)):
            self._core(core)
        read = {name for _, name in self._copies}
        offsets = set()
        for move in (op for op in ops if isinstance(op, dma.DescriptorOp | aiex.CopyOp)):
            if (name := move.offset_parameter) is not None and sequence.is_ancestor(move):
                if name in read or self._type(name, move) != i32:
                    refuse(move, f"{name} is an offset, so it must be an i32 that no core reads")
                offsets.add(name)
                self._offset(move, self._arguments[name])
        self._sync(sequence)
        self.parameters = [Parameter(name, str(kind), name in offsets) for name, kind in self._types.items()]

    def _type(self, name: str, user: Operation) -> Attribute:
        if name not in self._types:
            refuse(user, f"there is no scratchpad parameter {name}; there are {', '.join(self._types)}")
        return self._types[name]

    def _core(self, core: aie.CoreOp) -> None:
        reads = [op for op in core.walk() if isinstance(op, aiex.ReadScratchpadOp)]
        buffers: dict[str, SSAValue] = {}
        for op in reads:
            if (kind := self._type(name := op.parameter, op)) != op.result.type:
                refuse(op, f"the scratchpad parameter {name} is {kind}, and is read as {op.result.type}")
            if name not in buffers:
                self._copies.append((symbol := f"{name} (scratchpad copy {len(self._copies)})", name))
                made = aie.BufferOp(core.tile, MemRefType(i32, [2]), sym_name=symbol)
                buffers[name] = _insert(core, made).result
            value: SSAValue = _insert(op, memref.LoadOp.get(buffers[name], [_number(op, 0, INDEX)])).res
            bits = kind if isinstance(kind, IntegerType) else builtin.i16
            if bits.bitwidth < 32:
                value = _insert(op, arith.TruncIOp(value, bits)).result
            if kind != bits:
                value = _insert(op, arith.BitcastOp(value, kind)).result
            Rewriter.replace_op(op, [], [value])
        if bool(reads) if core.awaits_parameters is None else core.awaits_parameters:
            name = f"the parameters of core {len(self._locks)}"
            self._locks.append(lock := _insert(core, aie.LockOp(core.tile, sym_name=name)).result)
            first = core.body.blocks[0].first_op
            assert first is not None
            _insert(first, aie.UseLockOp(lock, action="Acquire", value=1))

    def _offset(self, move: dma.DescriptorOp | aiex.CopyOp, extra: SSAValue) -> None:
        new: Operation
        if isinstance(move, aiex.CopyOp):
            numbers = move.numbers
            if constant(numbers[11]) != 1:
                refuse(move, "an offset parameter needs an innermost stride of 1 here; use a task")
            wide = _insert(move, arith.ExtSIOp(extra, builtin.i64)).result
            numbers[3] = _insert(move, arith.AddiOp(_number(move, numbers[3], builtin.i64), wide)).result
            new = aiex.CopyOp(move.array, numbers[:4], numbers[4:8], numbers[8:])
        else:
            (offset, *rest), task = move.pattern, move.parent_op()
            assert task is not None
            total = _insert(task, arith.AddiOp(_number(task, offset), extra)).result
            new = dma.DescriptorOp(move.array, total, *rest)  # type: ignore[arg-type]
        replaced = {"offset_parameter", "static_offset", "offset"}
        new.properties = {
            key: each for key, each in move.properties.items() if key not in replaced
        } | new.properties
        new.location = move.location
        Rewriter.replace_op(move, new)

    def _sync(self, sequence: aie.SequenceOp) -> None:
        marks = [op for op in sequence.walk() if isinstance(op, aiex.SyncScratchpadOp)]
        is_implied = not marks if sequence.syncs_parameters is None else sequence.syncs_parameters
        if is_implied and (first := sequence.body.block.first_op):
            marks.append(_insert(first, aiex.SyncScratchpadOp()))
        for mark in marks:
            for buffer, name in self._copies:
                value = _insert(mark, arith.AndIOp(self._arguments[name], _number(mark, _VALUE_MASK))).result
                _insert(mark, aiex.ParameterOp(buffer=buffer, index=0, value=value))
            for lock in self._locks:
                _insert(mark, aiex.SetLockOp(lock, value=1))
            Rewriter.erase_op(mark)
