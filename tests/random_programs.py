"""Draws programs of all that can be traced, on strided arrays of every type, to compare with NumPy."""

import random
import re

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import anytile as at
from anytile._dtypes import ARRAY_TYPES, is_float
from anytile.backend import Target
from anytile.testing import assert_ulp, reference


def assigned(x, index, value):
    x = np.array(x)
    x[index] = value
    return x


def added_to(x, index, value):
    x = (x + 1)[...]
    x[index] += value
    return x


def draw_step(rng, values, target):
    """A function of the values so far. Whole numbers stay small, so that every type holds them exactly."""
    a, b = len(values) - 1 - rng.randrange(min(3, len(values))), rng.randrange(len(values))
    rank = values[a].ndim
    axis, order = rng.randrange(-rank, rank) if rank else None, rng.sample(range(rank), rank)
    index = tuple(rng.choice([slice(None), slice(1, None), slice(None, None, -2), None, -1]) for _ in order)
    keepdims, dtype = rng.random() < 0.6, rng.choice([bool, np.int16, np.int64, np.float32])
    shape = rng.sample(values[a].shape, rank)
    shape = rng.choice([[-1], shape, [*shape[:1], -1], [1, *shape, 1]])
    mode, count = rng.choice(["constant", "edge", "reflect", "symmetric", "wrap"]), rng.randrange(4)
    widths, known = (
        [(rng.randrange(3), rng.randrange(5)) for _ in order],
        np.array(rng.choices([-1, 0, 1], k=count), int),
    )
    first, second = ("".join(rng.choices("ijkl", k=values[n].ndim)) for n in (a, b))
    kept = "".join(letter for letter in "kjli" if letter in first + second and rng.random() < 0.6)
    sums = f"{first},{second}->{kept}"
    picks = [rng.choice([slice(None), slice(None, None, -1), 0, None, "known", "traced"]) for _ in order]

    def picked(v):
        arrays = {"known": known, "traced": (v[b] > 1).astype(np.int8) - 1}
        return v[a][tuple(arrays[each] if isinstance(each, str) else each for each in picks)]

    gathers = [
        picked,
        lambda v: np.take_along_axis(v[a], np.argmax(v[a], axis, keepdims=True), axis),
        lambda v: np.take(v[a], v[b].astype(np.int16), axis, mode="wrap"),
        lambda v: np.searchsorted(np.arange(count), v[a], "right"),
    ]
    sorts = [lambda v: np.sort(v[a], axis), lambda v: np.argsort(v[a], axis, stable=True)]
    return rng.choice(
        [
            *gathers * target.gathers,
            *sorts * ("order" in target.library),
            lambda v: v[a].reshape(shape),
            lambda v: v[a].transpose(order).reshape(shape),
            lambda v: np.concatenate([v[a], v[b] * 2, v[a]], axis),
            lambda v: np.stack([v[a], v[b]], -1),
            lambda v: np.pad(v[a], widths, mode),
            lambda v: np.roll(v[a], count, axis),
            lambda v: np.tile(v[a], (count, 1)),
            lambda v: np.repeat(v[a], count, axis),
            lambda v: np.flip(v[a], axis),
            lambda v: np.take(v[a], known, axis),
            lambda v: np.array_split(v[a], 2, axis or 0)[count % 2],
            lambda v: np.triu(v[a], count - 1),
            lambda v: np.diagonal(v[a], count - 1),
            lambda v: sliding_window_view(v[a], 2, axis or 0),
            lambda v: assigned(v[a], index, np.minimum(v[b], 1)),
            lambda v: assigned(v[a], index, v[a][index][::-1]),
            lambda v: added_to(v[a], index, 1),
            lambda v: np.minimum(np.cumsum(v[a], axis), 9),
            lambda v: np.prod(np.minimum(v[a], 1), axis, keepdims=keepdims),
            lambda v: np.argmin(v[a], axis if count else None, keepdims=keepdims),
            lambda v: np.any(v[a], tuple(order[1:])) | np.all(v[b]),
            lambda v: np.count_nonzero(v[a], axis) % 9,
            lambda v: np.einsum(sums, *(np.minimum(v[n], 1).astype(np.float32) for n in (a, b))) % 7,
            lambda v: np.floor(v[a] * 0.75) + np.ceil(v[b] / 2) // 2,
            lambda v: np.convolve(
                np.minimum(v[a], 2).ravel(), known + 1, ["full", "same", "valid"][count % 3]
            ),
            lambda v: np.correlate(
                known + 1, np.minimum(v[a], 2).ravel(), ["full", "same", "valid"][count % 3]
            ),
            lambda v: v[a] + v[b],
            lambda v: np.clip(v[a] * v[b], 0, 5),
            lambda v: np.where(v[a] > v[b], v[a], 2),
            lambda v: np.maximum(v[a], v[b]) * (v[b] != 1),
            lambda v: np.abs(v[a] * 2 - 3) // 2 if v[a].dtype.kind == "i" else np.tanh(v[a] * 0.0) + v[a],
            lambda v: v[a].astype(dtype),
            lambda v: v[a][index],
            lambda v: v[a].transpose(order),
            lambda v: np.minimum(v[a].sum(axis, keepdims=keepdims), 7),
            lambda v: v[a] + v[a].max(axis, keepdims=True),
            lambda v: v[a].min(axis, keepdims=keepdims),
            lambda v: np.minimum(np.minimum(v[a], 3) @ np.minimum(v[b], 3), 9),
            lambda v: np.minimum(np.minimum(v[a], 3) @ np.matrix_transpose(np.minimum(v[b], 3)), 9),
        ]
    )


def draw_array(rng, sizes):
    shape = [rng.choice([size, size, size, 1]) for size in sizes[rng.randrange(len(sizes)) :]]
    whole = np.random.default_rng(rng.randrange(2**32)).integers(0, 4, [2 * size for size in shape])
    steps = [rng.choice([slice(size), slice(size), slice(None, None, -2)]) for size in shape]
    array = whole.astype(rng.choice(ARRAY_TYPES))[tuple(steps)]
    return array if rng.random() < 0.4 else array.copy(rng.choice("CCF"))


def draw(seed, length, sizes, target):
    rng = random.Random(seed)
    sizes = [rng.choice(sizes) for _ in range(rng.randint(1, 4))]
    inputs = [draw_array(rng, sizes) for _ in range(3)]
    values, steps = [x.astype(np.float64) if is_float(x.dtype) else x for x in inputs], []
    while len(steps) < length:
        step = draw_step(rng, values, target)
        try:
            value = np.asarray(step(values))
        except (ValueError, TypeError, IndexError):  # NumPy refuses it too
            continue
        if value.size < 2000 and value.ndim < 6 and (not value.size or value.max() < 100):
            values.append(value.astype(np.int32) if value.dtype == np.uint64 else value)  # a sum of uint8
            steps.append(step)

    def function(*arguments):
        values = list(arguments)
        for step in steps:
            values.append(step(values))
        return values[-1], values[-2], values[-3]

    return function, inputs, values[:-4:-1]


def check(device, seed, length, sizes):
    function, inputs, want = draw(seed, length, sizes, device.compiler_target or Target((1, 1), (1, 1, 1)))
    if seed % 3 == 0:
        inputs = [device.buffer(np.stack([x, x]).T).T[1] for x in inputs]
    got = device.kernel(function)(*inputs)
    assert [is_float(x.dtype) for x in got] == [is_float(x.dtype) for x in want]
    assert_ulp(got, tuple(want))
    outputs = tuple(np.empty((*x.shape[::-1], 2), x.dtype)[..., 0].T for x in got)
    if seed % 4 == 0:
        assert_ulp(device.kernel(function)(*inputs, out=outputs), reference(function, *inputs))


def refusals(device, seeds, length=4, sizes=(0, 1, 3, 3, 3, 5, 37, 37, 37)):
    """Checks a program for each seed, and counts those that have a type which the device lacks."""
    count = 0
    for seed in seeds:
        try:
            check(device, seed, length, sizes)
        except at.CompileError as error:
            assert re.search("it has no u?int", str(error))
            count += 1
    return count
