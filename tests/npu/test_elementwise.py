"""The designs generated for traced functions, where they go beyond the conformance suite."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile.testing import reference


def whole_numbers(shape, count, dtype):
    """Small enough that every sum is exact."""
    rng = np.random.default_rng(0)
    return [rng.integers(-7, 8, shape).astype(dtype) for _ in range(count)]


def skipping(stages):
    def chain(x, bias, scale):
        value = x
        for _ in range(stages - 1):
            value = at.stage(bias - value)
        return value + scale * x, value

    return chain


@pytest.mark.parametrize(("model", "shape"), [("npu1_2col", (3, 7)), ("npu1", (37, 331))])
def test_stages_are_cores_that_wind_through_the_columns(model, shape):
    (x,), (bias,), function = (
        whole_numbers(shape, 1, bfloat16),
        whole_numbers(shape[1], 1, bfloat16),
        skipping(6),
    )
    with at.device(f"npu:{model}", schedule_seed=5) as dev:
        kernel = dev.kernel(function)
        for got, want in zip(kernel(x, bias, 2.0), reference(function, x, bias, 2.0), strict=True):
            assert np.array_equal(got, want)
        report = kernel.profile(x, bias, 2.0)
    cores = {f"core (0, {row})" for row in range(2, 6)} | {"core (1, 5)", "core (1, 4)"}
    assert cores <= set(report.actors)
    assert {f"stage{n}_0_0" for n in range(1, 6)} <= set(report.channels)


def test_more_stages_than_cores():
    x = np.ones(8, bfloat16)
    with pytest.raises(at.ResourceError, match="6 stages, each of which takes a core, and npu1_1col has 4"):
        at.device("npu:npu1_1col").kernel(skipping(6))(x, x, 1.0)


def test_the_most_inputs_and_results_fit_one_column():
    def differences(a, b, c, d, e, f, g, h, shift):
        return a - b, b - c, c - d, d - e, e - f, f - g, g - h, h + shift

    inputs = [*whole_numbers(5001, 8, np.float32), 0.5]
    with at.device("npu:npu1_1col") as dev:
        kernel = dev.kernel(differences)
        for got, want in zip(kernel(*inputs), differences(*inputs), strict=True):
            assert np.array_equal(got, want)
        assert sequence_of(kernel, *inputs).count(": memref") <= 16


def sequence_of(kernel, *inputs):
    return next(
        line for line in kernel.sources(*inputs)["aie.mlir"].splitlines() if "runtime_sequence" in line
    )


def test_the_sequence_does_not_grow_with_the_arrays(npu):
    kernel, (bias,) = npu.kernel(skipping(2)), whole_numbers(330, 1, bfloat16)
    for rows in (1 << 12, 1 << 22):
        design = kernel.sources(np.broadcast_to(bias, (rows + 1, 330)), bias, 2.0)["aie.mlir"]
        assert design.count("dma_start_task") < 100


def test_more_views_than_aiecc_takes_arguments(npu):
    def taps(x, scale):
        return sum(x[n : n + 3000] * (n % 3) for n in range(20)) * scale

    (x,) = whole_numbers(3020, 1, np.float32)
    assert np.array_equal(npu.kernel(taps)(x, 2.0), taps(x, 2.0))


@pytest.mark.parametrize(
    "chosen", [[(2, 3)], [(0, 2), (0, 5), (3, 3)], [(c, r) for c in (1, 2) for r in (2, 3, 4)]]
)
def test_only_the_chosen_tiles_run(npu, chosen):
    tiles = [tile for tile in npu.tiles if (tile.col, tile.row) in chosen]
    a, b = whole_numbers((192, 192), 2, bfloat16)
    for function in (np.add, np.matmul, lambda a, b: a - b.max(-1, keepdims=True)):
        kernel = npu.kernel(function, tiles=tiles)
        assert np.array_equal(kernel(a, b), reference(function, a, b))
        ran = {name for name in kernel.profile(a, b).actors if name.startswith("core")}
        assert ran == {f"core {place}" for place in chosen}


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_a_result_may_be_a_scalar_argument(npu, dtype):
    def function(x, s, t):
        return at.stage(x * s) + t, np.full_like(x, s), t

    results = npu.kernel(function)(np.full(100, 3, dtype), 2.0, 5)
    assert [np.unique(each.numpy().astype(float)).tolist() for each in results] == [[11], [2], [5]]


def test_a_new_length_changes_only_the_mlir(npu):
    kernel = npu.kernel(skipping(2))
    short, long = (kernel.sources(*whole_numbers(n, 2, bfloat16), 1.0) for n in (3, 100_001))
    assert [name for name in long if long[name] != short[name]] == ["aie.mlir"]


def test_int32_is_numpys(npu):
    def arithmetic(a, b, n):
        return a + b, at.stage(a * 0.5) > n, a * b - n, a // b, a % b, a << b, a >> b, abs(a) ^ (~b & -a | n)

    def of_rows(a, small, x):
        top = a.max(-1, keepdims=True)
        return np.where(a < top, a - top, a.min(-1, keepdims=True)), small.sum(-1), x.astype(np.int32)

    edges = np.array([0, 1, -1, 5, -7, 31, 32, 2**24 + 1, 2**31 - 1, -(2**31)], np.int32)
    a, b = np.meshgrid(edges, edges)
    x = np.resize(np.array([0.5, -0.75, 2.5, -3.5, 8388607.5, -(2.0**31), 1e9], np.float32), a.shape)
    for function, inputs in (arithmetic, (a, b, 2**24 + 1)), (of_rows, (a, b.astype(np.int16), x)):
        with np.errstate(all="ignore"):
            want = reference(function, *inputs)
        for got, expected in zip(npu.kernel(function)(*inputs), want, strict=True):
            np.testing.assert_array_equal(got, expected)
