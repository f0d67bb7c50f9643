"""A group as hardware: cells that each take a word a clock, and ports that feed them.

An FPGA runs all of a group's passes at once, so it is built from the group, and not from its `BlockKernel`,
whose passes follow one another. `blocks` is for a kernel that has no group.
"""

import enum
import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from anytile import CompileError, Report
from anytile.backend import Pointer, Primitive, Target
from anytile.backend.dtypes import BFLOAT16, ELEMENT_TYPES, FLOAT32, DType
from anytile.backend.ir import (
    Access,
    Function,
    FunctionBuilder,
    Group,
    Node,
    Operation,
    Role,
    convert_types,
    dependencies,
    expand,
    legalise,
)

Run: TypeAlias = Callable[[Sequence[Pointer | float], Sequence[Pointer], bool], Report | None]
"""`run(inputs, results, profile)` takes something for each of a circuit's ports."""

MAX_ARRAYS = 8

_TARGET = Target((1, 1), (1, 1, 1), ELEMENT_TYPES, dot_types=(BFLOAT16,))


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


@dataclass(frozen=True, slots=True)
class Extent:
    """The sizes of one launch. A map with no bias is one long row."""

    rows: int
    columns: int
    batch: int = 1
    inner: int = 1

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


@dataclass(frozen=True)
class Wiring:
    """A circuit, and where one kind of call has what its ports take."""

    circuit: Circuit
    group: Group
    feeds: tuple[Access | int, ...]
    """For each input, an array, or the function's node that the host evaluates."""

    @property
    def extent(self) -> Extent:
        *rows, columns = self.group.sizes
        if self.group.inner:
            return Extent(rows[-1], columns, math.prod(rows[:-1]), self.group.inner)
        if self.group.reduces or Span.PER_COLUMN in self.circuit.input_spans:
            return Extent(math.prod(rows), columns)
        return Extent(1, math.prod(self.group.sizes))


def wire(function: Function, group: Group, native: str | None, expanded: Collection[Primitive]) -> Wiring:
    group = legalise(expand(convert_types(group, _TARGET, function.name), expanded), _TARGET)
    group = _paced(_with_own_operands(group))
    spans = _spans(group)
    inputs = [p for p, node in enumerate(group.nodes) if node.op in (Operation.ARRAY, Operation.SCALAR)]
    inputs.sort(key=lambda position: _argument(function, group.nodes[position]))
    if (arrays := sum(spans[position] is not Span.SCALAR for position in inputs)) > MAX_ARRAYS:
        raise CompileError(
            f"cannot compile {function.name} for an FPGA: a kernel reads up to {MAX_ARRAYS} arrays or views, "
            f"not {arrays}; split it into several kernels{group.nodes[group.results[0]].line}"
        )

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


def _with_own_operands(group: Group) -> Group:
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


def _paced(group: Group) -> Group:
    """A unit counts the words that it takes, so what is summed or stored along a row must be a stream."""
    spans, nodes, results = _spans(group), list(group.nodes), list(group.results)
    for number, (result, write) in enumerate(zip(group.results, group.writes, strict=True)):
        if spans[result] is not Span.FULL and (write.strides[-1] or spans[result] is not Span.PER_ROW):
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


def _spans(group: Group) -> list[Span]:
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
