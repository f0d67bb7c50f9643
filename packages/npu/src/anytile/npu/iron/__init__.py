"""AMD's IRON API, built on anytile. `install` makes `import aie.iron` give this package."""

from typing import Any

from anytile.npu.iron import algorithms, controlflow, device, kernels, placers, taplib
from anytile.npu.iron._arguments import Unsupported, ceildiv
from anytile.npu.iron._host import get_current_device, set_current_device
from anytile.npu.iron._install import install
from anytile.npu.iron._jit import (
    CallableDesign,
    CompilableDesign,
    CompileTime,
    DispatchTime,
    In,
    InOut,
    Out,
    compile_context,
    compileconfig,
    get_compile_arg,
    jit,
)
from anytile.npu.iron._tensor import Tensor, arange, full, ones, rand, randint, tensor, zeros, zeros_like
from anytile.npu.iron.buffer import Buffer, GlobalBuffer, LocalBuffer
from anytile.npu.iron.dataflow import ObjectFifo, PadDims, StreamDims
from anytile.npu.iron.dtype import dtype_to_str, str_to_dtype
from anytile.npu.iron.flows import (
    Acquire,
    Bd,
    BdIteration,
    CascadeFlow,
    DmaChannel,
    Flow,
    PacketDest,
    PacketFlow,
    Release,
    TileDma,
)
from anytile.npu.iron.kernel import ExternalFunction, Kernel
from anytile.npu.iron.lock import Lock
from anytile.npu.iron.program import Program
from anytile.npu.iron.runtime import Runtime, RuntimeData, Task, TaskGroup
from anytile.npu.iron.scratchpad_parameter import ScratchpadParameter, sync_parameters
from anytile.npu.iron.worker import Worker, WorkerRuntimeBarrier

__all__ = [
    "Acquire",
    "Bd",
    "BdIteration",
    "Buffer",
    "CallableDesign",
    "CascadeFlow",
    "CompilableDesign",
    "CompileTime",
    "DispatchTime",
    "DmaChannel",
    "ExternalFunction",
    "Flow",
    "GlobalBuffer",
    "In",
    "InOut",
    "Kernel",
    "LocalBuffer",
    "Lock",
    "ObjectFifo",
    "Out",
    "PacketDest",
    "PacketFlow",
    "PadDims",
    "Program",
    "Release",
    "Runtime",
    "RuntimeData",
    "ScratchpadParameter",
    "StreamDims",
    "Task",
    "TaskGroup",
    "Tensor",
    "TileDma",
    "Worker",
    "WorkerRuntimeBarrier",
    "algorithms",
    "arange",
    "ceildiv",
    "compile_context",
    "compileconfig",
    "controlflow",
    "device",
    "dtype_to_str",
    "full",
    "get_compile_arg",
    "get_current_device",
    "install",
    "jit",
    "kernels",
    "ones",
    "placers",
    "rand",
    "randint",
    "set_current_device",
    "str_to_dtype",
    "sync_parameters",
    "taplib",
    "tensor",
    "zeros",
    "zeros_like",
]

_OTHER_NAMES = {
    "Compile": CompileTime,
    "detect_npu_device": get_current_device,
    "ensure_current_device": get_current_device,
}
_UNSUPPORTED = "set_tensor_class"


def __getattr__(name: str) -> Any:
    if name in _OTHER_NAMES:
        return _OTHER_NAMES[name]
    if name != _UNSUPPORTED:
        raise AttributeError(f"aie.iron.{name} is not supported; docs/iron.md lists what is")
    return Unsupported(f"aie.iron.{name}")
