"""The simulators on kernels written as users write them, against the vendors' whole headers."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from anytile._dtypes import Array
from anytile.npu import iron
from anytile.npu.iron.device import NPU1Col1
from anytile.tenstorrent import TenstorrentDevice, metal
from benchmarks._harness import Case

_POWER = 22
_TILE = 1024
_METALIUM_KERNELS = Path(__file__).parents[1] / "examples/tenstorrent/kernels"

_CUBIC = """
#include <aie_api/aie.hpp>

extern "C" void cubic(const bfloat16* in, bfloat16* out, int32_t size) {
  aie::set_rounding(aie::rounding_mode::conv_even);
  for (int32_t i = 0; i < size; i += 16) {
    const auto x = aie::load_v<16>(in + i);
    const auto square = aie::mul(x, x).to_vector<bfloat16>();
    aie::accum<accfloat, 16> sum;
    sum.from_vector(x);
    aie::store_v(out + i, aie::mac(sum, square, x).to_vector<bfloat16>());
  }
}
"""


def cases() -> Iterator[Case]:
    x, y = np.random.default_rng(0).standard_normal((2, 1 << _POWER), np.float32).astype(bfloat16)
    with at.device("npu") as device:
        yield _aie_cubic(device, x)
    with at.device("tenstorrent") as device:
        assert isinstance(device, TenstorrentDevice)
        yield _metalium_add(device, x, y)


def _aie_cubic(device: at.Device, x: Array) -> Case:
    tile, whole = _vector(_TILE), _vector(x.size)
    inputs, results = iron.ObjectFifo(tile, name="x"), iron.ObjectFifo(tile, name="y")
    cubic = iron.ExternalFunction("cubic", source_string=_CUBIC, arg_types=[tile, tile, np.int32])

    def core(source: Any, result: Any, function: Any) -> None:
        function(source.acquire(1), result.acquire(1), _TILE)
        source.release(1)
        result.release(1)

    def sequence(source: Any, result: Any) -> None:
        inputs.prod().fill(source)
        results.cons().drain(result, wait=True)

    worker = iron.Worker(core, [inputs.cons(), results.prod(), cubic])
    kernel = device.kernel(iron.Program(NPU1Col1(), iron.Runtime(sequence, [whole, whole]), [worker]))
    ours = functools.partial(kernel, device.buffer(x), out=device.empty(x.shape, bfloat16))
    out = np.empty_like(x)

    def numpy() -> Any:
        return np.add(np.multiply(np.multiply(x, x, out=out), x, out=out), x, out=out)

    return Case(f"npu x^3 + x 2^{_POWER}, aie_api", ours, {"numpy": numpy}, tolerance=2.0**-6)


def _metalium_add(device: TenstorrentDevice, x: Array, y: Array) -> Case:
    a, b, c = device.buffer(x), device.buffer(y), device.empty(x.shape, bfloat16)
    cores = [(column, row) for column in range(4) for row in range(4)]
    share = x.size // _TILE // len(cores)
    ranges = {core: (number * share, share) for number, core in enumerate(cores)}

    program = metal.Program()
    for index in (0, 1, 16):
        program.circular_buffer(cores, index, pages=2, dtype=bfloat16)
    program.reader(
        _METALIUM_KERNELS / "read_pairs.cpp",
        cores,
        compile_args=[*a.accessor_args, *b.accessor_args],
        args={core: [a.address, b.address, *tiles] for core, tiles in ranges.items()},
    )
    program.compute(_METALIUM_KERNELS / "add.cpp", cores, args={core: [share] for core in cores})
    program.writer(
        _METALIUM_KERNELS / "write_tiles.cpp",
        cores,
        compile_args=c.accessor_args,
        args={core: [c.address, *tiles] for core, tiles in ranges.items()},
    )

    def ours() -> tuple[at.Buffer, ...]:
        device.run(program)
        return c, a, b  # the program holds only addresses, so this keeps the inputs alive

    add = functools.partial(np.add, x, y, out=np.empty_like(x))
    name = f"tenstorrent add 2^{_POWER}, Metalium"
    return Case(name, ours, {"numpy": lambda: [add()]}, None, 2.0**-7, lambda result: [np.asarray(result[0])])


def _vector(length: int) -> Any:
    return np.ndarray[(length,), np.dtype[bfloat16]]  # type: ignore[misc]
