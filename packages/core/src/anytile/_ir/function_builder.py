"""Writes a `Function` a node at a time."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, INT64, DType, Shape, is_float
from anytile._ir.function import (
    Affine,
    Coordinates,
    Node,
    Operation,
    Part,
    along,
    common_shape,
    reshaped_strides,
    row_major,
    unmoved,
)
from anytile._ir.primitives import COMMUTATIVE, Primitive, cast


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
        if (position := self._positions.setdefault(node, len(self.nodes))) == len(self.nodes):
            self.nodes.append(node)
        return position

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
        if _widens(node):  # so that a matmul finds a view of an array behind it
            return self.cast(self.view(node.operands[0], shape, coordinates), node.dtype)
        if node.op is Operation.VIEW:
            return self.view(
                node.operands[0], shape, tuple(each.at(coordinates, rank) for each in node.detail)
            )
        if shape == node.shape and coordinates == unmoved(rank):
            return operand
        return self.add(Operation.VIEW, [operand], node.dtype, shape, coordinates)

    def broadcast(self, operand: int, shape: Shape) -> int:
        own, rank = self.nodes[operand].shape, len(shape)
        if own == shape:
            return operand
        axes = enumerate(own, rank - len(own))
        return self.view(operand, shape, tuple(along(None if n == 1 else axis, rank) for axis, n in axes))

    def reshape(self, operand: int, shape: Shape) -> int:
        node = self.nodes[operand]
        if node.op is Operation.CONSTANT or not math.prod(shape):
            return self.constant(node.constant if node.op is Operation.CONSTANT else 0, node.dtype, shape)
        if _widens(node):
            return self.cast(self.reshape(node.operands[0], shape), node.dtype)
        if (coordinates := split_axes(node.shape, shape)) is not None:
            return self.view(operand, shape, coordinates)
        base, (offset, steps) = self._flattened(operand)
        if (strides := reshaped_strides(node.shape, steps, shape)) is None:
            base, offset, strides = operand, 0, row_major(shape).steps
        return self.view(self._flat(base), shape, (Affine(offset, strides),))

    def gather(self, operand: int, shape: Shape, coordinates: Coordinates, indices: dict[int, int]) -> int:
        """A view, with the node of int64 that `indices` has for some axes added to their coordinates."""
        node = self.nodes[operand]
        if _widens(node):
            return self.cast(self.gather(node.operands[0], shape, coordinates, indices), node.dtype)
        base, layout = self._flattened(operand)
        terms = [
            self.apply(
                Primitive.MULTIPLY, index, self.constant(layout.steps[axis], INT64, (), Operation.SIZE)
            )
            for axis, index in indices.items()
        ]
        offset = functools.reduce(functools.partial(self.apply, Primitive.ADD), terms)
        where = layout.at(coordinates, len(shape))
        return self.add(Operation.GATHER, [self._flat(base), offset], node.dtype, shape, where)

    def join(self, shape: Shape, pieces: Sequence[tuple[int, Coordinates]]) -> int:
        dtype = self.nodes[pieces[0][0]].dtype
        pieces = [piece for piece in pieces if math.prod(self.nodes[piece[0]].shape)]
        if not pieces:
            return self.constant(0, dtype, shape)
        operands, places = zip(*pieces, strict=True)
        if len(pieces) == 1 and (self.nodes[operands[0]].shape, places[0]) == (shape, unmoved(len(shape))):
            return pieces[0][0]
        narrow = self._exact_type(operands)
        stored = [self.cast(operand, narrow) for operand in operands]
        return self.cast(self.add(Operation.JOIN, stored, narrow, shape, places), dtype)

    def update(self, operand: int, piece: int, part: Part, may_round_to: DType = FLOAT32) -> int:
        """If the array is held as `may_round_to`, the piece is rounded, so the rest can stay where it is."""
        whole, shape, coordinates = self.nodes[operand], self.nodes[piece].shape, part.coordinates
        if not math.prod(shape) or (not part.shift and piece == self.view(operand, shape, coordinates)):
            return operand
        if not part.shift and shape == whole.shape and coordinates == unmoved(len(shape)):
            return piece
        if not part.shift and math.prod(shape) == math.prod(whole.shape):
            return self.join(whole.shape, [(piece, coordinates)])
        held_as = self.nodes[self.narrowest(operand)].dtype
        narrow = held_as if held_as == may_round_to else self._exact_type([operand, piece])
        operands = [self.cast(each, narrow) for each in (operand, piece)]
        return self.cast(self.add(Operation.UPDATE, operands, narrow, whole.shape, part), whole.dtype)

    def narrowest(self, operand: int) -> int:
        """The node that a float32 was widened from, or else itself."""
        node = self.nodes[operand]
        return (
            node.operands[0]
            if _widens(node) and is_float(self.nodes[node.operands[0]].dtype) and is_float(node.dtype)
            else operand
        )

    def rounded(self, operand: int, dtype: DType) -> int:
        """A cast for storing. It goes behind a view, so that all views of one array share what is stored."""
        node = self.nodes[operand]
        if node.op is not Operation.VIEW:
            return self.cast(operand, dtype)
        return self.view(self.cast(node.operands[0], dtype), node.shape, node.detail)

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

    def _flattened(self, operand: int) -> tuple[int, Affine]:
        """What it is a view of, and where its elements are among that one's."""
        node = self.nodes[operand]
        if node.op is not Operation.VIEW:
            return operand, row_major(node.shape)
        return node.operands[0], row_major(self.nodes[node.operands[0]].shape).at(
            node.detail, len(node.shape)
        )

    def _flat(self, operand: int) -> int:
        node = self.nodes[operand]
        if node.op is Operation.FLAT:
            return operand
        return self.add(Operation.FLAT, [operand], node.dtype, (math.prod(node.shape),))

    def _exact_type(self, operands: Sequence[int]) -> DType:
        """The narrow float that holds all their values, if one is known to; or else their own type."""
        nodes = [self.nodes[self.narrowest(operand)] for operand in operands]
        types = {node.dtype for node in nodes if node.op is not Operation.CONSTANT}
        narrow = types.pop() if len(types) == 1 else self.nodes[operands[0]].dtype
        constants = (node.constant for node in nodes if node.op is Operation.CONSTANT)
        is_exact = all(cast(value, narrow) == value for value in constants)
        return narrow if is_exact else self.nodes[operands[0]].dtype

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


def _widens(node: Node) -> bool:
    """Whether it is a cast, but not one that rounds a float for storing."""
    return node.op is Operation.CAST and (node.dtype == FLOAT32 or not is_float(node.dtype))


def split_axes(shape: Shape, wanted: Shape) -> Coordinates | None:
    """For a reshape that only cuts axes into several."""
    if shape == wanted:
        return unmoved(len(shape))
    coordinates, axis = [], 0
    for size in shape:
        steps = [0] * len(wanted)
        while size > 1:
            size, rest = divmod(size, wanted[axis])
            if rest:
                return None
            steps[axis], axis = size * (wanted[axis] > 1), axis + 1
        coordinates.append(Affine(0, tuple(steps)))
    return tuple(coordinates)


def _is_exact(source: DType, target: DType) -> bool:
    """Whether a cast keeps every value, and a later one then does what it would have done to the source."""
    if source == BOOL:
        return True
    return target == FLOAT32 if is_float(source) else not is_float(target) and np.can_cast(source, target)


def _has_exact_reciprocal(value: float) -> bool:
    fraction, exponent = math.frexp(value)
    return abs(fraction) == 0.5 and abs(exponent) < 126
