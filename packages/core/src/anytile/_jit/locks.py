"""Locks that a forked child does not inherit in the locked state."""

import contextlib
import fcntl
import os
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

no_fork = threading.RLock()
"""Delays a fork. For short steps that take locks which a child cannot reset, such as an import's."""

_exclusive: set[int] = set()


@contextlib.contextmanager
def exclusive(path: Path) -> Iterator[None]:
    """One thread of one process at a time. The file at `path` exists only meanwhile."""
    while True:
        with _opened(path) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if not _is_at(descriptor, path):  # the last holder has removed it
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def hold(folder: Path, owner: object) -> None:
    """Keep an entry from being pruned or cleared, by any process on this machine, while `owner` lives."""
    descriptor = os.open(folder, os.O_RDONLY)
    weakref.finalize(owner, os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_SH)


def is_held(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a child may have a copy of the descriptor
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    with no_fork:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        _exclusive.add(descriptor)
    try:
        yield descriptor
    finally:
        with no_fork:
            if descriptor in _exclusive:
                _exclusive.remove(descriptor)
                os.close(descriptor)


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _after_fork() -> None:
    while _exclusive:  # a lock lasts until every copy of its descriptor is closed
        os.close(_exclusive.pop())
    no_fork.release()


os.register_at_fork(before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_after_fork)
