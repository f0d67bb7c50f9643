"""The flow of the Arria 10."""

import os
from collections.abc import Mapping
from pathlib import Path

from anytile import DeviceUnavailable, ResourceError, TileKind
from anytile.backend import DeviceSpec, TileInfo
from anytile.fpga._codegen.blocks import opencl as codegen
from anytile.fpga._codegen.blocks.fabric import Fabric, Options
from anytile.fpga._codegen.blocks.interface import Interface
from anytile.fpga._codegen.blocks.network import Network
from anytile.fpga._codegen.blocks.plan import Decoupled
from anytile.fpga._flows.blocks import BlockFlow
from anytile.fpga._vendor import make
from anytile.fpga._vendor.opencl import runtimes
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


class OpenClFlow(BlockFlow):
    fabric = ARRIA10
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

    def project(self, plan: Network | Decoupled, scalars: list[str]) -> tuple[dict[str, str], Interface]:
        sources, kernels = codegen.generate(plan)
        if len(kernels) > MAX_KERNELS:
            cause = "stages and reductions" if isinstance(plan, Network) else "arrays"
            raise ResourceError(
                f"{plan.name}: an OpenCL program may have {MAX_KERNELS} kernels, and its {cause} make "
                f"{len(kernels)}; use fewer, or split the function"
            )
        board = make.setting("BOARD", self._board or DEFAULT_BOARD)
        makefile = _MAKEFILE.format(
            board=board, top=plan.top, files=" ".join(sources), rules=make.rules("BOARD")
        )
        interface = Interface(runtimes.INTEL_BOARD.platform, f"{plan.top}.aocx", plan.lanes, scalars, kernels)
        return sources | {"Makefile": makefile}, interface

    def runner(self, sources: Mapping[str, str], interface: Interface, options: Options) -> Program:
        if options.binary:
            binary = options.binary
        elif self._board:
            binary = make.build(sources, "aoc", [interface.binary]) / interface.binary
        else:
            binary = self._card.compile(sources, str(Path(interface.binary).with_suffix(".cl")))
        return Program(self._card, binary, interface)

    def release(self) -> None:
        self._card.close()
