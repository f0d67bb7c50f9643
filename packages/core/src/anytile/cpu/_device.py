"""The CPU device: kernels are compiled for the machine at hand, and run in this process."""

import functools
import numbers
from collections.abc import Mapping
from typing import Any

from anytile._backend.device import BaseDevice
from anytile._backend.kernel import BaseKernel
from anytile._backend.options import check_options
from anytile._errors import DeviceUnavailable
from anytile._graph.ir import Extent, Graph
from anytile._registry import DeviceSpec
from anytile.cpu import _codegen, _models, _native, _project
from anytile.cpu._kernel import CpuExecutable, CpuKernel

_MAX_PROGRAMS = 256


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
        super().__init__(spec, _models.cores())
        # Kernels of one graph share a program, whatever their sizes, and so share its table.
        cache_bytes = min(tile.memory for tile in self.tiles)
        load = functools.partial(_load, int(threads or 0), spec.timeout, cache_bytes)
        self._programs = functools.lru_cache(_MAX_PROGRAMS)(load)

    def generate(self, graph: Graph, extent: Extent, options: Any) -> Mapping[str, str]:
        return _project.sources(graph)

    def load(self, sources: Mapping[str, str], graph: Graph, extent: Extent, options: Any) -> CpuExecutable:
        return CpuExecutable(self._programs(graph, tuple(sources.items())), extent)

    def make_kernel(self, what: object, **options: Any) -> BaseKernel:
        check_options(f"a kernel on {self.name}", self.kernel_options, options)
        return CpuKernel(self, what)

    def release(self) -> None:
        self._programs.cache_clear()


def _load(
    threads: int, timeout: float, cache_bytes: int, graph: Graph, files: tuple[tuple[str, str], ...]
) -> _native.Program:
    sources = dict(files)
    library, entry = _project.build(graph, sources)
    # Sources that `postprocess` changed may no longer be a function of each element alone.
    tabulate = _codegen.suits_table(graph) and sources == _project.sources(graph)
    return _native.Program(library, entry, threads, timeout, cache_bytes, tabulate)
