"""Tensix arithmetic, bit for bit, through kernels that call one operation on each tile."""

import hashlib
import os
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

VECTORS = os.environ.get("ANYTILE_TENSIX_VECTORS")
needs_vectors = pytest.mark.skipif(not VECTORS, reason="ANYTILE_TENSIX_VECTORS names no folder of recordings")

BOTH = "copy_init(0); copy_tile(0, 0, 0); copy_tile(1, 0, 1);"
OPERATIONS = {
    "add_tiles": "add_init(0, 1); add_tiles(0, 1, 0, 0, 0);",
    "sub_tiles": "sub_init(0, 1); sub_tiles(0, 1, 0, 0, 0);",
    "mul_tiles": "mul_init(0, 1); mul_tiles(0, 1, 0, 0, 0);",
    "matmul_tiles": "matmul_init(0, 1); matmul_tiles(0, 1, 0, 0, 0);",
    "copy_tile": BOTH,
    "exp_tile": f"{BOTH} exp_tile_init(); exp_tile(0);",
    "exp_tile_approx": f"{BOTH} exp_tile_init<true>(); exp_tile<true>(0);",
    "erf_tile": f"{BOTH} erf_tile_init<false>(); erf_tile<false>(0);",
    "add_binary_tile": f"{BOTH} add_binary_tile_init(); add_binary_tile(0, 1, 0);",
    "add_binary_tile_nearest_even": (
        f"{BOTH} add_binary_tile_init(); add_binary_tile<ckernel::DstRoundingMode::NearestEven>(0, 1, 0);"
    ),
}
EACH_TILE = """
compute_kernel_hw_startup(0, 1, 16);
for (uint32_t left = get_arg_val<uint32_t>(0); left > 0; --left) {
  cb_wait_front(0, 1); cb_wait_front(1, 1); cb_reserve_back(16, 1);
  tile_regs_acquire();
  CASES
  tile_regs_commit(); tile_regs_wait(); pack_tile(0, 16); tile_regs_release();
  cb_pop_front(0, 1); cb_pop_front(1, 1); cb_push_back(16, 1);
}"""
EVERY_BF16 = np.arange(65536, dtype=np.uint16).view(bfloat16)
# The start of the SHA-256 of what ttsim 1.10.0 gives for those, on a Wormhole.
TTSIM_DIGESTS = {
    "copy_tile": "b44c41edac24c39b0eb2897559e41280",
    "exp_tile": "075560b3dfd805a0bd5d6a73afb73a13",
    "exp_tile_fp32_dst": "efb5e1b16992dc7229d2c9142dc1a0ac",
}


@pytest.fixture(scope="module")
def apply(wormhole, cases, stream):
    kernel = cases(OPERATIONS, before='#include "api/compute/common.h"', around=EACH_TILE)

    def run(name, a, b=None, **options):
        size = a.size
        a, b = (np.resize(each, (-(-size // 1024) * 32, 32)) for each in (a, a if b is None else b))
        options |= {"rounds": a.size // 1024, "common_args": kernel.pick(name)}
        return stream(wormhole, kernel.source, a, b, **options).reshape(-1)[:size]

    return run


def from_bits(*words):
    return np.array(words, np.uint16).view(bfloat16)


def bits(array):
    return array.view(np.uint16)


def round_away(values, unit):
    return np.copysign(np.floor(np.abs(values) / unit + 0.5) * unit, values)


def leading_power(values):
    return np.ldexp(0.5, np.frexp(values)[1])


@needs_vectors
@pytest.mark.parametrize("name", ["add_tiles", "sub_tiles", "mul_tiles", "add_binary_tile_nearest_even"])
def test_binary_operations_match_the_reference_simulator(apply, name):
    recorded = np.load(Path(VECTORS, "tensix-binary.npz"))
    got = apply(name, recorded["a"].view(bfloat16), recorded["b"].view(bfloat16))
    np.testing.assert_array_equal(bits(got), recorded[name])


@pytest.mark.parametrize("name", TTSIM_DIGESTS)
def test_unary_operations_match_the_reference_simulator(apply, name):
    got = apply(name.removesuffix("_fp32_dst"), EVERY_BF16, fp32_dst=name.endswith("_fp32_dst"))
    if VECTORS:  # which say where the two differ
        np.testing.assert_array_equal(bits(got), np.load(Path(VECTORS, "tensix-unary.npz"))[name])
    assert hashlib.sha256(got.tobytes()).hexdigest().startswith(TTSIM_DIGESTS[name])


def test_nan_reaches_a_float32_dst_only_if_it_is_unpacked_there(apply):
    x = np.array([np.nan, -np.nan], np.float32)
    assert list(apply("exp_tile", x, fp32_dst=True)) == [np.inf, 0]
    assert np.isnan(apply("exp_tile", x, fp32_dst=True, unpack_to_dst=[0])).all()


@pytest.mark.parametrize("fp32_dst", [False, True])
def test_the_fpu_adds_in_fixed_point_and_rounds_ties_away(apply, rng, fp32_dst):
    a, b = (rng.uniform(-10, 10, 16384).astype(bfloat16) for _ in range(2))
    wide_a, wide_b = a.astype(np.float64), b.astype(np.float64)
    unit = leading_power(np.maximum(abs(wide_a), abs(wide_b))) / 1024
    total = round_away(wide_a, unit) + round_away(wide_b, unit)
    got = apply("add_tiles", a, b, fp32_dst=fp32_dst)
    np.testing.assert_array_equal(got.astype(np.float64), round_away(total, leading_power(total) / 128))
    assert 0.09 < np.mean(got != a + b) < 0.14


def test_the_fpu_has_no_subnormals_minus_zero_or_nan(apply):
    table = [
        (0x3F80, 0x3B80, 0x3F81),
        (0xBF80, 0xBB80, 0xBF81),
        (0x3F80, 0x3B60, 0x3F81),  # 1 + 0.00341796875, which PyTorch rounds to 1
        (0x0001, 0x0001, 0x0000),
        (0x0040, 0x0080, 0x0080),
        (0x0081, 0x8080, 0x0000),
        (0x8000, 0x8000, 0x0000),
        (0x7FC0, 0x3F80, 0x7F80),
        (0x7F7F, 0x7F7F, 0x7F80),
        (0x7F80, 0xFF80, 0x0000),  # inf - inf
        (0x7F80, 0xFF7F, 0x7B80),
    ]
    a, b, wanted = (from_bits(*column) for column in zip(*table, strict=True))
    np.testing.assert_array_equal(bits(apply("add_tiles", a, b)), bits(wanted))


def test_the_packer_flushes_and_saturates(apply):
    magnitude = bits(EVERY_BF16) & 0x7FFF
    saturated = np.minimum(magnitude, 0x7F80) | (bits(EVERY_BF16) & 0x8000)
    np.testing.assert_array_equal(
        bits(apply("copy_tile", EVERY_BF16)), np.where(magnitude < 0x80, 0, saturated)
    )


def test_an_sfpu_add_truncates_unless_told_to_round(apply, rng):
    a, b = (rng.uniform(-10, 10, 4096).astype(bfloat16) for _ in range(2))
    exact = a.astype(np.float32) + b.astype(np.float32)
    np.testing.assert_array_equal(bits(apply("add_binary_tile", a, b)), exact.view(np.uint32) >> 16)
    np.testing.assert_array_equal(apply("add_binary_tile_nearest_even", a, b), exact.astype(bfloat16))


def test_lofi_multiplies_five_bits_by_seven(apply, rng):
    a, b = (rng.uniform(-10, 10, 1024).astype(bfloat16) for _ in range(2))
    kept_a, kept_b = (
        (bits(x) & mask).view(bfloat16).astype(np.float64) for x, mask in ((a, 0xFFF8), (b, 0xFFFE))
    )
    product = kept_a * kept_b
    got = apply("mul_tiles", a, b, fidelity="LoFi").astype(np.float64)
    np.testing.assert_array_equal(got, round_away(product, leading_power(product) / 128))


def test_hifi4_into_a_float32_dst_gives_the_whole_product(apply, rng):
    a, b = (rng.uniform(-10, 10, 1024).astype(bfloat16).astype(np.float32) for _ in range(2))
    np.testing.assert_array_equal(apply("mul_tiles", a, b, fp32_dst=True), a * b)


def test_matmul_rounds_each_product_to_the_largest_of_its_eight(apply, rng):
    left, right = (rng.normal(size=(32, 32)).astype(bfloat16).astype(np.float32) for _ in range(2))
    units = (
        (leading_power(left)[:, :, None] * leading_power(right)).reshape(32, 4, 8, 32).max(2, keepdims=True)
    )
    high_left, high_right = (
        (x.view(np.uint32) & m).view(np.float32) for x, m in ((left, 0xFFFE0000), (right, 0xFFF80000))
    )
    wanted = np.zeros((32, 32))
    for left_part, left_unit in ((high_left, 2**-6), (left - high_left, 2**-13)):
        for right_part, right_unit in ((high_right, 2**-4), (right - high_right, 2**-9)):
            products = (left_part[:, :, None].astype(np.float64) * right_part).reshape(32, 4, 8, 32)
            wanted += round_away(products, units * left_unit * right_unit).sum((1, 2))
    got = apply("matmul_tiles", left, right, fp32_dst=True).reshape(32, 32)
    np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-5)
    assert 1e-3 < np.abs(got - left @ right).max() < 2e-2


@pytest.mark.parametrize(
    ("name", "fp32_dst", "worst", "misrounded", "of_zero_and_one"),
    [
        ("exp_tile", False, 0.91, 1153, (0x3F80, 0x402E)),
        ("exp_tile", True, 0.50, 0, (0x3F80, 0x402E)),
        ("exp_tile_approx", False, 6.1, 33935, (0x3F7A, 0x4033)),
    ],
)
def test_exp_has_the_errors_of_metaliums_routines(apply, name, fp32_dst, worst, misrounded, of_zero_and_one):
    got = apply(name, EVERY_BF16, fp32_dst=fp32_dst)
    with np.errstate(all="ignore"):
        exact = np.exp(EVERY_BF16.astype(np.float64))
        normal = (exact >= 2.0**-126) & (exact < 2.0**128)
        ulps = np.abs(got.astype(np.float64) - exact)[normal] / (leading_power(exact[normal]) / 128)
    assert ulps.max() == pytest.approx(worst, rel=0.01)
    assert np.count_nonzero(ulps > 0.5) == misrounded
    assert tuple(bits(got)[[0, 0x3F80]]) == of_zero_and_one
    assert (
        list(bits(got)[bits(np.array([89, np.inf, np.nan, -88, -np.inf], bfloat16))])
        == [0x7F80] * 3 + [0] * 2
    )


def test_float32_is_narrowed_unless_it_is_unpacked_to_dst(apply, rng):
    x = rng.uniform(-80, 80, 1024).astype(np.float32)
    np.testing.assert_array_equal(
        apply("copy_tile", x, fp32_dst=True).view(np.uint32), x.view(np.uint32) & 0xFFFFE000
    )
    np.testing.assert_array_equal(apply("copy_tile", x, fp32_dst=True, unpack_to_dst=[0]), x)
    exact = np.exp(x.astype(np.float64))
    assert np.abs(apply("exp_tile", x, fp32_dst=True) / exact - 1).max() > 0.05
    assert np.abs(apply("exp_tile", x, fp32_dst=True, unpack_to_dst=[0]) / exact - 1).max() < 1e-7


def test_erf_is_as_coarse_as_the_chips(apply):
    from scipy.special import erf

    x = np.linspace(-6, 6, 4096, dtype=np.float32)
    error = np.abs(apply("erf_tile", x, fp32_dst=True, unpack_to_dst=[0]) - erf(x)).max()
    assert error == pytest.approx(3.2e-3, rel=0.05)
