"""Seeded random arrays, with repeats, stored zeros, NaN and empty axes, against SciPy and dense NumPy.

Values are small whole numbers, so that every order of summation gives the same answer.
"""

import math
import operator
import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from ml_dtypes import bfloat16
from numpy.testing import assert_array_equal

from anytile import sparse

pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")

TYPES = [bfloat16, "bool", "complex64", "float64", "int8", "float16"]
MORE_TYPES = ["complex128", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
MATRIX_LEVELS = [("compressed", last) for last in ("singleton", "compressed", "dense")]
MATRIX_LEVELS += [("dense", "compressed"), ("dense", "dense")]


def slow(values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def seeds(count):
    return pytest.mark.parametrize("seed", [*range(count), *slow(range(count, 5 * count))])


def random_format(rng, rank):
    levels = []
    for _ in range(rank):
        may_be_singleton = levels and levels[-1] != "dense"
        levels.append(rng.choice(["compressed", "dense", "singleton"][: 3 if may_be_singleton else 2]))
    return sparse.Format(levels, rng.permutation(rank), *rng.choice([32, 64], 2).tolist())


def random_array(rng, shape, format, specials=()):
    """Unsorted entries with repeats and zeros: as an `Array`, and added up by NumPy."""
    count = int(rng.integers(math.prod(shape) + 1))
    coordinates = [rng.integers(max(1, size), size=count) for size in shape]
    values = rng.choice(np.float32([*range(-4, 5)] * 2 + [*specials]), count)
    dense = np.zeros(shape, np.float32)
    np.add.at(dense, tuple(coordinates), values)
    listed = sparse.Array(shape, "coo", [[0, count], *(c.astype(np.int32) for c in coordinates), values])
    return sparse.asformat(listed, format), dense


def sizes(rng, count):
    """One format meets several shapes, since a new shape compiles nothing."""
    yield from (tuple(rng.integers(0, 3, count).tolist()) for _ in range(6))
    yield from (tuple(rng.integers(1, 9, count).tolist()) for _ in range(10))


def dense(result):
    """By NumPy, from the buffers, which must also be valid, sorted and unique."""
    if not isinstance(result, sparse.Array):
        return result
    again = pickle.loads(pickle.dumps(result))
    assert all(a.tobytes() == b.tobytes() for a, b in zip(again.buffers, result.buffers, strict=True))
    *indices, values = result.buffers
    columns, count = [], 1
    for kind, axis in zip(result.format.levels, result.format.order, strict=True):
        if kind == "dense":
            children, column = result.shape[axis], np.tile(np.arange(result.shape[axis]), count)
        else:
            children, column = np.diff(indices.pop(0)) if kind == "compressed" else 1, indices.pop(0)
        columns, count = [*(np.repeat(outer, children) for outer in columns), column], column.size
    array = np.zeros(result.shape, result.dtype)
    array.transpose(result.format.order)[tuple(columns)] = values
    return array


def check(result, want):
    assert_array_equal(dense(result), want, strict=True)


def stored(array, x):
    """SciPy's view of `array`, which NumPy's `x` vouches for."""
    check(array, x)
    *_, rows, columns, values = sparse.asformat(array, "coo").buffers
    return sp.csr_array((values, (rows, columns)), x.shape)


@pytest.mark.parametrize("levels", MATRIX_LEVELS, ids="-".join)
@pytest.mark.parametrize("bits", [32, *slow([64])])
def test_a_matrix_and_something_dense(levels, bits):
    """`x @ a` and `a.T` between them try both orders of the axes."""
    rng = np.random.default_rng(1)
    format = sparse.Format(levels, None, bits, bits)
    for m, k, n in [*sizes(rng, 3), (5, 7, 63), (63, 7, 5)]:
        a, x = random_array(rng, (m, k), format, [np.nan, np.inf])
        peer = x if format == "dense" else stored(a, x)
        for other in rng.choice(np.float32([*range(-9, 9), np.nan]), (2, max(m, k), n)):
            for right in other[:k], other[:k].sum(1):
                check(a @ right, peer @ right)
                check(right.T @ a.T, (peer @ right).T)
            for left in other[:m].T, other[:m].sum(1):
                check(left @ a, left @ peer)


@seeds(4)
def test_two_sparse_matrices(seed):
    rng = np.random.default_rng([2, seed])
    first = sparse.Format(MATRIX_LEVELS[seed % 4], rng.permutation(2), *rng.choice([32, 64], 2).tolist())
    second = sparse.Format(MATRIX_LEVELS[(seed + seed // 4 + 1) % 4], rng.permutation(2))
    for m, k, n in sizes(rng, 3):
        (a, x), (b, y) = (random_array(rng, *pair, [np.nan]) for pair in [((m, k), first), ((k, n), second)])
        product = a @ b
        check(product, (stored(a, x) @ stored(b, y)).toarray())
        assert product.format == first
        if not np.isnan(x.sum() + y.sum()):
            check(product, x @ y)


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_sparse_vectors(format):
    rng = np.random.default_rng(3)
    for m, k in sizes(rng, 2):
        (a, x), (u, p), (v, q) = (random_array(rng, shape, format) for shape in [(m, k), (m,), (k,)])
        for got, want in [(a @ v, x @ q), (u @ a, p @ x), (v @ v, q @ q), (x @ v, x @ q), (u @ x, p @ x)]:
            check(got, want)
        check(v @ q, q @ q)


@seeds(3)
def test_elementwise(seed):
    rng = np.random.default_rng([4, seed])
    rank = 1 + (seed + 1) % 3
    formats = [random_format(rng, rank) for _ in range(2)]
    for shape in sizes(rng, rank):
        # Where one side is dense, NumPy's 0 * NaN is not formed.
        specials = [] if any("compressed" not in each.levels for each in formats) else [np.nan, np.inf]
        (a, x), (b, y) = (random_array(rng, shape, format, specials) for format in formats)
        for operation in operator.sub, operator.mul:
            check(operation(a, b), operation(x, y))
        for got, want in [(-a, -x), (abs(a), abs(x)), (a * 3, x * 3), (0.5 * a, 0.5 * x), (a / 4, x / 4)]:
            check(got, want)
            assert (got.format, got.nnz) == (a.format, a.nnz)
        check(0 - a, 0 - x)


@seeds(2)
def test_elementwise_with_broadcasting(seed):
    rng = np.random.default_rng([5, seed])
    rank = 2 + seed % 2
    ranks = rank, int(rng.integers(1, rank + 1))
    formats = [random_format(rng, n) if seed else "csr" for n in ranks]
    for shape in sizes(rng, rank):
        shapes = [tuple(1 if rng.random() < 0.3 else size for size in shape[-n:]) for n in ranks]
        (a, x), (b, y) = (random_array(rng, *pair) for pair in zip(shapes, formats, strict=True))
        for got in a * b, b * a, a * y, x * b:
            check(got, x * y)
        if seed % 3 == 0:
            for got in a - b, a - y, x - b:
                check(got, x - y)


@seeds(3)
def test_transpose_sum_and_slices(seed):
    rng = np.random.default_rng([6, seed])
    rank = 1 + (seed + 1) % 3
    format, order = random_format(rng, rank), rng.permutation(rank).tolist()
    axes = tuple(axis - rank for axis in range(rank) if rng.random() < 0.5)
    for shape in sizes(rng, rank):
        a, x = random_array(rng, shape, format, [np.nan])
        check(a.T, x.T)
        check(a.transpose(order), x.transpose(order))
        check(a.sum(), x.sum())
        check(a.sum(axes, keepdims=bool(seed % 2)), x.sum(axes, keepdims=bool(seed % 2)))
        for step in None, None, 2, -1, -3:
            rows = slice(*rng.choice([None, *range(-9, 9)], 2), step)
            check(a[rows], x[rows])
        for row in range(-shape[0], shape[0], 3):
            check(a[row], x[row])


@pytest.mark.parametrize("format", ["csr", "csc", "coo"])
def test_sums_and_slices_of_a_matrix(format):
    a, x = random_array(np.random.default_rng(7), (9, 7), format)
    for axis in 0, 1, -1, (), (1, 0):
        check(np.sum(a, axis), x.sum(axis))
        check(a.sum(axis, keepdims=True), x.sum(axis, keepdims=True))
    for key in np.s_[2:5, :], np.s_[1::3, ...], np.s_[::-2], np.s_[np.int8(4), :], np.s_[5:2], ..., ():
        check(a[key], x[key])
    assert a[1:].format == a[::-1].format == format


@pytest.mark.parametrize(
    "dtype", TYPES[:4] + slow(TYPES[4:] + MORE_TYPES), ids=lambda dtype: np.dtype(dtype).name
)
def test_every_type(dtype):
    rng, dtype = np.random.default_rng(8), np.dtype(dtype)
    x, y = rng.integers(-20, 21, (2, 40, 40)) * (rng.random((2, 40, 40)) < 0.5)
    x, y = (z.astype(dtype) for z in ((x + 1j * y, y - 2j * x) if dtype.kind == "c" else (x, y)))
    a, b = sparse.asarray(x, "csr"), sparse.asarray(y, "csr")
    wide = np.float64 if dtype in (bfloat16, np.float16) else dtype
    product = (x.astype(wide) @ y.astype(wide)).astype(dtype)
    check(a @ b, product)
    check(a @ y, product)
    check(a @ y[:, 0], product[:, 0])
    check(a * b, x * y)
    check(a * y, x * y)
    check(abs(a), abs(x))
    check(a * 2, x * 2)
    check(a / 2, x / 2)
    check(a.sum(1), x.astype(wide).sum(1).astype(x.sum().dtype))


@pytest.mark.parametrize(
    ("ours", "theirs"), [("bool", "float32"), ("int8", "complex64"), ("float32", "float64")]
)
def test_products_of_two_types(ours, theirs):
    x, y = np.random.default_rng(9).integers(-3, 4, (2, 6, 6))
    x, y = x.astype(ours), y.astype(theirs)
    check(sparse.asarray(sp.csr_array(x)) @ y[0], x @ y[0])


def skewed(rng, side, span):
    """Rows of 0 to over 1,000 entries, within `span` columns of the diagonal."""
    rows = (side * rng.random(60_000) ** 3).astype(np.int32)
    columns = (rows + rng.integers(span, size=rows.size, dtype=np.int32)) % side
    values = rng.integers(-2, 3, rows.size).astype(np.float32)
    return sp.csr_array((values, (side - 1 - rows, side - 1 - columns)), (side, side))


@pytest.mark.parametrize(("side", "span"), [(8000, 8000), (8000, 40), (400_000, 400_000)])
def test_sizes_for_several_threads(side, span):
    rng = np.random.default_rng(10)
    x, y = skewed(rng, side, span), skewed(rng, side, span)
    a, b = sparse.asarray(x), sparse.asarray(y)
    for operation in operator.add, operator.sub, operator.mul, operator.matmul:
        want = operation(x, y).sorted_indices()
        for buffers in zip(operation(a, b).buffers, (want.indptr, want.indices, want.data), strict=True):
            assert_array_equal(*buffers)
    columns = rng.integers(-9, 9, (side, 3)).astype(np.float32)
    for right in columns, columns[:, 0]:
        check(a @ right, x @ right)
        check(a.T @ right, x.T @ right)
    check(a.sum(1), x.sum(1))


@pytest.mark.parametrize("dtype", ["float32", "float64", *slow(["int32", "int64"])])
def test_rows_that_repeat_a_pattern(dtype):
    """Bands that are the same, overlap or lie apart, with a few entries that cancel or are missing."""
    rng = np.random.default_rng(11)

    def band(offsets, holes):
        values = rng.integers(1, 9000, (len(offsets), 6000)) * (rng.random((len(offsets), 6000)) >= holes)
        return sp.diags_array(values, offsets=offsets, shape=(6000, 9000), format="csr", dtype=dtype)

    for first, second in [
        ([0, 1, 2, 90],) * 2,
        (range(10), range(1, 11)),
        (range(15), range(20, 45)),
        ([3], [0]),
    ]:
        for holes in 0, 0.001:
            x, y = band(list(first), holes), band(list(second), 0)
            got, want = sparse.asarray(x) - sparse.asarray(y), x - y
            for buffers in zip(got.buffers, (want.indptr, want.indices, want.data), strict=True):
                assert_array_equal(*buffers)
