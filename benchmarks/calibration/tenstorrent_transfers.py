"""The data-movement tests of tt-metal, as programs for the simulator."""

import enum
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from anytile.tenstorrent import TenstorrentDevice, metal

_KERNEL = Path(__file__).with_name("tenstorrent_kernels") / "transfers.cpp"
_PAGES_OF_A_CORE, _MOST_BANKS = 16, 12

Core = tuple[int, int]


class Pattern(enum.IntEnum):
    PEER = 0
    DRAM_PAGES = enum.auto()
    BANK = enum.auto()
    MULTICAST = enum.auto()
    LINKED_MULTICAST = enum.auto()


class Transfers(NamedTuple):
    pattern: Pattern
    reads: bool
    noc: int
    cores: Sequence[Core] = ((0, 0),)
    """The n-th has bank n, if the pattern is `BANK`."""
    peers: Sequence[Core] = ()
    """The one that a core addresses, or the rectangle of a multicast, which starts with that core."""

    def cycles(self, device: TenstorrentDevice, count: int, size: int) -> int:
        """From the first core's first transfer to the last one's barrier."""
        memory, pages = "l1", 1  # which is enough to give every core its addresses
        if self.pattern in (Pattern.DRAM_PAGES, Pattern.BANK):
            memory, pages = "dram", max(len(self.cores) * _PAGES_OF_A_CORE, _MOST_BANKS)
        far = device.buffer(np.zeros(pages * size // 4, np.uint32), memory=memory, page_size=size)
        near = device.buffer(
            np.zeros(len(self.cores) * size // 4, np.uint32).reshape(-1, size // 4),
            memory="l1",
            shards=metal.Shards(self.cores, (1, size // 4)),
        )

        program = metal.Program()
        program.circular_buffer(self.cores, 0, pages=1, dtype=np.uint32, page_size=size, on=near)
        program.circular_buffer(self.cores, 1, pages=1, dtype=np.uint32)
        program.semaphore(self.cores)
        listed, peer_count = self.peers, len(self.peers)
        if self._multicasts:
            listed, peer_count = (listed[0], listed[-1]), peer_count - 1
        common = [self.pattern, int(self.reads), count, size, far.address, len(self.cores)]
        common += [*device.noc_coords(self.cores[0]), peer_count]
        common += [each for core in listed for each in device.noc_coords(core)]
        own = {core: [n * min(count, _PAGES_OF_A_CORE), n] for n, core in enumerate(self.cores)}
        program.reader(_KERNEL, self.cores, noc=self.noc, common_args=common, args=own)

        timelines = [actor.timeline for actor in device.run(program).actors.values()]
        zones = [mark for timeline in timelines if timeline for mark in timeline.marks]
        return max(zone.end or 0 for zone in zones) - min(zone.start for zone in zones)

    @property
    def _multicasts(self) -> bool:
        return self.pattern in (Pattern.MULTICAST, Pattern.LINKED_MULTICAST)
