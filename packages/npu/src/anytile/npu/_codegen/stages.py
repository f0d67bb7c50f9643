"""Cuts an elementwise graph into a chain of cores.

Each core hands the next one object that holds every value still needed, inputs among them. A stream that
forks and rejoins so travels as one, and no depth can deadlock it.
"""

from dataclasses import dataclass

from anytile._graph.ir import Graph, Op, Span
from anytile.npu._codegen import kernel
from anytile.npu._codegen.kernel import Port
from anytile.npu._target import AIETileType, Target

STACK_BYTES = 2048

_NATIVE_TILES = {"exp": 1024, "vecadd": 4096}
_TILES = (1024, 512, 256, 128, 64)
_SPARE_BYTES = 2048  # for the kernel's constants


@dataclass(frozen=True)
class Chain:
    """`ports[0]` are the objects that come from the host, `ports[-1]` go back, and stages lie between."""

    ports: tuple[tuple[Port, ...], ...]
    tile: int
    """The elements that one call computes."""
    rounds: int
    """How many calls' worth of objects the first and the last core buffer."""
    object_file: str
    symbols: tuple[str, ...]
    kernels: dict[str, str]

    @property
    def stages(self) -> int:
        return len(self.ports) - 1


def chain(graph: Graph, target: Target) -> Chain:
    inputs = {node.index: position for position, node in enumerate(graph.nodes) if node.op is Op.INPUT}
    arrays = [(inputs[index],) for index, span in enumerate(graph.inputs) if span is not Span.SCALAR]
    scalars = tuple(inputs[index] for index, span in enumerate(graph.inputs) if span is Span.SCALAR)
    reads = (*arrays, scalars) if scalars else tuple(arrays)
    writes = tuple((result,) for result in graph.results)
    if graph.native:
        tile, sources = _NATIVE_TILES[graph.native], kernel.native_sources(graph.native)
        return Chain((reads, writes), tile, 2, f"{graph.native}.o", (f"{graph.native}_bf16_{tile}",), sources)

    limits = target.limits(AIETileType.CoreTile)
    # An object with a DMA takes a descriptor, so too many of them need a core at each end.
    between = _handovers(graph, at_least=int(len(reads) + len(writes) > limits.descriptors))
    ports = (reads, *((port,) for port in between), writes)
    with_dma = max(len(reads), len(writes)) if between else len(reads) + len(writes)
    rounds = 2 if 2 * with_dma <= limits.descriptors else 1

    def core_bytes(tile: int) -> int:
        sizes = [2 * kernel.port_bytes(graph, port, tile) for port in between]
        first, last = (rounds * len(side) * tile * graph.dtype.itemsize for side in (reads, writes))
        return max(a + b for a, b in zip([first, *sizes], [*sizes, last], strict=True))

    room = limits.memory - STACK_BYTES - _SPARE_BYTES
    tile = next((tile for tile in _TILES if core_bytes(tile) <= room), _TILES[-1])
    symbols = tuple(f"{graph.name}_stage{stage}" for stage in range(len(ports) - 1))
    functions = [
        kernel.compute_function(
            graph, symbol, ports[stage], ports[stage + 1], tile, last=symbol == symbols[-1]
        )
        for stage, symbol in enumerate(symbols)
    ]
    sources = kernel.with_headers({"compute.cc": kernel.kernel_file(graph, functions)})
    return Chain(ports, tile, rounds, "compute.o", symbols, sources)


def _handovers(graph: Graph, at_least: int) -> list[Port]:
    """After each stage but the last, the inputs and stage values that the results still need."""
    levels: list[int] = []
    for node in graph.nodes:
        levels.append(max((levels[arg] + (graph.nodes[arg].op is Op.STAGE) for arg in node.args), default=0))
    cuts = [position for position, node in enumerate(graph.nodes) if node.op in (Op.INPUT, Op.STAGE)]
    handovers = []
    for stage in range(max(at_least, *levels)):
        known = {position for position in cuts if levels[position] <= stage}
        handovers.append(tuple(node for node in kernel.needed(graph, graph.results, known) if node in known))
    return handovers
