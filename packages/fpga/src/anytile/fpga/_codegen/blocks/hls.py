"""Writes a plan as one Vitis HLS kernel, whose units are the processes of a dataflow region."""

from anytile.backend import BlockKernel
from anytile.backend.ir import Lines, braces
from anytile.fpga._codegen.blocks.plan import Plan, Port
from anytile.fpga._codegen.blocks.unit import Unit
from anytile.fpga._codegen.dataflow import hls, text

_Parameters = dict[str, str]


def generate(plan: Plan) -> tuple[dict[str, str], list[str]]:
    """The sources, and the names of the kernel's parameters."""
    memory = {port.name: "Beat*" if port.is_output else "const Beat*" for port in plan.ports.values()}
    streams = {port.stream: f"hls::stream<{port.word}>&" for port in plan.streamed}
    compute = _Process(plan, plan.compute, "compute", streams or memory)
    before, after = list[_Process](), list[_Process]()
    for port in plan.streamed:
        assert port.accesses
        plan.add_fifo(name := f"{port.name}_lines", line := f"Line<Bits{port.bits}>")
        own, lines = {port.name: memory[port.name]}, {name: f"hls::stream<{line}>&"}
        words = {port.stream: streams[port.stream]}
        steps = [("pack", words | lines), ("store", own | lines)]
        if not port.is_output:
            steps = [("load", own | lines), ("align", lines | words)]
        side = after if port.is_output else before
        side += [_Process(plan, port.accesses, f"{verb}_{port.name}", ends) for verb, ends in steps]

    processes = [*before, compute, *after]
    functions = [process.function() for process in processes]
    plan.check(compute.held_bytes)
    parameters = memory | {name: kind for process in processes for name, kind in process.numbers().items()}
    declared = [f"{kind} {name}" for name, kind in parameters.items()]
    body = [
        *hls.interface(list(memory), declared),
        "",
        "#pragma HLS DATAFLOW",
        *map(hls.declaration, plan.fifos),
        "",
        *(text.listing(process.title, list(process.parameters), ";") for process in processes),
    ]
    parts = [
        plan.preamble("runs.hpp", "primitives.hpp"),
        *functions,
        text.function(f'extern "C" void {plan.top}', declared, body),
    ]
    return text.with_headers(f"{plan.top}.cpp", "\n\n".join(parts) + "\n", "hls"), list(parameters)


class _Process(Unit):
    def __init__(self, plan: Plan, kernel: BlockKernel, title: str, ends: _Parameters) -> None:
        super().__init__(plan, kernel)
        self.title, self._ends, self.parameters = title, ends, ends | self.numbers()

    def function(self) -> str:
        declared = [f"{kind} {name}" for name, kind in self.parameters.items()]
        return text.function(f"static void {self.title}", declared, map(str.lstrip, self.programs()))

    def pipelined(self, head: str, body: Lines, interval: int = 1) -> Lines:
        return braces(head, [f"#pragma HLS PIPELINE II={interval} style=flp", *body])

    def unrolled(self, head: str, body: Lines) -> Lines:
        return braces(head, ["#pragma HLS UNROLL", *body])

    def ram(self, kind: str, name: str, size: int, banks: int) -> Lines:
        partition = f"#pragma HLS ARRAY_PARTITION variable={name} cyclic factor={banks}"
        return [f"static {kind} {name}[{size}];", *[partition] * (banks > 1)]

    def read(self, port: Port) -> str:
        return f"{port.stream}.read()"

    def write(self, port: Port, word: str) -> str:
        return f"{port.stream}.write({word});"

    def read_element(self, port: Port, place: str) -> str:
        return f"read_element<Bits{port.bits}>({port.name}, {place})"

    def write_element(self, port: Port, place: str, bits: str) -> str:
        return f"write_element({port.name}, {place}, {bits});"

    def move_run(self, port: Port) -> Lines:
        source, destination = self._ends
        return [f"{self.title.removesuffix(port.name)}run({source}, run, {destination});"]
