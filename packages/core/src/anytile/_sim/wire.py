"""How a call travels to the worker: as a pickle, with shared memory by reference."""

import copyreg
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
    """In one call where it fits, or the other side would wake twice."""
    sent = socket.send_fds(channel, [_LENGTH.pack(len(payload)), payload], descriptors)
    if rest := payload[sent - _LENGTH.size :]:
        channel.sendall(rest)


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


def pack(call: object, *, private: bool, keeps_all: bool) -> tuple[bytes, Descriptors]:
    """If `private`, the worker's writes are thrown away. If it `keeps_all`, it leaves the memory mapped."""
    descriptors = Descriptors()

    def by_reference(memory: SharedMemory) -> Any:
        descriptors.slots.append(slot := memory.region.share())
        if slot.file.descriptor not in descriptors:
            descriptors.append(slot.file.descriptor)
        place = descriptors.index(slot.file.descriptor), slot.offset, memory.nbytes, memory.writable
        return (_attach_copy, place) if private else (_attach, (*place, keeps_all))

    pickler = pickle.Pickler(stream := io.BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = copyreg.dispatch_table | {SharedMemory: by_reference}
    pickler.dump(call)
    return stream.getvalue(), descriptors


_arenas: Sequence[tuple[int, int]] = ()
"""The descriptor and the inode of each."""

# Mapping buffers anew is a fifth of a simple launch. Keeping one mapped holds no memory, since its owner
# discards the pages themselves. But a stray pointer could reach it, so as a rule only a few large ones stay.
_kept: dict[tuple[int, int, int, bool], Memory] = {}
_FEW_KEPT, _LARGE_BYTES = 8, 1 << 20
_MOST_KEPT = 2048


def unpack(payload: bytearray, descriptors: Sequence[int]) -> Any:
    global _arenas
    _arenas = [(descriptor, os.fstat(descriptor).st_ino) for descriptor in descriptors]
    try:
        return pickle.loads(payload)
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _attach_copy(arena: int, offset: int, nbytes: int, writable: bool) -> Memory:
    return Memory.of(_native.map_file(_arenas[arena][0], offset, nbytes, writable=writable, shared=False))


def _attach(arena: int, offset: int, nbytes: int, writable: bool, keeps_all: bool) -> Memory:
    descriptor, inode = _arenas[arena]
    if memory := _kept.pop(key := (inode, offset, nbytes, writable), None):
        _kept[key] = memory
        return memory
    try:
        memory = Memory.of(_native.map_file(descriptor, offset, nbytes, writable=writable, populate=True))
    except MemoryError:  # of address space
        if not _kept:
            raise
        _kept.clear()
        return _attach(arena, offset, nbytes, writable, keeps_all)
    if keeps_all or nbytes >= _LARGE_BYTES:
        _kept[key] = memory
        while len(_kept) > (_MOST_KEPT if keeps_all else _FEW_KEPT):
            del _kept[next(iter(_kept))]
    return memory
