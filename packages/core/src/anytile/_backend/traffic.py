"""Counts the bytes that the host copies or rearranges for a call, for `Report.host_bytes`."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

_copies: ContextVar[list[int] | None] = ContextVar("copies", default=None)


def count_host_bytes(nbytes: int) -> None:
    if (copies := _copies.get()) is not None:
        copies.append(nbytes)


@contextlib.contextmanager
def counting() -> Iterator[list[int]]:
    copies: list[int] = []
    token = _copies.set(copies)
    try:
        yield copies
    finally:
        _copies.reset(token)
