"""An array's buffers, level by level."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from anytile import _text
from anytile._backend.device import HOST_MEMORY
from anytile._dtypes import BFLOAT16, FLOAT32, Array, ByType, DType, round_once
from anytile._errors import ResourceError
from anytile.sparse._format import DENSE, Format, Shape

VALUE_TYPES = ByType(
    {
        BFLOAT16: "anytile::BFloat16",
        np.dtype(np.float16): "Float16",
        np.dtype(np.float32): "float",
        np.dtype(np.float64): "double",
        np.dtype(np.complex64): "Complex<float>",
        np.dtype(np.complex128): "Complex<double>",
        **{
            np.dtype(f"{sign}int{bits}"): f"__{sign.upper()}INT{bits}_TYPE__"
            for sign in ("", "u")
            for bits in (8, 16, 32, 64)
        },
        np.dtype(np.bool_): "Bool",
    }
)
"""What an array may hold, and its name in C++."""

_INDEX_TYPES: dict[int, DType] = {32: np.dtype(np.int32), 64: np.dtype(np.int64)}


class Level(NamedTuple):
    positions: Array | None = None
    coordinates: Array | None = None


@dataclass(frozen=True)
class Storage:
    """Contiguous buffers whose indices are in range. Unless said otherwise, entries are sorted and unique."""

    shape: Shape
    format: Format
    levels: tuple[Level, ...]
    values: Array

    @property
    def buffers(self) -> tuple[Array, ...]:
        return (*(buffer for level in self.levels for buffer in level if buffer is not None), self.values)

    @functools.cached_property
    def layout(self) -> Array:
        """The words of the kernels' `Tensor`."""
        words = [address(self.values)]
        for axis, level in zip(self.format.order, self.levels, strict=True):
            words += self.shape[axis], *map(address, level)
        return np.array(words, np.uintp)

    def with_widths(self, format: Format) -> Storage:
        """The same levels, with `format`'s index types."""
        if format == self.format:
            return self
        types = index_types(format)
        levels = (
            Level(
                *(None if b is None else b.astype(t, copy=False) for b, t in zip(level, types, strict=True))
            )
            for level in self.levels
        )
        return replace(self, format=format, levels=tuple(levels))

    def apart_from(self, others: Iterable[Array]) -> Storage:
        """With a copy of each buffer that lies in one of `others`."""
        shared = list(others)

        def own(buffer: Array) -> Array:
            return buffer.copy() if any(np.may_share_memory(buffer, other) for other in shared) else buffer

        levels = (Level(*(None if b is None else own(b) for b in level)) for level in self.levels)
        return replace(self, levels=tuple(levels), values=own(self.values))

    def astype(self, dtype: DType) -> Storage:
        return self if dtype == self.values.dtype else replace(self, values=cast(self.values, dtype))

    def transposed(self, axes: Iterable[int]) -> Storage:
        """The same buffers: only the axis that each level stores changes."""
        old = list(axes)
        format = replace(self.format, order=tuple(map(old.index, self.format.order)))
        return replace(self, shape=tuple(self.shape[axis] for axis in old), format=format)

    def dense_view(self) -> Array:
        """Of an array whose levels are all dense."""
        stored = self.values.reshape([self.shape[axis] for axis in self.format.order])
        return stored.transpose([self.format.order.index(axis) for axis in range(len(self.shape))])


def from_dense(array: Array, format: Format | None = None) -> Storage:
    """By default in the order that `array` lies in memory, which often needs no copy."""
    if format is None:
        order = sorted(range(array.ndim), key=lambda axis: -array.strides[axis])
        is_permuted = not array.flags.c_contiguous and array.transpose(order).flags.c_contiguous
        format = Format([DENSE] * array.ndim, order if is_permuted else None)
    stored = array.transpose(format.order)
    if not stored.flags.c_contiguous:
        check_room(stored.nbytes, array.shape)
    return Storage(array.shape, format, (Level(),) * array.ndim, contiguous(stored, array.dtype).reshape(-1))


def address(array: Array | None) -> int:
    return 0 if array is None else array.ctypes.data


def contiguous(array: Array, dtype: DType) -> Array:
    array = np.asarray(array, dtype, order="C")
    return array if array.flags.aligned else array.copy()


def cast(values: Array, dtype: DType) -> Array:
    would_round_twice = (
        dtype == BFLOAT16 and values.dtype.kind != "c" and not np.can_cast(values.dtype, FLOAT32)
    )
    return round_once(values, dtype) if would_round_twice else values.astype(dtype, copy=False)


def is_nonzero(values: Array) -> Array:
    """By their bits, since a thread may be set to take subnormals for zeros, and kernels never do."""
    if values.dtype.kind == "c":
        return np.asarray(is_nonzero(values.real) | is_nonzero(values.imag))
    bits = values.view(f"u{values.itemsize}")
    return (bits if values.dtype.kind in "biu" else bits << 1).astype(bool)


def sum_type(dtype: DType) -> DType:
    """What products are summed in, before they are rounded to `dtype`."""
    return FLOAT32 if dtype in (BFLOAT16, np.float16) else dtype


def index_types(format: Format) -> tuple[DType, DType]:
    return _INDEX_TYPES[format.position_bits], _INDEX_TYPES[format.coordinate_bits]


def check_room(nbytes: int, shape: Shape) -> None:
    if nbytes > HOST_MEMORY:
        raise ResourceError(
            f"an array of shape {shape} needs {_text.size(nbytes)} in this format, and the machine has "
            f"{_text.size(HOST_MEMORY)}; keep it in one with fewer dense levels, such as 'coo', or split it"
        )


def dense_zeros(shape: Shape, dtype: DType, format: Format) -> Storage:
    check_room(math.prod(shape) * dtype.itemsize, shape)
    return Storage(shape, format, (Level(),) * len(shape), np.zeros(math.prod(shape), dtype))
