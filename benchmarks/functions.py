"""Whole functions on the CPU, against PyTorch (eager and compiled, bf16 and float32), JAX and OpenCV."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import torch
from ml_dtypes import bfloat16
from torch.nn import functional

import anytile as at
from anytile import ops
from benchmarks._harness import Call, Case
from benchmarks._peers import as_arrays

Function = Callable[..., Any]

_RESNET = [(64, 56), (128, 28), (256, 14), (512, 7)]  # channels, and the image's side
_TOKENS, _WIDTH, _HEADS = 128, 384, 12


def normal(*shapes: tuple[int, ...]) -> list[Any]:
    """The first is an input, and the rest are weights, which keep its size."""
    random = np.random.default_rng(0)
    scales = [1, *(math.prod(shape[1:]) ** -0.5 for shape in shapes[1:])]
    return [
        (random.standard_normal(shape) * s).astype(bfloat16) for shape, s in zip(shapes, scales, strict=True)
    ]


def peers(in_torch: Function, in_jax: Function, inputs: Sequence[Any]) -> dict[str, Call]:
    found: dict[str, Call] = {}
    torch.compiler.reset()
    is_float = inputs[0].dtype == bfloat16
    for name in ("float32", "bfloat16") if is_float else (inputs[0].dtype.name,):
        tensors = [torch.from_numpy(x.astype(np.float32)).to(getattr(torch, name)) for x in inputs]
        found[f"torch {name}"] = functools.partial(in_torch, *tensors)
        found[f"torch.compile {name}"] = functools.partial(torch.compile(in_torch, dynamic=False), *tensors)
        jitted = functools.partial(jax.jit(in_jax), *(jnp.asarray(x, name) for x in inputs))
        found[f"jax {name}"] = functools.partial(lambda call: call().block_until_ready(), jitted)
    return found


def layer(attend: Function, norm: Function, gelu: Function, x: Any, *weights: Any) -> Any:
    """One of MiniLM's, in any of the three libraries."""
    (*projections, out, up, down), (*biases, out_bias, up_bias, down_bias, gain, shift) = (
        weights[:6],
        weights[6:],
    )
    q, k, v = (
        (x @ weight.T + bias).reshape(1, _TOKENS, _HEADS, -1).swapaxes(1, 2)
        for weight, bias in zip(projections, biases, strict=True)
    )
    x = norm(x + attend(q, k, v).swapaxes(1, 2).reshape(x.shape) @ out.T + out_bias, gain, shift)
    return norm(x + gelu(x @ up.T + up_bias) @ down.T + down_bias, gain, shift)


def jax_attention(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    turned = (x.swapaxes(1, 2) for x in (q, k, v))
    return jax.nn.dot_product_attention(*turned, is_causal=causal).swapaxes(1, 2)


def blur(cast: Function, x: Any) -> Any:
    """A 5 x 5 Gaussian, of the pixels that have all their neighbours."""

    def along_rows(x: Any) -> Any:
        return x[:-4] + x[4:] + (x[1:-3] + x[3:-1]) * 4 + x[2:-2] * 6

    return cast((along_rows(along_rows(cast(x, "int32")).T).T + 128) >> 8, "uint8")


def sobel(cast: Function, x: Any) -> Any:
    x = cast(x, "int16")
    return x[:-2, 2:] - x[:-2, :-2] + (x[1:-1, 2:] - x[1:-1, :-2]) * 2 + x[2:, 2:] - x[2:, :-2]


def cases() -> Iterator[Case]:
    with at.device("cpu") as device:

        def case(
            name: str, functions: Sequence[Function], inputs: Sequence[Any], target: float, **more: Call
        ) -> Case:
            kernel, buffers = device.kernel(functions[0]), [*map(device.buffer, inputs)]
            ours = functools.partial(kernel, *buffers, out=kernel(*buffers))
            tolerance = 2.0**-3 if inputs[0].dtype == bfloat16 else 0  # the bf16 peers round after every step
            return Case(
                name, ours, peers(functions[1], functions[2], inputs) | more, target, tolerance, as_arrays
            )

        attention = (
            functools.partial(ops.attention, causal=True),
            functools.partial(functional.scaled_dot_product_attention, is_causal=True),
            functools.partial(jax_attention, causal=True),
        )
        yield case("causal attention 8 x 1024 x 64", attention, [*normal((3, 1, 8, 1024, 64))[0]], 1.5)

        convolution = (
            functools.partial(ops.conv2d, padding=1),
            functools.partial(functional.conv2d, padding=1),
            functools.partial(jax.lax.conv, window_strides=(1, 1), padding="SAME"),
        )
        for channels, side in _RESNET:
            inputs = normal((1, channels, side, side), (channels, channels, 3, 3))
            yield case(f"conv2d {channels} x {side} x {side}", convolution, inputs, 1.0)

        image = np.random.default_rng(0).integers(0, 256, (1080, 1920), np.uint8)
        casts: list[Function] = [np.astype, lambda x, name: x.to(getattr(torch, name)), jnp.astype]
        blurred, slopes = np.empty_like(image), np.empty(image.shape, np.int16)
        filters: dict[Function, Call] = {
            blur: lambda: cv2.GaussianBlur(image, (5, 5), 0, blurred)[2:-2, 2:-2],
            sobel: lambda: cv2.Sobel(image, cv2.CV_16S, 1, 0, slopes)[1:-1, 1:-1],
        }
        for function, opencv in filters.items():
            functions = [functools.partial(function, cast) for cast in casts]
            yield case(f"{function.__name__} 1080p uint8", functions, [image], 1.0, opencv=opencv)

        parts: list[tuple[Function, ...]] = [
            (ops.attention, ops.layer_norm, ops.gelu),
            (
                functional.scaled_dot_product_attention,
                lambda x, *affine: functional.layer_norm(x, [_WIDTH], *affine),
                functional.gelu,
            ),
            (
                jax_attention,
                lambda x, gain, shift: jax.nn.standardize(x) * gain + shift,
                functools.partial(jax.nn.gelu, approximate=False),
            ),
        ]
        matrices = [*[(_WIDTH, _WIDTH)] * 4, (4 * _WIDTH, _WIDTH), (_WIDTH, 4 * _WIDTH)]
        inputs = normal(
            (_TOKENS, _WIDTH), *matrices, *(shape[:1] for shape in matrices), (_WIDTH,), (_WIDTH,)
        )
        yield case(
            f"MiniLM layer, {_TOKENS} tokens",
            [functools.partial(layer, *each) for each in parts],
            inputs,
            1.5,
        )
