"""The flow of the Arria 10."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from anytile import DeviceUnavailable, ResourceError, TileKind
from anytile.backend import BlockKernel, DeviceSpec, Launcher, Signature, Target, TileInfo
from anytile.backend.ir import Function, Geometry, Group
from anytile.fpga._codegen.blocks import opencl as blocks_codegen
from anytile.fpga._codegen.blocks.interface import Interface
from anytile.fpga._codegen.blocks.plan import Plan
from anytile.fpga._codegen.circuit import Run, Wiring, wire
from anytile.fpga._codegen.dataflow import opencl as codegen
from anytile.fpga._codegen.dataflow.memory import WORD, for_memory_ports
from anytile.fpga._codegen.dataflow.network import Fabric, Network, Options
from anytile.fpga._flows import blocks
from anytile.fpga._vendor import make
from anytile.fpga._vendor.opencl import host, runtimes
from anytile.fpga._vendor.opencl.host import Card, Program

# An M20K is 512 words deep at its widest, so a shallower channel would save none.
ARRIA10 = Fabric("the Arria 10", ram_bytes=2713 * 20 * 1024 // 8, least_depth=512, streams_inputs=False)
DEFAULT_BOARD = "a10gx"
MAX_KERNELS = 30
"""The emulator runs kernels on 32 threads, and one that has none would hold up the others for ever."""

_MAKEFILE = """\
# Builds the kernels with Intel's FPGA SDK for OpenCL. `make BOARD=...` overrides the board.
{board}

{top}.aocx: {files} Makefile build/settings
\t$(LIST_HEADERS)
\taoc -board="$$BOARD" -I . $< -o build/$@
\tmv build/$@ $@

# The area and each loop's initiation interval, in minutes rather than hours.
{top}.aocr: {files} Makefile build/settings
\t$(LIST_HEADERS)
\taoc -rtl -report -board="$$BOARD" -I . $< -o build/$@
\tmv build/$@ $@

{rules}"""


class OpenClFlow:
    word = WORD
    block_target: Target | None = blocks.TARGET
    capacity = 8 << 30  # as on Intel's accelerator card
    tiles = (TileInfo(0, 0, TileKind.IO, 0), TileInfo(1, 0, TileKind.COMPUTE, ARRIA10.ram_bytes))

    def __init__(self, spec: DeviceSpec, *, board: str | None = None) -> None:
        self._board = None if board is None else make.check_setting("board", board)
        runtime = runtimes.INTEL_BOARD if self._board else runtimes.emulator()
        if runtime is None:
            raise DeviceUnavailable(f"cannot open {spec.name} without board=: {runtimes.NO_EMULATOR}")
        self._card = Card(spec, runtime, {})

    def kernel_options(
        self,
        *,
        lanes: int | None = None,
        depths: Mapping[str, int] | None = None,
        binary: str | os.PathLike[str] | None = None,
    ) -> Options:
        return Options.checked(lanes, depths, binary)

    def wire(self, function: Function, group: Group, native: str | None) -> Wiring:
        return for_memory_ports(wire(function, group, native, ()))

    def generate(self, wiring: Wiring, options: Options) -> dict[str, str]:
        network = Network(wiring.circuit, wiring.extent, options, ARRIA10)
        if (count := len(network.partition.units)) > MAX_KERNELS:
            raise ResourceError(
                f"{wiring.circuit.name}: an OpenCL program may have {MAX_KERNELS} kernels, and its stages "
                f"and reductions make {count}; use fewer, or split the function"
            )
        return self._project(network.top, codegen.generate(network))

    def generate_blocks(self, kernel: BlockKernel, geometry: Geometry, options: Options) -> dict[str, str]:
        plan = Plan(kernel, geometry, options, ARRIA10)
        sources, kernels = blocks_codegen.generate(plan)
        if len(kernels) > MAX_KERNELS:
            raise ResourceError(
                f"{kernel.signature.name}: an OpenCL program may have {MAX_KERNELS} kernels, and its arrays "
                f"make {len(kernels)}; split it into several"
            )
        interface = plan.interface(runtimes.INTEL_BOARD.platform, f"{plan.top}.aocx", kernels)
        return self._project(plan.top, sources) | interface

    def load(self, sources: Mapping[str, str], wiring: Wiring, options: Options) -> Run:
        circuit, extent = wiring.circuit, wiring.extent
        network = Network(circuit, extent, options, ARRIA10)
        binary = self._binary(sources, network.top, options)
        return Program(self._card, binary, _kernels(network), circuit, extent, network.lanes)

    def load_blocks(self, sources: Mapping[str, str], signature: Signature, options: Options) -> Launcher:
        binary = self._binary(sources, f"{signature.name}_kernel", options)
        return blocks.OnCard(signature, Interface.among(sources), self._card, binary)

    exported_driver = staticmethod(host.exported_driver)

    def for_driver(self, wiring: Wiring, options: Options) -> Mapping[str, Any]:
        network = Network(wiring.circuit, wiring.extent, options, ARRIA10)
        return host.for_driver(wiring, runtimes.INTEL_BOARD, f"{network.top}.aocx", _kernels(network))

    def release(self) -> None:
        self._card.worker.close()

    def _project(self, top: str, sources: dict[str, str]) -> dict[str, str]:
        board = make.setting("BOARD", self._board or DEFAULT_BOARD)
        files, rules = " ".join(sources), make.rules("BOARD")
        return sources | {"Makefile": _MAKEFILE.format(board=board, top=top, files=files, rules=rules)}

    def _binary(self, sources: Mapping[str, str], top: str, options: Options) -> Path:
        if options.binary:
            return options.binary
        if self._board:
            return make.build(sources, "aoc", [f"{top}.aocx"]) / f"{top}.aocx"
        return self._card.compile(sources, f"{top}.cl")


def _kernels(network: Network) -> dict[str, list[str]]:
    return {unit.name: list(codegen.parameters(network, unit)) for unit in network.partition.units}
