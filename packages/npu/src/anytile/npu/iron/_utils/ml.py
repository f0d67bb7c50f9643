"""`aie.utils.ml`: the layouts in which the convolutions take their arrays."""

import math
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anytile.backend.support import user_line

__all__ = ["DataShaper"]


class DataShaper:
    def __init__(self, defOrder: str = "RC", print_info: bool = False) -> None:
        self.defOrder = defOrder

    def reorder_mat(
        self, mat: NDArray[Any], order: str, defOrder: str | None = None, inverse: bool = False
    ) -> NDArray[Any]:
        """The elements in `order`, where `defOrder` has a letter for each axis that the array has now.

        A letter with a number is a part of that axis of that size, so "YCXC8" has channels in groups of 8.
        An axis that does not divide is filled up with zeros.
        """
        axes, parts = defOrder or self.defOrder, re.findall(r"([A-Za-z])([1-9]\d*)?", order)
        if "".join(map("".join, parts)) != order or {letter for letter, _ in parts} != set(axes):
            raise ValueError(
                f"an order has each of the letters {axes}, with or without a size, and is not {order!r}; "
                f"groups, padding and broadcasts are not supported{user_line()}"
            )
        if mat.ndim != len(axes):
            raise ValueError(f"{axes!r} names {len(axes)} axes, and the array has {mat.ndim}{user_line()}")
        sizes, left = [1] * len(parts), dict(zip(axes, mat.shape, strict=True))
        for position, (letter, size) in reversed(list(enumerate(parts))):
            sizes[position] = int(size or left[letter])
            left[letter] = -(-left[letter] // sizes[position])
        by_axis = sorted(range(len(parts)), key=lambda position: axes.index(parts[position][0]))
        if inverse:
            return mat.reshape(sizes).transpose(by_axis).ravel()
        whole = [
            math.prod(n for n, part in zip(sizes, parts, strict=True) if part[0] == axis) for axis in axes
        ]
        padded = np.pad(mat, [(0, full - size) for full, size in zip(whole, mat.shape, strict=True)])
        return (
            padded.reshape([sizes[position] for position in by_axis]).transpose(np.argsort(by_axis)).ravel()
        )
