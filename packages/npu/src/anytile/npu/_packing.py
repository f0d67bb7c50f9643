"""The arguments of a generated sequence that are not the call's arrays. An export has a copy of this file.

The kernel's arrays come first. Then comes `packed`, if there are scalars or more arrays than aiecc takes, and
last `spare`. What that starts with does not matter. In a launch of the shared design, its code follows.
"""

import hashlib
import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

SPARE_BYTES = 64 << 10
CODE_FILE = "code.txt"
ARRAY_SUFFIXES = ".mlir", ".cc", ".h"
OBJECT_BYTES = 2048
"""Of those in which the shared design's cores get their code and data."""
_MOST_ARRAYS = 14
_ALIGNMENT = 64
_SEQUENCE = re.compile(r"^( +)aie\.runtime_sequence\b.*\{\n(?:\1 .*\n)*\1\}\n", re.MULTILINE)


def packing(scalars: int, sizes: Sequence[int]) -> tuple[list[int], int]:
    """Given each array's bytes: where the first few lie in `packed`, after the scalars, and its size."""
    parts = [4 * scalars, *sizes[:-_MOST_ARRAYS]]
    *starts, end = itertools.accumulate(-(-part // _ALIGNMENT) * _ALIGNMENT for part in parts)
    return starts, end


def code_bytes(listing: str) -> bytes:
    """A listing has decimal words, and comments. They are padded to whole objects."""
    try:
        code = np.array([int(word) for word in re.sub("#.*", "", listing).split()], np.int32).tobytes()
    except (OverflowError, ValueError) as error:
        raise ValueError(f"{CODE_FILE} may hold only 32-bit integers and comments: {error}") from None
    return code + bytes(-len(code) % OBJECT_BYTES)


def array_name(sources: Mapping[str, str]) -> str:
    """Launches that have the same one differ only in their sequence and code, so a card loads them once."""
    texts = (
        _SEQUENCE.sub("", text) if name.endswith(".mlir") else text
        for name, text in sorted(sources.items())
        if name.endswith(ARRAY_SUFFIXES)
    )
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()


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
