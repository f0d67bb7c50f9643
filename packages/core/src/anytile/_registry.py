"""Finds vendors through the `anytile.devices` entry points, and imports one only when it is asked for."""

import functools
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from anytile._errors import DeviceUnavailable
from anytile._options import check_options, checks_all
from anytile._protocols import Device

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@dataclass(frozen=True)
class Vendor:
    """What an `anytile.devices` entry point names. Its module should import quickly, and without extras."""

    device: str
    """`module:class` of the device, which is called with a `DeviceSpec` and the user's options."""
    models: Mapping[str, tuple[str, ...]]
    """Each model's runtimes, defaults first. A vendor without models has the one model `""`."""
    obstacle: Callable[[str, str], str | None] = lambda model, runtime: None
    """Why a model's runtime cannot be opened here, with the command that fixes it; None if it can."""
    timeout: float = 30.0
    """The default for `timeout=`."""
    sdk: str | None = None
    """`module:function` for `anytile sdk`: a context manager that lasts as long as the user's command.

    It is called with a `DeviceSpec` and `profile=`, and yields the variables that put the simulator in place
    of the vendor's SDK. A string replaces a variable, and a list of folders goes before those that it has.
    """


@dataclass(frozen=True)
class DeviceSpec:
    """A checked request for a device, which is also enough to open it again in another process."""

    vendor: str
    model: str
    runtime: str
    index: int = 0
    timeout: float = 30.0
    options: Mapping[str, Any] = field(default_factory=dict)
    checks_all: bool = False
    """Whether a simulator makes the checks that are too slow to be the default."""

    @property
    def name(self) -> str:
        return _full_name(self.vendor, self.model)


@dataclass(frozen=True)
class DeviceInfo:
    """One line of `devices()`."""

    spec: str
    runtimes: tuple[str, ...]
    """The default first."""
    unavailable: Mapping[str, str]
    """For each runtime that cannot be opened, why, and the command that fixes it."""


def device(
    spec: str,
    *,
    runtime: str | None = None,
    index: int = 0,
    timeout: float | None = None,
    check: str | None = None,
    **options: Any,
) -> Device:
    """Open `vendor` or `vendor:model`, in any letter case.

    `index` picks a card, and `timeout` is how many seconds a launch may go without progress. `check="all"`
    adds a simulator's slow checks. Raises `DeviceUnavailable` if the spec is unknown or its runtime is
    missing: nothing falls back.
    """
    return _construct(*resolve(spec, runtime=runtime, index=index, timeout=timeout, check=check, **options))


def resolve(
    spec: str,
    *,
    runtime: str | None = None,
    index: int = 0,
    timeout: float | None = None,
    check: str | None = None,
    **options: Any,
) -> tuple[Vendor, DeviceSpec]:
    """Check a request as `device` does, and open nothing."""
    if not isinstance(spec, str):
        raise TypeError(f"device: the spec must be a string such as 'cpu', not {spec!r}")
    if not isinstance(index, numbers.Integral) or index < 0:
        raise ValueError(f"device: index must be a whole number from 0, not {index!r}")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout > 0):
        raise ValueError(f"device: timeout must be a positive number of seconds, not {timeout!r}")

    name, _, model = (part.strip() for part in spec.lower().partition(":"))
    vendor = _load(_choose("vendor", name, _entry_points()))
    model = _choose(f"{name} model", model or next(iter(vendor.models)), vendor.models)
    full_name = _full_name(name, model)
    runtimes = vendor.models[model]
    wanted = next(iter(runtimes), "") if runtime is None else str(runtime).strip().lower()
    runtime = _choose(f"{full_name} runtime", wanted, runtimes)
    if obstacle := vendor.obstacle(model, runtime):
        raise DeviceUnavailable(f"cannot open {full_name} ({runtime}): {obstacle}")
    seconds = float(timeout or vendor.timeout)
    return vendor, DeviceSpec(name, model, runtime, int(index), seconds, options, checks_all(check))


def devices() -> list[DeviceInfo]:
    """List every spec with its runtimes, and why those that cannot be opened cannot."""
    found = []
    for name in _entry_points():
        try:
            vendor = _load(name)
        except DeviceUnavailable as error:
            found.append(DeviceInfo(name, ("default",), {"default": str(error)}))
            continue
        for model, runtimes in vendor.models.items():
            obstacles = {runtime: why for runtime in runtimes if (why := vendor.obstacle(model, runtime))}
            found.append(DeviceInfo(_full_name(name, model), runtimes, obstacles))
    return found


def missing_extra(extra: str, *modules: str) -> str | None:
    """The obstacle to report if any of an extra's top-level modules is not installed."""
    from importlib.util import find_spec

    if missing := [module for module in modules if find_spec(module) is None]:
        return (
            f"the {extra} extra is not installed (no {', '.join(missing)}); "
            f'in a clone of anytile, run: pip install ".[{extra}]"'
        )
    return None


def _full_name(vendor: str, model: str) -> str:
    return f"{vendor}:{model}" if model else vendor


@functools.cache
def _entry_points() -> dict[str, "EntryPoint"]:
    from importlib.metadata import entry_points  # slow to import, and only needed from here on

    return {entry.name.lower(): entry for entry in entry_points(group="anytile.devices")}


def _load(name: str) -> Vendor:
    entry = _entry_points()[name]
    try:
        vendor: Vendor = entry.load()
    except Exception as error:  # one vendor's broken package must not hide the others
        raise DeviceUnavailable(
            f"cannot import {entry.module}, which provides {name} devices ({error}); reinstall its package"
        ) from error
    return vendor


def _choose(kind: str, wanted: str, known: Iterable[str]) -> str:
    if wanted in known:
        return wanted
    import difflib

    names = [name for name in known if name]
    guess = "".join(f" (did you mean {name!r}?)" for name in difflib.get_close_matches(wanted, names, n=1))
    choices = f"choose from {', '.join(names)}" if names else "there are none"
    raise DeviceUnavailable(f"unknown {kind} {wanted!r}{guess}: {choices}")


def _construct(vendor: Vendor, spec: DeviceSpec) -> Device:
    import pkgutil

    try:
        device_class: Callable[..., Device] = pkgutil.resolve_name(vendor.device)
    except ImportError as error:
        raise DeviceUnavailable(f"cannot open {spec.name}: {error}; reinstall its package") from error
    check_options(f"device {spec.name}", device_class, spec.options)
    return device_class(spec, **spec.options)
