"""NumPy's basic indexing, for traced values and for buffers."""

import operator
from typing import Any

import numpy as np

from anytile._dtypes import Shape
from anytile._ir.function import Affine, Coordinates, along


def is_basic(index: Any) -> bool:
    def is_integer(part: Any) -> bool:
        return issubclass(type(part), int | np.integer) and type(part) is not bool

    def is_plain(part: Any) -> bool:
        if type(part) is slice:
            return all(end is None or is_integer(end) for end in (part.start, part.stop, part.step))
        return part is None or part is Ellipsis or is_integer(part)

    return all(map(is_plain, index if type(index) is tuple else [index]))


def select(shape: Shape, index: Any) -> tuple[Shape, Coordinates]:
    """The shape of `array[index]`, and the array's coordinates in terms of its axes."""
    selected: Shape = np.broadcast_to(False, shape)[index].shape  # NumPy also checks the index
    parts = list(index) if type(index) is tuple else [index]
    if not any(part is Ellipsis for part in parts):
        parts.append(Ellipsis)
    gap = next(place for place, part in enumerate(parts) if part is Ellipsis)
    parts[gap : gap + 1] = [slice(None)] * (len(shape) + 1 - sum(part is not None for part in parts))

    coordinates: list[Affine] = []
    axis, rank = 0, len(selected)
    for part in parts:
        if isinstance(part, slice):
            taken = range(shape[len(coordinates)])[part]
            steps = tuple(step * taken.step for step in along(axis, rank).steps)
            coordinates.append(Affine(taken.start if taken else 0, steps))
        elif part is not None:
            coordinates.append(Affine(operator.index(part) % shape[len(coordinates)], (0,) * rank))
        axis += part is None or isinstance(part, slice)
    return selected, tuple(coordinates)
