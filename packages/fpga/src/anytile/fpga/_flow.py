"""What the three ways of programming an FPGA have in common."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from anytile._backend.launches import Pointer
from anytile._errors import ResourceError
from anytile._ir.function import Function
from anytile._passes.group import Group
from anytile._protocols import Tile
from anytile._report import Report
from anytile.fpga._circuit import Wiring

MAX_DEPTH = 1 << 20

Run: TypeAlias = Callable[[Sequence[Pointer | float], Sequence[Pointer], bool], Report | None]
"""`run(inputs, results, profile)` takes something for each of a circuit's ports."""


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


def check_count(option: str, value: object, limit: int) -> int:
    """Check an option such as `lanes`, which is a whole number from 1 to `limit`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"kernel: {option} must be a whole number, not {value!r}")
    if int(value) < 1:
        raise ValueError(f"kernel: {option} must be at least 1, not {value}")
    if int(value) > limit:
        raise ResourceError(f"kernel: {option} may be at most {limit:,}, not {value}; choose fewer")
    return int(value)


def check_depths(depths: object) -> dict[str, int]:
    """Check the `depths` option, which overrides the depths that were worked out for FIFOs."""
    if depths is None:
        return {}
    if not isinstance(depths, Mapping):
        raise TypeError(f"kernel: depths must map FIFO names to depths, not be {depths!r}")
    return {str(name): check_count(f"depths[{name!r}]", depth, MAX_DEPTH) for name, depth in depths.items()}
