"""Makes a call's arrays into buffers that its executable can use, and copies only where it must."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from anytile._backend.buffer import BufferView, HostBuffer
from anytile._backend.memory import Memory
from anytile._backend.plan import Plan
from anytile._backend.storage import Storage
from anytile._backend.traffic import count_host_bytes
from anytile._dtypes import Array, DType
from anytile._trace.tracing import ArraySpec

if TYPE_CHECKING:
    from anytile._backend.device import BaseDevice

Held: TypeAlias = HostBuffer | Array
ARRAYS = (HostBuffer, np.ndarray)


def native_order(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def as_it_lies(device: BaseDevice, plan: Plan, value: Held, *, is_written: bool = False) -> HostBuffer | None:
    """`value` as a buffer that the plan's executable can use with no copy, if it can."""
    if isinstance(value, HostBuffer):
        if not value.base.row_major:
            return None
        if value.base is value or (plan.restride and _is_whole_words(value, device.word, is_written)):
            return value
        value = value._over(value.memory.bytes)
    if not (device.in_process and value.flags.aligned and value.dtype.isnative):
        return None
    if value.flags.c_contiguous:
        return HostBuffer(device, value.shape, value.dtype, Memory.of(value.reshape(-1).view(np.uint8)))
    return BufferView.of_array(device, value) if plan.restride else None


def _is_whole_words(view: HostBuffer, word: int, is_written: bool) -> bool:
    """Or a DMA could not start where it does, or would write past its end."""
    length = view.shape[-1] if view.strides[-1:] == (1,) else 1
    return all(elements * view.dtype.itemsize % word == 0 for elements in (view.offset, length * is_written))


def _elements(value: Held) -> Array:
    return value.elements() if isinstance(value, HostBuffer) else value


def output_for(device: BaseDevice, plan: Plan, target: Held | None, spec: ArraySpec) -> HostBuffer:
    direct = None if target is None else as_it_lies(device, plan, target, is_written=True)
    if direct is not None and not (direct.storage and direct.storage.is_lost):  # `write_back` revives it
        return direct
    output = device.allocate(*spec)
    if plan.partial and target is None:
        output.memory.bytes.fill(0)
        output.written()
    elif plan.partial and target is not None:
        output.store(_elements(target))
    return output


def input_for(
    device: BaseDevice, plan: Plan, value: Held, written: Sequence[Held], may_share: bool
) -> HostBuffer:
    if (
        device.reads_own_layouts
        and isinstance(value, HostBuffer)
        and value.base is value
        and not value.row_major
    ):
        return value  # no launch writes to it
    direct = as_it_lies(device, plan, value)
    if direct is not None and not any(
        overlap(direct, output) and not (may_share and same_elements(direct, output)) for output in written
    ):
        return direct

    def copied() -> HostBuffer:
        copy = device.allocate(value.shape, native_order(value.dtype))
        copy.store(_elements(value))
        return copy

    if isinstance(value, BufferView) and value.storage:
        return value.storage.in_layout((value.offset, value.shape, value.strides), copied)
    return copied()


def write_back(output: HostBuffer, target: Held | None) -> None:
    if target is None or target is output or np.may_share_memory(_bytes_of(target), output.memory.bytes):
        return
    if isinstance(target, HostBuffer):
        target.store(output.view())
    else:
        np.copyto(target, output.view())
        count_host_bytes(target.nbytes)


class Neighbours:
    """Finds which of a call's arrays may overlap another, without trying each pair of a model's hundreds."""

    def __init__(self, values: Sequence[object]) -> None:
        self._arrays = [(n, each) for n, each in enumerate(values) if isinstance(each, ARRAYS)]
        self._by_storage: dict[Storage | None, list[tuple[int, Held]]] = {}
        for n, each in self._arrays:
            self._by_storage.setdefault(_storage_of(each), []).append((n, each))

    def of(self, value: Held) -> list[tuple[int, Held]]:
        """With their positions. Only a host array can share memory with more than one storage."""
        if not (storage := _storage_of(value)):
            return self._arrays
        return [*self._by_storage.get(storage, ()), *self._by_storage.get(None, ())]


def _storage_of(value: Held) -> Storage | None:
    return value.storage if isinstance(value, HostBuffer) else None


def overlap(a: object, b: object) -> bool:
    if not (isinstance(a, ARRAYS) and isinstance(b, ARRAYS)):
        return False
    if isinstance(a, HostBuffer) and isinstance(b, HostBuffer):
        first, second = a.memory, b.memory
        if first.address >= second.address + second.nbytes or second.address >= first.address + first.nbytes:
            return False
    try:
        return np.shares_memory(_bytes_of(a), _bytes_of(b), max_work=10_000)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def same_elements(a: Held, b: Held) -> bool:
    def layout(value: Held) -> tuple[object, ...]:
        array = _bytes_of(value).squeeze()
        is_known = not isinstance(value, HostBuffer) or value.base.row_major
        place = array.__array_interface__["data"][0] if is_known else id(value)
        return place, array.shape, array.strides, array.dtype

    return a is b or layout(a) == layout(b)


def _bytes_of(value: Held) -> Array:
    if isinstance(value, HostBuffer):
        return value._over(value.memory.bytes) if value.base.row_major else value.memory.bytes
    return value
