"""The ways to object to a design, each with the user's line."""

import warnings
from typing import NoReturn, TypeAlias

from xdsl.ir import Operation

from anytile import CompileError, ResourceError
from anytile.backend.support import user_frame
from anytile.npu._design.netlist import located
from anytile.npu._mlir.syntax import Site

Where: TypeAlias = Site | Operation | None


def refuse(where: Where, message: str) -> NoReturn:
    """For what makes no sense, or what AMD's compiler does not take."""
    raise CompileError(located(where, message))


def refuse_attribute(op: Operation, name: str) -> None:
    """For one of mlir-aie's that changes what a design does, and that the simulator lacks."""
    if name in op.attributes:
        refuse(op, f"the attribute {name} of {op.name} is not supported")


def exceeds(where: Where, message: str) -> NoReturn:
    """For what the chip has too little of."""
    raise ResourceError(located(where, message))


def doubt(where: Where, message: str) -> None:
    """For what may work on a card."""
    warnings.warn(located(where, message), RuntimeWarning, stacklevel=user_frame()[1])
