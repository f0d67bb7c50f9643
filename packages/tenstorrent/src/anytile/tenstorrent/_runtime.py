"""What the device needs of a runtime, be it the simulator or Tenstorrent's own stack."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from anytile.tenstorrent._pages import Memory as Memory
from anytile.tenstorrent._pages import Sharding

if TYPE_CHECKING:
    from anytile import Report
    from anytile.backend import Storage
    from anytile.backend.sim import Memory as HostMemory
    from anytile.tenstorrent._allocator import Allocator
    from anytile.tenstorrent._models import Model
    from anytile.tenstorrent.metal import Program

_serials = itertools.count(1)


@dataclass(frozen=True)
class Region:
    """An array at an address of device memory."""

    address: int
    page_size: int
    memory: Memory
    storage: HostMemory
    nbytes: int
    writable: bool = True
    sharding: Sharding | None = None
    serial: int = field(default_factory=_serials.__next__)
    """Tells it from an earlier one at its address."""
    is_unwritten: bool = False
    """Whether nothing has written it since it was allocated."""

    @property
    def data(self) -> NDArray[np.uint8]:
        """Page after page. The last may be short: the rest of it reads as zero and keeps nothing."""
        return self.storage.bytes[: self.nbytes]

    @property
    def pages(self) -> int:
        return -(-self.nbytes // self.page_size)


class RawRegion(NamedTuple):
    """A buffer of a host that lays its pages out itself, in a file that has each bank's whole memory."""

    memory: Memory
    address: int
    end: int
    nbytes: int
    """In all the banks, without padding."""
    file: str
    first_bank: int
    """Where in the file that starts."""
    bank_pitch: int


class Runtime(Protocol):
    model: Model
    allocators: Mapping[Memory, Allocator]

    def allocate(self, pages: int, page_size: int, memory: Memory) -> int:
        """Return an address for interleaved pages, the same in every bank. Raises `ResourceError`."""

    def free(self, address: int, memory: Memory) -> None:
        """A finalizer may call this, on any thread and after `close`."""

    def run(self, program: Program, regions: Sequence[Region], *, profile: bool = False) -> Report | None:
        """Run to the end, with each region's data at its address, and leave the results in that data."""

    def run_on(
        self,
        program: Program,
        buffers: Mapping[Storage, Region],
        common_args: Callable[[Mapping[Storage, int]], tuple[int, ...]],
        *,
        profile: bool,
    ) -> Report | None:
        """`run`, for a program that never changes, and whose `common_args` say where its buffers are."""

    def close(self) -> None: ...
