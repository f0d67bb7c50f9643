"""The ways that the NPU's designs for reductions and matmul cut up their arrays."""

import functools
import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile.testing import assert_ulp, reference


@pytest.fixture(
    scope="module",
    params=["npu1", *(pytest.param(model, marks=pytest.mark.slow) for model in ("npu2", "npu1_1col"))],
)
def dev(request):
    with at.device(f"npu:{request.param}") as opened:
        yield opened


def whole_numbers(*shapes):
    """Small enough that every sum is exact."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(bfloat16) for shape in shapes]


def two_passes(x, y, weights, bias, scale):
    top = (x * weights).max(axis=-1, keepdims=True)
    total = (y - top).sum(axis=-1, keepdims=True)
    return x * scale + total + bias, total, y - top, top


def spread(x):
    return x.max(axis=-1) - x.min(axis=-1)


def fused(a, b, bias, residual, gate, scale):
    product = a @ b
    return np.maximum(product * scale + bias, residual), product * gate


def check(dev, function, *inputs):
    got, want = dev.kernel(function)(*inputs), reference(function, *inputs)
    for result, expected in zip(got, want, strict=True):
        assert_ulp(result, expected)


@pytest.mark.parametrize("shape", [(1, 1), (1100, 17), (37, 2001), (19, 5000)], ids=str)
def test_rows_of_any_length(dev, shape):
    check(dev, two_passes, *whole_numbers(shape, shape, shape[1:], shape[1:]), 0.5)


def test_long_rows_with_one_value_each(dev):
    x = np.ones((18, 40_001), bfloat16)
    x[np.arange(18), np.linspace(0, 40_000, 18).astype(int)] = [*range(2, 19), np.nan]
    np.testing.assert_array_equal(dev.kernel(spread)(x).numpy().astype(float), [*range(1, 18), np.nan])


@pytest.mark.parametrize(("batch", "rows", "inner", "columns"), [(1, 3, 2, 5), (2, 150, 130, 600)])
def test_products_of_any_size(dev, batch, rows, inner, columns):
    full = batch, rows, columns
    check(dev, fused, *whole_numbers((batch, rows, inner), (batch, inner, columns), columns, full, full), 2.0)


@pytest.mark.parametrize(("batch", "rows", "inner", "columns"), [(1, 384, 512, 1024), (2, 210, 330, 802)])
def test_a_wide_product_reads_its_left_factor_once(npu, batch, rows, inner, columns):
    a, b = whole_numbers((batch, rows, inner), (batch, inner, columns))
    got, report = npu.kernel(np.matmul).run_profiled([a, b])
    assert_ulp(got, reference(np.matmul, a, b))
    assert sum(report.channels[f"left{lane}"].nbytes for lane in range(4)) < 1.5 * a.nbytes


def test_the_most_scalars(dev):
    def weighted(scalars):
        return sum(value * (number + 1) for number, value in enumerate(scalars))

    def of_rows(x, bias, *scalars):
        return ((x * bias).sum(-1) + weighted(scalars),)

    def of_product(a, b, bias, *scalars):
        return (a @ b + bias + weighted(scalars),)

    x, b, bias = whole_numbers((4, 32), (32, 32), 32)
    scalars = [(-1.0) ** number for number in range(29)]
    check(dev, of_rows, x.astype(np.float32), bias.astype(np.float32), *scalars)
    check(dev, of_product, x, b, bias, *scalars)


def test_a_sum_is_as_good_at_any_length(dev):
    kernel = dev.kernel(lambda x: x.sum(-1))
    for length in (7000, 1 << 20):
        x = np.full((4, length), 0.1, np.float32)
        x[1, 0], x[2, 5], x[3, 9] = 1e8, np.inf, np.nan
        np.testing.assert_allclose(kernel(x), x.sum(-1, dtype=float), rtol=5e-7)


@pytest.mark.parametrize("shape", [(64, 64, 2_200_000), (64, 2_200_000, 64)], ids=str)
def test_rows_further_apart_than_a_descriptor_steps_take_few_transfers(dev, shape):
    a, b = (np.broadcast_to(bfloat16(1), sizes) for sizes in (shape[:2], shape[1:]))
    sources = dev.kernel(np.matmul).sources(a, b)  # a long sum may be several launches
    assert 0 < sum(text.count("dma_bd") for name, text in sources.items() if name.endswith("aie.mlir")) < 500


def test_a_very_wide_product_is_added_once_in_place(npu):
    a, b, c = whole_numbers((2, 2), (2, 1_048_583), (2, 1_048_583))
    total = npu.buffer(c.astype(np.float32))
    npu.kernel(lambda a, b, c: a @ b + c)(a, b, total, out=total)
    np.testing.assert_array_equal(total, a.astype(np.float32) @ b.astype(np.float32) + c)


@pytest.mark.slow
def test_a_very_deep_product(npu):
    a, b = whole_numbers((5, 2_097_157), (2, 2_097_157))
    product = npu.kernel(lambda a, b: a @ b.T, dtype=np.float32)(a, b)
    np.testing.assert_array_equal(product, a.astype(np.float32) @ b.T.astype(np.float32))


def test_a_product_reads_a_subnormal_factor_as_zero(npu):
    a, b = np.array([[2.0**-130, 1], [2.0**-100, 1]], bfloat16), np.array([[2.0**127] * 2, [1, 0]], bfloat16)
    np.testing.assert_array_equal(npu.kernel(np.matmul)(a, b).numpy().astype(float), [[1, 0], [2**27, 2**27]])


def test_more_transfers_than_the_driver_holds(dev):
    many = np.broadcast_to(bfloat16(1), (20_000_000, 10, 10))
    with pytest.raises(at.ResourceError, match="would take [0-9,]+ transfers.*fewer rows or matrices"):
        dev.kernel(np.matmul).sources(many, many)


def test_a_new_size_changes_no_cpp(dev):
    for function, small, large in [
        (spread, [(2, 3)], [(500, 5000)]),
        (spread, [(20, 20_000)], [(500, 50_000)]),
        (ops.layer_norm, [(90, 30), 30, 30], [(2, 2000), 2000, 2000]),
        (np.matmul, [(2, 3), (3, 4)], [(300, 200), (200, 700)]),
    ]:
        first, second = (dev.kernel(function).sources(*whole_numbers(*shapes)) for shapes in (small, large))
        assert [name for name in first if first[name] != second[name]] == ["aie.mlir"]


@pytest.mark.parametrize(("rows", "inner", "columns"), [(100, 384, 1000), (37, 70, 202)])
def test_the_host_rearranges_nothing(dev, rows, inner, columns):
    def dense(a, b, bias):
        return a @ b.T + bias

    inputs = whole_numbers((rows, inner), (columns, inner), columns)
    kernel, buffers = dev.kernel(dense), [dev.buffer(x) for x in inputs]
    assert kernel.profile(*buffers).host_bytes == 0
    assert_ulp(kernel(*buffers), reference(dense, *inputs))


def test_a_row_that_fits_is_sent_once(dev):
    (x,) = whole_numbers((2, 1024))
    channels = dev.kernel(ops.softmax).profile(x).channels
    assert sum(channels[name].nbytes for name in channels if re.fullmatch(r"in\d", name)) == x.nbytes


def test_attention_keeps_float32_between_launches(dev):
    def attend(q, k, v):
        return ops.softmax(q @ k.mT * 0.125).astype(bfloat16) @ v

    inputs = whole_numbers(*3 * [(3, 50, 32)])
    got, want = dev.kernel(attend)(*inputs).numpy(), reference(attend, *inputs)
    np.testing.assert_allclose(got.astype(float), want.astype(float), atol=2**-5)


def test_a_large_product_uses_every_core():
    with at.device("npu:npu1") as dev:
        design = dev.kernel(np.matmul).sources(*whole_numbers((256, 64), (64, 256)))["aie.mlir"]
    assert design.count("aie.core(") == 16


@pytest.mark.slow
def test_an_encoder_layer(check_encoder_layer):
    with at.device("npu") as dev:
        check_encoder_layer(dev)


def test_attention_takes_smaller_blocks_of_wide_heads(npu):
    inputs = np.random.default_rng(0).standard_normal((3, 4, 50, 128)).astype(bfloat16)
    attend = functools.partial(ops.attention, causal=True)
    got, want = npu.kernel(attend)(*inputs).numpy(), attend(*inputs)
    np.testing.assert_allclose(got.astype(float), want.astype(float), atol=2**-6)
