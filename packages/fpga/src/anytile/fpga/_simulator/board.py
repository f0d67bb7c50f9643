"""The `sim` runtime: the whole top level, with the host's bytes on its pins."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from anytile import DeadlockError, KernelFault, Report
from anytile.backend import Pointer
from anytile.backend.sim import CardModel, LinkReport, Worker
from anytile.fpga import _native
from anytile.fpga._board import host
from anytile.fpga._board.protocol import BAUD, CLOCK_HZ, LONGEST_FRAME, PAYLOAD_BYTES, Link, NoAnswer
from anytile.fpga._board.words import Fault, Traffic
from anytile.fpga._codegen.circuit import Run, Wiring
from anytile.fpga._codegen.rtl.design import Design, Request
from anytile.fpga._codegen.rtl.ports import traffic
from anytile.fpga._outputs import waveform_file
from anytile.fpga._simulator.rtl import driver

_CLOCKS_A_BIT = CLOCK_HZ / BAUD
_CLOCKS_A_BYTE = 10 * _CLOCKS_A_BIT
_BOARD = CardModel(
    CLOCK_HZ, 1, 0.0, accuracy="No board has checked this, and it leaves out the delays of USB."
)
_SILENCE_CLOCKS = 4 * PAYLOAD_BYTES  # the board takes a clock for each byte of a request and of its reply


class SimulatedLine:
    """Implements `Line`."""

    def __init__(self, library: Path, waveform: int = -1, clocks_a_bit: float = _CLOCKS_A_BIT) -> None:
        self._library, create_model = driver.load(library)
        self._board = _native.SerialLine(create_model, clocks_a_bit, waveform)
        self._deadline = 0.0

    @property
    def clocks(self) -> int:
        return self._board.clocks

    def write(self, data: bytes) -> None:
        self._board.write(data)
        self._deadline = self.clocks + (len(data) + LONGEST_FRAME) * _CLOCKS_A_BYTE

    def read(self) -> bytes:
        return self._board.read(_SILENCE_CLOCKS) if self.clocks < self._deadline else b""

    def close(self) -> None:
        del self._board  # which writes the end of its waveform


@dataclass(frozen=True)
class BoardSimulation:
    """Implements `Run`."""

    worker: Worker
    library: Path
    request: Request
    design: Design
    wiring: Wiring
    design_id: int
    waveform: Path | None
    bare_kernel: Callable[[], Run]
    """The kernel without the board, whose FIFOs the simulator can see."""

    def __call__(
        self, inputs: Sequence[Pointer | float], outputs: Sequence[Pointer], profile: bool
    ) -> Report | None:
        ports = traffic(self.wiring, self.request.lanes, self.design, inputs, outputs)
        with waveform_file(self.waveform) as waveform:
            ending = self.worker.call(_run, self.library, ports, self.design.top, self.design_id, waveform)
        if isinstance(ending, DeadlockError):
            self.bare_kernel()(inputs, outputs, False)  # stalls too, unless the board's own logic is at fault
        if isinstance(ending, Exception):
            raise ending
        return ending if profile else None


def _run(
    library: Path, ports: Traffic, name: str, design_id: int, waveform: Path | None
) -> Report | Exception:
    """Runs in the worker. An error is returned, so that its waveform is kept."""
    remedy = "check what postprocess changed; waveform='run.vcd' records the board's signals"
    with driver.opened(waveform) as file:
        line = SimulatedLine(library, file)
        link = Link(line, len(ports.inputs) + len(ports.outputs), number=0)
        try:
            host.launch(link, ports, name, design_id)
            serial = LinkReport("the serial port", link.nbytes, 1 / _CLOCKS_A_BYTE)
            return Report(cycles=line.clocks, modelled=False, link=serial, card=_BOARD)
        except NoAnswer as error:
            return KernelFault(f"{name}: the simulated board does not answer ({error}); {remedy}")
        except host.OtherDesign:
            return KernelFault(f"{name}: the simulated board does not send its DESIGN_ID; {remedy}")
        except host.Stall as error:
            return DeadlockError(str(error))
        except Fault as error:
            return KernelFault(str(error))
        finally:
            line.close()
