"""What the three ways of programming an FPGA have in common."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from anytile import CompileError, Tile
from anytile.backend import BlockKernel, Launcher, Signature, Target
from anytile.backend.ir import Function, Geometry, Group
from anytile.fpga._codegen.circuit import Run, Wiring


class Flow(Protocol):
    """The methods are those of `BaseDevice`. Options are keyword-only parameters, here and in `__init__`."""

    word: int
    """The bytes that a memory port moves at a time."""
    block_target: Target | None
    """None if it takes no block kernels."""

    @property
    def tiles(self) -> Sequence[Tile]: ...

    @property
    def capacity(self) -> int:
        """The bytes that the device has for buffers."""

    def kernel_options(self) -> Any: ...

    def wire(self, function: Function, group: Group, native: str | None) -> Wiring: ...

    def generate(self, wiring: Wiring, options: Any) -> Mapping[str, str]: ...

    def load(self, sources: Mapping[str, str], wiring: Wiring, options: Any) -> Run: ...

    def generate_blocks(self, kernel: BlockKernel, geometry: Geometry, options: Any) -> Mapping[str, str]: ...

    def load_blocks(self, sources: Mapping[str, str], signature: Signature, options: Any) -> Launcher: ...

    def exported_driver(self) -> Mapping[str, str]: ...

    def for_driver(self, wiring: Wiring, options: Any) -> Mapping[str, Any]:
        """What that driver needs to know of one launch."""

    def release(self) -> None: ...


def no_blocks(name: str) -> CompileError:
    return CompileError(
        f"cannot compile {name} as RTL, which is built from maps, row reductions and matmuls alone; "
        "open 'fpga:u250' or 'fpga:arria10'"
    )
