"""The CPU device: kernels are compiled for the machine at hand, and run in this process."""

import functools
import numbers
import os
from collections.abc import Mapping, Sequence
from typing import Any

from anytile._backend.device import BaseDevice
from anytile._backend.kernel import BaseKernel
from anytile._backend.launches import Launch
from anytile._errors import DeviceUnavailable
from anytile._ir.block import BlockKernel, Signature
from anytile._ir.function import Function
from anytile._ir.target import Target
from anytile._options import check_options
from anytile._passes.group import Group
from anytile._protocols import Tile
from anytile._registry import DeviceSpec
from anytile.cpu import _choices, _models, _native, _project, _target
from anytile.cpu._kernel import CpuKernel, CpuLauncher
from anytile.cpu._routines import RoutineLaunch

_MAX_PROGRAMS = 256
_Files = tuple[tuple[str, str], ...]


class CpuDevice(BaseDevice):
    """Open it with `anytile.device("cpu")`.

    `threads` is how many threads share a launch: by default, one for each core that the caller may run on.
    """

    in_process = True

    def __init__(self, spec: DeviceSpec, *, threads: int | None = None) -> None:
        if spec.index:
            raise DeviceUnavailable(f"cannot open cpu with index={spec.index}: there is one; leave index out")
        most = _native.MOST_THREADS
        if threads is not None and not (isinstance(threads, numbers.Integral) and 1 <= threads <= most):
            raise ValueError(
                f"device cpu: threads must be a whole number from 1 to {most}, not {threads!r}; "
                "leave it out to use every core"
            )
        self._cores = sorted(os.sched_getaffinity(0))
        super().__init__(spec, _models.tiles(self._cores), _target.TARGET)
        # Calls of all sizes share a program, and so share its table.
        cache_bytes = min(tile.memory for tile in self.tiles)
        load = functools.partial(_load, int(threads or 0), spec.timeout, cache_bytes)
        self._programs = functools.lru_cache(_MAX_PROGRAMS)(load)
        self._tabulable: set[_Files] = set()
        """As generated. Sources that `postprocess` changed may no longer map each element alone."""

    def target_for(self, group: Group, options: Any) -> Target:
        return _target.target_for(group)

    def launch_routine(self, function: Function, group: Group, options: Any) -> Launch:
        return RoutineLaunch(self, function.name, group, options)

    def generate(self, kernel: BlockKernel, options: Any) -> Mapping[str, str]:
        sources = _project.sources(kernel)
        if _choices.suits_table(kernel):
            self._tabulable.add(tuple(sources.items()))
        return sources

    def load(self, sources: Mapping[str, str], signature: Signature, options: Any) -> CpuLauncher:
        files = tuple(sources.items())
        return CpuLauncher(self._programs(signature.name, files, files in self._tabulable), options)

    def exported_driver(self) -> Mapping[str, str]:
        return {"driver.py": _project.shipped("driver.py")}

    def kernel_options(self, *, tiles: Sequence[Tile] | None = None) -> frozenset[int] | None:
        return frozenset(self._cores[tile.col] for tile in tiles) if tiles else None

    def make_kernel(self, what: object, **options: Any) -> BaseKernel:
        check_options(f"a kernel on {self.name}", self.kernel_options, options)
        return CpuKernel(self, what, self.kernel_options(**options))

    def release(self) -> None:
        self._programs.cache_clear()


def _load(
    threads: int, timeout: float, cache_bytes: int, name: str, files: _Files, tabulate: bool
) -> _native.Program:
    library, entry = _project.build(name, dict(files))
    return _native.Program(library, entry, threads, timeout, cache_bytes, tabulate)
