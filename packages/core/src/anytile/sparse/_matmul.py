"""Matrix products. Here a vector has become a matrix of one row or one column."""

import math
from dataclasses import replace

import numpy as np

from anytile._backend.device import HOST_MEMORY
from anytile._dtypes import Array, DType
from anytile.sparse import _kernels
from anytile.sparse._convert import allocate_flat, convert, entries_of, from_entries, truncate
from anytile.sparse._format import (
    DENSE,
    Format,
    Shape,
    dwarfs,
    for_result,
    holding,
    is_dense,
    resolve,
    widest,
)
from anytile.sparse._storage import (
    Level,
    Storage,
    cast,
    check_room,
    contiguous,
    from_dense,
    sum_type,
)

# Room for the most entries that a product can have is only address space until it is written. Past this,
# the entries are counted first.
_MOST_SPECULATIVE_BYTES = HOST_MEMORY // 4


def matmul(a: Storage, b: Storage, dtype: DType) -> Storage:
    """A result with no axes is dense."""
    shape = _result_shape(a.shape, b.shape)
    if is_dense(b.format):
        return from_dense(times_dense(a, b.dense_view(), dtype))
    if is_dense(a.format):
        return from_dense(times_dense(_transposed(b), a.dense_view().T, dtype).T)
    left = a if len(a.shape) == 2 else _with_axis(a)
    right = b if len(b.shape) == 2 else _transposed(_with_axis(b))
    if left.format.order == (0, 1) and len(b.shape) == 2:
        product = _times_sparse(left, right, dtype)
    else:
        product = _transposed(_times_sparse(_transposed(right), _transposed(left), dtype))

    if not shape:
        return from_dense(product.values.sum(dtype=dtype, keepdims=True).reshape(()))
    leader = a if len(a.shape) == len(shape) else b
    format = widest(for_result(leader.format, leader.shape, shape, product.values.size), a.format, b.format)
    if len(shape) == 2:
        return convert(product, format)
    coordinates, values = entries_of(product)
    return from_entries(shape, format, [coordinates[len(b.shape) - 1]], values, tidy=False)


def times_dense(a: Storage, x: Array, dtype: DType) -> Array:
    shape, sums = _result_shape(a.shape, x.shape), sum_type(dtype)
    check_room(math.prod(shape) * sums.itemsize, shape)
    check_room(x.size * sums.itemsize, x.shape)
    x = contiguous(x, sums)
    if is_dense(a.format):
        return cast(np.asarray(a.dense_view().astype(sums, copy=False) @ x), dtype)
    if not (x.size and math.prod(shape)):
        return np.zeros(shape, dtype)

    a, columns = a if len(a.shape) == 2 else _with_axis(a), math.prod(x.shape[1:])
    by_rows = a.format.order == (0, 1)
    if by_rows and a.format != "csr":
        a = _as_csr(a)
    parts = _kernels.parts_for(a.values.size * (1 + columns // 4)) if by_rows else 1
    if by_rows and columns == 1:
        y = np.empty(shape, sums)
        _kernels.call("vector_product.hpp", "times_vector", a, x, y, parts=parts)
    elif by_rows and sums.kind in "fiu":
        y = np.empty(shape, sums)
        _kernels.call("dense_product.hpp", "times_matrix", a, x, y, columns, parts=parts)
    else:
        y, function = np.zeros(shape, sums), f"scatter_products<{str(columns == 1).lower()}>"
        _kernels.call("dense_product.hpp", function, a, x, y, columns, parts=parts)
    return cast(y, dtype)


def _result_shape(a: Shape, b: Shape) -> Shape:
    if not {len(a), len(b)} <= {1, 2}:
        remedy = "scale with *" if not (a and b) else "reshape, or multiply one matrix at a time"
        raise ValueError(
            f"matmul: each side must be a vector or a matrix, not of shapes {a} and {b}; {remedy}"
        )
    if a[-1] != b[0]:
        raise ValueError(
            f"matmul: shapes {a} and {b} do not fit; the last size on the left must be the first on the right"
        )
    return (*a[:-1], *b[1:])


def _transposed(a: Storage) -> Storage:
    return a.transposed(reversed(range(len(a.shape))))


def _with_axis(vector: Storage) -> Storage:
    """As a matrix of one row."""
    format = replace(vector.format, levels=(DENSE, *vector.format.levels), order=(0, 1))
    return Storage((1, *vector.shape), format, (Level(), *vector.levels), vector.values)


def _as_csr(a: Storage) -> Storage:
    return convert(a, resolve("csr", 2, a.format))


def _times_sparse(a: Storage, b: Storage, dtype: DType) -> Storage:
    """In CSR or COO."""
    shape, entries = (a.shape[0], b.shape[1]), a.values.size + b.values.size
    if not dwarfs(max(*a.shape, *b.shape), entries):
        return _times_csr(_as_csr(a), _as_csr(b), dtype)

    # The kernel needs a word for each row and column, so those in use are renumbered from 0.
    ((a_rows, a_columns), a_values), ((b_rows, b_columns), b_values) = entries_of(a), entries_of(b)
    rows, a_rows = np.unique(a_rows, return_inverse=True)
    columns, b_columns = np.unique(b_columns, return_inverse=True)
    inner, renumbered = np.unique(np.concatenate([a_columns, b_rows]), return_inverse=True)
    a_columns, b_rows = np.split(renumbered, [a_values.size])
    a = from_entries((rows.size, inner.size), _listed(a), [a_rows, a_columns], a_values, tidy=False)
    b = from_entries((inner.size, columns.size), _listed(b), [b_rows, b_columns], b_values, tidy=False)
    (i, j), values = entries_of(_times_csr(_as_csr(a), _as_csr(b), dtype))
    return from_entries(shape, resolve("coo", 2), [rows[i], columns[j]], values, tidy=False)


def _listed(a: Storage) -> Format:
    return Format(resolve("coo", 2).levels, a.format.order)


def _times_csr(a: Storage, b: Storage, dtype: DType) -> Storage:
    shape = rows, columns = a.shape[0], b.shape[1]
    starts, parts = np.zeros(rows + 1, np.int64), _kernels.parts_for(a.values.size)
    fewest = _kernels.call("sparse_product.hpp", "bound_rows", a, b, starts[1:], parts=parts)
    most = int(np.cumsum(starts, out=starts)[-1])
    check_room(fewest * (4 + dtype.itemsize), shape)

    # Each worker has a sum for every column, so there are only as many as the products can pay for.
    workers = min(_kernels.parts_for(most, per_thread=1), 1 + most // (columns + 1))
    sums = np.zeros((workers, columns), sum_type(dtype))
    depth = max(3, math.ceil((columns.bit_length() - 4) / 6))  # the top level has 16 words at most
    words = np.zeros((workers, columns // 63 + 2 * depth + 8), np.uint64)  # and a cache line between workers

    def multiply(entries: int, capacity: int) -> tuple[Storage, int]:
        result = allocate_flat(
            shape, holding(resolve("csr", 2, a.format, b.format), shape, entries), dtype, capacity
        )
        arguments = a, b, result, capacity, starts, sums, words, words.shape[1]
        return result, _kernels.call(
            "sparse_product.hpp", f"times_sparse<{depth}>", *arguments, parts=workers
        )

    if most * (8 + dtype.itemsize) > _MOST_SPECULATIVE_BYTES:
        _, most = multiply(most, 0)
    return truncate(*multiply(most, most))
