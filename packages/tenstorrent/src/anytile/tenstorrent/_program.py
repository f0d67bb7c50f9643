"""The parts of a Metalium program, as plain values that every runtime reads."""

import operator
import os
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike

from anytile.backend.build import possible_includes
from anytile.backend.dtypes import ByType
from anytile.tenstorrent._models import L1_ALIGNMENT, Core

Role: TypeAlias = Literal["reader", "writer", "compute"]

TILE_SIDE = 32
FACE_SIDE = 16
TILE_ELEMENTS = TILE_SIDE * TILE_SIDE

origin: ContextVar[str] = ContextVar("origin", default="")
"""The `file:line` that a program's next part comes from, if that is not in the Python that adds it."""

FIDELITIES = ("LoFi", "HiFi2", "HiFi3", "HiFi4")

# Each element type's name and value in Metalium's `DataFormat`.
DATA_FORMATS = ByType(
    {
        np.dtype(bfloat16): ("Float16_b", 5),
        np.dtype(np.float32): ("Float32", 0),
        np.dtype(np.int32): ("Int32", 8),
        np.dtype(np.uint32): ("UInt32", 24),
        np.dtype(np.uint16): ("UInt16", 9),
        np.dtype(np.uint8): ("UInt8", 30),
    }
)


@dataclass(frozen=True)
class BlockFloat:
    """A format in which each row of a face shares one exponent."""

    name: str
    spelling: str
    code: int
    bits: int


BLOCK_FLOATS = {"bfp8": BlockFloat("bfp8", "Bfp8_b", 6, 8), "bfp4": BlockFloat("bfp4", "Bfp4_b", 7, 4)}

Format: TypeAlias = np.dtype[Any] | BlockFloat
TileShape: TypeAlias = tuple[int, int]
WHOLE_TILE = (TILE_SIDE, TILE_SIDE)


class PageLayout(NamedTuple):
    size: int
    format: Format
    tile: TileShape = WHOLE_TILE


@dataclass(frozen=True)
class CircularBufferSpec:
    cores: tuple[Core, ...]
    indices: tuple[int, ...]
    """More than one if they share its memory."""
    pages: int
    page_size: int
    dtype: Format
    origin: str
    """The user's `file:line`."""
    tile: TileShape = WHOLE_TILE
    unlike_the_first: tuple[tuple[int, PageLayout], ...] = ()
    """The indices whose pages differ from those that the fields above describe."""
    address: int | None = None
    """If its host has placed it."""
    on_buffer: bool = False

    @property
    def size(self) -> int:
        return self.pages * self.page_size

    @property
    def layouts(self) -> dict[int, PageLayout]:
        first = PageLayout(self.page_size, self.dtype, self.tile)
        return dict.fromkeys(self.indices, first) | dict(self.unlike_the_first)


@dataclass(frozen=True)
class SemaphoreSpec:
    cores: tuple[Core, ...]
    id: int
    initial: int
    origin: str


@dataclass(frozen=True)
class ComputeConfig:
    fp32_dst: bool = False
    unpack_to_dst: tuple[int, ...] = ()
    dst_full_sync: bool = False
    fidelity: str = "HiFi4"
    approx: bool = False
    precise_bfp8: bool = False


@dataclass(frozen=True)
class KernelSpec:
    role: Role
    name: str
    """A file name. Kernels of one program share a name only if they share their text."""
    text: str
    path: Path | None
    """The file that the text was read from. Its folder is searched for quoted includes."""
    cores: tuple[Core, ...]
    args: Mapping[Core, tuple[int, ...]]
    """Has every core. Like all arguments, the values are unsigned 32-bit words."""
    common_args: tuple[int, ...]
    compile_args: tuple[int, ...]
    named_args: Mapping[str, int]
    defines: Mapping[str, str]
    include_dirs: tuple[Path, ...]
    origin: str
    noc: int = 0
    processor: int | None = None
    """Which data-movement RISC-V runs it. None for a compute kernel."""
    compute: ComputeConfig = field(default_factory=ComputeConfig)
    metalium_dirs: tuple[Path, ...] = ()
    """A real Metalium's, for the headers that the simulator has no version of."""
    ttnn_dirs: tuple[Path, ...] = ()
    """Those of the ttnn that it is part of."""

    @property
    def search_folders(self) -> list[Path]:
        return [*([self.path.parent] if self.path else []), *self.include_dirs, *self.ttnn_dirs]

    @property
    def macros(self) -> str:
        return "".join(f"#define {name} {value}\n" for name, value in self.defines.items())

    def own_headers(self) -> list[Path]:
        """The user's files that it may include, directly or not."""
        # With no folder to search, an absolute path would go unseen.
        places = possible_includes([self.macros + self.text], self.search_folders or [Path(os.devnull)])
        return [path for path in places if path.is_file()]


def data_format(what: str, dtype: DTypeLike) -> Format:
    if isinstance(dtype, str) and dtype.lower() in BLOCK_FLOATS:
        return BLOCK_FLOATS[dtype.lower()]
    element = np.dtype(dtype)
    if element not in DATA_FORMATS:
        known = ", ".join([*(each.name for each in DATA_FORMATS), *map(repr, BLOCK_FLOATS)])
        raise TypeError(f"{what}: the element type must be one of {known}, got {element}")
    return element


def in_metalium(format: Format) -> tuple[str, int]:
    """Its name and value in `DataFormat`."""
    return (format.spelling, format.code) if isinstance(format, BlockFloat) else DATA_FORMATS[format]


def format_of_code(code: int) -> np.dtype[Any] | str:
    """From a value of Metalium's `DataFormat` to what `dtype=` takes."""
    formats: list[Format] = [*DATA_FORMATS, *BLOCK_FLOATS.values()]
    for format in formats:
        if in_metalium(format)[1] == code:
            return format.name if isinstance(format, BlockFloat) else format
    known = ", ".join(in_metalium(format)[0] for format in formats)
    raise ValueError(f"the simulator has no DataFormat {code}; it has {known} ({origin.get()})")


def tile_shape(what: str, tile: Any) -> TileShape:
    shapes = [(rows, columns) for rows in (1, 2, 4, 8, 16, 32) for columns in (16, 32)]
    if not isinstance(tile, tuple | list) or tuple(tile) not in shapes:
        raise ValueError(
            f"{what}: tile must be (rows, columns), with 1, 2, 4, 8, 16 or 32 rows and 16 or 32 columns, "
            f"got {tile!r}"
        )
    return int(tile[0]), int(tile[1])


def tile_bytes(format: Format, tile: TileShape = WHOLE_TILE) -> int:
    elements = tile[0] * tile[1]
    if isinstance(format, BlockFloat):
        return elements * format.bits // 8 + max(elements // FACE_SIDE, L1_ALIGNMENT)
    return elements * format.itemsize


def integer(what: str, name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what}: {name} must be an integer, got {value!r}") from None
    if number < least:
        raise ValueError(f"{what}: {name} must be at least {least}, got {number}")
    return number
