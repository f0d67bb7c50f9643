"""The simulators, with their checks on, against NumPy's own bf16 operations."""

import functools
from collections.abc import Iterator

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from benchmarks._harness import Case

# The device, the power of two of its elements, and the targets for exp and vecadd.
_SIMULATORS = [
    ("npu", 22, 1.0, 1.0),
    ("npu:npu2", 22, 1.0, 1.0),
    ("tenstorrent", 22, 1.0, 1.0),
    ("tenstorrent:blackhole", 22, 1.0, 1.0),
    ("fpga", 18, 0.01, None),
]


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    for spec, power, exp_target, vecadd_target in _SIMULATORS:
        x, y = random.standard_normal((2, 1 << power), np.float32).astype(bfloat16)
        with at.device(spec) as device:
            work = [("exp", np.exp, [x], exp_target), ("vecadd", np.add, [x, y], vecadd_target)]
            for name, ufunc, arrays, target in work:
                buffers, out = map(device.buffer, arrays), device.empty(x.shape, bfloat16)
                ours = functools.partial(device.kernel(name), *buffers, out=out)
                numpy = functools.partial(ufunc, *arrays, out=np.empty_like(x))
                yield Case(
                    f"{spec} {name} 2^{power}",
                    ours,
                    {"numpy": numpy},
                    target,
                    2.0**-7 if name == "exp" else 0,
                )
