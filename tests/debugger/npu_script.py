"""Runs two designs twice each, so that each keeps its state while the debugger serves the other."""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import anytile as at
from anytile.npu.iron import ExternalFunction, ObjectFifo, Program, Runtime, Worker
from anytile.npu.iron.device import NPU1

VECTOR = np.ndarray[(16,), np.dtype[bfloat16]]


def design(gain):
    source, result = ObjectFifo(VECTOR, name="source"), ObjectFifo(VECTOR, name="result")
    file = str(Path(__file__).with_name("scale.cc"))
    scale = ExternalFunction("scale", source_file=file, arg_types=[VECTOR, VECTOR, np.int32])

    def core(source, result, scale):
        scale(source.acquire(1), result.acquire(1), gain)
        source.release(1)
        result.release(1)

    def sequence(x, y):
        source.prod().fill(x)
        result.cons().drain(y, wait=True)

    return Program(
        NPU1(), Runtime(sequence, [VECTOR] * 2), [Worker(core, [source.cons(), result.prod(), scale])]
    )


x = (np.arange(16) / 2).astype(bfloat16)
with at.device("npu", timeout=1) as dev:
    kernels = [dev.kernel(design(gain)) for gain in (3, 4)]
    print("results:", *(kernel(x).numpy()[1] for kernel in kernels * 2), flush=True)
    for gain in (0, -1):
        try:
            dev.kernel(design(gain))(x)
        except at.KernelFault as fault:
            print("caught:", fault, flush=True)
    print("again:", dev.kernel(design(2))(x).numpy()[1])
