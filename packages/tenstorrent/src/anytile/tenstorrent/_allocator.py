"""Addresses for buffers. A buffer takes the same range in every bank."""

import bisect
import threading
from collections import deque

from anytile import ResourceError
from anytile.backend.support import size_text
from anytile.tenstorrent._layout import round_up
from anytile.tenstorrent._models import Model
from anytile.tenstorrent._pages import Memory, Pages


class Allocator:
    """First fit: upward in DRAM, and downward in L1, whose low end is the circular buffers'."""

    def __init__(self, model: Model, memory: Memory, base: int, end: int, banks: int) -> None:
        self._model = model
        self._memory = memory
        self._banks = banks
        self.base = base
        self._gaps = [(base, end)]
        self._sizes: dict[int, int] = {}
        self._freed: deque[int] = deque()  # a finalizer can run inside `allocate`, so it only leaves a note
        self._lock = threading.Lock()

    def allocate(self, pages: Pages, *, upward: bool | None = None, address: int | None = None) -> int:
        size = round_up(pages.bytes_in_a_bank(self._model), self._model.dram_alignment)
        upward = self._memory == "dram" if upward is None else upward
        with self._lock:
            while self._freed:
                self._reclaim(self._freed.pop())
            positions = range(len(self._gaps))
            for position in positions if upward else reversed(positions):
                start, stop = self._gaps[position]
                found = address if address is not None else start if upward else stop - size
                if start <= found <= stop - size:
                    rests = (start, found), (found + size, stop)
                    self._gaps[position : position + 1] = [rest for rest in rests if rest[0] < rest[1]]
                    self._sizes[found] = size
                    return found
            largest = max((stop - start for start, stop in self._gaps), default=0)
        refusal = (
            f"cannot allocate {size_text(pages.count * pages.size)} of {self._memory.upper()} on "
            f"tenstorrent:{self._model.name}: it takes {size:,} bytes in each of {self._banks} banks, and "
        )
        if address is not None:
            raise ResourceError(f"{refusal}those from {address:#x} are not free; leave the address out")
        smaller = "shards" if pages.sharding else "pages" if pages.count < self._banks else ""
        raise ResourceError(
            f"{refusal}the largest free stretch of that memory is {largest:,}; drop buffers that are no "
            "longer needed" + (f", or use smaller {smaller}" if smaller else "")
        )

    def free(self, address: int) -> None:
        self._freed.append(address)

    def _reclaim(self, start: int) -> None:
        stop = start + self._sizes.pop(start)
        position = bisect.bisect(self._gaps, (start, stop))
        if position < len(self._gaps) and self._gaps[position][0] == stop:
            stop = self._gaps.pop(position)[1]
        if position > 0 and self._gaps[position - 1][1] == start:
            position -= 1
            start = self._gaps.pop(position)[0]
        self._gaps.insert(position, (start, stop))
