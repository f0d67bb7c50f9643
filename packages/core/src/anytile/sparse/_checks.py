"""Turns users' buffers into a Storage that a kernel can safely read."""

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from anytile._backend.arrays import element_type, host_array
from anytile._dtypes import Array, DType
from anytile.sparse._format import COMPRESSED, DENSE, MAX_RANK, SINGLETON, Format, Shape, holding
from anytile.sparse._storage import VALUE_TYPES, Level, Storage, contiguous, index_types

_MAX_SIZE = 2**63 - 1


def as_shape(operation: str, shape: Any, *, allow_unknown: bool = False) -> Shape:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else (shape,)))
    except TypeError:
        raise TypeError(f"{operation}: a shape is whole numbers, not {shape!r}") from None
    if len(sizes) > MAX_RANK or not all(-allow_unknown <= size <= _MAX_SIZE for size in sizes):
        raise ValueError(f"{operation}: a shape has up to {MAX_RANK} sizes from 0 to 2**63 - 1, not {sizes}")
    return sizes


def value_type(dtype: DType) -> DType:
    return element_type(dtype, VALUE_TYPES, "a sparse array's values")


def as_axes(operation: str, axes: Any, rank: int) -> tuple[int, ...]:
    try:
        return tuple(np.lib.array_utils.normalize_axis_tuple(axes, rank, operation))
    except TypeError:
        raise TypeError(f"{operation}: axes are whole numbers, not {axes!r}") from None


def checked(shape: Shape, format: Format, buffers: Sequence[Any]) -> Storage:
    """Entries may still be unsorted or repeated, and buffers may still be the caller's."""
    wanted = 1 + 2 * format.levels.count(COMPRESSED) + format.levels.count(SINGLETON)
    if len(buffers) != wanted:
        raise ValueError(
            f"{format} takes {wanted} buffers, not {len(buffers)}: for each level, positions if it is "
            "compressed and coordinates unless it is dense, and then the values"
        )
    *indices, values = (host_array(buffer, "a buffer") for buffer in buffers)
    format = holding(format, shape, max((buffer.size for buffer in indices), default=0))
    position_type, coordinate_type = index_types(format)

    remaining, levels, entries = iter(indices), [], 1
    for depth, (kind, axis) in enumerate(zip(format.levels, format.order, strict=True)):
        if kind == DENSE:
            levels.append(Level())
            entries *= shape[axis]
            continue
        positions = None
        if kind == COMPRESSED:
            positions = _positions(next(remaining), entries, f"the positions of level {depth}")
            entries = int(positions[-1])
            positions = contiguous(positions, position_type)
        coordinates = _coordinates(
            next(remaining), entries, shape[axis], f"the coordinates along axis {axis}"
        )
        levels.append(Level(positions, contiguous(coordinates, coordinate_type)))
    if values.shape != (entries,):
        raise ValueError(f"the values must be {entries} in a row, one an entry, not of shape {values.shape}")
    return Storage(shape, format, tuple(levels), contiguous(values, value_type(values.dtype)))


def is_sorted_and_unique(storage: Storage) -> bool:
    """Each compressed level, with the singletons below it, must rise strictly under each parent."""
    rising = None
    for positions, coordinates in reversed(storage.levels):
        if coordinates is None:
            continue
        before, after = coordinates[:-1], coordinates[1:]
        rising = after > before if rising is None else (after > before) | ((after == before) & rising)
        if positions is not None:
            rising[positions[(positions > 0) & (positions < coordinates.size)] - 1] = True
            if not rising.all():
                return False
            rising = None
    return True


def _indices(array: Array, length: int, what: str, reason: str) -> Array:
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{what} must be integers, not {array.dtype}")
    if array.shape != (length,):
        raise ValueError(f"{what} must be {length} in a row, {reason}, not of shape {array.shape}")
    return array


def _positions(array: Array, parents: int, what: str) -> Array:
    positions = _indices(array, parents + 1, what, "one more than the level has parents")
    if positions[0] != 0:
        raise ValueError(f"{what} must start at 0, not {positions[0]}")
    if (falls := positions[1:] < positions[:-1]).any():
        at = int(falls.argmax())
        raise ValueError(
            f"{what} must not decrease, and fall from {positions[at]} to {positions[at + 1]} at {at + 1}"
        )
    return positions


def _coordinates(array: Array, entries: int, size: int, what: str) -> Array:
    coordinates = _indices(array, entries, what, "which is where the positions end")
    low, high = (int(coordinates.min()), int(coordinates.max())) if entries else (0, -math.inf)
    if low < 0 or high >= size:
        raise ValueError(
            f"{what} must be from 0 to below its size, {size}, and one is {low if low < 0 else high}"
        )
    return coordinates
