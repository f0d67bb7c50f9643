"""What the three ways of programming an FPGA have in common."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from anytile import Tile
from anytile.backend.ir import Function, Group
from anytile.fpga._codegen.circuit import Run, Wiring


class Flow(Protocol):
    """The methods are those of `BaseDevice`. Options are keyword-only parameters, here and in `__init__`."""

    word: int
    """The bytes that a memory port moves at a time."""

    @property
    def tiles(self) -> Sequence[Tile]: ...

    @property
    def capacity(self) -> int:
        """The bytes that the device has for buffers."""

    def kernel_options(self) -> Any: ...

    def wire(self, function: Function, group: Group, native: str | None) -> Wiring: ...

    def generate(self, wiring: Wiring, options: Any) -> Mapping[str, str]: ...

    def load(self, sources: Mapping[str, str], wiring: Wiring, options: Any) -> Run: ...

    def exported_driver(self) -> Mapping[str, str]: ...

    def for_driver(self, wiring: Wiring, options: Any) -> Mapping[str, Any]:
        """What that driver needs to know of one launch."""

    def release(self) -> None: ...
