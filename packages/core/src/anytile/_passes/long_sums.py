"""Shares a few long sums among the cores: each is taken in parts, and then its parts are combined."""

import math
from collections.abc import Sequence
from dataclasses import replace

from anytile._dtypes import FLOAT32
from anytile._ir.function import Affine, Function, Node, Operation, along
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import Primitive
from anytile._ir.target import Target

_SHORTEST_ROW = 4096
_VERY_LONG = 1 << 19
_LEAST_SPEEDUP = 8  # it costs launches
_GRANULE = 128  # of a part, so that every part is aligned as its row is
_PRODUCT_SIDE = 32  # of the smallest block that keeps a core busy
_MOST_REDUCTIONS = 8  # each launch computes again what came before it, so a long chain is left whole


def split_long_sums(function: Function, target: Target) -> Function:
    def parts_wanted(node: Node) -> int:
        if node.op not in (Operation.REDUCE, Operation.DOT) or node.dtype != FLOAT32:
            return 0
        if node.op is Operation.DOT:
            *batch, rows, columns = node.shape
            busy = math.prod(batch) * -(-rows // _PRODUCT_SIDE) * -(-columns // _PRODUCT_SIDE)
            lanes, least = target.cores, 1
        else:
            busy, lanes, least = math.prod(node.shape), target.cores * target.block[0], target.block[0]
        is_long = function.nodes[node.operands[0]].shape[-1] >= _SHORTEST_ROW
        return max(lanes // busy, least) if is_long and 0 < busy * _LEAST_SPEEDUP <= lanes else 0

    if (
        target.cores == 1
        or not 0 < sum(bool(parts_wanted(node)) for node in function.nodes) <= _MOST_REDUCTIONS
    ):
        return function
    builder, moved = FunctionBuilder(), list[int]()
    for node in function.nodes:
        builder.line, operands = node.line, [moved[operand] for operand in node.operands]
        if most := parts_wanted(node):
            in_parts = _product_in_parts if node.op is Operation.DOT else _reduction_in_parts
            moved.append(in_parts(builder, node, operands, most))
        else:
            moved.append(builder.add(node.op, operands, node.dtype, node.shape, node.detail))
    results = tuple(moved[each] for each in function.results)
    checks = tuple(check._replace(position=moved[check.position]) for check in function.checks)
    return replace(function, nodes=tuple(builder.nodes), results=results, checks=checks)


def _part_length(length: int, most_parts: int) -> int:
    least = -(-length // min(most_parts, math.isqrt(length)) // _GRANULE) * _GRANULE
    return next((size for size in range(least, 2 * least, _GRANULE) if length % size == 0), least)


def _product_in_parts(builder: FunctionBuilder, node: Node, operands: Sequence[int], most_parts: int) -> int:
    *batch, rows, columns = node.shape
    length, rank = builder.nodes[operands[0]].shape[-1], len(node.shape) + 1
    *leading, which, row, column = (along(axis, rank) for axis in range(rank))

    def total(start: int, parts: int, part: int) -> int:
        def inner(within: Affine) -> Affine:
            return Affine(start, (part, 1)).at((which, within), rank)

        left = builder.view(operands[0], (*batch, parts, rows, part), (*leading, row, inner(column)))
        right = builder.view(operands[1], (*batch, parts, part, columns), (*leading, inner(row), column))
        products = builder.dot(left, right, node.dtype)
        sums = builder.reduce(
            Primitive.ADD, builder.view(products, (*node.shape, parts), (*leading, column, which, row))
        )
        return builder.view(
            sums, node.shape, (*(along(axis, rank - 1) for axis in range(rank - 1)), along(None, rank - 1))
        )

    part = _part_length(length, most_parts)
    parts, rest = divmod(length, part)
    most = total(0, parts, part)
    return builder.apply(Primitive.ADD, most, total(parts * part, 1, rest)) if rest else most


def _crosses_rows(builder: FunctionBuilder, position: int) -> bool:
    """Whether it is a view whose last axis is not its array's, as in `x.sum(0)`."""
    while (node := builder.nodes[position]).op is Operation.CAST:
        position = node.operands[0]
    columns: Sequence[int] = node.detail[-1].steps if node.op is Operation.VIEW and node.detail else ()
    return any(columns) and not any(columns[-1:])


def _reduction_in_parts(
    builder: FunctionBuilder, node: Node, operands: Sequence[int], most_parts: int
) -> int:
    (source,) = operands
    *rows, length = builder.nodes[source].shape
    crosses_rows = _crosses_rows(builder, source)
    few = _GRANULE * (4 if length >= _VERY_LONG else 1)  # as one core combines the totals
    part = few if crosses_rows else _part_length(length, most_parts)
    parts, rest = divmod(length, part)

    def reduced(operand: int, sizes: tuple[int, ...], *last: tuple[int, tuple[int, ...]]) -> int:
        """Of a view that keeps the rows' axes. `last` has the offset and steps of each other coordinate."""
        leading = [along(axis, len(rows) + len(sizes)) for axis in range(len(rows))]
        trailing = [Affine(offset, (0,) * len(rows) + steps) for offset, steps in last]
        return builder.reduce(node.detail, builder.view(operand, (*rows, *sizes), (*leading, *trailing)))

    if crosses_rows:
        # Each of `part` totals takes every so many elements, and they lie as the array's rows do.
        which, *others, within = (along(axis, len(rows) + 2) for axis in range(len(rows) + 2))
        place = Affine(0, (1, part)).at((which, within), len(rows) + 2)
        totals = builder.reduce(node.detail, builder.view(source, (part, *rows, parts), (*others, place)))
        *others, which = (along(axis, len(rows) + 1) for axis in range(len(rows) + 1))
        turned = builder.view(totals, (*rows, part), (which, *others, along(None, len(rows) + 1)))
        total = builder.reduce(node.detail, turned)
    else:
        total = reduced(reduced(source, (parts, part), (0, (part, 1))), (parts,), (0, (1,)), (0, (0,)))
    return (
        builder.apply(node.detail, total, reduced(source, (rest,), (parts * part, (1,)))) if rest else total
    )
