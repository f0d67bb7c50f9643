"""The flow of the ECP5 models."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from anytile import DeviceUnavailable, ResourceError, TileKind
from anytile.backend import HOST_MEMORY, BlockKernel, DeviceSpec, Primitive, Signature, Target, TileInfo
from anytile.backend.ir import Function, Geometry, Group
from anytile.backend.sim import Worker, check_schedule_seed
from anytile.fpga._codegen.circuit import Circuit, Run, Wiring, wire
from anytile.fpga._codegen.options import check_count, check_depths, depths_of_launch
from anytile.fpga._codegen.partition import Partition
from anytile.fpga._codegen.rtl import verilog
from anytile.fpga._codegen.rtl.design import Design, Request, Shell
from anytile.fpga._codegen.rtl.parts import BRAM_BITS, PARTS, Part
from anytile.fpga._flows.flow import no_blocks
from anytile.fpga._flows.launch import CircuitLaunch
from anytile.fpga._simulator.rtl import cxxrtl
from anytile.fpga._simulator.rtl.simulator import Simulation
from anytile.fpga._vendor import synthesis

MAX_LANES = 256
MAX_OPERATIONS = 4096
"""Of a circuit, times its lanes. The largest part holds a twentieth as many adders."""
USUAL_ROW = 4096
"""Rows up to this length share one design. Beyond it there is one for each power of two."""

_EXPANDED = (Primitive.ERF, Primitive.ERFC, Primitive.EXPIT, Primitive.TANH, Primitive.RECIPROCAL)


@dataclass(frozen=True)
class Options:
    lanes: int
    depths: tuple[tuple[str, int], ...]
    waveform: Path | None

    def of_launch(self, folder: str) -> "Options":
        """For one of several."""
        waveform = self.waveform and self.waveform.with_stem(f"{self.waveform.stem}-{folder}")
        return Options(self.lanes, tuple(depths_of_launch(dict(self.depths), folder).items()), waveform)


class RtlFlow:
    word = 1
    block_target: Target | None = None
    capacity = HOST_MEMORY  # the chip holds no buffers: the host streams them through it

    def __init__(self, spec: DeviceSpec, *, schedule_seed: int | None = None) -> None:
        self._seed = check_schedule_seed(schedule_seed)
        self._open(spec, PARTS[spec.model])

    def _open(self, spec: DeviceSpec, part: Part) -> None:
        if spec.index != 0:
            raise DeviceUnavailable(f"cannot open {spec.name} at index {spec.index}: it has only index 0")
        self._part = part
        self._worker = Worker(spec.timeout)
        fabric = TileInfo(1, 0, TileKind.COMPUTE, self._part.brams * BRAM_BITS // 8)
        self.tiles = (TileInfo(0, 0, TileKind.IO, 0), fabric, TileInfo(2, 0, TileKind.IO, 0))

    def kernel_options(
        self,
        *,
        lanes: int = 1,
        depths: Mapping[str, int] | None = None,
        waveform: str | os.PathLike[str] | None = None,
    ) -> Options:
        if not isinstance(waveform, str | os.PathLike | None):
            raise TypeError(f"kernel: waveform must be the path of a VCD file to write, not {waveform!r}")
        return Options(
            check_count("lanes", lanes, MAX_LANES),
            tuple(sorted(check_depths(depths).items())),
            None if waveform is None else Path(waveform).absolute(),
        )

    def launch(self, function: Function, group: Group, native: str | None, options: Options) -> CircuitLaunch:
        return CircuitLaunch(self, wire(function, group, native, _EXPANDED), options)

    def generate(self, wiring: Wiring, options: Options) -> dict[str, str]:
        design, sources = verilog.generate(self._request(wiring, options))
        return synthesis.project(design, sources, self._shell(design, sources), self._part)

    def load(self, sources: Mapping[str, str], wiring: Wiring, options: Options) -> Run:
        self._worker.start()
        request = self._request(wiring, options)
        design, generated = verilog.generate(request)
        library = cxxrtl.compile_model(design, sources, waveform=options.waveform is not None)
        is_edited = not generated.items() <= sources.items()
        return Simulation(
            self._worker, library, request, design, wiring, self._seed, options.waveform, is_edited
        )

    def generate_blocks(self, kernel: BlockKernel, geometry: Geometry, options: Options) -> NoReturn:
        raise no_blocks(kernel.signature.name)

    def load_blocks(self, sources: Mapping[str, str], signature: Signature, options: Options) -> NoReturn:
        raise no_blocks(signature.name)

    def synthesize(
        self,
        sources: Mapping[str, str],
        wiring: Wiring,
        options: Options,
        folder: Path,
        force: bool,
    ) -> synthesis.Synthesis:
        design, generated = verilog.generate(self._request(wiring, options))
        if generated.items() <= sources.items():  # postprocess could have made it smaller
            synthesis.refuse_the_hopeless(design, self._part)
        shell = self._shell(design, generated)
        return synthesis.synthesize(design, sources, shell, self._part, folder, force=force)

    def exported_driver(self) -> Mapping[str, str]:
        return {}

    def for_driver(self, wiring: Wiring, options: Options) -> Mapping[str, Any]:
        return {}

    def release(self) -> None:
        self._worker.close()

    def _shell(self, design: Design, kernel: Mapping[str, str]) -> Shell:
        return synthesis.bare_shell(design, self._part)

    def _request(self, wiring: Wiring, options: Options) -> Request:
        circuit = wiring.circuit
        operations = sum(bool(node.args) for node in circuit.cells)
        if operations * options.lanes > MAX_OPERATIONS:
            raise ResourceError(
                f"{circuit.name}: an RTL kernel may have {MAX_OPERATIONS:,} operators, not {operations:,} "
                f"in each of {options.lanes} lanes; use fewer lanes, or split it into several kernels"
            )
        row_words = -(-self._row_capacity(circuit, wiring.extent.columns) // options.lanes)
        return Request(circuit, options.lanes, row_words, options.depths)

    def _row_capacity(self, circuit: Circuit, columns: int) -> int:
        bits = Partition(circuit).row_buffer_bits()
        if not bits:
            return 0
        # A ninth of a block RAM goes on framing and on widths that do not divide its own.
        limit = self._part.brams * BRAM_BITS * 8 // 9 // bits
        if columns > limit:
            raise ResourceError(
                f"{circuit.name}: the block RAM of {self._part.name} holds rows of up to {limit:,} elements "
                f"at the {bits} bits that this kernel keeps for each, not {columns:,}; use shorter rows"
                + ("" if self._part.name == "ecp5-85k" else ", or the 85k")
            )
        return min(limit, max(USUAL_ROW, 1 << (columns - 1).bit_length()))
