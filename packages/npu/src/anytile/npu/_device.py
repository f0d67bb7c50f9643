"""The NPU as a Device."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from anytile._backend.options import check_options
from anytile._dtypes import ELEMENT_TYPES
from anytile._errors import DeviceUnavailable
from anytile._graph.device import GraphDevice
from anytile._graph.ir import Extent, Graph
from anytile._protocols import TileKind
from anytile._report import Report
from anytile._sim import Worker, check_schedule_seed
from anytile.backend import BaseKernel, DeviceSpec, Executable, HostBuffer, TileInfo
from anytile.npu import _codegen
from anytile.npu._design import elaborate
from anytile.npu._design.netlist import Design
from anytile.npu._linking import Linker
from anytile.npu._makefile import makefile
from anytile.npu._mlir.text import parse_module
from anytile.npu._program import DesignKernel, ResolvedProgram
from anytile.npu._project import DESIGN_FILE, Unit
from anytile.npu._runtimes import Candidates, Hardware, Launcher, Runtime, Simulator, check_runnable
from anytile.npu._target import TARGETS, AIETileType, Target

_KINDS = {AIETileType.CoreTile: TileKind.COMPUTE, AIETileType.MemTile: TileKind.MEMORY}
_INTEGER_TYPES = tuple(np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8))


class NpuDevice(GraphDevice):
    """An AIE array. Besides what every device runs, `kernel` takes an IRON design or the path of its MLIR."""

    element_types = (*ELEMENT_TYPES, *_INTEGER_TYPES, np.dtype(np.float16))

    def __init__(self, spec: DeviceSpec, *, schedule_seed: int | None = None) -> None:
        self.target = TARGETS[spec.model]
        super().__init__(spec, _tiles(self.target))
        self.arch = self.target.arch.name.lower()
        seed = check_schedule_seed(schedule_seed)
        if seed is not None and spec.runtime != "sim":
            raise TypeError(
                f"device {spec.name}: schedule_seed= is for the simulator, not for {spec.runtime}"
            )
        self._worker = Worker(spec.timeout)
        self.linker = Linker(self.arch, self._worker)
        self._runtime: Runtime = (
            Simulator(self._worker, self.linker, seed) if spec.runtime == "sim" else Hardware(spec)
        )

    def make_kernel(self, what: object, **options: Any) -> BaseKernel:
        if not self.target.is_npu:
            raise DeviceUnavailable(
                f"{self.name} describes its tiles, and IRON prints MLIR for it, but nothing runs on it; "
                "the simulator is for npu:npu1 and npu:npu2"
            )
        if self.runtime == "sim":
            self._worker.start()  # it boots while the design is read and its kernels compile
        if isinstance(what, os.PathLike) or (isinstance(what, str) and what.lower().endswith(".mlir")):
            what = ResolvedProgram.read(what)
        if (resolve := getattr(what, "__anytile_npu__", None)) is None:
            return super().make_kernel(what, **options)
        check_options(f"a design on {self.name}", DesignKernel, options)
        return DesignKernel(self, resolve(), **options)

    def generate_graph(self, graph: Graph, extent: Extent, options: None) -> Mapping[str, str]:
        generated = _codegen.generate(graph, extent, self.target)
        objects = {f"{name.removesuffix('.cc')}.o": [Unit(name)] for name in _units(generated.kernels)}
        return {DESIGN_FILE: generated.design, **generated.kernels, "Makefile": makefile(self.arch, objects)}

    def load_graph(
        self, sources: Mapping[str, str], graph: Graph, extent: Extent, options: None
    ) -> Executable:
        generated = _codegen.generate(graph, extent, self.target)
        design = elaborate(parse_module(sources[DESIGN_FILE]))
        headers = tuple(name for name in generated.kernels if not name.endswith(".cc"))
        units = [Unit(name, headers=headers, generated=True) for name in _units(generated.kernels)]
        launch = self.launcher(design, sources, dict.fromkeys(design.external_functions, units))

        def execute(inputs: Sequence[Any], outputs: Sequence[HostBuffer], profile: bool) -> Report | None:
            arguments = generated.arguments(inputs, outputs, self.buffer)
            report = launch(arguments, profile)
            generated.finish(arguments, outputs)
            return report

        return execute

    def launcher(self, design: Design, sources: Mapping[str, str], candidates: Candidates) -> Launcher:
        check_runnable(design, self.target)
        return self._runtime.load(design, sources, candidates)

    def release(self) -> None:
        self._runtime.close()
        self._worker.close()


def _units(kernels: Mapping[str, str]) -> list[str]:
    return [name for name in kernels if name.endswith(".cc")]


def _tiles(target: Target) -> list[TileInfo]:
    kinds = {place: target.tile_type(*place) for place in target.places()}
    return [
        TileInfo(*place, _KINDS.get(kind, TileKind.IO), target.limits(kind).memory)
        for place, kind in kinds.items()
    ]
