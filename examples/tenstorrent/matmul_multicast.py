"""Multiplies matrices on a rectangle of cores, each of which makes one tile of the product.

DRAM is read once: the left column of cores multicasts A along the rows, on NoC 0, while the top row
multicasts B down the columns, on NoC 1.
"""

import argparse
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import NDArray

import anytile as at
from anytile.tenstorrent import TenstorrentDevice, metal

KERNELS = Path(__file__).with_name("kernels")


def matmul(dev: TenstorrentDevice, left: NDArray[bfloat16], right: NDArray[bfloat16]) -> NDArray[bfloat16]:
    """Every size is a multiple of 32, and the product has at least two tiles each way."""
    a, b = dev.buffer(left, layout="tile"), dev.buffer(right, layout="tile")
    c = dev.empty((left.shape[0], right.shape[1]), bfloat16, layout="tile")
    height, inner, width = left.shape[0] // 32, left.shape[1] // 32, right.shape[1] // 32
    cores = [(x, y) for y in range(height) for x in range(width)]
    noc = dev.noc_coords

    program = metal.Program()
    for index in (0, 1, 16):
        program.circular_buffer(cores, index, pages=2, dtype=bfloat16)

    def line(cb: int, stride: int, length: int) -> dict[str, int]:
        semaphores = {"ready": program.semaphore(cores), "arrived": program.semaphore(cores)}
        return {"cb": cb, "tiles": inner, "stride": stride, "receivers": length - 1, **semaphores}

    program.reader(
        KERNELS / "share_tiles.cpp",
        cores,
        compile_args=a.accessor_args,
        named_args=line(0, 1, width),
        common_args=[a.address],
        args={
            (x, y): [x == 0, y * inner, *noc((0, y)), *noc((1, y)), *noc((width - 1, y))] for x, y in cores
        },
    )
    # NoC 1 runs the other way, so its rectangles start at their far corner.
    program.writer(
        KERNELS / "share_tiles.cpp",
        cores,
        defines={"WRITES_RESULT": 1},
        compile_args=[*b.accessor_args, *c.accessor_args],
        named_args=line(1, width, height),
        common_args=[b.address, c.address],
        args={
            (x, y): [y == 0, x, *noc((x, 0)), *noc((x, height - 1)), *noc((x, 1)), y * width + x]
            for x, y in cores
        },
    )
    program.compute(KERNELS / "multiply.cpp", cores, args=[inner], fp32_dst=True)
    dev.run(program)
    return c.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="tenstorrent")
    parser.add_argument("--runtime", help="sim or vendor")
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    with at.device(args.device, runtime=args.runtime) as dev:
        assert isinstance(dev, TenstorrentDevice)
        width, height = dev.grid
        a = rng.uniform(-1, 1, (32 * height, 512)).astype(bfloat16)
        b = rng.uniform(-1, 1, (512, 32 * width)).astype(bfloat16)
        product = matmul(dev, a, b)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    error = np.abs(product.astype(np.float64) - exact).max() / np.abs(exact).max()
    print(
        f"{a.shape} @ {b.shape} on {width * height} cores: off by at most {error:.1e} of the largest element"
    )
    assert error < 2**-7


if __name__ == "__main__":
    main()
