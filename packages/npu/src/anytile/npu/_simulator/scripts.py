"""Lowers a core, or the runtime sequence, to bytecode."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from anytile.npu._design import layout
from anytile.npu._design.addresses import Allocation
from anytile.npu._design.errors import exceeds, refuse
from anytile.npu._design.netlist import ArrayType, Core, Design, End
from anytile.npu._design.read import array_type, core_end, initial_bytes, shim_end
from anytile.npu._design.transfers import constant
from anytile.npu._mlir import aie, aiex
from anytile.npu._mlir.syntax import Mixed, Site, SubviewType, site_of
from anytile.npu._simulator import image
from anytile.npu._simulator.scalar_ops import Registers, ScalarLowering
from anytile.npu._target import WORD

_LOCK_OPCODES = {"Acquire": "wait_for_lock", "AcquireGreaterEqual": "take_lock", "Release": "give_lock"}
_INT32 = 3  # as a Storage


@dataclass
class Numbering:
    """The positions in the image of what scripts refer to."""

    design: Design
    pools: Mapping[End, int]
    shims: Mapping[End, int]
    functions: Mapping[str, int]
    misaligned: Collection[Allocation]
    locks: dict[SSAValue, int] = field(init=False)
    objects: dict[SSAValue, int] = field(init=False)
    buffers: list[image.Buffer] = field(default_factory=list)
    sites: dict[tuple[str, int], int] = field(default_factory=lambda: {("", 0): 0})

    def __post_init__(self) -> None:
        self.locks = {value: number for number, value in enumerate(self.design.locks)}
        self.objects = {
            value: self.add_buffer(
                f"buffer {buffer.name}", buffer.type, buffer.initial, buffer in self.misaligned
            )
            for value, buffer in self.design.buffers.items()
        }

    def add_buffer(
        self, name: str, holder: ArrayType, initial: bytes | None, misaligned: bool = False
    ) -> int:
        self.buffers.append(image.Buffer(name, holder.nbytes, initial, misaligned))
        return len(self.design.arguments) + len(self.buffers) - 1

    def site(self, site: Site | None) -> int:
        return 0 if site is None else self.sites.setdefault((site.file, site.line), len(self.sites))


class _Script(ScalarLowering):
    def __init__(self, numbering: Numbering) -> None:
        super().__init__(numbering.design)
        self.numbering = numbering
        self._op: Operation

    def enter(self, op: Operation) -> None:
        self._op = op
        self.asm.site = self.numbering.site(site_of(op))

    def outer_value(self, value: SSAValue) -> Registers:
        if value not in self.numbering.objects:
            refuse(
                self._op,
                f"{self._op.name} uses a value that is not defined before it, in this core or sequence",
            )
        return self.asm.constant(self.numbering.objects[value]), self.zero

    def lock(self, op: aie.UseLockOp | aiex.SetLockOp, opcode: str) -> None:
        if op.lock not in self.numbering.locks:
            refuse(op, f"{op.name} needs an aie.lock")
        self.asm.emit(opcode, self.numbering.locks[op.lock], self.scalar(op.numbers[0]))


class CoreScript(_Script):
    def __init__(self, numbering: Numbering, core: Core) -> None:
        super().__init__(numbering)
        self._core = core
        self._ports: dict[End, int] = {}
        self._globals: dict[str, int] = {}
        self._stack: dict[Operation, int] = {}

    def script(self) -> image.Script:
        self.lower(self._core.op.body)
        ports = [(self.numbering.pools[end], end.produces) for end in self._ports]
        return self.asm.finish(str(self._core.tile), self._core.tile.place, ports)

    def lower_own(self, op: Operation) -> None:
        match op:
            case aie.AcquireOp():
                self._acquire(op)
            case aie.AccessOp():
                held, index = self.registers(op.subview), op.get("_index")
                if not 0 <= index < len(held):
                    refuse(op, f"object {index} is used, but only {len(held)} were acquired")
                self.define(op.result, held[index], self.zero)
            case aie.ReleaseOp():
                self.asm.emit("release", self._port(op), op.get("_count"))
            case aie.UseLockOp():
                self.lock(op, _LOCK_OPCODES[op.get("_action")])
            case func.CallOp():
                self._call_kernel(op)
            case memref.AllocaOp():
                self._local_array(op)
            case memref.GetGlobalOp():
                self._global(op)
            case _:
                refuse(op, f"the operation {op.name} is not supported in a core")

    def _port(self, op: aie.AcquireOp | aie.ReleaseOp) -> int:
        return self._ports.setdefault(core_end(self.design, self._core.tile, op), len(self._ports))

    def _acquire(self, op: aie.AcquireOp) -> None:
        port, count = self._port(op), op.get("_count")
        self.asm.emit("acquire", port, count)
        held = [self.asm.compute("object", port, index) for index in range(count)]
        if op.results and isinstance(op.results[0].type, SubviewType):
            self.define(op.results[0], *held)
            return
        for result, number in zip(op.results, held, strict=True):
            self.define(result, number, self.zero)

    def _call_kernel(self, op: func.CallOp) -> None:
        sizes = [array_type(kind, op).size for kind in op.operand_types if isinstance(kind, MemRefType)]
        pairs = [register for value in op.arguments for register in (*self.registers(value), -1)[:2]]
        listed = self.asm.listed([max(sizes, default=0), len(op.arguments), *pairs])
        result = self.asm.compute("call", self.numbering.functions[op.callee.root_reference.data], listed)
        for value in op.results:
            self.define(value, result)

    def _local_array(self, op: memref.AllocaOp) -> None:
        holder = array_type(op.results[0].type, op)
        self._stack[op] = holder.nbytes
        if (total := sum(self._stack.values())) > self._core.stack:
            message = (
                f"{self._core.tile} keeps {total:,} bytes of arrays on a stack of {self._core.stack:,}, "
                "and would overwrite its buffers; raise the Worker's stack_size, or use a Buffer"
            )
            exceeds(op, message)
        number = self.numbering.add_buffer("a local array", holder, None)
        self.define(op.results[0], self.asm.constant(number), self.zero)

    def _global(self, op: memref.GetGlobalOp) -> None:
        name = op.name_.root_reference.data
        if name not in self._globals:
            declared: Any = self.design.globals.get(name) or refuse(op, f"there is no memref.global {name}")
            holder, value = array_type(declared.get("_type"), op), declared.get("_init")
            initial = None if value is None else initial_bytes(value, holder, op)
            self._globals[name] = self.numbering.add_buffer(f"global {name}", holder, initial)
        self.define(op.results[0], self.asm.constant(self._globals[name]), self.zero)


class SequenceScript(_Script):
    def script(self, sequence: aie.SequenceOp) -> image.Script:
        arguments = sequence.body.block.args
        registers = [self.asm.register(number) for number in range(len(arguments))]
        for value, register in zip(arguments, registers, strict=True):
            self.define(
                value, register, *([self.asm.constant(0)] if isinstance(value.type, MemRefType) else [])
            )
        self.lower(sequence.body)
        return self.asm.finish("the sequence", image.NOWHERE, ())

    def lower_own(self, op: Operation) -> None:
        match op:
            case aiex.TaskOp():
                self._task(op)
            case aiex.StartOp() | aiex.AwaitOp() | aiex.FreeOp():
                self.asm.emit(op.name.split("_")[1], self.scalar(op.task))
            case aiex.CopyOp():
                self._copy_nd(op)
            case aiex.WaitOp():
                self.asm.emit("await_token", self._shim(op.get("symbol"), op))
            case aiex.SyncOp():
                self._sync(op)
            case aiex.SetLockOp():
                self.lock(op, "set_lock")
            case aiex.ParameterOp():
                self._parameter(op)
            case _:
                refuse(op, f"the operation {op.name} is not supported in a runtime sequence")

    def _shim(self, fifo: str | None, op: Operation) -> int:
        return self.numbering.shims[shim_end(self.design, fifo, op)]

    def _descriptor(
        self,
        op: aie.DescriptorOp | aiex.CopyOp,
        array: SSAValue,
        steps: list[tuple[Mixed, int]],
        sizes: list[Mixed],
        strides: list[Mixed],
        length: Mixed = -1,
    ) -> list[int]:
        """`steps` are products that add up to the offset: a number, and a register."""
        itemsize = array_type(array.type, op).dtype.itemsize
        number, offset = self.registers(array)
        for count, stride in steps:
            if count != 0:
                offset = self.asm.scale_add(
                    self.asm.compute("multiply", self.scalar(count), stride), itemsize, offset
                )
        missing = 4 - len(sizes)
        return [
            op.get("id", 0) if isinstance(op, aiex.CopyOp) else op.get("bd_id", -1),
            any(constant(each) is None for each in (*sizes, *strides)),
            itemsize,
            number,
            offset,
            self.scalar(length),
            *map(self.scalar, [*[1] * missing, *sizes, *[0] * missing, *strides]),
        ]

    def _task(self, op: aiex.TaskOp) -> None:
        chain: list[list[int]] = []
        blocks = list(op.body.blocks)
        for inner in (inner for block in blocks for inner in block.ops):
            if isinstance(inner, aie.DescriptorOp):
                if inner.get("packet") or inner.get("offset_parameter"):
                    refuse(inner, "packets and offset parameters are not supported")
                offset, length, sizes, strides = inner.pattern
                if not sizes:
                    rest = array_type(inner.array.type, op).size - (offset if isinstance(offset, int) else 0)
                    sizes, strides = [rest if length == -1 else length], [1]
                chain.append(
                    self._descriptor(inner, inner.array, [(offset, self.scalar(1))], sizes, strides, length)
                )
            elif isinstance(inner, aiex.NextDescriptorOp):
                if inner.parent is None or inner.following is not inner.parent.next_block:
                    refuse(inner, "a task's descriptors must each lead to the next one written")
            elif not isinstance(inner, aie.EndOp | arith.ConstantOp):
                refuse(inner, f"the operation {inner.name} is not supported in a task")
        if not chain:
            refuse(op, "a task needs an aie.dma_bd")
        runs = self.scalar(op.get("repeat_count", 0) + 1)
        header = [bool(op.get("issue_token")), runs, len(chain)]
        listed = self.asm.listed([*header, *(number for descriptor in chain for number in descriptor)])
        self.define(op.result, self.asm.compute("configure", self._shim(op.get("_fifo"), op), listed))

    def _copy_nd(self, op: aiex.CopyOp) -> None:
        end, numbers = shim_end(self.design, op.get("metadata"), op), op.numbers
        offsets, sizes, strides = numbers[:4], numbers[4:8], numbers[8:]
        steps = [(offset, self.scalar(stride)) for offset, stride in zip(offsets, strides, strict=True)]
        # A drain always issues a token.
        header = [bool(op.get("issue_token")) or not end.produces, self.scalar(sizes[0]), 1]
        listed = self.asm.listed([*header, *self._descriptor(op, op.array, steps, sizes, strides)])
        self.asm.emit("transfer", self.numbering.shims[end], listed)

    def _sync(self, op: aiex.SyncOp) -> None:
        col, fills, channel = op.get("column"), op.get("direction") == 1, op.get("channel", 0)
        channels = layout.channels(self.design)
        shims = {(end.tile.col, end.produces, channels[end]): n for end, n in self.numbering.shims.items()}
        if (col, fills, channel) not in shims or op.get("row", 0) != 0 or op.get("column_num", 1) != 1:
            refuse(op, f"no FIFO uses {'output' if fills else 'input'} channel {channel} of shim ({col}, 0)")
        self.asm.emit("await_token", shims[col, fills, channel])

    def _parameter(self, op: aiex.ParameterOp) -> None:
        name, (index, word) = op.get("_buffer"), op.numbers
        value = next((value for value, buffer in self.design.buffers.items() if buffer.name == name), None)
        if value is None:
            refuse(op, f"a run-time parameter is written to {name}, but there is no such buffer")
        number, _ = self.outer_value(value)
        offset = self.asm.scale_add(self.scalar(index), WORD, self.zero)
        self.asm.emit("store", number, offset, _INT32, to=self.scalar(word))
