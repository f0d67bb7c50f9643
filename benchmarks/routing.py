"""The clock of each traced kernel of the other topics, as nextpnr measures it on an ECP5 of speed grade 6."""

import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile._dtypes import Array
from anytile.fpga import FpgaDevice
from benchmarks._harness import Case

_TARGET_MHZ = 125
_ROWS, _ROW = np.ones((4, 4096), bfloat16), np.ones(4096, bfloat16)

# Each goes on the smallest part that holds it.
_KERNELS: list[tuple[str, Callable[..., Any], list[Array], str]] = [
    ("float32 exp", np.exp, [_ROWS.astype(np.float32)], "25k"),
    ("matmul", np.matmul, [_ROWS, _ROWS.T], "25k"),
    ("softmax", ops.softmax, [_ROWS], "25k"),
    ("swiglu", ops.swiglu, [_ROWS, _ROWS], "25k"),
    ("tanh", np.tanh, [_ROWS], "45k"),
    ("rms_norm", ops.rms_norm, [_ROWS, _ROW], "45k"),
    ("gelu", ops.gelu, [_ROWS], "45k"),
    ("layer_norm", ops.layer_norm, [_ROWS, _ROW, _ROW], "85k"),
]


def cases() -> list[Case]:
    """Nothing here is timed, so this prints lines of its own and has no cases. Each takes minutes."""
    all_met = True
    for name, function, inputs, part in _KERNELS:
        with at.device(f"fpga:ecp5-{part}") as device, tempfile.TemporaryDirectory() as folder:
            assert isinstance(device, FpgaDevice)
            result = device.kernel(function).synthesize(*inputs, folder=folder)
        all_met &= (is_met := result.fmax_mhz >= _TARGET_MHZ)
        figures = str(result).removesuffix(f": {result.bitstream}")
        print(
            f"{name} on the {part}: {figures}; {'met' if is_met else 'MISSED'}: {_TARGET_MHZ} MHz", flush=True
        )
    if not all_met:
        raise SystemExit(1)
    return []
