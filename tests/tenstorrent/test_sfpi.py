"""Functions that kernels write in SFPI."""

from pathlib import Path

import numpy as np
import pytest

import anytile as at

KERNEL = Path(__file__).parent / "kernels/sfpi.cpp"
A, B = np.random.default_rng(3).normal(size=(2, 5, 32, 32)).astype(np.float32)


@pytest.fixture(scope="module")
def run(stream):
    return lambda device: stream(device, KERNEL, A, B, fp32_dst=True, unpack_to_dst=[0, 1])


@pytest.fixture(scope="module")
def tiles(run, wormhole):
    return run(wormhole)


def test_a_multiply_add_is_partly_fused(tiles):
    exact = A[0].astype(float) * B[0] + np.float32(0.3)
    fused, unfused = exact.astype(np.float32), A[0] * B[0] + np.float32(0.3)
    np.testing.assert_allclose(tiles[0], exact, rtol=2**-23, atol=2**-25)
    assert 0 < (tiles[0] != fused).sum() < (tiles[0] != unfused).sum()


def test_branches_change_only_their_lanes(tiles):
    a, b = A[1], B[1]
    wanted = np.select([(a < b) & (a > 0), a < b, (b >= -0.5) & (a < 1)], [b, -b, a - b], a)
    np.testing.assert_array_equal(tiles[1], wanted)


def test_exponents(tiles):
    np.testing.assert_array_equal(tiles[2], np.ldexp(np.frexp(abs(A[2]))[0], np.frexp(B[2])[1] + 3))


def test_rounding_to_bfloat16(tiles):
    wanted = (np.clip(A[3], -1, 1).view(np.uint32) + 0x8000) & 0xFFFF0000
    np.testing.assert_array_equal(tiles[3].view(np.uint32), wanted)


def test_a_vector_has_every_other_column_of_four_rows(tiles):
    row, column = np.indices((32, 32)) % 16
    vector, lane = row // 4 * 2 + column % 2, row % 4 * 8 + column // 2
    np.testing.assert_array_equal(tiles[4] - 2**23, 100 * vector + 2 * lane)


def test_a_product_that_has_been_changed_is_not_fused(wormhole, stream):
    kernel = """
        using namespace sfpi;
        auto square_and_one(vFloat x) { auto result = x * x; result += 1.0f; return result; }
        void face() {
          for (int vector = 0; vector < 8; ++vector, ++dst_reg) {
            const vFloat x = dst_reg[0];
            dst_reg[0] = (square_and_one(x) + x) * (x - square_and_one(x));
          }
        }
        void kernel_main() {
          init_sfpu(0, 16); cb_wait_front(0, 1); cb_reserve_back(16, 1); acquire_dst(); copy_tile(0, 0, 0);
          _llk_math_eltwise_unary_sfpu_params_(face, 0);
          pack_tile(0, 16); release_dst(); cb_push_back(16, 1); cb_pop_front(0, 1);
        }"""
    x = A[0].round()
    np.testing.assert_array_equal(stream(wormhole, kernel, x), (x * x + 1 + x) * (x - x * x - 1))


@pytest.mark.vendor
def test_the_bits_are_those_of_the_real_binary(run, tiles):
    with at.device("tenstorrent", runtime="vendor", timeout=600) as device:
        np.testing.assert_array_equal(run(device).view(np.uint32), tiles.view(np.uint32))
