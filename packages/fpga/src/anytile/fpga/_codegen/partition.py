"""Cuts a circuit into units of hardware, and says which streams join them."""

import enum
from dataclasses import dataclass, field

from anytile.backend.dtypes import BOOL
from anytile.backend.ir import Operation
from anytile.fpga._codegen.circuit import Cell, Circuit, Span

MATMUL_DEPTH = 4
"""The multiply-accumulate units in each lane of a matmul."""


class Kind(enum.StrEnum):
    """In the order in which the units of one level feed each other."""

    MATMUL = "matmul"
    ROWS = "rows"  # arithmetic on the results of reductions, one value a row
    STAGE = "stage"  # arithmetic on elements
    REDUCE = "reduce"


@dataclass(eq=False)
class Unit:
    name: str
    kind: Kind
    nodes: list[int] = field(default_factory=list)
    inputs: list[int] = field(default_factory=list)
    """The nodes that arrive as streams. Scalars are wires, and each unit works out those that it needs."""
    outputs: list[int] = field(default_factory=list)


class Partition:
    """A level ends at each `stage` and each reduction. Its elementwise nodes make one unit."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.nodes = circuit.cells
        self.results = circuit.results
        self.units = self._group()
        self.producers = {node: unit for unit in self.units for node in unit.nodes}
        self._connect()

    def consumers(self, node: int) -> list[Unit]:
        return [unit for unit in self.units if node in unit.inputs]

    def bits(self, node: int) -> int:
        dtype = self.nodes[node].dtype
        return 1 if dtype == BOOL else 8 * dtype.itemsize

    def label(self, node: int) -> str:
        cell = self.nodes[node]
        return f"in{cell.detail}" if cell.op is Operation.ARRAY else f"v{node}"

    def rows_held(self, node: int, consumer: Unit) -> int:
        """How many reductions a stream goes around. Each keeps it waiting for a whole row."""
        if node in self.producers:
            return self._rows_in[consumer] - self._rows_out(node)
        return self._rows_in[consumer] - min(self._rows_in[unit] for unit in self.consumers(node))

    def row_buffer_bits(self) -> int:
        """The bits of RAM that each column of a row costs."""
        if self.circuit.multiplies_matrices:
            return 32
        return sum(
            self.rows_held(node, unit) * self.bits(node)
            for unit in self.units
            for node in unit.inputs
            if self.nodes[node].span is not Span.PER_ROW
        )

    def _group(self) -> list[Unit]:
        usable_from = [0] * len(self.nodes)
        units: dict[tuple[int, int, int], Unit] = {}
        for position, node in enumerate(self.nodes):
            if node.op is Operation.ARRAY or node.span is Span.SCALAR:
                continue
            level = max(usable_from[arg] for arg in node.args)
            kind = _kind(node)
            usable_from[position] = level + (node.op is Operation.STAGE or kind is Kind.REDUCE)
            alone = position if kind is Kind.REDUCE else 0
            units.setdefault((level, list(Kind).index(kind), alone), Unit("", kind)).nodes.append(position)
        ordered = [units[key] for key in sorted(units)]
        for kind in Kind:
            for number, unit in enumerate(unit for unit in ordered if unit.kind is kind):
                unit.name = f"{kind}{number}"
        return ordered

    def _connect(self) -> None:
        self._rows_in: dict[Unit, int] = {}
        for unit in self.units:
            args = dict.fromkeys(arg for node in unit.nodes for arg in self.nodes[node].args)
            streams = [arg for arg in args if self.nodes[arg].span is not Span.SCALAR]
            unit.inputs = [arg for arg in streams if self.producers.get(arg) is not unit]
            if unit.kind is Kind.STAGE and all(self.nodes[arg].span is Span.PER_ROW for arg in unit.inputs):
                unit.inputs.append(self._any_stream())
            made = [node for node in unit.inputs if node in self.producers]
            self._rows_in[unit] = max(map(self._rows_out, made), default=0)
        wanted = {*self.results, *(node for unit in self.units for node in unit.inputs)}
        for unit in self.units:
            unit.outputs = [node for node in unit.nodes if node in wanted]

    def _any_stream(self) -> int:
        """A stream that tells a unit which only repeats a value how often to do so."""
        return next(
            position
            for position, node in enumerate(self.nodes)
            if node.op in (Operation.ARRAY, Operation.DOT) and node.span in (Span.FULL, Span.PER_COLUMN)
        )

    def _rows_out(self, node: int) -> int:
        producer = self.producers[node]
        return self._rows_in[producer] + (producer.kind is Kind.REDUCE)


def _kind(node: Cell) -> Kind:
    if node.op is Operation.DOT:
        return Kind.MATMUL
    if node.op is Operation.REDUCE:
        return Kind.REDUCE
    return Kind.ROWS if node.span is Span.PER_ROW else Kind.STAGE
