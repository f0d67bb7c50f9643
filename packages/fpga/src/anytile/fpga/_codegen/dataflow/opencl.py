"""Writes a network as Intel OpenCL: a single-work-item kernel for each unit, and channels between them."""

from anytile.fpga._codegen.dataflow import text, units
from anytile.fpga._codegen.dataflow.network import Fifo, Network
from anytile.fpga._codegen.partition import Unit


def generate(network: Network) -> dict[str, str]:
    writer = _Writer(network)
    for unit in network.partition.units:
        network.add_streams_into(unit)
    network.check_fifos()
    parts = [
        units.preamble(network, "ports.h", "primitives.h"),
        "\n".join(map(declaration, network.fifos)),
        *map(writer.kernel, network.partition.units),
    ]
    return text.with_headers(f"{network.top}.cl", "\n\n".join(filter(None, parts)) + "\n", "opencl")


def declaration(fifo: Fifo) -> str:
    return f"channel {fifo.word} {fifo.name} __attribute__((depth({fifo.depth})));"


def parameters(network: Network, unit: Unit) -> dict[str, str]:
    """The names and types of a unit's arguments."""
    arrays = [network.partition.label(node) for node in unit.inputs if node not in network.streamed(unit)]
    results = [port for node in unit.outputs for port in network.results_of(node)]
    return (
        dict.fromkeys(arrays, "__global const Element* restrict")
        | dict.fromkeys(network.scalar_inputs(unit), "float")
        | dict.fromkeys(results, "__global Element* restrict")
        | dict.fromkeys(network.size_inputs(unit), "Count")
    )


class _Writer:
    """Implements `units.Dialect`."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def pipelined(self, header: str, revisited: str | None = None) -> str:
        promise = f"#pragma ivdep array({revisited}) safelen(INTERLEAVE)\n" if revisited else ""
        return f"{promise}for ({header}) {{"  # aoc pipelines every loop of such a kernel

    def unrolled(self, header: str) -> str:
        return f"#pragma unroll\nfor ({header}) {{"

    def banked(self, word: str, name: str, words: str) -> str:
        return f"{word} {name}[ARRAY_ROWS][{words}];"

    def fetch(self, node: int, unit: Unit, offset: str) -> str:
        if node in self.network.streamed(unit):
            return f"read_channel_intel({self.network.stream(node, unit)})"
        return f"load({self.network.partition.label(node)} + {offset})"

    def emit(self, node: int, word: str, offset: str, used: str | None) -> list[str]:
        network = self.network
        return [
            *(
                f"write_channel_intel({network.stream(node, u)}, {word});"
                for u in network.partition.consumers(node)
            ),
            *(
                f"store({port} + {offset}, {word}, {used});" if used else f"{port}[{offset}] = {word};"
                for port in network.results_of(node)
            ),
        ]

    def kernel(self, unit: Unit) -> str:
        declared = [f"{kind} {name}" for name, kind in parameters(self.network, unit).items()]
        return text.function(
            f"SINGLE_WORK_ITEM void {unit.name}", declared, units.body(self.network, unit, self)
        )
