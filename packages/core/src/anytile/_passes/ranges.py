"""How far integers can reach, and the narrower arithmetic that this allows."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from anytile._dtypes import BOOL, INT16, DType, is_float
from anytile._ir.function import Function, Node, Operation
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import COMPARISONS, ON_BITS, ON_INTEGERS, Primitive

Range = tuple[float, float]

_UINT16: DType = np.dtype(np.uint16)
# The low bits of their results follow from those of their operands.
_MODULAR = {*map(Primitive, ["add", "subtract", "multiply", "negative", "where"]), Operation.VIEW}
_SIGNED = {Primitive.MINIMUM, Primitive.MAXIMUM, Primitive.ABSOLUTE, *COMPARISONS}


def limits(dtype: DType) -> Range:
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def integer_range(node: Node, operands: Sequence[Range]) -> Range:
    """Of a node of integers, were it not to wrap round."""
    match node.op, operands:
        case Operation.CONSTANT, _:
            return int(node.constant), int(node.constant)
        case ((Operation.CAST | Operation.VIEW), [same]):
            return same
        case Primitive.WHERE, [_, first, second]:
            return min(first + second), max(first + second)
        case Primitive.BITWISE_AND, [_, _] if masks := [high for low, high in operands if low >= 0]:
            return 0, min(masks)
        case Primitive.REMAINDER, [_, (low, high)]:
            return min(low, 0), max(high, 0)
        case Primitive.FLOOR_DIVIDE, [(low, high), (least, _)] if least > 0:
            return min(low // least, 0), max(high // least, 0)
        case Primitive.RIGHT_SHIFT, [(low, high), (least, _)] if least >= 0:
            return min(low // 2 ** min(least, 64), 0), max(high // 2 ** min(least, 64), 0)
        case Primitive() as primitive, _ if primitive not in ON_BITS | ON_INTEGERS | COMPARISONS:
            # As Python's integers, since a float64 does not hold every int64.
            corners = getattr(np, primitive)(*np.meshgrid(*np.array(operands, object)))
            return (0 if primitive is Primitive.ABSOLUTE else corners.min()), corners.max()
    return limits(node.dtype)


def narrow_integers(function: Function) -> Function:
    """Computes in int16 what has no more than 16 bits, as in a filter on pixels."""
    if not any(node.op is Operation.CAST and _is_wide(node.dtype) for node in function.nodes):
        return function
    narrower = _Narrower(function.nodes)
    results = tuple(map(narrower.restored, function.results))
    checks = tuple(check._replace(position=narrower.restored(check.position)) for check in function.checks)
    return replace(function, nodes=tuple(narrower.builder.nodes), results=results, checks=checks)


class _Narrower:
    """A narrowed node holds the low 16 bits of its value. Its range says whether they are signed."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.builder, self._nodes = FunctionBuilder(), nodes
        self._moved: list[int] = []
        self._ranges: list[Range] = []
        for node in nodes:
            self.builder.line = node.line
            self._ranges.append(_range(node, [self._ranges[each] for each in node.operands]))
            if (moved := self._narrowed(node, self._ranges[-1])) is None:
                operands = [*map(self.restored, node.operands)]
                moved = self.builder.add(node.op, operands, node.dtype, node.shape, node.detail)
            self._moved.append(moved)

    def restored(self, position: int) -> int:
        wide = self.builder.cast(self._moved[position], self._nodes[position].dtype)
        is_unsigned = self._is_narrowed(position) and not fits(self._ranges[position], INT16)
        return self._low_bits(wide, 16) if is_unsigned else wide

    def _narrowed(self, node: Node, values: Range) -> int | None:
        builder, wide = self.builder, [p for p in node.operands if _is_wide(self._nodes[p].dtype)]
        if not node.shape or not (fits(values, INT16) or fits(values, _UINT16)):
            return None
        if node.op is Operation.CAST and not is_float(self._nodes[source := node.operands[0]].dtype):
            is_modular = node.dtype != BOOL and (self._is_narrowed(source) or not wide)
            dtype = INT16 if _is_wide(node.dtype) else node.dtype
            return builder.cast(self._moved[source], dtype) if is_modular else None
        if not any(map(self._is_narrowed, wide)) or not all(map(self._has_low_bits, wide)):
            return None

        def operands() -> list[int]:
            return [
                builder.cast(self._moved[p], INT16) if p in wide else self._moved[p] for p in node.operands
            ]

        are_signed = all(fits(each, INT16) for each in (values, *(self._ranges[p] for p in wide)))
        if node.op in _MODULAR or (node.op in _SIGNED and are_signed):
            dtype = BOOL if node.dtype == BOOL else INT16
            return builder.add(node.op, operands(), dtype, node.shape, node.detail)
        if self._is_narrowed(wide[0]) and (count := _shift(node.op, self._ranges[wide[-1]])):
            shifted = builder.apply(Primitive.RIGHT_SHIFT, operands()[0], builder.constant(count, INT16))
            shifted = shifted if fits(self._ranges[wide[0]], INT16) else self._low_bits(shifted, 16 - count)
            return builder.broadcast(shifted, node.shape)
        return None

    def _is_narrowed(self, position: int) -> bool:
        return self.builder.nodes[self._moved[position]].dtype != self._nodes[position].dtype

    def _has_low_bits(self, position: int) -> bool:
        """The host casts a scalar, and refuses one that would wrap round."""
        is_constant = self._nodes[position].op is Operation.CONSTANT
        return is_constant or self._is_narrowed(position) or fits(self._ranges[position], INT16)

    def _low_bits(self, x: int, count: int) -> int:
        mask = self.builder.constant(2**count - 1, self.builder.nodes[x].dtype)
        return self.builder.apply(Primitive.BITWISE_AND, x, mask)


def _shift(operation: object, operand: Range) -> int:
    """The bits, from 1 to 15, that an operation with a constant shifts to the right, or else 0."""
    low, high = operand
    if low != high or operation not in (Primitive.RIGHT_SHIFT, Primitive.FLOOR_DIVIDE) or low < 1:
        return 0
    count = low if operation is Primitive.RIGHT_SHIFT else math.log2(low)
    return int(count) if count in range(16) else 0


def _range(node: Node, operands: Sequence[Range]) -> Range:
    return (-np.inf, np.inf) if is_float(node.dtype) else wrapped(integer_range(node, operands), node.dtype)


def wrapped(values: Range, dtype: DType) -> Range:
    """What a type holds of them."""
    return values if is_float(dtype) or (dtype != BOOL and fits(values, dtype)) else limits(dtype)


def fits(values: Range, dtype: DType) -> bool:
    low, high = limits(dtype)
    return low <= values[0] and values[1] <= high


def _is_wide(dtype: DType) -> bool:
    return dtype.kind == "i" and dtype.itemsize > INT16.itemsize
