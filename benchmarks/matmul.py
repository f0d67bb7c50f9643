"""bf16 matrix products on the CPU, against NumPy's float32 BLAS and PyTorch's bf16."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
from ml_dtypes import bfloat16

import anytile as at
from benchmarks._harness import Call, Case
from benchmarks._peers import as_arrays, normal, torch_eager

# Rows, inner size, columns, whether the right operand is stored transposed, and the target.
_PRODUCTS = [
    (1024, 1024, 1024, False, 1.1),
    (1024, 1024, 1024, True, None),
    (1, 4096, 4096, False, 1.5),
    (1, 4096, 4096, True, None),
    (32, 384, 1536, True, None),
]


def cases() -> Iterator[Case]:
    with at.device("cpu") as device:
        for rows, inner, columns, transposed, target in _PRODUCTS:
            left = normal(device, (rows, inner), bfloat16)
            right = normal(device, (columns, inner) if transposed else (inner, columns), bfloat16, seed=1)
            out = device.empty((rows, columns), bfloat16)
            kernel = device.kernel((lambda a, b: a @ b.T) if transposed else np.matmul)
            ours = functools.partial(kernel, left, right, out=out)

            a, b = (np.asarray(operand).astype(np.float32) for operand in (left, right))
            wide = np.empty(out.shape, np.float32)
            peers: dict[str, Call] = {
                "numpy float32": functools.partial(np.matmul, a, b.T if transposed else b, out=wide),
                "torch bf16": torch_eager(
                    torch.nn.functional.linear if transposed else torch.mm, [left, right], out
                ),
            }
            name = f"{rows} x {inner} @ {inner} x {columns}{', transposed' if transposed else ''}"
            yield Case(name, ours, peers, target, 2.0**-7, as_arrays, np.asarray(out))
