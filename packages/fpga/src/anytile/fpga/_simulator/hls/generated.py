"""Runs a generated kernel on the simulator."""

from collections.abc import Mapping, Sequence

from anytile import Report
from anytile.fpga._codegen.blocks.interface import Interface
from anytile.fpga._pieces import Piece, Region, number_bytes
from anytile.fpga._simulator.hls.build import compile_generated
from anytile.fpga._simulator.hls.launch import INPUT, OUTPUT, UPDATE, VALUE, Argument, Job, Simulator


def call(interface: Interface, address: str = "arguments[{}].data") -> str:
    """C++ that calls the kernel, given the `address` of each of its buffers and numbers."""
    ((top, types),) = interface.kernels.items()
    casts = (f"({kind})" if kind.endswith("*") else f"*({kind}*)" for kind in types.values())
    return f"{top}({', '.join(cast + address.format(n) for n, cast in enumerate(casts))})"


class Simulated:
    """Implements `Runner`."""

    def __init__(self, simulator: Simulator, sources: Mapping[str, str], interface: Interface) -> None:
        ((self._top, self._types),) = interface.kernels.items()
        files = {name: text for name, text in sources.items() if name != "Makefile"}
        self._simulator, self._library = simulator, compile_generated(files, self._top, call(interface))

    def step(self, length: int, words: int) -> int:
        return max(1, length)

    def run(self, pieces: Sequence[Piece], profile: bool) -> Report | None:
        (piece,) = pieces
        arguments = tuple(_argument(name, kind, piece[name]) for name, kind in self._types.items())
        job = Job(self._top, self._library, arguments, is_generated=True)
        return self._simulator.run(job, profile=profile)[1]


def _argument(name: str, kind: str, value: Region | float) -> Argument:
    if not isinstance(value, Region):
        return Argument(name, VALUE, data := number_bytes(kind, value), len(data))
    memory = value.buffer.memory
    if not value.is_written:
        return Argument(name, INPUT, memory.read_only(), value.nbytes, value.offset)
    return Argument(name, UPDATE if value.is_read else OUTPUT, memory, value.nbytes, value.offset)
