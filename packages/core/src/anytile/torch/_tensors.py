"""Brings a graph's tensors to its kernel, and the results back."""

import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from anytile._backend.arrays import host_array
from anytile._backend.buffer import HostBuffer
from anytile._backend.device import BaseDevice
from anytile._errors import CompileError
from anytile.cpu._kernel import CpuKernel

_NO_INPUT: Any = np.zeros(1, np.float32)  # a kernel needs an array

_placed = weakref.WeakKeyDictionary[BaseDevice, Any]()
"""For each device, the buffer of each tensor that it has seen and that is still alive."""


def call_in_place(kernel: Callable[..., Any], tensors: Sequence[Any], numbers: Sequence[int]) -> list[Any]:
    """On a device that reads tensors where they lie."""
    results = NotImplemented
    if isinstance(kernel, CpuKernel):
        results = kernel.shortcut.call_on_tensors((*tensors, *numbers))
    if results is NotImplemented:
        results = kernel(*[tensor.detach() for tensor in tensors] or [_NO_INPUT], *numbers)
    return [*map(torch.from_dlpack, results or ())]


def call_on_copies(
    device: BaseDevice,
    changed: Sequence[int],
    weights: Collection[int],
    kernel: Callable[..., Any],
    tensors: Sequence[Any],
    numbers: Sequence[int],
) -> list[Any]:
    """`changed` numbers the tensors that it writes to, and `weights` those that it only multiplies."""
    if (placed := _placed.get(device)) is None:
        placed = _placed[device] = WeakIdKeyDictionary()
    buffers = [_place(device, placed, tensor, n in weights) for n, tensor in enumerate(tensors)]
    results = kernel(*buffers or [_NO_INPUT], *numbers) or ()
    for number in changed:
        tensors[number].detach().copy_(torch.from_dlpack(buffers[number], copy=True))
    return [torch.from_dlpack(result, copy=True) for result in results]


def _place(device: BaseDevice, buffers: Any, tensor: torch.Tensor, is_weight: bool) -> HostBuffer:
    """It compares the contents, since a write through `.data` or NumPy leaves no other sign."""
    array = host_array(tensor.detach(), "torch.compile: an input")
    if array.dtype == np.int64:
        array = _narrowed(array, device)
    buffer = buffers.get(tensor)
    if buffer is None or (buffer.shape, buffer.dtype) != (array.shape, array.dtype):
        options = device.weight_options(array.shape, array.dtype) if is_weight else {}
        buffer = buffers[tensor] = device.buffer(array, **options)
    elif not buffer.holds(array):
        buffer.write(array)
    return buffer  # type: ignore[no-any-return]


def _narrowed(array: Any, device: BaseDevice) -> Any:
    if ((narrow := array.astype(np.int32)) != array).any():
        raise CompileError(f"{device.name} has no int64, and an input does not fit int32; use the cpu device")
    return narrow
