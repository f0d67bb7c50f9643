"""The AIE devices and their tiles."""

import enum
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

from anytile.npu._mlir.aie import LogicalTileOp
from anytile.npu._target import FORMER_NAMES, TARGETS, AIEArch, AIETileType
from anytile.npu.iron._arguments import whole_number

__all__ = [
    "NPU1",
    "NPU2",
    "XCVC1902",
    "XCVE2302",
    "XCVE2802",
    "AIEArch",
    "AIEDevice",
    "AIETileType",
    "AnyComputeTile",
    "AnyMemTile",
    "AnyShimTile",
    "Device",
    "NPU1Col1",
    "NPU1Col2",
    "NPU1Col3",
    "NPU1Col4",
    "NPU2Col1",
    "NPU2Col2",
    "NPU2Col3",
    "NPU2Col4",
    "NPU2Col5",
    "NPU2Col6",
    "NPU2Col7",
    "PlacementTile",
    "Tile",
    "device_from_args",
    "from_name",
]


class AIEDevice(enum.IntEnum):
    xcvc1902 = 1
    xcve2302 = 2
    xcve2802 = 3
    npu1 = 4
    npu1_1col = 5
    npu1_2col = 6
    npu1_3col = 7
    npu2 = 8
    npu2_1col = 9
    npu2_2col = 10
    npu2_3col = 11
    npu2_4col = 12
    npu2_5col = 13
    npu2_6col = 14
    npu2_7col = 15
    npu1_4col = 4  # its name while npu1 had a fifth column

    def __str__(self) -> str:
        return self.name


class Tile:
    """A place on the chip. The placer chooses the coordinates that are left out."""

    def __init__(
        self,
        col: int | None = None,
        row: int | None = None,
        *,
        tile_type: AIETileType | None = None,
        allocation_scheme: str | None = None,
    ) -> None:
        self.col = None if col is None else whole_number(col, "Tile: col", least=None)
        self.row = None if row is None else whole_number(row, "Tile: row", least=None)
        self.tile_type = None if tile_type is None else AIETileType(tile_type)
        self.allocation_scheme = allocation_scheme
        self._op: LogicalTileOp | None = None

    @property
    def op(self) -> LogicalTileOp:
        if self._op is None:
            raise ValueError(f"{self} has no operation until Device.resolve_tile gives it one")
        return self._op

    @op.setter
    def op(self, op: LogicalTileOp) -> None:
        self._op = op

    def copy(self) -> "Tile":
        return Tile(self.col, self.row, tile_type=self.tile_type, allocation_scheme=self.allocation_scheme)

    def with_type(self, tile_type: AIETileType, *, allocation_scheme: str | None = None) -> "Tile":
        """A new tile of this kind at the same coordinates."""
        if self.tile_type not in (None, tile_type):
            raise ValueError(f"{self} cannot serve as a {tile_type.name}")
        scheme = allocation_scheme or self.allocation_scheme
        return Tile(self.col, self.row, tile_type=tile_type, allocation_scheme=scheme)

    def _for_role(self, usual: AIETileType) -> "Tile":
        """The tile of one user. Users of one typed Tile share it, but those of an `Any` tile do not."""
        is_any = any(self is each for each in (AnyComputeTile, AnyMemTile, AnyShimTile))
        if is_any:
            return self.copy()
        return self if self.tile_type is not None or self._place is not None else self.with_type(usual)

    @property
    def _place(self) -> tuple[int, int] | None:
        return None if self.col is None or self.row is None else (self.col, self.row)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tile):
            return NotImplemented
        same_kind = self._place is not None or self.tile_type == other.tile_type
        return (self.col, self.row) == (other.col, other.row) and same_kind

    def __hash__(self) -> int:
        return hash((self.col, self.row))

    def __repr__(self) -> str:
        kind = "" if self._place or self.tile_type is None else f", tile_type={self.tile_type.name}"
        return f"Tile({self.col}, {self.row}{kind})"


AnyShimTile = Tile(tile_type=AIETileType.ShimNOCTile)
AnyMemTile = Tile(tile_type=AIETileType.MemTile)
AnyComputeTile = Tile(tile_type=AIETileType.CoreTile)
PlacementTile: TypeAlias = Tile


class Device:
    """What one device has, and the operations of the tiles that were resolved on it."""

    def __init__(self, device: AIEDevice) -> None:
        self._device = AIEDevice(device)
        self._target = TARGETS[self._device.name]
        # A tile is kept beside its operation so that its id is not reused.
        self._resolved: dict[int | tuple[int, int], tuple[Tile, LogicalTileOp]] = {}

    def __repr__(self) -> str:
        return f"{self._target.class_name}()"

    @property
    def cols(self) -> int:
        return self._target.columns

    @property
    def rows(self) -> int:
        return self._target.rows

    @property
    def arch(self) -> AIEArch:
        return self._target.arch

    def resolve(self, loc: object = None, ip: object = None) -> AIEDevice:
        return self._device

    def get_tile_type(self, col: int, row: int) -> AIETileType:
        if not self._target.contains(col, row):
            raise ValueError(
                f"tile ({col}, {row}) is out of range for {self._target.name}, "
                f"which has {self.cols} cols x {self.rows} rows"
            )
        return self._target.tile_type(col, row)

    def tile_iterator(self) -> Iterator[Tile]:
        """Every tile, column by column from the bottom."""
        return (Tile(*place, tile_type=self.get_tile_type(*place)) for place in self._target.places())

    def _tiles(self, *kinds: AIETileType) -> list[Tile]:
        return [Tile(tile.col, tile.row) for tile in self.tile_iterator() if tile.tile_type in kinds]

    def get_shim_tiles(self) -> list[Tile]:
        return self._tiles(AIETileType.ShimNOCTile, AIETileType.ShimPLTile)

    def get_mem_tiles(self) -> list[Tile]:
        return self._tiles(AIETileType.MemTile)

    def get_compute_tiles(self) -> list[Tile]:
        return self._tiles(AIETileType.CoreTile)

    def _place_of(self, tile: Tile, question: str = "connections") -> tuple[int, int]:
        if not isinstance(tile, Tile):
            raise ValueError(f"expected a Tile, not {tile!r}")
        if tile._place is None:
            raise ValueError(f"an unplaced tile has no {question}: give {tile} a column and a row")
        self.get_tile_type(*tile._place)
        return tile._place

    def get_num_source_switchbox_connections(self, t: Tile) -> int:
        """The DMA channels out of a core or a memory tile."""
        return self._target.switchbox_dma_ports(*self._place_of(t))

    def get_num_dest_switchbox_connections(self, t: Tile) -> int:
        """The DMA channels into a core or a memory tile."""
        return self._target.switchbox_dma_ports(*self._place_of(t))

    def get_num_source_shim_mux_connections(self, t: Tile) -> int:
        """The DMA channels out of a shim."""
        return self._target.shim_mux_dma_ports(*self._place_of(t))

    def get_num_dest_shim_mux_connections(self, t: Tile) -> int:
        """The DMA channels into a shim."""
        return self._target.shim_mux_dma_ports(*self._place_of(t))

    def get_num_connections(self, tile: Tile, output: bool) -> int:
        """The DMA channels of any tile. Every device has as many in one direction as in the other."""
        place = self._place_of(tile)
        return self._target.shim_mux_dma_ports(*place) or self._target.switchbox_dma_ports(*place)

    def is_mem_accessible(self, source_tile: Tile, tiles: Sequence[Tile]) -> bool:
        """Whether `source_tile` can address the memory of each of `tiles`."""
        source, *others = [self._place_of(tile, "neighbours") for tile in (source_tile, *tiles)]
        return all(self._target.is_legal_mem_affinity(*source, *other) for other in others)

    def resolve_tile(self, tile: Tile, loc: object = None, ip: object = None) -> None:
        """Set `tile.op`, and its kind if its coordinates tell it. Tiles at one place share an operation."""
        if tile._place is not None:
            found = self.get_tile_type(*tile._place)
            if tile.tile_type not in (None, found):
                assert tile.tile_type is not None
                raise ValueError(
                    f"{tile} is used with tile_type={tile.tile_type.name}, "
                    f"but on {self._target.name} those coordinates indicate a {found.name}"
                )
            tile.tile_type = found
        if tile.tile_type is None:
            raise ValueError(f"cannot resolve {tile}: tile_type must be set, or else both coordinates")
        key = tile._place or id(tile)
        if key not in self._resolved:
            kind, scheme = tile.tile_type.name, tile.allocation_scheme
            op = LogicalTileOp(tile_type=kind, col=tile.col, row=tile.row, allocation_scheme=scheme)
            self._resolved[key] = tile, op
        tile.op = self._resolved[key][1]


class _Model(Device):
    """A device that its class names."""

    def __init_subclass__(cls, device: AIEDevice | None = None) -> None:
        if device is not None:
            cls._device = device
            _CLASSES[device.name] = cls

    def __init__(self) -> None:
        super().__init__(self._device)


_CLASSES: dict[str, type[_Model]] = {}


class NPU1(_Model, device=AIEDevice.npu1): ...


class NPU1Col1(_Model, device=AIEDevice.npu1_1col): ...


class NPU1Col2(_Model, device=AIEDevice.npu1_2col): ...


class NPU1Col3(_Model, device=AIEDevice.npu1_3col): ...


class NPU2(_Model, device=AIEDevice.npu2): ...


class NPU2Col1(_Model, device=AIEDevice.npu2_1col): ...


class NPU2Col2(_Model, device=AIEDevice.npu2_2col): ...


class NPU2Col3(_Model, device=AIEDevice.npu2_3col): ...


class NPU2Col4(_Model, device=AIEDevice.npu2_4col): ...


class NPU2Col5(_Model, device=AIEDevice.npu2_5col): ...


class NPU2Col6(_Model, device=AIEDevice.npu2_6col): ...


class NPU2Col7(_Model, device=AIEDevice.npu2_7col): ...


class XCVC1902(_Model, device=AIEDevice.xcvc1902): ...


class XCVE2302(_Model, device=AIEDevice.xcve2302): ...


class XCVE2802(_Model, device=AIEDevice.xcve2802): ...


NPU1Col4 = NPU1


def from_name(name: str, *, n_cols: int | None = 1) -> Device:
    """The device `npu` (which is `npu1`), `npu1` or `npu2` with `n_cols` columns or all, or any by name."""
    model = name.lower()
    model = {"npu": "npu1", **FORMER_NAMES}.get(model, model)
    if model not in TARGETS:
        raise ValueError(f"from_name: unknown device {name!r}; the devices are npu, {', '.join(TARGETS)}")
    columns = TARGETS[model].columns
    if name.lower() in ("npu", "npu1", "npu2") and n_cols not in (None, columns):
        if n_cols not in range(1, columns):
            raise ValueError(f"from_name: n_cols of {model} is 1 to {columns}, or None for all, not {n_cols}")
        model = f"{model}_{n_cols}col"
    return _CLASSES[model]()


def device_from_args(args: Any, *, dev_attr: str = "dev", n_cols: int | str | None = "auto") -> Device:
    """The device that parsed options name. With `"auto"` it has `args.n_cols` columns, or else one."""
    if n_cols == "auto":
        n_cols = getattr(args, "n_cols", None) or 1
    if isinstance(n_cols, str):
        raise ValueError(f"device_from_args: n_cols is a number, None or 'auto', not {n_cols!r}")
    return from_name(getattr(args, dev_attr), n_cols=n_cols)
