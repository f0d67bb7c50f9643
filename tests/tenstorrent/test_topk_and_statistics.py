"""The SFPU's routines that work down a tile's columns."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

KERNELS = Path(__file__).parent / "kernels"
EVERY_BIT = {"fp32_dst": True, "unpack_to_dst": [0], "dst_full_sync": True}
VALUES = np.random.default_rng(5).integers(-20, 20, (7, 64, 32)).astype(np.float32)  # so with many ties
ROWS = np.broadcast_to(np.arange(64, dtype=np.float32)[:, None], VALUES.shape)
SAMPLES = np.random.default_rng(6).normal(100, 2, (5, 64, 32)).astype(np.float32)


def summarise(stream, device):
    return stream(device, KERNELS / "statistics.cpp", SAMPLES, rounds=len(SAMPLES), **EVERY_BIT)


@pytest.fixture(scope="module")
def ordered(stream, wormhole):
    return stream(wormhole, KERNELS / "topk.cpp", np.hstack([VALUES, ROWS]), rounds=len(VALUES), **EVERY_BIT)


@pytest.fixture(scope="module")
def summaries(stream, wormhole):
    return summarise(stream, wormhole)


def test_a_whole_sort_goes_either_way(ordered):
    np.testing.assert_array_equal(ordered[0, :64], -np.sort(-VALUES[0], axis=0))
    np.testing.assert_array_equal(ordered[1, :64], np.sort(VALUES[1], axis=0))


def test_indices_move_with_their_values(ordered):
    indices = ordered[:, 64:].astype(int)
    np.testing.assert_array_equal(np.take_along_axis(VALUES, indices, 1), ordered[:, :64])
    np.testing.assert_array_equal(np.sort(indices, axis=1), ROWS)


def test_a_stable_sort_keeps_equal_values_in_order(ordered):
    np.testing.assert_array_equal(ordered[2, 64:], np.argsort(-VALUES[2], axis=0, kind="stable"))


@pytest.mark.parametrize(("case", "k"), [(3, 4), (4, 8), (5, 16), (6, 32)])
def test_merging_and_rebuilding_leave_the_largest(ordered, case, k):
    np.testing.assert_array_equal(ordered[case, :k], -np.sort(-VALUES[case], axis=0)[:k])


@pytest.mark.parametrize(("case", "rows"), [(0, 53), (1, 64), (2, 64), (3, 64)])
def test_means_and_variances_of_columns(summaries, case, rows):
    samples, result = SAMPLES[case, :rows].astype(float), summaries[case]
    np.testing.assert_allclose(result[0] - result[16], samples.mean(0), rtol=1e-6)
    np.testing.assert_allclose(result[32], samples.var(0), rtol=1e-4)


def test_the_mean_and_variance_of_all_the_columns(summaries):
    samples = SAMPLES[4].astype(float)
    np.testing.assert_allclose(summaries[4, [0, 32], 0], [samples.mean(), samples.var()], rtol=1e-5)


def test_the_bits_and_the_order_of_ties_are_those_of_the_real_binaries(ordered, summaries):
    """Recorded on wolfpine 2.2, with its SFPSWAP and SFPADD completed as the ISA documentation has them."""
    digests = [hashlib.sha256(each.tobytes()).hexdigest()[:32] for each in (ordered, summaries)]
    assert digests == ["ade2daa10c28e43172ff0c022a830317", "82ba4c02e50073bd50f7a4215c18e47d"]


@pytest.mark.vendor
def test_the_real_binary_of_welfords_method_gives_the_same_bits(stream, theirs, summaries):
    np.testing.assert_array_equal(summarise(stream, theirs)[0].view(np.uint32), summaries[0].view(np.uint32))
