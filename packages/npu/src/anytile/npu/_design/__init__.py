"""From AIE MLIR to a design that is known to fit: read, place, lay out, check."""

from xdsl.dialects.builtin import ModuleOp

from anytile.npu._design.check import check
from anytile.npu._design.netlist import Design
from anytile.npu._design.place import pin_tiles, place
from anytile.npu._design.read import read
from anytile.npu._design.scratchpad import lower_parameters

__all__ = ["elaborate", "pin_tiles"]


def elaborate(module: ModuleOp) -> Design:
    """Place a design, and raise `CompileError` or `ResourceError` if the chip would refuse it."""
    module, parameters = lower_parameters(module)
    design = read(module)
    design.parameters = parameters
    place(design)
    check(design)
    return design
