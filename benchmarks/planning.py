"""How long a large function takes to trace, plan and generate, and how that grows."""

import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from anytile import _text
from benchmarks._harness import Case

_OPERATIONS, _LIMIT_SECONDS = 5000, 2


def arithmetic(x: Any, weight: Any) -> Any:
    return np.tanh(x * 0.5 + weight[0]) - x


def stencil(x: Any, weight: Any) -> Any:
    return (np.roll(x, 1, 0) + np.roll(x, -1, 1)) * weight[0]


def layer(x: Any, weight: Any) -> Any:
    x = x + np.maximum(x @ weight, 0) @ weight.T
    return x / np.sqrt((x * x).mean(-1, keepdims=True))


# Each step, and the NumPy operations in it.
_STEPS: dict[Callable[..., Any], int] = {arithmetic: 5, stencil: 5, layer: 9}


def seconds(device: at.Device, step: Callable[..., Any], count: int) -> float:
    def function(x: Any, weight: Any) -> Any:
        return functools.reduce(lambda x, _: step(x, weight), range(count), x)

    start = time.perf_counter()
    device.kernel(function).sources(*np.zeros((2, 64, 64), bfloat16))
    return time.perf_counter() - start


def cases() -> list[Case]:
    """These have a limit rather than peers, so this prints a table of its own and has no cases."""
    rows = [["function", f"{_OPERATIONS} operations", "twice as many", "limit", ""]]
    with at.device("cpu") as device:
        for step, operations in _STEPS.items():
            short, long = (
                min(seconds(device, step, -(-total // operations)) for _ in range(2))
                for total in (_OPERATIONS, 2 * _OPERATIONS)
            )
            verdict = "met" if short < _LIMIT_SECONDS else "MISSED"
            rows.append([step.__name__, f"{short:.3g} s", f"{long:.3g} s", f"{_LIMIT_SECONDS} s", verdict])
    print(_text.table(rows), flush=True)
    if any(row[-1] == "MISSED" for row in rows):
        raise SystemExit(1)
    return []
