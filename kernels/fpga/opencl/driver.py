"""An FPGA card, as run.py drives it, through PyOpenCL. FPGA_PLATFORM overrides the platform's name.

Each launch is a binary of its own, and loading one empties the card. So arrays wait on the host.
"""

import json
import math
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
        interface = launch.get("interface") or json.loads((folder / "arguments.json").read_bytes())
        types = {name: kind for each in interface["kernels"].values() for name, kind in each.items()}
        if not (binary := folder / interface["binary"]).exists():
            raise FileNotFoundError(f"there is no {binary}; run make first")
        device = find_device(os.environ.get("FPGA_PLATFORM", interface["platform"]))
        context = cl.Context([device])
        program = cl.Program(context, [device], [binary.read_bytes()]).build()

        given: dict[str, Any] = dict(zip(interface["scalars"], scalars, strict=True)) | arguments(
            launch, arrays, types
        )
        memories = {name: given[name] for name, kind in types.items() if "*" in kind}
        values: dict[str, Any] = {
            name: (np.float32 if kind == "float" else np.int64)(given[name])
            for name, kind in types.items()
            if name not in memories
        }
        for name, data in memories.items():
            values[name] = cl.Buffer(context, cl.mem_flags.READ_WRITE, data.size + SPARE_BYTES)

        # Arguments come before any transfer, as XRT learns a buffer's bank from them.
        kernels = [cl.Kernel(program, name) for name in interface["kernels"]]
        for kernel, names in zip(kernels, interface["kernels"].values(), strict=True):
            for position, name in enumerate(names):
                kernel.set_arg(position, values[name])
        queues = [cl.CommandQueue(context) for _ in kernels]  # kernels that channels join run side by side
        for name, data in memories.items():
            cl.enqueue_copy(queues[0], values[name], data)  # a kernel may leave some of a result as it is
        queues[0].finish()
        for queue, kernel in zip(queues, kernels, strict=True):
            cl.enqueue_nd_range_kernel(queue, kernel, (1,), (1,))
            queue.flush()
        for queue in queues:
            queue.finish()
        # Each port has its own copy of its memory, so two that write one must be merged.
        originals = {name: data.copy() for name, data in memories.items() if name.startswith("out")}
        for name, before in originals.items():
            cl.enqueue_copy(queues[0], after := np.empty_like(before), values[name])
            np.copyto(memories[name], after, where=after != before)

    def close(self) -> None:
        pass


def arguments(
    launch: Mapping[str, Any], arrays: Sequence[tuple[Bytes, int]], types: Mapping[str, str]
) -> dict[str, Any]:
    """A number or the bytes of a buffer, for each name that is no scalar's."""
    values: dict[str, Any] = {"first_program": 0, "end_program": math.prod(launch["grid"])}
    values |= {f"grid{axis}": size for axis, size in enumerate(launch["grid"])}
    for number, (array, (memory, offset)) in enumerate(zip(launch["arrays"], arrays, strict=True)):
        dtype = element_type(array["type"])
        if "first_program" in types:
            values[f"in{number}"] = values[f"out{number}"] = memory
            values[f"start{number}"] = offset // dtype.itemsize
        else:
            data = memory[offset:][: array["span"] * dtype.itemsize]
            values[array["name"]] = data if "*" in types[array["name"]] else data.view(dtype)[0]
    return values


def element_type(name: str) -> np.dtype[Any]:
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def find_device(name: str) -> Any:
    for platform in cl.get_platforms():
        if name in platform.name:
            return platform.get_devices(cl.device_type.ACCELERATOR)[0]
    raise OSError(
        f"there is no OpenCL platform named {name}; set the card's runtime up, or set FPGA_PLATFORM"
    )
