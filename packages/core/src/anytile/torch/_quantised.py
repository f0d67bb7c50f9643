"""Products with weights of a few bits. A device with no routine for groups of them decodes those first."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from anytile._dtypes import BFLOAT16, FLOAT32
from anytile._trace import routines
from anytile._trace.products import matmul_by_int8


def int8_linear(x: Any, codes: Any, scales: Any = None, zeros: Any = None, *, bias: Any = None) -> Any:
    """`codes` are int8, by output and input, or by output, group and place. The others have one a group."""
    groups = [each.reshape(len(codes), -1) for each in (scales, zeros) if each is not None]
    if "int8_product" in x._trace.target.library and x.size:
        sums: Any = routines.int8_product(x.reshape(-1, x.shape[-1]), codes.reshape(len(codes), -1), *groups)
        sums = sums.reshape(*x.shape[:-1], len(codes))
    elif x._trace.target.widens_int8 and x.dtype == BFLOAT16 and x.ndim > 1 and x.size and not groups:
        sums = matmul_by_int8(x, codes.T)
    else:
        weights = codes if zeros is None else codes.astype(FLOAT32) - zeros
        weights = weights if scales is None else weights.astype(FLOAT32) * scales
        sums = x @ weights.astype(x.dtype).reshape(len(codes), -1).T
    return sums if bias is None else sums + bias


def _int4_linear(x: Any, packed: Any, group_size: int, scales_and_zeros: Any) -> Any:
    """PyTorch packs blocks of outputs, as wide as suits the CPU at hand, with two outputs in a byte.

    In a whole block these lie half of it apart, if the CPU has vectors. Otherwise they are neighbours.
    """
    outputs, (groups, *_) = len(packed), scales_and_zeros.shape
    capability = torch.backends.cpu.get_cpu_capability()
    width = 64 if capability == "AVX512" else 32
    whole, flat, parts = outputs - outputs % width, packed.ravel(), []
    for first, count, size in ((0, whole, width), (whole, outputs - whole, outputs - whole)):
        if not count:
            continue
        are_apart = size == width and capability in ("AVX2", "AVX512")
        codes = flat[first * packed.shape[1] :][: count * packed.shape[1]]
        both = scales_and_zeros[:, first : first + count]
        both = both.reshape(groups, -1, *((2, size // 2) if are_apart else (size // 2, 2)), 2)
        sums = _nibble_product(
            x,
            codes.reshape(count // size, groups * group_size, size // 2),
            *np.moveaxis(both if are_apart else both.swapaxes(2, 3), -1, 0),
        )
        parts.append((sums if are_apart else sums.mT).reshape(len(x), count))
    return np.concatenate(parts, 1)


def _nibble_product(x: Any, codes: Any, scales: Any, zeros: Any) -> Any:
    if "int4_product" in x._trace.target.library:
        return routines.int4_product(x, codes, scales, zeros)
    high = np.floor(codes.astype(FLOAT32) / 16)
    nibbles = (
        np.stack([codes - 16 * high, high], -2).swapaxes(0, 1).reshape(len(scales), -1, *scales.shape[1:])
    )
    weights = ((nibbles - 8) * scales[:, None] + zeros[:, None]).astype(x.dtype)
    return (x @ weights.reshape(x.shape[-1], -1)).reshape(len(x), *scales.shape[1:])


OPERATORS: dict[str, Callable[..., Any]] = {
    "_weight_int4pack_mm_for_cpu": _int4_linear,
    "_weight_int8pack_mm": lambda x, codes, scales: int8_linear(x, codes) * scales,
    int8_linear.__name__: int8_linear,
}
