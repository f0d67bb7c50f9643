"""The entry point of the CPU device, and what Linux says about the cores."""

import functools
import math
from collections.abc import Sequence
from pathlib import Path

from anytile._backend.device import TileInfo
from anytile._jit import missing_compiler
from anytile._protocols import TileKind
from anytile._registry import Vendor

VENDOR = Vendor(
    device="anytile.cpu._device:CpuDevice",
    models={"": ("native",)},
    obstacle=lambda model, runtime: missing_compiler(),
    timeout=math.inf,  # generated kernels cannot hang
)

_ASSUMED_CACHE_BYTES = 512 << 10


def tiles(cores: Sequence[int]) -> list[TileInfo]:
    """A core's memory is its second-level cache."""
    return [TileInfo(col, 0, TileKind.COMPUTE, _cache_bytes(core)) for col, core in enumerate(cores)]


@functools.cache
def _cache_bytes(core: int) -> int:
    try:
        size = Path(f"/sys/devices/system/cpu/cpu{core}/cache/index2/size").read_text()
        return int(size.strip().removesuffix("K")) << 10 or _ASSUMED_CACHE_BYTES
    except (OSError, ValueError):  # sandboxes, and many ARM boards, do not describe their caches
        return _ASSUMED_CACHE_BYTES
