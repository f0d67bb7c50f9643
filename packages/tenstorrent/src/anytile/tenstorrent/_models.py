"""The chips: their grids, memories, limits and rates, as TT-Metalium 0.81 presents them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from anytile.backend import Vendor

Core: TypeAlias = tuple[int, int]

L1_ALIGNMENT = 16
SEMAPHORES_PER_CORE = 16
MAX_RUNTIME_ARGS = 4094
MAX_CIRCULAR_BUFFER_PAGES = 65_535


class Noc(NamedTuple):
    """The NoC and the DRAM behind it, as `network.hpp` takes them. docs/cycles.md gives the sources."""

    columns: int
    rows: int
    flit_bytes: int
    """What a link carries in a cycle."""
    packet_bytes: int
    bank_bytes_per_cycle: float
    read_issue: int
    """The cycles for which a call keeps its RISC-V core busy."""
    write_issue: int
    dram_page_issue: int
    """Either way, with the work of finding the page's bank."""
    dram_read_latency: int
    """Beyond that of a core's L1."""
    dram_write_latency: int
    dram_read_interval: int
    """The least time between two reads of a bank."""
    path_setup: int
    """For a multicast to reserve its path, beyond the trip to its farthest router and back."""


@dataclass(frozen=True)
class Model:
    name: str
    worker_x: tuple[int, ...]
    """The NoC 0 column of each logical column of the compute grid."""
    worker_y: tuple[int, ...]
    translated_origin: Core | None
    """Where kernels find logical (0, 0), if they see the workers as one block apart from the NoC's grid."""
    dram_cores: tuple[Core, ...]
    """The NoC 0 coordinates of each DRAM bank."""
    dram_bank_size: int
    dram_base: int
    dram_alignment: int
    l1_size: int
    l1_base: int
    """The first address past the firmware's, where circular buffers start."""
    circular_buffers: int
    clock_hz: float
    noc: Noc
    pcie_bytes_per_second: float
    optional_columns: int = 0
    """How many of the grid's last columns some cards of this model lack."""
    l1_banks: tuple[Core, ...] = ()
    """The cores that interleaved L1 goes round, if that is not all of them in order."""

    @property
    def grid(self) -> Core:
        return len(self.worker_x), len(self.worker_y)

    @cached_property
    def cores(self) -> tuple[Core, ...]:
        """Every logical core, row by row."""
        return tuple((x, y) for y in range(len(self.worker_y)) for x in range(len(self.worker_x)))

    @cached_property
    def portable_cores(self) -> tuple[Core, ...]:
        """Those that every card has. Generated kernels keep to them, so that an export runs on any."""
        return tuple(core for core in self.cores if core[0] < self.grid[0] - self.optional_columns)

    @property
    def dram_banks(self) -> int:
        return len(self.dram_cores)

    @property
    def dram_bytes_per_cycle(self) -> float:
        return self.dram_banks * self.noc.bank_bytes_per_cycle

    def banks(self, memory: str) -> int:
        return self.dram_banks if memory == "dram" else len(self.l1_banks or self.cores)

    def alignment(self, memory: str) -> int:
        return self.dram_alignment if memory == "dram" else L1_ALIGNMENT

    def physical_coords(self, core: Core) -> Core:
        return self.worker_x[core[0]], self.worker_y[core[1]]

    def noc_coords(self, core: Core) -> Core:
        """The coordinates by which kernels address a logical core."""
        if self.translated_origin is None:
            return self.physical_coords(core)
        return self.translated_origin[0] + core[0], self.translated_origin[1] + core[1]


# An n150: one row is harvested and one dispatches.
WORMHOLE = Model(
    name="wormhole",
    worker_x=(1, 2, 3, 4, 6, 7, 8, 9),
    worker_y=(1, 2, 3, 4, 5, 7, 8, 9),
    translated_origin=(18, 18),
    dram_cores=(*((0, y) for y in (11, 1, 5, 7)), *((5, y) for y in (1, 11, 2, 9, 8, 3, 5, 7))),
    dram_bank_size=1 << 30,
    dram_base=0x100040,
    dram_alignment=32,
    l1_size=1_499_136,
    l1_base=105_824,
    circular_buffers=32,
    clock_hz=1e9,
    noc=Noc(
        columns=10,
        rows=12,
        flit_bytes=32,
        packet_bytes=8192,
        bank_bytes_per_cycle=22.25,
        read_issue=17,
        write_issue=20,
        dram_page_issue=33,
        dram_read_latency=70,
        dram_write_latency=70,
        dram_read_interval=0,
        path_setup=15,
    ),
    pcie_bytes_per_second=25e9,
)

# A p150 with all its columns, one of which dispatches. A p100, and a later p150, has two harvested.
BLACKHOLE = Model(
    name="blackhole",
    worker_x=(1, 2, 3, 4, 5, 6, 7, 10, 11, 12, 13, 14, 15),
    worker_y=tuple(range(2, 12)),
    translated_origin=None,
    dram_cores=tuple((x, y) for x in (0, 9) for y in (11, 2, 9, 5)),
    dram_bank_size=4_278_190_080,
    dram_base=0x100080,
    dram_alignment=64,
    l1_size=1_572_864,
    l1_base=111_744,
    circular_buffers=64,
    clock_hz=1.35e9,
    noc=Noc(
        columns=17,
        rows=12,
        flit_bytes=64,
        packet_bytes=16384,
        bank_bytes_per_cycle=47,
        read_issue=32,
        write_issue=22,
        dram_page_issue=34,
        dram_read_latency=100,
        dram_write_latency=0,
        dram_read_interval=18,
        path_setup=0,
    ),
    pcie_bytes_per_second=24e9,
    optional_columns=2,
)

MODELS = {model.name: model for model in (WORMHOLE, BLACKHOLE)}


def _obstacle(model: str, runtime: str) -> str | None:
    if runtime == "vendor":
        from anytile.tenstorrent._stack import unavailable

        return unavailable()
    from anytile.backend.build import missing_compiler

    return missing_compiler()


VENDOR = Vendor(
    "anytile.tenstorrent._device:TenstorrentDevice",
    dict.fromkeys(MODELS, ("sim", "vendor")),
    _obstacle,
    sdk="anytile.tenstorrent._sdk:environment",
)
