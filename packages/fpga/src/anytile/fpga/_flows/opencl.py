"""The flow of the Arria 10."""

import os
from collections.abc import Mapping
from typing import Any

from anytile import DeviceUnavailable, ResourceError, TileKind
from anytile.backend import DeviceSpec, TileInfo
from anytile.backend.ir import Function, Group
from anytile.fpga._codegen.circuit import Run, Wiring, wire
from anytile.fpga._codegen.dataflow import opencl as codegen
from anytile.fpga._codegen.dataflow.memory import WORD, for_memory_ports
from anytile.fpga._codegen.dataflow.network import Fabric, Network, Options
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
        sources = codegen.generate(network)
        board = make.setting("BOARD", self._board or DEFAULT_BOARD)
        files, rules = " ".join(sources), make.rules("BOARD")
        return sources | {
            "Makefile": _MAKEFILE.format(board=board, top=network.top, files=files, rules=rules)
        }

    def load(self, sources: Mapping[str, str], wiring: Wiring, options: Options) -> Run:
        circuit, extent = wiring.circuit, wiring.extent
        network = Network(circuit, extent, options, ARRIA10)
        if options.binary:
            binary = options.binary
        elif self._board:
            binary = make.build(sources, "aoc", [f"{network.top}.aocx"]) / f"{network.top}.aocx"
        else:
            binary = self._card.compile(sources, f"{network.top}.cl")
        return Program(self._card, binary, _kernels(network), circuit, extent, network.lanes)

    exported_driver = staticmethod(host.exported_driver)

    def for_driver(self, wiring: Wiring, options: Options) -> Mapping[str, Any]:
        network = Network(wiring.circuit, wiring.extent, options, ARRIA10)
        return host.for_driver(wiring, runtimes.INTEL_BOARD, f"{network.top}.aocx", _kernels(network))

    def release(self) -> None:
        self._card.worker.close()


def _kernels(network: Network) -> dict[str, list[str]]:
    return {unit.name: list(codegen.parameters(network, unit)) for unit in network.partition.units}
