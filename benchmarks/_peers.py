"""PyTorch and JAX as peers: on anytile's threads, its very memory, and with `out=` where they take it."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import torch

import anytile as at
from anytile._dtypes import BFLOAT16, Array
from benchmarks._harness import Call

torch.set_num_threads(len(os.sched_getaffinity(0)))  # what anytile and JAX use
torch.set_grad_enabled(False)


def normal(device: at.Device, shape: tuple[int, ...], dtype: Any, seed: int = 0) -> at.Buffer:
    return device.buffer(np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype))


def as_arrays(result: Any) -> list[Array]:
    """A `Case.answer` that also reads PyTorch's bfloat16, which NumPy cannot."""
    if isinstance(result, torch.Tensor) and result.dtype == torch.bfloat16:
        return [result.view(torch.int16).numpy().view(BFLOAT16)]
    return [np.asarray(result)]


def torch_eager(function: Callable[..., Any], inputs: Sequence[at.Buffer], out: at.Buffer | None) -> Call:
    options = {} if out is None else {"out": torch.from_dlpack(out)}
    return functools.partial(function, *map(torch.from_dlpack, inputs), **options)


def torch_compiled(function: Callable[..., Any], inputs: Sequence[at.Buffer], out: at.Buffer) -> Call:
    """Compiled for these very shapes. The copy is fused away, so the kernel writes straight to `out`."""

    def into(result: Any, *arguments: Any) -> Any:
        return result.copy_(function(*arguments))

    torch.compiler.reset()  # past a few variants of one function, it would quietly run them eagerly
    compiled = torch.compile(into, dynamic=False, fullgraph=True)
    return functools.partial(compiled, *map(torch.from_dlpack, (out, *inputs)))


def jax_jitted(function: Callable[..., Any], inputs: Sequence[at.Buffer]) -> Call:
    jitted, arrays = jax.jit(function), [jax.device_put(np.asarray(buffer)) for buffer in inputs]
    return lambda: jitted(*arrays).block_until_ready()
