"""The element types, how they promote, and rounding to them."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[int, ...]
Entry = TypeVar("Entry")

BOOL: DType = np.dtype(np.bool_)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)

LARGEST_EXACT = 2**24
"""Up to here, float32 holds every integer."""

ELEMENT_TYPES = (BFLOAT16, FLOAT32)
"""What every device computes on."""
ARRAY_TYPES = (BOOL, *map(np.dtype, ("int8", "uint8", "int16")), INT32, INT64, FLOAT16, BFLOAT16, FLOAT32)
"""What a traced function's arrays may hold."""


class ByType(Mapping[DType, Entry]):
    """A table that lasts. A dict would not: opening a pickle of another ml_dtypes changes bfloat16's hash."""

    def __init__(self, entries: Mapping[DType, Entry]) -> None:
        self._entries = list(entries.items())

    def __getitem__(self, dtype: DType) -> Entry:
        for known, entry in self._entries:
            if known == dtype:
                return entry
        raise KeyError(dtype)

    def __iter__(self) -> Iterator[DType]:
        return (dtype for dtype, _ in self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def computed_type(dtype: DType) -> DType:
    return FLOAT32 if is_float(dtype) else dtype


def promote(*dtypes: DType) -> DType:
    """As NumPy does, but an integer never widens a float, and two kinds of float make a float32."""
    if floats := set(filter(is_float, dtypes)):
        return floats.pop() if len(floats) == 1 else FLOAT32
    return np.result_type(*dtypes)


def round_once(values: ArrayLike, dtype: DType) -> Array:
    """Round to nearest, ties to even. A cast from float64 to bfloat16 rounds twice, by way of float32."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        exact = np.asarray(values, np.float64)
        if dtype != BFLOAT16:
            return exact.astype(dtype)
        # Rounding to odd keeps, in the last bit, whether anything was lost.
        narrow = exact.astype(np.float32)
        bits = narrow.view(np.uint32)
        inexact = (narrow != exact) & ~np.isnan(exact)
        bits -= np.abs(narrow) > np.abs(exact)
        bits |= inexact
        return narrow.astype(dtype)
