"""Launches generated kernels on a call's buffers, where they lie."""

from __future__ import annotations

import functools
import json
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from anytile import CompileError, Report, ResourceError
from anytile.backend import Arguments, HostBuffer, Pointer, Storage, count_host_bytes
from anytile.backend.build import cached_folder, write_sources
from anytile.backend.dtypes import FLOAT32
from anytile.backend.ir import Geometry
from anytile.tenstorrent._buffer import LiveBuffers, TenstorrentBuffer
from anytile.tenstorrent._codegen import Options, generate, magnitudes_kernel
from anytile.tenstorrent._includes import with_headers
from anytile.tenstorrent._layout import Tiling
from anytile.tenstorrent._native import largest_magnitude
from anytile.tenstorrent._placement import misfit
from anytile.tenstorrent._program import TILE_SIDE
from anytile.tenstorrent._runtime import Region, Runtime
from anytile.tenstorrent._vendor import binding
from anytile.tenstorrent.metal import Program

_WORTH_FETCHING = 4096  # bytes, which is what looking on the card brings back anyway
_MOST_FINDINGS = 64  # for one buffer


class Launcher:
    def __init__(self, sources: Mapping[str, str], name: str, runtime: Runtime, buffers: LiveBuffers) -> None:
        self._sources, self._name, self._runtime, self._buffers = sources, name, runtime, buffers
        try:
            self._launch = json.loads(sources["launch.json"])
        except ValueError as error:
            raise CompileError(
                f"{name}: launch.json is not JSON ({error}); have postprocess leave it as it is"
            ) from None
        self._written = [n for n, array in enumerate(self._launch["arrays"]) if array["is_written"]]
        self._binder = binding.Binder(self._launch)
        self._programs: dict[binding.Guards, Program] = {}

    def __call__(self, arguments: Arguments) -> Report | None:
        spans = arguments.geometry.spans
        arrays = [
            each if each.buffer.base.row_major or self._takes_tiles(n, each, spans[n]) else each.row_major()
            for n, each in enumerate(arguments.arrays)
        ]

        def part(n: int) -> slice:
            return slice(arrays[n].offset, arrays[n].offset + spans[n] * arrays[n].buffer.dtype.itemsize)

        def overlap(a: int, b: int) -> bool:
            is_shared = _storage(arrays[a]) is _storage(arrays[b])
            return is_shared and part(a).stop > part(b).start and part(b).stop > part(a).start

        return self._binder.run_guarded(
            arguments.scalars,
            lambda n: self._largest(arrays[n], spans[n]),
            functools.partial(self._run, arrays, arguments.scalars, arguments.profile),
            overlap,
            lambda n: _save(_storage(arrays[n]), part(n)),
        )

    def _largest(self, pointer: Pointer, span: int) -> float:
        storage = _storage(pointer)

        def look() -> float:
            if storage.newer_on and storage.memory.nbytes > _WORTH_FETCHING:
                return self._largest_on_card(pointer, span)
            storage.fetch()
            return largest_magnitude(pointer.address, span, pointer.buffer.dtype.itemsize)

        findings, key = {} if storage.is_lent else storage.findings, (pointer.offset, span)
        if (largest := findings.get(key)) is None:
            if len(findings) >= _MOST_FINDINGS:
                findings.clear()
            largest = findings[key] = look()
        return largest

    def _largest_on_card(self, pointer: Pointer, span: int) -> float:
        """It takes in a few neighbours, and cannot tell infinity from NaN, which can only cost time."""
        dtype, cores = pointer.buffer.dtype, tuple(map(tuple, self._launch["kernels"][0]["cores"]))
        before = pointer.offset // dtype.itemsize % TILE_SIDE
        rows = -(-(before + span) // TILE_SIDE)
        programs = min(len(cores), pages := -(-rows // TILE_SIDE))
        geometry = Geometry((programs,), {"rows": rows, "share": -(-pages // programs)}, (), span)
        sources = generate(magnitudes_kernel(dtype), geometry, Options(cores))
        found = pointer.buffer.device.allocate((programs,), FLOAT32)
        arrays = pointer._replace(offset=pointer.offset - before * dtype.itemsize), Pointer(found, 0)
        Launcher(sources, self._name, self._runtime, self._buffers)._run(
            arrays, [*geometry.indices.values()], False, binding.Guards(False, False)
        )
        return largest if math.isfinite(largest := float(found.numpy().max())) else math.nan

    def _takes_tiles(self, number: int, pointer: Pointer, span: int) -> bool:
        """Whether it is a whole operand of a single product, and has no padding in the tile layout."""
        array, buffer = self._launch["arrays"][number], pointer.buffer
        return (
            "row_stride" in array
            and isinstance(buffer.base, TenstorrentBuffer)
            and buffer.base._tiling == Tiling()
            and math.prod(self._launch["grid"][:-2]) == 1
            and buffer.shape[1:] == (array["row_stride"],)
            and span == buffer.size < 2**32
            and not any(size % TILE_SIDE for size in buffer.shape)
        )

    def _run(
        self, arrays: Sequence[Pointer], scalars: Sequence[float], profile: bool, guards: binding.Guards
    ) -> Report | None:
        if guards.not_finite:  # the reader widens rows, and not tiles
            arrays = [each.row_major() for each in arrays]
        program = self._program(guards)
        if self._buffers.has_any("l1"):
            self._check_l1(program)
        storages, buffers = [*map(_storage, arrays)], [each.buffer.base for each in arrays]
        written = {storages[n] for n in self._written}
        regions, borrowed = dict[Storage, Region](), list[int]()

        def common_args(addresses: Mapping[Storage, int]) -> tuple[int, ...]:
            places = [
                (addresses[storage], each.offset) for storage, each in zip(storages, arrays, strict=True)
            ]
            in_tiles = [n for n, each in enumerate(buffers) if not each.row_major]
            return self._binder.common_args(guards, places, scalars, in_tiles)

        try:
            for storage, buffer in zip(storages, buffers, strict=True):
                if storage not in regions:
                    regions[storage] = self._place(buffer, storage in written, borrowed)
            return self._runtime.run_on(program, regions, common_args, profile=profile)
        finally:
            for address in borrowed:
                self._runtime.free(address, "dram")
            for storage in written:
                storage.written(by_launch=True)
                storage.findings = {}

    def _program(self, guards: binding.Guards) -> Program:
        if guards not in self._programs:
            described, program = binding.program(self._launch, guards), Program()
            for each in described["circular_buffers"]:
                program.circular_buffer(
                    each["cores"], each["indices"], pages=each["pages"], dtype=np.dtype(each["dtype"])
                )
            for each in described["semaphores"]:
                program.semaphore(each["cores"])
            roles: Any = program.reader, program.writer, program.compute
            for add, kernel in zip(roles, described["kernels"], strict=True):
                file = _as_file(kernel["file"], self._sources)
                args = dict(zip(map(tuple, kernel["cores"]), kernel["args"], strict=True))
                add(
                    file,
                    args.keys(),
                    args=args,
                    compile_args=kernel["compile_args"],
                    **kernel.get("compute", {}),
                )
            program._held.clear()  # its numbers are no addresses
            self._check_l1(program)
            self._programs[guards] = program
        return self._programs[guards]

    def _check_l1(self, program: Program) -> None:
        resident = [buffer._region for buffer in self._buffers.of("l1")]
        if reason := misfit(program._circular_buffers, self._runtime.model, resident):
            remedy = (
                "drop L1 buffers, or keep them in DRAM"
                if resident
                else "split it into kernels that pass a Buffer"
            )
            raise ResourceError(f"{self._name}: {reason}; {remedy}")

    def _place(self, buffer: HostBuffer, is_written: bool, borrowed: list[int]) -> Region:
        """Where it lies, if the kernels can take it so. If not, DRAM that is `borrowed` for this launch."""
        assert isinstance(buffer, TenstorrentBuffer)
        own, page_size = buffer._region, binding.PAGE_ELEMENTS * buffer.dtype.itemsize
        address, nbytes = own.address, buffer.nbytes
        if (own.memory, own.page_size, own.sharding) != ("dram", page_size, None):
            borrowed.append(address := self._runtime.allocate(-(-nbytes // page_size), page_size, "dram"))
            count_host_bytes(nbytes)
        return Region(address, page_size, "dram", buffer.memory, nbytes, is_written)


def _storage(pointer: Pointer) -> Storage:
    assert pointer.buffer.storage
    return pointer.buffer.storage


def _save(storage: Storage, part: slice) -> Callable[[], None]:
    storage.fetch()
    saved = storage.memory.bytes[part].copy()
    count_host_bytes(saved.nbytes)

    def restore() -> None:
        storage.fetch()
        storage.memory.bytes[part] = saved
        storage.written()
        count_host_bytes(saved.nbytes)

    return restore


def _as_file(kernel: str, sources: Mapping[str, str]) -> Path:
    """Save a kernel beside its headers and nothing else, so that functions share a compiled reader."""
    texts = with_headers(kernel, sources.get)
    write = functools.partial(write_sources, texts)
    return cached_folder(["tenstorrent", texts], write, doing=f"preparing {kernel}") / kernel
