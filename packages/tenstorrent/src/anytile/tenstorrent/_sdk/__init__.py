"""`anytile sdk tenstorrent`: Metalium's host library, with the simulator for a card."""

import contextlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from anytile import DeviceUnavailable
from anytile.backend import DeviceSpec
from anytile.backend.build import resource
from anytile.backend.sim import check_schedule_seed


@contextlib.contextmanager
def environment(spec: DeviceSpec, *, profile: bool) -> Iterator[Mapping[str, str | Sequence[Path]]]:
    if unknown := sorted(set(spec.options) - {"schedule_seed"}):
        raise TypeError(f"{spec.name} takes no option {unknown[0]}=; it has timeout= and schedule_seed=")
    if spec.index != 0:
        raise DeviceUnavailable(
            f"cannot open {spec.name} with index={spec.index}: the simulator has one chip, 0"
        )
    settings = spec.name, str(spec.timeout), check_schedule_seed(spec.options.get("schedule_seed")), profile
    prefix = resource("tenstorrent/metalium")
    yield {
        "CPLUS_INCLUDE_PATH": [prefix / "include"],
        "LIBRARY_PATH": [prefix / "lib", prefix / "lib/link"],
        "LD_LIBRARY_PATH": [prefix / "lib"],
        "CMAKE_PREFIX_PATH": [prefix],
        # The library starts a simulator for each process that opens the device.
        "ANYTILE_METALIUM_PYTHON": sys.executable,
        "ANYTILE_METALIUM_START": f"import sys; sys.path[:] = {sys.path!a}; "
        f"from {__name__}.server import serve; serve(*{settings!a})",
    }
