"""A function of whole arrays, with the types and shapes of one kind of call. Front ends build these."""

import enum
import itertools
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, Array, DType, Shape, is_float
from anytile._ir.primitives import COMMUTATIVE, Primitive, cast


class Operation(enum.Enum):
    """What a node does, if it is no `Primitive`. The comments say what its `detail` is."""

    ARRAY = enum.auto()  # which argument
    SCALAR = enum.auto()  # which argument
    CONSTANT = enum.auto()  # its bytes, which tell -0.0 from 0.0 and let NaN equal itself
    SIZE = enum.auto()  # a constant that follows from the shapes, so it is passed and not compiled in
    CAST = enum.auto()
    STAGE = enum.auto()  # the type to round a float32 to; it also ends a hardware stage
    VIEW = enum.auto()  # the operand's `Coordinates`, in terms of the node's axes
    REDUCE = enum.auto()  # the combiner; it leaves the last axis with one element
    DOT = enum.auto()  # of (..., m, k) and (..., k, n), with equal leading axes


class Affine(NamedTuple):
    """`offset + steps[0] * i + steps[1] * j + ...`"""

    offset: int
    steps: tuple[int, ...]

    def at(self, coordinates: Sequence["Affine"], rank: int) -> "Affine":
        """With each of its variables replaced by a function of `rank` others."""
        terms = [(step, each) for step, each in zip(self.steps, coordinates, strict=True) if step]
        offset = self.offset + sum(step * each.offset for step, each in terms)
        return Affine(offset, tuple(sum(s * each.steps[axis] for s, each in terms) for axis in range(rank)))


Coordinates: TypeAlias = tuple[Affine, ...]
"""An index into an array, with one function for each of its axes."""


def along(axis: int | None, rank: int) -> Affine:
    """The coordinate that follows one of `rank` axes, or stays at zero."""
    return Affine(0, tuple(int(other == axis) for other in range(rank)))


def common_shape(shapes: Iterable[Shape]) -> Shape | None:
    """`np.broadcast_shapes` takes only half of the axes that an array may have."""
    sizes = [set(axis) - {1} for axis in itertools.zip_longest(*map(reversed, shapes), fillvalue=1)]
    if any(len(size) > 1 for size in sizes):
        return None
    return tuple(min(size, default=1) for size in reversed(sizes))


@dataclass(frozen=True, slots=True)
class Node:
    """An array. A primitive broadcasts its operands as NumPy does."""

    op: Operation | Primitive
    operands: tuple[int, ...]
    """Positions of earlier nodes."""
    dtype: DType
    shape: Shape
    detail: Any = None
    line: str = field(default="", compare=False)

    @property
    def constant(self) -> Array:
        return np.frombuffer(self.detail, self.dtype).reshape(())


@dataclass(frozen=True)
class Function:
    name: str
    nodes: tuple[Node, ...]
    results: tuple[int, ...]
    updated: tuple[int, ...]
    """The arguments that it changes in place. Their new values are its last results."""
    returns_tuple: bool


def dependencies(nodes: Sequence[Node], roots: Iterable[int], stop: Collection[int] = ()) -> list[int]:
    """`roots` and all that they are computed from, in order, without looking behind those in `stop`."""
    found, pending = set(), list(roots)
    while pending:
        if (position := pending.pop()) not in found:
            found.add(position)
            pending += () if position in stop else nodes[position].operands
    return sorted(found)


class FunctionBuilder:
    """Shares equal nodes, and folds only what holds for every value, NaN and signed zeros included."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.line = ""
        """The user's line, for the nodes that follow."""
        self._positions: dict[Node, int] = {}

    def add(
        self,
        op: Operation | Primitive,
        operands: Sequence[int],
        dtype: DType,
        shape: Shape,
        detail: Any = None,
    ) -> int:
        node = Node(op, tuple(operands), dtype, shape, detail, self.line)
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
        return self._positions[node]

    def constant(
        self, value: Any, dtype: DType, shape: Shape = (), op: Operation = Operation.CONSTANT
    ) -> int:
        return self.add(op, (), dtype, shape, cast(value, dtype).tobytes())

    def apply(self, primitive: Primitive, *operands: int) -> int:
        nodes = [self.nodes[operand] for operand in operands]
        shape, dtype = common_shape(node.shape for node in nodes), primitive.result_type(nodes[-1].dtype)
        assert shape is not None and primitive.takes(nodes[-1].dtype)
        known = [node.constant if node.op is Operation.CONSTANT else None for node in nodes]
        if all(value is not None for value in known):
            return self.constant(primitive.evaluate(*known), dtype, shape)
        if (simpler := self._simplify(primitive, operands, known)) is not None:
            return self.broadcast(simpler, shape)
        return self.add(primitive, sorted(operands) if primitive in COMMUTATIVE else operands, dtype, shape)

    def cast(self, operand: int, dtype: DType) -> int:
        node = self.nodes[operand]
        if node.dtype == dtype:
            return operand
        if node.op in (Operation.CONSTANT, Operation.SIZE):
            return self.constant(node.constant, dtype, node.shape, node.op)
        if node.op is Operation.CAST and _is_exact(self.nodes[node.operands[0]].dtype, node.dtype):
            return self.cast(node.operands[0], dtype)
        if node.op is Primitive.WHERE and node.dtype.kind == "i" and dtype == FLOAT32:
            condition, *choices = node.operands
            # A mask such as `where(keep, 0, -10**9)` then needs no integers on the device.
            if not any(self.nodes[choice].operands for choice in choices):
                return self.apply(node.op, condition, *(self.cast(choice, dtype) for choice in choices))
        return self.add(Operation.CAST, [operand], dtype, node.shape)

    def stage(self, operand: int, dtype: DType) -> int:
        node = self.nodes[operand]
        if (node.op, node.detail) == (Operation.STAGE, dtype):
            return operand
        return self.add(Operation.STAGE, [operand], node.dtype, node.shape, dtype)

    def view(self, operand: int, shape: Shape, coordinates: Coordinates) -> int:
        node, rank = self.nodes[operand], len(shape)
        if node.op is Operation.CONSTANT:
            return self.constant(node.constant, node.dtype, shape)
        if node.op is Operation.CAST:  # so that a matmul finds a view of an array behind the widening
            return self.cast(self.view(node.operands[0], shape, coordinates), node.dtype)
        if node.op is Operation.VIEW:
            return self.view(
                node.operands[0], shape, tuple(each.at(coordinates, rank) for each in node.detail)
            )
        if shape == node.shape and coordinates == tuple(along(axis, rank) for axis in range(rank)):
            return operand
        return self.add(Operation.VIEW, [operand], node.dtype, shape, coordinates)

    def broadcast(self, operand: int, shape: Shape) -> int:
        own, rank = self.nodes[operand].shape, len(shape)
        if own == shape:
            return operand
        axes = enumerate(own, rank - len(own))
        return self.view(operand, shape, tuple(along(None if n == 1 else axis, rank) for axis, n in axes))

    def reduce(self, combiner: Primitive, operand: int) -> int:
        node = self.nodes[operand]
        *rows, length = node.shape
        if length == 0:
            return self.constant(0, node.dtype, (*rows, 1))
        return (
            operand
            if length == 1
            else self.add(Operation.REDUCE, [operand], node.dtype, (*rows, 1), combiner)
        )

    def dot(self, left: int, right: int, dtype: DType) -> int:
        *rows, inner = self.nodes[left].shape
        shape = (*rows, self.nodes[right].shape[-1])
        return (
            self.add(Operation.DOT, [left, right], dtype, shape) if inner else self.constant(0, dtype, shape)
        )

    def _simplify(self, primitive: Primitive, operands: Sequence[int], known: list[Any]) -> int | None:
        first = self.nodes[operands[0]]
        match primitive, [None if value is None else value.item() for value in known]:
            case (Primitive.MULTIPLY | Primitive.DIVIDE, [_, 1]):
                return operands[0]
            case Primitive.MULTIPLY, [1, _]:
                return operands[1]
            case Primitive.DIVIDE, [1, _]:
                return self.apply(Primitive.RECIPROCAL, operands[1])
            case Primitive.DIVIDE, [_, float(divisor)] if _has_exact_reciprocal(divisor):
                return self.apply(Primitive.MULTIPLY, operands[0], self.constant(1 / divisor, FLOAT32))
            case Primitive.WHERE, [bool(condition), _, _]:
                return operands[1 if condition else 2]
            case ((Primitive.NEGATIVE | Primitive.INVERT), _) if first.op is primitive:
                return first.operands[0]
        return None


def _is_exact(source: DType, target: DType) -> bool:
    """Whether a cast keeps every value, and a later one then does what it would have done to the source."""
    if source == BOOL:
        return True
    return target == FLOAT32 if is_float(source) else not is_float(target) and np.can_cast(source, target)


def _has_exact_reciprocal(value: float) -> bool:
    fraction, exponent = math.frexp(value)
    return abs(fraction) == 0.5 and abs(exponent) < 126
