"""Which device a script builds for, and which one runs its `iron.jit` designs."""

import atexit
from dataclasses import dataclass, field

import anytile
from anytile import Report
from anytile.npu._device import NpuDevice
from anytile.npu._target import TARGETS, Target
from anytile.npu.iron.device import Device, from_name


@dataclass
class _Host:
    card: NpuDevice | None = None
    """The one that the user chose. Without it, each design gets a whole device of its generation."""
    default: str | None = None
    runtime: str | None = None
    """These two come from the command line, and outlast a script's own `install()`."""
    current: Device | None = None
    opened: dict[str, NpuDevice] = field(default_factory=dict)
    reports: dict[str, Report] = field(default_factory=dict)
    """Of the last launch of each design."""

    def choose(self, device: NpuDevice | Device | str | None) -> None:
        chosen = self.default if device is None or isinstance(device, Device) else device
        self.card = self._open(chosen) if isinstance(chosen, str) else chosen
        self.current = device if isinstance(device, Device) else None

    def _open(self, spec: str) -> NpuDevice:
        """`spec` may leave out the vendor."""
        spec = f"npu:{spec}" if spec.lower() in TARGETS else spec
        if (key := f"{spec} {self.runtime}") not in self.opened:
            if spec.partition(":")[0].strip().lower() != "npu":
                raise ValueError(f"IRON designs run on an NPU, such as npu or npu:npu2, not on {spec!r}")
            card = anytile.device(spec, runtime=self.runtime)
            assert isinstance(card, NpuDevice)
            atexit.register(card.close)
            self.opened[key] = card
        return self.opened[key]

    def card_for(self, target: Target) -> NpuDevice:
        return self.card or self._open(target.name.partition("_")[0])


HOST = _Host()


def set_current_device(device: Device | None) -> None:
    """Set what `get_current_device` gives. None goes back to the device that runs the designs."""
    if not isinstance(device, Device | None):
        raise TypeError(f"set_current_device takes a device such as NPU2(), not {device!r}")
    HOST.current = device


def get_current_device(*, probe_runtime: bool = True) -> Device:
    """The device that was set, or else the one that `install` chose, or else NPU1."""
    return HOST.current or from_name(HOST.card.target.name if HOST.card else "npu1", n_cols=None)
