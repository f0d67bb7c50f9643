"""Writes a plan as one Vitis HLS kernel, whose units are the processes of a dataflow region."""

from collections.abc import Sequence

from anytile.backend.ir import Lines, braces
from anytile.fpga._codegen.blocks import text
from anytile.fpga._codegen.blocks.fabric import PORT_BITS
from anytile.fpga._codegen.blocks.interface import number_type
from anytile.fpga._codegen.blocks.matmul import units_of
from anytile.fpga._codegen.blocks.network import Network
from anytile.fpga._codegen.blocks.plan import Decoupled, Fifo, Port
from anytile.fpga._codegen.blocks.sweeps import Mover, SweepUnit
from anytile.fpga._codegen.blocks.unit import Unit
from anytile.fpga._codegen.spans import Span

_BLOCKS = "(height + ARRAY_ROWS - 1) / ARRAY_ROWS"
_LAYOUTS = {
    Span.FULL: "{1, 1, shape}",
    Span.PER_COLUMN: "{1, rows, {1, columns}}",
    Span.LEFT: "{1, 1, {rows, inner}}",
    Span.RIGHT: f"{{batch, {_BLOCKS}, {{inner, columns}}}}",
    Span.RIGHT_TRANSPOSED: f"{{batch, {_BLOCKS}, {{columns, inner}}}}",
}


def generate(plan: Network | Decoupled) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """The sources, and the kernel's arguments."""
    if isinstance(plan, Network):
        units, headers = list[Unit](units_of(_HLS, plan)), plan.headers("ports.hpp", "primitives.hpp")
    else:
        units, headers = _decoupled_units(plan), ["runs.hpp", "primitives.hpp"]
    bodies = [unit.lines() for unit in units]
    functions = [
        text.function(f"static void {unit.title}", _parameters(unit), body)
        for unit, body in zip(units, bodies, strict=True)
    ]
    calls = [text.listing(unit.title, list(_parameters(unit)), ";") for unit in units]
    parameters = _memory(plan.ports)
    if isinstance(plan, Network):
        parameters |= {name: number_type(value.dtype) for value, name in plan.scalars.items()}
        parameters = {f"in{n}": parameters[f"in{n}"] for n in range(plan.rows.inputs)} | parameters
        parameters |= dict.fromkeys(plan.lengths, "Count")
        shapes, loads = (
            _shapes(plan),
            [call for node in sorted(plan.sources, key=plan.label) for call in _loads(plan, node)],
        )
        calls = [*loads, *calls, *(call for port in plan.results for call in _stores(plan, port))]
    else:
        parameters |= {name: kind for unit in units for name, kind in (unit.scalars | unit.counts).items()}
        shapes = []
    plan.check()
    body = [
        *(
            f"#pragma HLS INTERFACE m_axi port={port.name} offset=slave bundle=gmem{bundle} "
            f"max_{'write' if port.is_output else 'read'}_burst_length=64"
            for bundle, port in enumerate(plan.ports)
        ),
        *(f"#pragma HLS INTERFACE s_axilite port={name}" for name in [*parameters, "return"]),
        "",
        "#pragma HLS DATAFLOW",
        *shapes,
        *(
            f'hls::stream<{word}> {name}("{name}");\n#pragma HLS STREAM variable={name} depth={depth}'
            for name, word, depth, _ in plan.fifos
        ),
        "",
        *calls,
    ]
    parts = [
        plan.preamble(headers),
        *functions,
        text.function(f'extern "C" void {plan.top}', parameters, body),
    ]
    return text.with_headers(f"{plan.top}.cpp", "\n\n".join(parts) + "\n", "hls"), {plan.top: parameters}


def _memory(ports: Sequence[Port]) -> dict[str, str]:
    return {port.name: "Beat*" if port.is_output else "const Beat*" for port in ports}


def _parameters(unit: Unit) -> dict[str, str]:
    streams = {name: f"hls::stream<{word}>&" for name, word in unit.streams.items()}
    return _memory(unit.ports) | streams | unit.scalars | unit.counts


def _add_lines(plan: Network | Decoupled, port: Port) -> Fifo:
    plan.add_fifo(f"{port.name}_lines", f"Line<Bits{port.bits}>")
    return plan.fifos[-1]


def _decoupled_units(plan: Decoupled) -> list[Unit]:
    before, after = list[Unit](), list[Unit]()
    for port in plan.accesses:
        (lines, line, *_), words = _add_lines(plan, port), plan.stream(port)
        steps = [("load", port.name, lines), ("align", lines, words)]
        if port.is_output:
            steps = [("pack", words, lines), ("store", port.name, lines)]
        for verb, first, second in steps:
            mover = Mover(_HLS, plan, port, verb, [f"{verb}_run({first}, run, {second});"])
            mover.streams[lines] = line
            if first == port.name:
                mover.ports.append(port)
            else:
                mover.streams[words] = port.word
            (after if port.is_output else before).append(mover)
    return [*before, SweepUnit.compute(_HLS, plan), *after]


def _shapes(network: Network) -> Lines:
    spans = network.rows.spans
    read = {spans[port.array] for port in network.sources.values()}
    return [
        f"const Shape shape = {network.shape};",
        *["const Shape per_row = {rows, 1};"] * (Span.PER_ROW in spans),
        *(f"const Layout {span} = {layout};" for span, layout in _LAYOUTS.items() if span in read),
        "",
    ]


def _is_aligned(network: Network, port: Port) -> bool:
    """Whether its words are the beats of memory as they are."""
    return "size" in network.lengths and network.lanes * port.bits == PORT_BITS


def _loads(network: Network, node: int) -> Lines:
    port = network.sources[node]
    layout = network.rows.spans[port.array]
    branches = [network.stream(node, unit) for unit in network.cut.consumers(node)]
    if _is_aligned(network, port):
        return [text.listing("load", [port.name, layout, *branches], ";")]
    lines = _add_lines(network, port).name
    return [f"load({port.name}, {layout}, {lines});", text.listing("align", [lines, layout, *branches], ";")]


def _stores(network: Network, port: Port) -> Lines:
    node = network.results[port]
    shape = "per_row" if network.is_per_row(node) else "shape"
    network.add_fifo(words := network.stream(node, port), network.word(node))
    if _is_aligned(network, port):
        return [f"store({port.name}, {shape}, {words});"]
    lines = _add_lines(network, port).name
    return [f"pack({words}, {shape}, {lines});", f"store({port.name}, {shape}, {lines});"]


class _Hls:
    """Implements `Language`."""

    def pipelined(self, head: str, body: Lines, interval: int = 1, revisited: str = "") -> Lines:
        # A pipeline that flushes gives its last results without waiting for more input.
        pragmas = [f"#pragma HLS PIPELINE II={interval} style=flp"]
        if revisited:
            pragmas.append(f"#pragma HLS DEPENDENCE variable={revisited} inter true distance=INTERLEAVE")
        return braces(head, [*pragmas, *body])

    def unrolled(self, head: str, body: Lines) -> Lines:
        return braces(head, ["#pragma HLS UNROLL", *body])

    def ram(self, kind: str, name: str, size: int, banks: int) -> Lines:
        partition = f"#pragma HLS ARRAY_PARTITION variable={name} cyclic factor={banks}"
        return [f"static {kind} {name}[{size}];", *[partition] * (banks > 1)]

    def ram_for_each_row(self, word: str, name: str, words: str) -> Lines:
        return [
            f"static {word} {name}[ARRAY_ROWS][{words}];",
            f"#pragma HLS ARRAY_PARTITION variable={name} complete dim=1",
            f"#pragma HLS AGGREGATE variable={name}",
        ]

    def read(self, stream: str) -> str:
        return f"{stream}.read()"

    def write(self, stream: str, word: str) -> str:
        return f"{stream}.write({word});"

    def read_element(self, port: Port, place: str) -> str:
        return f"read_element<Bits{port.bits}>({port.name}, {place})"

    def write_element(self, port: Port, place: str, bits: str) -> str:
        return f"write_element({port.name}, {place}, {bits});"


_HLS = _Hls()
