"""What each AIE device has: its grid, and the memory, locks and DMA of each kind of tile."""

import enum
from dataclasses import dataclass


class AIEArch(enum.IntEnum):
    AIE1 = 1
    AIE2 = 2
    AIE2p = 3


class AIETileType(enum.IntEnum):
    CoreTile = 0
    MemTile = 1
    ShimNOCTile = 2
    ShimPLTile = 3

    @property
    def is_shim(self) -> bool:
        return self in (AIETileType.ShimNOCTile, AIETileType.ShimPLTile)

    @property
    def noun(self) -> str:
        return ("core", "memory tile", "shim", "shim")[self]


@dataclass(frozen=True)
class TileLimits:
    """Sizes, strides and lengths are those of one buffer descriptor, in 32-bit words."""

    memory: int
    locks: int
    descriptors: int
    channels: int
    """DMA channels in each direction."""
    dimensions: int
    size: int
    stride: int
    length: int


_AIE1_CORE = TileLimits(32 << 10, 16, 16, 2, 3, 255, 1 << 13, 1 << 13)
_AIE2_CORE = TileLimits(64 << 10, 16, 16, 2, 3, 255, 1 << 13, (1 << 14) - 1)
_MEMORY_TILE = TileLimits(512 << 10, 64, 48, 6, 4, 1023, 1 << 17, (1 << 17) - 1)
_SHIM = TileLimits(0, 16, 16, 2, 3, 1023, 1 << 20, (1 << 32) - 1)

DEFAULT_STACK_BYTES = 1024
LARGEST_LOCK_VALUE = 63
MOST_HOST_ARGUMENTS = 16
WORD = 4
"""The bytes that a DMA moves at a time."""


@dataclass(frozen=True)
class Target:
    """One device. Row 0 holds the shims, then come the rows of memory tiles, then the cores."""

    name: str
    value: int
    """Its number in upstream's `AIEDevice`."""
    arch: AIEArch
    columns: int
    rows: int
    memory_rows: int
    noc_columns: tuple[int, ...] | None = None
    """The columns whose shims reach the host, if not all do."""

    @property
    def is_npu(self) -> bool:
        return self.name.startswith("npu")

    @property
    def class_name(self) -> str:
        """What IRON calls it: `NPU1Col2` for `npu1_2col`."""
        family, _, width = self.name.partition("_")
        return family.upper() + (f"Col{width[0]}" if width else "")

    @property
    def core_rows(self) -> range:
        return range(1 + self.memory_rows, self.rows)

    def contains(self, col: int, row: int) -> bool:
        return 0 <= col < self.columns and 0 <= row < self.rows

    def tile_type(self, col: int, row: int) -> AIETileType:
        if row == 0:
            reaches_host = self.noc_columns is None or col in self.noc_columns
            return AIETileType.ShimNOCTile if reaches_host else AIETileType.ShimPLTile
        return AIETileType.MemTile if row <= self.memory_rows else AIETileType.CoreTile

    def places(self, kind: AIETileType | None = None) -> list[tuple[int, int]]:
        """Every tile, or those of one kind, column by column from the bottom."""
        grid = ((col, row) for col in range(self.columns) for row in range(self.rows))
        return [place for place in grid if kind is None or self.tile_type(*place) is kind]

    def limits(self, kind: AIETileType) -> TileLimits:
        if kind is AIETileType.CoreTile:
            return _AIE1_CORE if self.arch is AIEArch.AIE1 else _AIE2_CORE
        return _SHIM if kind.is_shim else _MEMORY_TILE

    def switchbox_dma_ports(self, col: int, row: int) -> int:
        """In each direction. A shim's DMA hangs off its multiplexer instead."""
        return 0 if row == 0 else self.limits(self.tile_type(col, row)).channels

    def shim_mux_dma_ports(self, col: int, row: int) -> int:
        return _SHIM.channels if row == 0 else 0

    def is_legal_mem_affinity(self, col: int, row: int, memory_col: int, memory_row: int) -> bool:
        """Whether the first tile can address the second one's memory. This is not symmetric."""
        kind = self.tile_type(col, row)
        if not self.contains(memory_col, memory_row) or self.tile_type(memory_col, memory_row) is not kind:
            return False
        step = (memory_col - col, memory_row - row)
        if kind is AIETileType.MemTile:
            return step in ((0, 0), (-1, 0), (1, 0))
        sideways = 1 if self.arch is AIEArch.AIE1 and row % 2 == 0 else -1
        return not kind.is_shim and step in ((0, 0), (0, 1), (0, -1), (sideways, 0))


def _npu_family(name: str, value: int, arch: AIEArch, columns: int) -> list[Target]:
    narrower = [Target(f"{name}_{n}col", value + n, arch, n, 6, 1) for n in range(1, columns)]
    return [Target(name, value, arch, columns, 6, 1), *narrower]


def _pairs(*firsts: int) -> tuple[int, ...]:
    return tuple(first + step for first in firsts for step in (0, 1))


TARGETS = {
    target.name: target
    for target in (
        *_npu_family("npu1", 4, AIEArch.AIE2, 4),
        *_npu_family("npu2", 8, AIEArch.AIE2p, 8),
        Target("xcvc1902", 1, AIEArch.AIE1, 50, 9, 0, _pairs(2, 6, 10, 18, 26, 34, 42, 46)),
        Target("xcve2302", 2, AIEArch.AIE2, 17, 4, 1, _pairs(2, 6, 10)),
        Target("xcve2802", 3, AIEArch.AIE2, 38, 11, 2, _pairs(2, 6, 14, 22, 30, 34)),
    )
}

FORMER_NAMES = {"npu1_4col": "npu1", "npu2_8col": "npu2"}
"""Names that MLIR from other versions of mlir-aie uses."""
