"""One launch, as the worker process gets it."""

import functools
import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from anytile import CompileError, DeviceUnavailable, ResourceError
from anytile.backend.build import is_debugging
from anytile.backend.dtypes import Array
from anytile.backend.sim import Memory, run_engine
from anytile.tenstorrent import _native
from anytile.tenstorrent._models import Core, Model
from anytile.tenstorrent._runtime import RawRegion, Region


class CircularBuffer(NamedTuple):
    cores: Sequence[int]
    """Numbered row by row."""
    indices: Sequence[tuple[int, int, int, int, int]]
    """Each with its page size, its data format, and the rows and columns of its tiles."""
    address: int
    size: int
    on_buffer: bool


class Semaphore(NamedTuple):
    cores: Sequence[int]
    id: int
    initial: int


class Kernel(NamedTuple):
    actor: str
    libraries: Sequence[Path]
    """One, or one for each thread of a compute kernel."""
    cores: Sequence[int]
    args: Sequence[Sequence[int]]
    common_args: Sequence[int]
    compute: tuple[bool, bool, int, int, bool] | None
    """`fp32_dst`, `dst_full_sync`, a product's phases, a bit for each of `unpack_to_dst`, `precise_bfp8`."""


@dataclass(frozen=True)
class Launch:
    model: Model
    regions: Sequence[Region | RawRegion]
    circular_buffers: Sequence[CircularBuffer]
    semaphores: Sequence[Semaphore]
    kernels: Sequence[Kernel]
    timed: bool
    accesses_to_watch: int = 0
    """How many of them, from the first, are checked for races and for values that nothing wrote."""

    def __call__(self, common_args: Sequence[int] | None = None) -> _native.Chip:
        """Fill the engine. `common_args` replace every kernel's own."""
        model, (workers, l1_banks) = self.model, self._coordinates
        end = max((each.address + each.size for each in self.circular_buffers), default=0)
        try:
            chip = _native.Chip(
                workers,
                model.grid[0],
                model.dram_cores,
                l1_banks,
                model.dram_alignment,
                model.l1_size,
                max(end - _native.OVERFLOW_BASE, 0),
                self.accesses_to_watch,
            )
        except MemoryError:
            raise ResourceError(
                f"cannot simulate tenstorrent:{model.name}: the process has no address space left for the "
                "cores' L1; raise the limit that `ulimit -v` shows, or drop buffers"
            ) from None
        except RuntimeError as error:
            raise DeviceUnavailable(f"cannot simulate tenstorrent:{model.name} here: {error}") from None
        if self.timed:
            chip.add_network(model.noc, [model.physical_coords(core) for core in model.cores])
            if not is_debugging():
                _native.map_l1_on_demand()
        for buffer in self.circular_buffers:
            chip.add_circular_buffer(*buffer)
        for semaphore in self.semaphores:
            chip.add_semaphore(*semaphore)
        for each in self.regions:
            if isinstance(each, RawRegion):
                start = _mapped(each.file).ctypes.data + each.first_bank + each.address
                chip.add_raw_buffer(
                    each.memory == "dram", each.address, each.end, start, each.nbytes, each.bank_pitch
                )
                continue
            sharding = each.sharding
            chip.add_buffer(
                each.memory == "dram",
                each.address,
                each.page_size,
                each.storage.address,
                each.nbytes,
                each.writable,
                (sharding.banks(model, each.memory), sharding.shape, sharding.shard) if sharding else None,
                each.serial,
                each.is_unwritten,
            )
        for actor, libraries, cores, args, own, compute in self.kernels:
            try:
                chip.add_kernel(actor, libraries, cores, args, common_args or own, compute)
            except RuntimeError as error:
                raise CompileError(f"the {actor} kernel {_why_unloadable(str(error))}") from None
        return chip

    @functools.cached_property
    def _coordinates(self) -> tuple[list[Core], list[Core]]:
        model = self.model
        return [*map(model.noc_coords, model.cores)], [*map(model.noc_coords, model.l1_banks or model.cores)]


@dataclass
class Relaunch:
    """A launch that is made many times, on other buffers. Most of it is pickled and unpickled only once."""

    pickled: bytes
    """A `Launch` with no regions."""
    buffers: Sequence[tuple[int, int, Memory, int, bool]]
    """Interleaved in DRAM. Each has its address, page size, memory and size, and whether it is writable."""
    common_args: Sequence[int]

    def __call__(self) -> _native.Chip:
        chip = _unpickled(self.pickled)(self.common_args)
        for address, page_size, memory, nbytes, writable in self.buffers:
            chip.add_buffer(True, address, page_size, memory.address, nbytes, writable, None, 0, False)
        return chip

    def whole(self) -> Launch:
        launch: Launch = pickle.loads(self.pickled)
        return replace(
            launch,
            regions=[Region(x[0], x[1], "dram", *x[2:]) for x in self.buffers],
            kernels=[each._replace(common_args=self.common_args) for each in launch.kernels],
        )


@functools.lru_cache(256)
def _unpickled(pickled: bytes) -> Launch:
    return pickle.loads(pickled)  # type: ignore[no-any-return]


@functools.cache
def _mapped(file: str) -> Array:
    return np.memmap(file, mode="r+")


def joined_pages(launch: Launch, schedule_seed: int | None) -> list[list[bool]]:
    """Run, and say for each circular buffer index before which pages of its stream it may not wrap round."""
    chips = []

    def build() -> None:
        chips.append(launch())
        chips[0].joined_pages = [[]] * launch.model.circular_buffers

    run_engine(build, schedule_seed, False)
    return chips[0].joined_pages


def _why_unloadable(error: str) -> str:
    if not (match := re.search(r"undefined symbol: (?:_ZN?(\d+))?(\w+)", error)):
        return f"does not load: {error}"
    name = match[2][: int(match[1])] if match[1] else match[2]
    if name == "kernel_main":
        return "has no entry point; define `void kernel_main()`"
    return f"uses `{name}`, which is declared but not defined"
