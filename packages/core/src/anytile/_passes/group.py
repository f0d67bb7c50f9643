"""A group is the work of one launch: an iteration space, what is computed at each point, and where from."""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from anytile._dtypes import DType, Shape
from anytile._ir.function import Node, Operation, Routine, dependencies
from anytile._ir.function_builder import FunctionBuilder


class Role(enum.IntEnum):
    ARGUMENT = enum.auto()
    TEMPORARY = enum.auto()
    RESULT = enum.auto()
    CONSTANT = enum.auto()


class Place(NamedTuple):
    """An array of the call. A temporary or a constant has the number of the function's node that it holds."""

    role: Role
    number: int


class Slide(NamedTuple):
    """An integer argument, from 0 to `most`, each unit of which adds `step` to an offset."""

    argument: int
    step: int
    most: int


class Access(NamedTuple):
    """Where an array's element is, for each point of the space."""

    place: Place
    dtype: DType
    offset: int
    strides: tuple[int, ...]
    inner_stride: int = 0
    stands_for: "Access | None" = None
    """If the device cannot use an array as it is, that array. This is then a packed copy of it."""
    is_part: bool = False
    """Of a write: whether others fill the rest of the array, so that it must not run on past its end."""
    slides: tuple[Slide, ...] = ()

    @property
    def steps(self) -> tuple[int, ...]:
        return *self.strides, self.inner_stride

    def moved(self, new_place: Callable[[Place], Place]) -> "Access":
        original = self.stands_for and self.stands_for.moved(new_place)
        return Access(new_place(self.place), *self[1:5], original, *self[6:])


@dataclass(frozen=True)
class Group:
    """A map; reductions over the last axis, with maps between; a matmul, with a map after it; or a routine.

    Each node is one value at a point. An ARRAY's detail is its `Access`, and a SCALAR's is the function's
    node that the host evaluates. All floats are float32, but for the operands of the matmul.
    """

    sizes: Shape
    inner: int
    """The length of the matmul's sums, or 0. Its rows and columns are the last two of `sizes`."""
    nodes: tuple[Node, ...]
    results: tuple[int, ...]
    writes: tuple[Access, ...]

    @cached_property
    def reduces(self) -> bool:
        return any(node.op is Operation.REDUCE for node in self.nodes)

    @property
    def routine(self) -> Routine | None:
        """Its node is the last, and takes all the others."""
        return self.nodes[-1].detail if self.nodes[-1].op is Operation.ROUTINE else None

    @property
    def line(self) -> str:
        """The user's, for its matmul or last reduction, or else for its last operation."""
        heavy = [node for node in self.nodes if node.op in (Operation.DOT, Operation.REDUCE)]
        return (heavy or self.nodes)[-1].line

    @cached_property
    def reads(self) -> list[Access]:
        """In the order of the call's arguments."""
        accesses = dict.fromkeys(node.detail for node in self.nodes if node.op is Operation.ARRAY)
        return sorted(accesses, key=lambda access: access.place)

    def shape_of(self, access: Access) -> Shape:
        """The elements that it reaches along each of its `steps`."""
        return tuple(
            size if step else 1 for size, step in zip((*self.sizes, self.inner), access.steps, strict=True)
        )

    def span(self, access: Access) -> int:
        """How many elements there are from its first to its furthest."""
        return 1 + sum(
            max(step, 0) * (n - 1) for n, step in zip(self.shape_of(access), access.steps, strict=True)
        )

    def rewritten(self, lower: Callable[[FunctionBuilder, Node, list[int]], int]) -> "Group":
        """With `lower(builder, node, new_operands)` in place of each node."""
        builder, moved = FunctionBuilder(), list[int]()
        for node in self.nodes:
            builder.line = node.line
            moved.append(lower(builder, node, [moved[operand] for operand in node.operands]))
        live = dependencies(builder.nodes, (moved[result] for result in self.results))
        places = {old: new for new, old in enumerate(live)}
        kept = (builder.nodes[old] for old in live)
        nodes = tuple(replace(node, operands=tuple(places[each] for each in node.operands)) for node in kept)
        return replace(self, nodes=nodes, results=tuple(places[moved[result]] for result in self.results))

    def moved(self, new_place: Callable[[Place], Place]) -> "Group":
        return self._with_accesses(lambda access: access.moved(new_place))

    def _with_accesses(self, change: Callable[[Access], Access]) -> "Group":
        nodes = (
            Node(n.op, (), n.dtype, (), change(n.detail), n.line) if n.op is Operation.ARRAY else n
            for n in self.nodes
        )
        return Group(self.sizes, self.inner, tuple(nodes), self.results, tuple(map(change, self.writes)))

    def with_many_rows(self, small: int) -> "Group":
        """If its matrices have fewer elements than `small`, with its longest leading axis for their rows."""
        if self.inner or len(self.sizes) < 3 or math.prod(self.sizes[-2:]) >= small:
            return self
        *leading, last = range(len(self.sizes))
        order = [*sorted(leading, key=lambda axis: self.sizes[axis]), last]

        def permuted(access: Access) -> Access:
            return access._replace(strides=tuple(access.strides[axis] for axis in order))

        return replace(self._with_accesses(permuted), sizes=tuple(self.sizes[axis] for axis in order))

    def collapsed(self) -> "Group":
        """With as few axes as its strides allow, so that calls of many shapes share one kernel."""
        accesses = [*self.reads, *self.writes]
        kept = self.routine.core if self.routine else 2 if self.inner else int(self.reduces)
        leading = len(self.sizes) - kept
        runs = _runs(self.sizes[:leading], accesses)
        if self.inner:
            right = self.nodes[next(node for node in self.nodes if node.op is Operation.DOT).operands[1]]
            tall = _runs(self.sizes[:-1], accesses)
            # A stack of matrices times one matrix is one tall product.
            is_tall = len(tall) == 1 and not any(right.detail.strides[:-1])
            runs = [[], *tall, [leading + 1]] if is_tall else [*runs, [leading], [leading + 1]]
        else:
            runs += ([axis] for axis in range(leading, len(self.sizes)))

        if min(self.sizes, default=1) > 1 and runs == [[axis] for axis in range(len(self.sizes))]:
            return self

        def merged(access: Access) -> Access:
            # Any stride serves on an axis of one, and this one gives the kernel that other lengths get.
            strides = (access.strides[run[-1]] if run and self.sizes[run[-1]] > 1 else 1 for run in runs)
            return access._replace(strides=tuple(strides))

        sizes = tuple(math.prod(self.sizes[axis] for axis in run) for run in runs)
        return replace(self._with_accesses(merged), sizes=sizes)


def _runs(sizes: Shape, accesses: Sequence[Access]) -> list[list[int]]:
    """The axes, in runs that every access steps through as if they were one."""
    runs: list[list[int]] = [[]]
    for axis, size in enumerate(sizes):
        if size == 1:
            continue
        if runs[-1] and any(each.strides[runs[-1][-1]] != each.strides[axis] * size for each in accesses):
            runs.append([])
        runs[-1].append(axis)
    return runs
