"""NumPy's functions that build a traced array from pieces of others."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from anytile._dtypes import FLOAT32, LARGEST_EXACT, Array
from anytile._ir.function import Affine, Part, unmoved
from anytile._trace.elementwise import astype, common_type
from anytile._trace.tracer import Trace, Tracer
from anytile._trace.views import (
    arranged,
    ask_numpy,
    at_least,
    axes_of,
    broadcast_arrays,
    broadcast_to,
    expand_dims,
    integers,
    reshape,
    sliced,
)

_COPYING_MODES = ("edge", "reflect", "symmetric", "wrap")
_MOST_PIECES = 32  # of several axes at once


class Run(NamedTuple):
    """Evenly spaced indices."""

    start: int
    length: int
    step: int = 1


def runs_of(indices: Array) -> Iterator[Run]:
    steps, first = np.diff(indices), 0
    ends = [*(np.flatnonzero(np.diff(steps)) + 2), len(indices)]
    for end in ends:
        if end > first + 1 or end == len(indices) > first:
            yield Run(int(indices[first]), int(end - first), int(steps[first]) if end > first + 1 else 1)
            first = end


def by_runs(x: Tracer, runs: Mapping[int, Sequence[Run]]) -> Tracer:
    """A copy that has, along each of these axes, those runs one after another."""
    if len(runs) > 1 and math.prod(map(len, runs.values())) > _MOST_PIECES:
        first, *others = runs.items()
        return by_runs(by_runs(x, dict([first])), dict(others))
    shape, pieces = list(x._shape), []
    for axis, each in runs.items():
        shape[axis] = sum(run.length for run in each)
    placed = (
        zip(each, itertools.accumulate((run.length for run in each), initial=0), strict=False)
        for each in runs.values()
    )
    for choice in itertools.product(*placed):
        piece, where = x, list(unmoved(len(shape)))
        for axis, (run, start) in zip(runs, choice, strict=True):
            piece, where[axis] = sliced(piece, axis, *run), where[axis]._replace(offset=start)
        pieces.append((piece._position, tuple(where)))
    if not math.prod(shape):
        return Tracer(x._trace, x._trace.constant(0, x._node.dtype, tuple(shape)), x._dtype)
    return Tracer(x._trace, x._trace.join(tuple(shape), pieces), x._dtype, poses_as=np.ndarray)


def concatenate(trace: Trace, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Tracer:
    parts = [trace.lift(array) for array in arrays]
    if axis is None:
        parts, axis = [reshape(part, -1) for part in parts], 0
    if dtype is not None:
        parts = [astype(part, dtype) for part in parts]
    (axis,), dtype = axes_of(parts[0], axis), common_type(*parts)
    if len({(len(part._shape), part._shape[:axis], part._shape[axis + 1 :]) for part in parts}) > 1:
        shapes = " and ".join(dict.fromkeys(str(part._shape) for part in parts))
        trace.reject(f"shapes {shapes} cannot be joined along axis {axis}; their other sizes must be equal")
    shape, where, pieces = list(parts[0]._shape), list(unmoved(len(parts[0]._shape))), []
    for part in parts:
        pieces.append((part._as(dtype), tuple(where)))
        where[axis] = Affine(where[axis].offset + part._shape[axis], where[axis].steps)
    shape[axis] = where[axis].offset
    return Tracer(trace, trace.join(tuple(shape), pieces), dtype)


def stack(trace: Trace, arrays: Any, axis: int = 0, *, dtype: Any = None) -> Tracer:
    return concatenate(trace, [expand_dims(trace.lift(array), axis) for array in arrays], axis, dtype=dtype)


def vstack(trace: Trace, arrays: Any) -> Tracer:
    return concatenate(trace, [at_least(2, trace.lift(array)) for array in arrays])


def hstack(trace: Trace, arrays: Any) -> Tracer:
    parts = [at_least(1, trace.lift(array)) for array in arrays]
    return concatenate(trace, parts, int(len(parts[0]._shape) > 1))


def roll(x: Tracer, shift: Any, axis: Any = None) -> Tracer:
    if axis is None:
        return reshape(roll(reshape(x, -1), shift, 0), x._shape, copy=True)
    shifts: dict[int, int] = {}
    for amount, each in np.broadcast(integers(shift), integers(axis)):
        (each,) = axes_of(x, each)
        shifts[each] = (shifts.get(each, 0) + int(amount)) % max(x._shape[each], 1)
    return by_runs(
        x, {each: [Run(x._shape[each] - n, n), Run(0, x._shape[each] - n)] for each, n in shifts.items()}
    )


def pad(x: Tracer, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Tracer:
    trace, rank = x._trace, len(x._shape)
    if mode != "constant" and mode not in _COPYING_MODES:
        trace.refuse(f"padding in mode {mode!r}; use 'constant', or one of {', '.join(_COPYING_MODES)}")
    if isinstance(pad_width, dict):
        pad_width = [np.broadcast_to(pad_width.get(n) or pad_width.get(n - rank, 0), 2) for n in range(rank)]
    widths = ask_numpy(x, lambda _: np.broadcast_to(integers(pad_width), (rank, 2))).tolist()
    if any(min(pair) < 0 for pair in widths):
        trace.reject(f"a width of padding cannot be negative, as in {pad_width}")
    widths = {axis: pair for axis, pair in enumerate(widths) if any(pair)}
    if mode != "constant":
        runs = {}
        for axis, (before, after) in widths.items():
            size = x._shape[axis]
            indices = ask_numpy(x, lambda _: np.pad(np.arange(size), (before, after), mode))  # noqa: B023
            runs[axis] = [*runs_of(indices[:before]), Run(0, size), *runs_of(indices[before + size :])]
        return by_runs(x, runs)

    fills = trace.lift(constant_values)
    if not fills._shape:
        shape = tuple(size + sum(widths.get(axis, ())) for axis, size in enumerate(x._shape))
        where = (each._replace(offset=widths.get(axis, [0])[0]) for axis, each in enumerate(unmoved(rank)))
        filled = trace.broadcast(astype(fills, x._dtype)._position, shape)
        return Tracer(
            trace, trace.update(filled, x._position, Part(tuple(where))), x._dtype, poses_as=np.ndarray
        )
    for axis, pair in widths.items():
        before, after = (
            broadcast_to(astype(fill, x._dtype), (*x._shape[:axis], width, *x._shape[axis + 1 :]))
            for fill, width in zip(broadcast_to(fills, (rank, 2))[axis], pair, strict=True)
        )
        x = concatenate(trace, [before, x, after], axis)
    return x.__copy__()


def tile(x: Tracer, reps: Any) -> Tracer:
    counts = np.atleast_1d(integers(reps)).tolist()
    x = at_least(len(counts), x)
    pairs = list(zip([1] * (len(x._shape) - len(counts)) + counts, x._shape, strict=True))
    spread = arranged(x, [each for axis in range(len(pairs)) for each in (None, axis)])
    return reshape(broadcast_to(spread, [*itertools.chain(*pairs)]), [*map(math.prod, pairs)], copy=True)


def repeat(x: Tracer, repeats: Any, axis: Any = None) -> Any:
    x = reshape(x, -1) if axis is None or not x._shape else x
    (axis,), counts = axes_of(x, axis), integers(repeats)
    before, size, after = x._shape[:axis], x._shape[axis], x._shape[axis + 1 :]
    if counts.size != 1:
        return np.take(x, ask_numpy(x, lambda _: np.arange(size).repeat(counts)), axis)
    spread = broadcast_to(expand_dims(x, axis + 1), (*before, size, counts.item(), *after))
    return reshape(spread, (*before, size * counts.item(), *after), copy=True)


def meshgrid(trace: Trace, *vectors: Any, indexing: str = "xy", sparse: bool = False) -> tuple[Tracer, ...]:
    if indexing not in ("xy", "ij"):
        trace.reject(f"meshgrid's indexing is 'xy' or 'ij', not {indexing!r}")
    places = list(range(len(vectors)))
    places[:2] = places[:2][:: -1 if indexing == "xy" else 1]
    lines = [
        arranged(
            reshape(trace.lift(vector), -1), [0 if axis == place else None for axis in range(len(vectors))]
        )
        for vector, place in zip(vectors, places, strict=True)
    ]
    return tuple(each.__copy__() for each in (lines if sparse else broadcast_arrays(trace, *lines)))


def triangle(is_lower: bool, x: Tracer, k: Any = 0) -> Any:
    rows, columns = (x._shape * 2)[-2:]
    kind = FLOAT32 if rows + columns < LARGEST_EXACT else int  # a device may have no integers
    past = np.arange(columns, dtype=kind) - x._trace.lift(np.arange(rows, dtype=kind)[:, None])
    return np.where(past <= k if is_lower else past >= k, x, x._dtype.type(0))


def diff(x: Tracer, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tracer:
    (axis,), trace = axes_of(x, axis), x._trace
    if n < 0:
        trace.reject(f"the order of a difference cannot be negative, as {n} is")
    ends = [None if end is None else trace.lift(end) for end in (prepend, append)]
    edge = (*x._shape[:axis], 1, *x._shape[axis + 1 :])
    parts = [
        part if part._shape else broadcast_to(part, edge)
        for part in (ends[0], x, ends[1])
        if part is not None
    ]
    x = concatenate(trace, parts, axis) if n and parts[1:] else x
    for _ in range(min(n, x._shape[axis])):
        earlier, later = (sliced(x, axis, start, x._shape[axis] - 1) for start in (0, 1))
        x = later != earlier if x._dtype.kind == "b" else later - earlier
    return x
