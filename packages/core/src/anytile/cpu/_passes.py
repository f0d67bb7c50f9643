"""Decides what a kernel computes where: once, once a row, or in which pass over a row."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from anytile._graph.ir import CONDITIONS, REDUCTIONS, Graph, Op, Span

_COSTS = {
    Op.CONSTANT: 0,
    Op.STAGE: 5,
    Op.DIVIDE: 12,
    Op.RECIPROCAL: 12,
    Op.SQRT: 16,
    Op.EXP: 14,
    Op.LOG: 26,
    Op.TANH: 28,
    Op.EXPIT: 30,
    Op.ERFC: 42,
    Op.ERF: 54,
}
_WORTH_KEEPING = 8


def cost(graph: Graph, positions: Iterable[int]) -> int:
    """Roughly the instructions that these nodes take for one vector."""
    return sum(_COSTS.get(graph.nodes[position].op, 1) for position in positions)


@dataclass
class Pass:
    """One loop over the elements."""

    reduction: int | None
    """The node that it gives, or None if it stores results."""
    computed: list[int]
    recalled: list[int]
    """Values that an earlier pass kept, because they are expensive to compute again."""
    skipped_if: int | None
    """A condition under which a row has no use for the reduction."""
    kept: list[int] = field(default_factory=list)


def passes(graph: Graph) -> list[Pass]:
    """One for each reduction in turn, and last, one for the full results if there are any."""
    goals: list[tuple[int | None, Iterable[int]]] = [
        (position, node.args) for position, node in enumerate(graph.nodes) if node.op in REDUCTIONS
    ]
    if full := [r for r, span in zip(graph.results, graph.result_spans, strict=True) if span is Span.FULL]:
        goals.append((None, full))

    planned: list[Pass] = []
    keepers: dict[int, Pass] = {}
    for reduction, roots in goals:
        needed = _dependencies(graph, roots, stop=keepers)
        computed, recalled = [p for p in needed if p not in keepers], [p for p in needed if p in keepers]
        step = Pass(reduction, computed, recalled, _skipped_if(graph, reduction))
        for position in step.recalled:
            if position not in keepers[position].kept:
                keepers[position].kept.append(position)
        planned.append(step)
        if step.skipped_if is not None:
            continue

        effort = dict.fromkeys(step.recalled, 1)
        for position in step.computed:
            node = graph.nodes[position]
            effort[position] = cost(graph, [position]) + sum(effort.get(arg, 0) for arg in set(node.args))
            if effort[position] >= _WORTH_KEEPING and node.op not in CONDITIONS:
                keepers[position] = step
    return planned


def _skipped_if(graph: Graph, reduction: int | None) -> int | None:
    """The `c` of `where(c, other, reduction)`, if that is the reduction's only use and `c` is known first."""
    uses = [node for node in graph.nodes if reduction in node.args]
    if reduction is None or reduction in graph.results or len(uses) != 1 or uses[0].op is not Op.WHERE:
        return None
    condition, if_true, _ = uses[0].args
    is_known = condition < reduction and graph.nodes[condition].span is Span.PER_ROW
    return condition if is_known and if_true != reduction else None


def _dependencies(graph: Graph, roots: Iterable[int], stop: Container[int]) -> list[int]:
    """The nodes under `roots` that vary along a row, in order."""
    found: set[int] = set()
    pending = list(roots)
    while pending:
        position = pending.pop()
        node = graph.nodes[position]
        if position not in found and node.span in (Span.FULL, Span.PER_COLUMN):
            found.add(position)
            pending += () if position in stop else node.args
    return sorted(found)
