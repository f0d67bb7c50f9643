"""The files of a launch: its Metalium C++, and `launch.json`, which says what each core has and does."""

import functools
import json
import math
from typing import Any, NamedTuple

import numpy as np

from anytile import ResourceError
from anytile.backend import BlockKernel
from anytile.backend.build import resource
from anytile.backend.dtypes import BFLOAT16, FLOAT32, INT32, DType
from anytile.backend.ir import Geometry, Index, Value, as_matrices, block, definitions, safe_magnitude
from anytile.tenstorrent._codegen import shares
from anytile.tenstorrent._codegen.blocks import TARGET
from anytile.tenstorrent._codegen.compute import WHOLE_DST, Compute, compute_kernel
from anytile.tenstorrent._codegen.movers import Mover
from anytile.tenstorrent._codegen.streams import Private, Streams
from anytile.tenstorrent._includes import with_headers
from anytile.tenstorrent._models import Core, Model
from anytile.tenstorrent._program import TILE_ELEMENTS

_LEAST_TILES_PER_CORE = 4
_CORES_FOR_VECADD = 24  # are enough to keep DRAM busy
_LARGEST_ALIGNMENT, _SCATTER_BYTES = 64, 16384  # as in stream.hpp

_MAKEFILE = """\
# ttnn compiles the kernels as it launches them, so there is nothing to build.
.PHONY: all
all:
"""


class Options(NamedTuple):
    cores: tuple[Core, ...]
    is_native: bool = False
    is_tiled: bool = False
    """Whether core's tiler made the kernel, whose operands' blocks start at multiples of their size."""
    model: Model | None = None
    """If it `is_tiled`."""


def generate(kernel: BlockKernel, geometry: Geometry, options: Options) -> dict[str, str]:
    scalars = dict(zip(kernel.body.arguments, kernel.signature.scalars, strict=True))
    ones = frozenset(value for value, each in scalars.items() if geometry.indices.get(each.name) == 1)
    streams, compute, sources = _kernels(kernel, ones, options.is_tiled)

    def number(index: Index) -> int:
        return index if isinstance(index, int) else geometry.indices[scalars[index].name]

    grid = geometry.grid or (1,)
    if streams.shared:
        assert options.model
        cores, grid, args = shares.of_a_product(grid, options.cores, options.model.noc_coords)
    else:
        cores, grid, args = shares.runs(
            grid, options.cores[: _cores_wanted(kernel, streams, math.prod(grid))]
        )
    kept = max((number(each.slots) for each in kernel.scratches), default=0)
    frames, buffers = _circular_buffers(streams, compute.slots.most + compute.scratch_tiles * kept)
    operands = {each.array for each in streams.all if each.operand}
    moves = (each.window for each in streams.parts.reader.body.walk() if isinstance(each, block.Move))
    strides = {streams.all[each.array].array: each.strides[0] for each in moves if each.strides}
    launch = {
        "fp32_dst": _files(kernel)[-1] != "vecadd.cpp",
        "dst_full_sync": compute.dst_tiles == WHOLE_DST,
        "safe_magnitude": safe_magnitude(kernel),
        "may_fill_nan": _may_fill_nan(kernel),
        "grid": grid,
        "frames": frames,
        "arrays": [
            {"type": array.dtype.name, "is_written": array.is_written}
            | ({"row_stride": number(strides[n])} if n in operands and options.is_tiled else {})
            for n, array in enumerate(kernel.signature.arrays)
        ],
        "scalars": [each.dtype.name for each in kernel.signature.scalars],
        "circular_buffers": buffers,
        "kernels": [{"file": file, "cores": cores, "args": args} for file in _files(kernel)],
    }
    if streams.shared and options.model:
        launch["semaphores"] = shares.SEMAPHORES
        launch["corner"] = {"core": cores[-1], "on_the_noc": options.model.noc_coords(cores[-1])}
    fields = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in launch.items())
    return sources | {"launch.json": f"{{\n{fields}\n}}\n", "Makefile": _MAKEFILE}


def _cores_wanted(kernel: BlockKernel, streams: Streams, programs: int) -> int:
    if kernel.library:
        return min(programs, _CORES_FOR_VECADD) if kernel.library.name == "vecadd" else programs
    is_light = max(map(streams.depth, streams.all)) > 2 and not any(
        each.regions for each in kernel.body.walk()
    )
    return -(-programs // _LEAST_TILES_PER_CORE) if is_light else programs


def _may_fill_nan(kernel: BlockKernel) -> bool:
    made = definitions(kernel).values()
    numbers = {each.result for each in made if isinstance(each, block.Constant) and not np.isnan(each.value)}
    fills = {
        each.fill for each in made if isinstance(each, block.Load) and each.fill and each.fill.dtype != INT32
    }
    return not fills <= numbers


@functools.lru_cache(256)
def _files(kernel: BlockKernel) -> list[str]:
    kinds = {type(each) for each in kernel.body.walk()}
    work = "matmul" if block.Dot in kinds else "rows" if block.Reduce in kinds else "elementwise"
    return [f"read_{work}.cpp", "write.cpp", f"{kernel.library.name if kernel.library else 'compute'}.cpp"]


@functools.lru_cache(256)
def _kernels(
    kernel: BlockKernel, ones: frozenset[Value], is_tiled: bool
) -> tuple[Streams, Compute, dict[str, str]]:
    streams = Streams(as_matrices(kernel, TARGET, ones), is_tiled)
    if len(streams.all) > min(Private):
        raise ResourceError(
            f"{kernel.signature.name}: a Tensix core has circular buffers for {min(Private)} arrays and "
            f"views, and this function uses {len(streams.all)} at once; split it into kernels that pass "
            "a Buffer"
        )
    compute, (read, write, _) = compute_kernel(streams), _files(kernel)
    generated = {
        read: Mover(streams.parts.reader, streams).reader(),
        write: Mover(streams.parts.writer, streams).writer(),
        "compute.cpp": compute.text(),
    }
    sources: dict[str, str] = {}
    for name in _files(kernel):
        sources |= with_headers(name, lambda name: generated.get(name) or _shipped(name))
    return streams, compute, sources


def _circular_buffers(streams: Streams, frame_slots: int) -> tuple[list[int], list[dict[str, Any]]]:
    """First the sizes of the frames, for the common arguments. A page is a tile."""

    def buffer(index: int, pages: int, dtype: DType, **more: object) -> dict[str, Any]:
        return {"index": index, "pages": pages, "type": dtype.name, **more}

    buffers, staging = [], {Private.READ_STAGING: 0, Private.WRITE_STAGING: 0}
    for number, each in enumerate(streams.all):
        dtype, (rows, pitch) = each.dtype, streams.extent(each.matrix)
        use = "write" if each.is_written else "multiply" if each.operand else "read"
        pages = streams.depth(each) * streams.count(each.matrix)
        buffers.append(buffer(number, pages, dtype, array=each.array, use=use))
        nbytes = rows * (pitch * dtype.itemsize + _LARGEST_ALIGNMENT)
        nbytes = max(nbytes, _SCATTER_BYTES * each.may_be_apart) + _LARGEST_ALIGNMENT
        index = Private.WRITE_STAGING if each.is_written else Private.READ_STAGING
        staging[index] = max(staging[index], -(-nbytes // (TILE_ELEMENTS * BFLOAT16.itemsize)))
    buffers += [buffer(index, pages, BFLOAT16) for index, pages in staging.items()]

    dots = [each for each in streams.parts.body.body.walk() if isinstance(each, block.Dot)]
    operands = max(
        (streams.count(dot.left.shape) + streams.count(dot.right.shape) for dot in dots), default=0
    )
    tallies = max((2 * streams.count(dot.result.shape) for dot in dots), default=0)
    is_foreseen = all(map(streams.feed, dots))
    buffers += [
        buffer(Private.FRAME, frame_slots, FLOAT32),
        buffer(Private.OPERANDS, operands, BFLOAT16),
        buffer(Private.VIEWS, operands, BFLOAT16, only_if_not_finite=is_foreseen),
        buffer(Private.TALLIES, tallies, FLOAT32, only_if_not_finite=is_foreseen),
    ]
    return [frame_slots, operands, tallies], [each for each in buffers if each["pages"]]


@functools.cache
def _shipped(name: str) -> str:
    return (resource("kernels/tenstorrent") / name).read_text(encoding="utf-8")
