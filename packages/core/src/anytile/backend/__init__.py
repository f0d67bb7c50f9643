"""What a vendor package builds a device from. See docs/new-vendor.md.

Its names are imported on first use: listing devices and starting a worker need only the light submodules.
"""

import importlib
from typing import TYPE_CHECKING, Any

from anytile._registry import Vendor as Vendor

if TYPE_CHECKING:
    from anytile.backend._device import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name in ("Extent", "Graph", "Node", "Op", "Span", "expand"):
            raise ImportError(
                f"anytile.backend has no {name}: a device now passes BaseDevice a Target, and its generate "
                "takes a BlockKernel, for a Renderer with its table of operations; see docs/new-vendor.md"
            )
        names = importlib.import_module(f"{__name__}._device")
        if name != "__all__" and name not in names.__all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(names, name)
