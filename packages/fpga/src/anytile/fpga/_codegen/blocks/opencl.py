"""Writes a plan as Intel OpenCL: a single-work-item kernel for each unit, and channels between them."""

from anytile.backend.ir import Lines, braces
from anytile.fpga._codegen.blocks import text
from anytile.fpga._codegen.blocks.matmul import units_of
from anytile.fpga._codegen.blocks.network import Network
from anytile.fpga._codegen.blocks.plan import Decoupled, Port
from anytile.fpga._codegen.blocks.sweeps import Mover, SweepUnit
from anytile.fpga._codegen.blocks.unit import Unit


def generate(plan: Network | Decoupled) -> tuple[dict[str, str], dict[str, dict[str, str]]]:
    """The sources, and each kernel's arguments."""
    if isinstance(plan, Network):
        units, headers = list[Unit](units_of(_OPENCL, plan)), plan.headers("ports.h", "primitives.h")
    else:
        units = [SweepUnit.compute(_OPENCL, plan), *(_mover(plan, port) for port in plan.accesses)]
        headers = ["ports.h", "primitives.h", "integers.h"]
    bodies = {unit.title: unit.lines() for unit in units}
    kernels = {unit.title: _parameters(unit) for unit in units}
    plan.check()
    parts = [
        plan.preamble(headers),
        "\n".join(
            f"channel {word} {name} __attribute__((depth({depth})));" for name, word, depth, _ in plan.fifos
        ),
        *(text.function(f"SINGLE_WORK_ITEM void {name}", kernels[name], bodies[name]) for name in kernels),
    ]
    return text.with_headers(f"{plan.top}.cl", "\n\n".join(filter(None, parts)) + "\n", "opencl"), kernels


def _parameters(unit: Unit) -> dict[str, str]:
    read = {
        port.name: f"__global const Bits{port.bits}* restrict" for port in unit.ports if not port.is_output
    }
    written = {port.name: f"__global Bits{port.bits}* restrict" for port in unit.ports if port.is_output}
    return read | unit.scalars | written | unit.counts


def _mover(plan: Decoupled, port: Port) -> Mover:
    element, lane = f"{port.name}[run.first + (column + lane) * run.stride]", "word.lane[lane]"
    copy = f"{element} = {lane}" if port.is_output else f"{lane} = {element}"
    lanes = _OPENCL.unrolled(
        "for (int lane = 0; lane < LANES; ++lane)", [f"if (column + lane < run.count) {copy};"]
    )
    if port.is_output:
        body = [f"const {port.word} word = {_OPENCL.read(plan.stream(port))};", *lanes]
    else:
        body = [f"{port.word} word = {{{{0}}}};", *lanes, _OPENCL.write(plan.stream(port), "word")]
    run = braces("for (int column = 0; column < run.width; column += LANES)", body)
    mover = Mover(_OPENCL, plan, port, "store" if port.is_output else "load", run)
    mover.ports.append(port)
    return mover


class _OpenCl:
    """Implements `Language`."""

    def pipelined(self, head: str, body: Lines, interval: int = 1, revisited: str = "") -> Lines:
        promise = [f"#pragma ivdep array({revisited}) safelen(INTERLEAVE)"] if revisited else []
        return promise + braces(head, body)  # aoc pipelines every loop of such a kernel

    def unrolled(self, head: str, body: Lines) -> Lines:
        return ["#pragma unroll", *braces(head, body)]

    def ram(self, kind: str, name: str, size: int, banks: int) -> Lines:
        return [f"{kind} {name}[{size}];"]

    def ram_for_each_row(self, word: str, name: str, words: str) -> Lines:
        return [f"{word} {name}[ARRAY_ROWS][{words}];"]

    def read(self, stream: str) -> str:
        return f"read_channel_intel({stream})"

    def write(self, stream: str, word: str) -> str:
        return f"write_channel_intel({stream}, {word});"

    def read_element(self, port: Port, place: str) -> str:
        return f"{port.name}[{place}]"

    def write_element(self, port: Port, place: str, bits: str) -> str:
        return f"{port.name}[{place}] = {bits};"


_OPENCL = _OpenCl()
