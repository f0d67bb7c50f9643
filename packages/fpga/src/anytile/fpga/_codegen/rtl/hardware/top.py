"""The top module of a kernel: its ports, its units, and FIFOs that are deep enough between them."""

from collections import Counter

from amaranth.hdl import ClockDomain, Module, Signal

from anytile.fpga._codegen.cut import Kind, Unit
from anytile.fpga._codegen.partition import MATMUL_DEPTH, Partition
from anytile.fpga._codegen.rtl.design import Design, Fifo, Request
from anytile.fpga._codegen.rtl.hardware import streams
from anytile.fpga._codegen.rtl.hardware.elementwise import Elementwise
from anytile.fpga._codegen.rtl.hardware.matmul import Matmul
from anytile.fpga._codegen.rtl.hardware.reduction import Reduction
from anytile.fpga._codegen.rtl.hardware.streams import FIFO_LATENCY, FULL_RATE_DEPTH, Stream
from anytile.fpga._codegen.spans import Span
from anytile.kernels.fpga.rtl.pipeline import Value

# Short rows come no faster than the loop of a reduction turns over, which takes at least this many clocks.
_CLOCKS_A_ROW = 3
# With more than this, a circuit spreads too far over the chip for a control signal to cross it in a clock.
_MOST_NEAR_UNITS, _MOST_NEAR_FIFOS = 10, 4


class Top:
    """Depths come from a timetable of when each unit sees the first word, if nothing stalls.

    Where a stream forks and its branches meet again, the quicker one gets a FIFO for all the words that
    enter while the slower one is on its way: the difference in latency, and a whole row for each reduction
    that it goes around. So the kernel neither deadlocks nor drops below a word a clock.
    """

    def __init__(self, request: Request) -> None:
        self.module = m = Module()
        m.domains.sync = domain = ClockDomain()
        self.ports = [domain.clk, domain.rst]
        self._request = request
        self._partition = partition = Partition(request.circuit)
        self._fifos: list[Fifo] = []
        self._operators: list[str] = []
        self._scalars: dict[int, Value] = {}
        self._sources: dict[int, Stream] = {}
        self._sinks: dict[tuple[int, Unit], Stream] = {}
        self._starts: dict[Unit, int] = {}
        self._latencies: dict[Unit, int] = {}
        widest_join = max(
            (sum(node in partition.producers for node in unit.inputs) for unit in partition.units), default=0
        )
        self._is_spread = len(partition.units) > _MOST_NEAR_UNITS or widest_join > _MOST_NEAR_FIFOS

        self._add_inputs()
        for unit in partition.units:
            self._add_unit(unit)
        for node in self._sources:
            self._distribute(node)
        self.design = Design(
            top=request.top,
            units=[unit.name for unit in partition.units],
            fifos=self._fifos,
            operators=dict(Counter(sorted(self._operators))),
            ports={port.name: len(port) for port in self.ports},
            latency=sum(self._latencies.values()),
        )

    def _stream(self, node: int, name: str) -> Stream:
        lanes = self._request.lanes
        match self._partition.nodes[node].span:
            case Span.PER_ROW:
                lanes = 1
            case Span.LEFT:
                lanes = MATMUL_DEPTH
            case Span.RIGHT | Span.RIGHT_TRANSPOSED:
                lanes *= MATMUL_DEPTH
        return Stream(name, self._partition.bits(node), lanes)

    def _add_inputs(self) -> None:
        nodes = self._partition.nodes
        for index, position in enumerate(self._request.circuit.inputs):
            if nodes[position].span is Span.SCALAR:
                self._scalars[index] = Signal(32, name=f"in{index}")
                self.ports.append(self._scalars[index])
            else:
                self._sources[position] = self._stream(position, f"in{index}")
                self.ports += streams.axi_ports(self.module, self._sources[position], incoming=True)

    def _add_unit(self, unit: Unit) -> None:
        partition = self._partition
        inputs = {node: self._stream(node, f"{unit.name}_{partition.label(node)}") for node in unit.inputs}
        outputs = {node: self._stream(node, partition.label(node)) for node in unit.outputs}
        ends = inputs | outputs
        first = partition.nodes[unit.nodes[0]]
        built: Elementwise | Reduction | Matmul
        match unit.kind:
            case Kind.REDUCE:
                source, sink = ends[first.args[0]], ends[unit.nodes[0]]
                built = Reduction(first.detail, source, sink, self._operators, self._is_spread)
            case Kind.MATMUL:
                left, right = (ends[arg] for arg in first.args)
                built = Matmul(left, right, ends[unit.nodes[0]], self._operators)
                depth = max(self._request.row_words, FULL_RATE_DEPTH)
                self._add_fifo("partial_sums", depth, built.sums_out, built.sums_in, unit.name, unit.name)
            case _:
                built = Elementwise(partition, unit, ends, self._scalars, self._operators, self._is_spread)
        self.module.submodules[unit.name] = built.module
        self._probe(f"{unit.name}_busy", built.busy)
        self._sources |= outputs
        self._sinks |= {(node, unit): stream for node, stream in inputs.items()}
        made = [node for node in unit.inputs if node in partition.producers]
        self._starts[unit] = max(map(self._arrival, made), default=0)
        self._latencies[unit] = built.latency + self._is_spread

    def _arrival(self, node: int) -> int:
        """When a stream's first word can come out of a FIFO. An input is read when it is first needed."""
        if producer := self._partition.producers.get(node):
            return self._starts[producer] + self._latencies[producer] + FIFO_LATENCY
        return min(self._starts[unit] for unit in self._partition.consumers(node))

    def _distribute(self, node: int) -> None:
        partition, source = self._partition, self._sources[node]
        producer = partition.producers.get(node)
        branches = []
        for unit in partition.consumers(node):
            sink = self._sinks[node, unit]
            slack, rows = self._starts[unit] - self._arrival(node), partition.rows_held(node, unit)
            if not (producer or slack or rows):
                branches.append(sink)
                continue
            if partition.nodes[node].span is Span.PER_ROW:
                depth = FULL_RATE_DEPTH + slack // _CLOCKS_A_ROW + rows
            else:
                depth = FULL_RATE_DEPTH + slack + rows * self._request.row_words
            name = f"{source.name}_to_{unit.name}"
            branches.append(source.like(name))
            depth += streams.SKID_WORDS * self._is_spread
            self._add_fifo(name, depth, branches[-1], sink, (producer or source).name, unit.name)
        for index, result in enumerate(partition.results):
            if result == node:
                branches.append(source.like(f"out{index}"))
                self.ports += streams.axi_ports(self.module, branches[-1], incoming=False)
        streams.broadcast(self.module, source, branches)

    def _add_fifo(
        self, name: str, planned: int, source: Stream, sink: Stream, producer: str, consumer: str
    ) -> None:
        depth = dict(self._request.depths).get(name, planned)
        self._fifos.append(Fifo(name, depth, planned, -(-len(source.data) // 8), producer, consumer))
        entry = source.like(f"{name}_entry") if name in self._request.adjustable else source
        signals = (streams.far_fifo if self._is_spread else streams.fifo)(
            self.module, name, depth, entry, sink
        )
        for suffix, value in signals.items():
            self._probe(f"{name}_{suffix}", value)
        if entry is not source:
            self.ports.append(limit := Signal(32, name=f"limit_{name}"))
            has_room = signals["level"] < limit
            self.module.d.comb += [
                entry.payload.eq(source.payload),
                entry.valid.eq(source.valid & has_room),
                source.ready.eq(entry.ready & has_room),
            ]

    def _probe(self, name: str, value: Value) -> None:
        """A wire for the simulator to watch. It drives nothing, so synthesis drops it."""
        self.module.d.comb += Signal(len(value), name=f"probe_{name}", attrs={"keep": 1}).eq(value)
