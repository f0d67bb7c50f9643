"""A use of each function of the array API standard whose result's shape is known, and of a few more.

Each takes two bfloat16 matrices `x` and `y`, and two of int32, `i` and `j`, all of one shape.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anytile import ops
from anytile._dtypes import BFLOAT16, FLOAT32, INT32

SHAPE = 6, 10


def inputs():
    rng = np.random.default_rng(0)
    floats = [
        (rng.permutation(np.arange(-30, 30)).reshape(SHAPE) * 0.125 + 0.0625).astype(BFLOAT16)
        for _ in range(2)
    ]
    return [*floats, rng.integers(-99, 99, SHAPE, INT32), rng.integers(0, 6, SHAPE, INT32)]


def _each(names, use):
    def bound(function):
        return lambda x, y, i, j: use(function, x, y, i, j)

    return {name: bound(getattr(np, name)) for name in names.split()}


def _assigned(array, x):
    array[1:-1] = x[2:]
    return array


def _as_float(answer, x):
    return x * float(answer)


STANDARD = (
    _each(
        "abs asinh atan ceil conj cos cosh exp expm1 floor imag isfinite isinf isnan", lambda f, x, *_: f(x)
    )
    | _each(
        "negative positive real reciprocal round sign signbit sin sinh square tan tanh trunc",
        lambda f, x, *_: f(x),
    )
    | _each("acos asin atanh", lambda f, x, *_: f(x / 4))
    | _each("acosh log log10 log1p log2 sqrt", lambda f, x, *_: f(abs(x) + 1))
    | _each(
        "add atan2 copysign divide floor_divide hypot logaddexp maximum minimum multiply",
        lambda f, x, y, *_: f(x, y),
    )
    | _each(
        "equal greater greater_equal less less_equal not_equal remainder subtract",
        lambda f, x, y, *_: f(x, y),
    )
    | _each("logical_and logical_or logical_xor", lambda f, x, y, *_: f(x > 0, y > 1))
    | _each(
        "bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor",
        lambda f, x, y, i, j: f(i, j),
    )
    | _each("argmax argmin max mean min prod std sum var", lambda f, x, *_: f(x, axis=0))
    | _each("all any count_nonzero", lambda f, x, *_: f(x > -2, axis=1))
    | _each("argsort cumulative_prod cumulative_sum diff flip sort unstack", lambda f, x, *_: f(x, axis=0))
    | _each("matrix_transpose ones_like tril triu zeros_like", lambda f, x, *_: f(x))
    | _each("concat stack", lambda f, x, y, *_: f([x, y * 2], axis=1))
    | {
        "arange": lambda x, *_: x + np.arange(x.shape[1]),
        "asarray": lambda x, *_: np.asarray(x) * np.asarray([[1.5], [2], [3], [4], [5], [6]]),
        "astype": lambda x, *_: np.astype(abs(x) * 50, np.uint8),
        "bitwise_invert": lambda x, y, i, j: np.bitwise_invert(i),
        "broadcast_arrays": lambda x, y, *_: np.broadcast_arrays(x[0], y[:, :1]),
        "broadcast_shapes": lambda x, y, *_: x.reshape(np.broadcast_shapes(x.shape, (1, 1, 1))),
        "broadcast_to": lambda x, *_: np.broadcast_to(x, (2, *x.shape)),
        "can_cast": lambda x, y, i, j: _as_float(np.can_cast(i, np.int64), x),
        "clip": lambda x, y, *_: np.clip(x, -1, abs(y)),
        "empty": lambda x, *_: _assigned(np.empty(x.shape), x)[1:-1],
        "empty_like": lambda x, *_: _assigned(np.empty_like(x), x)[1:-1],
        "expand_dims": lambda x, *_: np.expand_dims(x, axis=1),
        "eye": lambda x, *_: x * np.eye(*x.shape),
        "finfo": lambda x, *_: _as_float(np.finfo(x.astype(FLOAT32).dtype).eps, x),
        "from_dlpack": lambda x, y, i, j: np.from_dlpack(i) * 0.5,
        "full": lambda x, *_: np.full((3, 4), x[1, 2]),
        "full_like": lambda x, *_: np.full_like(x, 2.5),
        "iinfo": lambda x, y, i, j: _as_float(np.iinfo(i.dtype).bits, x),
        "isdtype": lambda x, y, i, j: _as_float(np.isdtype(i.dtype, "integral"), x),
        "isin": lambda x, y, *_: np.isin(x, y[0]),
        "linspace": lambda x, *_: x * np.linspace(0, 9, x.shape[1]),
        "logical_not": lambda x, *_: np.logical_not(x > 0),
        "matmul": lambda x, y, *_: np.matmul(np.round(x), np.round(y).T),
        "meshgrid": lambda x, y, *_: np.meshgrid(x[0], y[:, 0]),
        "moveaxis": lambda x, *_: np.moveaxis(x[None], 0, 1),
        "nextafter": lambda x, y, *_: (np.nextafter(*(each.astype(FLOAT32) for each in (x, y))) - x) * 2**23,
        "ones": lambda x, *_: _assigned(np.ones(x.shape), x),
        "permute_dims": lambda x, *_: np.permute_dims(x, (1, 0)),
        "pow": lambda x, y, *_: np.pow(abs(x), y),
        "repeat": lambda x, *_: np.repeat(x, 2, axis=0),
        "reshape": lambda x, y, *_: np.reshape(x + y[0], (4, -1)),
        "result_type": lambda x, y, i, j: _as_float(np.result_type(i, 1).itemsize, x),
        "roll": lambda x, *_: np.roll(x, (1, -2), (0, 1)),
        "searchsorted": lambda x, *_: np.searchsorted(np.arange(-4.0, 4), x),
        "squeeze": lambda x, *_: np.squeeze(x[:1], axis=0),
        "take": lambda x, y, i, j: np.take(x, j[0], axis=0),
        "take_along_axis": lambda x, y, i, j: np.take_along_axis(x, j, axis=1),
        "tensordot": lambda x, y, *_: np.tensordot(np.round(x), np.round(y), axes=(0, 0)),
        "tile": lambda x, *_: np.tile(x, (2, 1)),
        "vecdot": lambda x, y, *_: np.vecdot(x, y),
        "where": lambda x, y, *_: np.where(x > 0, x, y),
        "zeros": lambda x, *_: _assigned(np.zeros(x.shape), x),
    }
)

OTHERS = {
    "convolve": lambda x, y, *_: np.convolve(x[0], y[0, :3]),
    "correlate": lambda x, y, *_: np.correlate(x[0], y[0, :3], "same"),
    "einsum": lambda x, y, *_: np.einsum("ik,jk->ji", np.round(x), np.round(y[:4])),
    "linalg.norm": lambda x, *_: np.linalg.norm(x, axis=1),
    "ops.attention": lambda x, y, *_: ops.attention(x[:4] * 0, y, y * 0 + 3, causal=True),
    "ops.conv2d": lambda x, y, *_: ops.conv2d(
        np.round(x).reshape(1, 2, 6, 5), np.round(y[:4, :8]).reshape(4, 2, 2, 2), padding=1
    ),
    "ops.top_k": lambda x, *_: ops.top_k(x, 3),
    "pad": lambda x, *_: np.pad(x, 2, "reflect"),
    "sliding_window_view": lambda x, *_: sliding_window_view(x, 3, 0).max(-1),
    "split": lambda x, *_: np.split(x, 2),
    "@ in float32": lambda x, y, *_: (x / 3).astype(FLOAT32) @ y.T.astype(FLOAT32),
}
