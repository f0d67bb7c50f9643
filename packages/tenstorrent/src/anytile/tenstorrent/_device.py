"""A Wormhole or a Blackhole, on the simulator or through Tenstorrent's own stack."""

import copy
import dataclasses
import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, DTypeLike

from anytile import DeviceUnavailable, Report, Tile, TileKind
from anytile.backend import (
    ArraySpec,
    BaseDevice,
    BaseKernel,
    BlockKernel,
    DeviceSpec,
    Executable,
    Launch,
    Plan,
    Signature,
    Target,
    TileInfo,
)
from anytile.backend.build import Origins
from anytile.backend.dtypes import BFLOAT16, DType
from anytile.backend.ir import BlockLaunch, Function, Geometry, Group
from anytile.backend.support import check_options
from anytile.tenstorrent import _codegen
from anytile.tenstorrent._buffer import LiveBuffers, TenstorrentBuffer, check_backing
from anytile.tenstorrent._buffer_options import pages_of, stored_bytes, tiling_of
from anytile.tenstorrent._export import ExportingKernel, driver_files
from anytile.tenstorrent._launcher import Launcher
from anytile.tenstorrent._layout import Tiling
from anytile.tenstorrent._models import MODELS, Core, Model
from anytile.tenstorrent._pages import Pages
from anytile.tenstorrent._placement import check_program, off_grid
from anytile.tenstorrent._program import DATA_FORMATS, TILE_SIDE, integer
from anytile.tenstorrent._project import project
from anytile.tenstorrent._runtime import Region, Runtime
from anytile.tenstorrent._simulator import Simulator
from anytile.tenstorrent._vendor import VendorRuntime
from anytile.tenstorrent.metal import Program, Shards


class TenstorrentDevice(BaseDevice):
    """An `anytile.Device` that also runs a `metal.Program`."""

    element_types = tuple(DATA_FORMATS)
    reads_own_layouts = True
    matmul_error = 2**-8
    most_reads = 18  # of 26 circular buffers for arrays, which leaves 8 for results

    def __init__(self, spec: DeviceSpec, *, schedule_seed: int | None = None) -> None:
        self._runtime = _open_runtime(spec, schedule_seed)
        self._model = model = self._runtime.model
        target = dataclasses.replace(_codegen.TARGET, cores=len(model.portable_cores))
        super().__init__(spec, _tiles(model), target, capacity=model.dram_banks * model.dram_bank_size)
        self._buffers = LiveBuffers()

    @property
    def grid(self) -> Core:
        """The size of the compute grid, as `(x, y)`."""
        return self._model.grid

    def noc_coords(self, core: Core) -> Core:
        """The coordinates by which kernels address a logical core."""
        try:
            x, y = (integer("noc_coords", "a coordinate", each, 0) for each in core)
        except TypeError:
            raise TypeError(f"noc_coords: a core is an (x, y) of integers, got {core!r}") from None
        if reason := off_grid((x, y), self._model):
            raise ValueError(f"noc_coords: {reason}")
        return self._model.noc_coords((x, y))

    def run(self, program: Program) -> Report:
        """Run a program on the buffers that are alive, and report where the time went."""
        if not isinstance(program, Program):
            raise TypeError(f"run: takes a metal.Program, got {program!r}; for anything else use kernel()")
        return self.kernel(program).profile()

    def buffer(self, array: ArrayLike, **options: Any) -> TenstorrentBuffer:
        """Copy a host array to the device. The options are those of `empty`."""
        buffer = super().buffer(array, **options)
        assert isinstance(buffer, TenstorrentBuffer)
        return buffer

    def empty(self, shape: int | Sequence[int], dtype: DTypeLike, **options: Any) -> TenstorrentBuffer:
        """Allocate a buffer, whose first 256 MiB are 0xff until they are written.

        `layout="tile"` stores the last two axes as padded tiles, of 32x32 unless `tile=` says otherwise, and
        in `format="bfp8"` or `"bfp4"` if that is given. `memory="l1"` spreads the pages over the cores. They
        are interleaved, unless `shards=` is given. `page_size` is in bytes; the default is 1,024 elements, or
        a tile.
        """
        buffer = super().empty(shape, dtype, **options)
        assert isinstance(buffer, TenstorrentBuffer)
        buffer._poison()
        return buffer

    def allocate(
        self,
        shape: tuple[int, ...],
        dtype: DType,
        *,
        layout: str = "row_major",
        memory: str = "dram",
        page_size: int | None = None,
        tile: tuple[int, int] | None = None,
        format: str | None = None,
        shards: Shards | None = None,
    ) -> TenstorrentBuffer:
        tiling = tiling_of(dtype, layout, tile, format)
        buffer = self._allocate(
            shape, dtype, tiling, pages_of(shape, dtype, tiling, memory, page_size, shards)
        )
        buffer._options.update(
            layout=layout, memory=memory, page_size=page_size, tile=tile, format=format, shards=shards
        )
        return buffer

    def _allocate(
        self, shape: tuple[int, ...], dtype: DType, tiling: Tiling | None, pages: Pages, **where: Any
    ) -> TenstorrentBuffer:
        """`where` is for the allocator."""
        if pages.sharding:
            pages.sharding.banks(self._model, pages.memory)
        allocator, nbytes = self._runtime.allocators[pages.memory], pages.count * pages.size
        address = allocator.allocate(pages, **where)
        try:
            region = Region(
                address, pages.size, pages.memory, self.reserve(nbytes), nbytes, sharding=pages.sharding
            )
        except BaseException:
            allocator.free(address)
            raise
        region.data[stored_bytes(shape, dtype, tiling) :] = 0
        buffer = TenstorrentBuffer(self, shape, dtype, region, tiling, self._model)
        weakref.finalize(buffer, allocator.free, address).atexit = False
        self._buffers.add(buffer)
        return buffer

    def weight_options(self, shape: tuple[int, ...], dtype: DType) -> Mapping[str, Any]:
        is_whole_tiles = dtype == BFLOAT16 and not any(size % TILE_SIDE for size in shape)
        return {"layout": "tile"} if is_whole_tiles else {}

    def make_kernel(self, what: object, **options: Any) -> BaseKernel:
        if not isinstance(what, Program):
            check_options(f"a kernel on {self.name}", self.kernel_options, options)
            return ExportingKernel(self, what, self.kernel_options(**options))
        if options:
            raise TypeError(f"kernel: a metal.Program takes no option {next(iter(options))}=; leave it out")
        return _ProgramKernel(self, what)

    def kernel_options(self, *, tiles: Sequence[Tile] | None = None) -> _codegen.Options:
        return _codegen.Options(tuple((t.col, t.row) for t in tiles) if tiles else self._model.portable_cores)

    def launch(
        self, function: Function, group: Group, native: str | None, options: _codegen.Options
    ) -> Launch:
        group = _codegen.arranged(group, len(options.cores))
        return super().launch(
            function,
            group,
            native,
            options._replace(is_native=bool(native), is_tiled=True, model=self._model),
        )

    def launch_routine(self, function: Function, group: Group, options: _codegen.Options) -> Launch:
        return BlockLaunch(self, _codegen.attention(group, function.name), options)

    def target_for(self, group: Group, options: _codegen.Options) -> Target:
        if options.is_native:
            return _codegen.NATIVE_TARGET
        return _codegen.target_for(group, self._model, options.cores)

    def generate_for(
        self, kernel: BlockKernel, geometry: Geometry, options: _codegen.Options
    ) -> Mapping[str, str]:
        return _codegen.generate(kernel, geometry, options)

    def load(self, sources: Mapping[str, str], signature: Signature, options: Any) -> Launcher:
        return Launcher(sources, signature.name, self._runtime, self._buffers)

    def exported_driver(self) -> Mapping[str, str]:
        return driver_files()

    def release(self) -> None:
        self._runtime.close()

    def _launch(self, program: Program, profile: bool) -> Report | None:
        buffers = self._buffers.of("dram", "l1")  # which holds their addresses until the launch is over
        regions = sorted((buffer._region_now() for buffer in buffers), key=lambda region: region.address)
        check_program(program, self._model, regions)
        check_backing(program, buffers)
        try:
            return self._runtime.run(program, regions, profile=profile)
        finally:
            for buffer in buffers:
                buffer.written()


class _ProgramKernel(BaseKernel):
    """A program with the parts that it had when the kernel was made, and its files as they are now."""

    device: TenstorrentDevice

    def __init__(self, device: TenstorrentDevice, program: Program) -> None:
        super().__init__(device, "program")
        self._program = copy.copy(program)
        self._origins: Origins | None = None
        check_program(self._program, device._model, ())

    def specialise(self, operands: Sequence[Any]) -> Any:
        if self._origins is None or self._origins.have_changed():
            origins = Origins((kernel.path for kernel in self._program._kernels if kernel.path), ())
            if (program := self._program._as_it_is_now()) is not self._program:
                self._program = program
                self._specialisations.clear()
            self._origins = origins
        return super().specialise(operands)

    def plan(self, inputs: tuple[ArraySpec | None, ...]) -> Plan:
        if inputs:
            raise TypeError(
                f"program: a metal.Program takes no inputs, got {len(inputs)}; "
                "pass each buffer's .address in args="
            )
        # A plan that held this kernel would make a cycle, and keep the program's buffers until a collection.
        program, device = self._program, self.device
        return Plan(
            (), lambda: project(program, device, device._model), functools.partial(_load, program, device)
        )


def _load(original: Program, device: TenstorrentDevice, sources: Mapping[str, str]) -> Executable:
    program = copy.copy(original)
    program._kernels = [dataclasses.replace(kernel, text=sources[kernel.name]) for kernel in program._kernels]
    return lambda inputs, outputs, profile: device._launch(program, profile)


def _open_runtime(spec: DeviceSpec, schedule_seed: int | None) -> Runtime:
    model = MODELS[spec.model]
    if spec.runtime == "vendor":
        if schedule_seed is not None:
            raise TypeError("device: schedule_seed= is the simulator's; leave it out, or use runtime='sim'")
        return VendorRuntime(model, index=spec.index, timeout=spec.timeout)
    if spec.index != 0:
        raise DeviceUnavailable(
            f"cannot open {spec.name} with index={spec.index}: the simulator has one chip, 0"
        )
    return Simulator(model, spec.timeout, schedule_seed, spec.checks_all)


def _tiles(model: Model) -> list[TileInfo]:
    """The workers at their logical coordinates, and the DRAM banks in columns to their right."""
    columns, rows = model.grid
    return [
        *(TileInfo(x, y, TileKind.COMPUTE, model.l1_size) for x, y in model.cores),
        *(
            TileInfo(columns + bank // rows, bank % rows, TileKind.MEMORY, model.dram_bank_size)
            for bank in range(model.dram_banks)
        ),
    ]
