"""What the lowerings of a core and of the runtime sequence to bytecode share."""

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue

from anytile.npu._design.errors import refuse
from anytile.npu._design.read import array_type, initial_bytes
from anytile.npu._mlir import aie, aiex
from anytile.npu._mlir.syntax import site_of
from anytile.npu._simulator.numbering import Numbering
from anytile.npu._simulator.scalar_ops import Registers, ScalarLowering


class Script(ScalarLowering):
    def __init__(self, numbering: Numbering) -> None:
        super().__init__(numbering.design)
        self.numbering = numbering
        self._op: Operation

    def enter(self, op: Operation) -> None:
        self._op = op
        self.asm.site = self.numbering.site(site_of(op))

    def outer_value(self, value: SSAValue) -> Registers:
        if value not in self.design.buffers:
            refuse(
                self._op,
                f"{self._op.name} uses a value that is not defined before it, in this core or sequence",
            )
        return self.asm.constant(self.numbering.objects[self.design.buffers[value]]), self.zero

    def lock(self, op: aie.UseLockOp | aiex.SetLockOp, opcode: str) -> None:
        if op.lock not in self.design.locks:
            refuse(op, f"{op.name} needs an aie.lock")
        self.asm.emit(opcode, self.numbering.locks[self.design.locks[op.lock]], self.scalar(op.value))

    def global_contents(self, op: memref.GetGlobalOp) -> tuple[int, bytes | None]:
        """Its size, and its initial value."""
        name = op.name_.root_reference.data
        declared = self.design.globals.get(name) or refuse(op, f"there is no memref.global {name}")
        holder = array_type(declared.type, op)
        return holder.nbytes, None if declared.initial is None else initial_bytes(
            declared.initial, holder, op
        )
