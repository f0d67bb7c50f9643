"""Decides what a group with reductions computes once a row, and what in each pass over the row."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from anytile._ir.function import Operation, dependencies
from anytile._ir.primitives import Primitive, cost
from anytile._ir.target import Target
from anytile._passes.group import Group

_WORTH_KEEPING = 8


@dataclass
class Pass:
    reduction: int | None
    """The node that it gives, or None if it stores results."""
    computed: list[int]
    recalled: list[int]
    """Values that an earlier pass kept, because they are expensive to compute again."""
    skipped_if: int | None
    """A condition under which a row has no use for the reduction."""
    kept: list[int] = field(default_factory=list)


def per_row_nodes(group: Group) -> set[int]:
    """Those that do not vary along the last axis."""
    found: set[int] = set()
    for position, node in enumerate(group.nodes):
        is_varying_read = node.op is Operation.ARRAY and node.detail.strides[-1]
        if node.op is Operation.REDUCE or (not is_varying_read and found.issuperset(node.operands)):
            found.add(position)
    return found


def passes(group: Group, target: Target) -> list[Pass]:
    """One for each reduction in turn, and last, one for the results that fill a row if there are any."""
    nodes, per_row = group.nodes, per_row_nodes(group)
    goals: list[tuple[int | None, Sequence[int]]] = [
        (position, node.operands) for position, node in enumerate(nodes) if node.op is Operation.REDUCE
    ]
    if full := [
        result for result, write in zip(group.results, group.writes, strict=True) if write.strides[-1]
    ]:
        goals.append((None, full))
    is_one_row = target.block[0] == 1 and not target.across
    skips = guards(group, per_row) if target.branches_on_data and is_one_row else {}

    planned: list[Pass] = []
    keepers: dict[int, Pass] = {}
    for reduction, roots in goals:
        needed = [p for p in dependencies(nodes, roots, stop=per_row | keepers.keys()) if p not in per_row]
        computed, recalled = [p for p in needed if p not in keepers], [p for p in needed if p in keepers]
        planned.append(step := Pass(reduction, computed, recalled, skips.get(reduction)))
        for position in recalled:
            if position not in keepers[position].kept:
                keepers[position].kept.append(position)
        if target.keeps_loads:
            keepers |= dict.fromkeys(computed, step)
        elif target.has_scratch and not target.across and step.skipped_if is None:
            effort = dict.fromkeys(recalled, 1)
            for position in computed:
                node = nodes[position]
                effort[position] = cost(node.op) + sum(effort.get(each, 0) for each in set(node.operands))
            keepers |= {position: step for position in computed if effort[position] >= _WORTH_KEEPING}
    return planned


def guards(group: Group, per_row: set[int]) -> dict[int | None, int]:
    """For a reduction whose only use is `where(c, other, reduction)`, the `c`, if that is known first."""
    uses = [operand for node in group.nodes for operand in node.operands] + list(group.results)
    choices = (node.operands for node in group.nodes if node.op is Primitive.WHERE)
    return {
        last: condition
        for condition, _, last in choices
        if group.nodes[last].op is Operation.REDUCE
        and condition in per_row
        and condition < last
        and uses.count(last) == 1
    }
