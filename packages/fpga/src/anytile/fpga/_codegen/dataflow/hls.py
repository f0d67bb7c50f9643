"""Writes a network as one Vitis HLS kernel: a dataflow region of loads, units and stores."""

from collections.abc import Sequence

from anytile.fpga._codegen.circuit import Span
from anytile.fpga._codegen.dataflow import text, units
from anytile.fpga._codegen.dataflow.network import PORT_BITS, Fifo, Network
from anytile.fpga._codegen.partition import Unit

_BLOCKS = "(height + ARRAY_ROWS - 1) / ARRAY_ROWS"
_LAYOUTS = {
    Span.FULL: "{1, 1, shape}",
    Span.PER_COLUMN: "{1, rows, {1, columns}}",
    Span.LEFT: "{1, 1, {rows, inner}}",
    Span.RIGHT: f"{{batch, {_BLOCKS}, {{inner, columns}}}}",
    Span.RIGHT_TRANSPOSED: f"{{batch, {_BLOCKS}, {{columns, inner}}}}",
}


def generate(network: Network) -> dict[str, str]:
    writer = _Writer(network)
    parts = [
        units.preamble(network, "ports.hpp", "primitives.hpp"),
        *map(writer.unit, network.partition.units),
        writer.top(),
    ]
    return text.with_headers(f"{network.top}.cpp", "\n\n".join(parts) + "\n", "hls")


def memory_ports(network: Network) -> list[str]:
    circuit = network.circuit
    inputs = [f"in{index}" for index, span in enumerate(circuit.input_spans) if span is not Span.SCALAR]
    return inputs + [f"out{index}" for index in range(len(circuit.results))]


def interface(ports: Sequence[str], parameters: Sequence[str]) -> list[str]:
    return [
        *(
            f"#pragma HLS INTERFACE m_axi port={port} offset=slave bundle=gmem{bundle} "
            f"max_{'read' if port.startswith('in') else 'write'}_burst_length=64"
            for bundle, port in enumerate(ports)
        ),
        *(f"#pragma HLS INTERFACE s_axilite port={parameter.split()[-1]}" for parameter in parameters),
        "#pragma HLS INTERFACE s_axilite port=return",
    ]


def declaration(fifo: Fifo) -> str:
    return (
        f'hls::stream<{fifo.word}> {fifo.name}("{fifo.name}");\n'
        f"#pragma HLS STREAM variable={fifo.name} depth={fifo.depth}"
    )


class _Writer:
    """Implements `units.Dialect`."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.partition = network.partition
        # Then a stream's words are the beats of memory as they are.
        self.is_aligned = "size" in network.sizes and network.lanes * network.element_bits == PORT_BITS

    def pipelined(self, header: str, revisited: str | None = None) -> str:
        # A pipeline that flushes gives its last results without waiting for more input.
        lines = [f"for ({header}) {{", "#pragma HLS PIPELINE II=1 style=flp"]
        if revisited:
            lines.append(f"#pragma HLS DEPENDENCE variable={revisited} inter true distance=INTERLEAVE")
        return "\n".join(lines)

    def unrolled(self, header: str) -> str:
        return f"for ({header}) {{\n#pragma HLS UNROLL"

    def banked(self, word: str, name: str, words: str) -> str:
        return (
            f"static {word} {name}[ARRAY_ROWS][{words}];\n"
            f"#pragma HLS ARRAY_PARTITION variable={name} complete dim=1\n"
            f"#pragma HLS AGGREGATE variable={name}"
        )

    def fetch(self, node: int, unit: Unit, offset: str) -> str:
        return f"{self.network.stream(node, unit)}.read()"

    def emit(self, node: int, word: str, offset: str, used: str | None) -> list[str]:
        return [f"{stream}.write({word});" for stream in self._branches(node)]

    def unit(self, unit: Unit) -> str:
        parameters = [f"{kind} {name}" for name, kind in self._parameters(unit).items()]
        return text.function(f"static void {unit.name}", parameters, units.body(self.network, unit, self))

    def top(self) -> str:
        network, circuit = self.network, self.network.circuit
        parameters = [
            *(
                f"float in{index}" if span is Span.SCALAR else f"const Beat* in{index}"
                for index, span in enumerate(circuit.input_spans)
            ),
            *(f"Beat* out{index}" for index in range(len(circuit.results))),
            *(f"Count {size}" for size in network.sizes),
        ]
        streams = [node for node in circuit.inputs if network.nodes[node].span is not Span.SCALAR]
        calls = [
            *(call for node in streams for call in self._loads(node)),
            *map(self._call, self.partition.units),
            *(call for index in range(len(circuit.results)) for call in self._stores(index)),
        ]
        network.check_fifos()
        body = [
            *interface(memory_ports(network), parameters),
            "",
            "#pragma HLS DATAFLOW",
            f"const Shape shape = {network.shape};",
            *(["const Shape per_row = {rows, 1};"] if Span.PER_ROW in circuit.result_spans else []),
            *(
                f"const Layout {span} = {layout};"
                for span, layout in _LAYOUTS.items()
                if span in circuit.input_spans
            ),
            "",
            *map(declaration, network.fifos),
            "",
            *calls,
        ]
        return text.function(f'extern "C" void {network.top}', parameters, body)

    def _branches(self, node: int) -> list[str]:
        label = self.partition.label(node)
        streams = [self.network.stream(node, unit) for unit in self.partition.consumers(node)]
        return streams + [f"{label}_to_{port}" for port in self.network.results_of(node)]

    def _parameters(self, unit: Unit) -> dict[str, str]:
        network = self.network
        streams = [(network.stream(node, unit), node) for node in unit.inputs]
        streams += [(branch, node) for node in unit.outputs for branch in self._branches(node)]
        return (
            {name: f"hls::stream<{network.word(node)}>&" for name, node in streams}
            | dict.fromkeys(network.scalar_inputs(unit), "float")
            | dict.fromkeys(network.size_inputs(unit), "Count")
        )

    def _call(self, unit: Unit) -> str:
        self.network.add_streams_into(unit)
        return text.listing(unit.name, list(self._parameters(unit)), ";")

    def _loads(self, node: int) -> list[str]:
        port, layout = self.partition.label(node), self.network.nodes[node].span
        if self.is_aligned:
            return [text.listing("load", [port, layout, *self._branches(node)], ";")]
        self.network.add_fifo(lines := f"{port}_lines", "Line")
        return [
            f"load({port}, {layout}, {lines});",
            text.listing("align", [lines, layout, *self._branches(node)], ";"),
        ]

    def _stores(self, index: int) -> list[str]:
        port, node = f"out{index}", self.partition.results[index]
        shape = "per_row" if self.network.nodes[node].span is Span.PER_ROW else "shape"
        self.network.add_fifo(words := f"{self.partition.label(node)}_to_{port}", self.network.word(node))
        if self.is_aligned:
            return [f"store({port}, {shape}, {words});"]
        self.network.add_fifo(lines := f"{port}_lines", "Line")
        return [f"pack({words}, {shape}, {lines});", f"store({port}, {shape}, {lines});"]
