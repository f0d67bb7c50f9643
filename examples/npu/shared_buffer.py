"""Two neighbouring cores hand rows over in one buffer, with two locks in place of a FIFO.

The first squares each row, and the second takes the differences of neighbouring squares.
"""

from typing import Any

import numpy as np

from anytile.npu import iron
from anytile.npu.iron import Buffer, ExternalFunction, In, Lock, ObjectFifo, Out, Program, Runtime, Worker
from anytile.npu.iron.dataflow import ObjectFifoHandle
from anytile.npu.iron.device import Tile

ROWS, WIDTH = 6, 33

KERNELS = """
#include <stdint.h>

extern "C" void square(const int32_t* x, int32_t* y, int32_t count) {
  for (int32_t i = 0; i < count; ++i) y[i] = x[i] * x[i];
}

extern "C" void difference(const int32_t* x, int32_t* y, int32_t count) {
  for (int32_t i = 0; i < count; ++i) y[i] = x[i + 1] - x[i];
}
"""


def array(*shape: int) -> Any:
    return np.ndarray[shape, np.dtype[np.int32]]  # type: ignore[valid-type]


@iron.jit
def shared_buffer(x: In, y: Out) -> object:
    row, steps = array(WIDTH), array(WIDTH - 1)
    rows_in, rows_out = ObjectFifo(row, name="rows"), ObjectFifo(steps, name="steps")
    lower, upper = Tile(0, 2), Tile(0, 3)
    squares = Buffer(row, name="squares", tile=lower)
    free, filled = Lock(lower, init=1, name="free"), Lock(lower, name="filled")

    square = ExternalFunction("square", source_string=KERNELS, arg_types=[row, row, np.int32])
    difference = square.sibling("difference", [row, steps, np.int32])

    def produce(source: ObjectFifoHandle) -> None:
        free.acquire()
        square(source.acquire(1), squares, WIDTH)
        filled.release()
        source.release(1)

    def consume(result: ObjectFifoHandle) -> None:
        filled.acquire()
        difference(squares, result.acquire(1), WIDTH - 1)
        free.release()
        result.release(1)

    def sequence(x: iron.RuntimeData, y: iron.RuntimeData) -> None:
        rows_in.prod().fill(x)
        rows_out.cons().drain(y, wait=True)

    workers = [Worker(produce, [rows_in.cons()], lower), Worker(consume, [rows_out.prod()], upper)]
    runtime = Runtime(sequence, [array(ROWS, WIDTH), array(ROWS, WIDTH - 1)])
    return Program(iron.get_current_device(), runtime, workers).resolve_program()


if __name__ == "__main__":
    x = iron.randint(-1000, 1000, (ROWS, WIDTH), dtype=np.int32)
    y = iron.zeros(ROWS, WIDTH - 1, dtype=np.int32)
    shared_buffer(x, y)
    np.testing.assert_array_equal(y.numpy(), np.diff(x.numpy() ** 2))
    print("each difference matches NumPy")
