"""Memory that a worker process can map: slots in one sparse, unnamed file.

A fork must not leave a buffer shared between parent and child. So before one, every region is remapped
copy-on-write, and its slot is never written again. When a worker next needs the region, it moves to a new
slot. The old one's pages are freed once no child that inherited them is left.
"""

import contextlib
import fcntl
import os
import threading
import weakref
from collections import deque
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from anytile import _native

# New shared pages cost more to fault in than a simulator takes to fill them, so freed ones are reused.
_MAX_SPARE_BYTES = 128 << 20
_MAX_SPARE_REGIONS = 256


class _Child:
    """Learns that a forked process and its own forks are gone, when the lock that they inherited is free.

    A mapping holds the lock. A descriptor would not do, as a daemon closes them all and keeps its buffers.
    """

    def __init__(self) -> None:
        self._descriptor = os.memfd_create("anytile-child")
        self._close = weakref.finalize(self, os.close, self._descriptor)
        self._close.atexit = False
        with Path(f"/proc/self/fd/{self._descriptor}").open("rb") as theirs:
            fcntl.flock(theirs, fcntl.LOCK_SH)
            self.token = _native.map_file(theirs.fileno(), 0, 1, writable=False)

    def is_alive(self) -> bool:
        if self._close.alive:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._close()
        return self._close.alive


class _File:
    def __init__(self) -> None:
        self.descriptor = os.memfd_create("anytile")
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self._owner, self._end = os.getpid(), 0
        self._inherited: dict[frozenset[_Child], list[tuple[int, int]]] = {}
        """Slots that this process has dropped, by the children that may still read them."""

    def grow(self, nbytes: int) -> int:
        offset, self._end = self._end, self._end + nbytes
        os.ftruncate(self.descriptor, self._end)
        return offset

    def discard(self, offset: int, nbytes: int, readers: set[_Child]) -> None:
        if os.getpid() == self._owner:
            with _lock:
                self._inherited.setdefault(frozenset(readers), []).append((offset, nbytes))
                self.sweep()

    def sweep(self) -> None:
        for readers in list(self._inherited):
            if not any(child.is_alive() for child in readers):
                for offset, nbytes in self._inherited.pop(readers, ()):
                    _native.discard_pages(self.descriptor, offset, nbytes)


class Slot:
    """A part of the file, kept for as long as this object is."""

    def __init__(self, nbytes: int) -> None:
        global _file
        self.file = _file = _file or _File()
        self.offset = self.file.grow(nbytes)
        self.readers: set[_Child] = set()
        weakref.finalize(self, self.file.discard, self.offset, nbytes, self.readers).atexit = False


class Region:
    """A slot, mapped at an address that stays the same when it moves to another."""

    def __init__(self, nbytes: int) -> None:
        self._slot = Slot(nbytes)
        self.mapping = _native.map_file(self._slot.file.descriptor, self._slot.offset, nbytes)
        self.address: int = self.mapping.__array_interface__["data"][0]
        self.nbytes = nbytes
        self.is_private = False

    def share(self) -> Slot:
        """Where a worker finds these bytes. Hold the slot until the worker is done."""
        with _lock:
            if self.is_private:
                slot = Slot(self.nbytes)
                _native.move_to_file(self.address, slot.file.descriptor, slot.offset, self.nbytes)
                self._slot, self.is_private = slot, False
            return self._slot

    def make_private(self) -> Slot:
        slot = self._slot
        if not self.is_private:
            _native.remap_file(self.address, slot.file.descriptor, slot.offset, self.nbytes, shared=False)
            self.is_private = True
        return slot


_lock = threading.RLock()  # a collection inside `allocate` may release a region
_file: _File | None = None
_live: set[Region] = set()
_spare: deque[Region] = deque()
_child: _Child | None = None
_tokens: list[object] = []


def allocate(nbytes: int) -> tuple[NDArray[np.uint8], Region]:
    """Whole pages, which are given back when the array and every view of it have gone."""
    with _lock:
        if _file:
            _file.sweep()
        region = next((region for region in list(_spare)[::-1] if region.nbytes == nbytes), None)
        if region is not None and region in _spare:
            _spare.remove(region)
        else:
            region = Region(nbytes)
        _live.add(region)
    # Going through a memoryview makes `data` the base of every view, so it dies with the last one.
    data = np.asarray(memoryview(region.mapping))  # type: ignore[arg-type]
    weakref.finalize(data, _release, region).atexit = False
    return data, region


def _release(region: Region) -> None:
    with _lock:
        _live.remove(region)
        if not region.is_private:
            _spare.append(region)
        while len(_spare) > _MAX_SPARE_REGIONS or sum(r.nbytes for r in list(_spare)) > _MAX_SPARE_BYTES:
            _spare.popleft()


def _before_fork() -> None:
    global _child
    _lock.acquire()
    if _live:
        _child = _Child()
        slots = [region.make_private() for region in list(_live)]
        gone = {child for child in set().union(*(slot.readers for slot in slots)) if not child.is_alive()}
        for slot in slots:
            slot.readers -= gone
            slot.readers.add(_child)


def _after_fork_in_parent() -> None:
    global _child
    if _child:
        del _child.token
    _child = None
    _lock.release()


def _after_fork_in_child() -> None:
    global _lock, _file, _child
    if _child:
        _tokens.append(_child.token)
    _lock, _file, _child = threading.RLock(), None, None
    for region in list(_live):  # another fork handler may have made one since
        region.make_private()
    _spare.clear()


os.register_at_fork(
    before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
)
