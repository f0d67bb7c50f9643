"""The arguments of a generated sequence that are not the call's arrays. An export has a copy of this file.

The kernel's arrays come first. Then comes `packed`, if there are scalars or more arrays than aiecc takes, and
last `spare`, whose contents do not matter.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

SPARE_BYTES = 64 << 10
_MOST_ARRAYS = 14
_ALIGNMENT = 64


def packing(scalars: int, sizes: Sequence[int]) -> tuple[list[int], int]:
    """Given each array's bytes: where the first few lie in `packed`, after the scalars, and its size."""
    parts = [4 * scalars, *sizes[:-_MOST_ARRAYS]]
    *starts, end = itertools.accumulate(-(-part // _ALIGNMENT) * _ALIGNMENT for part in parts)
    return starts, end


def pack(
    scalars: Sequence[float],
    arrays: Sequence[NDArray[np.uint8]],
    starts: Sequence[int],
    into: NDArray[np.uint8],
) -> None:
    words = ((np.int32 if isinstance(each, int) else np.float32)(each).tobytes() for each in scalars)
    into[: 4 * len(scalars)] = np.frombuffer(b"".join(words), np.uint8)
    for start, array in zip(starts, arrays, strict=True):
        into[start : start + array.size] = array
