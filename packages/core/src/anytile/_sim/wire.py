"""How a call travels to the worker: as a pickle, with shared memory by reference."""

import io
import os
import pickle
import socket
import struct
from collections.abc import Sequence
from typing import Any

from anytile import _native
from anytile._backend.arena import Slot
from anytile._backend.memory import Memory, SharedMemory

CONTROL_BYTES = 16384

_LENGTH = struct.Struct("Q")
_CREDENTIALS = struct.Struct("iII")
_MAX_DESCRIPTORS = 253  # the kernel's limit for one message


def send(channel: socket.socket, payload: bytes, descriptors: Sequence[int] = ()) -> None:
    socket.send_fds(channel, [_LENGTH.pack(len(payload))], descriptors)
    channel.sendall(payload)


def receive(channel: socket.socket) -> tuple[bytearray, list[int]]:
    """Raises `EOFError` once the other side is gone."""
    header, descriptors, _, _ = socket.recv_fds(channel, _LENGTH.size, _MAX_DESCRIPTORS)
    if not header:
        raise EOFError
    payload = bytearray(*_LENGTH.unpack(header))
    rest = memoryview(payload)
    while rest:
        if not (received := channel.recv_into(rest)):
            raise EOFError
        rest = rest[received:]
    return payload, descriptors


def own_peer(channel: socket.socket) -> int:
    """The process at the other end. It must be this user's, as a pickle can run anything."""
    credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    process, user, _ = _CREDENTIALS.unpack(credentials)
    if user != os.geteuid():
        raise PermissionError("the other end of the socket is another user's")
    return int(process)


class Descriptors(list[int]):
    """To send with a pickle. The memory that the pickle names stays where it is while this lives."""

    def __init__(self) -> None:
        self.slots: list[Slot] = []


def pack(call: object, private: bool) -> tuple[bytes, Descriptors]:
    """If `private`, the worker's writes are thrown away."""
    descriptors = Descriptors()

    class Packer(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            if not isinstance(value, SharedMemory):
                return NotImplemented
            descriptors.slots.append(slot := value.region.share())
            if slot.file.descriptor not in descriptors:
                descriptors.append(slot.file.descriptor)
            arena = descriptors.index(slot.file.descriptor)
            return _attach, (arena, slot.offset, value.nbytes, value.writable, private)

    stream = io.BytesIO()
    Packer(stream, pickle.HIGHEST_PROTOCOL).dump(call)
    return stream.getvalue(), descriptors


_arenas: Sequence[int] = ()

# Mapping large buffers anew is a fifth of a simple launch. Keeping one mapped holds no memory, since its
# owner discards the pages themselves.
_kept: dict[tuple[int, int, int, bool], Memory] = {}
_MAX_KEPT, _MIN_KEPT_BYTES = 8, 1 << 20


def unpack(payload: bytearray, descriptors: Sequence[int]) -> Any:
    global _arenas
    _arenas = descriptors
    try:
        return pickle.loads(payload)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _attach(arena: int, offset: int, nbytes: int, writable: bool, private: bool) -> Memory:
    descriptor = _arenas[arena]
    if private:
        return Memory.of(_native.map_file(descriptor, offset, nbytes, writable=writable, shared=False))
    key = os.fstat(descriptor).st_ino, offset, nbytes, writable
    memory = _kept.pop(key, None)
    if memory is None:
        memory = Memory.of(_native.map_file(descriptor, offset, nbytes, writable=writable, populate=True))
    if nbytes >= _MIN_KEPT_BYTES:
        _kept[key] = memory
        if len(_kept) > _MAX_KEPT:
            del _kept[next(iter(_kept))]
    return memory
