import numpy as np
import pytest

from anytile.npu import iron
from anytile.npu.iron import ObjectFifo, Program, Runtime, Worker
from anytile.npu.iron.device import NPU1


@pytest.fixture(autouse=True)
def installed(npu):
    """Every design runs on the one device of the session."""
    iron.install(npu)


def _array(*shape, dtype=np.int32):
    return np.ndarray[shape, np.dtype[dtype]]


@pytest.fixture
def array():
    return _array


@pytest.fixture
def stream():
    """Makes the Program that fills some FIFOs and drains others, each with `count` objects."""

    def program(inputs, outputs, workers=(), count=1, device=NPU1):
        def sequence(*arrays):
            for fifo, host in zip(inputs, arrays, strict=False):
                fifo.prod().fill(host)
            for fifo, host in zip(outputs, arrays[len(inputs) :], strict=True):
                fifo.cons().drain(host, wait=True)

        counts = count if isinstance(count, list) else [count] * (len(inputs) + len(outputs))
        ends = zip((*inputs, *outputs), counts, strict=True)
        types = [_array(n * int(np.prod(fifo.shape)), dtype=fifo.dtype) for fifo, n in ends]
        return Program(device(), Runtime(sequence, types), workers)

    return program


@pytest.fixture
def one_core(stream):
    """Makes the Program whose core calls `body(x, y, *extra)` on an input and an output object."""

    def program(body, *extra, source=None, result=None, count=1):
        fifos = ObjectFifo(source or _array(8), name="x"), ObjectFifo(result or source or _array(8), name="y")

        def core(x, y, *extra):
            body(x.acquire(1), y.acquire(1), *extra)
            x.release(1)
            y.release(1)

        return stream(fifos[:1], fifos[1:], [Worker(core, [fifos[0].cons(), fifos[1].prod(), *extra])], count)

    return program
