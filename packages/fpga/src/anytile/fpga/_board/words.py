"""Arrays as the bytes of a port's words, as in kernels/fpga/board/anytile_ports.v."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Fault(Exception):
    """The board did what no working kernel does."""


class Port(NamedTuple):
    name: str
    memory: Any
    """A `Memory`, of which this module needs only the `bytes`."""
    offset: int
    """Of its first element, in bytes."""
    element_bytes: int
    axes: Sequence[tuple[int, int, int]]
    """Loops of (size, stride, step) in elements, outermost first. A word is a block of the last two."""

    @property
    def trips(self) -> list[int]:
        return [-(-size // step) for size, _, step in self.axes]

    @property
    def words(self) -> int:
        return math.prod(self.trips)


class Traffic(NamedTuple):
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    scalars: Sequence[tuple[str, int]]
    """The bits to hold each of these inputs at."""


def word_bytes(data_bytes: int) -> int:
    """With a bit of tkeep for each byte of tdata, and tlast."""
    return data_bytes + data_bytes // 8 + 1


class _Words(NamedTuple):
    """Each array has a row for each word."""

    offsets: NDArray[np.int64]
    """Where each byte of tdata is in memory."""
    keep: NDArray[np.bool_]
    framing: NDArray[np.uint8]


class _Stream:
    def __init__(self, port: Port, channel: int) -> None:
        self.port = port
        self.channel = channel
        self.words_done = 0
        self._data_bytes = port.axes[-2][2] * port.axes[-1][2] * port.element_bytes
        self._word_bytes = word_bytes(self._data_bytes)
        self._partial = b""

    def _next(self, count: int) -> _Words:
        port, numbers = self.port, np.arange(self.words_done, self.words_done + count)
        self.words_done += count
        sizes, strides, steps = np.array(port.axes, np.int64).T
        corners = np.stack(np.unravel_index(numbers, port.trips), -1) * steps
        down, across, byte = np.indices((*steps[-2:], port.element_bytes)).reshape(3, -1)
        elements = (corners @ strides)[:, None] + down * strides[-2] + across * strides[-1]
        keep = (corners[:, -2:-1] + down < sizes[-2]) & (corners[:, -1:] + across < sizes[-1])
        last = corners[:, -1:] + steps[-1] >= sizes[-1]
        framing = np.packbits(np.hstack([keep, last]), axis=1, bitorder="little")
        return _Words(port.offset + elements * port.element_bytes + byte, keep, framing)


class Source(_Stream):
    @property
    def is_finished(self) -> bool:
        return self.words_done == self.port.words and not self._partial

    def take(self, limit: int) -> bytes:
        """The next bytes, which may end inside a word."""
        count = min(-((len(self._partial) - limit) // self._word_bytes), self.port.words - self.words_done)
        if count > 0:
            words = self._next(count)
            data = np.zeros(words.keep.shape, np.uint8)
            data[words.keep] = self.port.memory.bytes[words.offsets[words.keep]]
            self._partial += np.hstack([data, words.framing]).tobytes()
        taken, self._partial = self._partial[:limit], self._partial[limit:]
        return taken


class Sink(_Stream):
    @property
    def is_finished(self) -> bool:
        return self.words_done == self.port.words

    def put(self, arrived: bytes) -> None:
        self._partial += arrived
        if len(self._partial) > (self.port.words - self.words_done) * self._word_bytes:
            raise Fault(f"{self.port.name} sent more words than its result has")
        count, first = len(self._partial) // self._word_bytes, self.words_done
        whole = np.frombuffer(self._partial, np.uint8, count * self._word_bytes).reshape(-1, self._word_bytes)
        self._partial = self._partial[whole.size :]
        words = self._next(count)
        data, framing = np.hsplit(whole, [self._data_bytes])
        if (wrong := np.flatnonzero((framing != words.framing).any(1))).size:
            raise Fault(f"{self.port.name} has the wrong tkeep or tlast, at word {first + wrong[0] + 1}")
        self.port.memory.bytes[words.offsets[words.keep]] = data[words.keep]
