"""A buffer whose bytes the host can reach: the CPU's, a simulator's, or the staging copy for a card."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from anytile import _native
from anytile._backend.arrays import element_type, host_array, untraced_by_torch
from anytile._backend.memory import Memory
from anytile._dtypes import BFLOAT16, Array, DType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from anytile._backend.device import BaseDevice

_DLPACK_CPU = 1


class HostBuffer:
    """Implements `anytile.Buffer`.

    A subclass with another layout sets `row_major` to False and overrides `store` and `numpy`. Kernels
    made by core then get a row-major copy of it.
    """

    __slots__ = ("__weakref__", "device", "dtype", "memory", "shape")

    row_major = True

    def __init__(self, device: BaseDevice, shape: tuple[int, ...], dtype: DType, memory: Memory) -> None:
        self.device = device
        self.shape = shape
        self.dtype = dtype
        self.memory = memory
        """The elements, then padding up to the device's `granule`."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def view(self) -> Array:
        """The memory of a row-major buffer as an array, with no copy."""
        return self.memory.bytes[: self.nbytes].view(self.dtype).reshape(self.shape)

    def store(self, array: Array) -> None:
        """Take the contents from an array whose shape and type have been checked."""
        np.copyto(self.view(), array)

    @untraced_by_torch
    def write(self, array: ArrayLike) -> None:
        self.device.check_open("write")
        source = host_array(array, "write: the array")
        if element_type(source.dtype, self.device.element_types, "write: the array") != self.dtype:
            raise TypeError(
                f"write: the buffer holds {self.dtype}, not {source.dtype}; cast with x.astype(buffer.dtype)"
            )
        if source.shape != self.shape:
            raise ValueError(
                f"write: the buffer has shape {self.shape}, not {source.shape}; reshape to match"
            )
        self.store(source)

    @untraced_by_torch
    def numpy(self) -> Array:
        return self.view().copy()

    @untraced_by_torch
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self.row_major:
            return np.array(self.view(), dtype, copy=copy)
        if copy is False:
            raise ValueError("this buffer is not row-major, so NumPy cannot share it; allow a copy")
        return np.asarray(self.numpy(), dtype)

    @untraced_by_torch
    def __dlpack__(self, *, stream: None = None, copy: bool | None = None, **options: Any) -> Any:
        if stream is not None:
            raise ValueError(f"a buffer is exported from host memory, so stream must be None, not {stream!r}")
        if copy is False and not self.row_major:
            raise BufferError("this buffer is not row-major, so DLPack cannot share it; allow a copy")
        array = self.__array__()
        # NumPy makes the copy and sets the flag that says so, but does not know bfloat16.
        exported = array.view(np.uint16) if self.dtype == BFLOAT16 else array
        capsule = exported.__dlpack__(copy=copy, **options)
        if self.dtype == BFLOAT16:
            _native.relabel_as_bfloat16(capsule)
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    # Python's defaults for these would be answers about the object, and pass for answers about its elements.

    def __eq__(self, other: object) -> Any:
        return np.asarray(self) == other

    def __ne__(self, other: object) -> Any:
        return np.asarray(self) != other

    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __iadd__(self, other: object) -> NoReturn:
        raise TypeError(
            "a Buffer has no arithmetic in place; use a kernel with out=, or buffer.write(buffer.numpy() + x)"
        )

    __isub__ = __imul__ = __imatmul__ = __itruediv__ = __ifloordiv__ = __imod__ = __ipow__ = __iadd__
    __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = __iadd__

    def __reduce__(self) -> tuple[Any, ...]:
        return self.device.buffer, (self.numpy(),)

    def __repr__(self) -> str:
        return f"<Buffer {self.dtype}{list(self.shape)} on {self.device.name}>"
