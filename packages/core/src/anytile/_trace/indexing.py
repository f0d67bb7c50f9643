"""Indexing of traced arrays, and assignment to their elements."""

import itertools
import operator
from typing import Any

import numpy as np

from anytile import _indexing
from anytile._dtypes import BOOL, INT64
from anytile._ir.function import along
from anytile._trace.elementwise import astype, check_constants, where
from anytile._trace.joins import by_runs, runs_of
from anytile._trace.tracer import Tracer
from anytile._trace.views import ask_numpy, axes_of, moveaxis, reshape

_MOST_RUNS = 16  # of known indices, which any device can take as slices


def getitem(x: Tracer, index: Any) -> Tracer:
    parts = _parts(x, index)
    if _indexing.is_basic(parts):
        view_shape, coordinates = ask_numpy(x, lambda _: _indexing.select(x._shape, parts))
        return x._view(view_shape, coordinates, shares=bool(view_shape) or Ellipsis in parts)

    # Each array, and each integer beside one, leaves its axis whole. The others are applied first.
    is_picking = [not (part is None or part is Ellipsis or type(part) is slice) for part in parts]
    whole = getitem(
        x, tuple(slice(None) if picks else part for part, picks in zip(parts, is_picking, strict=True))
    )
    skipped = len(whole._shape) - len(parts)
    indices = {
        place + skipped * any(part is Ellipsis for part in parts[:place]): parts[place]
        for place in itertools.compress(range(len(parts)), is_picking)
    }
    are_adjacent = sum(picks for picks, _ in itertools.groupby(is_picking)) == 1
    return gather(
        whole,
        {axis: _checked(whole, axis, each) for axis, each in indices.items()},
        min(indices) * are_adjacent,
    )


def setitem(x: Tracer, index: Any, value: Any) -> None:
    trace, new = x._trace, x._trace.lift(value)
    check_constants(x._dtype, new)
    given = index if type(index) is tuple else (index,)
    arrays = [n for n, part in enumerate(given) if isinstance(part, np.ndarray | np.bool_ | list | tuple)]
    if len(arrays) == 1 and getattr(given[arrays[0]], "dtype", None) == BOOL and not new._shape:
        _fill_under(x, given[: arrays[0]], trace.lift(given[arrays[0]]), given[arrays[0] + 1 :], new)
        return
    parts = _parts(x, index)
    if not _indexing.is_basic(parts):
        trace.refuse("assignment at an array of indices; assign to slices, or choose with np.where")
    view = getitem(x, parts if Ellipsis in parts else (*parts, ...))
    while len(new._shape) > len(view._shape) and new._shape[0] == 1:
        new = new[0, ...]
    view._assign(new, may_truncate=True)


def _fill_under(
    x: Tracer, before: tuple[Any, ...], mask: Tracer, after: tuple[Any, ...], fill: Tracer
) -> None:
    """`x[*before, mask, *after] = fill`"""
    trace, rank = x._trace, len(mask._shape)
    after = after if any(part is Ellipsis for part in (*before, *after)) else (*after, ...)
    whole = _parts(x, (*before, *[slice(None)] * rank, *after))
    if not _indexing.is_basic(whole):
        trace.refuse("assignment at an array of indices; assign to slices, or choose with np.where")
    view = getitem(x, whole)

    def axes(parts: tuple[Any, ...]) -> int:
        return sum(part is None or type(part) is slice for part in parts)

    first = axes(before) if any(part is Ellipsis for part in after) else len(view._shape) - axes(after) - rank
    if mask._shape != view._shape[first : first + rank]:
        raise IndexError(f"{trace.name}: a mask of shape {mask._shape} does not fit {x._shape}{trace.here()}")
    spread = mask[(..., *[None] * (len(view._shape) - first - rank))]
    view._assign(where(spread, astype(fill, x._dtype), view))


def take(x: Tracer, indices: Any, axis: Any = None, *, mode: str = "raise") -> Tracer:
    x = reshape(x, -1) if axis is None or not x._shape else x
    (axis,) = axes_of(x, axis)
    indices = np.asarray(indices) if type(indices) in (list, tuple) and not _has_traced(indices) else indices
    if mode not in ("raise", "wrap", "clip"):
        x._trace.reject(f"take's mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    if mode != "raise" and (size := x._shape[axis]):
        wide = astype(x._trace.lift(indices), INT64)
        return gather(x, {axis: wide % size if mode == "wrap" else np.clip(wide, 0, size - 1)}, axis)
    is_mask = getattr(indices, "dtype", None) == BOOL
    return getitem(x, (*[slice(None)] * axis, indices.astype(INT64) if is_mask else indices)).__copy__()


def take_along_axis(x: Tracer, indices: Any, axis: Any = -1, *, are_checked: bool = False) -> Tracer:
    trace, x, indices = x._trace, reshape(x, -1) if axis is None else x, x._trace.lift(indices)
    (axis,), rank = axes_of(x, axis), len(x._shape)
    if len(indices._shape) != rank:
        trace.reject(f"indices of shape {indices._shape} need as many axes as the array's {x._shape}")
    shape = trace.common_shape((*x._shape[:axis], 1, *x._shape[axis + 1 :]), indices._shape)
    coordinates = tuple(
        along(None if n == 1 or each == axis else each, rank) for each, n in enumerate(x._shape)
    )
    return _gathered(x, shape, coordinates, {axis: indices if are_checked else _checked(x, axis, indices)})


def gather(x: Tracer, indices: dict[int, Any], first: int) -> Tracer:
    """The indices are in range. Their axes come in the result after `first` of the others."""
    trace = x._trace
    if len(indices) == 1 and not trace.target.gathers:
        ((axis, known),) = indices.items()
        if (
            type(known) is np.ndarray
            and len(runs := [*itertools.islice(runs_of(known.ravel()), _MOST_RUNS + 1)]) <= _MOST_RUNS
        ):
            taken = reshape(
                by_runs(x, {axis: runs}), (*x._shape[:axis], *known.shape, *x._shape[axis + 1 :]), copy=True
            )
            return moveaxis(taken, range(axis, axis + known.ndim), range(first, first + known.ndim))
    lifted = {axis: trace.lift(each) for axis, each in indices.items()}
    try:
        picked = trace.common_shape(*(each._shape for each in lifted.values()))
    except ValueError as error:
        raise IndexError(*error.args) from None
    others = [axis for axis in range(len(x._shape)) if axis not in indices]
    order = [*others[:first], *[None] * len(picked), *others[first:]]
    shape = (
        *(x._shape[axis] for axis in others[:first]),
        *picked,
        *(x._shape[axis] for axis in others[first:]),
    )
    coordinates = tuple(
        along(order.index(axis) if axis in others else None, len(shape)) for axis in range(len(x._shape))
    )
    trailing = (..., *[None] * len(others[first:]))
    return _gathered(
        x, shape, coordinates, {axis: astype(each, INT64)[trailing] for axis, each in lifted.items()}
    )


def _gathered(x: Tracer, shape: tuple[int, ...], coordinates: Any, indices: dict[int, Any]) -> Tracer:
    trace = x._trace
    if 0 in shape:
        return Tracer(trace, trace.constant(0, x._node.dtype, shape), x._dtype)
    if not trace.target.gathers:
        trace.refuse("a gather by an array of indices, which this device cannot do; run that step on cpu")
    offsets = {axis: trace.lift(each)._as(INT64) for axis, each in indices.items()}
    return Tracer(trace, trace.gather(x._position, shape, coordinates, offsets), x._dtype)


def _checked(x: Tracer, axis: int, indices: Any) -> Any:
    """From zero up. One out of range fails the call, and the clip keeps launches in bounds till then."""
    trace, size = x._trace, x.shape[axis]
    indices = indices if isinstance(indices, Tracer) else np.asarray(indices)
    if indices.dtype.kind not in "iu" and indices.size:
        raise IndexError(f"{trace.name}: an index must be an integer, not {indices.dtype}{trace.here()}")
    wide, problem = indices.astype(INT64), f"an index is out of range for an axis of {size}"
    is_wrong = np.any((wide < -size) | (wide >= size)) if size else np.bool_(indices.size)
    trace.check(trace.lift(is_wrong), IndexError, problem)
    if isinstance(wide, Tracer):
        return np.clip(np.where(wide < 0, wide + size, wide), 0, size - 1)
    return np.asarray(wide % max(size, 1))


def _has_traced(nested: Any) -> bool:
    return any(map(_has_traced, nested)) if type(nested) in (list, tuple) else isinstance(nested, Tracer)


def _parts(x: Tracer, index: Any) -> tuple[Any, ...]:
    """With a known mask as its indices, and an integer argument as its value."""
    parts: list[Any] = []
    for part in index if type(index) is tuple else (index,):
        if type(part) is slice:
            ends = (part.start, part.stop, part.step)
            part = slice(*(end if end is None else operator.index(end) for end in ends))
        elif type(part) in (list, tuple, range, bool, np.bool_):
            part = x._trace.lift(part) if _has_traced(part) else np.asarray(part)
        if isinstance(part, Tracer):
            if part._dtype == BOOL:
                x._trace.refuse("indexing by a traced mask, as the shape would depend on it; use np.where")
            if part._dtype.kind in "iu" and part._scalar_arguments():
                part = operator.index(part)
        parts.append(part)
    masks = [part for part in parts if type(part) is np.ndarray and part.dtype == BOOL]
    if any(not mask.ndim for mask in masks):
        x._trace.refuse("True or False as an index; use None for a new axis")
    if masks:
        ask_numpy(
            x,
            lambda array: (
                array[tuple(np.zeros((), int) if isinstance(p, Tracer) else p for p in parts)].shape
            ),
        )
    return tuple(
        each for part in parts for each in (part.nonzero() if any(part is mask for mask in masks) else [part])
    )
