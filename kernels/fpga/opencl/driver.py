"""An FPGA card, as run.py drives it, through PyOpenCL. FPGA_PLATFORM overrides the platform's name.

Each launch is a binary of its own, and loading one empties the card. So arrays wait on the host.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]

SPARE_BYTES = 64  # a kernel moves whole words


class Driver:
    def allocate(self, nbytes: int) -> Bytes:
        return np.zeros(nbytes, np.uint8)

    def write(self, handle: Bytes, data: Bytes) -> None:
        handle[:] = data

    def read(self, handle: Bytes, into: Bytes) -> None:
        into[:] = handle

    def launch(
        self,
        folder: Path,
        launch: Mapping[str, Any],
        arrays: Sequence[tuple[Bytes, int]],
        scalars: Sequence[float],
    ) -> None:
        if not (binary := folder / launch["binary"]).exists():
            raise FileNotFoundError(f"there is no {binary}; run make first")
        device = find_device(os.environ.get("FPGA_PLATFORM", launch["platform"]))
        context = cl.Context([device])
        program = cl.Program(context, [device], [binary.read_bytes()]).build()

        values: dict[str, Any] = {name: np.uint64(size) for name, size in launch["sizes"].items()}
        values |= {each["name"]: np.float32(x) for each, x in zip(launch["scalars"], scalars, strict=True)}
        inputs: list[tuple[Any, Bytes]] = []
        results: list[tuple[Any, Bytes]] = []
        for array, (memory, offset) in zip(launch["arrays"], arrays, strict=True):
            dtype = np.dtype(ml_dtypes.bfloat16 if array["type"] == "bfloat16" else array["type"])
            data = memory[offset:][: array["span"] * dtype.itemsize]
            if array["name"] in launch["by_value"]:
                values[array["name"]] = np.float32(data.view(dtype)[0])
                continue
            values[array["name"]] = buffer = cl.Buffer(
                context, cl.mem_flags.READ_WRITE, data.size + SPARE_BYTES
            )
            (results if array["is_written"] else inputs).append((buffer, data))

        # Arguments come before any transfer, as XRT learns a buffer's bank from them.
        kernels = [cl.Kernel(program, name) for name in launch["kernels"]]
        for kernel, names in zip(kernels, launch["kernels"].values(), strict=True):
            for position, name in enumerate(names):
                kernel.set_arg(position, values[name])
        queues = [cl.CommandQueue(context) for _ in kernels]  # kernels that channels join run side by side
        for buffer, data in inputs:
            cl.enqueue_copy(queues[0], buffer, data)
        queues[0].finish()
        for queue, kernel in zip(queues, kernels, strict=True):
            cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
            queue.flush()
        for queue in queues:
            queue.finish()
        for buffer, data in results:
            cl.enqueue_copy(queues[0], data, buffer)

    def close(self) -> None:
        pass


def find_device(name: str) -> Any:
    for platform in cl.get_platforms():
        if name in platform.name:
            return platform.get_devices(cl.device_type.ACCELERATOR)[0]
    raise OSError(
        f"there is no OpenCL platform named {name}; set the card's runtime up, or set FPGA_PLATFORM"
    )
