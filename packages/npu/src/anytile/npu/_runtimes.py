"""What the simulator and a card have in common, as ways to run a checked design."""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeAlias

from xdsl.dialects import func

from anytile import CompileError, Report, ResourceError
from anytile.backend import Pointer
from anytile.npu._design.netlist import Argument, ArrayType, Core, Design
from anytile.npu._project import Unit
from anytile.npu._target import Target

Value: TypeAlias = Pointer | int | None
Launcher: TypeAlias = Callable[[Sequence[Value], bool], Report | None]
"""Takes every argument of the sequence, with None for an unused one, and whether to profile."""

Candidates: TypeAlias = Mapping[str, Sequence[Unit]]
"""For each function of a design, the units that may define it, the likeliest first."""


class Runtime(Protocol):
    def load(self, design: Design, sources: Mapping[str, str], candidates: Candidates) -> Launcher: ...

    def close(self) -> None: ...


def check_runnable(design: Design, device: Target) -> None:
    target = design.target
    if not target.is_npu or target.arch is not device.arch:
        remedy = f'open "npu:{target.name}"' if target.is_npu else f"build it for {device.name}"
        raise CompileError(f"the design is for {target.name}, and the device is {device.name}; {remedy}")
    if (width := 1 + max((tile.place[0] for tile in design.tiles), default=0)) > device.columns:
        raise ResourceError(
            f"the design takes {width} columns, and {device.name} has {device.columns}; "
            f'open "npu:{target.name}"'
        )
    if design.sequence is None:
        raise CompileError("the design has no runtime sequence, so a launch would do nothing")


def called_by(core: Core) -> list[str]:
    return list(
        dict.fromkeys(op.callee.root_reference.data for op in core.ops if isinstance(op, func.CallOp))
    )


def argument_sizes(arguments: Sequence[Argument], values: Sequence[Value]) -> list[int]:
    """The bytes that the sequence may reach in each argument. Those that it declares must be there."""
    if len(values) != len(arguments):
        raise CompileError(f"the sequence takes {len(arguments)} arguments, but the kernel has {len(values)}")
    sizes = [0 if each.shape is None else ArrayType(each.shape, each.dtype).nbytes for each in arguments]
    for position, (value, size) in enumerate(zip(values, sizes, strict=True), 1):
        if isinstance(value, Pointer) and value.buffer.memory.nbytes - value.offset < size:
            raise CompileError(
                f"argument {position} of the sequence has {size:,} bytes, and its array has fewer"
            )
    return [
        max(size, min(value.buffer.nbytes, value.buffer.memory.nbytes - value.offset))
        if argument.may_be_longer and isinstance(value, Pointer)
        else size
        for argument, value, size in zip(arguments, values, sizes, strict=True)
    ]
