"""A pointer can reach any element that its tensor spans, so a kernel gets each as one flat array."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from anytile._backend.buffer import HostBuffer
from anytile._dtypes import ARRAY_TYPES, DType

_HELD_AS: dict[str, DType] = {dtype.name: dtype for dtype in ARRAY_TYPES}
_HELD_AS |= {f"uint{bits}": np.dtype(f"int{bits}") for bits in (16, 32, 64)}
_types: dict[object, DType] = {}


class Span(NamedTuple):
    """Of one argument, in one of the flat arrays."""

    array: int
    start: int
    stop: int


class _Bytes:
    """Keeps the tensors alive while NumPy looks at their memory."""

    def __init__(self, owners: object, address: int, nbytes: int) -> None:
        self._owners = owners
        self.__array_interface__ = {
            "data": (address, False),
            "shape": (nbytes,),
            "typestr": "|u1",
            "version": 3,
        }


def flatten(tensors: Sequence[Any], names: Sequence[str]) -> tuple[list[Any], tuple[Span, ...]]:
    """Tensors that overlap share an array, so that each sees what is written through the other."""
    arrays, spans, on_host = list[Any](), [Span(0, 0, 0)] * len(tensors), []
    for number, tensor in enumerate(tensors):
        if isinstance(tensor, HostBuffer):
            spans[number] = _of_buffer(tensor, arrays)
            continue
        tensor = getattr(tensor, "base", tensor)  # as `triton.reinterpret` wraps one
        dtype = _types.get(tensors[number].dtype) or _type_of(tensors[number], names[number])
        if not getattr(tensor, "is_cpu", False):
            raise ValueError(
                f"{names[number]} is not a PyTorch tensor in host memory or a Buffer; pass tensor.cpu()"
            )
        length = tensor.numel()
        if length and not tensor.is_contiguous():
            length = 1 + sum(
                (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
            )
        address = tensor.data_ptr()
        on_host.append((address, address + length * tensor.element_size(), number, dtype))

    on_host.sort()
    first = 0
    while first < len(on_host):
        low, high, _, dtype = on_host[first]
        end = first + 1
        while end < len(on_host) and on_host[end][0] < high and on_host[end][3] == dtype:
            high, end = max(high, on_host[end][1]), end + 1
        for start, stop, number, _ in on_host[first:end]:
            spans[number] = Span(len(arrays), (start - low) // dtype.itemsize, (stop - low) // dtype.itemsize)
        arrays.append(
            np.asarray(_Bytes(tensors, low, high - low)).view(dtype) if high > low else np.zeros(1, dtype)
        )
        first = end
    # In the arguments' order, so that where the tensors happen to lie makes no new plan.
    order = {array: n for n, array in enumerate(dict.fromkeys([span.array for span in spans]))}
    return [arrays[each] for each in order], tuple(
        [Span(order[array], start, stop) for array, start, stop in spans]
    )


def _of_buffer(buffer: HostBuffer, arrays: list[Any]) -> Span:
    base = buffer.base
    if (
        number := next((n for n, each in enumerate(arrays) if getattr(each, "base", None) is base), None)
    ) is None:
        number = len(arrays)
        arrays.append(base if base.ndim == 1 else base.reshape(-1))
    if not buffer.size:
        return Span(number, 0, 0)
    if min(buffer.strides, default=0) < 0:
        raise ValueError("a Buffer that runs backwards has no pointer; pass dev.buffer(it)")
    reach = sum((size - 1) * step for size, step in zip(buffer.shape, buffer.strides, strict=True))
    return Span(number, buffer.offset, buffer.offset + reach + 1)


def _type_of(tensor: Any, name: str) -> DType:
    text = str(tensor.dtype).removeprefix("torch.").replace("fp", "float").replace("bf16", "bfloat16")
    if text not in _HELD_AS:
        raise TypeError(f"{name} holds {text}; use float32, bfloat16, float16, an integer or bool")
    return _types.setdefault(tensor.dtype, _HELD_AS[text])
