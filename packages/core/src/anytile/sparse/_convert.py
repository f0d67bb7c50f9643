"""Moves entries into another format, and through a reshape or a broadcast on the way.

Kernels read any format and write flat ones. A format with more structure is nested from a flat one.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anytile._dtypes import Array, DType
from anytile.sparse import _kernels
from anytile.sparse._format import (
    COMPRESSED,
    DENSE,
    Format,
    Shape,
    flat,
    holding,
    is_dense,
    leading_dense,
    named,
    same_levels,
)
from anytile.sparse._storage import (
    Level,
    Storage,
    check_room,
    contiguous,
    dense_zeros,
    from_dense,
    index_types,
    is_nonzero,
)

# The maps of kernels/sparse/maps.hpp.
SAME, RESHAPE, HUGE_RESHAPE, BROADCAST = "Same", "Reshape", "HugeReshape", "Broadcast"


def convert(
    source: Storage, format: Format, shape: Shape | None = None, map: str = SAME, *, tidy: bool = False
) -> Storage:
    """`tidy` is for a source whose entries may be unsorted or repeated. A dense result takes no map."""
    if map == SAME and not tidy and format == source.format:
        return source
    shape = source.shape if shape is None else shape
    if is_dense(format):
        return _to_dense(convert(source, source.format, tidy=True) if tidy else source, format)
    entries = most_entries(source, shape, map)
    format = holding(format, shape, entries)
    if map == SAME and not tidy and same_levels(source.format, format):
        return source.with_widths(format)

    target = flat(format)
    if not tidy and source.format.levels[-1] != DENSE and _keeps_order(source.format, target, map):
        return nest(_relabel(source, target, shape, map), format)
    if leading_dense(target) == 0 and len(shape) > 1 and shape[target.order[0]] <= 4 * entries:
        # With a dense level on top, most of the sorting is counting.
        return convert(_scatter(source, flat(target, dense=1), shape, map, tidy), format)
    return nest(_scatter(source, target, shape, map, tidy), format)


def most_entries(source: Storage, shape: Shape, map: str) -> int:
    copies = math.prod(shape) // max(1, math.prod(source.shape)) if map == BROADCAST else 1
    return source.values.size * copies


def entries_of(source: Storage) -> tuple[list[Array], Array]:
    """The coordinates along each axis, and the values, in the order that they are stored."""
    _, *keys, values = convert(source, flat(source.format, dense=0)).buffers
    return [keys[source.format.order.index(axis)] for axis in range(len(keys))], values


def from_entries(
    shape: Shape, format: Format, coordinates: Sequence[Array], values: Array, *, tidy: bool
) -> Storage:
    """Without `tidy`, the entries must be unique, and sorted in `format`'s order of the axes."""
    listed = holding(replace(format, levels=named("coo", len(shape)).levels), shape, values.size)
    position_type, coordinate_type = index_types(listed)
    first, *rest = (contiguous(coordinates[axis], coordinate_type) for axis in format.order)
    levels = (Level(np.array([0, values.size], position_type), first), *(Level(None, keys) for keys in rest))
    return convert(Storage(shape, listed, levels, values), format, tidy=tidy)


def without_zeros(source: Storage) -> Storage:
    if source.format.levels[-1] == DENSE or (kept := is_nonzero(source.values)).all():
        return source
    coordinates, values = entries_of(source)
    return from_entries(source.shape, source.format, [c[kept] for c in coordinates], values[kept], tidy=False)


def allocate_flat(shape: Shape, format: Format, dtype: DType, entries: int) -> Storage:
    """With positions of zero, and entries still to be written."""
    position_type, coordinate_type = index_types(format)
    dense = leading_dense(format)
    segments, keys = math.prod(shape[axis] for axis in format.order[:dense]), len(shape) - dense
    check_room(
        segments * position_type.itemsize + entries * (keys * coordinate_type.itemsize + dtype.itemsize),
        shape,
    )
    positions = [np.zeros(segments + 1, position_type), *[None] * (keys - 1)]
    levels = (*[Level()] * dense, *(Level(p, np.empty(entries, coordinate_type)) for p in positions))
    return Storage(shape, format, levels, np.empty(entries, dtype))


def truncate(storage: Storage, entries: int) -> Storage:
    """Cut a flat array that nothing else refers to yet down to the entries that a kernel wrote."""

    def cut(buffer: Array) -> Array:
        # A buffer that is freed at its full size is reused by the next result, with no page faults.
        if 2 * entries < buffer.size:
            buffer.resize(entries, refcheck=False)
        return buffer[:entries]

    levels = (Level(p, None if keys is None else cut(keys)) for p, keys in storage.levels)
    return Storage(storage.shape, storage.format, tuple(levels), cut(storage.values))


def nest(source: Storage, format: Format) -> Storage:
    """From `flat(format)` to `format`, by merging runs of equal coordinates level by level."""
    if same_levels(source.format, format):
        return source
    format = replace(source.format, levels=format.levels)
    dense, (position_type, _) = leading_dense(format), index_types(format)
    bounds = source.levels[dense].positions
    assert bounds is not None
    keys = [coordinates for _, coordinates in source.levels if coordinates is not None]
    parents, owner = bounds.size - 1, np.repeat(np.arange(bounds.size - 1), np.diff(bounds))
    levels = [Level()] * dense
    while (depth := len(levels)) < len(format.levels):
        if format.levels[depth] == DENSE:
            size = source.shape[format.order[depth]]
            check_room(parents * size * source.values.itemsize, source.shape)
            parents, owner = parents * size, owner * size + keys[depth - dense]
            levels.append(Level())
            continue
        end = next(
            (d for d in range(depth + 1, len(format.levels)) if format.levels[d] in (DENSE, COMPRESSED)), None
        )
        group = keys[depth - dense : end and end - dense]
        is_first = np.ones(owner.size, bool)
        is_first[1:] = np.logical_or.reduce([column[1:] != column[:-1] for column in (owner, *group)])
        check_room(parents * 2 * owner.itemsize, source.shape)
        positions = np.zeros(parents + 1, position_type)
        np.cumsum(np.bincount(owner[is_first], minlength=parents), out=positions[1:])
        levels += [Level(None if n else positions, column[is_first]) for n, column in enumerate(group)]
        parents, owner = int(positions[-1]), np.cumsum(is_first) - 1

    values = source.values
    if format.levels[-1] == DENSE:
        values = np.zeros(parents, values.dtype)
        values[owner] = source.values
    return Storage(source.shape, format, tuple(levels), values)


def _keeps_order(source: Format, target: Format, map: str) -> bool:
    if map == SAME:
        return source.order == target.order
    return map != BROADCAST and all(list(f.order) == sorted(f.order) for f in (source, target))


def _relabel(source: Storage, format: Format, shape: Shape, map: str) -> Storage:
    dense = leading_dense(format)
    shares_keys = (
        map == SAME
        and source.format.coordinate_bits == format.coordinate_bits
        and source.format.levels[dense] != DENSE
        and source.format.levels[dense + 1 :] == format.levels[dense + 1 :]
    )
    target = allocate_flat(shape, format, source.values.dtype, source.values.size)
    levels = target.levels
    if shares_keys:
        shared = zip(levels[dense:], source.levels[dense:], strict=True)
        levels = (*levels[:dense], *(Level(ours.positions, theirs.coordinates) for ours, theirs in shared))
    target = replace(target, levels=levels, values=source.values)
    parts = _kernels.parts_for(source.values.size)
    _kernels.call("convert.hpp", f"relabel<{map}, {str(shares_keys).lower()}>", source, target, parts=parts)
    return target


def _scatter(source: Storage, format: Format, shape: Shape, map: str, tidy: bool) -> Storage:
    dense, dtype = leading_dense(format), source.values.dtype
    most = most_entries(source, shape, map)
    has_zeros = source.format.levels[-1] == DENSE
    entries = most // max(1, source.values.size) * _most_nonzeros(source.values) if has_zeros else most
    target = allocate_flat(shape, format, dtype, entries)
    positions = target.levels[dense].positions
    assert positions is not None
    # Each part has a cursor for every segment, so there are only as many as the entries can pay for.
    parts = min(_kernels.parts_for(most, per_thread=1), 1 + 2 * most // positions.size)
    cursors = np.zeros((parts, positions.size - 1), positions.dtype)
    entries = _kernels.call("convert.hpp", f"scatter<{map}>", source, target, cursors, parts=parts)

    keys = format.order[dense:]
    if not tidy and map == SAME and tuple(axis for axis in source.format.order if axis in keys) == keys:
        return truncate(target, entries)
    levels = list(target.levels)
    levels[dense] = levels[dense]._replace(positions=np.zeros_like(positions))
    tidied = replace(target, levels=tuple(levels))
    left = _kernels.call("sort.hpp", "tidy", target, tidied, parts=_kernels.parts_for(entries, per_thread=1))
    return truncate(tidied, left)


def _most_nonzeros(values: Array) -> int:
    """By their bits. NumPy would miss subnormals, which kernels keep, if this thread flushes them to zero."""
    words = values.view(f"u{min(values.itemsize, 8)}")
    return min(values.size, int(np.count_nonzero(words)))


def _to_dense(source: Storage, format: Format) -> Storage:
    if is_dense(source.format):
        return from_dense(source.dense_view(), format)
    target = dense_zeros(source.shape, source.values.dtype, format)
    parts = _kernels.parts_for(source.values.size)
    _kernels.call("convert.hpp", f"densify<{SAME}, false>", source, target, None, parts=parts)
    return target
