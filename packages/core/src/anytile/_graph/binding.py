"""Fits a group to a `Graph`, whose arrays are row-major and all of one floating type."""

import math
from dataclasses import dataclass, replace
from typing import NoReturn

from anytile._caller import user_line
from anytile._dtypes import BFLOAT16, BOOL, ELEMENT_TYPES, FLOAT32, Shape, is_float
from anytile._errors import CompileError
from anytile._graph import ir
from anytile._graph.builder import Builder
from anytile._graph.ir import Extent, Graph, Op, Span
from anytile._ir.function import Function, Node, Operation, dependencies
from anytile._ir.primitives import ON_BITS, ON_INTEGERS, Primitive
from anytile._ir.target import Target
from anytile._passes.group import Access, Group, Role
from anytile._passes.types import convert_types

MAX_ARRAYS = 8
_TARGET = Target((1, 1), (1, 1, 1), ELEMENT_TYPES, dot_types=(BFLOAT16,))

_RENAMED = {Primitive.BITWISE_AND: Op.AND, Primitive.BITWISE_OR: Op.OR, Primitive.INVERT: Op.NOT}
_REDUCTIONS = {Primitive.ADD: Op.ROW_SUM, Primitive.MAXIMUM: Op.ROW_MAX, Primitive.MINIMUM: Op.ROW_MIN}


@dataclass(frozen=True)
class Feed:
    """One of a graph's inputs: a view of an array, a node that the host evaluates, or else zeros."""

    span: Span
    shape: Shape = ()
    access: Access | None = None
    """With a stride for each axis of `shape`."""
    host_node: int | None = None


@dataclass(frozen=True)
class Binding:
    graph: Graph
    extent: Extent
    feeds: tuple[Feed, ...]
    needs_exact_integers: bool


def bind(function: Function, group: Group, native: str | None) -> Binding:
    return _Binder(function, group).finish(native)


class _Binder:
    def __init__(self, function: Function, group: Group) -> None:
        self.has_integers = any(each.dtype.kind in "iu" for each in (*group.reads, *group.writes))
        group = convert_types(group, _TARGET, function.name)
        self.function, self.group, self.name = function, group, function.name
        self.builder = Builder()
        self.feeds: list[Feed] = []
        self.values: list[int] = []
        types = {access.dtype for access in (*group.reads, *group.writes)}
        self.dtype = BFLOAT16 if types == {BFLOAT16} else FLOAT32

    def finish(self, native: str | None) -> Binding:
        group = self.group
        for node in group.nodes:
            self.values.append(self._lower(node))
        results = [self._number(result) for result in group.results]
        for number, write in enumerate(group.writes):
            if write.strides[-1] and self.builder.nodes[results[number]].span is Span.PER_ROW:
                results[number] = self._as_full(results[number])
        if not any(self.builder.nodes[p].span is Span.FULL for p in self.builder.dependencies(results)):
            results[0] = self._as_full(results[0])

        nodes, positions = self.builder.finish(results)
        read = sorted({node.index for node in nodes if node.op is Op.INPUT}, key=self._call_order)
        feeds = tuple(self.feeds[index] for index in read)
        if (arrays := sum(feed.span is not Span.SCALAR for feed in feeds)) > MAX_ARRAYS:
            self._refuse(
                f"a kernel reads up to {MAX_ARRAYS} arrays, not {arrays}; split it into several kernels"
            )
        nodes = tuple(replace(n, index=read.index(n.index)) if n.op is Op.INPUT else n for n in nodes)
        graph = Graph(self.name, self.dtype, tuple(feed.span for feed in feeds), nodes, positions, native)
        *rows, columns = group.sizes
        if group.inner:
            extent = Extent(rows[-1], columns, math.prod(rows[:-1]), group.inner)
        elif graph.reduces or Span.PER_COLUMN in graph.inputs:
            extent = Extent(math.prod(rows), columns)
        else:
            extent = Extent(1, math.prod(group.sizes))
        return Binding(graph, extent, feeds, self.has_integers)

    def _refuse(self, problem: str, node: Node | None = None) -> NoReturn:
        raise CompileError(
            f"cannot compile {self.name} for this device: {problem}{node.line if node else user_line()}"
        )

    def _call_order(self, index: int) -> tuple[float, int]:
        feed = self.feeds[index]
        if feed.access and feed.access.place.role is Role.ARGUMENT:
            return feed.access.place.number, index
        needed = dependencies(self.function.nodes, [] if feed.host_node is None else [feed.host_node])
        nodes = (self.function.nodes[position] for position in needed)
        return min((node.detail for node in nodes if node.op is Operation.SCALAR), default=math.inf), index

    def _lower(self, node: Node) -> int:
        builder, operands = self.builder, [self.values[operand] for operand in node.operands]
        match node.op:
            case Operation.ARRAY | Operation.SCALAR | Operation.CONSTANT:
                value = (
                    builder.constant(float(node.constant))
                    if node.op is Operation.CONSTANT
                    else self._read(node)
                )
                return self._is_true(value) if node.dtype == BOOL else value
            case Operation.CAST if is_float(node.dtype) or not is_float(
                self.group.nodes[node.operands[0]].dtype
            ):
                return self._number(node.operands[0])
            case Operation.STAGE if node.detail == self.dtype:
                return builder.apply(Op.STAGE, *operands)
            case Operation.STAGE if node.detail != FLOAT32:
                self._refuse(
                    f"it rounds to {node.detail} only in a kernel whose arrays are all bfloat16", node
                )
            case Operation.STAGE:
                return operands[0]
            case Operation.REDUCE:
                is_full = builder.nodes[operands[0]].span is Span.FULL
                return builder.apply(
                    _REDUCTIONS[node.detail], operands[0] if is_full else self._as_full(operands[0])
                )
            case Operation.DOT:
                return self._product(node)
            case Primitive.WHERE if node.dtype == BOOL:
                test, first, second = operands
                otherwise = builder.apply(Op.AND, builder.apply(Op.NOT, test), second)
                return builder.apply(Op.OR, builder.apply(Op.AND, test, first), otherwise)
            case Primitive.BITWISE_XOR if node.dtype == BOOL:
                return builder.apply(Op.NOT, builder.apply(Op.EQUAL, *map(self._number, node.operands)))
            case Primitive() if node.op not in ON_INTEGERS and (node.op not in ON_BITS or node.dtype == BOOL):
                return builder.apply(_RENAMED.get(node.op) or Op(node.op.value), *operands)
        what = node.op if isinstance(node.op, Primitive) else "a cast"
        return self._refuse(
            f"it has no integers, which {what} to {node.dtype} needs; compute in floats", node
        )

    def _is_true(self, value: int) -> int:
        return self.builder.apply(Op.NOT, self.builder.apply(Op.EQUAL, value, self.builder.constant(0)))

    def _number(self, position: int) -> int:
        if self.group.nodes[position].dtype != BOOL:
            return self.values[position]
        return self.builder.apply(Op.WHERE, self.values[position], *map(self.builder.constant, (1, 0)))

    def _input(self, feed: Feed) -> int:
        if feed not in self.feeds:
            self.feeds.append(feed)
        return self.builder.add(ir.Node(Op.INPUT, span=feed.span, index=self.feeds.index(feed)))

    def _read(self, node: Node) -> int:
        if node.op is Operation.SCALAR:
            return self._input(Feed(Span.SCALAR, host_node=node.detail))
        access, sizes = node.detail.stands_for or node.detail, self.group.sizes
        *rows, columns = (
            bool(stride) and size > 1 for stride, size in zip(access.strides, sizes, strict=True)
        )
        if any(rows) or math.prod(sizes) == (sizes[-1] if columns else 1):
            return self._input(Feed(Span.FULL, sizes, access))
        shape = sizes[-1:] if columns else ()
        feed = Feed(
            Span.PER_COLUMN if columns else Span.SCALAR,
            shape,
            access._replace(strides=access.strides[-1:] * columns),
        )
        return self._input(feed)

    def _as_full(self, value: int) -> int:
        """`value` made to depend on a FULL input, as a device loops over the arrays that it reads."""
        full = (feed for feed in self.feeds if feed.span is Span.FULL and not self.group.inner)
        array = self._input(next(full, Feed(Span.FULL, self.group.sizes)))
        return self.builder.verbatim(Op.WHERE, self.builder.verbatim(Op.LESS, array, array), value, value)

    def _product(self, node: Node) -> int:
        left, right = (self.group.nodes[operand].detail for operand in node.operands)
        if self.dtype != BFLOAT16:
            self._refuse(
                "a product and all that its launch reads and writes are bfloat16, so it cannot take @ and a "
                "reduction in one kernel, or other types; make two kernels, and pass a Buffer between them",
                node,
            )
        (*batch, rows, columns), inner = self.group.sizes, self.group.inner

        def operand(span: Span, access: Access, *axes: tuple[int, int]) -> int:
            sizes, strides = zip(*axes, strict=True)
            return self._input(
                Feed(span, (*batch, *sizes), access._replace(strides=(*access.strides[:-2], *strides)))
            )

        along, across = (inner, right.inner_stride), (columns, right.strides[-1])
        return self.builder.apply(
            Op.MATMUL,
            operand(Span.LEFT, left, (rows, left.strides[-2]), (inner, left.inner_stride)),
            operand(Span.RIGHT, right, along, across)
            if right.strides[-1] == 1
            else operand(Span.RIGHT_TRANSPOSED, right, across, along),
        )
