"""AMD NPUs: the device, and the C++ sources of a design. `anytile.npu.iron` builds designs."""

from typing import TYPE_CHECKING

from anytile.backend.support import lazy_exports
from anytile.npu._source import Source

if TYPE_CHECKING:
    from anytile.npu._device import NpuDevice

__all__ = ["NpuDevice", "Source"]

__getattr__ = lazy_exports(__name__, NpuDevice="_device")
