"""The parts of a Metalium program, as plain values that every runtime reads."""

import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike

from anytile.backend.build import possible_includes
from anytile.backend.dtypes import ByType
from anytile.tenstorrent._models import Core

Role: TypeAlias = Literal["reader", "writer", "compute"]

TILE_SIDE = 32
TILE_ELEMENTS = TILE_SIDE * TILE_SIDE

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
class CircularBufferSpec:
    cores: tuple[Core, ...]
    indices: tuple[int, ...]
    """More than one if they share its memory."""
    pages: int
    page_size: int
    dtype: np.dtype[Any]
    origin: str
    """The user's `file:line`."""

    @property
    def size(self) -> int:
        return self.pages * self.page_size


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

    @property
    def search_folders(self) -> list[Path]:
        return [*([self.path.parent] if self.path else []), *self.include_dirs]

    @property
    def macros(self) -> str:
        return "".join(f"#define {name} {value}\n" for name, value in self.defines.items())

    def own_headers(self) -> list[Path]:
        """The user's files that it may include, directly or not."""
        # With no folder to search, an absolute path would go unseen.
        places = possible_includes([self.macros + self.text], self.search_folders or [Path(os.devnull)])
        return [path for path in places if path.is_file()]


def element_type(what: str, dtype: DTypeLike) -> np.dtype[Any]:
    element = np.dtype(dtype)
    if element not in DATA_FORMATS:
        known = ", ".join(each.name for each in DATA_FORMATS)
        raise TypeError(f"{what}: the element type must be one of {known}, got {element}")
    return element


def integer(what: str, name: str, value: Any, least: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{what}: {name} must be an integer, got {value!r}") from None
    if number < least:
        raise ValueError(f"{what}: {name} must be at least {least}, got {number}")
    return number
