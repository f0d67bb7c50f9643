"""Seeded programs of maps, views, reductions and products, on windows of buffers, against NumPy."""

import random

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at

SIZES = [1, 3, 32, 37, 64, 130]


def as_operand(x):
    return np.clip(x, -3, 3).astype(np.float64 if x.dtype == np.float64 else bfloat16)


def draw_step(rng, values):
    """A function of the values so far. Whole numbers stay small, so that bf16 holds them exactly."""
    a, b = len(values) - 1 - rng.randrange(2), rng.randrange(len(values))
    rank = values[a].ndim
    axis, keepdims = rng.choice([-1, -1, 0]), rng.random() < 0.7
    index = tuple(
        rng.choice([slice(None), slice(1, None), slice(None, -2), slice(None, None, 2)]) for _ in range(rank)
    )
    return rng.choice(
        [
            lambda v: v[a] - v[b],
            lambda v: np.clip(v[a] * v[b], -5, 5),
            lambda v: np.where((v[a] > v[b]) ^ v[b].astype(bool), v[a], 2),
            lambda v: v[a][index],
            lambda v: v[a].mT,
            lambda v: np.clip(v[a].sum(axis, keepdims=keepdims), -9, 9),
            lambda v: v[a] - v[a].max(axis, keepdims=True),
            lambda v: v[a].min(axis, keepdims=keepdims),
            lambda v: np.clip(as_operand(v[a]) @ as_operand(v[b]), -9, 9),
            lambda v: np.clip(as_operand(v[a]) @ as_operand(v[b]).mT, -9, 9),
        ]
    )


def draw_window(rng, device, shape, dtype):
    """The whole of a buffer or a part, its contents, and the index of the part."""
    margins = [rng.choice([0, 0, 1, 16]) for _ in shape]
    sizes = [size + 2 * margin for size, margin in zip(shape, margins, strict=True)]
    whole = np.random.default_rng(rng.randrange(2**32)).integers(-3, 4, sizes).astype(dtype)
    index = (*(slice(margin, margin + size) for size, margin in zip(shape, margins, strict=True)), ...)
    return device.buffer(whole), whole, index


def check(device, seed):
    rng = random.Random(seed)
    sizes = [2, rng.choice(SIZES), rng.choice(SIZES)]
    shapes = [[rng.choice([size, size, size, 1]) for size in sizes[rng.randrange(3) :]] for _ in range(2)]
    windows = [
        draw_window(rng, device, shape, rng.choice([bfloat16, np.float32])) for shape in (*shapes, sizes)
    ]
    values, steps = [whole[index].astype(np.float64) for _, whole, index in windows], []
    while len(steps) < 4:
        step = draw_step(rng, values)
        try:
            value = np.asarray(step(values))
        except (ValueError, IndexError):  # NumPy refuses it too
            continue
        if value.size and np.abs(value).max() < 100:
            values.append(value)
            steps.append(step)

    def function(*arguments):
        values = list(arguments)
        for step in steps:
            values.append(step(values))
        return values[-1]

    dtype = rng.choice([bfloat16, np.float32])
    result, want, place = draw_window(rng, device, values[-1].shape, dtype)
    device.kernel(function, dtype=dtype)(*(buffer[index] for buffer, _, index in windows), out=result[place])
    want[place] = values[-1]
    np.testing.assert_array_equal(result.numpy(), want)


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 16))]
)
def test_against_numpy(seed):
    with at.device("tenstorrent:blackhole" if seed % 2 else "tenstorrent") as device:
        check(device, seed)
