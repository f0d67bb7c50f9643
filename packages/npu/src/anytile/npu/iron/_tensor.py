"""The host's arrays, as `iron.jit` designs take them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike, NDArray


def _check_device(device: str | None) -> str:
    if device not in (None, "cpu", "npu"):
        raise ValueError(f'a tensor is on the device "npu" or "cpu", not {device!r}')
    return device or "npu"


class Tensor:
    """A NumPy array that a design may change in place. It stays in host memory, whatever its `device`."""

    def __init__(
        self, shape_or_data: Any, dtype: DTypeLike | None = None, device: str | None = "npu"
    ) -> None:
        """A tuple is a shape. Anything else is copied, and only an array brings its own element type."""
        self.device = _check_device(device)
        if dtype is None and not hasattr(shape_or_data, "__array__"):
            dtype = np.uint32
        is_shape = isinstance(shape_or_data, tuple)
        self.data: NDArray[Any] = (
            np.zeros(shape_or_data, dtype) if is_shape else np.array(shape_or_data, dtype, order="C")
        )
        self.dtype: Any = self.data.dtype.type
        self.shape: tuple[int, ...] = self.data.shape
        self.size, self.ndim, self.nbytes = self.data.size, self.data.ndim, self.data.nbytes
        self.element_size = self.data.itemsize

    def numpy(self) -> NDArray[Any]:
        """The elements themselves, not a copy."""
        return self.data

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.data, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        return self.data[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.data[index] = value

    def __len__(self) -> int:
        return len(self.data)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.data)

    def __repr__(self) -> str:
        return f"tensor({np.array2string(self.data, separator=', ')}, device={self.device!r})"

    def numel(self) -> int:
        return self.size

    def fill_(self, value: Any) -> Self:
        self.data[...] = value
        return self

    def to(self, target_device: str) -> Self:
        self.device = _check_device(target_device)
        return self

    def to_torch(self) -> Any:
        import torch

        if self.dtype is bfloat16:
            return torch.from_numpy(self.data.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(self.data)

    @classmethod
    def from_torch(cls, torch_tensor: Any, device: str | None = None) -> Self:
        torch = sys.modules["torch"]
        if torch_tensor.dtype == torch.bfloat16:
            return cls(torch_tensor.detach().view(torch.int16).numpy().view(bfloat16), device=device)
        return cls(torch_tensor.detach().numpy(), device=device)


def tensor(shape_or_data: Any, dtype: DTypeLike | None = None, device: str | None = "npu") -> Tensor:
    """A tensor of zeros with this shape, or a copy of this data."""
    return Tensor(shape_or_data, dtype, device)


def _shape(size: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(size[0] if len(size) == 1 and isinstance(size[0], tuple | list) else size)


def _result(values: NDArray[Any], out: Tensor | None, device: str | None) -> Tensor:
    if out is None:
        return Tensor(values, device=device)
    if (out.shape, out.data.dtype) != (values.shape, values.dtype):
        raise ValueError(
            f"out= must be {values.shape} of {values.dtype}, not {out.shape} of {out.data.dtype}"
        )
    return out.fill_(values)


def full(
    size: Any,
    fill_value: Any,
    *,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    return _result(np.full(size, fill_value, np.float32 if dtype is None else dtype), out, device)


def zeros(
    *size: Any, out: Tensor | None = None, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    return full(_shape(size), 0, out=out, dtype=dtype, device=device)


def ones(
    *size: Any, out: Tensor | None = None, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    return full(_shape(size), 1, out=out, dtype=dtype, device=device)


def zeros_like(other: Any, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    device = device or (other.device if isinstance(other, Tensor) else None)
    return zeros(other.shape, dtype=other.dtype if dtype is None else dtype, device=device)


def _random(generator: np.random.Generator | None) -> np.random.Generator:
    """Scripts seed with `np.random.seed`, so that decides the values."""
    return generator or np.random.default_rng(np.random.randint(1 << 31))


def rand(
    *size: Any,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    generator: np.random.Generator | None = None,
) -> Tensor:
    """Uniform in [0, 1), also after rounding to a narrow type."""
    values = _random(generator).random(_shape(size)).astype(np.float32 if dtype is None else dtype)
    return _result(np.where(values < 1, values, np.zeros_like(values)), out, device)


def randint(
    low: int,
    high: int,
    size: Any,
    *,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    generator: np.random.Generator | None = None,
) -> Tensor:
    kind = np.dtype(np.int64 if dtype is None else dtype)
    values = _random(generator).integers(low, high, size, kind if kind.kind in "iu" else np.int64)
    return _result(np.asarray(values, kind), out, device)


def arange(
    start: float = 0,
    end: float | None = None,
    step: float = 1,
    *,
    shape: Any = None,
    out: Tensor | None = None,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    values = np.arange(0, start, step) if end is None else np.arange(start, end, step)
    usual = np.float32 if values.dtype.kind == "f" else np.int64
    return _result(values.astype(usual if dtype is None else dtype).reshape(shape or -1), out, device)
