"""`anytile sdk tenstorrent`: Metalium's host library, or a real ttnn, with the simulator for a card."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from anytile import DeviceUnavailable
from anytile.backend import DeviceSpec
from anytile.backend.build import resource
from anytile.backend.sim import check_schedule_seed


@contextlib.contextmanager
def environment(spec: DeviceSpec, *, profile: bool) -> Iterator[Mapping[str, str | Sequence[Path]]]:
    if unknown := sorted(set(spec.options) - {"schedule_seed"}):
        raise TypeError(
            f"{spec.name} takes no option {unknown[0]}=; it has timeout=, check= and schedule_seed="
        )
    if spec.index != 0:
        raise DeviceUnavailable(
            f"cannot open {spec.name} with index={spec.index}: the simulator has one chip, 0"
        )
    seed = check_schedule_seed(spec.options.get("schedule_seed"))
    settings = spec.name, str(spec.timeout), seed, spec.checks_all, profile
    prefix = resource("tenstorrent/metalium")
    # ttnn's cache will hold no real binaries, so it must not be the one that a card uses.
    with tempfile.TemporaryDirectory(prefix="anytile-ttnn-", ignore_cleanup_errors=True) as scratch:
        yield {
            "CPLUS_INCLUDE_PATH": [prefix / "include"],
            "LIBRARY_PATH": [prefix / "lib", prefix / "lib/link"],
            "LD_LIBRARY_PATH": [prefix / "lib"],
            "CMAKE_PREFIX_PATH": [prefix],
            # Either library starts a simulator for each process that opens the device.
            "ANYTILE_METALIUM_PYTHON": sys.executable,
            "ANYTILE_METALIUM_START": f"import sys; sys.path[:] = {sys.path!a}; "
            f"from {__name__}.server import serve; serve(*{settings!a})",
            "TT_METAL_SIMULATOR": str(prefix / "card/libcard.so"),
            "TT_METAL_SLOW_DISPATCH_MODE": "1",
            "PATH": [prefix / "bin"],
            "TT_METAL_CCACHE_KERNEL_SUPPORT": "1",
            "TT_METAL_CACHE": scratch,
            "TT_METAL_LOGS_PATH": scratch,
            "TT_METAL_INSPECTOR": "1",
            "TT_METAL_INSPECTOR_RPC": "0",
            "TT_METAL_INSPECTOR_LOG_MESH_BUFFERS": "1",
        }
