"""A buffer whose bytes the host can reach: the CPU's, a simulator's, or the staging copy for a card."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anytile import _native
from anytile._backend.arrays import element_type, host_array, untraced_by_torch
from anytile._backend.memory import Memory
from anytile._backend.storage import Storage
from anytile._backend.traffic import count_host_bytes
from anytile._dtypes import BFLOAT16, Array, DType, Shape
from anytile._indexing import is_basic
from anytile._ir.function import row_major_strides

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from anytile._backend.device import BaseDevice

_DLPACK_CPU = 1


class HostBuffer:
    """Implements `anytile.Buffer`.

    A subclass with another layout sets `row_major` to False and overrides `store` and `numpy`. Kernels
    made by core then get a row-major copy of it.
    """

    __slots__ = ("__weakref__", "device", "dtype", "memory", "shape", "storage")

    row_major = True
    offset = 0
    """Of its first element in `base`, in elements."""

    def __init__(self, device: BaseDevice, shape: tuple[int, ...], dtype: DType, memory: Memory) -> None:
        self.device = device
        self.shape = shape
        self.dtype = dtype
        self.memory = memory
        """The elements, then padding up to the device's `granule`."""
        self.storage = None if device.in_process else Storage(memory)

    @property
    def base(self) -> HostBuffer:
        """The buffer that owns the storage."""
        return self

    def elements(self) -> Array:
        """For reading only. It shares the memory if the layout allows."""
        return self.view() if self.base.row_major else self.numpy()

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements, as if `base` were row-major."""
        return row_major_strides(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def data_ptr(self) -> int:
        """Triton knows a tensor by this."""
        return self.memory.address + self.offset * self.dtype.itemsize

    def view(self) -> Array:
        """The memory of a row-major buffer as an array, with no copy. After a write to it, call `written`."""
        if self.storage:
            self.storage.fetch()
        return self._over(self.memory.bytes)

    def written(self) -> None:
        if self.storage:
            self.storage.written()

    def store(self, array: Array) -> None:
        """Take the contents from an array whose shape and type have been checked."""
        if self.storage and self.base is self:
            self.storage.discard()
        np.copyto(self.view(), array)
        self.written()
        count_host_bytes(self.nbytes)

    def holds(self, array: Array) -> bool:
        """Whether it has the very bits of an array of its shape and type."""
        own, bits = self.elements(), f"u{array.itemsize}"
        if own.flags.c_contiguous and array.flags.c_contiguous and array.nbytes % 8 == 0:
            own, array, bits = own.reshape(-1), array.reshape(-1), "u8"
        return np.array_equal(own.view(bits), array.view(bits))

    def _over(self, elements: Array) -> Array:
        return elements[: self.nbytes].view(self.dtype).reshape(self.shape)

    @untraced_by_torch
    def write(self, array: ArrayLike) -> None:
        self.device.check_open("write")
        source = host_array(array, "write: the array")
        if element_type(source.dtype, self.device.buffer_types, "write: the array") != self.dtype:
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

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a buffer with no axes has no len")
        return self.shape[0]

    def __iter__(self) -> Iterator[BufferView]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> BufferView:
        if not is_basic(index):
            raise IndexError(
                "a buffer takes integers, slices, ... and None as indices, since it gives views; for others, "
                "index buffer.numpy()"
            )
        parts = index if type(index) is tuple else (index,)
        return self._viewed(lambda array: array[parts if ... in parts else (*parts, ...)])

    def reshape(self, *shape: Any) -> BufferView:
        def reshaped(array: Array) -> Array:
            sizes = np.broadcast_to(False, self.shape).reshape(*shape).shape  # it checks them
            try:
                return array.reshape(sizes, copy=False)
            except ValueError:
                raise ValueError(
                    f"reshape: no view of this {self.shape} buffer has shape {sizes}, as its elements are "
                    "not evenly spaced; reshape a copy, such as dev.buffer(buffer)"
                ) from None

        return self._viewed(reshaped)

    def transpose(self, *axes: Any) -> BufferView:
        return self._viewed(lambda array: array.transpose(*axes))

    @property
    def T(self) -> BufferView:
        return self.transpose()

    @property
    def mT(self) -> BufferView:
        return self._viewed(np.matrix_transpose)

    @untraced_by_torch
    def _viewed(self, make: Callable[[Array], Array]) -> BufferView:
        """NumPy works the layout out, on an array of bytes that is never read."""
        layout = as_strided(np.empty(1, np.uint8), self.shape, self.strides)
        view = make(layout)
        moved = view.__array_interface__["data"][0] - layout.__array_interface__["data"][0]
        return BufferView(self.base, view.shape, view.strides, (self.offset + moved) * bool(view.size))

    @untraced_by_torch
    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self.base.row_major:
            return np.array(
                self._over(self.storage.lend()) if self.storage and not copy else self.view(),
                dtype,
                copy=copy,
            )
        if copy is False:
            raise ValueError("this buffer is not row-major, so NumPy cannot share it; allow a copy")
        return np.asarray(self.numpy(), dtype)

    @untraced_by_torch
    def __dlpack__(self, *, stream: None = None, copy: bool | None = None, **options: Any) -> Any:
        if stream is not None:
            raise ValueError(f"a buffer is exported from host memory, so stream must be None, not {stream!r}")
        if copy is False and not self.base.row_major:
            raise BufferError("this buffer is not row-major, so DLPack cannot share it; allow a copy")
        array = self.__array__()
        # NumPy makes the copy and sets the flag that says so, but does not know bfloat16.
        if copy is None and any(stride < 0 for stride in array.strides):
            copy = True  # PyTorch aborts on these
        exported = array.view(np.uint16) if self.dtype == BFLOAT16 else array
        capsule = exported.__dlpack__(copy=copy, **options)
        if self.dtype == BFLOAT16:
            _native.relabel_as_bfloat16(capsule)
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU, 0

    # Python's defaults for these would be answers about the object, and pass for answers about its elements.

    def __eq__(self, other: object) -> Any:
        return self.numpy() == other

    def __ne__(self, other: object) -> Any:
        return self.numpy() != other

    __hash__ = object.__hash__

    def __contains__(self, value: object) -> bool:
        return value in self.numpy()

    def __bool__(self) -> bool:
        return bool(self.numpy())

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


class BufferView(HostBuffer):
    """Some of another buffer's elements, in any order that strides can give."""

    __slots__ = ("_base", "_strides", "offset")

    row_major = False

    def __init__(self, base: HostBuffer, shape: Shape, strides: tuple[int, ...], offset: int) -> None:
        super().__init__(base.device, shape, base.dtype, base.memory)
        self._base, self._strides, self.offset, self.storage = base, strides, offset, base.storage

    @classmethod
    def of_array(cls, device: BaseDevice, array: Array) -> BufferView | None:
        """A view of the memory that a strided host array spans, if its strides are whole elements."""
        size = array.itemsize
        if any(stride % size for stride in array.strides):
            return None
        strides = tuple(stride // size for stride in array.strides)
        reaches = [stride * (length - 1) for stride, length in zip(strides, array.shape, strict=True)]
        lowest = array[tuple(slice(-1, None) if stride < 0 else slice(1) for stride in strides)].reshape(1)
        span = 1 + sum(map(abs, reaches))
        memory = Memory.of(as_strided(lowest.view(np.uint8), (span * size,), (1,)))
        offset = -sum(reach for reach in reaches if reach < 0)
        return cls(HostBuffer(device, (span,), array.dtype, memory), array.shape, strides, offset)

    @property
    def base(self) -> HostBuffer:
        return self._base

    @property
    def strides(self) -> tuple[int, ...]:
        return self._strides

    @property
    def is_contiguous(self) -> bool:
        axes = zip(self.shape, self.strides, row_major_strides(self.shape), strict=True)
        return all(size == 1 or stride == contiguous for size, stride, contiguous in axes)

    def store(self, array: Array) -> None:
        if self.base.row_major:
            super().store(array)
        else:
            self._over(whole := self.base.numpy())[...] = array
            self.base.store(whole)

    def numpy(self) -> Array:
        return (self.view() if self.base.row_major else self._over(self.base.numpy())).copy()

    def _over(self, elements: Array) -> Array:
        size, data = self.dtype.itemsize, elements.reshape(-1).view(np.uint8)
        return np.ndarray(
            self.shape, self.dtype, data, self.offset * size, [stride * size for stride in self.strides]
        )
