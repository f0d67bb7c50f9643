"""The files of a launch: its Metalium C++, and `launch.json`, which says what each core has and does."""

import functools
import itertools
import json
import math
from typing import Any, NamedTuple

import numpy as np

from anytile import ResourceError
from anytile.backend import BlockKernel
from anytile.backend.build import resource
from anytile.backend.dtypes import BFLOAT16, FLOAT32
from anytile.backend.ir import Geometry, Index, block, split
from anytile.tenstorrent._codegen.compute import WHOLE_DST, Compute, compute_kernel
from anytile.tenstorrent._codegen.movers import Mover
from anytile.tenstorrent._codegen.streams import Private, Streams
from anytile.tenstorrent._includes import with_headers
from anytile.tenstorrent._models import Core
from anytile.tenstorrent._program import TILE_ELEMENTS, TILE_SIDE

_LEAST_TILES_PER_CORE = 4
_LARGEST_ALIGNMENT = 64

_MAKEFILE = """\
# ttnn compiles the kernels as it launches them, so there is nothing to build.
.PHONY: all
all:
"""


class Options(NamedTuple):
    cores: tuple[Core, ...]
    is_native: bool = False
    writes_temporary: bool = False


def generate(kernel: BlockKernel, geometry: Geometry, options: Options) -> dict[str, str]:
    streams, compute, sources = _kernels(kernel)
    scalars = dict(zip(kernel.body.arguments, kernel.signature.scalars, strict=True))

    def number(index: Index) -> int:
        return index if isinstance(index, int) else geometry.indices[scalars[index].name]

    kept = max((number(each.slots) for each in kernel.scratches), default=0)
    frame_slots = compute.frame_slots + compute.scratch_tiles * kept

    programs = math.prod(geometry.grid)
    cores = options.cores[
        : programs if streams.is_tilized or kernel.library else -(-programs // _LEAST_TILES_PER_CORE)
    ]
    ends = [programs * number // len(cores) for number in range(len(cores) + 1)]
    places = np.transpose(np.unravel_index(ends[:-1], geometry.grid)).tolist()
    args = [
        [end - first, *place] for (first, end), place in zip(itertools.pairwise(ends), places, strict=True)
    ]
    launch = {
        # Vecadd's Dst is bf16, which a NaN reaches and leaves as it would any other.
        "fp32_dst": _files(kernel)[-1] != "vecadd.cpp",
        "dst_full_sync": compute.dst_tiles == WHOLE_DST,
        "writes_temporary": options.writes_temporary,
        "grid": geometry.grid,
        "frame_slots": frame_slots,
        "arrays": [
            {
                "type": array.dtype.name,
                "is_written": array.is_written,
                "is_multiplied": bool(stream.side),
                "row_stride": number(stream.stride),
            }
            for array, stream in zip(kernel.signature.arrays, streams.arrays.values(), strict=True)
        ],
        "scalars": [each.dtype.name for each in kernel.signature.scalars],
        "circular_buffers": _circular_buffers(streams, frame_slots),
        "kernels": [{"file": file, "cores": cores, "args": args} for file in _files(kernel)],
    }
    fields = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in launch.items())
    return sources | {"launch.json": f"{{\n{fields}\n}}\n", "Makefile": _MAKEFILE}


@functools.lru_cache(256)
def _files(kernel: BlockKernel) -> list[str]:
    kinds = {type(each) for each in kernel.body.walk()}
    work = "matmul" if block.Dot in kinds else "rows" if block.Reduce in kinds else "elementwise"
    return [f"read_{work}.cpp", "write.cpp", f"{kernel.library.name if kernel.library else 'compute'}.cpp"]


@functools.lru_cache(256)
def _kernels(kernel: BlockKernel) -> tuple[Streams, Compute, dict[str, str]]:
    if (arrays := len(kernel.signature.arrays)) > min(Private):
        raise ResourceError(
            f"{kernel.signature.name}: a Tensix core has circular buffers for {min(Private)} arrays and "
            f"views, and this function uses {arrays} at once; split it into kernels that pass a Buffer"
        )
    streams, (reader, body, writer) = Streams(kernel), split(kernel)
    compute = compute_kernel(body, streams)
    read, write, _ = _files(kernel)
    generated = {
        read: Mover(reader, streams).reader(),
        write: Mover(writer, streams).writer(),
        "compute.cpp": compute.text,
    }
    sources: dict[str, str] = {}
    for name in _files(kernel):
        sources |= with_headers(name, lambda name: generated.get(name) or _shipped(name))
    return streams, compute, sources


def _circular_buffers(streams: Streams, frame_slots: int) -> list[dict[str, Any]]:
    """A page is a tile."""
    buffers = {number: (each.depth * each.tiles, each.dtype) for number, each in streams.arrays.items()}
    buffers[Private.FRAME] = frame_slots, FLOAT32
    for index, is_written in ((Private.READ_STAGING, False), (Private.WRITE_STAGING, True)):
        nbytes = max(
            (
                each.rows * (each.pitch * each.dtype.itemsize + _LARGEST_ALIGNMENT) + _LARGEST_ALIGNMENT
                for each, array in zip(streams.arrays.values(), streams.signature.arrays, strict=True)
                if array.is_written == is_written
            ),
            default=0,
        )
        buffers[index] = -(-nbytes // (TILE_ELEMENTS * BFLOAT16.itemsize)), BFLOAT16
    if operands := {each.side: each for each in streams.arrays.values() if each.side}:
        left, right = operands["Left"], operands["Right"]
        buffers |= {Private.LEFT_TILES: (left.tiles, BFLOAT16), Private.RIGHT_TILES: (right.tiles, BFLOAT16)}
        buffers[Private.TALLIES] = 2 * left.tiles * right.tiles // (left.pitch // TILE_SIDE) ** 2, FLOAT32
    return [
        {"index": index, "pages": pages, "type": dtype.name}
        | ({"only_if_not_finite": True} if index == Private.TALLIES else {})
        for index, (pages, dtype) in buffers.items()
        if pages
    ]


@functools.cache
def _shipped(name: str) -> str:
    return (resource("kernels/tenstorrent") / name).read_text(encoding="utf-8")
