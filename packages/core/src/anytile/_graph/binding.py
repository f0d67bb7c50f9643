"""Fits a trace to the shapes and element type of a call, which gives the graph that a device compiles."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from anytile._caller import user_line
from anytile._dtypes import BFLOAT16, DType
from anytile._errors import CompileError
from anytile._graph.builder import Builder
from anytile._graph.ir import REDUCTIONS, Extent, Graph, Node, Op, Span
from anytile._graph.shapes import Shape, Shapes, broadcast, common_shape, listed, refuse
from anytile._graph.tape import Step, View
from anytile._graph.tracing import MAX_RESULTS, Trace

MAX_ARRAYS = 8

Cut: TypeAlias = tuple[slice, ...]


@dataclass(frozen=True)
class Feed:
    """Where one of a graph's inputs comes from."""

    span: Span
    argument: int | None
    """A position in the call, or None for `value`."""
    expand_to: Shape | None = None
    """The shape to broadcast it to on the host, where no span describes it as it is."""
    value: float = 0.0


@dataclass(frozen=True)
class Binding:
    graph: Graph
    extent: Extent
    feeds: tuple[Feed, ...]
    result_shapes: tuple[Shape, ...]
    """Of the graph's results."""
    cuts: tuple[Cut | None, ...]
    """For each of those that repeats what the function returns, the part to keep."""
    returned_shapes: tuple[Shape, ...]
    """Of what the function returns, as NumPy has them. Beside others, the graph leaves empty ones out."""
    returns_tuple: bool
    updated: tuple[int, ...]
    """The arguments that the function changes in place. Their new values are its last results."""

    @property
    def is_direct(self) -> bool:
        """Whether the graph's results are the function's as they are."""
        return self.result_shapes == self.returned_shapes


def bind(trace: Trace, name: str, dtype: DType, shapes: Sequence[Shape | None]) -> Binding:
    """`shapes` has None for a scalar."""
    return _Binder(trace, name, dtype, shapes).finish()


def identifier(name: str) -> str:
    """ASCII letters, digits and single underscores, starting with a letter."""
    plain = unicodedata.normalize("NFKD", name[:200]).encode("ascii", "ignore").decode()
    return "_".join(re.findall(r"[A-Za-z0-9]+", plain)).lstrip("0123456789_")[:40].rstrip("_") or "function"


class _Binder:
    def __init__(self, trace: Trace, name: str, dtype: DType, shapes: Sequence[Shape | None]) -> None:
        self.trace, self.name, self.dtype, self.arguments = trace, name, dtype, shapes
        self.steps = list(trace.steps)
        self.builder = Builder()
        self.feeds: list[Feed] = []
        self.values: dict[int, int] = {}

        # To change a scalar in place is only to rebind the function's own name for it.
        self.updates = {n: self.steps[p].args[1] for n, p in trace.updates if shapes[n] is not None}
        self.returned = (*trace.results, *self.updates.values())
        if not 1 <= len(self.returned) <= MAX_RESULTS:
            raise CompileError(
                f"cannot compile {name}: it must return, or change in place, 1 to {MAX_RESULTS} arrays, "
                f"not {len(self.returned)}{user_line()}"
            )
        live = self._dependencies([*self.returned, *dict(trace.taken_for_arrays)], stop=())
        self.shapes = Shapes(name, self.steps, live, shapes)
        self._check_assumptions()
        for position in live:
            if (step := self.steps[position]).op is Op.ROW_SUM and self.shapes.of[step.args[0]][-1] == 0:
                self.steps[position] = replace(step, op=View.FILL, payload="0")
        self.results = [r for r in self.returned if math.prod(self.shapes.of[r])] or self.returned
        # The steps that are evaluated at every element. What only @ or a shape reads is not among them.
        self.evaluated = self._dependencies(self.results, stop=(Op.MATMUL, View.WIDTH, View.FILL))
        self.reductions = [p for p in self.evaluated if self.steps[p].op in REDUCTIONS]
        self.products = [p for p in self.evaluated if self.steps[p].op is Op.MATMUL]
        self.domain = self._domain()
        self.product_extent: Extent | None = None

    def finish(self) -> Binding:
        for position in self.evaluated:
            self.values[position] = self._lower(position, self.steps[position])
        for result in self.results:
            # As in `x.max(-1, keepdims=True) + np.zeros_like(x)`.
            if self._is_per_row(result) and self.shapes.aligned(result)[-1:] != (1,):
                self.values[result] = self._as_full(self.values[result])
        results = [self.values[result] for result in self.results]
        shapes, cuts = zip(*map(self._stored, self.results), strict=True)
        if not any(self.builder.nodes[p].span is Span.FULL for p in self.builder.dependencies(results)):
            results[0] = self._as_full(results[0])

        nodes, positions = self.builder.finish(results)
        read = sorted({node.index for node in nodes if node.op is Op.INPUT}, key=self._call_order)
        feeds = tuple(self.feeds[index] for index in read)
        if (arrays := sum(feed.span is not Span.SCALAR for feed in feeds)) > MAX_ARRAYS:
            raise CompileError(
                f"cannot compile {self.name}: a kernel reads up to {MAX_ARRAYS} arrays, not {arrays}; "
                f"split it into several kernels{user_line()}"
            )
        nodes = tuple(replace(n, index=read.index(n.index)) if n.op is Op.INPUT else n for n in nodes)
        graph = Graph(identifier(self.name), self.dtype, tuple(feed.span for feed in feeds), nodes, positions)
        returned, updated = tuple(self.shapes.of[result] for result in self.returned), tuple(self.updates)
        extent = self._extent(graph)
        return Binding(graph, extent, feeds, shapes, cuts, returned, self.trace.returns_tuple, updated)

    def _check_assumptions(self) -> None:
        for position, line in self.trace.taken_for_arrays:
            if self.shapes.is_scalar(position):
                raise CompileError(
                    f"cannot compile {self.name}: it depends on whether this value is an array, and was "
                    f"traced as if it were, but it is a scalar; write a function for each case{line}"
                )

    def _dependencies(self, roots: Sequence[int], stop: Sequence[Op | View]) -> list[int]:
        needed = set(roots)
        for position in range(max(roots), -1, -1):
            if position in needed and self.steps[position].op not in stop:
                needed.update(self.steps[position].args)
        return sorted(needed)

    def _call_order(self, index: int) -> tuple[float, int]:
        argument = self.feeds[index].argument
        return math.inf if argument is None else argument, index

    def _domain(self) -> Shape:
        """The shape over which the graph is evaluated."""
        sources = [p for p in self.evaluated if self.steps[p].op in (Op.INPUT, View.FILL)]
        if self.products:
            product = self.steps[self.products[-1]]
            if len(self.products) > 1 or self.reductions:
                other = "another @" if len(self.products) > 1 else "a reduction"
                refuse(
                    product, f"@ and {other} in one kernel; make two kernels, and pass a Buffer between them"
                )
            sources += self.products
        shapes = [self.shapes.aligned(p) for p in sources]
        if (domain := common_shape(shapes)) is None:
            line = self.steps[self.reductions[0]].line if self.reductions else user_line()
            raise CompileError(
                f"cannot compile {self.name}: one kernel loops over all its arrays together, and shapes "
                f"{listed(shapes)} have no broadcast; give each a kernel of its own{line}"
            )
        if self.products and math.prod(domain) != math.prod(shape := self.shapes.of[self.products[0]]):
            raise ValueError(
                f"{self.name}: what follows @ must broadcast to the product's shape, {shape}, not beyond it "
                f"to {domain}; do that in a kernel of its own"
            )
        return domain

    def _shape_of(self, position: int) -> Shape | None:
        return self.arguments[int(self.steps[position].payload)]

    def _lower(self, position: int, step: Step) -> int:
        match step.op:
            case Op.INPUT:
                return self._input(self._elementwise_feed(position))
            case Op.CONSTANT | View.FILL:
                return self.builder.constant(float(step.payload))
            case Op.MATMUL:
                return self._product(step)
            case View.WIDTH:
                return self._input(Feed(Span.SCALAR, None, value=float(self.shapes.of[step.args[0]][-1])))
            case View.NEW_AXIS | View.ASSIGNED | View.OVERWRITTEN:
                return self.values[step.args[-1]]
            case View.TRANSPOSE:
                refuse(step, "a transpose that is not the right operand of @; transpose before the call")
            case View.TO_BFLOAT16:
                if self.dtype != BFLOAT16:
                    refuse(step, "a cast to bfloat16 in a float32 kernel; cast the inputs instead")
                return self.builder.apply(Op.STAGE, self.values[step.args[0]])
            case op if op in REDUCTIONS:
                return self._reduction(op, step)
        return self.builder.apply(step.op, *(self.values[arg] for arg in step.args))

    def _input(self, feed: Feed) -> int:
        if feed not in self.feeds:
            self.feeds.append(feed)
        return self.builder.add(Node(Op.INPUT, span=feed.span, index=self.feeds.index(feed)))

    def _elementwise_feed(self, position: int) -> Feed:
        argument, shape = int(self.steps[position].payload), self._shape_of(position)
        if shape is None:
            return Feed(Span.SCALAR, argument)
        size = math.prod(shape)
        if size == math.prod(self.domain):
            return Feed(Span.FULL, argument)
        if size == 1:
            return Feed(Span.SCALAR, argument)
        # A product with a vector on the right has no axis for its one column.
        has_columns = not self.products or len(self.shapes.of[self.steps[self.products[0]].args[1]]) > 1
        if has_columns and size == shape[-1] == self.domain[-1]:
            return Feed(Span.PER_COLUMN, argument)
        return Feed(Span.FULL, argument, expand_to=self.domain)

    def _reduction(self, op: Op, step: Step) -> int:
        value, width = self.values[step.args[0]], self.shapes.of[step.args[0]][-1]
        if width == 0:
            raise ValueError(f"{self.name}: rows that have no elements have no max or min{step.line}")
        span = self.builder.nodes[value].span
        if width == 1 and (self.domain[-1:] != (1,) or span is Span.PER_ROW):
            return value
        return self.builder.apply(op, value if span is Span.FULL else self._as_full(value))

    def _as_full(self, value: int) -> int:
        """`value` made to depend on a FULL input, as a device loops over the arrays that it reads."""
        feed = next((feed for feed in self.feeds if feed.span is Span.FULL), None)
        if feed is None:
            is_given = self.domain in self.arguments
            feed = (
                Feed(Span.FULL, self.arguments.index(self.domain))
                if is_given
                else Feed(Span.FULL, None, self.domain)
            )
        array = self._input(feed)
        return self.builder.verbatim(Op.WHERE, self.builder.verbatim(Op.LESS, array, array), value, value)

    def _product(self, step: Step) -> int:
        if self.dtype != BFLOAT16:
            raise TypeError(
                f"{self.name}: @ takes bfloat16, not {self.dtype}; cast with x.astype(ml_dtypes.bfloat16)"
                f"{step.line}"
            )
        left, right = step.args
        left_shape, right_shape = self.shapes.of[left], self.shapes.of[right]
        right_span = Span.RIGHT
        if self.steps[right].op is View.TRANSPOSE:
            right, right_span = self.steps[right].args[0], Span.RIGHT_TRANSPOSED
        if not (self.steps[left].op is self.steps[right].op is Op.INPUT):
            refuse(
                step,
                "@ on a computed value: its operands must be arguments, of which the right may be "
                "transposed; compute the value in a kernel of its own",
            )

        batch = broadcast(self.name, [left_shape[:-2], right_shape[:-2]])
        rows, inner = math.prod(left_shape[-2:-1]), left_shape[-1]
        columns = math.prod(right_shape[1:][-1:])
        is_stacked = math.prod(right_shape[:-2]) != 1
        matrices = math.prod(batch)
        extent = Extent(rows, columns, matrices) if is_stacked else Extent(matrices * rows, columns)
        self.product_extent = extent = replace(extent, inner=max(inner, 1))

        def operand(position: int, span: Span) -> int:
            shape = self.shapes.of[position]
            if inner == 0:  # an empty sum is the product of zeros
                return self._input(Feed(span, None, (extent.elements(span),)))
            is_whole = math.prod(shape) == extent.elements(span)
            argument = int(self.steps[position].payload)
            return self._input(Feed(span, argument, None if is_whole else (*batch, *(1, *shape)[-2:])))

        return self.builder.apply(Op.MATMUL, operand(left, Span.LEFT), operand(right, right_span))

    def _is_per_row(self, result: int) -> bool:
        return self.builder.nodes[self.values[result]].span is Span.PER_ROW

    def _stored(self, result: int) -> tuple[Shape, Cut | None]:
        """The shape in which a device stores a result, and the part to keep if that is too much."""
        stored = (*self.domain[:-1], 1) if self._is_per_row(result) else self.domain
        wanted = self.shapes.aligned(result)
        if math.prod(stored) == math.prod(wanted):
            return self.shapes.of[result], None
        sizes = ((1,) * len(stored) + wanted)[len(wanted) :]
        return stored, tuple(map(slice, sizes))

    def _extent(self, graph: Graph) -> Extent:
        """An empty call launches nothing, but its sources are still those of some launch."""
        if self.product_extent:
            extent = self.product_extent
        elif graph.reduces or Span.PER_COLUMN in graph.inputs:
            extent = Extent(math.prod(self.domain[:-1]), self.domain[-1])
        else:
            extent = Extent(1, math.prod(self.domain))
        return Extent(max(extent.rows, 1), max(extent.columns, 1), max(extent.batch, 1), extent.inner)
