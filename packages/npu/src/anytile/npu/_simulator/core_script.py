"""Lowers a core's program to bytecode."""

from xdsl.dialects import builtin, func, memref
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute, Operation

from anytile.npu._design.channels import constant
from anytile.npu._design.errors import exceeds, refuse
from anytile.npu._design.netlist import Core, End
from anytile.npu._design.read import array_type, core_end
from anytile.npu._mlir import aie, dma, objectfifo
from anytile.npu._mlir.syntax import SubviewType
from anytile.npu._simulator import image
from anytile.npu._simulator.numbering import Numbering
from anytile.npu._simulator.scripts import Script

_LOCK_OPCODES = {"Acquire": "wait_for_lock", "AcquireGreaterEqual": "take_lock", "Release": "give_lock"}


class CoreScript(Script):
    def __init__(self, numbering: Numbering, core: Core) -> None:
        super().__init__(numbering)
        self._core = core
        self._windows: dict[End, int] = {}
        self._globals: dict[str, int] = {}
        self._stack: dict[Operation, int] = {}

    def script(self) -> tuple[image.Script, list[End]]:
        """With the ends of FIFOs that its windows stand for."""
        self.lower(self._core.op.body)
        return self.asm.finish(str(self._core.tile)), list(self._windows)

    def lower_own(self, op: Operation) -> None:
        match op:
            case objectfifo.AcquireOp():
                self._acquire(op)
            case objectfifo.AccessOp():
                held = self.registers(op.subview)
                if not 0 <= op.index < len(held):
                    refuse(op, f"object {op.index} is used, but only {len(held)} were acquired")
                self.define(op.result, held[op.index], self.zero)
            case objectfifo.ReleaseOp():
                self.asm.emit("release", self._window(op), op.count)
            case aie.UseLockOp():
                self.lock(op, _LOCK_OPCODES[op.action])
            case aie.EventOp():
                self.asm.emit("event", op.val)
            case dma.PutStreamOp():
                value, storage = self.scalar(op.value), self._word_type(op, op.value.type)
                self.asm.emit("put_word", self.asm.compute("float_bits", value, c=storage))
            case dma.GetStreamOp():
                word, storage = self.asm.compute("get_word"), self._word_type(op, op.result.type)
                self.define(op.result, self.asm.compute("bits_float", word, c=storage))
            case func.CallOp():
                self._call_kernel(op)
            case memref.AllocaOp():
                self._local_array(op)
            case memref.GetGlobalOp():
                self._global(op)
            case _:
                refuse(op, f"the operation {op.name} is not supported in a core")

    def _word_type(self, op: dma.PutStreamOp | dma.GetStreamOp, kind: Attribute) -> int:
        if kind not in (builtin.i32, builtin.f32) or constant(op.channel) != 0:
            refuse(op, f"{op.name} moves an i32 or an f32 on the core's one port, which is 0")
        return self._storage(op, kind)

    def _window(self, op: objectfifo.UseOp) -> int:
        return self._windows.setdefault(core_end(self.design, self._core.tile, op), len(self._windows))

    def _acquire(self, op: objectfifo.AcquireOp) -> None:
        window = self._window(op)
        self.asm.emit("acquire", window, op.count)
        held = [self.asm.compute("object", window, index) for index in range(op.count)]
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
        number = self.numbering.add_buffer(image.Buffer("a local array", holder.nbytes, None))
        self.define(op.results[0], self.asm.constant(number), self.zero)

    def _global(self, op: memref.GetGlobalOp) -> None:
        if (name := op.name_.root_reference.data) not in self._globals:
            buffer = image.Buffer(f"global {name}", *self.global_contents(op))
            self._globals[name] = self.numbering.add_buffer(buffer)
        self.define(op.results[0], self.asm.constant(self._globals[name]), self.zero)
