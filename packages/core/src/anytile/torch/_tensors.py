"""Brings a graph's tensors to its kernel, and the results back."""

import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from anytile._backend.arrays import host_array
from anytile._backend.buffer import HostBuffer
from anytile._backend.device import BaseDevice
from anytile._dtypes import Array
from anytile._errors import CompileError

_NO_INPUT = np.zeros(1, np.float32)  # a kernel needs an array

_placed = weakref.WeakKeyDictionary[BaseDevice, Any]()
"""For each device, the buffer of each tensor that it has seen and that is still alive."""


class InHostMemory:
    """For a device that reads tensors where they lie."""

    def __init__(self, count: int) -> None:
        self._last: list[tuple[object, Any]] = [(None, None)] * count

    def call(self, kernel: Callable[..., Any], tensors: Sequence[Any], numbers: Sequence[int]) -> list[Any]:
        self._last = known = [
            last
            if last[0] == (layout := (x.data_ptr(), x.shape, x.stride(), x.dtype))
            else (layout, _borrowed(x))
            for x, last in zip(tensors, self._last, strict=True)
        ]
        arrays = [array for _, array in known]
        return [*map(torch.from_dlpack, kernel(*arrays or [_NO_INPUT], *numbers) or ())]


class OnDevice:
    """For a device that has copies of them."""

    def __init__(self, device: BaseDevice, changed: Sequence[int]) -> None:
        self._device, self._changed = device, changed

    def call(self, kernel: Callable[..., Any], tensors: Sequence[Any], numbers: Sequence[int]) -> list[Any]:
        buffers = [*map(self._place, tensors)]
        results = kernel(*buffers or [_NO_INPUT], *numbers) or ()
        for number in self._changed:
            tensors[number].detach().copy_(torch.from_dlpack(buffers[number], copy=True))
        return [torch.from_dlpack(result, copy=True) for result in results]

    def _place(self, tensor: torch.Tensor) -> HostBuffer:
        """It compares the contents, since a write through `.data` or NumPy leaves no other sign."""
        buffers = _placed.setdefault(self._device, WeakIdKeyDictionary())
        array = host_array(tensor.detach(), "torch.compile: an input")
        if array.dtype == np.int64:
            array = _narrowed(array, self._device)
        buffer, bits = buffers.get(tensor), f"u{array.itemsize}"
        if buffer is None or (buffer.shape, buffer.dtype) != (array.shape, array.dtype):
            buffer = buffers[tensor] = self._device.buffer(array)
        elif not np.array_equal(buffer.view().view(bits), array.view(bits)):
            buffer.write(array)
        return buffer  # type: ignore[no-any-return]


def _borrowed(tensor: torch.Tensor) -> Array:
    """A view that does not keep the tensor alive, as Dynamo holds a graph after its model has gone."""
    array = host_array(tensor.detach(), "torch.compile: an input")
    if not array.size:
        return array
    bits = array.view(f"u{array.itemsize}")
    return np.asarray(types.SimpleNamespace(__array_interface__=bits.__array_interface__)).view(array.dtype)


def _narrowed(array: Any, device: BaseDevice) -> Any:
    if ((narrow := array.astype(np.int32)) != array).any():
        raise CompileError(f"{device.name} has no int64, and an input does not fit int32; use the cpu device")
    return narrow
