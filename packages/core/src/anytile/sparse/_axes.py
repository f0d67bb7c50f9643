"""Sums over axes, and slices of the first."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from anytile._dtypes import DType
from anytile.sparse import _kernels
from anytile.sparse._convert import entries_of, from_entries, without_zeros
from anytile.sparse._format import COMPRESSED, DENSE, dwarfs, for_result, is_dense
from anytile.sparse._storage import Level, Storage, cast, check_room, from_dense


def sum_over(a: Storage, axes: tuple[int, ...], dtype: DType, keepdims: bool) -> Storage:
    """Floating point is summed in 64 bits, so that a long axis loses nothing."""
    wide = dtype if dtype.kind in "biu" else np.dtype(np.complex128 if dtype.kind == "c" else np.float64)
    if not np.can_cast(a.values.dtype, wide):
        a = a.astype(dtype)
    kept = [axis for axis in range(len(a.shape)) if axis not in axes]
    remaining = range(len(a.shape)) if keepdims else kept
    shape = tuple(a.shape[axis] if axis in kept else 1 for axis in remaining)

    if is_dense(a.format):
        check_room(math.prod(shape) * wide.itemsize, shape)
        sums = np.asarray(a.dense_view().sum(axes, wide))
    elif not kept:
        sums = np.asarray(a.values.sum(dtype=wide))
    elif axes and len(kept) == 1 and not dwarfs(a.shape[kept[0]], a.values.size):
        sums = np.zeros(a.shape[kept[0]], wide)
        are_apart = a.format.order[0] == kept[0] and a.format.levels[0] == DENSE
        parts = _kernels.parts_for(a.values.size) if are_apart else 1
        _kernels.call("dense_product.hpp", f"scatter_sums<{kept[0]}>", a, sums, parts=parts)
    else:
        coordinates, values = entries_of(a)
        columns = [coordinates[n] if n in kept else np.zeros_like(coordinates[n]) for n in remaining]
        format = for_result(a.format, a.shape, shape, values.size)
        return without_zeros(
            from_entries(shape, format, columns, cast(values, wide), tidy=True).astype(dtype)
        )
    return from_dense(cast(sums.reshape(-1), dtype).reshape(shape))


def select(a: Storage, key: Any) -> Storage:
    """`key` is an index or a slice of the first axis, which whole slices of the others may follow."""
    parts: tuple[Any, ...] = key if isinstance(key, tuple) else (key,)
    first, *rest = parts or (...,)
    is_index = isinstance(first, int | np.integer) and not isinstance(first, bool)
    if not (is_index or first is ... or isinstance(first, slice)) or not all(map(_is_whole, rest)):
        raise TypeError(
            f"a sparse array takes an index or a slice of its first axis, as in a[2:8], and not {key!r}; "
            "for columns, write a.T[2:8].T, and for one element, a[2][8]"
        )
    if sum(part is not ... for part in parts) > len(a.shape):
        raise IndexError(f"{key!r} has too many indices for an array of shape {a.shape}")
    if first is ...:
        return a
    if is_index and not -a.shape[0] <= int(first) < a.shape[0]:
        raise IndexError(f"index {first} is out of range for the first axis of shape {a.shape}")
    if is_dense(a.format):
        return from_dense(a.dense_view()[first, ...])
    return _row(a, int(first) % a.shape[0]) if is_index else _rows(a, range(a.shape[0])[first])


def _row(a: Storage, row: int) -> Storage:
    (_, *coordinates), values = entries_of(_rows(a, range(row, row + 1)))
    if not coordinates:
        return from_dense(values.reshape(()) if values.size else np.zeros((), values.dtype))
    format = for_result(a.format, a.shape, a.shape[1:], values.size)
    return from_entries(a.shape[1:], format, coordinates, values, tidy=len(coordinates) > 1)


def _is_whole(part: object) -> bool:
    return part is ... or (isinstance(part, slice) and part == slice(None))


def _rows(a: Storage, rows: range) -> Storage:
    if len(rows) < 2:
        rows = range(rows[0], rows[0] + 1) if rows else range(0)
    low, high = sorted((rows[0], rows[-1])) if rows else (0, -1)
    if a.format.order[0] == 0:
        a = _narrowed(a, low, high + 1)
        if rows.step == 1:
            return a
        rows, low, high = range(rows.start - low, rows.stop - low, rows.step), 0, high - low

    (old, *others), values = entries_of(a)
    new, offset = np.divmod(old - np.int64(rows.start), rows.step)
    kept = (old >= low) & (old <= high) & (offset == 0)
    columns = [column[kept] for column in (new, *others)]
    return from_entries((len(rows), *a.shape[1:]), a.format, columns, values[kept], tidy=rows.step < 0)


def _narrowed(a: Storage, start: int, stop: int) -> Storage:
    """Where the first axis is the top level, a run of rows is a run of every buffer."""
    positions, coordinates = a.levels[0]
    first, last, levels = start, stop, [Level()]
    if positions is not None and coordinates is not None:
        first, last = map(int, coordinates.searchsorted(np.array([start, stop], coordinates.dtype)))
        levels = [Level(np.array([0, last - first], positions.dtype), coordinates[first:last] - start)]
    for kind, axis, (positions, coordinates) in list(
        zip(a.format.levels, a.format.order, a.levels, strict=True)
    )[1:]:
        if kind == DENSE:
            first, last = first * a.shape[axis], last * a.shape[axis]
        elif kind == COMPRESSED:
            assert positions is not None
            positions = positions[first : last + 1]
            first, last = int(positions[0]), int(positions[-1])
            positions = positions - first
        levels.append(Level(positions, None if coordinates is None else coordinates[first:last]))
    return replace(a, shape=(stop - start, *a.shape[1:]), levels=tuple(levels), values=a.values[first:last])
