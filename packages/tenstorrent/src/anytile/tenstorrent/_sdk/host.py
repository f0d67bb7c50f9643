"""What a C++ host asks of the device. Its programs become `metal.Program`s, and its buffers the device's."""

import dataclasses
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import anytile as at
from anytile.backend.dtypes import Array
from anytile.tenstorrent._buffer import TenstorrentBuffer
from anytile.tenstorrent._device import TenstorrentDevice
from anytile.tenstorrent._models import Core
from anytile.tenstorrent._pages import Memory, Pages, Sharding
from anytile.tenstorrent._program import format_of_code, origin
from anytile.tenstorrent._sdk.spelling import show
from anytile.tenstorrent.metal import Program

_ARCHITECTURES = {"wormhole": 2, "blackhole": 3}
_Parts = Sequence[tuple[list[list[int]], str, Any]]
"""Each has its cores, its `file:line` and the rest."""


class Host:
    def __init__(
        self, name: str, timeout: float, schedule_seed: int | None, checks_all: bool, profile: bool
    ) -> None:
        check = "all" if checks_all else "default"
        device = at.device(name, timeout=timeout, check=check, schedule_seed=schedule_seed)
        assert isinstance(device, TenstorrentDevice)
        self._device, self._model, self._profile = device, device._model, profile
        self._buffers: dict[tuple[Memory, int], TenstorrentBuffer] = {}

    def open(self) -> Array:
        model = self._model
        return _numbers(
            _ARCHITECTURES[model.name],
            *model.grid,
            *(model.alignment("dram"), model.banks("dram"), model.dram_base, model.dram_bank_size),
            *(model.alignment("l1"), model.banks("l1"), model.l1_base, model.l1_size),
            *(each for core in model.cores for each in model.noc_coords(core)),
        )

    def allocate(
        self, memory: Memory, count: int, size: int, shards: Any, upward: int | None, address: int | None
    ) -> Array:
        pages = Pages(count, size, memory, shards and _sharding(count, *shards))
        where = {"upward": None if upward is None else bool(upward), "address": address}
        buffer = self._device._allocate((count * size,), np.dtype(np.uint8), None, pages, **where)
        buffer._poison()
        self._buffers[memory, buffer._extent.start] = buffer
        return _numbers(buffer._extent.start, len(buffer._extent), *buffer.accessor_args)

    def free(self, memory: Memory, address: int) -> None:
        del self._buffers[memory, address]

    def write(self, memory: Memory, address: int, data: bytes = b"") -> None:
        self.read(memory, address)[: len(data)] = np.frombuffer(data, np.uint8)
        self._buffers[memory, address].written()

    def read(self, memory: Memory, address: int) -> Array:
        return self._buffers[memory, address]._region.data

    def run(self, circular_buffers: _Parts, semaphores: _Parts, kernels: _Parts) -> None:
        program = Program()
        for cores, fields in _placed(circular_buffers):
            self._add_circular_buffer(program, cores, **fields)
        for cores, initial in _placed(semaphores):
            program.semaphore(cores, initial)
        for cores, fields in _placed(kernels):
            _add_kernel(program, cores, **fields)
        folders = _metalium_folders(self._model.name)
        program._kernels = [dataclasses.replace(each, metalium_dirs=folders) for each in program._kernels]
        if report := self._device._launch(program, self._profile):
            show(report, program)

    def _add_circular_buffer(
        self, program: Program, cores: list[Core], size: int, indices: Any, address: int | None, offset: int
    ) -> None:
        if not indices or size % indices[0][2]:
            raise ValueError(f"a circular buffer needs an index, and a size in whole pages ({origin.get()})")
        if address is not None and ("l1", address) not in self._buffers:
            raise ValueError(
                f"cb{indices[0][0]} lies on a buffer that has been freed; keep that alive ({origin.get()})"
            )
        program.circular_buffer(
            cores,
            tuple(index for index, *_ in indices),
            pages=size // indices[0][2],
            dtype={index: format_of_code(code) for index, code, _, _ in indices},
            page_size={index: page_size for index, _, page_size, _ in indices},
            tile={index: tile for index, _, _, tile in indices},
            on=None if address is None else self._buffers["l1", address],
            offset=offset,
        )


def _add_kernel(
    program: Program, cores: list[Core], path: str | None, source: str, options: Any, args: Any, **rest: Any
) -> None:
    add: Any = (
        program.compute if "noc" not in options else program.writer if options["noc"] else program.reader
    )
    add(
        cores=cores,
        kernel=source if path is None else Path(path),
        args={(x, y): words for x, y, words in args},
        **rest | {"defines": dict(rest["defines"]), "named_args": dict(sorted(rest["named_args"]))},
        **options,
    )


def _metalium_folders(model: str) -> tuple[Path, ...]:
    """Those that Metalium would search, if the host names a checkout of it or runs in one."""
    root = Path(os.environ.get("TT_METAL_RUNTIME_ROOT") or os.environ.get("TT_METAL_HOME", "")).absolute()
    architecture = "wormhole_b0" if model == "wormhole" else model
    inside = ("", "/hw/inc", "/api", "/hostdevcommon/api", f"/hw/ckernels/{architecture}/metal/llk_api")
    folders = [root / f"tt_metal{each}" for each in inside]
    return (root, *folders) if folders[1].is_dir() else ()


def _placed(parts: _Parts) -> Iterator[tuple[list[Core], Any]]:
    """Those that have cores: a host that splits its work often has a group with none."""
    for cores, line, rest in parts:
        origin.set(line)
        if cores:
            yield [(x, y) for x, y in cores], rest


def _sharding(count: int, cores: list[list[int]], shape: list[int], shard: list[int]) -> Sharding:
    if not cores or not 0 < len(shard) <= len(shape) or 0 in shard or math.prod(shape) < count:
        raise ValueError(
            f"buffer: cannot put {count} pages, as an array of {shape}, in shards of {shard} pages on "
            f"{len(cores)} cores; a shard is whole pages, and the array holds them all"
        )
    return Sharding(
        tuple((x, y) for x, y in cores), tuple(shape), (1,) * (len(shape) - len(shard)) + tuple(shard)
    )


def _numbers(*numbers: int) -> Array:
    return np.array(numbers, np.uint32)
