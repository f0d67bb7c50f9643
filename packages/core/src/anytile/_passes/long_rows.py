"""Shares a few long rows among the cores: each is reduced in parts, and then its parts are."""

import math
from dataclasses import replace

from anytile._dtypes import FLOAT32
from anytile._ir.function import Affine, Function, FunctionBuilder, Node, Operation, along
from anytile._ir.target import Target

_SHORTEST_ROW = 4096
_LEAST_SPEEDUP = 8  # it costs launches
_GRANULE = 128  # of a part, so that every part is aligned as its row is
_MOST_REDUCTIONS = 8  # each launch computes again what came before it, so a long chain is left whole


def split_long_rows(function: Function, target: Target) -> Function:
    lanes = target.cores * target.block[0]

    def is_long(node: Node) -> bool:
        if node.op is not Operation.REDUCE or node.dtype != FLOAT32:
            return False
        length = function.nodes[node.operands[0]].shape[-1]
        return length >= _SHORTEST_ROW and 0 < math.prod(node.shape) * _LEAST_SPEEDUP <= lanes

    if target.cores == 1 or not 0 < sum(map(is_long, function.nodes)) <= _MOST_REDUCTIONS:
        return function
    builder, moved = FunctionBuilder(), list[int]()
    for node in function.nodes:
        builder.line, operands = node.line, [moved[operand] for operand in node.operands]
        if is_long(node):
            most = max(lanes // math.prod(node.shape), target.block[0])
            moved.append(_in_parts(builder, node, operands[0], most))
        else:
            moved.append(builder.add(node.op, operands, node.dtype, node.shape, node.detail))
    return replace(
        function, nodes=tuple(builder.nodes), results=tuple(moved[each] for each in function.results)
    )


def _in_parts(builder: FunctionBuilder, node: Node, source: int, most_parts: int) -> int:
    *rows, length = builder.nodes[source].shape
    least = -(-length // min(most_parts, math.isqrt(length)) // _GRANULE) * _GRANULE
    part = next((size for size in range(least, 2 * least, _GRANULE) if length % size == 0), least)
    parts, rest = divmod(length, part)

    def reduced(operand: int, sizes: tuple[int, ...], *last: tuple[int, tuple[int, ...]]) -> int:
        """Of a view that keeps the rows' axes. `last` has the offset and steps of each other coordinate."""
        leading = [along(axis, len(rows) + len(sizes)) for axis in range(len(rows))]
        trailing = [Affine(offset, (0,) * len(rows) + steps) for offset, steps in last]
        return builder.reduce(node.detail, builder.view(operand, (*rows, *sizes), (*leading, *trailing)))

    total = reduced(reduced(source, (parts, part), (0, (part, 1))), (parts,), (0, (1,)), (0, (0,)))
    return (
        builder.apply(node.detail, total, reduced(source, (rest,), (parts * part, (1,)))) if rest else total
    )
