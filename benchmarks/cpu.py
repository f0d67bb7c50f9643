"""Elementwise kernels and row reductions on the CPU, against NumPy, PyTorch and JAX."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from ml_dtypes import bfloat16
from torch.nn import functional

import anytile as at
from anytile import ops
from benchmarks._harness import Case
from benchmarks._peers import as_arrays, jax_jitted, normal, torch_compiled, torch_eager

Function = Callable[..., Any]

_ROWS, _COLUMNS = 1024, 4096
_BF16_TOLERANCE = 2.0**-6  # the peers round to bf16 after each step


@dataclass(frozen=True)
class Work:
    """One computation, as each library writes it."""

    anytile: str | Function
    numpy: Function | None
    """It takes `out=`. None where NumPy has no such function, or would sum in bfloat16."""
    torch: Function
    jax: Function
    torch_takes_out: bool = True


def numpy_swiglu(gate: Any, up: Any, out: Any) -> Any:
    return np.multiply(gate / (1 + np.exp(-gate)), up, out=out)


def torch_swiglu(gate: Any, up: Any, out: Any = None) -> Any:
    return torch.mul(functional.silu(gate), up, out=out)


def jax_rms_norm(x: Any, weight: Any) -> Any:
    wide = x.astype(jnp.float32)
    return (wide * jax.lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-6) * weight).astype(x.dtype)


def jax_layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return (jax.nn.standardize(x.astype(jnp.float32), epsilon=1e-5) * weight + bias).astype(x.dtype)


EXP = Work("exp", np.exp, torch.exp, jnp.exp)
VECADD = Work("vecadd", np.add, torch.add, jnp.add)
TANH = Work(np.tanh, np.tanh, torch.tanh, jnp.tanh)
GELU = Work(ops.gelu, None, functional.gelu, functools.partial(jax.nn.gelu, approximate=False))
SWIGLU = Work(ops.swiglu, numpy_swiglu, torch_swiglu, lambda gate, up: jax.nn.silu(gate) * up)
SOFTMAX = Work(ops.softmax, None, functools.partial(torch.softmax, dim=-1), jax.nn.softmax)
RMS_NORM = Work(
    ops.rms_norm,
    None,
    lambda x, w: functional.rms_norm(x, w.shape, w, 1e-6),
    jax_rms_norm,
    torch_takes_out=False,
)
LAYER_NORM = Work(
    ops.layer_norm,
    None,
    lambda x, w, b: functional.layer_norm(x, w.shape, w, b),
    jax_layer_norm,
    torch_takes_out=False,
)


def cases() -> Iterator[Case]:
    with at.device("cpu") as device:
        yield from small_calls(device)
        for power in (16, 20, 25):
            x, y = (normal(device, (1 << power,), bfloat16, seed) for seed in range(2))
            yield case(f"exp 2^{power}", EXP, [x], 3.0 if power == 20 else 1.5)
            yield case(f"vecadd 2^{power}", VECADD, [x, y], 1.0 if power == 25 else 1.3)
            yield case(f"swiglu 2^{power}", SWIGLU, [x, y], 2.5 if power == 20 else 1.8)
            yield case(f"gelu 2^{power}", GELU, [x], 1.5)
            yield case(f"tanh 2^{power}", TANH, [x], 1.5)
            if power == 20:
                anywhere = any_bit_patterns(device, 1 << power)
                yield case(f"gelu 2^{power}, any bits", GELU, [anywhere], 1.0)
                yield case(f"tanh 2^{power}, any bits", TANH, [anywhere], 1.0)
            yield case(f"float32 exp 2^{power}", EXP, [normal(device, x.shape, np.float32)], 1.0)

        x = normal(device, (_ROWS, _COLUMNS), bfloat16)
        weight, bias = (normal(device, (_COLUMNS,), bfloat16, seed) for seed in (1, 2))
        yield case(f"softmax {_ROWS} x {_COLUMNS}", SOFTMAX, [x], 2.5)
        yield case(f"rms_norm {_ROWS} x {_COLUMNS}", RMS_NORM, [x, weight], 1.5)
        yield case(f"layer_norm {_ROWS} x {_COLUMNS}", LAYER_NORM, [x, weight, bias], 1.5)


def any_bit_patterns(device: at.Device, size: int) -> at.Buffer:
    """Reaches all of a kernel's table, but for magnitudes from 2^127, on which PyTorch's gelu overflows."""
    random = np.random.default_rng(0)
    magnitudes, signs = random.integers(0x7F00, size=size), random.integers(2, size=size)
    return device.buffer((signs << 15 | magnitudes).astype(np.uint16).view(bfloat16))


def small_calls(device: at.Device) -> Iterator[Case]:
    add = device.kernel("vecadd")
    x, y, z = (normal(device, (16,), bfloat16, seed) for seed in range(3))
    for name, out in (("vecadd 16", z), ("vecadd 16, allocating", None)):
        ours, peers = functools.partial(add, x, y, out=out), {"torch": torch_eager(torch.add, [x, y], out)}
        yield Case(name, ours, peers, 0.5, answer=as_arrays, out=np.asarray(z))


def case(name: str, work: Work, inputs: Sequence[at.Buffer], target: float) -> Case:
    device = inputs[0].device
    out = device.empty(inputs[0].shape, inputs[0].dtype)
    peers = {
        "torch": torch_eager(work.torch, inputs, out if work.torch_takes_out else None),
        "torch.compile": torch_compiled(work.torch, inputs, out),
        "jax": jax_jitted(work.jax, inputs),
    }
    if work.numpy:
        peers["numpy"] = functools.partial(work.numpy, *map(np.asarray, inputs), out=np.asarray(out))
    ours = functools.partial(device.kernel(work.anytile), *inputs, out=out)
    tolerance = _BF16_TOLERANCE if out.dtype == bfloat16 else 1e-6
    return Case(name, ours, peers, target, tolerance, as_arrays, np.asarray(out))
