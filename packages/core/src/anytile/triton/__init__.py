"""Runs Triton kernels, unchanged, on anytile's devices. See docs/triton.md."""

import contextlib
import importlib.util
from collections.abc import Iterator

from anytile import _registry
from anytile._backend.device import BaseDevice
from anytile._errors import DeviceUnavailable
from anytile._protocols import Device
from anytile.triton._run import Run

__all__ = ["Run", "use"]

_VERSIONS = "3.5", "3.6", "3.7", "3.8", "3.9"


@contextlib.contextmanager
def use(device: str | Device, *, profile: bool = False) -> Iterator[Run]:
    """Inside this, every Triton launch of the process runs on `device`: a spec, or an open device."""
    _check_triton()
    from triton import backends, knobs, runtime

    from anytile.triton import _plugin

    with contextlib.ExitStack() as stack:
        opened = stack.enter_context(_registry.device(device)) if isinstance(device, str) else device
        if not isinstance(opened, BaseDevice):
            raise TypeError(f"use: pass a spec such as 'npu:npu2' or an open device, not {device!r}")
        backends.backends.setdefault(_plugin.NAME, backends.Backend(_plugin.Backend, _plugin.Driver))
        # Asking for the active driver would start a GPU's, or fail where there is none.
        stack.callback(runtime.driver.set_active, runtime.driver._active)
        runtime.driver.set_active(_plugin.Driver())
        # Triton's cache ignores a kernel's path, so its IR could send an error to another file's line.
        stack.enter_context(knobs.compilation.scope())
        knobs.compilation.always_compile = True
        _plugin.runs.append(run := Run(opened, profile))
        stack.callback(_plugin.runs.remove, run)
        yield run


def _check_triton() -> None:
    remedy = 'run pip install ".[triton]" in anytile\'s checkout'
    if not importlib.util.find_spec("triton"):
        raise DeviceUnavailable(f"Triton is not installed; {remedy}")
    import triton

    if ".".join(triton.__version__.split(".")[:2]) not in _VERSIONS:
        raise DeviceUnavailable(
            f"anytile runs Triton {_VERSIONS[0]} to {_VERSIONS[-1]}, not {triton.__version__}; {remedy}"
        )
    if triton.knobs.runtime.interpret:
        raise DeviceUnavailable("TRITON_INTERPRET is set, so Triton would run the kernels in NumPy; unset it")
