"""Writes a plan as Intel OpenCL: a single-work-item kernel for each unit, and channels between them."""

from anytile.backend import BlockKernel
from anytile.backend.ir import Lines, braces
from anytile.fpga._codegen.blocks.plan import Plan, Port
from anytile.fpga._codegen.blocks.unit import Unit
from anytile.fpga._codegen.dataflow import opencl, text


def generate(plan: Plan) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The sources, and the names of each kernel's arguments."""
    compute = _Kernel(plan, plan.compute, "compute", [] if plan.streamed else list(plan.ports.values()))
    kernels = [compute] + [
        _Kernel(plan, port.accesses, f"{'store' if port.is_output else 'load'}_{port.name}", [port])
        for port in plan.ports.values()
        if port.accesses
    ]
    parts = [
        plan.preamble("blocks.h", "ports.h", "primitives.h"),
        "\n".join(map(opencl.declaration, plan.fifos)),
        *(kernel.function() for kernel in kernels),
    ]
    plan.check(compute.held_bytes)
    sources = text.with_headers(f"{plan.top}.cl", "\n\n".join(filter(None, parts)) + "\n", "opencl")
    return sources, {kernel.title: list(kernel.parameters) for kernel in kernels}


class _Kernel(Unit):
    def __init__(self, plan: Plan, kernel: BlockKernel, title: str, ports: list[Port]) -> None:
        super().__init__(plan, kernel)
        memory = {p.name: f"__global {'' if p.is_output else 'const '}Bits{p.bits}* restrict" for p in ports}
        self.title, self.parameters = title, memory | self.numbers()

    def function(self) -> str:
        declared = [f"{kind} {name}" for name, kind in self.parameters.items()]
        return text.function(
            f"SINGLE_WORK_ITEM void {self.title}", declared, map(str.lstrip, self.programs())
        )

    def pipelined(self, head: str, body: Lines, interval: int = 1) -> Lines:
        return braces(head, body)  # aoc pipelines every loop of such a kernel

    def unrolled(self, head: str, body: Lines) -> Lines:
        return ["#pragma unroll", *braces(head, body)]

    def ram(self, kind: str, name: str, size: int, banks: int) -> Lines:
        return [f"{kind} {name}[{size}];"]

    def read(self, port: Port) -> str:
        return f"read_channel_intel({port.stream})"

    def write(self, port: Port, word: str) -> str:
        return f"write_channel_intel({port.stream}, {word});"

    def read_element(self, port: Port, place: str) -> str:
        return f"{port.name}[{place}]"

    def write_element(self, port: Port, place: str, bits: str) -> str:
        return f"{port.name}[{place}] = {bits};"

    def move_run(self, port: Port) -> Lines:
        element, lane = f"{port.name}[run.first + (column + lane) * run.stride]", "word.lane[lane]"
        copy = f"{element} = {lane}" if port.is_output else f"{lane} = {element}"
        lanes = self.unrolled(
            "for (int lane = 0; lane < LANES; ++lane)", [f"if (column + lane < run.count) {copy};"]
        )
        if port.is_output:
            body = [f"const {port.word} word = {self.read(port)};", *lanes]
        else:
            body = [f"{port.word} word = {{{{0}}}};", *lanes, self.write(port, "word")]
        return braces("for (int column = 0; column < run.width; column += LANES)", body)
