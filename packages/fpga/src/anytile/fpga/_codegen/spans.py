"""A group's arrays as streams: what each varies with, how long it is, and the number of its port."""

import enum
import math
from collections.abc import Collection
from dataclasses import dataclass, replace

from anytile.backend.ir import Access, Function, Group, Node, Operation, Role, dependencies


class Span(enum.StrEnum):
    """What a value varies with, and so how often its stream has a word."""

    FULL = "full"
    PER_COLUMN = "per_column"  # a bias
    PER_ROW = "per_row"  # what follows from reductions alone
    SCALAR = "scalar"  # a wire that holds still

    # Inputs that only the matmul reads.
    LEFT = "left"
    RIGHT = "right"
    RIGHT_TRANSPOSED = "right_transposed"


@dataclass(frozen=True, slots=True)
class Extent:
    """The sizes of one launch. A map with no bias is one long row."""

    rows: int
    columns: int
    batch: int = 1
    inner: int = 1

    @classmethod
    def of(cls, group: Group, input_spans: Collection[Span]) -> "Extent":
        *rows, columns = group.sizes
        if group.inner:
            return cls(rows[-1], columns, math.prod(rows[:-1]), group.inner)
        if group.reduces or Span.PER_COLUMN in input_spans:
            return cls(math.prod(rows), columns)
        return cls(1, math.prod(group.sizes))

    def elements(self, span: Span) -> int:
        match span:
            case Span.FULL:
                return self.batch * self.rows * self.columns
            case Span.PER_COLUMN:
                return self.columns
            case Span.PER_ROW:
                return self.batch * self.rows
            case Span.SCALAR:
                return 1
            case Span.LEFT:
                return self.batch * self.rows * self.inner
        return self.batch * self.inner * self.columns


def with_own_operands(group: Group) -> Group:
    """A matmul takes its words in its own order, so an operand that has another use gets a second port."""
    uses = [*group.results, *(operand for node in group.nodes for operand in node.operands)]
    nodes, moved = list[Node](), list[int]()
    for node in group.nodes:
        operands = [moved[operand] for operand in node.operands]
        for side, operand in enumerate(node.operands if node.op is Operation.DOT else ()):
            uses.remove(operand)
            if operand in uses:
                operands[side] = len(nodes)
                nodes.append(group.nodes[operand])
        moved.append(len(nodes))
        nodes.append(replace(node, operands=tuple(operands)))
    return replace(group, nodes=tuple(nodes), results=tuple(moved[result] for result in group.results))


def spans_of(group: Group) -> list[Span]:
    spans: list[Span] = []
    operands = next((node.operands for node in group.nodes if node.op is Operation.DOT), ())
    for position, node in enumerate(group.nodes):
        varying = {spans[operand] for operand in node.operands} - {Span.SCALAR}
        if position in operands:
            is_plain = node.detail.strides[-1] == 1
            span = Span.LEFT if position == operands[0] else Span.RIGHT if is_plain else Span.RIGHT_TRANSPOSED
        elif node.op is Operation.ARRAY:
            span = _span_of(node.detail, group)
        elif node.op is Operation.REDUCE:
            span = Span.PER_ROW
        elif node.op is Operation.VIEW or varying - {Span.PER_ROW}:
            span = Span.FULL
        else:
            span = Span.PER_ROW if varying else Span.SCALAR
        spans.append(span)
    return spans


def _span_of(access: Access, group: Group) -> Span:
    *rows, columns, _ = group.shape_of(access)
    is_clock = access.place == group.writes[0].place
    if is_clock or math.prod(rows) > 1 or math.prod(group.sizes) == columns:
        return Span.FULL
    return Span.PER_COLUMN if columns > 1 else Span.SCALAR


def _argument(function: Function, node: Node) -> float:
    """The first that an input follows from. A length or a temporary comes after them all."""
    if node.op is Operation.ARRAY:
        return node.detail.place.number if node.detail.place.role is Role.ARGUMENT else math.inf
    needed = (function.nodes[position] for position in dependencies(function.nodes, [node.detail]))
    return min((each.detail for each in needed if each.op is Operation.SCALAR), default=math.inf)


def inputs_of(function: Function, group: Group) -> list[int]:
    """The nodes that are `in0`, `in1` and so on."""
    inputs = (p for p, node in enumerate(group.nodes) if node.op in (Operation.ARRAY, Operation.SCALAR))
    return sorted(inputs, key=lambda position: _argument(function, group.nodes[position]))


def result_span(span: Span, write: Access) -> Span:
    """Of the stream that stores a value."""
    return Span.PER_ROW if span is Span.PER_ROW and not write.strides[-1] else Span.FULL
