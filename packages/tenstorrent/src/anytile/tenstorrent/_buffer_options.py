"""From the options of `buffer` and `empty` to an array's layout and pages."""

import math
from typing import Any

import numpy as np

from anytile.backend.dtypes import BFLOAT16, DType
from anytile.tenstorrent._layout import Tiling
from anytile.tenstorrent._pages import Memory, Pages, Sharding
from anytile.tenstorrent._program import BLOCK_FLOATS, TILE_ELEMENTS, WHOLE_TILE, integer, tile_shape
from anytile.tenstorrent.metal import Shards


def tiling_of(dtype: DType, layout: object, tile: object, format: object) -> Tiling | None:
    if _choice("layout", layout, "row_major", "tile") == "row_major":
        if tile is not None or format is not None:
            raise ValueError("buffer: tile= and format= are for tiles; pass layout='tile' too")
        return None
    block_float = None if format is None else BLOCK_FLOATS[_choice("format", format, *BLOCK_FLOATS)]
    if block_float and dtype not in (BFLOAT16, np.float32):
        raise TypeError(f"buffer: format={format!r} holds bfloat16 or float32 values, got {dtype}")
    return Tiling(WHOLE_TILE if tile is None else tile_shape("buffer", tile), block_float)


def stored_bytes(shape: tuple[int, ...], dtype: DType, tiling: Tiling | None) -> int:
    return tiling.count(shape) * tiling.tile_bytes(dtype) if tiling else math.prod(shape) * dtype.itemsize


def pages_of(
    shape: tuple[int, ...],
    dtype: DType,
    tiling: Tiling | None,
    memory: object,
    page_size: object,
    shards: object,
) -> Pages:
    place: Memory = _choice("memory", memory, "dram", "l1")
    sharding = None
    page = tiling.tile_bytes(dtype) if tiling else TILE_ELEMENTS * dtype.itemsize
    if shards is not None:
        if not isinstance(shards, Shards):
            raise TypeError(f"buffer: shards must be a metal.Shards(cores, shape), got {shards!r}")
        if page_size is not None:
            raise ValueError("buffer: a shard's pages are its tiles, or its rows; leave page_size out")
        sharding = _sharding(shape, tiling, shards)
        page = page if tiling else shards.shape[1] * dtype.itemsize
    elif page_size is not None:
        page = integer("buffer", "page_size", page_size, 1)
        if page % dtype.itemsize:
            raise ValueError(
                f"buffer: page_size is in bytes, so must be a multiple of {dtype.itemsize}, got {page}"
            )
    return Pages(-(-stored_bytes(shape, dtype, tiling) // page), page, place, sharding)


def _sharding(shape: tuple[int, ...], tiling: Tiling | None, shards: Shards) -> Sharding:
    *leading, columns = tiling.padded_shape(shape) if tiling else (1, *shape)
    height, width = tiling.tile if tiling else (1, shards.shape[1])
    if shards.shape[0] % height or shards.shape[1] % width:
        raise ValueError(f"buffer: a shard must be whole {height}x{width} tiles, got shape {shards.shape}")
    if columns % width:
        raise ValueError(
            f"buffer: rows of {columns} do not divide into shards that are {width} wide; pad the array"
        )
    in_pages = shards.shape[0] // height, shards.shape[1] // width
    return Sharding(shards.cores, (math.prod(leading) // height, columns // width), in_pages)


def _choice(option: str, value: object, *choices: str) -> Any:
    spelling = str(value).lower().replace("-", "_")
    if spelling in choices:
        return spelling
    sharded = "; for a sharded buffer, pass shards=metal.Shards(cores, shape)" if "shard" in spelling else ""
    raise ValueError(f"buffer: {option} must be {' or '.join(map(repr, choices))}, got {value!r}{sharded}")
