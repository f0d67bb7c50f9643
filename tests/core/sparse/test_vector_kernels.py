"""Kernels that read and write whole vectors: at every length of row, and at the ends of memory."""

import ctypes
import mmap
import operator
import os

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from anytile import sparse

each_float = pytest.mark.parametrize("dtype", ["float32", "float64"])


def before_a_guard_page(array):
    """A copy, past whose end nothing can be read."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + size), mmap.PAGESIZE, 0) == 0
    copy = memory[size - array.nbytes : size].view(array.dtype)
    copy[:] = array
    return copy


def matrix(rng, rows, width, dtype, low=-2):
    """With entries in the columns that `rows` lists: as an `Array`, and as SciPy's."""
    positions = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    buffers = (
        positions,
        np.concatenate(rows).astype(np.int32),
        rng.integers(low, 3, positions[-1]).astype(dtype),
    )
    shape = len(rows), width
    ours = sparse.Array(shape, "csr", list(map(before_a_guard_page, buffers)), copy=False)
    return ours, sp.csr_array(buffers[::-1], shape)


def scattered(rng, lengths, width):
    return [np.sort(rng.choice(width, length, replace=False)) for length in lengths]


def check_merges(left, right):
    for operation in operator.add, operator.sub, operator.mul:
        got, want = map(operation, left, right)
        for buffers in zip(got.buffers, (want.indptr, want.indices, want.data), strict=True):
            assert_array_equal(*buffers)


@pytest.mark.parametrize("dtype", ["float32", "float64", pytest.param("int64", marks=pytest.mark.slow)])
@pytest.mark.parametrize("offset", [0, 2**31 - 61])
def test_merging_every_pair_of_lengths(dtype, offset):
    rng = np.random.default_rng(0)
    sides = ([row + offset for row in scattered(rng, n, 60)] for n in np.indices((36, 36)).reshape(2, -1))
    check_merges(*(matrix(rng, rows, offset + 60, dtype) for rows in sides))


@each_float
def test_merging_bands_of_every_width(dtype):
    rng = np.random.default_rng(1)
    for widths in [*((n, n // 2) for n in range(1, 20)), (0, 5), (64, 64), (65, 3)]:
        sides = ([first + row for row in range(130)] for first in scattered(rng, widths, 2 * max(widths)))
        check_merges(*(matrix(rng, rows, 300, dtype, low=1) for rows in sides))


@pytest.mark.parametrize("dtype", ["float32", "float64", pytest.param("int16", marks=pytest.mark.slow)])
@pytest.mark.parametrize("other", [[0, 1, 2], [1, 2, 5], []], ids=["same", "shifted", "empty"])
@pytest.mark.parametrize("flaw", [None, "a few rows", "many rows", "empty rows", "cancels"])
def test_merging_long_bands_that_are_counted_first(dtype, other, flaw):
    rng, height = np.random.default_rng(4), 20_003
    sides = [list(np.arange(height)[:, None] + np.array(first, int)) for first in ([0, 1, 2], other)]
    for rows in sides:
        if flaw in ("a few rows", "many rows"):
            where = slice(None, None, 1999) if flaw == "a few rows" else slice(-3000, None, 30)
            rows[where] = scattered(rng, rng.integers(40, size=len(rows[where])), height)
        elif flaw == "empty rows":
            rows[:] = [row if n % 640 < 64 else row[:0] for n, row in enumerate(rows)]
    (_, left), right = (matrix(rng, rows, height + 5, dtype, low=1) for rows in sides)
    left = 3 * left  # so that no difference is zero by chance
    if flaw == "cancels":
        left[19_000, 19_001] = -right[1][19_000, 19_001]
    check_merges((sparse.asarray(left), left), right)


@each_float
@pytest.mark.parametrize("is_unbroken", [False, True])
def test_a_vector_meets_only_the_entries_of_each_row(dtype, is_unbroken):
    rng, width = np.random.default_rng(2), 5000
    lengths = [*range(1, 40)] * 9 + [2047, 2048, 2049, 0, 4500, 0] + [*range(40, 0, -1)] * 9
    rows = scattered(rng, [0, 1, 2, 3] * 1200 + lengths, width)  # mostly short and uneven, to suit vectors
    if is_unbroken:
        rows = [np.arange(n) + rng.integers(width - n) for n in lengths]
        rows[200] += width - 1 - rows[200][-1]
    a, peer = matrix(rng, rows, width, dtype)
    x = before_a_guard_page(rng.integers(-9, 9, width).astype(dtype))
    assert_array_equal(a @ x, peer @ x, strict=True)
    x[::37], x[5::301] = np.nan, np.inf
    assert_array_equal(a @ x, peer @ x, strict=True)


@each_float
@pytest.mark.parametrize(("place", "width"), [(0, 9000), (100, 9000), (255, 9000), (100, 200_000)])
def test_a_long_row_anywhere_among_short_ones(dtype, place, width):
    rng, lengths = np.random.default_rng(5), np.tile([0, 1, 2, 3], 640)
    lengths[place::256] = [17, 150, 900, 2500, 3700, 4095, 4096, 4097, 40, 8200]
    a, peer = matrix(rng, scattered(rng, [*lengths, *[0, 1] * 2001], width), width, dtype)
    x = rng.integers(-9, 9, width).astype(dtype)
    assert_array_equal(a @ x, peer @ x, strict=True)


@pytest.mark.parametrize("is_band", [False, True])
def test_the_order_of_a_sum_does_not_depend_on_the_threads(is_band):
    rng = np.random.default_rng(3)
    rows = [np.arange(row, row + 21) for row in range(5000)]
    rows[::300] = scattered(rng, [21] * len(rows[::300]), 6000)
    if not is_band:
        rows = scattered(rng, rng.integers(28, size=9001), 6000)
    (a, peer), x = matrix(rng, rows, 6000, "float32"), rng.standard_normal(6000, np.float32)
    y, cores = a @ x, os.sched_getaffinity(0)
    assert_allclose(y, peer @ x.astype(np.float64), atol=1e-5)
    os.sched_setaffinity(0, [min(cores)])
    try:
        assert_array_equal(a @ x, y)
    finally:
        os.sched_setaffinity(0, cores)
