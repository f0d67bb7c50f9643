"""What the three ways of programming an FPGA have in common."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from anytile import CompileError, Tile
from anytile.backend import BlockKernel, Launch, Launcher, Signature, Target
from anytile.backend.ir import Function, Geometry, Group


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

    def launch(self, function: Function, group: Group, native: str | None, options: Any) -> Launch | None:
        """None if it is to be tiled for `block_target`."""

    def generate_blocks(self, kernel: BlockKernel, geometry: Geometry, options: Any) -> Mapping[str, str]: ...

    def load_blocks(self, sources: Mapping[str, str], signature: Signature, options: Any) -> Launcher: ...

    def exported_driver(self) -> Mapping[str, str]: ...

    def release(self) -> None: ...


def no_blocks(name: str) -> CompileError:
    return CompileError(
        f"cannot compile {name} as RTL, which is built from maps, row reductions and matmuls alone; "
        "open 'fpga:u250' or 'fpga:arria10'"
    )
