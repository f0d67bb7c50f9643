"""The other side of card.cpp: turns what a real ttnn has written to its cores into a program, and runs that.

The addresses and layouts here are those of ttnn 0.81's firmware for a Wormhole.
"""

import dataclasses
import functools
import mmap
import os
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from anytile import DeviceUnavailable
from anytile.backend.dtypes import Array
from anytile.tenstorrent._models import L1_ALIGNMENT, WORMHOLE, Core
from anytile.tenstorrent._pages import Memory
from anytile.tenstorrent._program import CircularBufferSpec, PageLayout, SemaphoreSpec
from anytile.tenstorrent._runtime import RawRegion
from anytile.tenstorrent._sdk.allocations import Allocations
from anytile.tenstorrent._sdk.builds import Build, read_build
from anytile.tenstorrent._sdk.spelling import show
from anytile.tenstorrent._simulator import Simulator
from anytile.tenstorrent._simulator.compiler import compile_kernels
from anytile.tenstorrent.metal import Program

# As soc_descriptor.yaml has it. A channel has two banks, and answers at three places.
_MODEL = dataclasses.replace(WORMHOLE, worker_y=(1, 2, 3, 4, 5, 7, 8, 9, 10, 11), translated_origin=None)
_CHANNELS = (
    (0, (0, 1, 11)),
    (0, (5, 6, 7)),
    (5, (0, 1, 11)),
    (5, (2, 9, 10)),
    (5, (3, 4, 8)),
    (5, (5, 6, 7)),
)

_LAUNCH_MESSAGE, _GO_SIGNAL, _L1_BANK_TABLE = 32, 1187, 53_648
_PROCESSORS = (0, 1, None)  # the first three of a core's five; None is the compute kernel
_WORD = 4


class _Message(NamedTuple):
    """A core's launch message. Its offsets have been made addresses."""

    semaphores: int
    circular_buffers: int
    circular_buffer_mask: int
    kernels: dict[int | None, tuple[int, int, int]]
    """For each processor that has one: its code, its arguments and its common arguments."""

    @classmethod
    def read(cls, l1: memoryview) -> "_Message":
        base, semaphores, buffers, *rest = struct.unpack_from(
            "<I12xH6xH2x10H4x5I24xQ8xI", l1, _LAUNCH_MESSAGE
        )
        arguments, code, (mask, enabled) = rest[:10], rest[10:15], rest[15:]
        kernels = {
            processor: (base + code[n], base + arguments[2 * n], base + arguments[2 * n + 1])
            for n, processor in enumerate(_PROCESSORS)
            if enabled >> n & 1
        }
        return cls(base + semaphores, base + buffers, mask, kernels)


class Card:
    def __init__(
        self, name: str, timeout: float, schedule_seed: int | None, checks_all: bool, profile: bool
    ) -> None:
        if name != f"tenstorrent:{_MODEL.name}":
            raise DeviceUnavailable(
                f"ttnn runs only on the simulated Wormhole, not on {name}; use tenstorrent:wormhole"
            )
        self._simulator = Simulator(_MODEL, timeout, schedule_seed, checks_all)
        self._profile = profile
        self._allocations = Allocations()
        self._builds: dict[bytes, Build] = {}
        self._libraries: dict[bytes, list[Path]] = {}

    def open_card(self, file: str, l1_pitch: int, bank_pitch: int) -> Array:
        """The file has each core's L1, and then each DRAM bank."""
        self._file, self._pitches = file, {"l1": l1_pitch, "dram": bank_pitch}
        workers = [(*_MODEL.physical_coords(core), number) for number, core in enumerate(_MODEL.cores)]
        channels = [(x, y, 2 * number) for number, (x, rows) in enumerate(_CHANNELS) for y in rows]
        facts = [_GO_SIGNAL, _MODEL.l1_base, len(workers), _MODEL.dram_banks]
        return np.array([*facts, *np.ravel(workers + channels)], np.uint32)

    def begin_launch(self) -> None:
        """The host may free a program's buffers before it waits for that program."""
        self._allocations.update()
        self._buffers = [*self._regions("dram"), *self._regions("l1")]

    def launch(self, started: Sequence[tuple[int, Sequence[tuple[int, int]]]]) -> None:
        """Each core comes with the address and the length of the host's writes to it."""
        regions = self._buffers
        kernels: dict[tuple[bytes, tuple[int, ...]], dict[Core, tuple[int, ...]]] = defaultdict(dict)
        buffers: dict[CircularBufferSpec, list[Core]] = defaultdict(list)
        semaphores: dict[tuple[int, int], list[Core]] = defaultdict(list)
        for number, writes in sorted(started):
            core, l1, lengths = _MODEL.cores[number], self._l1[number], dict(writes)
            message = _Message.read(l1)
            for processor, (code, own, common) in message.kernels.items():
                build = self._build_at(l1, code, processor)
                kernels[build, _words(l1, common, lengths)][core] = _words(l1, own, lengths)
            if message.kernels:
                self._revive_moved_buffers(l1, message, regions)
                for spec in _circular_buffers(l1, message, self._builds[build], regions):
                    buffers[spec].append(core)
            for id, address in enumerate(range(message.semaphores, message.circular_buffers, L1_ALIGNMENT)):
                if address in lengths:
                    semaphores[id, _words(l1, address, lengths)[0]].append(core)
        if not kernels:
            return

        program = Program()
        program._circular_buffers = [
            dataclasses.replace(spec, cores=tuple(cores)) for spec, cores in buffers.items()
        ]
        program._semaphores = [SemaphoreSpec(tuple(cores), *key, "ttnn") for key, cores in semaphores.items()]
        for (build, shared), args in kernels.items():
            program._kernels.append(
                dataclasses.replace(
                    self._builds[build].kernel, cores=tuple(args), args=args, common_args=shared
                )
            )
            for argument, size in self._builds[build].scratchpads:
                regions.append(self._region("l1", shared[argument], shared[argument] + size, size))
        self._run(program, [build for build, _ in kernels], regions)

    def _revive_moved_buffers(self, l1: memoryview, message: _Message, regions: list[RawRegion]) -> None:
        """ttnn frees a sharded buffer before it moves it, so that the new one may overlap the old."""
        for _, address, size, _, _ in _declared(l1, message):
            if address not in self._allocations.just_freed:
                continue
            met = [r for r in regions if r.memory == "l1" and r.address < address + size and address < r.end]
            start = min([address, *(each.address for each in met)])
            end = max([address + size, *(each.end for each in met)])
            if [(each.address, each.end) for each in met] != [(start, end)]:
                regions[:] = [each for each in regions if each not in met]
                regions.append(self._region("l1", start, end, size + sum(each.nbytes for each in met)))

    def _run(self, program: Program, builds: list[bytes], regions: list[RawRegion]) -> None:
        if not self._simulator.model.l1_banks:
            banks = self._l1_banks(self._builds[builds[0]].l1_banks)
            self._simulator.model = dataclasses.replace(_MODEL, l1_banks=banks)
        if any(build not in self._libraries for build in builds):
            self._libraries |= zip(builds, compile_kernels(program, self._simulator.model), strict=True)
        libraries = [self._libraries[build] for build in builds]
        if report := self._simulator.run_built(program, libraries, regions, profile=self._profile):
            show(report, program)

    @functools.cached_property
    def _l1(self) -> list[memoryview]:
        pitch = self._pitches["l1"]
        with Path(self._file).open("rb") as file:
            whole = memoryview(mmap.mmap(file.fileno(), len(_MODEL.cores) * pitch, access=mmap.ACCESS_READ))
        return [whole[start : start + pitch] for start in range(0, len(whole), pitch)]

    def _build_at(self, l1: memoryview, code: int, processor: int | None) -> bytes:
        folder = bytes(l1[code : code + 1024]).partition(b"\0")[0]
        if folder not in self._builds:
            if not folder.startswith(b"/") or not Path(os.fsdecode(folder)).is_dir():
                raise DeviceUnavailable(
                    "cannot read the program that ttnn has launched; the simulator needs ttnn 0.81, with "
                    "PATH and the TT_METAL_ variables as `anytile sdk` sets them"
                )
            self._builds[folder] = read_build(Path(os.fsdecode(folder)), processor)
        return folder

    def _l1_banks(self, count: int) -> tuple[Core, ...]:
        """ttnn shuffles them, and leaves a table on each core."""
        cores = {_MODEL.physical_coords(core): core for core in _MODEL.cores}
        table = struct.unpack_from(f"<{count}H", self._l1[0], _L1_BANK_TABLE)
        return tuple(cores[entry >> 4 & 63, entry >> 10] for entry in table)

    def _regions(self, memory: Memory) -> Iterator[RawRegion]:
        """The log does not say how much of a bank a buffer takes, so each reaches to the next."""
        sizes = self._allocations.sizes(memory)
        top = _MODEL.dram_bank_size if memory == "dram" else _MODEL.l1_size
        for address, end in zip(sizes, [*sizes, top][1:], strict=True):
            yield self._region(memory, address, end, sizes[address])

    def _region(self, memory: Memory, address: int, end: int, size: int) -> RawRegion:
        first = len(_MODEL.cores) * self._pitches["l1"] if memory == "dram" else 0
        return RawRegion(memory, address, end, size, self._file, first, self._pitches[memory])


def _words(l1: memoryview, address: int, lengths: Mapping[int, int]) -> tuple[int, ...]:
    return struct.unpack_from(f"<{lengths.get(address, 0) // _WORD}I", l1, address)


def _declared(l1: memoryview, message: _Message) -> Iterator[tuple[int, int, int, int, int]]:
    """Each circular buffer's index, address, size, pages and page size."""
    for index in range(message.circular_buffer_mask.bit_length()):
        address, size, pages, page_size = struct.unpack_from(
            "<4I", l1, message.circular_buffers + 4 * _WORD * index
        )
        if message.circular_buffer_mask >> index & 1 and pages:
            yield index, address, size, pages, page_size


def _circular_buffers(
    l1: memoryview, message: _Message, build: Build, regions: Sequence[RawRegion]
) -> Iterator[CircularBufferSpec]:
    """With no cores."""
    shared: dict[tuple[int, int], dict[int, PageLayout]] = defaultdict(dict)
    for index, address, size, _, page_size in _declared(l1, message):
        shared[address, size][index] = PageLayout(page_size, *build.tiles(index))
    lowest_buffer = min((each.address for each in regions if each.memory == "l1"), default=_MODEL.l1_size)
    for (address, size), layouts in shared.items():
        (_, first), *others = layouts.items()
        yield CircularBufferSpec(
            (),
            tuple(layouts),
            size // first.size,
            first.size,
            first.format,
            build.kernel.origin,
            first.tile,
            tuple(others),
            address,
            address >= lowest_buffer,
        )
