"""The host's side of kernels/fpga/board/anytile_link.v: requests that survive lost and damaged bytes."""

import struct
import zlib
from typing import NamedTuple, Protocol

CLOCK_HZ = 25_000_000
BAUD = 3_000_000
PAYLOAD_BYTES = 1024
FIFO_BYTES = 2048
LONGEST_FRAME = 4 * PAYLOAD_BYTES

START, POLL = 0, 255
"""Channels. The first resets the kernel and takes its scalars. The inputs follow it, and then the outputs."""

ATTEMPTS = 20

_FLAG, _ESCAPE = b"\x7e", b"\x7d"
_ESCAPED = {_ESCAPE: b"\x7d\x5d", _FLAG: b"\x7d\x5e"}
_REPLY = struct.Struct("<IIB")  # the request's number, the design's, and flags


class Line(Protocol):
    def write(self, data: bytes) -> None: ...

    def read(self) -> bytes:
        """What has arrived, or nothing once a reply to the last write is overdue."""


class Reply(NamedTuple):
    design_id: int
    is_started: bool
    """Whether the board has had a START since it was loaded."""
    is_idle: bool
    """Whether no word has moved for longer than any working kernel pauses."""
    levels: dict[int, int]
    """The bytes in the FIFO of each channel that is a port."""
    data: bytes


class NoAnswer(Exception):
    """Its text says what came instead."""


class Link:
    def __init__(self, line: Line, ports: int, number: int) -> None:
        """Requests count on from `number`, which must be far from any that the board has answered."""
        self._line = line
        self._ports = ports
        self._number = number
        self._unread = b""
        self.nbytes = 0
        self.repeats = 0

    def request(self, channel: int, data: bytes = b"") -> Reply:
        self._number = (self._number + 1) % 2**32
        frame, before = encode(struct.pack("<IB", self._number, channel) + data), self.nbytes
        for attempt in range(ATTEMPTS):
            self.repeats += attempt > 0
            self.nbytes += len(frame)
            self._line.write(frame)
            if reply := self._await_reply():
                return reply
        heard = self.nbytes - before - ATTEMPTS * len(frame)
        raise NoAnswer(f"{heard:,} bytes came, but no whole reply" if heard else "nothing came")

    def _await_reply(self) -> Reply | None:
        """Replies to earlier attempts and requests may still be on their way."""
        while arrived := self._line.read():
            self.nbytes += len(arrived)
            *frames, rest = (self._unread + arrived).split(_FLAG)
            self._unread = rest[-LONGEST_FRAME:]
            for body in map(decode, frames):
                if len(body) >= _REPLY.size and _REPLY.unpack_from(body)[0] == self._number:
                    return self._parse(body)
        return None

    def _parse(self, body: bytes) -> Reply:
        _, design_id, flags = _REPLY.unpack_from(body)
        starts = range(_REPLY.size, _REPLY.size + 2 * self._ports, 2)
        levels = {START + n: int.from_bytes(body[at : at + 2], "little") for n, at in enumerate(starts, 1)}
        return Reply(design_id, bool(flags & 1), bool(flags & 2), levels, body[starts.stop :])


def encode(body: bytes) -> bytes:
    frame = body + _checksum(body)
    for byte, escaped in _ESCAPED.items():
        frame = frame.replace(byte, escaped)
    return _FLAG + frame + _FLAG


def decode(frame: bytes) -> bytes:
    """The body of what came between two flags, or nothing if it is damaged."""
    for byte, escaped in reversed(_ESCAPED.items()):
        frame = frame.replace(escaped, byte)
    return frame[:-4] if _checksum(frame[:-4]) == frame[-4:] else b""


def _checksum(body: bytes) -> bytes:
    return zlib.crc32(body).to_bytes(4, "little")
