"""CPU kernels on broadcast columns and shifted views, against the same function in NumPy."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from benchmarks._harness import Case

_TAPS = 32


def times_column(x: Any, column: Any) -> Any:
    return x * column


def stencil(x: Any) -> Any:
    return (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) / 4


def filtered(x: Any, taps: Any) -> Any:
    return sum(x[tap : len(x) - _TAPS + 1 + tap] * taps[tap] for tap in range(_TAPS))


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    work: list[tuple[str, Any, list[tuple[int, ...]]]] = [
        ("x * column", times_column, [(1024, 1024), (1024, 1)]),
        ("five-point stencil", stencil, [(1024, 1024)]),
        (f"{_TAPS}-tap filter", filtered, [(1 << 20,), (_TAPS,)]),
    ]
    with at.device("cpu") as device:
        for name, function, shapes in work:
            for dtype in map(np.dtype, (np.float32, bfloat16)):
                # Small whole numbers, on which NumPy's rounding after each step changes nothing.
                inputs = [random.integers(-2, 3, shape).astype(dtype) for shape in shapes]
                out, numpy = np.empty_like(function(*inputs)), functools.partial(function, *inputs)
                if function is times_column:
                    numpy = functools.partial(np.multiply, *inputs, out=out)
                ours = functools.partial(device.kernel(function), *inputs, out=out)
                yield Case(f"{name}, {dtype}", ours, {"numpy": numpy}, 2.0, out=out)
