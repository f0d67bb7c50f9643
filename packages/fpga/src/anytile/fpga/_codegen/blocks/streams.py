"""The units of a network. Each is one pipelined loop over all the rows, so it never drains between them."""

from anytile.backend import Primitive
from anytile.backend.ir import Lines, Value, block, braces, identity, literal
from anytile.fpga._codegen import cut
from anytile.fpga._codegen.blocks.interface import is_real, number_type
from anytile.fpga._codegen.blocks.network import Network
from anytile.fpga._codegen.blocks.plan import Port
from anytile.fpga._codegen.blocks.unit import Language, Unit, narrowed, total_type, widened
from anytile.fpga._codegen.cut import Kind
from anytile.fpga._codegen.spans import Span

_REDUCTIONS = {Primitive.ADD: "ROW_SUM", Primitive.MAXIMUM: "ROW_MAX", Primitive.MINIMUM: "ROW_MIN"}


class StreamUnit(Unit):
    """Arithmetic, or a reduction."""

    def __init__(self, language: Language, network: Network, unit: cut.Unit) -> None:
        super().__init__(language, network.kernel, unit.name)
        self.network, self.unit = network, unit
        self.names = {value: f"v{node}" for value, node in network.rows.numbers.items()} | (
            {value: name for value, name in self.names.items() if value not in network.kernel.body.arguments}
            | network.scalars
        )
        lengths = network.lengths[: {Kind.ROWS: 1, Kind.MATMUL: None}.get(unit.kind, 2)]
        self.counts = dict.fromkeys(lengths[unit.kind is Kind.MATMUL :], "Count")
        network.add_streams_into(unit)

    def element(self, value: Value) -> str:
        return self.name(self.network.origin(value))

    def lines(self) -> Lines:
        network, unit, scalars = self.network, self.unit, self._scalars()
        values = {node: network.instructions[node].result for node in unit.inputs}
        per_row = {
            node: widened(network.dtype(node), self.fetch(node, ""))
            for node in filter(network.is_per_row, unit.inputs)
        }
        if unit.kind is Kind.ROWS:
            body = [line for node, value in per_row.items() for line in self.define(values[node], value)]
            body += self._arithmetic()
            body += (line for node in unit.outputs for line in self.emit(node, self._sent(node), "row", None))
            return [*scalars, *self.language.pipelined("for (Count row = 0; row < rows; ++row)", body)]

        before = [f"{self.register_type(values[node])} v{node} = 0;" for node in per_row]
        body, lane = [f"if (at.word == 0) v{node} = {value};" for node, value in per_row.items()], Lines()
        for node in (node for node in unit.inputs if node not in per_row):
            is_bias = node in network.sources and self.span(node) is Span.PER_COLUMN
            word = self.fetch(node, "at.column" if is_bias else "at.offset")
            body.append(f"const {network.word(node)} {self._word(node)} = {word};")
            lane += self.define(values[node], widened(network.dtype(node), self._lane(node)))
        body += self._reduction(before, lane) if unit.kind is Kind.REDUCE else self._stage(lane)
        return [f"const Shape shape = {network.shape};", *scalars, *before, *self.walk("shape", body)]

    def walk(self, shape: str, body: Lines, revisited: str = "") -> Lines:
        head = f"for (Cursor at = start(); at.row < {shape}.rows; at = advance(at, {shape}))"
        return self.language.pipelined(head, body, revisited=revisited)

    def each_lane(self, body: Lines) -> Lines:
        return self.language.unrolled("for (int lane = 0; lane < LANES; ++lane)", body)

    def span(self, node: int) -> Span:
        return self.network.rows.spans[self.network.sources[node].array]

    def fetch(self, node: int, offset: str) -> str:
        """The next word of a value, whose first element is at `offset` if it is in memory."""
        if node in self.network.streamed(self.unit):
            self.streams[stream := self.network.stream(node, self.unit)] = self.network.word(node)
            return self.language.read(stream)
        self.ports.append(port := self.network.sources[node])
        return f"load{port.bits}({port.name} + {offset})"

    def emit(self, node: int, word: str, offset: str, used: str | None) -> Lines:
        """Sends a word wherever it goes. `used` counts its lanes, unless it has one value a row."""
        network, lines = self.network, Lines()
        results = [port for port, result in network.results.items() if result == node]
        streamed, stored = (results, []) if network.fabric.streams_inputs else ([], results)
        readers: list[cut.Unit | Port] = [*network.cut.consumers(node), *streamed]
        for reader in readers:
            self.streams[stream := network.stream(node, reader)] = network.word(node)
            lines.append(self.language.write(stream, word))
        for port in stored:
            self.ports.append(port)
            whole = f"store{port.bits}({port.name} + {offset}, {word}, {used});"
            lines.append(whole if used else self.language.write_element(port, offset, word))
        return lines

    def _stage(self, lane: Lines) -> Lines:
        network, outputs = self.network, self.unit.outputs
        if network.native:  # on the bits
            operands = ", ".join(map(self._lane, self.unit.inputs))
            lane = [f"{self._lane(outputs[0])} = {network.native}_bf16({operands});"]
        else:
            lane = [*lane, *self._arithmetic(), *(f"{self._lane(n)} = {self._sent(n)};" for n in outputs)]
        lines = [*(f"{network.word(node)} {self._word(node)};" for node in outputs), *self.each_lane(lane)]
        for node in outputs:
            lines += self.emit(node, self._word(node), "at.offset", "lanes_used(at, shape)")
        return lines

    def _reduction(self, before: Lines, lane: Lines) -> Lines:
        (node,) = self.unit.nodes
        reduce = self.network.instructions[node]
        assert isinstance(reduce, block.Reduce)
        result, combiner, term = reduce.result, reduce.combiner, self.element(reduce.source)
        if is_real(result.dtype):
            before.append("Totals totals = {{0}};")
            lines = ["Floats terms;", *self.each_lane([*lane, f"terms.lane[lane] = {term};"])]
            lines.append(f"accumulate({_REDUCTIONS[combiner]}, &totals, terms, at, shape);")
            total = f"row_total({_REDUCTIONS[combiner]}, &totals, at)"
        else:  # one total keeps up, as integers are added in a clock
            kind, total = total_type(result, combiner), "total"
            before.append(f"{kind} total = 0;")
            added = (
                f"if (lane < lanes_used(at, shape)) part = {self.combined(result, combiner, 'part', term)};"
            )
            lines = [
                f"{kind} part = {literal(identity(combiner, result.dtype), result.dtype)};",
                *self.each_lane([*lane, added]),
                f"total = at.word == 0 ? part : {self.combined(result, combiner, total, 'part')};",
            ]
        ending = [*self.define(result, total), *self.emit(node, self._sent(node), "at.row", None)]
        return lines + braces("if (ends_row(at, shape))", ending)

    def _scalars(self) -> Lines:
        """Each unit works out those that it needs."""
        network, needed = self.network, dict[int, Value]()
        pending = [x for node in self.unit.nodes for x in network.operands(network.instructions[node])]
        while pending:
            value = network.origin(pending.pop())
            if value.size == 1 and (node := network.node(value)) not in needed:
                needed[node] = value
                pending += (
                    network.operands(network.instructions[node]) if node in network.instructions else []
                )
        values = [needed[node] for node in sorted(needed)]
        self.scalars = {network.scalars[x]: number_type(x.dtype) for x in values if x in network.scalars}
        computed = (network.instructions[node] for node in sorted(needed) if node in network.instructions)
        return [line for each in computed for line in self.statement(each)]

    def _arithmetic(self) -> Lines:
        """Rounding is not among it: that happens on the way out."""
        steps = (self.network.instructions[node] for node in self.unit.nodes)
        return [
            x
            for each in steps
            if not isinstance(each, block.Stage | block.Store)
            for x in self.statement(each)
        ]

    def _sent(self, node: int) -> str:
        each = self.network.instructions[node]
        value = each.source if isinstance(each, block.Stage | block.Store) else each.result
        return narrowed(self.network.dtype(node), self.element(value))

    def _word(self, node: int) -> str:
        return f"{self.network.label(node)}_word"

    def _lane(self, node: int) -> str:
        return f"{self._word(node)}.lane[lane]"
