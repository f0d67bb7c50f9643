"""Views NumPy, PyTorch and JAX arrays as NumPy arrays. Neither library is imported unless the user did."""

import functools
import sys
from collections.abc import Callable, Collection
from typing import Any, ParamSpec, TypeVar

import numpy as np

from anytile._dtypes import BFLOAT16, Array, DType

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def host_array(value: Any, what: str) -> Array:
    """A view of `value`, with no copy unless it is not an array at all. `what` starts a message."""
    if type(value) is np.ndarray:
        return value
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_torch(torch, value, what)
    if _is_jax(value):
        _check_jax(value, what)
    elif (masked := sys.modules.get("numpy.ma")) and isinstance(value, masked.MaskedArray):
        raise TypeError(f"{what} is a masked array, whose mask would be lost; pass .filled(value)")
    array = np.asarray(value)
    if array.dtype.kind in "OUS":
        raise TypeError(f"{what} must be a Buffer or an array of numbers, not {type(value).__name__}")
    return array


def writable_array(value: Any, what: str) -> Array:
    """A view through which writes reach `value`."""
    torch = sys.modules.get("torch")
    if _is_jax(value):
        raise TypeError(
            f"{what} is a JAX array, which is immutable; take a new result, with jax.dlpack.from_dlpack"
        )
    if not isinstance(value, np.ndarray) and not (torch and isinstance(value, torch.Tensor)):
        raise TypeError(f"{what} must be a Buffer or a writable array, not {type(value).__name__}")
    array = host_array(value, what)
    if not array.flags.writeable:
        raise ValueError(f"{what} is read-only; pass a writable array, such as a .copy() of it")
    if array.size and any(step == 0 and n > 1 for step, n in zip(array.strides, array.shape, strict=True)):
        raise ValueError(f"{what} is broadcast, so its elements share memory; pass a copy of it")
    return array


def mark_changed(*values: object) -> None:
    """Tells autograd of a write, so that it refuses to use a tensor that it saved earlier."""
    if torch := sys.modules.get("torch"):
        for value in values:
            if isinstance(value, torch.Tensor):
                torch.autograd.graph.increment_version(value)


def untraced_by_torch(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """Keeps `torch.compile` out of a function, whose NumPy calls it would turn into PyTorch's."""
    disabled: Callable[_Parameters, _Result] | None = None

    @functools.wraps(function)
    def call(*args: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
        nonlocal disabled
        if disabled is None and "torch._dynamo" in sys.modules:
            disabled = sys.modules["torch"].compiler.disable(function)
        return (disabled or function)(*args, **options)

    return call


def element_type(dtype: DType, allowed: Collection[DType], what: str) -> DType:
    """`dtype` in the machine's byte order, or a `TypeError` that shows the cast to make."""
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if native in allowed:
        return native
    if dtype == np.dtype("V2"):
        remedy = "if np.load gave it, it is bfloat16: use x.view(ml_dtypes.bfloat16)"
    else:
        remedy = "cast it with x.astype(np.float32) or x.astype(ml_dtypes.bfloat16)"
    *others, last = (str(name) for name in allowed)
    raise TypeError(f"{what} must be {', '.join(others)} or {last}, not {dtype}; {remedy}")


def _from_torch(torch: Any, tensor: Any, what: str) -> Array:
    if tensor.requires_grad:
        raise ValueError(f"{what} requires gradients, which kernels do not record; pass tensor.detach()")
    if tensor.device.type != "cpu":
        raise ValueError(f"{what} lives on {tensor.device}, not in host memory; pass tensor.cpu()")
    if tensor.layout != torch.strided:
        raise TypeError(f"{what} is a {tensor.layout} tensor; pass tensor.to_dense()")
    is_bfloat16 = tensor.dtype == torch.bfloat16
    array: Array = tensor.view(torch.int16).numpy().view(BFLOAT16) if is_bfloat16 else tensor.numpy()
    return array


def _is_jax(value: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def _check_jax(array: Any, what: str) -> None:
    if isinstance(array, sys.modules["jax"].core.Tracer):
        raise TypeError(f"{what} is being traced by jax.jit or jax.grad; call the kernel outside of it")
    if elsewhere := [device for device in array.devices() if device.platform != "cpu"]:
        raise ValueError(f"{what} lives on {elsewhere[0]}, not in host memory; pass jax.device_get(array)")
