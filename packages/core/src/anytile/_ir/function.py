"""A function of whole arrays, with the types and shapes of one kind of call. Front ends build these."""

import enum
import functools
import hashlib
import itertools
import operator
import weakref
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import as_strided

from anytile._dtypes import Array, DType, Shape
from anytile._ir.primitives import Primitive


class Operation(enum.Enum):
    """What a node does, if it is no `Primitive`. The comments say what its `detail` is."""

    ARRAY = enum.auto()  # which argument
    SCALAR = enum.auto()  # which argument
    CONSTANT = enum.auto()  # its bytes, which tell -0.0 from 0.0 and let NaN equal itself
    SIZE = enum.auto()  # a constant that follows from the shapes, so it is passed and not compiled in
    TABLE = enum.auto()  # a `Table`
    CAST = enum.auto()
    STAGE = enum.auto()  # the type to round a float32 to; it also ends a hardware stage
    VIEW = enum.auto()  # the operand's `Coordinates`, in terms of the node's axes
    FLAT = enum.auto()  # the operand's elements in row-major order, which must then lie in memory
    JOIN = enum.auto()  # its own `Coordinates` for each operand, in terms of that one's axes. They tile it.
    UPDATE = enum.auto()  # the first operand, but for the second at this `Part`
    GATHER = enum.auto()  # of a FLAT, at this `Affine` of the node's axes plus the second operand
    REDUCE = enum.auto()  # the combiner; it leaves the last axis with one element
    DOT = enum.auto()  # of (..., m, k) and (..., k, n), with equal leading axes
    ROUTINE = enum.auto()  # a `Routine`


class Affine(NamedTuple):
    """`offset + steps[0] * i + steps[1] * j + ...`"""

    offset: int
    steps: tuple[int, ...]

    def at(self, coordinates: Sequence["Affine"], rank: int) -> "Affine":
        """With each of its variables replaced by a function of `rank` others."""
        return _composed(self, tuple(coordinates), rank)


@functools.lru_cache(4096)  # a function's layers repeat
def _composed(outer: Affine, coordinates: tuple[Affine, ...], rank: int) -> Affine:
    offset, steps = int(outer.offset), [0] * rank
    for step, each in zip(outer.steps, coordinates, strict=True):
        if step:
            offset += int(step * each.offset)
            steps = [total + int(step * own) for total, own in zip(steps, each.steps, strict=True)]
    return Affine(offset, tuple(steps))


Coordinates: TypeAlias = tuple[Affine, ...]
"""An index into an array, with one function for each of its axes."""


class Shift(NamedTuple):
    """A move along an axis by an integer argument. One that leaves the array fails the call."""

    argument: int
    axis: int


class Part(NamedTuple):
    coordinates: Coordinates
    shift: Shift | None = None


@functools.cache
def along(axis: int | None, rank: int) -> Affine:
    """The coordinate that follows one of `rank` axes, or stays at zero."""
    return Affine(0, tuple(int(other == axis) for other in range(rank)))


@functools.cache
def unmoved(rank: int) -> Coordinates:
    return tuple(along(axis, rank) for axis in range(rank))


def row_major_strides(shape: Shape) -> tuple[int, ...]:
    return tuple(itertools.accumulate(shape[:0:-1], operator.mul, initial=1))[::-1] if shape else ()


def row_major(shape: Shape) -> Affine:
    """Where each element of an array lies."""
    return Affine(0, row_major_strides(shape))


def reshaped_strides(shape: Shape, strides: Sequence[int], wanted: Shape) -> tuple[int, ...] | None:
    """Those that give the same elements another shape, if any do. NumPy's array of bytes is never read."""
    try:
        layout = as_strided(np.empty(1, np.uint8), shape, strides).reshape(wanted, copy=False)
    except ValueError:
        return None
    return tuple(stride * (size > 1) for stride, size in zip(layout.strides, wanted, strict=True))


def common_shape(shapes: Iterable[Shape]) -> Shape | None:
    """`np.broadcast_shapes` takes only half of the axes that an array may have."""
    if len(distinct := set(shapes) - {()}) < 2:
        return min(distinct, default=())
    sizes = [set(axis) - {1} for axis in itertools.zip_longest(*map(reversed, distinct), fillvalue=1)]
    if any(len(size) > 1 for size in sizes):
        return None
    return tuple(min(size, default=1) for size in reversed(sizes))


@dataclass(frozen=True, eq=False)
class Table:
    """An array of constants. Equal ones are one object, so a model's weights are held once."""

    array: Array

    @staticmethod
    def of(values: Array) -> "Table":
        data = np.ascontiguousarray(values)
        key = data.dtype.name, data.shape, hashlib.sha256(data.reshape(-1).view(np.uint8).data).digest()
        if (table := _tables.get(key)) is None:
            table = _tables[key] = Table(data.copy())
        return table


_tables: weakref.WeakValueDictionary[Any, Table] = weakref.WeakValueDictionary()


class Routine(NamedTuple):
    """Work that has a schedule of its own. Its operands are arrays in memory, and then scalars.

    "order" works along the elements and the indices that it keeps, and its option is whether it descends.
    "scan" works along the elements, with a combiner. "attention" works along the heads that share keys, the
    queries, the keys, their width and the values' width, and its option is whether it is causal.
    "convolution" works along the filters, their taps, the image's three axes and the result's two, and its
    options are the window, stride and padding of the rows and then of the columns. "scatter" works along
    an array and its updates, and its options are the kind of update and whether it gives the old values.
    "int8_product" and "int4_product" work along all their axes, and have no options.
    """

    name: str
    sizes: Shape
    core: int
    """How many of the last of `sizes` it works along. It is repeated over the others."""
    axes: tuple[tuple[int, ...], ...]
    """For each array and then the result, which of `sizes` its last axes are. Its others are the first."""
    options: tuple[Any, ...]
    dense: int = 0
    """How many of its first arrays must be contiguous along their last axes."""


class Check(NamedTuple):
    """A node with one element, which makes the call fail if it is not zero."""

    position: int
    error: type[Exception]
    message: str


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
    checks: tuple[Check, ...] = ()


def dependencies(nodes: Sequence[Node], roots: Iterable[int], stop: Collection[int] = ()) -> list[int]:
    """`roots` and all that they are computed from, in order, without looking behind those in `stop`."""
    found, pending = set(), list(roots)
    while pending:
        if (position := pending.pop()) not in found:
            found.add(position)
            pending += () if position in stop else nodes[position].operands
    return sorted(found)
