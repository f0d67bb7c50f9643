"""Triton kernels on the CPU against PyTorch's own operations, and on the simulators against traced ones."""

import functools
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.nn import functional

import anytile as at
import anytile.triton
from anytile import _text, ops
from benchmarks import _triton_kernels as kernels
from benchmarks._harness import Call, Case, race
from benchmarks._peers import as_arrays

_MOST_CYCLES = 1.5


def launch(kernel: Any, programs: int, out: torch.Tensor, *arguments: Any, **sizes: int) -> Call:
    def call() -> torch.Tensor:
        kernel[(programs,)](*arguments, **sizes)
        return out

    return call


def softmax(x: torch.Tensor) -> Call:
    out, (rows, width) = torch.empty_like(x), x.shape
    return launch(kernels.softmax, rows, out, x, out, width, width, BLOCK=1 << (width - 1).bit_length())


def matmul(a: torch.Tensor, b: torch.Tensor) -> Call:
    out, side = torch.empty_like(a), len(a)
    return launch(
        kernels.matmul, (side // 128) ** 2, out, a, b, out, side, side, side, SIDE=128, DEPTH=32, BAND=4
    )


def cases() -> Iterator[Case]:
    with anytile.triton.use("cpu") as run:
        for dtype in (torch.float32, torch.bfloat16):
            name, tolerance = str(dtype).removeprefix("torch."), 2.0**-6 if dtype == torch.bfloat16 else 1e-5
            x, y, out, theirs = torch.randn(4, 1_000_000, dtype=dtype)
            ours = launch(kernels.add, 977, out, x, y, out, len(x), BLOCK=1024)
            yield Case(
                f"add 1e6, {name}",
                ours,
                {"torch": functools.partial(torch.add, x, y, out=theirs)},
                1,
                0,
                as_arrays,
            )

            x, out, theirs = torch.randn(3, 1024, 4000, dtype=dtype)
            peer = functools.partial(torch.softmax, x, -1, out=theirs)
            yield Case(f"softmax 1024 x 4000, {name}", softmax(x), {"torch": peer}, 1, tolerance, as_arrays)

            gain, bias = torch.randn(2, 4000, dtype=dtype)
            ours = launch(kernels.layer_norm, 1024, out, x, gain, bias, out, 4000, 1e-5, BLOCK=4096)
            peer = functools.partial(functional.layer_norm, x, [4000], gain, bias)
            yield Case(f"layer norm 1024 x 4000, {name}", ours, {"torch": peer}, 1, tolerance, as_arrays)

        a, b, theirs = torch.randn(3, 1024, 1024, dtype=torch.bfloat16)
        peer = functools.partial(run.device.kernel(np.matmul), a, b, out=theirs)
        yield Case("matmul 1024 cubed", matmul(a, b), {"np.matmul, traced": peer}, 0.7, 2.0**-7, as_arrays)

    rows = [["measure", "figure", "limit", ""]]
    for name, figure, limit in (*_waits(), *_cycles()):
        rows.append([name, f"{figure:.3g}", f"{limit:g}", "met" if figure <= limit else "MISSED"])
    print(_text.table(rows), flush=True)
    if any(row[-1] == "MISSED" for row in rows):
        raise SystemExit(1)


def _waits() -> Iterator[tuple[str, float, float]]:
    x, y, out = torch.ones(3, 16, dtype=torch.float16)
    small = launch(kernels.add, 1, out, x, y, out, 16, BLOCK=16)
    with tempfile.TemporaryDirectory() as empty, anytile.triton.use("cpu") as run:
        with mock.patch.dict("os.environ", ANYTILE_CACHE_DIR=empty, TRITON_CACHE_DIR=empty):
            start = time.perf_counter()
            small()
            yield "a first launch, in seconds", time.perf_counter() - start, 3

        def dispatch() -> object:
            vars(run)["_launch"] = lambda *_: None
            try:
                return small()
            finally:
                del run._launch

        ours, peers = race(Case("", small, {"": dispatch}, answer=as_arrays), 0.1)
        yield "a cached launch beyond Triton's dispatch, in microseconds", (ours - peers[""]) * 1e6, 50


def _cycles() -> Iterator[tuple[str, float, float]]:
    work: dict[str, tuple[Callable[..., Call], Callable[..., Any], Any]] = {
        "softmax 512 x 1000": (softmax, ops.softmax, torch.randn(1, 512, 1000).bfloat16()),
        "matmul 512 cubed": (matmul, np.matmul, torch.randn(2, 512, 512).bfloat16()),
    }
    for spec in ("npu:npu2", "tenstorrent"):
        with at.device(spec) as device, anytile.triton.use(device, profile=True) as run:
            for name, (in_triton, traced, inputs) in work.items():
                in_triton(*inputs)()
                ours, theirs = run.reports[-1].cycles, device.kernel(traced).profile(*inputs).cycles
                assert ours and theirs
                yield f"{spec} {name}, modelled cycles over the traced one's", ours / theirs, _MOST_CYCLES
