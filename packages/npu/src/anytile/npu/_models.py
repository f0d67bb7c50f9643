"""The entry point: every AIE device, and what each of its runtimes needs."""

from anytile.backend import Vendor
from anytile.backend.build import missing_compiler
from anytile.backend.support import missing_extra
from anytile.npu._target import TARGETS


def _obstacle(model: str, runtime: str) -> str | None:
    if (obstacle := missing_extra("npu", "xdsl") or missing_compiler()) or runtime == "sim":
        return obstacle
    from anytile.npu._vendor.card import unavailable_reason

    return unavailable_reason()


VENDOR = Vendor(
    device="anytile.npu._device:NpuDevice",
    models={name: ("sim", "vendor") if target.is_npu else ("sim",) for name, target in TARGETS.items()},
    obstacle=_obstacle,
    sdk="anytile.npu._sdk:environment",
)

SDK_SETTINGS = "ANYTILE_NPU_SDK"
"""The variable that tells the stand-ins of `anytile sdk` which device is the card."""
