"""Means, variances and norms over the last axis that stay accurate in float32 at any scale and offset.

Each takes the textbook formula first. A second, careful sum matters only in the rows where that overflowed,
underflowed or cancelled, and the CPU skips it in all others. They take traced values and NumPy arrays alike.
"""

from typing import Any, NamedTuple

import numpy as np

from anytile._trace.tracer import Tracer

# Powers of two, so that scaling is exact.
_SAFE_SQUARE = 2.0**80
_LONGEST_ROW = 2.0**40


class Spread(NamedTuple):
    """Of a row that was multiplied by `scale`."""

    deviations: Any
    sum_of_squares: Any
    scale: Any
    is_constant: Any = False


def mean(x: Any) -> Any:
    total = _sum(x)
    fits = np.abs(total) < np.inf
    total = np.where(fits, total, _sum(x * (1 / _LONGEST_ROW)))
    return total / length(x) * np.where(fits, 1.0, _LONGEST_ROW)


def about_zero(x: Any, eps: Any) -> Spread:
    """`eps` is what will be added to the mean square, beside which an underflow may not matter."""
    squares = _sum(x * x)
    scale = _scale(squares / length(x) + eps)
    scaled = x * scale
    return Spread(scaled, np.where(scale == 1, squares, _sum(scaled * scaled)), scale)


def about_mean(x: Any, eps: Any = 0.0) -> Spread:
    """The corrected two-pass algorithm: the deviations' own mean is the rounding error of the first mean."""
    count = length(x)
    centre = _sum(x * np.divide(1.0, count))
    squares = _sum(np.square(x - centre))
    scale = _scale(squares / count + eps + np.square(centre * 2.0**-24))
    is_plain = (scale == 1) & (np.square(centre) < squares / count)

    shifted = x * scale - centre * scale
    drift = np.where(is_plain, 0.0, _sum(shifted)) / count
    deviations = shifted - drift
    squares = np.where(is_plain, squares, _sum(deviations * deviations))
    # Elements that differ at all spread further than the rounding error of `drift`.
    is_constant = squares / count < np.square(drift * 2.0**-20)
    return Spread(deviations, np.where(is_constant, 0.0, squares), scale, is_constant)


def normalise(spread: Spread, eps: Any) -> Any:
    """The deviations over the root of their mean square plus `eps`."""
    mean_square = spread.sum_of_squares / length(spread.deviations)
    scale = np.where(mean_square == 0, 1.0, spread.scale)  # or all that is left, `eps`, could underflow
    weight = 1.0 if spread.is_constant is False else np.where(spread.is_constant, 0.0, 1.0)
    return spread.deviations * (weight / np.sqrt(mean_square + eps * scale * scale))


def length(x: Any) -> Any:
    """Traced if `x` is, so that arithmetic on it is not compiled in."""
    return x._trace.lift(x.shape[-1]) if isinstance(x, Tracer) else x.shape[-1]


def _scale(mean_square: Any) -> Any:
    large = np.where(mean_square < _SAFE_SQUARE, 1.0, 1 / _SAFE_SQUARE)
    return np.where(mean_square < 1 / _SAFE_SQUARE, _SAFE_SQUARE, large)


def _sum(x: Any) -> Any:
    return np.sum(x, -1, keepdims=True)
