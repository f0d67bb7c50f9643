"""The entry point: every AIE device, and what each of its runtimes needs."""

from anytile._jit import missing_compiler
from anytile._registry import Vendor, missing_extra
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
)
