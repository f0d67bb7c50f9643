"""The names of `anytile.backend` itself."""

from anytile._backend.arrays import writable_array
from anytile._backend.buffer import BufferView, HostBuffer
from anytile._backend.device import HOST_MEMORY, BaseDevice, TileInfo
from anytile._backend.kernel import BaseKernel
from anytile._backend.launches import Arguments, Launch, Launcher, Pointer
from anytile._backend.plan import Executable, Plan
from anytile._backend.staging import native_order
from anytile._backend.storage import CardMemory, Storage
from anytile._backend.traced import TracedKernel
from anytile._backend.traffic import count_host_bytes
from anytile._export import host_files
from anytile._ir.block import BlockKernel, Signature
from anytile._ir.primitives import Primitive
from anytile._ir.target import Target
from anytile._jit import compile_library, load_library
from anytile._passes.render import Renderer, c_type
from anytile._registry import DeviceSpec, Vendor
from anytile._trace.tracing import ArraySpec

__all__ = [
    "HOST_MEMORY",
    "Arguments",
    "ArraySpec",
    "BaseDevice",
    "BaseKernel",
    "BlockKernel",
    "BufferView",
    "CardMemory",
    "DeviceSpec",
    "Executable",
    "HostBuffer",
    "Launch",
    "Launcher",
    "Plan",
    "Pointer",
    "Primitive",
    "Renderer",
    "Signature",
    "Storage",
    "Target",
    "TileInfo",
    "TracedKernel",
    "Vendor",
    "c_type",
    "compile_library",
    "count_host_bytes",
    "host_files",
    "load_library",
    "native_order",
    "writable_array",
]
