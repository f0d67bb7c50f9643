"""A pointer can reach any element that its tensor spans, so a kernel gets each as one flat array."""

import itertools
import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anytile._backend.buffer import HostBuffer
from anytile._dtypes import ARRAY_TYPES, DType

_HELD_AS: dict[str, DType] = {dtype.name: dtype for dtype in ARRAY_TYPES}
_HELD_AS |= {f"uint{bits}": np.dtype(f"int{bits}") for bits in (16, 32, 64)}
_types: dict[object, DType] = {}


class Tensor(NamedTuple):
    """Where an argument lies in one of the launch's flat arrays."""

    name: str
    array: int
    start: int
    stop: int
    is_punned: bool = False
    """Whether another array has some of its array's memory, as another type."""


_Flat = tuple[list[Any], tuple[Tensor, ...]]
_MOST_SEEN = 4096
_seen: dict[object, _Flat] = {}


class _Stretch(NamedTuple):
    """Of the host's memory."""

    low: int
    high: int
    dtype: DType


class _Bytes:
    """It does not keep the memory alive, so an array of it is read only in a launch on that memory."""

    def __init__(self, address: int, nbytes: int) -> None:
        self.__array_interface__ = {
            "data": (address, False),
            "shape": (nbytes,),
            "typestr": "|u1",
            "version": 3,
        }


def flatten(tensors: Sequence[Any], names: tuple[str, ...]) -> _Flat:
    """PyTorch's allocator reuses its addresses, so its tensors are remembered by those."""
    plain = getattr(sys.modules.get("torch"), "Tensor", None)
    if not all(type(x) is plain and x.is_cpu for x in tensors):
        return _flattened(tensors, names)
    key = names, *[(x.data_ptr(), x.shape, x.stride(), x.dtype) for x in tensors]
    if (found := _seen.get(key)) is None:
        if len(_seen) >= _MOST_SEEN:
            _seen.clear()
        found = _seen[key] = _flattened(tensors, names)
    return found


def _flattened(tensors: Sequence[Any], names: Sequence[str]) -> _Flat:
    """Tensors that overlap share an array, so that each sees what is written through the other.

    The arrays are in the arguments' order, so that where the tensors happen to lie makes no new plan.
    """
    owns = [
        None if isinstance(x, HostBuffer) else _stretch(x, name)
        for x, name in zip(tensors, names, strict=True)
    ]
    homes, punned = _merged([own for own in owns if own])
    arrays: list[Any] = []
    found: list[Tensor] = []
    numbers: dict[_Stretch, int] = {}
    for tensor, name, own in zip(tensors, names, owns, strict=True):
        if not own:
            found.append(_of_buffer(tensor, name, arrays))
            continue
        low, high, dtype = home = homes.get(own, own)
        if (number := numbers.setdefault(home, len(arrays))) == len(arrays):
            arrays.append(
                np.asarray(_Bytes(low, high - low)).view(dtype) if high > low else np.zeros(1, dtype)
            )
        size = dtype.itemsize
        found.append(Tensor(name, number, (own.low - low) // size, (own.high - low) // size, home in punned))
    return arrays, tuple(found)


def _stretch(tensor: Any, name: str) -> _Stretch:
    """Libraries pass their own wrappers, which have little but a shape, strides and an address."""
    dtype = _types.get(tensor.dtype) or _type_of(tensor, name)
    tensor = getattr(tensor, "base", tensor)  # as `triton.reinterpret` wraps one
    if not (getattr(tensor, "is_cpu", False) or str(getattr(tensor, "device", "")) == "cpu"):
        raise ValueError(f"{name} is not a PyTorch tensor in host memory or a Buffer; pass tensor.cpu()")
    length = _span(tensor.shape, tensor.stride(), name)
    return _Stretch(address := tensor.data_ptr(), address + length * tensor.element_size(), dtype)


def _span(shape: Sequence[int], strides: Sequence[int], name: str) -> int:
    length = 1
    for size, step in zip(shape, strides, strict=True):
        if not size:
            return 0
        if step < 0 and size > 1:
            raise ValueError(f"{name} runs backwards in memory; pass a copy")
        length += (size - 1) * step
    return length


def _merged(stretches: Sequence[_Stretch]) -> tuple[dict[_Stretch, _Stretch], set[_Stretch]]:
    """If any overlap: for each, one that covers its like that it meets; and those that still overlap."""
    ordered = sorted(stretches, key=operator.itemgetter(0))
    if all(a.high <= b.low for a, b in itertools.pairwise(ordered)):
        return {}, set()
    groups: list[list[_Stretch]] = []
    latest: dict[tuple[DType, int], list[_Stretch]] = {}
    for each in ordered:
        kind = each.dtype, each.low % each.dtype.itemsize
        if all(other.high <= each.low for other in latest.get(kind, ())):
            groups.append([])
            latest[kind] = groups[-1]
        latest[kind].append(each)
    homes = {each: group[0]._replace(high=max(x.high for x in group)) for group in groups for each in group}
    pairs = itertools.permutations(set(homes.values()), 2)
    return homes, {a for a, b in pairs if max(a.low, b.low) < min(a.high, b.high)}


def _of_buffer(buffer: HostBuffer, name: str, arrays: list[Any]) -> Tensor:
    base = buffer.base
    if (
        number := next((n for n, each in enumerate(arrays) if getattr(each, "base", None) is base), None)
    ) is None:
        number = len(arrays)
        arrays.append(base if base.ndim == 1 else base.reshape(-1))
    return Tensor(name, number, buffer.offset, buffer.offset + _span(buffer.shape, buffer.strides, name))


def _type_of(tensor: Any, name: str) -> DType:
    text = str(tensor.dtype).removeprefix("torch.").replace("fp", "float").replace("bf16", "bfloat16")
    if text not in _HELD_AS:
        raise TypeError(f"{name} holds {text}; use float32, bfloat16, float16, an integer or bool")
    return _types.setdefault(tensor.dtype, _HELD_AS[text])
