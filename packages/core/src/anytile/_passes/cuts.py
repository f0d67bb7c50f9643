"""Nodes that a launch could compute, but that are better stored."""

import math
from collections import Counter

from anytile._dtypes import FLOAT32
from anytile._ir.function import Operation
from anytile._ir.primitives import Primitive, cost
from anytile._passes.spaces import ALWAYS_STORED, FREE, Dataflow, Reach, Use

_MOST_TEMPORARIES_REREAD = 5
_MANY_USERS, _DEAR = 4, 8
_MOST_OPERATIONS = 2048  # of a launch, as a compiler's time grows faster than its input


def cuts_before_updates(flow: Dataflow) -> set[int]:
    """What outlives a change to a larger array that it is computed from, or that would have to be copied."""
    nodes, cuts = flow.nodes, set[int]()
    last_uses = {operand: position for position in flow.live for operand in nodes[position].operands}
    updates = (position for position in reversed(flow.live) if nodes[position].op is Operation.UPDATE)
    # For each node, the first update after which it could not be computed again.
    expiries = {nodes[update].operands[0]: update for update in updates}
    for position in flow.live if expiries else ():
        node = nodes[position]
        inherited = [expiries[each] for each in node.operands if expiries.get(each, 0) > position]
        if not inherited or node.op in ALWAYS_STORED:
            continue
        expiry = min(inherited)
        is_smaller = math.prod(node.shape) < math.prod(nodes[expiry].shape)
        if (
            last_uses.get(position, 0) > expiry
            and is_smaller
            and node.dtype == FLOAT32
            and node.op not in FREE
        ):
            cuts.add(position)
        else:
            expiries[position] = min(expiry, expiries.get(position, expiry))
    return cuts


def cuts_of_broadcasts(flow: Dataflow) -> set[int]:
    """Small arrays that are dear to compute and that many larger ones take, such as a rotary embedding's."""
    nodes, cuts = flow.nodes, set[int]()
    larger_users = Counter(
        operand
        for position in flow.live
        for operand in set(nodes[position].operands)
        if isinstance(nodes[position].op, Primitive)
        and 1 < math.prod(nodes[operand].shape) < math.prod(nodes[position].shape)
    )
    efforts: dict[int, float] = {}
    for position in flow.live if max(larger_users.values(), default=0) >= _MANY_USERS else ():
        node = nodes[position]
        own = cost(node.op) if isinstance(node.op, Primitive) else 0
        efforts[position] = own + sum(efforts[each] for each in set(node.operands))
        if node.op is Operation.REDUCE:
            efforts[position] = -math.inf  # what follows is computed once a row anyway
        elif node.op in (Operation.DOT, *ALWAYS_STORED):
            efforts[position] = 0
        elif larger_users[position] >= _MANY_USERS and efforts[position] >= _DEAR:
            cuts.add(position)
            efforts[position] = 0
    return cuts


def cuts_of_chains(flow: Dataflow, reach: Reach) -> set[int]:
    """What to store of a chain such as `x -= x.sum(0)`, or each launch would start from its beginning."""
    cuts: set[int] = set()
    if len(reach.loaded) <= _MOST_TEMPORARIES_REREAD:
        return cuts
    temporaries = {position: {position} for position in reach.loaded}
    for position in sorted({position for position, _ in reach.uses} - reach.loaded - flow.on_host):
        node = flow.nodes[position]
        temporaries[position] = set().union(*(temporaries.get(each, ()) for each in node.operands))
        is_shared = flow.users[position] > 1 and node.dtype == FLOAT32 and node.op not in FREE
        if is_shared and len(temporaries[position]) > _MOST_TEMPORARIES_REREAD:
            cuts.add(position)
            temporaries[position] = {position}
    return cuts


def cuts_to_fit(flow: Dataflow, reach: Reach, most_reads: int) -> set[int]:
    """What to store so that no launch has too many arrays or operations."""
    cuts: set[int] = set()
    if len(reach.reads) <= most_reads and len(reach.uses) <= _MOST_OPERATIONS:
        return cuts
    reads: dict[Use, set[Use]] = {}
    stretches: dict[Use, int] = {}
    for count, use in enumerate(sorted(reach.uses)):
        operands, stretch = reach.uses[use], count // _MOST_OPERATIONS
        computed = [each for each in operands if each in stretches]
        for each in sorted(computed, key=lambda each: len(reads[each]), reverse=True):
            if stretches[each] < stretch or len(set().union(*map(reads.__getitem__, operands))) > most_reads:
                cuts.add(each[0])
                reads[each] = {each}
        reads[use] = {use} if use in reach.reads else set().union(*map(reads.__getitem__, operands))
        if computed or (operands and flow.nodes[use[0]].op not in FREE):
            stretches[use] = stretch
    return cuts
