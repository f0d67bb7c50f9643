"""Attention and convolution. They take traced values and, without a trace, NumPy's arrays."""

import math
import operator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from anytile._caller import user_line
from anytile._dtypes import BOOL, is_float
from anytile._ir.function import common_shape
from anytile._trace import routines
from anytile._trace.elementwise import common_type
from anytile._trace.tracer import Trace


def _reject(trace: Trace | None, problem: str) -> NoReturn:
    raise ValueError(problem + (trace.here() if trace else user_line()))


def attention(trace: Trace | None, q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: Any) -> Any:
    rank, shapes = max(q.ndim, k.ndim, v.ndim), f"{q.shape}, {k.shape} and {v.shape}"
    if min(q.ndim, k.ndim, v.ndim) < 2 or not q.shape[-1] == k.shape[-1] > 0 or k.shape[-2] != v.shape[-2]:
        _reject(trace, f"attention: q and k need one width, and k and v one length, not shapes {shapes}")
    q, k, v = (x if x.ndim > 2 else x[None] for x in (q, k, v))
    (heads, length), shared, batch = (
        q.shape[-3:-1],
        k.shape[-3],
        common_shape(x.shape[:-3] for x in (q, k, v)),
    )
    if batch is None or v.shape[-3] != shared or (heads % shared if shared else heads):
        _reject(
            trace,
            "attention: k and v need the same heads, which divide q's, and batches that broadcast, not "
            f"shapes {shapes}",
        )
    scores = (*batch, heads, length, k.shape[-2])
    if mask is not None:
        if common_shape([mask.shape, scores]) != scores or not (mask.dtype == BOOL or is_float(mask.dtype)):
            _reject(
                trace,
                f"attention: the mask must be bools or floats that broadcast to {scores}, not "
                f"{mask.dtype}{list(mask.shape)}",
            )
        mask = mask[(None,) * (3 - mask.ndim)]

    def grouped(x: Any) -> Any:
        has_all = x.shape[-3] == heads
        return (
            x.reshape(*x.shape[:-3], shared, heads // max(shared, 1), *x.shape[-2:])
            if has_all
            else x[..., None, :, :]
        )

    arrays, mask = [*map(grouped, (q, k, v))], None if mask is None else grouped(mask)
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    attended = (
        routines.attention(trace, arrays, mask, causal, scale)
        if trace
        else _attended(arrays, mask, causal, scale)
    )
    return attended.reshape((*scores[:-1], v.shape[-1])[-rank:])


def _attended(arrays: list[Any], mask: Any, causal: bool, scale: float) -> Any:
    q, k, v = arrays
    scores = q @ k.mT * scale
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == BOOL else scores + mask.astype(scores.dtype)
    if causal:
        scores = np.where(np.tri(q.shape[-2], k.shape[-2], k.shape[-2] - q.shape[-2], bool), scores, -np.inf)
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(peak == -np.inf, 0, peak))
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1)


def conv2d(
    trace: Trace | None, x: Any, weight: Any, bias: Any, stride: Any, padding: Any, groups: int
) -> Any:
    """A device without a routine for it lays each window out as a column, and multiplies by those."""
    steps, widths = (
        [*map(operator.index, each if isinstance(each, tuple | list) else (each, each))]
        for each in (stride, padding)
    )
    groups = operator.index(groups)
    if len(steps) != 2 or len(widths) != 2 or min(*steps, groups) < 1 or min(widths) < 0:
        _reject(
            trace,
            f"conv2d: stride and groups start at 1 and padding at 0, and a pair has two; got {stride}, "
            f"{groups} and {padding}",
        )
    if x.ndim != 4 or weight.ndim != 4 or x.shape[1] != weight.shape[1] * groups or len(weight) % groups:
        _reject(
            trace,
            "conv2d: x is (batch, channels, height, width) and weight (filters, channels / groups, height, "
            f"width), which {x.shape} and {weight.shape} with groups={groups} are not",
        )
    if bias is not None and np.shape(bias) != weight.shape[:1]:
        _reject(
            trace,
            f"conv2d: the bias needs an element for each of {len(weight)} filters, not shape "
            f"{np.shape(bias)}",
        )
    (batch, _, *image), (filters, channels, *window) = x.shape, weight.shape
    if any(not 0 < side <= size + 2 * width for side, size, width in zip(window, image, widths, strict=True)):
        _reject(
            trace,
            f"conv2d: a window of {tuple(window)} does not fit an image of {tuple(image)}, padded by "
            f"{padding}",
        )
    if trace:
        x, weight = trace.lift(x), trace.lift(weight)
    x, weight = (
        x.reshape(batch, groups, channels, *image),
        weight.reshape(groups, filters // groups, channels, *window),
    )
    pairs = [(width, width) for width in widths]

    # A window of one pixel needs no copy, and then what follows can be fused with its product.
    if (
        trace
        and "convolution" in trace.target.library
        and window != [1, 1]
        and is_float(common_type(x, weight))
    ):
        taps = weight.reshape(*weight.shape[:2], math.prod(weight.shape[2:]))
        direct: Any = routines.convolution(x, taps, *zip(window, steps, widths, strict=True))
        direct = direct.reshape(batch, filters, *direct.shape[-2:])
        return direct if bias is None else direct + np.reshape(bias, (filters, 1, 1))
    if trace and trace.target.word > 1:
        # With the channels last, and in whole words, a DMA can move a window wherever it starts.
        filler = (0, -channels % max(1, trace.target.word // x.itemsize))
        x = np.pad(np.moveaxis(x, 2, -1), [(0, 0), (0, 0), *pairs, filler])
        weight = np.pad(np.moveaxis(weight, 2, -1), [*[(0, 0)] * 4, filler])
        windows = sliding_window_view(x.ravel().reshape(x.shape), window, (2, 3))[
            :, :, :: steps[0], :: steps[1]
        ]
        *_, height, width = windows.shape[:4]
        columns = (
            np.moveaxis(windows, 4, -1).reshape(batch, groups, height * width, math.prod(weight.shape[2:])).mT
        )
    else:
        windows = sliding_window_view(np.pad(x, [*[(0, 0)] * 3, *pairs]), window, (3, 4))[
            ..., :: steps[0], :: steps[1], :, :
        ]
        *_, height, width = windows.shape[:5]
        columns = np.moveaxis(windows, (3, 4), (5, 6)).reshape(
            batch, groups, math.prod(weight.shape[2:]), height * width
        )
    sums = weight.reshape(groups, filters // groups, columns.shape[-2]) @ columns
    sums = sums if bias is None else sums + np.reshape(bias, (groups, filters // groups, 1))
    return sums.reshape(batch, filters, height, width)
