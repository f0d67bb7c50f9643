"""Adds two vectors on one Tensix core, with a reader, a compute kernel and a writer."""

import argparse
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

import anytile as at
from anytile.tenstorrent import TenstorrentDevice, metal
from anytile.testing import assert_ulp, reference

KERNELS = Path(__file__).with_name("kernels")
TILE = 32 * 32


def add(dev: TenstorrentDevice, x: NDArray[bfloat16], y: NDArray[bfloat16]) -> NDArray[bfloat16]:
    a, b, c = dev.buffer(x), dev.buffer(y), dev.empty(x.shape, bfloat16)
    tiles = -(-x.size // TILE)
    core = (0, 0)

    program = metal.Program()
    for index in (0, 1, 16):
        program.circular_buffer(core, index, pages=4, dtype=bfloat16)
    program.reader(
        KERNELS / "read_pairs.cpp",
        core,
        compile_args=[*a.accessor_args, *b.accessor_args],
        args=[a.address, b.address, 0, tiles],
    )
    program.compute(KERNELS / "add.cpp", core, args=[tiles])
    program.writer(
        KERNELS / "write_tiles.cpp", core, compile_args=c.accessor_args, args=[c.address, 0, tiles]
    )
    dev.run(program)
    return c.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-d", "--device", default="0", help="a card's number, or a spec such as tenstorrent:blackhole"
    )
    parser.add_argument("-s", "--seed", type=int, help="for the inputs; random by default")
    parser.add_argument("--runtime", help="sim or vendor")
    args = parser.parse_args()
    spec, index = ("tenstorrent", int(args.device)) if args.device.isdecimal() else (args.device, 0)

    x, y = np.random.default_rng(args.seed).uniform(0, 10, (2, 64 * TILE)).astype(bfloat16)
    with at.device(spec, index=index, runtime=args.runtime) as dev:
        assert isinstance(dev, TenstorrentDevice)
        sums = add(dev, x, y)
    assert_ulp(sums, reference(np.add, x, y), 1)
    print("The first sums, in bfloat16:")
    for a, b, c in zip(x[:10], y[:10], sums[:10], strict=True):
        print(f"  {a} + {b} = {c}")


if __name__ == "__main__":
    main()
