"""What a vendor package builds a device from. See docs/new-vendor.md."""

from anytile._backend.buffer import HostBuffer
from anytile._backend.device import BaseDevice, TileInfo
from anytile._backend.kernel import BaseKernel
from anytile._backend.launches import Arguments, Launcher
from anytile._backend.plan import Executable, Plan
from anytile._backend.traffic import count_host_bytes
from anytile._ir.block import BlockKernel, Signature
from anytile._ir.primitives import Primitive
from anytile._ir.target import Target
from anytile._jit import compile_library, load_library
from anytile._passes.render import Renderer, c_type
from anytile._registry import DeviceSpec, Vendor
from anytile._trace.tracing import ArraySpec

__all__ = [
    "Arguments",
    "ArraySpec",
    "BaseDevice",
    "BaseKernel",
    "BlockKernel",
    "DeviceSpec",
    "Executable",
    "HostBuffer",
    "Launcher",
    "Plan",
    "Primitive",
    "Renderer",
    "Signature",
    "Target",
    "TileInfo",
    "Vendor",
    "c_type",
    "compile_library",
    "count_host_bytes",
    "load_library",
]


def __getattr__(name: str) -> None:
    if name in ("Extent", "Graph", "Node", "Op", "Span", "expand"):
        raise ImportError(
            f"anytile.backend has no {name}: a device now passes BaseDevice a Target, and its generate takes "
            "a BlockKernel, for a Renderer with its table of operations; see docs/new-vendor.md"
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
