"""NumPy and SciPy as operands, bad input, and the faults that other sparse libraries have had."""

import gc
import operator
import pickle
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from ml_dtypes import bfloat16

import anytile as at
from anytile import sparse

X = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [3, 4, 0, 5]], np.float32)
A = sparse.asarray(sp.csr_array(X))


def entries(array):
    _, *coordinates, values = sparse.asformat(array, "coo").buffers
    return dict(
        zip(zip(*(column.tolist() for column in coordinates), strict=True), values.tolist(), strict=True)
    )


def coo(shape, points):
    columns = np.array(list(points)).reshape(-1, len(shape)).T
    return sparse.Array(
        shape, "coo", [[0, len(points)], *columns.tolist(), np.float32(list(points.values()))]
    )


@pytest.mark.parametrize("make", [sp.lil_array, sp.dok_array, sp.dia_array, sp.bsr_array])
def test_scipys_other_formats(make):
    assert np.array_equal(sparse.asarray(make(X)).to_numpy(), X)


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.matmul])
@pytest.mark.parametrize("make", [np.array, sp.csr_array, sp.coo_array, sp.dia_array])
def test_either_side_may_be_numpy_or_scipy(operation, make):
    x, y = X[:, :3], X[:, 1:]
    for result in operation(sparse.asarray(x, "csr"), make(y)), operation(make(x), sparse.asarray(y, "csr")):
        is_plain = operation is operator.matmul and make is np.array
        assert np.array_equal(result if is_plain else result.to_numpy(), operation(x, y))


def test_pythons_sum_stays_sparse():
    huge = coo((10**12, 10**6), {(5, 5): 1})
    assert entries(sum([huge, huge, huge])) == {(5, 5): 3}
    for total in sum([A]), A + 0, A - 0.0, np.float32(0) + A:
        assert (total.format, total.dtype) == ("csr", np.float32) and np.array_equal(total.to_numpy(), X)
    assert np.array_equal(sum([A.astype(bool)] * 2).to_numpy(), 2 * (X != 0))
    assert np.array_equal((1 - A).to_numpy(), 1 - X)


@pytest.mark.parametrize("levels", [["dense", "compressed"], ["compressed", "dense"]])
def test_what_is_not_stored_stays_zero(levels):
    a, want = sparse.asarray(X, sparse.Format(levels)), np.where(X, np.inf, 0)
    with np.errstate(divide="ignore"):
        for result in a * np.inf, a / 0, a * np.full(X.shape, np.inf, np.float32):
            assert np.array_equal(result.to_numpy(), want)


def test_repeated_bools_are_true_once():
    a = sparse.Array((3,), "coo", [[0, 256], [1] * 256, np.full(256, 2, np.uint8).view(bool)])
    assert a.to_numpy().tolist() == [False, True, False] and a.sum() == 1


def test_long_sums_lose_nothing():
    ones = np.ones(4096, bfloat16)
    row = sparse.Array((1, 4096), "csr", [[0, 4096], range(4096), ones])
    assert (row @ ones).tolist() == (row @ row.T).buffers[-1].tolist() == [4096] and row.sum() == 4096
    values = np.float32([2**24, *[1] * 4096])
    row = sparse.Array((1, 4097), "csr", [[0, 4097], range(4097), values])
    assert row.sum(1).to_numpy().tolist() == [row.sum()] == [2**24 + 4096]


@pytest.mark.parametrize("rank", range(4))
def test_a_format_hashes_as_its_name(rank):
    for name in "dense", "csr", "csc", "coo", "csf":
        format = sparse.asarray(np.zeros((0,) * rank, np.float32), name).format
        assert format == name and format in {str(format)}
        assert str(format) == name or rank < 2 or (rank, name) == (2, "csf")


def test_algebra_follows_the_entries_and_not_the_shape():
    n = 10**15
    a = coo((n, n), {(1, n - 1): 2, (n - 1, 1): 3, (n - 1, 7): 5})
    assert entries(a @ a) == {(1, 1): 6, (1, 7): 10, (n - 1, n - 1): 6}
    assert entries(a.T @ a) == {(1, 1): 9, (1, 7): 15, (7, 1): 15, (7, 7): 25, (n - 1, n - 1): 4}
    assert entries(a * a.T) == {(1, n - 1): 6, (n - 1, 1): 6}
    assert entries(a * a.sum(1, keepdims=True)) == {(1, n - 1): 4, (n - 1, 1): 24, (n - 1, 7): 40}
    assert entries(a @ a[1]) == {(1,): 4}
    assert entries(a.sum(0)) == {(1,): 3, (7,): 5, (n - 1,): 2}
    assert entries(a[::-2]) == {(0, 1): 3, (0, 7): 5, (n // 2 - 1, n - 1): 2}
    assert (a - a).nnz == 0 and (-a / 2).sum() == -5


def test_dense_rows_do_not_make_a_product_dense():
    column = sparse.asarray(np.ones((10**5, 1), np.float32), sparse.Format(["compressed", "dense"]))
    product = column @ coo((1, 10**6), {(0, 7): 2})
    assert (product.format, product.nnz, product.sum()) == ("coo", 10**5, 2 * 10**5)


def test_a_product_that_cannot_fit_is_refused():
    column = sparse.asarray(np.ones((10**6, 1), np.float32), "csr")
    for operation in operator.matmul, operator.mul:
        with pytest.raises(at.ResourceError, match="the machine has"):
            operation(column, column.T)


def test_a_product_whose_bound_is_too_loose_is_counted_first(monkeypatch):
    monkeypatch.setattr("anytile.sparse._matmul._MOST_SPECULATIVE_BYTES", 0)
    band = sp.diags_array(
        np.ones((9, 1), np.float32) * np.ones(9000, np.float32), offsets=range(9), shape=(9000, 9008)
    )
    product, want = sparse.asarray(band, "csr") @ band.T, band @ band.T
    assert product.nnz == want.tocsr().nnz and (product.to_scipy() != want).nnz == 0


def test_a_product_with_millions_of_columns():
    columns = np.arange(0, 2**23, 8, dtype=np.int32)
    b = sp.csr_array((np.ones(2**20, np.float32), columns, np.int32([0, 9, 2**20 - 9, 2**20])), (3, 2**23))
    a = sp.csr_array(np.float32([[1, 0, 2], [3, 0, 0]]))
    assert ((sparse.asarray(a) @ b).to_scipy() != a @ b).nnz == 0


def test_a_dense_array_in_any_axis_order_is_shared():
    x = np.arange(24.0).reshape(3, 4, 2).transpose(2, 0, 1)
    array = sparse.asarray(x)
    assert array.format.order == (1, 2, 0) and np.shares_memory(array.to_numpy(), x)
    reordered = sparse.asarray(x.copy(), sparse.Format(["dense"] * 3, (1, 2, 0)))
    assert np.array_equal(reordered.to_numpy(), x) and np.array_equal(reordered.buffers[0], np.arange(24))


def test_a_result_outlives_its_owner():
    z = (X * 1j).astype(np.complex64)
    view = (sparse.asarray(z) + sparse.asarray(z, "csr")).to_numpy()
    gc.collect()
    litter = [np.full(z.shape, 7, z.dtype) for _ in range(99)]
    assert np.array_equal(view, 2 * z) and litter


def test_unsorted_and_repeated_columns_leave_the_callers_arrays_alone():
    given = sp.csr_array((np.float32([2, 1, 5, 1, 3, 3]), [3, 1, 3, 1, 0, 1], [0, 2, 2, 6]), shape=(3, 4))
    given.has_canonical_format = True  # stale
    before = [buffer.copy() for buffer in (given.data, given.indices, given.indptr)]
    assert np.array_equal(sparse.add(given, given).to_numpy(), 2 * X)
    assert [b.tolist() for b in sparse.asarray(given).buffers] == [
        [0, 2, 2, 5],
        [1, 3, 0, 1, 3],
        [1, 2, 3, 4, 5],
    ]
    assert all(map(np.array_equal, before, (given.data, given.indices, given.indptr)))


@pytest.mark.parametrize("format", ["csr", "csc", "dense"])
def test_repeated_triples_are_summed(format):
    given = sp.coo_array((np.float32([1, 2, 4]), ([1, 0, 1], [0, 1, 0])), shape=(2, 2))
    assert sparse.asarray(given, format).to_numpy().tolist() == [[0, 2], [5, 0]]


def test_repeated_bfloat16_entries_are_rounded_once():
    ones = sparse.Array((3,), "coo", [[0, 4096], [1] * 4096, np.ones(4096, bfloat16)])
    assert ones.buffers[-1].tolist() == [4096]


def test_explicit_zeros_stay_except_in_a_sum():
    a = sparse.Array((3, 4), "csr", [[0, 2, 2, 2], [0, 1], np.float32([0, 1])])
    assert [x.nnz for x in (sparse.asformat(a, "csc"), sparse.reshape(a, (6, 2)), a.astype("int8"))] == [
        2,
        2,
        2,
    ]
    assert (a + a).nnz == 1
    assert (sparse.asarray(X, "csr") + sparse.asarray(-X, "csr")).nnz == 0


def test_nan_and_infinity_meet_only_their_own_partners():
    x, y = np.float32([[np.inf, 0, np.nan, 0]]), np.float32([[0, 1, 0, -np.inf]])
    np.testing.assert_array_equal((sparse.asarray(x, "csr") + sparse.asarray(y, "csr")).to_numpy(), x + y)


def test_a_dense_matrix_plus_a_sparse_column():
    assert np.array_equal((X + sparse.asarray(X[:, :1], "csr")).to_numpy(), X + X[:, :1])


def test_mixed_index_widths_give_the_wider():
    wide = sparse.Format(["dense", "compressed"], position_bits=32, coordinate_bits=64)
    total = sparse.asarray(X, "csr") + sparse.asarray(X, wide)
    assert total.format == wide and np.array_equal(total.to_numpy(), 2 * X)


@pytest.mark.parametrize(
    ("shape", "new_shape"),
    [
        ((10**5, 10**5), (-1,)),
        ((10**5, 10**5), (20_000, -1)),
        ((1_045_507, 523_266), (-1, 1)),
        ((2**20, 2**62), (2**62, 2**20)),
    ],
)
def test_indices_widen_and_memory_follows_the_entries(shape, new_shape):
    points = {(0, 1): 1.0, (shape[0] - 2, 7): 2.0, (shape[0] - 1, shape[1] - 1): 3.0}
    result = sparse.reshape(sparse.asformat(coo(shape, points), "csr"), new_shape)
    offsets = {row * shape[1] + column: value for (row, column), value in points.items()}
    want = {divmod(offset, result.shape[-1])[-len(new_shape) :]: value for offset, value in offsets.items()}
    assert entries(result) == want
    assert sum(buffer.nbytes for buffer in result.buffers) < 2**20


def test_a_column_of_two_to_the_31():
    array = sparse.asformat(coo((2**31, 1), {(0, 0): 1, (2, 0): 2, (1, 0): 3, (2**31 - 1, 0): 4}), "csc")
    assert array.buffers[1].tolist() == [0, 1, 2, 2**31 - 1] and array.to_scipy().shape == (2**31, 1)


def test_a_huge_empty_array():
    empty = coo((10, 10**6, 10**6), {})
    assert sparse.reshape(empty + empty, (-1,)).shape == (10**13,)
    assert sparse.broadcast_to(empty, (10**9, *empty.shape)).nnz == 0


def test_what_cannot_fit_is_refused():
    huge = coo((10**12, 10**6), {(5, 5): 1})
    for attempt in (
        huge.to_numpy,
        lambda: huge + 1,
        lambda: huge.T @ np.broadcast_to(np.float32(1), 10**12),
        lambda: sparse.asarray(np.zeros((10**12, 0))).sum(1),
        lambda: sparse.asformat(huge, "csr"),
        lambda: sparse.broadcast_to(huge, (10**13, *huge.shape)),
        lambda: sparse.broadcast_to(X, (10**13, 3, 4)),
    ):
        with pytest.raises(at.ResourceError, match=r"needs .* in this format, and the machine has"):
            attempt()


@pytest.mark.parametrize(
    ("buffers", "message"),
    [
        ([[0, 1, 2], [0, 3], [1, 1]], "along axis 1 must be from 0 to below its size, 3, and one is 3"),
        ([[0, 1, 2], [-1, 0], [1, 1]], "and one is -1"),
        ([[0, 1, 2], [2**32, 0], [1, 1]], "and one is 4294967296"),
        ([[0, 2, 1], [0], [1]], "must not decrease, and fall from 2 to 1 at 2"),
        (
            [[0, 1, 2**32 + 2], [0, 1], [1, 1]],
            "must be 4294967298 in a row, which is where the positions end",
        ),
        ([[1, 1, 2], [0, 1], [1, 1]], "must start at 0"),
        ([[0, 2], [0, 1], [1, 1]], "positions of level 1 must be 3 in a row"),
        ([[0, 1, 2], [0, 1], [1]], "the values must be 2 in a row"),
        ([[0, 1], [1, 1]], "csr takes 3 buffers, not 2"),
    ],
)
def test_bad_buffers(buffers, message):
    with pytest.raises(ValueError, match=message):
        sparse.Array((2, 3), "csr", buffers)


def test_columns_out_of_range_that_scipy_accepts():
    with pytest.raises(ValueError, match="one is 9"):
        sparse.asarray(sp.csr_array(([1.0], [9], [0, 1]), shape=(1, 3)))


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: sparse.asarray(X, "bsr"), ValueError, "there is no format 'bsr'"),
        (lambda: sparse.asarray(X.astype(np.longdouble)), TypeError, "not float128; cast it"),
        (lambda: A @ X, ValueError, r"shapes \(3, 4\) and \(3, 4\) do not fit"),
        (lambda: A @ A, ValueError, "do not fit"),
        (lambda: X[0] @ A, ValueError, r"shapes \(4,\) and \(3, 4\) do not fit"),
        (lambda: A @ 2, ValueError, r"a vector or a matrix, .* scale with \*"),
        (lambda: A @ np.ones((4, 4, 4)), ValueError, "one matrix at a time"),
        (lambda: A * A.T, ValueError, "multiply: shapes .* do not broadcast"),
        (lambda: A / A, TypeError, "divided only by a scalar"),
        (lambda: sp.csr_matrix(X) * A, TypeError, "the matrix product for a SciPy matrix"),
        (lambda: X.view(np.matrix) * A, TypeError, "the matrix product for .* an np.matrix"),
        (lambda: sp.csr_array(X).multiply(A), TypeError, "does not turn dense by accident"),
        (lambda: A != 0, TypeError, "no == or !="),
        (lambda: X == A, TypeError, "no == or !="),
        (lambda: A == A.T, TypeError, "no == or !="),
        (lambda: 3 in A, TypeError, "no == or !="),
        (lambda: A.sum(1.0), TypeError, "sum: axes are whole numbers, not 1.0"),
        (lambda: A[1, 2], TypeError, r"for one element, a\[2\]\[8\]"),
        (lambda: A.astype(bfloat16).to_pydata(), TypeError, r"astype\(np.float32\)"),
        (lambda: A.astype(bool) - A.astype(bool), TypeError, "bools has no -; cast it"),
        (lambda: -A.astype(bool), TypeError, "bools has no -; cast it"),
        (lambda: A @ np.full(A.shape[1], "1"), TypeError, "not <U1; cast it"),
        (lambda: A.transpose(0), ValueError, "give each axis of shape"),
        (lambda: A.sum(2), ValueError, "sum: axis 2 is out of bounds"),
        (lambda: A.sum((0, -2)), ValueError, "repeated axis"),
        (lambda: A[3], IndexError, "index 3 is out of range"),
        (lambda: A[:, :, :], IndexError, "too many indices"),
        (lambda: A[:, 1:], TypeError, r"for columns, write a.T"),
        (lambda: A[..., 1], TypeError, "a slice of its first axis"),
        (lambda: A[[0, 1]], TypeError, "a slice of its first axis"),
        (lambda: np.asarray(A), TypeError, "does not turn dense by accident"),
        (lambda: sparse.asarray(X, sparse.Format(["dense"])), ValueError, "a level for each of the 2 axes"),
        (lambda: sparse.Format(["dense", "singleton"]), ValueError, "a singleton must follow"),
        (lambda: sparse.Format(["dense"] * 2, (0, 0)), ValueError, "each axis below 2 once"),
        (lambda: sparse.add(X, X.T), ValueError, r"shapes \(3, 4\) and \(4, 3\) do not broadcast"),
        (lambda: sparse.reshape(X, (5, -1)), ValueError, "the 12 elements .* do not fill"),
        (lambda: sparse.reshape(X, (-1, -1)), ValueError, "do not fill"),
        (lambda: sparse.broadcast_to(X, (4,)), ValueError, "cannot shrink"),
        (lambda: sparse.asarray(X.astype(bfloat16)).to_scipy(), TypeError, r"astype\(np.float32\)"),
    ],
)
def test_wrong_arguments(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_an_array_is_a_key_by_its_identity():
    assert {A: 1, A.T: 2}[A] == 1 and A not in (None, "csr")


def test_a_pickle_names_only_what_is_public():
    stored = pickle.dumps(sparse.asarray(X.astype(bfloat16), "csc"), protocol=0)
    assert b"anytile.sparse\n" in stored and b"anytile.sparse._" not in stored


def test_scipy_is_not_imported():
    script = (
        "from anytile import sparse; import sys; sparse.asarray([1.0]) + 1; assert 'scipy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_empty_axis_beside_a_huge_one_costs_nothing():
    assert sparse.broadcast_to(coo((1, 1), {(0, 0): 1}), (2**60, 0)).nnz == 0
    assert sparse.asarray(np.zeros((2**60, 0), np.int8), "coo").shape == (2**60, 0)


@pytest.mark.parametrize("dtype", [np.int32, np.uint64, np.float64])
def test_a_cast_to_bfloat16_rounds_once(dtype):
    above_a_tie = sparse.asarray(np.array([2**24 + 2**16 + 1], dtype))
    assert above_a_tie.astype(bfloat16).to_numpy().tolist() == [2**24 + 2**17]
