"""Launches a graph's kernels on arrays that core hands over."""

import contextlib
import copy
import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from anytile._backend.buffer import HostBuffer
from anytile._backend.plan import Executable
from anytile._errors import ResourceError
from anytile._graph.ir import Extent, Graph
from anytile._jit import cached_folder
from anytile._jit.files import write_sources
from anytile._report import Report
from anytile.tenstorrent._buffer import TenstorrentBuffer
from anytile.tenstorrent._codegen.launch import Argument, Launch
from anytile.tenstorrent._codegen.sources import with_headers
from anytile.tenstorrent._layout import tilize, untilize
from anytile.tenstorrent._native import largest_magnitude
from anytile.tenstorrent._placement import misfit
from anytile.tenstorrent._runtime import Region
from anytile.tenstorrent.metal import Program

if TYPE_CHECKING:
    from anytile.tenstorrent._device import TenstorrentDevice


def load(sources: Mapping[str, str], graph: Graph, extent: Extent, device: "TenstorrentDevice") -> Executable:
    model, runtime = device._model, device._runtime
    launch = Launch(graph, extent, model)
    kernels = (launch.reader, launch.compute, launch.writer)
    program = launch.program({name: _as_file(name, sources) for name in kernels})
    program._held.clear()  # its numbers are sizes

    def check_l1() -> None:
        resident = [buffer._region for buffer in device._live_buffers("l1")]
        if resident and (reason := misfit(program._circular_buffers, model, resident)):
            raise ResourceError(f"{graph.name}: {reason}; drop L1 buffers, or keep them in DRAM")

    def place(argument: Argument, buffer: HostBuffer, cleanup: contextlib.ExitStack) -> Region:
        """The buffer where it lies, if the kernels can take it so. If not, new DRAM for this launch."""
        assert isinstance(buffer, TenstorrentBuffer)
        own = buffer._region
        if not argument.tiled and (own.memory, own.page_size) == ("dram", launch.page_size):
            return own
        address = runtime.allocate(argument.pages, launch.page_size, "dram")
        cleanup.callback(runtime.free, address, "dram")
        nbytes = argument.pages * launch.page_size if argument.tiled else buffer.nbytes
        storage = device.reserve(nbytes) if argument.tiled else buffer.memory
        return Region(address, launch.page_size, "dram", storage, nbytes)

    def execute(inputs: Sequence[Any], outputs: Sequence[HostBuffer], profile: bool) -> Report | None:
        check_l1()
        with contextlib.ExitStack() as cleanup:
            words, regions, flags = [], {}, []
            for argument, value in zip(launch.inputs, inputs, strict=True):
                if not argument.shape:
                    words.append(_bits(value))
                    continue
                region = place(argument, value, cleanup)
                if argument.tiled:
                    tilize(value.view().reshape(argument.shape), region.data)
                if argument.guard and largest_magnitude(value.memory.address, value.size) > argument.guard[1]:
                    flags.append(argument.guard[0])
                words.append(region.address)
                regions[region.address] = replace(region, writable=False)
            results = [place(*each, cleanup) for each in zip(launch.results, outputs, strict=True)]
            words += [region.address for region in results]
            regions |= {region.address: region for region in results}
            bound = _with_common_args(program, launch.common_args(words, flags))
            report = runtime.run(bound, [regions[address] for address in sorted(regions)], profile=profile)
        for argument, region, output in zip(launch.results, results, outputs, strict=True):
            if argument.tiled:
                untilize(region.data, argument.shape, output.view().reshape(argument.shape))
        return report

    return execute


def _as_file(kernel: str, sources: Mapping[str, str]) -> Path:
    """Save a kernel beside its headers and nothing else, so that graphs share one compiled reader."""
    texts = with_headers(kernel, sources.get)
    write = functools.partial(write_sources, texts)
    return cached_folder(["tenstorrent", texts], write, doing=f"preparing {kernel}") / kernel


def _bits(scalar: float) -> int:
    return int(np.float32(scalar).view(np.uint32))


def _with_common_args(program: Program, words: tuple[int, ...]) -> Program:
    changed = copy.copy(program)
    changed._kernels = [replace(kernel, common_args=words) for kernel in program._kernels]
    return changed
