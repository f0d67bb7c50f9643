"""Sums, differences and products of two arrays in any two formats, and functions of one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from anytile._dtypes import Array
from anytile.sparse import _kernels
from anytile.sparse._convert import (
    BROADCAST,
    SAME,
    allocate_flat,
    convert,
    entries_of,
    from_entries,
    most_entries,
    nest,
    truncate,
    without_zeros,
)
from anytile.sparse._format import DENSE, Format, Shape, flat, for_result, holding, is_dense, named, widest
from anytile.sparse._storage import Storage, check_room, dense_zeros, is_nonzero

_OVERRUN = 8  # as in kernels/sparse/segments.hpp


def combine(ufunc: np.ufunc, a: Storage, b: Storage) -> Storage:
    """`ufunc` is `add`, `subtract` or `multiply`. Both operands have the result's type."""
    shape = broadcast_shapes(ufunc.__name__, a.shape, b.shape)
    if is_dense(a.format) and is_dense(b.format):
        result = _dense_result(a if a.shape == shape else b, shape)
        ufunc(a.dense_view(), b.dense_view(), out=result.dense_view())
        return result
    if is_dense(a.format) or is_dense(b.format):
        if ufunc is np.subtract:
            b = map_values(lambda values: 0 - values, b)  # which, unlike -values, turns no 0 into -0
        dense, other = (a, b) if is_dense(a.format) else (b, a)
        return (_times_dense if ufunc is np.multiply else _plus_dense)(other, dense, shape)
    if ufunc is np.multiply and a.shape != b.shape:
        return _times_broadcast(a, b, shape)
    return _merge(ufunc, a, b, shape)


def map_values(function: Callable[[Array], Array], a: Storage) -> Storage:
    """Of the entries only: the zeros that pad a sparse array's dense last level stay zeros."""
    if is_dense(a.format) or a.format.levels[-1] != DENSE:
        return replace(a, values=function(a.values))
    is_entry = is_nonzero(a.values)
    mapped = function(a.values[is_entry])
    values = np.zeros(a.values.size, mapped.dtype)
    values[is_entry] = mapped
    return replace(a, values=values)


def broadcast_shapes(operation: str, a: Shape, b: Shape) -> Shape:
    """NumPy's own refuses shapes whose size it could not index."""
    rank = max(len(a), len(b))
    pairs = list(zip(_padded(a, rank), _padded(b, rank), strict=True))
    if any(m != n and 1 not in (m, n) for m, n in pairs):
        raise ValueError(
            f"{operation}: shapes {a} and {b} do not broadcast; counting from the last axis, sizes must be "
            "equal or 1"
        )
    return tuple(n if m == 1 else m for m, n in pairs)


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _map(source: Storage, shape: Shape) -> str:
    return SAME if source.shape == shape else BROADCAST


def _sparse_format(a: Storage, b: Storage, shape: Shape, entries: int) -> Format:
    leader = a if len(a.shape) == len(shape) else b
    format = for_result(leader.format, leader.shape, shape, entries)
    return holding(widest(format, a.format, b.format), shape, entries)


def _dense_result(like: Storage, shape: Shape) -> Storage:
    format = like.format if like.shape == shape else named("dense", len(shape))
    return dense_zeros(shape, like.values.dtype, format)


def _merge(ufunc: np.ufunc, a: Storage, b: Storage, shape: Shape) -> Storage:
    entries = sum(most_entries(x, shape, BROADCAST) for x in (a, b))
    format = _sparse_format(a, b, shape, entries)
    a, b = (convert(x, flat(format), shape, _map(x, shape)) for x in (a, b))
    result = allocate_flat(shape, flat(format), a.values.dtype, a.values.size + b.values.size + _OVERRUN)
    function, workers = f"combine<{ufunc.__name__.title()}>", _kernels.parts_for(entries, per_thread=1)
    written = _kernels.call("elementwise.hpp", function, a, b, result, parts=workers)
    return nest(truncate(result, written), format)


def _plus_dense(a: Storage, dense: Storage, shape: Shape) -> Storage:
    total, is_whole = _dense_result(dense, shape), dense.shape == shape
    if not is_whole:
        np.copyto(total.dense_view(), dense.dense_view())
    function, parts = f"densify<{_map(a, shape)}, true>", _kernels.parts_for(math.prod(shape), per_thread=256)
    _kernels.call("convert.hpp", function, a, total, dense.values if is_whole else None, parts=parts)
    return total


def _times_dense(a: Storage, dense: Storage, shape: Shape) -> Storage:
    format = for_result(a.format, a.shape, shape, most_entries(a, shape, BROADCAST))
    a = convert(a, flat(format), shape, _map(a, shape))
    coordinates, values = entries_of(a)
    places = zip(coordinates[len(shape) - len(dense.shape) :], dense.shape, strict=True)
    factors = dense.dense_view()[tuple(0 if size == 1 else column for column, size in places)]
    with np.errstate(all="ignore"):
        return nest(without_zeros(replace(a, values=values * factors)), format)


def _times_broadcast(a: Storage, b: Storage, shape: Shape) -> Storage:
    """Pairs the entries that agree on the axes that both have. Repeating either could fill the shape."""
    (a_places, a_values), (b_places, b_values) = (_full_axes(x, shape) for x in (a, b))
    shared = [np.concatenate([a_places[axis], b_places[axis]]) for axis in a_places if axis in b_places]
    a_keys, b_keys = np.split(_group_numbers(shared, a_values.size + b_values.size), [a_values.size])
    by_key = np.argsort(b_keys, kind="stable")
    first, last = (np.searchsorted(b_keys[by_key], a_keys, side) for side in ("left", "right"))
    partners = last - first
    pairs = int(partners.sum())
    check_room(pairs * (8 * (len(shape) + 2) + a_values.itemsize), shape)
    in_a = np.repeat(np.arange(a_values.size), partners)
    in_b = by_key[np.arange(pairs) + (last - np.cumsum(partners))[in_a]]
    coordinates = [a_places[n][in_a] if n in a_places else b_places[n][in_b] for n in range(len(shape))]
    with np.errstate(all="ignore"):
        values = a_values[in_a] * b_values[in_b]
    return without_zeros(
        from_entries(shape, _sparse_format(a, b, shape, pairs), coordinates, values, tidy=True)
    )


def _full_axes(a: Storage, shape: Shape) -> tuple[dict[int, Array], Array]:
    """The coordinates along each axis of `shape` that `a` is not repeated on, and the values."""
    coordinates, values = entries_of(a)
    columns = enumerate(coordinates, len(shape) - len(a.shape))
    return {axis: column for axis, column in columns if a.shape[axis - len(shape)] == shape[axis]}, values


def _group_numbers(columns: Sequence[Array], count: int) -> Array:
    """Equal for two entries just if all their coordinates are."""
    numbers = np.zeros(count, np.int64)
    if columns:
        order = np.lexsort(columns)
        numbers[order[1:]] = np.cumsum(np.any([np.diff(column[order]) != 0 for column in columns], axis=0))
    return numbers
