"""Rewrites a group for a device that lacks some of its types, where floats give the same answer."""

import math
from typing import NoReturn

import numpy as np

from anytile._dtypes import BFLOAT16, BOOL, FLOAT32, LARGEST_EXACT, DType, is_float
from anytile._errors import CompileError
from anytile._ir.function import Node, Operation
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import ON_BITS, ON_INTEGERS, Primitive
from anytile._ir.target import Target
from anytile._passes.group import Access, Group
from anytile._passes.ranges import Range, integer_range


def convert_types(group: Group, target: Target, name: str) -> Group:
    """An array of a type that the target lacks becomes a stand-in of floats, which `legalise` lays out."""
    types = {node.dtype for node in group.nodes} | {each.dtype for each in (*group.reads, *group.writes)}
    types |= {node.detail for node in group.nodes if node.op is Operation.STAGE}
    converter = _Converter(group, target, name)
    return group if types.issubset(target.types) else converter.converted()


class _Converter:
    def __init__(self, group: Group, target: Target, name: str) -> None:
        self._group, self._target, self._name = group, target, name

    def converted(self) -> Group:
        group = self._group
        self._check_integers()
        # A result that is a mask leaves the device as numbers.
        nodes, results = list(group.nodes), list(group.results)
        for number, write in enumerate(group.writes):
            if write.dtype == BOOL and BOOL not in self._target.types:
                nodes.append(Node(Operation.CAST, (results[number],), FLOAT32, ()))
                results[number] = len(nodes) - 1
        writes = tuple(map(self._stand_in, group.writes))
        return Group(group.sizes, group.inner, tuple(nodes), tuple(results), writes).rewritten(self._lower)

    def _lacks(self, dtype: DType) -> bool:
        """Every device has masks, if not arrays of them."""
        return dtype != BOOL and dtype not in self._target.types

    def _stand_in(self, access: Access) -> Access:
        if access.dtype in self._target.types:
            return access
        is_small = access.dtype.itemsize == 1 and BFLOAT16 in self._target.types
        return access._replace(dtype=BFLOAT16 if is_small else FLOAT32, stands_for=access)

    def _lower(self, builder: FunctionBuilder, node: Node, operands: list[int]) -> int:
        dtype = FLOAT32 if self._lacks(node.dtype) else node.dtype
        match node.op:
            case Operation.CONSTANT:
                return builder.constant(node.constant, dtype)
            case Operation.ARRAY | Operation.SCALAR:
                detail = self._stand_in(node.detail) if node.op is Operation.ARRAY else node.detail
                if dtype != BOOL or BOOL in self._target.types:
                    return builder.add(node.op, [], dtype, (), detail)
                number = builder.add(node.op, [], FLOAT32, (), detail)
                return builder.apply(Primitive.LESS, builder.constant(0, FLOAT32), number)
            case Operation.CAST if dtype != node.dtype and is_float(
                self._group.nodes[node.operands[0]].dtype
            ):
                return _truncated(builder, operands[0])
            case Operation.CAST if builder.nodes[operands[0]].dtype == dtype:
                return operands[0]
            case Operation.CAST if builder.nodes[operands[0]].dtype == BOOL:
                return builder.apply(
                    Primitive.WHERE, *operands, *(builder.constant(n, dtype) for n in (1, 0))
                )
            case Operation.STAGE if self._lacks(node.detail):
                self._refuse(
                    f"it cannot round to {node.detail}; leave the cast out, or cast to bfloat16", node
                )
        return builder.add(node.op, operands, dtype, (), node.detail)

    def _check_integers(self) -> None:
        """They are computed as floats, which is exact while they are small and none wraps round."""
        nodes, ranges = self._group.nodes, list[Range]()
        # Converting one of these on the way is the very cast that the function asks for.
        only_cast = {p for p, node in enumerate(nodes) if node.op is Operation.ARRAY} - {
            *self._group.results,
            *(
                p
                for node in nodes
                if (node.op, node.dtype) != (Operation.CAST, FLOAT32)
                for p in node.operands
            ),
        }
        for position, node in enumerate(nodes):
            ranges.append(self._range(node, [ranges[operand] for operand in node.operands]))
            if is_float(node.dtype) or not self._lacks(node.dtype) or position in only_cast:
                continue
            (low, high), limits = ranges[-1], np.iinfo(node.dtype)
            if node.op in ON_BITS | ON_INTEGERS:
                self._refuse(f"it has no {node.dtype}, which {node.op} needs; compute in floats", node)
            if low < max(limits.min, -LARGEST_EXACT) or high > min(limits.max, LARGEST_EXACT):
                user = next((each for each in nodes[position:] if each.line), node)
                self._refuse(
                    f"it has no {node.dtype}, and float32 is exact only for integers up to {LARGEST_EXACT:,} "
                    "that do not wrap round; cast to float32, or to a wider type if the values are small",
                    user,
                )

    def _range(self, node: Node, operands: list[Range]) -> Range:
        if node.dtype == BOOL or is_float(node.dtype):
            return (0, 1) if node.dtype == BOOL else _range_of_floats(node, operands)
        limits = np.iinfo(node.dtype)
        match node.op, operands:
            case Operation.SCALAR, _:  # the launch checks it
                return max(limits.min, -LARGEST_EXACT), min(limits.max, LARGEST_EXACT)
            case Operation.REDUCE, [(low, high)]:
                terms = self._group.sizes[-1] if node.detail is Primitive.ADD else 1
                return low * terms, high * terms
            case Operation.CAST, [(low, high)] if is_float(self._group.nodes[node.operands[0]].dtype):
                return max(low, limits.min), min(high, limits.max)  # beyond those, it is unspecified
        return integer_range(node, operands)

    def _refuse(self, problem: str, node: Node) -> NoReturn:
        raise CompileError(f"cannot compile {self._name} for this device: {problem}{node.line}")


def _range_of_floats(node: Node, operands: list[Range]) -> Range:
    """As far as a clip gives one."""
    match node.op, operands:
        case Operation.CONSTANT, _ if not np.isnan(node.constant):
            return float(node.constant), float(node.constant)
        case Primitive.MINIMUM, [first, second]:
            return min(first[0], second[0]), min(first[1], second[1])
        case Primitive.MAXIMUM, [first, second]:
            return max(first[0], second[0]), max(first[1], second[1])
    return -math.inf, math.inf


def _truncated(builder: FunctionBuilder, x: int) -> int:
    apply, (zero, one, whole) = builder.apply, (builder.constant(n, FLOAT32) for n in (0, 1, 2**23))
    magnitude = apply(Primitive.ABSOLUTE, x)
    nearest = apply(Primitive.SUBTRACT, apply(Primitive.ADD, magnitude, whole), whole)
    below = apply(
        Primitive.WHERE,
        apply(Primitive.LESS, magnitude, nearest),
        apply(Primitive.SUBTRACT, nearest, one),
        nearest,
    )
    signed = apply(
        Primitive.WHERE, apply(Primitive.LESS, x, zero), apply(Primitive.SUBTRACT, zero, below), below
    )
    return apply(Primitive.WHERE, apply(Primitive.LESS, magnitude, whole), signed, x)
