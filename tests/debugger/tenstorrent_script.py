"""Triples a tile between the examples' reader and writer. The writer wants one tile too many."""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from anytile.tenstorrent import metal

KERNELS = Path(__file__).parents[2] / "examples/tenstorrent/kernels"

with at.device("tenstorrent") as dev:
    a = dev.buffer((np.arange(1024).reshape(32, 32) % 32 / 4).astype(bfloat16), layout="tile")
    c = dev.empty((32, 32), bfloat16, layout="tile")
    program = metal.Program()
    for index in (0, 1, 16):
        program.circular_buffer((0, 0), index, pages=2, dtype=bfloat16)
    twice = [*a.accessor_args] * 2
    program.reader(KERNELS / "read_pairs.cpp", (0, 0), compile_args=twice, args=[a.address, a.address, 0, 1])
    program.compute(Path(__file__).with_name("triple.cpp"), (0, 0), args=[1])
    program.writer(KERNELS / "write_tiles.cpp", (0, 0), compile_args=c.accessor_args, args=[c.address, 0, 2])
    dev.run(program)
