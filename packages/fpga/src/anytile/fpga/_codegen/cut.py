"""Cuts a computation into units of hardware, and says which streams join them."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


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


class Step(NamedTuple):
    """How a node that is no scalar is made."""

    kind: Kind | None
    """None for an input."""
    operands: Sequence[int] = ()
    is_staged: bool = False


class Cut:
    """A level ends at each `stage` and each reduction. Its elementwise nodes make one unit."""

    def __init__(self, steps: Mapping[int, Step], results: Sequence[int]) -> None:
        """A node's number is higher than its operands'."""
        self.steps, self.results = steps, results
        self.units = self._group()
        self.producers = {node: unit for unit in self.units for node in unit.nodes}
        self._connect()

    def consumers(self, node: int) -> list[Unit]:
        return [unit for unit in self.units if node in unit.inputs]

    def rows_held(self, node: int, consumer: Unit) -> int:
        """How many reductions a stream goes around. Each keeps it waiting for a whole row."""
        if node in self.producers:
            return self._rows_in[consumer] - self._rows_out(node)
        return self._rows_in[consumer] - min(self._rows_in[unit] for unit in self.consumers(node))

    def _inputs(self, unit: Unit) -> list[int]:
        operands = dict.fromkeys(operand for node in unit.nodes for operand in self.steps[node].operands)
        return [node for node in operands if node in self.steps and self.producers.get(node) is not unit]

    def _group(self) -> list[Unit]:
        usable_from: dict[int, int] = {}
        units: dict[tuple[int, int, int], Unit] = {}
        for node, (kind, operands, is_staged) in sorted(self.steps.items()):
            if kind is None:
                continue
            level = max(usable_from.get(operand, 0) for operand in operands)
            usable_from[node] = level + (is_staged or kind is Kind.REDUCE)
            alone = node if kind is Kind.REDUCE else 0
            units.setdefault((level, list(Kind).index(kind), alone), Unit("", kind)).nodes.append(node)
        ordered = [units[key] for key in sorted(units)]
        for kind in Kind:
            for number, unit in enumerate(unit for unit in ordered if unit.kind is kind):
                unit.name = f"{kind}{number}"
        return ordered

    def _connect(self) -> None:
        self._rows_in: dict[Unit, int] = {}
        for unit in self.units:
            unit.inputs = self._inputs(unit)
            made = [node for node in unit.inputs if node in self.producers]
            self._rows_in[unit] = max(map(self._rows_out, made), default=0)
        wanted = {*self.results, *(node for unit in self.units for node in unit.inputs)}
        for unit in self.units:
            unit.outputs = [node for node in unit.nodes if node in wanted]

    def _rows_out(self, node: int) -> int:
        producer = self.producers[node]
        return self._rows_in[producer] + (producer.kind is Kind.REDUCE)
