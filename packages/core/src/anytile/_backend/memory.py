"""The bytes behind a buffer: the process's own, or shared with a worker process."""

import mmap
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from anytile._backend import arena

ALIGNMENT = 64  # a cache line, and what JAX needs to share memory


@dataclass(frozen=True, slots=True, eq=False)
class Memory:
    """A run of bytes, alive for as long as this object or any view of `bytes` is."""

    bytes: NDArray[np.uint8]
    address: int

    @property
    def nbytes(self) -> int:
        return self.bytes.size

    @classmethod
    def of(cls, data: NDArray[np.uint8]) -> "Memory":
        return Memory(data, data.__array_interface__["data"][0])

    def read_only(self) -> Self:
        """The same bytes. A worker maps these so that a write is a fault, which keeps inputs intact."""
        return self


@dataclass(frozen=True, slots=True, eq=False)
class SharedMemory(Memory):
    """Put one anywhere in the arguments of `Worker.call`: it arrives as a `Memory` of the same bytes."""

    region: arena.Region
    writable: bool = True

    def read_only(self) -> Self:
        return type(self)(self.bytes, self.address, self.region, writable=False)


def private_memory(nbytes: int) -> Memory:
    whole = Memory.of(np.empty(nbytes + ALIGNMENT, np.uint8))
    start = -whole.address % ALIGNMENT
    return Memory(whole.bytes[start : start + nbytes], whole.address + start)


def shared_memory(nbytes: int) -> SharedMemory:
    """At least `nbytes`, in whole pages, with unspecified contents."""
    data, region = arena.allocate(max(1, -(-nbytes // mmap.PAGESIZE)) * mmap.PAGESIZE)
    return SharedMemory(data, region.address, region)
