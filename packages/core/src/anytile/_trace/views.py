"""NumPy's functions that give another view of a traced array."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from anytile._dtypes import Array, Shape
from anytile._ir.function import Affine, along, unmoved
from anytile._ir.function_builder import split_axes
from anytile._trace.tracer import Trace, Tracer

Answer = TypeVar("Answer")


def ask_numpy(x: Tracer, question: Callable[[Any], Answer]) -> Answer:
    """NumPy checks the arguments and works the shapes out, on an array of that shape that holds nothing."""
    try:
        return question(np.broadcast_to(False, x._shape))
    except (ValueError, IndexError) as error:
        raise type(error)(f"{x._trace.name}: {error}{x._trace.here()}") from None


def integers(nested: Any) -> Array:
    """One that is traced is asked for its value."""
    is_nested = isinstance(nested, list | tuple | range) or (type(nested) is np.ndarray and nested.ndim > 0)
    return np.array([*map(integers, nested)] if is_nested else operator.index(nested), int)


def axes_of(x: Tracer, axis: Any, rank: int | None = None) -> tuple[int, ...]:
    rank = len(x._shape) if rank is None else rank
    try:
        return tuple(range(rank)) if axis is None else normalize_axis_tuple(axis, rank)
    except ValueError as error:
        x._trace.reject(f"shape {x._shape} has no such axis: {error}", type(error))


def arranged(x: Tracer, order: Sequence[int | None], *, shares: bool = True) -> Tracer:
    """With these of its axes, and a new one for each None. Those left out have one element."""
    shape = tuple(1 if axis is None else x._shape[axis] for axis in order)
    places = (order.index(axis) if axis in order else None for axis in range(len(x._shape)))
    return x._view(shape, tuple(along(place, len(order)) for place in places), shares=shares)


def transpose(x: Tracer, axes: Iterable[int] | None = None) -> Tracer:
    order = axes_of(x, axes)[:: -1 if axes is None else 1]
    if len(order) != len(x._shape):
        x._trace.reject(f"a transpose of shape {x._shape} needs every axis, and got {axes}")
    return arranged(x, order)


def swapaxes(x: Tracer, axis1: int, axis2: int) -> Tracer:
    (first,), (second,) = axes_of(x, axis1), axes_of(x, axis2)
    return arranged(x, [{first: second, second: first}.get(axis, axis) for axis in range(len(x._shape))])


def expand_dims(x: Tracer, axis: Any) -> Tracer:
    rank = len(x._shape) + np.size(axis)
    new, old = axes_of(x, axis, rank), iter(range(len(x._shape)))
    return arranged(x, [None if each in new else next(old) for each in range(rank)])


def squeeze(x: Tracer, axis: Any = None) -> Tracer:
    dropped = [each for each in axes_of(x, axis) if axis is not None or x._shape[each] == 1]
    if any(x._shape[each] != 1 for each in dropped):
        x._trace.reject(f"only an axis of one can be squeezed, and axis {axis} of {x._shape} is none")
    return arranged(x, [each for each in range(len(x._shape)) if each not in dropped])


def matrix_transpose(x: Tracer) -> Tracer:
    return swapaxes(x, -1, -2)


def moveaxis(x: Tracer, source: Any, destination: Any) -> Tracer:
    ask_numpy(x, lambda array: np.moveaxis(array, source, destination))
    moves = dict(zip(axes_of(x, destination), axes_of(x, source), strict=True))
    others = (axis for axis in range(len(x._shape)) if axis not in moves.values())
    return arranged(x, [moves[place] if place in moves else next(others) for place in range(len(x._shape))])


def sliced(x: Tracer, axis: int, start: int, length: int, step: int = 1) -> Tracer:
    coordinates, shape = list(unmoved(len(x._shape))), list(x._shape)
    coordinates[axis] = Affine(
        int(start) * bool(length), tuple(int(step) * each for each in coordinates[axis].steps)
    )
    shape[axis] = int(length)
    return x._view(tuple(shape), tuple(coordinates))


def flip(x: Tracer, axis: Any = None) -> Tracer:
    for each in axes_of(x, axis):
        x = sliced(x, each, x._shape[each] - 1, x._shape[each], -1)
    return x


def reshape(x: Tracer, shape: Any, order: str = "C", *, copy: bool | None = None) -> Tracer:
    trace, wanted = x._trace, ask_numpy(x, lambda array: array.reshape(() if shape is None else shape).shape)
    if order == "F":
        return transpose(reshape(transpose(x), wanted[::-1], copy=copy))
    if order != "C":
        trace.refuse(f"order={order!r}, which depends on how an array lies in memory; use 'C' or 'F'")
    if not copy and math.prod(wanted) and (coordinates := split_axes(x._shape, wanted)) is not None:
        return x._view(wanted, coordinates)
    reshaped = Tracer(trace, trace.reshape(x._position, wanted), x._dtype, poses_as=np.ndarray)
    return reshaped if copy else _perhaps_sharing(reshaped, x)


def _perhaps_sharing(new: Tracer, old: Tracer) -> Tracer:
    new._reshaped, new._is_read_only = (old, old._position), old._is_read_only
    return new


def contiguous(x: Tracer) -> Tracer:
    """NumPy copies it or not, as its strides decide."""
    return _perhaps_sharing(x.__copy__(), x)


def ravel(x: Tracer, order: str = "C") -> Tracer:
    return reshape(contiguous(x), -1, order)


def as_rows(x: Tracer, axes: Sequence[int]) -> Tracer:
    """With these axes merged into one, which comes last."""
    others = [axis for axis in range(len(x._shape)) if axis not in axes]
    length = math.prod(x._shape[axis] for axis in axes)
    return reshape(arranged(x, [*others, *axes]), (*(x._shape[axis] for axis in others), length))


def at_least(rank: int, x: Tracer) -> Tracer:
    return arranged(x, [*[None] * (rank - len(x._shape)), *range(len(x._shape))])


def _repeating(x: Tracer, shape: Shape, coordinates: Iterable[Affine]) -> Tracer:
    view = x._view(shape, tuple(coordinates))
    view._is_read_only = True
    return view


def broadcast_to(x: Tracer, shape: Any) -> Tracer:
    shape = ask_numpy(x, lambda array: np.broadcast_to(array, shape).shape)
    axes = enumerate(x._shape, len(shape) - len(x._shape))
    return _repeating(x, shape, (along(None if size == 1 else axis, len(shape)) for axis, size in axes))


def broadcast_arrays(trace: Trace, *arrays: Any) -> tuple[Tracer, ...]:
    lifted = [trace.lift(array) for array in arrays]
    shape = trace.common_shape(*(x._shape for x in lifted))
    return tuple(x if x._shape == shape else broadcast_to(x, shape) for x in lifted)


def sliding_window_view(x: Tracer, window_shape: Any, axis: Any = None) -> Tracer:
    shape = ask_numpy(x, lambda a: np.lib.stride_tricks.sliding_window_view(a, window_shape, axis).shape)
    rank, steps = len(x._shape), np.eye(len(x._shape), len(shape), dtype=int)
    windows = range(rank) if axis is None else normalize_axis_tuple(axis, rank, allow_duplicate=True)
    steps[list(windows), range(rank, len(shape))] = 1
    return _repeating(x, shape, (Affine(0, tuple(row)) for row in steps.tolist()))


def diagonal(x: Tracer, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    shape = ask_numpy(x, lambda array: array.diagonal(offset, axis1, axis2).shape)
    *others, last = unmoved(len(shape))
    first = operator.index(offset) * bool(shape[-1])
    both = last._replace(offset=max(-first, 0)), last._replace(offset=max(first, 0))
    return _repeating(moveaxis(x, (axis1, axis2), (-2, -1)), shape, (*others, *both))


def split(
    numpys: Callable[..., Any], x: Tracer, indices_or_sections: Any, *args: Any, **options: Any
) -> list[Tracer]:
    """`numpys` is `np.split` or one of its kin."""
    cuts = integers(indices_or_sections).tolist()

    def places(array: Any) -> list[tuple[Shape, int]]:
        # With a stride of one on each axis, a part's address says where it starts.
        whole = np.lib.stride_tricks.as_strided(array, array.shape, (1,) * array.ndim)
        parts = numpys(whole, cuts, *args, **options)
        return [(part.shape, part.ctypes.data - whole.ctypes.data) for part in parts]

    def part(shape: Shape, start: int) -> Tracer:
        axis = next((axis for axis, size in enumerate(shape) if size != x._shape[axis]), 0)
        return sliced(x, axis, start, shape[axis])

    return list(itertools.starmap(part, ask_numpy(x, places)))


def unstack(x: Tracer, *, axis: int = 0) -> tuple[Tracer, ...]:
    return tuple(moveaxis(x, axis, 0))


def size(x: Tracer, axis: Any = None) -> int:
    return math.prod(x._shape[each] for each in axes_of(x, axis))
