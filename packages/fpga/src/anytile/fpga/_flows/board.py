"""The flow of the ULX3S."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from anytile import DeviceUnavailable
from anytile.backend import DeviceSpec
from anytile.backend.ir import Access
from anytile.fpga._codegen.circuit import Run, Wiring
from anytile.fpga._codegen.rtl import board as shell
from anytile.fpga._codegen.rtl import verilog
from anytile.fpga._codegen.rtl.design import Design, Shell
from anytile.fpga._codegen.rtl.parts import PARTS
from anytile.fpga._codegen.rtl.ports import walk
from anytile.fpga._codegen.spans import Span
from anytile.fpga._flows.rtl import Options, RtlFlow
from anytile.fpga._simulator.board import BoardSimulation
from anytile.fpga._simulator.rtl import cxxrtl
from anytile.fpga._vendor import synthesis

_EXPORTED = ("driver", "host", "protocol", "serial_port", "words")


class BoardFlow(RtlFlow):
    def __init__(
        self, spec: DeviceSpec, *, part: str = "85k", port: str | os.PathLike[str] | None = None
    ) -> None:
        sizes = {each.size: each for each in PARTS.values()}
        if (size := str(part).strip().lower()) not in sizes:
            raise ValueError(f"device {spec.name}: part must be one of {', '.join(sizes)}, not {part!r}")
        if spec.runtime == "sim" and port is not None:
            raise ValueError(f"device {spec.name}: port= is for a real board; pass runtime='vendor' with it")
        self._seed = self._port = None
        if spec.runtime == "vendor":
            from anytile.fpga._board.serial_port import SerialPort

            if not isinstance(port, str | os.PathLike) or not Path(port).is_char_device():
                raise DeviceUnavailable(
                    f"cannot open {spec.name}: port= must be its serial port, such as '/dev/ttyUSB0', "
                    f"not {port!r}"
                )
            self._port = SerialPort(str(Path(port).absolute()))
        self._open(spec, sizes[size])

    def load(self, sources: Mapping[str, str], wiring: Wiring, options: Options) -> Run:
        request = self._request(wiring, options)
        design, _ = verilog.generate(request)
        design_id = shell.design_id(sources)
        if self._port:
            from anytile.fpga._vendor.board import BoardKernel

            if options.waveform:
                raise ValueError("kernel: a real board has no waveform=; leave it out, or use runtime='sim'")
            return BoardKernel(self._port, request, design, wiring, design_id)
        self._worker.start()
        board = dataclasses.replace(design, top=shell.top_name(design), ports=dict.fromkeys(shell.PINS, 1))
        library = cxxrtl.compile_model(board, shell.with_id(sources), waveform=options.waveform is not None)
        unwatched = dataclasses.replace(options, waveform=None)
        bare_kernel = functools.partial(super().load, shell.with_id(sources), wiring, unwatched)
        return BoardSimulation(
            self._worker, library, request, design, wiring, design_id, options.waveform, bare_kernel
        )

    def synthesize(
        self,
        sources: Mapping[str, str],
        wiring: Wiring,
        options: Options,
        folder: Path,
        force: bool,
    ) -> synthesis.Synthesis:
        return super().synthesize(shell.with_id(sources), wiring, options, folder, force)

    def exported_driver(self) -> Mapping[str, str]:
        package = resources.files("anytile.fpga._board")
        files = {
            f"board/{name}.py": (package / f"{name}.py").read_text(encoding="utf-8") for name in _EXPORTED
        }
        return files | {"board/__init__.py": "", "driver.py": "from board.driver import Driver\n"}

    def for_driver(self, wiring: Wiring, options: Options) -> Mapping[str, Any]:
        circuit, group = wiring.circuit, wiring.group
        sides = ("in", wiring.feeds, circuit.input_spans), ("out", group.writes, circuit.result_spans)
        axes = {
            f"{side}{number}": walk(group, access, span, options.lanes)
            for side, accesses, spans in sides
            for number, (access, span) in enumerate(zip(accesses, spans, strict=True))
            if isinstance(access, Access) and span is not Span.SCALAR
        }
        return {
            "top": f"{circuit.name}_kernel",
            "id_file": shell.ID_FILE,
            "loader": shell.LOADER,
            "axes": axes,
        }

    def _shell(self, design: Design, kernel: Mapping[str, str]) -> Shell:
        return shell.shell(design, kernel)
