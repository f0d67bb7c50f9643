"""`aie.utils.xrt`, which hosts used until the end of 2025."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from anytile.npu._sdk import pyxrt
from anytile.npu._sdk.products import DEFAULT_KERNEL, instruction_words
from anytile.npu._source import PathLike
from anytile.npu.iron._arguments import refuse
from anytile.npu.iron._tensor import Tensor, zeros
from anytile.npu.iron._utils.host import DefaultNPURuntime, NPUKernel

__all__ = ["execute", "init_xrt_load_kernel", "read_insts", "setup_aie", "setup_and_run_aie"]


class Application:
    """A loaded design, with a tensor for each of its inputs, and then one for its result."""

    def __init__(self, kernel: NPUKernel, tensors: list[Tensor]) -> None:
        self._handle, self.tensors = DefaultNPURuntime.load(kernel), tensors

    def run(self) -> None:
        DefaultNPURuntime.run(self._handle, self.tensors)


def read_insts(insts_path: PathLike) -> NDArray[np.uint32]:
    return np.frombuffer(instruction_words(Path(insts_path).read_bytes()), np.uint32)


def init_xrt_load_kernel(opts: Namespace) -> tuple[pyxrt.device, pyxrt.kernel]:
    card, xclbin = pyxrt.device(0), pyxrt.xclbin(opts.xclbin)
    card.register_xclbin(xclbin)
    names = (each.get_name() for each in xclbin.get_kernels())
    name = next((each for each in names if opts.kernel in each), opts.kernel)
    return card, pyxrt.kernel(pyxrt.hw_context(card, xclbin.get_uuid()), name)


def setup_aie(
    xclbin_path: PathLike,
    insts_path: PathLike,
    in_0_shape: Any,
    in_0_dtype: DTypeLike | None,
    in_1_shape: Any,
    in_1_dtype: DTypeLike | None,
    out_buf_shape: Any,
    out_buf_dtype: DTypeLike,
    enable_trace: bool = False,
    kernel_name: str = DEFAULT_KERNEL,
    trace_size: int = 0,
    verbosity: int = 0,
    trace_after_output: bool = False,
) -> Application:
    if enable_trace:
        refuse("a hardware trace", "use `anytile sdk npu --profile`")
    arrays = (in_0_shape, in_0_dtype), (in_1_shape, in_1_dtype), (out_buf_shape, out_buf_dtype)
    tensors = [zeros(shape, dtype=dtype) for shape, dtype in arrays if shape and dtype is not None]
    return Application(NPUKernel(xclbin_path, insts_path, kernel_name=kernel_name), tensors)


def execute(
    app: Application, input_one: Any = None, input_two: Any = None, *tracing: object, **more: object
) -> NDArray[Any]:
    *inputs, result = app.tensors
    for tensor, array in zip(inputs, (input_one, input_two), strict=False):
        if array is not None:  # its bytes count, and not its type
            given = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            tensor.data.reshape(-1).view(np.uint8)[: given.size] = given
    app.run()
    return result.numpy().copy()


def setup_and_run_aie(
    in1_dtype: DTypeLike,
    in2_dtype: DTypeLike | None,
    out_dtype: DTypeLike,
    in1_data: Any,
    in2_data: Any,
    out_data: Any,
    in1_volume: int,
    in2_volume: int | None,
    out_volume: int,
    ref: Any,
    opts: Namespace,
    **tracing: object,
) -> int:
    """A status to exit with."""
    sizes = in1_volume, in1_dtype, in2_volume, in2_dtype, out_volume, out_dtype
    result = execute(setup_aie(opts.xclbin, opts.instr, *sizes, opts.trace_size > 0), in1_data, in2_data)
    wrong = int(np.count_nonzero(result != ref)) if opts.verify else 0
    print(f"\nError count: {wrong}\n\nFailed.\n" if wrong else "\nPASS!\n")
    return int(wrong > 0)
