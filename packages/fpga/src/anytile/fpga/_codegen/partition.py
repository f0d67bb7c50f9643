"""A circuit's units and streams."""

from anytile.backend.dtypes import BOOL
from anytile.backend.ir import Operation
from anytile.fpga._codegen.circuit import Cell, Circuit
from anytile.fpga._codegen.cut import Cut, Kind, Step, Unit
from anytile.fpga._codegen.spans import Span

MATMUL_DEPTH = 4
"""The multiply-accumulate units in each lane of a matmul."""


class Partition(Cut):
    def __init__(self, circuit: Circuit) -> None:
        self.circuit = circuit
        self.nodes = circuit.cells
        steps = {
            position: Step(_kind(node), node.args, node.op is Operation.STAGE)
            for position, node in enumerate(self.nodes)
            if node.span is not Span.SCALAR
        }
        super().__init__(steps, circuit.results)

    def bits(self, node: int) -> int:
        dtype = self.nodes[node].dtype
        return 1 if dtype == BOOL else 8 * dtype.itemsize

    def label(self, node: int) -> str:
        cell = self.nodes[node]
        return f"in{cell.detail}" if cell.op is Operation.ARRAY else f"v{node}"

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

    def _inputs(self, unit: Unit) -> list[int]:
        inputs = super()._inputs(unit)
        only_repeats = unit.kind is Kind.STAGE and all(self.nodes[arg].span is Span.PER_ROW for arg in inputs)
        return [*inputs, self._any_stream()] if only_repeats else inputs

    def _any_stream(self) -> int:
        """A stream that tells a unit which only repeats a value how often to do so."""
        return next(
            position
            for position, node in enumerate(self.nodes)
            if node.op in (Operation.ARRAY, Operation.DOT) and node.span in (Span.FULL, Span.PER_COLUMN)
        )


def _kind(node: Cell) -> Kind | None:
    if node.op is Operation.ARRAY:
        return None
    if node.op is Operation.DOT:
        return Kind.MATMUL
    if node.op is Operation.REDUCE:
        return Kind.REDUCE
    return Kind.ROWS if node.span is Span.PER_ROW else Kind.STAGE
