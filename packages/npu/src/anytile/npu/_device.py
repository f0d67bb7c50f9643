"""The NPU as a Device. A script that only runs its own design is spared the import of the generator."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from anytile import DeviceUnavailable, Tile, TileKind, backend
from anytile.backend import Arguments, BaseKernel, BlockKernel, DeviceSpec, Pointer, Signature, TileInfo
from anytile.backend.dtypes import ELEMENT_TYPES
from anytile.backend.sim import Worker, check_schedule_seed
from anytile.backend.support import check_options
from anytile.npu import _packing
from anytile.npu._design.generated import read_generated
from anytile.npu._design.netlist import Design, Place
from anytile.npu._mlir.versions import RELEASE, check_version
from anytile.npu._program import DesignDevice, DesignKernel, ResolvedProgram
from anytile.npu._project import DESIGN_FILE, Unit
from anytile.npu._runtimes import Candidates, Launcher, Runtime, check_runnable
from anytile.npu._simulator.linking import Linker
from anytile.npu._simulator.runtime import Simulator
from anytile.npu._target import TARGETS, WORD, AIETileType, Target

if TYPE_CHECKING:
    from anytile.backend.ir import Function, Geometry, Group

_KINDS = {AIETileType.CoreTile: TileKind.COMPUTE, AIETileType.MemTile: TileKind.MEMORY}
_BYTES = np.dtype(np.uint8)
_INTEGER_TYPES = tuple(np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8))


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Reading a design makes many objects and little garbage, and sweeping them takes a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class NpuDevice(DesignDevice):
    """An AIE array. Besides what every device runs, `kernel` takes an IRON design or the path of its MLIR."""

    element_types = (*ELEMENT_TYPES, *_INTEGER_TYPES, np.dtype(np.float16))
    word = WORD

    def __init__(
        self,
        spec: DeviceSpec,
        *,
        schedule_seed: int | None = None,
        mlir_aie: str = RELEASE,
        shared_design: bool = True,
    ) -> None:
        self.target = TARGETS[spec.model]
        super().__init__(spec, _tiles(self.target))
        self.arch = self.target.arch.name.lower()
        self.mlir_aie = check_version(mlir_aie)
        if shared_design not in (False, True):
            raise TypeError(
                f"device {spec.name}: shared_design= must be True or False, not {shared_design!r}"
            )
        self._shares_design = shared_design
        seed = check_schedule_seed(schedule_seed)
        if seed is not None and spec.runtime != "sim":
            raise TypeError(
                f"device {spec.name}: schedule_seed= is for the simulator, not for {spec.runtime}"
            )
        self._worker = Worker(spec.timeout, checks_all=spec.checks_all)
        self.linker = Linker(self.arch, self._worker)
        if spec.runtime == "sim":
            self._runtime: Runtime = Simulator(self._worker, self.linker, seed)
        else:
            from anytile.npu._vendor.runtime import Hardware

            self._runtime = Hardware(spec)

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

    @functools.cached_property
    def compiler_target(self) -> backend.Target:  # type: ignore[override]
        from anytile.npu._codegen import sizing

        return dataclasses.replace(sizing.TARGET, cores=len(self.target.places(AIETileType.CoreTile)))

    def kernel_options(self, *, tiles: Sequence[Tile] | None = None) -> list[Place]:
        if tiles is None:
            return self.target.places(AIETileType.CoreTile)
        return [(tile.col, tile.row) for tile in tiles]

    def target_for(self, group: Group, options: list[Place]) -> backend.Target:
        from anytile.npu._codegen import mapping, sizing

        cores = mapping.teams(self.target, options)
        return sizing.target_for(group, len(cores), len(cores[0]))

    def launch(
        self, function: Function, group: Group, native: str | None, options: list[Place]
    ) -> backend.Launch:
        from anytile.backend.ir import convert_types, within_reach

        longest_stride = WORD * self.target.limits(AIETileType.ShimNOCTile).stride
        group = within_reach(convert_types(group, self.compiler_target, function.name), longest_stride)
        return self._shared_launch(function, group, options) or super().launch(
            function, group, native, options
        )

    def launch_routine(self, function: Function, group: Group, options: list[Place]) -> backend.Launch:
        from anytile.backend.ir import BlockLaunch
        from anytile.npu._codegen import sizing

        return self._shared_launch(function, group, options) or BlockLaunch(
            self, sizing.attention(group, function.name, self.target, options), options
        )

    def _shared_launch(self, function: Function, group: Group, options: list[Place]) -> backend.Launch | None:
        from anytile.npu._codegen import shared

        if not (self._shares_design and shared.decodes(function)):
            return None
        planned = shared.plan(group, function.name, self.target, options, self.mlir_aie)
        return planned and shared.SharedLaunch(self, planned[0], options, planned[1])

    def generate_for(
        self, kernel: BlockKernel, geometry: Geometry, options: list[Place]
    ) -> Mapping[str, str]:
        from anytile.npu._codegen import generate

        return generate(kernel, geometry, self.target, options, self.mlir_aie)

    @_without_collection()
    def load(
        self, sources: Mapping[str, str], signature: Signature, options: list[Place]
    ) -> backend.Launcher:
        # A launch leaves it as it was loaded, and a model has too many designs to keep a process for each.
        design = dataclasses.replace(read_generated(sources[DESIGN_FILE]), keeps_state=False)
        headers = tuple(name for name in sources if name.endswith(".h"))
        units = [Unit(name, headers=headers, generated=True) for name in sources if name.endswith(".cc")]
        launch = self.launcher(design, sources, dict.fromkeys(design.external_functions, units))
        spare = (
            self._spare_with(sources[_packing.CODE_FILE]) if _packing.CODE_FILE in sources else self._spare
        )
        return lambda arguments: launch(
            [*self._sequence_arguments(signature, arguments), spare], arguments.profile
        )

    def _sequence_arguments(self, signature: Signature, arguments: Arguments) -> list[Pointer]:
        arrays, geometry = arguments.arrays, arguments.geometry
        scalars = arguments.scalars[: len(arguments.scalars) - len(geometry.indices)]
        sizes = [
            span * each.dtype.itemsize for span, each in zip(geometry.spans, signature.arrays, strict=True)
        ]
        starts, nbytes = _packing.packing(len(scalars), sizes)
        if not nbytes:
            return [*arrays]
        packed, copied = self.allocate((nbytes,), _BYTES), arrays[: len(starts)]
        for pointer in copied:
            pointer.buffer.view()  # fetches it from a card
        data = [
            each.buffer.memory.bytes[each.offset :][:size] for each, size in zip(copied, sizes, strict=False)
        ]
        _packing.pack(scalars, data, starts, packed.view())
        packed.written()
        backend.count_host_bytes(nbytes)
        return [*arrays[len(starts) :], Pointer(packed, 0)]

    @functools.cached_property
    def _spare(self) -> Pointer:
        return Pointer(self.allocate((_packing.SPARE_BYTES,), _BYTES), 0)

    def _spare_with(self, listing: str) -> Pointer:
        code = np.frombuffer(_packing.code_bytes(listing), _BYTES)
        spare = self.allocate((_packing.SPARE_BYTES + code.size,), _BYTES)
        spare.view()[_packing.SPARE_BYTES :] = code
        spare.written()
        return Pointer(spare, 0)

    def exported_driver(self) -> Mapping[str, str]:
        from anytile.npu._vendor.card import exported_files

        return exported_files()

    def launcher(self, design: Design, sources: Mapping[str, str], candidates: Candidates) -> Launcher:
        check_runnable(design, self.target)
        return self._runtime.load(design, sources, candidates)

    def release(self) -> None:
        self._runtime.close()
        self._worker.close()


def _tiles(target: Target) -> list[TileInfo]:
    kinds = {place: target.tile_type(*place) for place in target.places()}
    return [
        TileInfo(*place, _KINDS.get(kind, TileKind.IO), target.limits(kind).memory)
        for place, kind in kinds.items()
    ]
