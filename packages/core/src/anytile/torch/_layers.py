"""ATen's products, attention, norms, convolutions and pools, on traced values."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anytile import ops
from anytile._dtypes import FLOAT32, is_float

ATTENTION = "_scaled_dot_product_flash_attention_for_cpu"


def _addmm(bias: Any, a: Any, b: Any, *, beta: float = 1, alpha: float = 1) -> Any:
    return a @ b * alpha + bias * beta if beta else a @ b * alpha


def _attention(
    q: Any,
    k: Any,
    v: Any,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: Any = None,
    scale: float | None = None,
) -> Any:
    """PyTorch aligns the first query with the first key."""
    if dropout_p:
        q._trace.refuse("attention with dropout; call model.eval()")
    queries, keys = q.shape[-2], k.shape[-2]
    if is_causal and queries != keys:
        earlier = np.tri(queries, keys, dtype=bool)
        attn_mask, is_causal = (
            q._trace.lift(earlier) if attn_mask is None else np.where(earlier, attn_mask, -math.inf),
            False,
        )
    return ops.attention(q, k, v, attn_mask, causal=is_causal, scale=scale), None


def _layer_norm(x: Any, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    outer = x.shape[: x.ndim - len(shape)]
    rows, kept = x.reshape(*outer, math.prod(shape)), (*outer, *[1] * len(shape))
    weight, bias = (each if each is None else each.ravel() for each in (weight, bias))
    normal = ops.layer_norm(rows, weight, bias, eps)
    return (
        normal.reshape(x.shape),
        rows.mean(-1).reshape(kept),
        (1 / np.sqrt(rows.var(-1) + eps)).reshape(kept),
    )


def _each(values: Sequence[int] | int, rank: int) -> list[int]:
    return [*np.broadcast_to(values, rank).tolist()]


def _windows(x: Any, sides: Sequence[int], steps: Sequence[int], gaps: Sequence[int]) -> Any:
    """Of the last axes, each window's own after them."""
    reach = [(side - 1) * gap + 1 for side, gap in zip(sides, gaps, strict=True)]
    view: Any = sliding_window_view(x, reach, tuple(range(-len(sides), 0)))
    return view[(..., *(slice(None, None, step) for step in (*steps, *gaps)))]


def _padded(x: Any, widths: Sequence[tuple[int, int]], fill: float = 0) -> Any:
    """Its last axes. A negative width cuts."""
    x = x[(..., *(slice(max(-low, 0), high if high < 0 else None) for low, high in widths))]
    outward = [(0, 0)] * (x.ndim - len(widths)) + [(max(low, 0), max(high, 0)) for low, high in widths]
    return np.pad(x, outward, constant_values=fill)


def _convolution(
    x: Any,
    weight: Any,
    bias: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    output_padding: Any,
    groups: int,
) -> Any:
    rank, sides = x.ndim - 2, weight.shape[2:]
    steps, widths, gaps = (_each(each, rank) for each in (stride, padding, dilation))
    if rank <= 2 and not transposed and max(gaps) == 1:
        x, weight = (each if rank == 2 else each[:, :, None] for each in (x, weight))
        result = ops.conv2d(
            x, weight, bias, stride=[1, *steps][-2:], padding=[0, *widths][-2:], groups=groups
        )
        return result if rank == 2 else result[:, :, 0]
    pairs = [(width, width) for width in widths]
    weight = weight.reshape(groups, -1, *weight.shape[1:])
    if transposed:  # a convolution of the input with zeros between its elements, by the filters turned round
        spread: Any = np.zeros_like(
            x, shape=(*x.shape[:2], *((n - 1) * step + 1 for n, step in zip(x.shape[2:], steps, strict=True)))
        )
        spread[(..., *(slice(None, None, step) for step in steps))] = x
        reaches = [(side - 1) * gap - width for side, gap, width in zip(sides, gaps, widths, strict=True)]
        pairs = [
            (reach, reach + more) for reach, more in zip(reaches, _each(output_padding, rank), strict=True)
        ]
        x, weight, steps = spread, np.flip(weight, tuple(range(-rank, 0))).swapaxes(1, 2), [1] * rank
    windows = _windows(_padded(x.reshape(len(x), groups, -1, *x.shape[2:]), pairs), sides, steps, gaps)
    places, taps = "xyz"[:rank], "ijk"[:rank]
    sums = np.einsum(f"ngc{places}{taps},gfc{taps}->ngf{places}", windows, weight)
    sums = sums.reshape(len(x), -1, *sums.shape[3:])
    return sums if bias is None else sums + bias[(..., *[None] * rank)]


def _pool_widths(
    x: Any, sides: Any, steps: Any, widths: Any, gaps: Any, ceil_mode: bool
) -> list[tuple[int, int]]:
    """With `ceil_mode` a last window may run over, if it starts before the padding."""
    pairs = []
    for size, side, step, width, gap in zip(x.shape[-len(sides) :], sides, steps, widths, gaps, strict=True):
        room = size + 2 * width - (side - 1) * gap - 1
        over = -room % step
        pairs.append((width, width + over * (ceil_mode and room + over < size + width)))
    return pairs


def _taps(windows: Any, sides: Sequence[int]) -> list[Any]:
    return [windows[(..., *tap)] for tap in itertools.product(*map(range, sides))]


def _max_pool(
    rank: int,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> Any:
    sides, steps, widths, gaps = (
        _each(each, rank) for each in (kernel_size, stride or kernel_size, padding, dilation)
    )
    pairs = _pool_widths(x, sides, steps, widths, gaps, ceil_mode)
    lowest, image = -math.inf if is_float(x.dtype) else np.iinfo(x.dtype).min, x.shape[-rank:]
    taps = _taps(_windows(_padded(x, pairs, lowest), sides, steps, gaps), sides)
    places = _taps(
        _windows(
            _padded(np.arange(math.prod(image), dtype=np.int32).reshape(image), pairs, -1), sides, steps, gaps
        ),
        sides,
    )
    largest = functools.reduce(np.maximum, taps)
    index: Any = np.int32(-1)
    for tap, place in zip(taps, places, strict=True):  # the first of the largest, or the last NaN
        index = np.where(((tap == largest) & (index < 0)) | (tap != tap), place, index)
    return largest, index


def _average_pool(
    rank: int,
    x: Any,
    kernel_size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    sides, steps, widths = (_each(each, rank) for each in (kernel_size, stride or kernel_size, padding))
    gaps, own = [1] * rank, tuple(range(-rank, 0))
    pairs = _pool_widths(x, sides, steps, widths, gaps, ceil_mode)
    counted = _padded(
        np.ones(x.shape[-rank:], FLOAT32), [(width, width) for width in widths], count_include_pad
    )
    counts = _windows(_padded(counted, [(0, high - low) for low, high in pairs]), sides, steps, gaps).sum(own)
    return _windows(_padded(x, pairs), sides, steps, gaps).sum(own) / (divisor_override or counts)


def _adaptive_average_pool(x: Any, sizes: Sequence[int]) -> Any:
    for axis, count in enumerate(sizes, -len(sizes)):
        size = int(x.shape[axis])
        parts = (slice(n * size // count, -(-(n + 1) * size // count)) for n in range(count))
        x = np.stack([x[(..., part, *[slice(None)] * (-1 - axis))].mean(axis) for part in parts], axis)
    return x


def rotary(x: Any, cos: Any, sin: Any) -> Any:
    """Turns each element of a row's first half together with its counterpart in the second."""
    (x1, x2), (cos1, cos2), (sin1, sin2) = (np.split(each, 2, -1) for each in (x, cos, sin))
    return np.concatenate([x1 * cos1 - x2 * sin1, x2 * cos2 + x1 * sin2], -1)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{f"avg_pool{rank}d": functools.partial(_average_pool, rank) for rank in (2, 3)},
    **{f"max_pool{rank}d_with_indices": functools.partial(_max_pool, rank) for rank in (2, 3)},
    **dict.fromkeys(["bmm", "mm"], np.matmul),
    ATTENTION: _attention,
    "_adaptive_avg_pool3d": _adaptive_average_pool,
    "addmm": _addmm,
    "constant_pad_nd": lambda x, pad, value=0: _padded(
        x, [*zip(pad[::2], pad[1::2], strict=True)][::-1], value
    ),
    "convolution": _convolution,
    "native_layer_norm": _layer_norm,
    rotary.__name__: rotary,
}
