"""A launch of an HLS or OpenCL binary, as the simulator and a card both take it."""

import struct
from collections.abc import Sequence
from typing import NamedTuple, Protocol, TypeAlias

from anytile import Report
from anytile.backend import HostBuffer


class Region(NamedTuple):
    """What a port takes, in bytes."""

    buffer: HostBuffer
    offset: int
    nbytes: int
    is_read: bool
    """Of a result: whether the kernel may leave some of it as it is."""
    is_written: bool


Piece: TypeAlias = dict[str, Region | float]
"""The arguments for a part of the work, by name."""


class Runner(Protocol):
    def step(self, length: int, words: int) -> int:
        """How much of `length`, all of which is that many words of work, a piece should have."""

    def run(self, pieces: Sequence[Piece], profile: bool) -> Report | None: ...


def number_bytes(kind: str, number: float) -> bytes:
    return struct.pack("f", number) if kind == "float" else struct.pack("q", int(number))
