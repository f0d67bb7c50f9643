"""Runs a generated kernel on the simulator."""

import dataclasses
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path

from anytile import Report
from anytile.backend import Pointer
from anytile.fpga._codegen.circuit import Circuit, Extent, Span
from anytile.fpga._codegen.dataflow.network import sizes
from anytile.fpga._simulator.hls.build import compile_generated
from anytile.fpga._simulator.hls.launch import INPUT, OUTPUT, VALUE, Argument, Job, Simulator


def call(circuit: Circuit, extent: Extent, address: str = "arguments[{}].data") -> str:
    """C++ that calls the kernel, given the `address` of each of its buffers and values."""
    casts = ["*(float*)" if span is Span.SCALAR else "(const Beat*)" for span in circuit.input_spans]
    casts += ["(Beat*)"] * len(circuit.results) + ["*(Count*)"] * len(sizes(circuit, extent))
    return f"{circuit.name}_kernel({', '.join(cast + address.format(n) for n, cast in enumerate(casts))})"


def compile_kernel(sources: Mapping[str, str], circuit: Circuit, extent: Extent) -> Path:
    files = {name: text for name, text in sources.items() if name != "Makefile"}
    return compile_generated(files, f"{circuit.name}_kernel", call(circuit, extent))


@dataclasses.dataclass(frozen=True)
class Simulation:
    """Implements `Run`."""

    simulator: Simulator
    library: Path
    circuit: Circuit
    extent: Extent

    def __call__(
        self, inputs: Sequence[Pointer | float], outputs: Sequence[Pointer], profile: bool
    ) -> Report | None:
        def nbytes(span: Span) -> int:
            return self.extent.elements(span) * self.circuit.dtype.itemsize

        arguments = [
            Argument(f"in{n}", INPUT, x.buffer.memory.read_only(), nbytes(span), x.offset)
            if isinstance(x, Pointer)
            else Argument(f"in{n}", VALUE, struct.pack("f", x), 4)
            for n, (x, span) in enumerate(zip(inputs, self.circuit.input_spans, strict=True))
        ]
        arguments += [
            Argument(f"out{n}", OUTPUT, y.buffer.memory, nbytes(span), y.offset)
            for n, (y, span) in enumerate(zip(outputs, self.circuit.result_spans, strict=True))
        ]
        counts = sizes(self.circuit, self.extent)
        arguments += [Argument(name, VALUE, struct.pack("Q", count), 8) for name, count in counts.items()]
        job = Job(f"{self.circuit.name}_kernel", self.library, tuple(arguments), is_generated=True)
        return self.simulator.run(job, profile=profile)[1]
