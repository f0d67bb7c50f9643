"""ATen's operators that make, view, join, index and assign, on traced values."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anytile._dtypes import BOOL, INT64, LARGEST_EXACT
from anytile._ir.function import Affine, Part, Shift, unmoved
from anytile._trace import routines
from anytile._trace.tracer import Tracer

_REDUCTIONS = {"add": "add", "amax": "max", "amin": "min", "multiply": "mul", "prod": "mul"}


class Run(NamedTuple):
    """Consecutive indices, which start at the value of an integer argument."""

    argument: int
    length: int


def _on(x: Any, dim: int, part: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % x.ndim), part)


def _slice_of(
    x: Any, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> tuple[Any, ...]:
    return _on(x, dim, slice(start, end, step))


def _assigned(x: Any, index: Any, value: Any) -> Any:
    x = x.copy()
    x[index] = value
    return x


def _expand(x: Any, size: Sequence[int], implicit: bool = False) -> Any:
    own = (*[1] * (len(size) - x.ndim), *x.shape)
    return np.broadcast_to(x, [old if new == -1 else new for old, new in zip(own, size, strict=True)])


def _squeeze(x: Any, dim: Any = None) -> Any:
    axes = range(x.ndim) if dim is None else np.atleast_1d(dim).tolist()
    return np.squeeze(x, tuple(axis for axis in axes if x.ndim and x.shape[axis] == 1))


def _unfold(x: Any, dim: int, size: int, step: int) -> Any:
    return sliding_window_view(x, size, dim)[_slice_of(x, dim, step=step)]


def _concatenate(tensors: Sequence[Any], dim: int = 0) -> Any:
    """PyTorch passes over an empty vector, whatever the others' shape."""
    return np.concatenate([x for x in tensors if x.shape != (0,)] or tensors[:1], dim)


def _arange(*ends: float) -> Any:
    values = np.arange(*ends)
    return values if values.dtype == INT64 else values.astype(np.float32)


def _full(size: Sequence[int], value: Any) -> Any:
    return np.broadcast_to(np.float32(value) if isinstance(value, float) else value, size)


def _copy_into(target: Any, source: Any, non_blocking: bool = False) -> Any:
    target[...] = source
    return target


def _refusing_negatives(x: Tracer, indices: Any) -> Any:
    """NumPy would count them from the end."""
    x._trace.check(x._trace.lift(np.any(indices < 0)), IndexError, "an index is negative")
    return indices


def _gather(x: Any, dim: int, index: Any, sparse_grad: bool = False) -> Any:
    if not x.ndim:
        return np.broadcast_to(x, index.shape)
    others = (slice(None if axis == dim % x.ndim else size) for axis, size in enumerate(index.shape))
    return np.take_along_axis(x[tuple(others)], _refusing_negatives(x, index), dim)


def _scattered(x: Any, offsets: Any, values: Any, kind: str) -> Any:
    trace = x._trace
    if not trace.target.gathers:
        trace.refuse("a scatter, which this device cannot do; run that step on cpu")
    flat: list[Any] = [
        trace.lift(np.broadcast_to(each, offsets.shape)).reshape(-1) for each in (offsets, values)
    ]
    return routines.scatter(kind, x.reshape(-1), flat[0].astype(INT64), flat[1], gives_old=False).reshape(
        x.shape
    )


def _offsets(x: Any) -> Any:
    return x._trace.lift(np.arange(x.size).reshape(x.shape))


def _scatter(x: Any, dim: int, index: Any, source: Any, kind: str = "exch") -> Any:
    source = source[tuple(map(slice, index.shape))] if np.ndim(source) else source
    return _scattered(x, _gather(_offsets(x), dim, index), source, kind)


def _scatter_reduce(x: Any, dim: int, index: Any, source: Any, reduce: str, include_self: bool = True) -> Any:
    kind = _REDUCTIONS.get(reduce, "add")
    start = x if include_self else _scatter(x, dim, index, {"add": 0, "mul": 1}.get(kind, source))
    result = _scatter(start, dim, index, source, kind)
    if reduce != "mean":
        return result
    counts = np.maximum(_scatter(np.zeros_like(x, INT64), dim, index, 1, "add") + include_self, 1)
    return result // counts if x.dtype.kind in "iu" else result / counts


def _embedding_bag(
    weight: Any,
    indices: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Any:
    """Its other results serve only gradients. Padding goes to a bag of its own, which is dropped."""
    count, rows = len(offsets) - include_last_offset, _embedding(weight, indices).astype(np.float32)
    starts = _scatter(np.zeros_like(offsets, shape=len(indices) + 1), 0, offsets, 1, "add")
    bags = np.where(indices == padding_idx, count, np.cumsum(starts)[:-1] - 1)
    rows = rows if per_sample_weights is None else rows * per_sample_weights[:, None]
    empty = np.zeros_like(rows, shape=(count + 1, rows.shape[1]))
    way = ("sum", "mean", "amax")[mode]
    combined = _scatter_reduce(empty, 0, np.broadcast_to(bags[:, None], rows.shape), rows, way, False)
    return combined[:count], None, None, None


def _embedding(weight: Any, indices: Any, *_: Any) -> Any:
    return np.take(weight, _refusing_negatives(weight, indices), 0)


def _index_put(x: Any, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Any:
    index = tuple(slice(None) if each is None else each for each in indices)
    (axis, first), *others = ((axis, each) for axis, each in enumerate(indices) if each is not None)
    if isinstance(first, Run):
        trace, shape = x._trace, (*x._shape[:axis], first.length, *x._shape[axis + 1 :])
        piece = trace.broadcast(trace.lift(values).reshape(values.shape[-len(shape) :])._as(x.dtype), shape)
        part = Part(unmoved(x.ndim), Shift(first.argument, axis))
        return Tracer(trace, trace.update(x._position, piece, part, x.dtype), x.dtype)
    if not others and first.dtype == BOOL:
        return _put_where(x, axis, first, values, accumulate)
    if others or accumulate or first.ndim != 1:
        return _scattered(x, _offsets(x)[index], values, "add" if accumulate else "exch")
    if first.size == 1 and x.shape[axis] <= LARGEST_EXACT:  # a mask serves where there is no scatter
        size, place = x.shape[axis], x._trace.lift(first[0].astype(np.float32))
        x._trace.check(
            (place < -size) | (place >= size), IndexError, f"an index is out of range for an axis of {size}"
        )
        is_there = np.arange(size, dtype=np.float32) == np.where(place < 0, place + size, place)
        return np.where(is_there[(..., *[None] * (x.ndim - axis - 1))], values, x)
    return _scattered(x, _offsets(x)[index], values, "exch")


def _put_where(x: Any, axis: int, mask: Any, values: Any, accumulate: bool) -> Any:
    """The mask's axes start at `axis`. There `values` has one row for all that it picks, or one for each."""
    trace, rank = x._trace, x.ndim - mask.ndim + 1
    values, mask = trace.lift(values), trace.lift(mask)
    values = values.reshape((*[1] * rank, *values.shape)[-rank:])
    before, (rows, *after) = values.shape[:axis], values.shape[axis:]
    if rows != 1:
        trace.check(mask.sum() != rows, IndexError, f"a mask does not pick as many as its {rows} values")
    if not rows:
        return x
    spread = (
        values.reshape(*before, *[1] * mask.ndim, *after)
        if rows == 1
        else np.take(values, np.minimum(_ranks(mask), rows - 1), axis)
    )
    return np.where(mask[(..., *[None] * len(after))], x + spread if accumulate else spread, x)


def _ranks(mask: Any) -> Any:
    """Of each true element among them all."""
    return np.maximum(np.cumsum(mask.ravel()) - 1, 0).reshape(mask.shape)


def _masked_scatter(x: Any, mask: Any, source: Any) -> Any:
    mask = np.broadcast_to(mask, x.shape)
    return np.where(mask, source.ravel()[_ranks(mask)], x)


def _broadcast_in_dim(x: Any, shape: Sequence[int], dims: Sequence[int]) -> Any:
    return np.broadcast_to(
        x[tuple(slice(None) if axis in dims else None for axis in range(len(shape)))], shape
    )


def _as_strided(
    flat: Any, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Any:
    where = Affine(
        int(storage_offset or 0), tuple(int(step) * (n > 1) for step, n in zip(stride, size, strict=True))
    )
    if (
        all(size)
        and where.offset + sum((n - 1) * step for n, step in zip(size, stride, strict=True)) >= flat.size
    ):
        flat._trace.refuse("as_strided that reaches past its tensor; call it on the whole one")
    return flat._view(tuple(map(int, size)), (where,), shares=False)


OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(
        ["_to_copy", "alias", "clone", "convert_element_type", "detach", "lift_fresh_copy"], lambda x, *_: x
    ),
    **dict.fromkeys(["empty", "empty_permuted", "empty_strided"], lambda size, *_: _full(size, 0)),
    **dict.fromkeys(["_embedding_bag", "_embedding_bag_forward_only"], _embedding_bag),
    "arange": _arange,
    "as_strided": _as_strided,
    "broadcast_in_dim": _broadcast_in_dim,
    "cat": _concatenate,
    "copy": lambda x, source, non_blocking=False: np.broadcast_to(source, x.shape).astype(x.dtype),
    "copy_": _copy_into,
    "diagonal": np.diagonal,
    "embedding": _embedding,
    "expand": _expand,
    "flip": lambda x, dims: np.flip(x, tuple(dims)) if x.ndim else x,
    "full": _full,
    "full_like": lambda x, value: _full(x.shape, value),
    "gather": _gather,
    "index": lambda x, indices: x[tuple(slice(None) if each is None else each for each in indices)],
    "index_put": _index_put,
    "index_select": lambda x, dim, index: np.take(x, _refusing_negatives(x, index).reshape(-1), dim),
    "iota": lambda length, start, step, requires_grad: start + step * np.arange(length),
    "masked_scatter": _masked_scatter,
    "permute": np.transpose,
    "repeat": np.tile,
    "scalar_tensor": lambda value: value,
    "scatter": lambda x, dim, index, source, reduce="": _scatter(
        x, dim, index, source, _REDUCTIONS.get(reduce, "exch")
    ),
    "scatter_add": lambda x, dim, index, source: _scatter(x, dim, index, source, "add"),
    "scatter_reduce": _scatter_reduce,
    "select": lambda x, dim, index: x[(*_on(x, dim, index), ...)],
    "slice": lambda x, *place: x[_slice_of(x, *place)],
    "slice_scatter": lambda x, source, *place: _assigned(x, _slice_of(x, *place), source),
    "split_with_sizes": lambda x, sizes, dim=0: np.split(x, np.cumsum(sizes)[:-1].tolist(), dim),
    "squeeze": _squeeze,
    "sym_numel": lambda x: x.size,
    "sym_size": lambda x, dim: x.shape[dim],
    "unfold": _unfold,
    "unsqueeze": np.expand_dims,
    "view": np.reshape,
}
