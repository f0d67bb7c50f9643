"""A matmul with multicasts both ways, as tt-metal's `test_matmul_2d_host_perf` has it on 8 x 8 cores."""

import gc
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

from anytile.tenstorrent import TenstorrentDevice, metal

_KERNELS = Path(__file__).with_name("tenstorrent_kernels")
_GRID, _TILE = 8, 32
_CORES = [(x, y) for y in range(_GRID) for x in range(_GRID)]


def microseconds(device: TenstorrentDevice, size: int, fidelity: str, *, is_sharded: bool) -> float:
    """Of a square product. If it `is_sharded`, the left operand and the result lie in L1."""
    gc.collect()  # an earlier program may still hold its buffers in L1
    tiles = size // _TILE
    depth, blocks = tiles // _GRID, 1 if is_sharded else 2
    side = depth // blocks
    part_rows, part_columns = (1, side) if is_sharded else (4, 2)
    sizes = {"tiles": tiles, "side": side, "depth": depth, "blocks": blocks}
    sizes |= {"part_rows": part_rows, "part_columns": part_columns}

    # The left operand picks rows of the right one, so the product is exact at any fidelity.
    random = np.random.default_rng(0)
    picks, right = random.permutation(size), random.integers(-8, 8, (size, size), np.int8).astype(bfloat16)
    shards = {"memory": "l1", "shards": metal.Shards(_CORES, (size // _GRID,) * 2)} if is_sharded else {}
    a = device.buffer(np.eye(size, dtype=bfloat16)[picks], layout="tile", **shards)
    b, c = device.buffer(right, layout="tile"), device.empty((size, size), bfloat16, layout="tile", **shards)

    program = metal.Program()
    for index in (0, 1):
        program.circular_buffer(_CORES, index, pages=2 * side * depth, dtype=bfloat16)
    if is_sharded:
        program.circular_buffer(_CORES, 2, pages=side * depth, dtype=bfloat16, on=a)
    program.circular_buffer(_CORES, 16, pages=side * side, dtype=bfloat16, on=c if is_sharded else None)
    program.circular_buffer(_CORES, 24, pages=side * side, dtype=bfloat16)
    for _ in range(6):
        program.semaphore(_CORES)

    # Cores in the right half that only receive swap their NoCs, to spread the result over both.
    swapped = [(x, y) for x, y in _CORES if x > _GRID // 2 and y > 0 and not is_sharded]
    for swaps, cores in enumerate(([core for core in _CORES if core not in swapped], swapped)):
        for cb, (add, operand) in enumerate(((program.reader, a), (program.writer, b)) if cores else ()):
            lines = {(x, y): [(x, n) if cb else (n, y) for n in range(_GRID)] for x, y in cores}
            roles = {"cb": cb, "is_sharded": int(is_sharded and not cb), "writes": int(cb and not is_sharded)}
            add(
                _KERNELS / "share_blocks.cpp",
                cores,
                noc=(1 - cb) ^ swaps,
                named_args=sizes | roles,
                common_args=[operand.address, c.address],
                args={
                    core: [*core, *(n for each in line for n in device.noc_coords(each))]
                    for core, line in lines.items()
                },
            )
    program.compute(_KERNELS / "multiply_blocks.cpp", _CORES, named_args=sizes, fidelity=fidelity)

    report = device.run(program)
    np.testing.assert_array_equal(c.numpy(), right[picks])
    parts = report.predicted
    return (parts["on the chip"] + parts["launches"]) * 1e6
