"""`aie.utils`' hosts that load an xclbin, which here is one of the simulator's."""

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from anytile.backend.support import user_line
from anytile.npu._sdk.card import Address, Context
from anytile.npu._sdk.products import DEFAULT_KERNEL, Bundle
from anytile.npu._source import PathLike
from anytile.npu._target import TARGETS
from anytile.npu.iron._host import HOST, get_current_device
from anytile.npu.iron._jit import KernelResult
from anytile.npu.iron._tensor import Tensor
from anytile.npu.iron.device import Device

__all__ = ["DefaultNPURuntime", "NPUKernel", "create_default_argparser", "create_npu_kernel"]


@dataclass(frozen=True)
class NPUKernel:
    xclbin_path: PathLike
    insts_path: PathLike
    device_index: int = 0
    kernel_name: str = DEFAULT_KERNEL
    trace_config: Any = None
    num_host_bos: int | None = None

    def __call__(self, *tensors: Tensor) -> tuple["KernelHandle", KernelResult]:
        return DefaultNPURuntime.load_and_run(self, tensors)


@dataclass(frozen=True)
class KernelHandle:
    context: Context
    kernel: str
    instructions: Bundle


class _Runtime:
    """An xclbin stays loaded, with its state, until its file changes."""

    def __init__(self) -> None:
        self._contexts: dict[Path, Context] = {}

    def device(self) -> Device:
        return get_current_device()

    def load(self, npu_kernel: NPUKernel) -> KernelHandle:
        path, words = Path(npu_kernel.xclbin_path).resolve(), Path(npu_kernel.insts_path)
        kernels = Bundle.kernels(path.read_bytes(), path)
        if (name := next((each for each in kernels if npu_kernel.kernel_name in each), None)) is None:
            raise ValueError(f"{path} has no kernel {npu_kernel.kernel_name}; it has {', '.join(kernels)}")
        if path not in self._contexts or self._contexts[path].kernels != kernels:
            self._contexts[path] = Context(HOST.card_for(TARGETS[kernels[name].model]), kernels)
        return KernelHandle(self._contexts[path], name, Bundle.instructions(words.read_bytes(), words))

    def run(self, kernel_handle: KernelHandle, args: Sequence[Any], trace_config: Any = None) -> KernelResult:
        memories: dict[int, Address] = {}
        for each in args:
            if isinstance(each, Tensor):
                memories[id(each)] = Address(each.data.reshape(-1).view(np.uint8))
            elif not isinstance(each, int | np.integer):
                raise TypeError(f"a kernel takes IRON's tensors and integers, not {each!r}{user_line()}")
        values = [memories[id(each)] if id(each) in memories else int(each) for each in args]
        report = kernel_handle.context.run(kernel_handle.kernel, kernel_handle.instructions, values)
        HOST.reports[kernel_handle.kernel] = report
        return KernelResult.of(report)

    def load_and_run(
        self, npu_kernel: NPUKernel, run_args: Sequence[Any]
    ) -> tuple[KernelHandle, KernelResult]:
        return (handle := self.load(npu_kernel)), self.run(handle, run_args)

    @staticmethod
    def verify_results(io_args: Sequence[Tensor], refs: Mapping[int, Any], verbosity: int = 0) -> int:
        """How many results differ from their references, by the rule of upstream's."""

        def as_compared(array: Any, wanted: Any) -> Any:
            return array.astype(np.float16) if wanted.dtype == bfloat16 else array

        return sum(
            not np.allclose(as_compared(wanted, wanted), as_compared(io_args[position].numpy(), wanted))
            for position, wanted in refs.items()
        )

    def run_test(
        self,
        npu_kernel: NPUKernel,
        io_args: Sequence[Tensor],
        ref: Mapping[int, Any],
        verify: bool = True,
        verbosity: int = 0,
    ) -> int:
        """A status to exit with. `ref` has the expected value for the position of each result."""
        self.load_and_run(npu_kernel, io_args)
        return int(bool(verify) and self.verify_results(io_args, ref) > 0)


DefaultNPURuntime = _Runtime()


def create_npu_kernel(opts: Namespace) -> Namespace:
    opts.npu_kernel = NPUKernel(opts.xclbin, opts.instr, kernel_name=opts.kernel)
    return opts


def create_default_argparser() -> ArgumentParser:
    """What `add_runtime_args` replaced in June 2026."""
    parser = ArgumentParser()
    parser.add_argument("-x", "--xclbin", required=True)
    parser.add_argument("-i", "--instr", default="instr.txt")
    parser.add_argument("-k", "--kernel", default=DEFAULT_KERNEL)
    parser.add_argument("-v", "--verbosity", type=int, default=0)
    parser.add_argument("--verify", type=bool, default=True)
    parser.add_argument("--iters", type=int, default=1)
    parser.add_argument("--warmup", dest="warmup_iters", type=int, default=0)
    parser.add_argument("-t", "--trace-sz", dest="trace_size", type=int, default=0)
    parser.add_argument("--trace-file", default="trace.txt")
    for short, array in (("i1s", "in1"), ("i2s", "in2"), ("os", "out")):
        parser.add_argument(f"-{short}", f"--{array}-size", default=0, help="in bytes")
    return parser
