"""Buffers in a chip's interleaved memory. Between launches their bytes are the host's."""

from __future__ import annotations

import functools
import math
import threading
import weakref
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from anytile.backend import HostBuffer, count_host_bytes
from anytile.backend.dtypes import Array, DType
from anytile.tenstorrent._addresses import Address
from anytile.tenstorrent._layout import padded_shape, round_up, tilize, untilize
from anytile.tenstorrent._runtime import Memory, Region

if TYPE_CHECKING:
    from anytile.backend import BaseDevice
    from anytile.tenstorrent._models import Model

Layout: TypeAlias = Literal["row_major", "tile"]

_DRAM_FLAG = 2


def stored_bytes(shape: tuple[int, ...], dtype: DType, layout: Layout) -> int:
    return math.prod(padded_shape(shape) if layout == "tile" else shape) * dtype.itemsize


class TenstorrentBuffer(HostBuffer):
    """An `anytile.Buffer` with what a Metalium kernel needs to find it."""

    __slots__ = ("_extent", "_region", "_stride", "row_major")

    def __init__(
        self,
        device: BaseDevice,
        shape: tuple[int, ...],
        dtype: DType,
        region: Region,
        layout: Layout,
        model: Model,
    ) -> None:
        super().__init__(device, shape, dtype, region.storage)
        self.row_major = layout == "row_major"
        self._region = region
        self._stride = round_up(region.page_size, model.alignment(region.memory))
        in_a_bank = -(-max(region.pages, 1) // model.banks(region.memory)) * self._stride
        self._extent = range(region.address, region.address + in_a_bank)

    @property
    def address(self) -> int:
        """Where it starts, in every bank. A program that is given it keeps the buffer alive."""
        return Address(self)

    @property
    def accessor_args(self) -> list[int]:
        """The compile-time arguments that `TensorAccessorArgs` decodes."""
        return [_DRAM_FLAG if self._region.memory == "dram" else 0, self._stride]

    @property
    def page_size(self) -> int:
        return self._region.page_size

    @property
    def pages(self) -> int:
        return self._region.pages

    def store(self, array: Array) -> None:
        if self.row_major:
            super().store(array)
        else:
            tilize(np.asarray(array, self.dtype), self._tiles())
            self.written()
            count_host_bytes(self.nbytes)

    def numpy(self) -> Array:
        if self.row_major:
            return super().numpy()
        array = np.empty(self.shape, self.dtype)
        untilize(self._tiles(), self.shape, array)
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        memory: Memory = self._region.memory
        layout = "row_major" if self.row_major else "tile"
        remake = functools.partial(self.device.buffer, layout=layout, memory=memory, page_size=self.page_size)
        return remake, (self.numpy(),)

    def _tiles(self) -> Array:
        return self.memory.bytes[: stored_bytes(self.shape, self.dtype, "tile")]


class LiveBuffers:
    """A device's, for threads to share."""

    def __init__(self) -> None:
        self._buffers = {memory: weakref.WeakSet[TenstorrentBuffer]() for memory in ("dram", "l1")}
        self._lock = threading.Lock()

    def add(self, buffer: TenstorrentBuffer) -> None:
        with self._lock:
            self._buffers[buffer._region.memory].add(buffer)

    def of(self, *memories: Memory) -> list[TenstorrentBuffer]:
        with self._lock:
            return [buffer for memory in memories for buffer in self._buffers[memory]]
