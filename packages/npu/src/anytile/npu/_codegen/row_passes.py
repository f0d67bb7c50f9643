"""The C++ of a graph with row reductions: a function for each pass over a row, and one for the results.

Each takes `rows` rows of `width` elements, the chunk from column `start` of rows that have `columns`.
"""

from collections import defaultdict
from collections.abc import Sequence

from anytile._graph.ir import REDUCTIONS, Graph, Op, Span
from anytile.npu._codegen import kernel, staging

MAX_ROWS = 64
"""The most rows in one object, and so the elements that a per-row result takes there."""

STATE_FLOATS = 2
"""What a reduction keeps for a row between chunks; see kernels/npu/rows.h."""

_REDUCERS = {Op.ROW_SUM: "RowSum", Op.ROW_MAX: "RowMax", Op.ROW_MIN: "RowMin"}


class RowPasses:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.reductions = [position for position, node in enumerate(graph.nodes) if node.op in REDUCTIONS]
        spans = dict(zip(graph.results, graph.result_spans, strict=True))
        self.full_results = [node for node in graph.results if spans[node] is Span.FULL]
        self.row_results = [node for node in graph.results if spans[node] is Span.PER_ROW]

        # A reduction joins the first pass after those of the reductions that it needs.
        depths: list[int] = []
        by_depth = defaultdict(list)
        for position, node in enumerate(graph.nodes):
            depths.append(max((depths[arg] for arg in node.args), default=0) + (node.op in REDUCTIONS))
            if node.op in REDUCTIONS:
                by_depth[depths[-1]].append(position)
        self.passes = {f"{graph.name}_pass{depth}": by_depth[depth] for depth in sorted(by_depth)}
        self.last = f"{graph.name}_results"

    def source(self) -> str:
        functions = [self._pass(symbol, reductions) for symbol, reductions in self.passes.items()]
        return kernel.kernel_file(self._graph, [*functions, self._results()], "rows.h")

    def _total(self, node: int) -> str:
        return f"totals[(row * {len(self.reductions)} + {self.reductions.index(node)}) * {STATE_FLOATS}]"

    def _pass(self, symbol: str, reductions: Sequence[int]) -> str:
        nodes = {position: self._graph.nodes[position] for position in reductions}
        before, during, after = [], [], []
        for position, node in nodes.items():
            before.append(f"{_REDUCERS[node.op]} r{position};")
            during.append(f"r{position}.include(v{node.args[0]}, count - i);")
            after.append(f"r{position}.finish(&{self._total(position)}, start == 0);")
        return self._function(symbol, [node.args[0] for node in nodes.values()], before, during, after)

    def _results(self) -> str:
        during = [
            f"store(out + ({number} * rows + row) * width + i, v{node});"
            for number, node in enumerate(self.full_results)
        ]
        after = [
            f"out[{len(self.full_results)} * rows * width + {number * MAX_ROWS} + row] = v{node}.get(0);"
            for number, node in enumerate(self.row_results)
        ]
        return self._function(self.last, self._graph.results, [], during, after)

    def _function(
        self, symbol: str, wanted: Sequence[int], before: list[str], during: list[str], after: list[str]
    ) -> str:
        """`before`, `during` and `after` are about the loop along a row."""
        graph = self._graph
        given = staging.shared_loads(graph, "width")
        given |= {node: f"constant({self._total(node)})" for node in self.reductions}
        for number, node in enumerate(staging.inputs_of(graph, Span.FULL)):
            given[node] = f"load(in + ({number} * rows + row) * width + i)"
        lines: dict[Span, list[str]] = defaultdict(list)
        for node, line in kernel.statements(graph, wanted, given).items():
            span = graph.nodes[node].span
            lines[Span.FULL if span is Span.PER_COLUMN else span].append(line)

        along = kernel.block("for (int i = 0; i < count; i += lanes)", [*lines[Span.FULL], *during])
        row = [*lines[Span.PER_ROW], *before, *(along if during else []), *after]
        count = ["const int count = columns - start < width ? columns - start : width;"] if during else []
        element = kernel.element_type(graph)
        parameters = [
            f"const {element}* in",
            f"const {element}* shared",
            "float* totals",
            *([f"{element}* out"] if symbol == self.last else []),
            *(f"int32 {name}" for name in ("rows", "width", "start", "columns")),
        ]
        body = [*count, *lines[Span.SCALAR], *kernel.block("for (int row = 0; row < rows; ++row)", row)]
        return kernel.function(symbol, parameters, body)
