"""Attention and convolution, against their definitions written out."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
from attending import attention_by_rows, normal

from anytile import ops
from anytile.backend import Target
from anytile.backend.dtypes import BFLOAT16, ELEMENT_TYPES
from anytile.testing import assert_ulp
from anytile.testing._interpreter import InterpretedDevice

CHIP = Target((2, 4), (2, 4, 4), ELEMENT_TYPES, (BFLOAT16,), word=4, attention_block=(4, 8))


TARGETS = {"blocks": CHIP, "weighs": replace(CHIP, library=frozenset({"weigh"}))}


@pytest.fixture(params=["cpu", *TARGETS])
def dev(request, cpu):
    return cpu if request.param == "cpu" else InterpretedDevice(TARGETS[request.param], splits=True)


@pytest.mark.parametrize(("causal", "masked"), [(False, None), (True, None), (False, bool), (True, BFLOAT16)])
def test_attention(dev, causal, masked):
    kernel = dev.kernel(lambda *arrays: ops.attention(*arrays, causal=causal, scale=0.25))
    sizes = [
        (4, 2, 9, 21, 6, 5),
        (2, 2, 1, 1, 1, 1),
        (3, 1, 7, 3, 17, 33),
        (1, 1, 0, 3, 2, 2),
        (2, 1, 2, 0, 2, 2),
    ]
    for number, (heads, shared, queries, keys, width, value_width) in enumerate(
        sizes + [(2, 1, 150, 203, 20, 16)] * (dev.name == "cpu")
    ):
        inputs = [
            normal(2, heads, queries, width),
            normal(2, shared, keys, width, seed=1),
            normal(2, shared, keys, value_width, seed=2),
        ]
        mask = normal(*[(queries, keys), (2, 1, 1, keys), (2, heads, queries, keys)][number % 3], seed=3)
        mask = (
            None
            if masked is None
            else mask > -0.5
            if masked is bool
            else np.where(mask < -1, -np.inf, mask).astype(masked)
        )
        want = attention_by_rows(*inputs, mask, causal, 0.25)
        assert_ulp(ops.attention(*inputs, mask, causal=causal, scale=0.25), want, 1)
        got = kernel(*inputs, *[mask] * (mask is not None)).numpy().astype(float)
        np.testing.assert_allclose(got, want, 2**-8, 1e-6 if dev.name == "cpu" else 2**-7)


@pytest.mark.parametrize("dtype", [bool, BFLOAT16])
def test_attention_of_broadcast_arrays(dev, dtype):
    def attend(q, k, v, mask):
        return ops.attention(np.broadcast_to(q, (2, 5, 6)), k, np.broadcast_to(v, (7, 4)), mask)

    kernel, arrays = dev.kernel(attend), (normal(2, 5, 1), normal(7, 6), normal(7, 1))
    for shape in (2, 5, 1), (2, 1, 1), (2, 1, 7):
        mask = (np.arange(np.prod(shape)).reshape(shape) % 3).astype(dtype)
        got, want = kernel(*arrays, mask).numpy(), attend(*arrays, mask)
        np.testing.assert_allclose(got.astype(float), want.astype(float), 2**-7, 2**-7)


def test_a_finite_mask_hides_no_row(dev):
    """Transformers masks with the lowest float, and a row that has only that weighs its keys alike."""
    q, k, v = (normal(1, 3, 4, seed=seed) for seed in range(3))
    mask = np.full((3, 3), np.finfo(np.float32).min)
    got = dev.kernel(ops.attention)(q, k, v, mask).numpy().astype(np.float32)
    np.testing.assert_allclose(got[0], [v[0].astype(np.float32).mean(0)] * 3, rtol=2**-7)


def test_attention_between_projections_is_one_launch(dev):
    def layer(x, w):
        q, k, v = (x @ w).reshape(len(x), 3, 4, -1).transpose(1, 2, 0, 3)
        return ops.attention(q, k[:2], v[:2]).swapaxes(0, 1).reshape(x.shape) @ w[:, :16]

    x, w = normal(10, 16), (normal(16, 48) / 4).astype(BFLOAT16)
    assert len(dev.kernel(layer).schedule(x, w).launches) == 3
    np.testing.assert_allclose(
        dev.kernel(layer)(x, w).numpy().astype(float), layer(x.astype(float), w.astype(float)), 0, 0.03
    )


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([(2, 3, 4), (2, 3, 5), (2, 3, 4)], "one width"),
        ([(3, 3, 4), (2, 3, 4), (2, 3, 4)], "divide"),
        ([(2, 3, 4), (2, 3, 4), (2, 3, 4), (3, 2)], "the mask"),
    ],
)
def test_attention_of_shapes_that_do_not_fit(cpu, shapes, message):
    for function in ops.attention, cpu.kernel(ops.attention):
        with pytest.raises(ValueError, match=message):
            function(*itertools.starmap(normal, shapes))


@pytest.mark.parametrize(
    ("window", "stride", "padding", "groups"),
    [((3, 3), 1, 1, 1), ((2, 3), (2, 1), (0, 2), 2), ((1, 1), 2, 0, 6)],
)
def test_conv2d(dev, window, stride, padding, groups):
    x, weight, bias = (np.round(normal(*shape)) for shape in [(2, 6, 7, 5), (6, 6 // groups, *window), (6,)])
    (down, across), widths = np.broadcast_to(stride, 2), np.broadcast_to(padding, 2)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *zip(widths, widths, strict=True)])
    want = np.empty(
        (2, 6, (padded.shape[2] - window[0]) // down + 1, (padded.shape[3] - window[1]) // across + 1)
    )
    for image, out, row, column in np.ndindex(want.shape):
        first = out // (6 // groups) * weight.shape[1]
        patch = padded[image, first:, row * down :, column * across :][
            : weight.shape[1], : window[0], : window[1]
        ]
        want[image, out, row, column] = (patch * weight[out].astype(float)).sum() + float(bias[out])

    def layer(*arrays):
        return ops.conv2d(*arrays, stride=stride, padding=padding, groups=groups)

    assert_ulp((layer(x, weight, bias), dev.kernel(layer)(x, weight, bias)), (want, want))


def test_the_host_copies_no_windows():
    dev, x, weight = InterpretedDevice(CHIP), normal(1, 3, 12, 12), normal(2, 3, 3, 3)
    report = dev.kernel(ops.conv2d).profile(dev.buffer(x), dev.buffer(weight))
    assert report.host_bytes < 2 * (x.nbytes + weight.nbytes)


@pytest.mark.parametrize("dtype", [BFLOAT16, np.int64])
def test_top_k_and_sorting(cpu, dtype):
    x = np.round(normal(3, 500) * 30).astype(dtype)
    x[1, [7, 9]] = np.nan if dtype == BFLOAT16 else 2**62
    wide = x.astype(float)
    for k in 0, 5, 300:
        values, indices = cpu.kernel(ops.top_k)(x, k)
        want = np.argsort(-np.nan_to_num(wide, nan=np.inf), stable=True)[:, :k]
        assert_ulp((indices, values), (want, np.take_along_axis(x, want, -1)))
        assert_ulp(ops.top_k(x, k), (values.numpy(), want))
    assert_ulp(cpu.kernel(lambda x: np.argsort(x.T, 0))(x), np.argsort(wide.T, 0, stable=True))


@pytest.mark.parametrize(
    "function", [ops.gelu, ops.layer_norm, ops.rms_norm, ops.silu, ops.softmax, np.round, np.cosh, np.var]
)
def test_a_function_of_bfloat16_is_bfloat16(function):
    assert InterpretedDevice(CHIP).kernel(lambda x: (x, function(x).dtype == BFLOAT16))(normal(2, 4))[1]


def test_conv2d_of_many_shapes(cpu):
    rng = np.random.default_rng(0)
    for window, stride, padding in [((3, 3), 1, 1), ((5, 2), (2, 3), (4, 0))]:
        layer = functools.partial(ops.conv2d, stride=stride, padding=padding)
        kernel = cpu.kernel(layer)
        for channels, filters, *image in [(70, 13, 40, 33), (1, 1, 1, 2), (3, 8, 9, 17), (0, 2, 3, 3)]:
            x, weight = (
                rng.integers(-2, 3, shape).astype(np.float32)
                for shape in [(2, channels, *image), (filters, channels, *window)]
            )
            for arrays in (x, weight), (np.asfortranarray(x), weight[..., ::-1]):
                assert_ulp(kernel(*arrays), layer(*arrays))
