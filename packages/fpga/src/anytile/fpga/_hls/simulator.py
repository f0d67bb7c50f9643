"""Runs a generated kernel on the simulator."""

import dataclasses
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from anytile._graph.ir import Extent, Graph, Span
from anytile._report import Report
from anytile.backend import HostBuffer
from anytile.fpga._dataflow.network import sizes
from anytile.fpga._hls.build import compile_generated
from anytile.fpga._hls.launch import INPUT, OUTPUT, VALUE, Argument, Job, Simulator


def call(graph: Graph, extent: Extent, address: str = "arguments[{}].data") -> str:
    """C++ that calls the kernel, given the `address` of each of its buffers and values."""
    casts = ["*(float*)" if span is Span.SCALAR else "(const Beat*)" for span in graph.inputs]
    casts += ["(Beat*)"] * len(graph.results) + ["*(Count*)"] * len(sizes(graph, extent))
    return f"{graph.name}_kernel({', '.join(cast + address.format(n) for n, cast in enumerate(casts))})"


def compile_kernel(sources: Mapping[str, str], graph: Graph, extent: Extent) -> Path:
    files = {name: text for name, text in sources.items() if name != "Makefile"}
    return compile_generated(files, f"{graph.name}_kernel", call(graph, extent))


@dataclasses.dataclass(frozen=True)
class Simulation:
    """Implements `Executable`."""

    simulator: Simulator
    library: Path
    graph: Graph
    extent: Extent

    def __call__(self, inputs: Sequence[Any], outputs: Sequence[HostBuffer], profile: bool) -> Report | None:
        arguments = [
            Argument(f"in{n}", VALUE, struct.pack("f", x), 4)
            if isinstance(x, float)
            else Argument(f"in{n}", INPUT, x.memory.read_only(), x.nbytes)
            for n, x in enumerate(inputs)
        ]
        arguments += [Argument(f"out{n}", OUTPUT, y.memory, y.nbytes) for n, y in enumerate(outputs)]
        counts = sizes(self.graph, self.extent)
        arguments += [Argument(name, VALUE, struct.pack("Q", count), 8) for name, count in counts.items()]
        job = Job(f"{self.graph.name}_kernel", self.library, tuple(arguments), is_generated=True)
        return self.simulator.run(job, profile=profile)[1]
