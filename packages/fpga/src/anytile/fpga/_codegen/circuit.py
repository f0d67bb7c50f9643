"""A group as RTL: cells that each take a word a clock, and ports that feed them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from anytile import Report
from anytile.backend import Pointer, Primitive, Target
from anytile.backend.dtypes import BFLOAT16, ELEMENT_TYPES, FLOAT32, DType
from anytile.backend.ir import (
    Access,
    Function,
    FunctionBuilder,
    Group,
    Node,
    Operation,
    convert_types,
    expand,
    legalise,
)
from anytile.fpga._codegen.spans import Extent, Span, inputs_of, result_span, spans_of, with_own_operands

Run: TypeAlias = Callable[[Sequence[Pointer | float], Sequence[Pointer], bool], Report | None]
"""`run(inputs, results, profile)` takes something for each of a circuit's ports."""

_TARGET = Target((1, 1), (1, 1, 1), ELEMENT_TYPES, dot_types=(BFLOAT16,))


class Cell(NamedTuple):
    """A group's `Node`. Any input is an ARRAY, whose detail is its port's number. A VIEW repeats a value."""

    op: Operation | Primitive
    args: tuple[int, ...]
    span: Span
    dtype: DType
    """As a stream holds it."""
    detail: Any = None


@dataclass(frozen=True)
class Circuit:
    """It holds no length, so it can key a cache of designs."""

    name: str
    cells: tuple[Cell, ...]
    inputs: tuple[int, ...]
    results: tuple[int, ...]
    """Stages, which round to the results' types."""
    native: str | None

    @property
    def input_spans(self) -> list[Span]:
        return [self.cells[position].span for position in self.inputs]

    @property
    def result_spans(self) -> list[Span]:
        return [self.cells[position].span for position in self.results]

    @property
    def dtype(self) -> DType:
        """The widest that a stream port has."""
        ports = [self.cells[position] for position in (*self.inputs, *self.results)]
        return (
            FLOAT32
            if any(port.dtype == FLOAT32 for port in ports if port.span is not Span.SCALAR)
            else BFLOAT16
        )

    @property
    def reduces(self) -> bool:
        return any(cell.op is Operation.REDUCE for cell in self.cells)

    @property
    def multiplies_matrices(self) -> bool:
        return any(cell.op is Operation.DOT for cell in self.cells)


@dataclass(frozen=True)
class Wiring:
    """A circuit, and where one kind of call has what its ports take."""

    circuit: Circuit
    group: Group
    feeds: tuple[Access | int, ...]
    """For each input, an array, or the function's node that the host evaluates."""

    @property
    def extent(self) -> Extent:
        return Extent.of(self.group, self.circuit.input_spans)


def wire(function: Function, group: Group, native: str | None, expanded: Collection[Primitive]) -> Wiring:
    group = legalise(expand(convert_types(group, _TARGET, function.name), expanded), _TARGET)
    group = _paced(with_own_operands(group))
    spans = spans_of(group)
    inputs = inputs_of(function, group)

    def cell(position: int, node: Node) -> Cell:
        span = spans[position]
        if position in inputs:
            dtype = FLOAT32 if span is Span.SCALAR else node.detail.dtype
            return Cell(Operation.ARRAY, (), span, dtype, inputs.index(position))
        return Cell(
            node.op,
            node.operands,
            span,
            node.detail if node.op is Operation.STAGE else node.dtype,
            node.detail,
        )

    cells, results = [cell(*each) for each in enumerate(group.nodes)], []
    for result, write in zip(group.results, group.writes, strict=True):
        if (cells[result].op, cells[result].dtype) != (Operation.STAGE, write.dtype):
            cells.append(Cell(Operation.STAGE, (result,), spans[result], write.dtype, write.dtype))
            result = len(cells) - 1
        results.append(result)
    circuit = Circuit(function.name, tuple(cells), tuple(inputs), tuple(results), native)
    return Wiring(circuit, group, tuple(group.nodes[position].detail for position in inputs))


def _paced(group: Group) -> Group:
    """A unit counts the words that it takes, so what is summed or stored along a row must be a stream."""
    spans, nodes, results = spans_of(group), list(group.nodes), list(group.results)
    for number, (result, write) in enumerate(zip(group.results, group.writes, strict=True)):
        if spans[result] is not result_span(spans[result], write):
            nodes.append(Node(Operation.VIEW, (result,), FLOAT32, ()))
            results[number] = len(nodes) - 1
    paced = replace(group, nodes=tuple(nodes), results=tuple(results))
    if group.inner:  # its product is a stream, and it has no sums
        return paced
    narrow = {p for p, span in enumerate(spans) if span is not Span.FULL}
    sums = {node for node in group.nodes if node.op is Operation.REDUCE and node.operands[0] in narrow}
    has_stream = Span.FULL in spans or Span.PER_COLUMN in spans
    # With nothing to read, it counts repeats of its result's first element.
    first = group.writes[0]._replace(strides=(0,) * len(group.sizes))
    if first.stands_for:
        first = first._replace(stands_for=first.stands_for._replace(strides=first.strides))
    clock = [] if has_stream else [first]

    def lower(builder: FunctionBuilder, node: Node, operands: list[int]) -> int:
        if node in sums or node.op is Operation.VIEW:
            streams = [builder.add(Operation.ARRAY, [], FLOAT32, (), access) for access in clock]
            operands = [builder.add(Operation.VIEW, [*operands, *streams], FLOAT32, ())]
        return (
            operands[0]
            if node.op is Operation.VIEW
            else builder.add(node.op, operands, node.dtype, (), node.detail)
        )

    return paced.rewritten(lower)
