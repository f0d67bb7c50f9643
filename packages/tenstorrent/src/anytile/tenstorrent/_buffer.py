"""Buffers in a chip's memory. Between launches their bytes are the host's."""

from __future__ import annotations

import dataclasses
import functools
import threading
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from anytile.backend import HostBuffer, count_host_bytes
from anytile.backend.dtypes import Array, DType
from anytile.tenstorrent._addresses import Address
from anytile.tenstorrent._layout import Tiling
from anytile.tenstorrent._native import are_tiles_of
from anytile.tenstorrent._pages import Memory, Pages
from anytile.tenstorrent._program import TILE_SIDE
from anytile.tenstorrent._runtime import Region

if TYPE_CHECKING:
    from anytile.backend import BaseDevice
    from anytile.tenstorrent._models import Model
    from anytile.tenstorrent.metal import Program

_POISON = 0xFF
_UNWRITTEN = "unwritten"  # a finding, which any write clears
_MAX_POISONED_BYTES = 256 << 20  # pages that nothing has touched cost the host no memory


class TenstorrentBuffer(HostBuffer):
    """An `anytile.Buffer` with what a Metalium kernel needs to find it."""

    __slots__ = ("_extent", "_model", "_options", "_pages", "_region", "_tiling", "row_major")

    def __init__(
        self,
        device: BaseDevice,
        shape: tuple[int, ...],
        dtype: DType,
        region: Region,
        tiling: Tiling | None,
        model: Model,
    ) -> None:
        super().__init__(device, shape, dtype, region.storage)
        self.row_major = tiling is None
        self._region, self._tiling, self._model = region, tiling, model
        self._pages = Pages(region.pages, region.page_size, region.memory, region.sharding)
        self._extent = range(region.address, region.address + self._pages.bytes_in_a_bank(model))
        self._options: dict[str, Any] = {}
        """Those that it was made with."""

    @property
    def address(self) -> int:
        """Where it starts, in every bank. A program that is given it keeps the buffer alive."""
        return Address(self)

    @property
    def accessor_args(self) -> list[int]:
        """The compile-time arguments that `TensorAccessorArgs` decodes."""
        return self._pages.accessor_args(self._model)

    @property
    def page_size(self) -> int:
        return self._region.page_size

    @property
    def pages(self) -> int:
        return self._region.pages

    def _poison(self) -> None:
        self._region.data[:_MAX_POISONED_BYTES].fill(_POISON)
        self.written()
        if self.storage:
            self.storage.findings[_UNWRITTEN] = True

    def _region_now(self) -> Region:
        if self.storage and _UNWRITTEN in self.storage.findings:
            return dataclasses.replace(self._region, is_unwritten=True)
        return self._region

    def store(self, array: Array) -> None:
        if self._tiling is None:
            super().store(array)
        else:
            self._tiling.tilize(np.asarray(array, self.dtype), self._tiles(self._tiling))
            self.written()
            count_host_bytes(self.nbytes)

    def holds(self, array: Array) -> bool:
        is_whole = array.ndim == 2 and not any(size % TILE_SIDE for size in array.shape)
        if self._tiling == Tiling() and is_whole and array.flags.c_contiguous and array.itemsize == 2:
            return are_tiles_of(self.memory.address, array.ctypes.data, *array.shape)
        return super().holds(array)

    def numpy(self) -> Array:
        if self._tiling is None:
            return super().numpy()
        return self._tiling.untilize(self._tiles(self._tiling), self.shape, self.dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(self.device.buffer, **self._options), (self.numpy(),)

    def _tiles(self, tiling: Tiling) -> Array:
        return self.memory.bytes[: tiling.count(self.shape) * tiling.tile_bytes(self.dtype)]


class LiveBuffers:
    """A device's, for threads to share."""

    def __init__(self) -> None:
        self._buffers = {memory: weakref.WeakSet[TenstorrentBuffer]() for memory in ("dram", "l1")}
        self._lock = threading.Lock()

    def add(self, buffer: TenstorrentBuffer) -> None:
        with self._lock:
            self._buffers[buffer._region.memory].add(buffer)

    def has_any(self, memory: Memory) -> bool:
        return bool(self._buffers[memory])

    def of(self, *memories: Memory) -> list[TenstorrentBuffer]:
        with self._lock:
            return [buffer for memory in memories for buffer in self._buffers[memory]]


def check_backing(program: Program, buffers: Sequence[TenstorrentBuffer]) -> None:
    """A program may have come from another device, or from a pickle."""
    for spec in program._circular_buffers:
        if spec.address is not None and not any(
            each._region.memory == "l1"
            and each._extent.start <= spec.address <= each._extent.stop - spec.size
            for each in buffers
        ):
            raise ValueError(
                f"circular_buffer: cb{spec.indices[0]} lies on a buffer that this device does not have; make "
                f"the program again, with on= a buffer of this device ({spec.origin})"
            )
