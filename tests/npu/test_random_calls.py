"""Seeded calls against NumPy. A design depends on shapes, strides and cores, and its C++ on the function."""

import random

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.testing import assert_ulp, reference

pytestmark = pytest.mark.filterwarnings("error")

SIZES = [2, 3, 4, 6, 9, 16, 31, 50, 64, 66, 130, 200]


def affine(x, column, bias, scale):
    return at.stage(x * scale + column) - bias, x - column


def centred(x, column, bias, scale):
    top = (x + bias).max(-1, keepdims=True)
    return x - top + column, (x - top).sum(-1) * scale


def dense(a, b, bias, residual, scale):
    return (np.maximum(a @ b + bias, residual) * scale,)


def whole_numbers(rng, shape, dtype):
    return np.random.default_rng(rng.randrange(2**32)).integers(-3, 4, shape).astype(dtype)


def laid_out(rng, dev, array):
    """A buffer of these values, which may be a view among NaN."""
    if not isinstance(array, np.ndarray) or rng.random() < 0.6:
        return array
    before = [rng.choice([0, 0, 1, 2]) for _ in array.shape]
    whole = np.full(
        [size + n + rng.choice([0, 1, 2]) for size, n in zip(array.shape, before, strict=True)],
        np.nan,
        array.dtype,
    )
    index = tuple(slice(n, n + size) for size, n in zip(array.shape, before, strict=True))
    whole[index] = array
    return dev.buffer(whole)[index]


def draw_call(rng, dev, function):
    batch, rows, columns = rng.choice([(), (), (3,), (9,)]), rng.choice(SIZES), rng.choice(SIZES)
    if function is dense:
        inner, stack = rng.choice(SIZES), rng.choice([(), batch])
        shapes = (*batch, rows, inner), (*stack, inner, columns), columns, (*batch, rows, columns)
        inputs = [*map(whole_numbers, 4 * [rng], shapes, [*3 * [bfloat16], np.float32]), 2.0]
        given = [laid_out(rng, dev, x) for x in inputs]
        if rng.random() < 0.5:
            given[1] = dev.buffer(inputs[1].mT).mT
        return inputs, given
    if rng.random() < 0.25:
        rows, columns = rng.choice([2, 5, 19]), rng.choice([1100, 5001, 17_000])
    shapes = (*batch, rows, columns), (*batch, rows, 1), columns
    inputs = [*map(whole_numbers, 3 * [rng], shapes, [bfloat16, bfloat16, np.float32]), 2.0]
    return inputs, [laid_out(rng, dev, x) for x in inputs]


def check_call(dev, function, seed):
    rng = random.Random(seed)
    cores = [tile for tile in dev.tiles if tile.kind is at.TileKind.COMPUTE]
    tiles = rng.sample(cores, rng.randint(2, len(cores))) if rng.random() < 0.4 else None
    inputs, given = draw_call(rng, dev, function)
    assert_ulp(dev.kernel(function, tiles=tiles)(*given), reference(function, *inputs))


@pytest.mark.parametrize("function", [affine, centred, dense])
@pytest.mark.parametrize(
    "model", ["npu1", *(pytest.param(n, marks=pytest.mark.slow) for n in ("npu2", "npu1_2col"))]
)
def test_any_shape_view_and_cores(model, function):
    with at.device(f"npu:{model}", schedule_seed=1) as dev:
        for seed in range(6):
            check_call(dev, function, f"{model} {seed}")


def draw_function(rng):
    steps = [
        lambda a, b: a + b,
        lambda a, b: np.clip(a * b, -5, 5),
        lambda a, b: np.where((a > b) ^ (a < 1), a, 2),
        lambda a, b: np.where(a.astype(bool) & (b.max(-1, keepdims=True) > 2), a, b),
        lambda a, b: at.stage(a - b),
        lambda a, b: a.T,
        lambda a, b: a - b.min(-1, keepdims=True),
        lambda a, b: np.clip(a + b.sum(0), -7, 7),
        lambda a, b: np.clip(a.astype(bfloat16) @ b.astype(bfloat16), -9, 9),
    ]
    program = [(rng.choice(steps), rng.randrange(-2, 0), rng.randrange(2 + n)) for n in range(4)]

    def function(*arguments):
        values = list(arguments)
        for step, a, b in program:
            values.append(step(values[a], values[b]))
        return values[-1], values[-2]

    return function


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 10))])
def test_any_function(npu, seed):
    rng = random.Random(seed)
    function, size = draw_function(rng), rng.choice(SIZES[:9])
    inputs = [whole_numbers(rng, (size, size), rng.choice([bfloat16, np.float32])) for _ in range(2)]
    assert_ulp(npu.kernel(function)(*inputs), reference(function, *inputs))
