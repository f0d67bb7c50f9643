"""Rewrites a group for a device that lacks some of its types, where others give the same answer."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NoReturn

import numpy as np

from anytile._dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, INT32, INT64, LARGEST_EXACT, DType, is_float
from anytile._errors import CompileError
from anytile._ir.function import Node, Operation
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import ON_BITS, ON_INTEGERS, Primitive
from anytile._ir.target import Target
from anytile._passes.group import Access, Group
from anytile._passes.ranges import Range, fits, integer_range, wrapped


def convert_types(group: Group, target: Target, name: str) -> Group:
    """An array of a type that the target lacks becomes a stand-in of floats, which `legalise` lays out."""
    types = {node.dtype for node in group.nodes} | {each.dtype for each in (*group.reads, *group.writes)}
    types |= {node.detail for node in group.nodes if node.op is Operation.STAGE}
    if types.issubset(target.types):
        return group
    converter = _Converter(group, target, name)
    if INT32 in target.types and any(converter.inexact()):
        converter = _Converter(converter.in_int32(), target, name)
    return converter.converted()


class _Converter:
    def __init__(self, group: Group, target: Target, name: str) -> None:
        self._group, self._target, self._name = group, target, name
        self._ranges: list[Range] = []
        held: list[Range] = []
        for node in group.nodes:
            self._ranges.append(self._range(node, [held[operand] for operand in node.operands]))
            held.append(wrapped(self._ranges[-1], node.dtype))

    def in_int32(self) -> Group:
        """Narrower integers wrap round by a mask. An int64 is left alone unless it is known to fit."""
        nodes, builder, moved = self._group.nodes, FunctionBuilder(), list[int]()
        for position, node in enumerate(nodes):
            builder.line = node.line
            lacked = [
                p
                for p in (*node.operands, position)
                if nodes[p].dtype.kind in "iu" and self._lacks(nodes[p].dtype)
            ]
            is_computed = isinstance(node.op, Primitive) or node.op in (Operation.CAST, Operation.REDUCE)
            widens = is_computed and all(
                nodes[p].dtype != INT64 or fits(self._ranges[p], INT32) for p in lacked
            )
            types = {
                p: INT32 if widens and p in lacked else nodes[p].dtype for p in (*node.operands, position)
            }
            operands = [builder.cast(moved[p], types[p]) for p in node.operands]
            if node.op is Operation.CAST:
                value = builder.cast(operands[0], types[position])
            else:
                value = builder.add(node.op, operands, types[position], (), node.detail)
            wraps = widens and position in lacked and node.dtype != INT64
            moved.append(_masked(builder, value, node.dtype) if wraps else value)
        results = tuple(builder.cast(moved[p], nodes[p].dtype) for p in self._group.results)
        return replace(self._group, nodes=tuple(builder.nodes), results=results).rewritten(
            lambda builder, node, operands: builder.add(node.op, operands, node.dtype, (), node.detail)
        )

    def converted(self) -> Group:
        group = self._group
        for problem in self.inexact():
            self._refuse(*problem)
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
            case Operation.STAGE if node.detail == FLOAT16 and self._lacks(FLOAT16):
                return _as_float16(builder, operands[0])
            case Operation.STAGE if self._lacks(node.detail):
                self._refuse(f"it cannot round to {node.detail}; leave the cast out", node)
        return builder.add(node.op, operands, dtype, (), node.detail)

    def inexact(self) -> Iterator[tuple[str, Node]]:
        """The integers that floats cannot stand for, being large or wrapping round, and why."""
        nodes, ranges = self._group.nodes, self._ranges
        other = "int32 or float32" if INT32 in self._target.types else "float32"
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
            if is_float(node.dtype) or not self._lacks(node.dtype) or position in only_cast:
                continue
            (low, high), limits = ranges[position], np.iinfo(node.dtype)
            if node.op in ON_BITS | ON_INTEGERS:
                yield f"it has no {node.dtype}, which {node.op} needs; compute in {other}", node
            if low < max(limits.min, -LARGEST_EXACT) or high > min(limits.max, LARGEST_EXACT):
                user = next((each for each in nodes[position:] if each.line), node)
                yield (
                    f"it has no {node.dtype}, and float32 is exact only for integers up to {LARGEST_EXACT:,} "
                    f"that do not wrap round; cast to {other}",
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
            case Operation.CAST, [ends] if is_float(self._group.nodes[node.operands[0]].dtype):
                # Beyond the limits, it is unspecified.
                low, high = (int(min(max(end, limits.min), limits.max)) for end in ends)
                return low, high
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


def _masked(builder: FunctionBuilder, x: int, dtype: DType) -> int:
    limits = np.iinfo(dtype)
    lowest, mask = (builder.constant(n, INT32) for n in (limits.min, 2**limits.bits - 1))
    if not limits.min:
        return builder.apply(Primitive.BITWISE_AND, x, mask)
    above = builder.apply(Primitive.BITWISE_AND, builder.apply(Primitive.SUBTRACT, x, lowest), mask)
    return builder.apply(Primitive.ADD, above, lowest)


def _as_float16(builder: FunctionBuilder, x: int) -> int:
    """Adding a number whose last place is the result's rounds to that. Veltkamp's split finds the place."""
    apply = builder.apply

    def number(value: float) -> int:
        return builder.constant(value, FLOAT32)

    magnitude = apply(Primitive.ABSOLUTE, x)
    large = apply(Primitive.ADD, apply(Primitive.MULTIPLY, magnitude, number(2.0**13)), magnitude)
    normal = apply(Primitive.SUBTRACT, large, apply(Primitive.SUBTRACT, large, magnitude))
    subnormal = apply(Primitive.SUBTRACT, apply(Primitive.ADD, magnitude, number(0.5)), number(0.5))
    finite = apply(Primitive.WHERE, apply(Primitive.LESS, magnitude, number(2.0**-14)), subnormal, normal)
    rounded = apply(
        Primitive.WHERE, apply(Primitive.LESS_EQUAL, number(65520), magnitude), number(math.inf), finite
    )
    signed = apply(
        Primitive.WHERE, apply(Primitive.LESS, x, number(0)), apply(Primitive.NEGATIVE, rounded), rounded
    )
    return apply(Primitive.WHERE, apply(Primitive.EQUAL, x, number(0)), x, signed)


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
