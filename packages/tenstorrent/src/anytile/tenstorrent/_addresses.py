"""Keeps a buffer alive while a program has its address, so that no other buffer can take its place.

Kernels get addresses as plain numbers, often after arithmetic. So, like a conservative garbage collector, a
program holds every buffer that one of its numbers points into.
"""

from __future__ import annotations

import bisect
import re
import weakref
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from anytile.tenstorrent._buffer import TenstorrentBuffer
    from anytile.tenstorrent._program import KernelSpec

_LITERAL = re.compile(r"\b(?:0x([\da-f]{5,8})|(\d{6,10}))[ul]*\b", re.IGNORECASE)

_given_out: weakref.WeakValueDictionary[int, TenstorrentBuffer] = weakref.WeakValueDictionary()


class Address(int):
    """Holds its buffer until a program does."""

    buffer: TenstorrentBuffer

    def __new__(cls, buffer: TenstorrentBuffer) -> Self:
        self = super().__new__(cls, buffer._extent.start)
        self.buffer = buffer
        _given_out[id(buffer)] = buffer
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def buffers_named_by(kernel: KernelSpec) -> list[TenstorrentBuffer]:
    # Unlike iteration, `valuerefs` is safe while another thread adds an entry.
    if not (
        candidates := [each for reference in _given_out.valuerefs() if (each := reference()) is not None]
    ):
        return []
    literals = _LITERAL.findall(" ".join([kernel.text, *kernel.defines.values()]))
    numbers = sorted(
        {int(hexadecimal, 16) if hexadecimal else int(decimal) for hexadecimal, decimal in literals}.union(
            *kernel.args.values(), kernel.common_args, kernel.compile_args, kernel.named_args.values()
        )
    )
    return [
        buffer
        for buffer in candidates
        if bisect.bisect_left(numbers, buffer._extent.start)
        < bisect.bisect_left(numbers, buffer._extent.stop)
    ]
