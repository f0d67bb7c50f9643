"""What can be computed at each point of a space, and what must be loaded there.

An array's coordinates are followed back through views and broadcasts to the arguments, so a view costs
nothing.
"""

import functools
import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from anytile._dtypes import FLOAT32, Shape, is_float
from anytile._ir.function import (
    Affine,
    Coordinates,
    Function,
    Node,
    Operation,
    along,
    dependencies,
    row_major,
    unmoved,
)
from anytile._ir.primitives import Primitive
from anytile._passes.group import Place, Role
from anytile._passes.roots import Root

Use = tuple[int, Coordinates]
"""A node, and the element of it that each point needs."""

_LARGEST_BASE = 4  # how many times larger than a view the array behind it may be, to be stored in its place
ARRAYS = frozenset({Operation.ARRAY, Operation.TABLE})
VIEWS = frozenset({Operation.VIEW, Operation.FLAT})
FREE = ARRAYS | VIEWS | {Operation.CONSTANT, Operation.CAST}
ALWAYS_STORED = frozenset({Operation.JOIN, Operation.UPDATE, Operation.ROUTINE})


@dataclass
class Space:
    """Its coordinates have one more variable than it has sizes, for a matmul's inner axis."""

    sizes: Shape
    dot: int | None = None
    roots: list[tuple[Root, Coordinates, "Reach"]] = field(default_factory=list)
    is_routine: bool = False

    @property
    def rank(self) -> int:
        return len(self.sizes) + 1

    def place(self, shape: Shape, *, per_row: bool = False) -> Coordinates | None:
        """The coordinates of an array that has one element for each point, or for each row."""
        return _placed(shape, self.sizes[: len(self.sizes) - per_row], self.rank)


@functools.lru_cache(1024)
def _placed(shape: Shape, sizes: Shape, rank: int) -> Coordinates | None:
    if without_ones(shape) != without_ones(sizes):
        return None
    axes = (axis for axis, size in enumerate(sizes) if size != 1)
    return tuple(along(None if size == 1 else next(axes), rank) for size in shape)


@dataclass
class Reach:
    """What it takes to compute one array in a space."""

    uses: dict[Use, list[Use]] = field(default_factory=dict)
    """Each node at the coordinates where it is needed, and its operands at theirs."""
    loaded: set[int] = field(default_factory=set)
    """The temporaries, those that would be new included."""
    reads: set[Use] = field(default_factory=set)
    reduces: bool = False


class Dataflow:
    """A function, and which of its nodes are stored so far."""

    def __init__(self, function: Function, strides: Mapping[Place, tuple[int, ...]]) -> None:
        self.nodes, self._strides = function.nodes, strides
        self.stored = {check.position for check in function.checks}
        self.live = dependencies(function.nodes, [*function.results, *self.stored])
        self.users = Counter(
            operand for position in self.live for operand in set(self.nodes[position].operands)
        )
        self.users.update(function.results)
        self.on_host = _on_host(function.nodes)
        self.products = _products(function.nodes, self.users)
        self._after_reductions = _after_reductions(function.nodes)

    def reach_of(self, root: Root, coordinates: Coordinates, space: Space) -> Reach:
        own = root.position if root.place == (Role.TEMPORARY, root.position) else None
        return self.reach([(root.position, coordinates)], space, own, set())

    def reach(self, goals: Sequence[Use], space: Space, own: int | None, forced: set[int]) -> Reach:
        """`forced` has the nodes that must be loaded, although they could be computed here."""
        reach, wanted, pending = Reach(), dict[int, dict[Coordinates, None]](), list[int]()

        def want(uses: Iterable[Use]) -> None:
            for position, at in uses:
                if position not in wanted:
                    heapq.heappush(pending, -position)
                wanted.setdefault(position, {})[at] = None

        want(goals)
        while pending:
            position = -heapq.heappop(pending)
            node, where = self.nodes[position], list(wanted[position])
            is_stored = position in forced or (position in self.stored and position != own)
            if is_loaded := is_stored or not self._fits(position, where, space, position == own):
                reach.loaded.add(position)
            if is_loaded or node.op in ARRAYS:
                reach.reads.update((position, at) for at in where)
                reach.uses |= {(position, at): [] for at in where}
                continue
            reach.reduces |= node.op is Operation.REDUCE
            forced |= self._operands_to_store(node)
            for at in where:
                reach.uses[position, at] = self._operands(position, at, space)
                want(reach.uses[position, at])
        return reach

    def _fits(self, position: int, where: Sequence[Coordinates], space: Space, is_own: bool) -> bool:
        node = self.nodes[position]
        if node.op in ALWAYS_STORED:
            return False
        product = self.products.get(position, space.dot)
        if product != space.dot and self.users[position] > 1 and not is_own and product not in self.stored:
            return False  # such as a residual sum: the matmul stores it, or each user would compute it
        is_shared_norm = position in self._after_reductions and self.users[position] > 1
        if space.dot is not None and is_shared_norm and not is_own:
            return False  # the launch that reduces stores it, or each of its reductions would be a launch
        if len(where) > 1 and node.op not in FREE and position not in self.on_host:
            return False  # an iterated stencil would grow without bound
        if node.op is Operation.DOT:
            return position == space.dot and where[0] == space.place(node.shape)
        if node.op is Operation.REDUCE:
            along_rows = space.dot is None and space.sizes[-1:] == self.nodes[node.operands[0]].shape[-1:]
            return along_rows and not any(each.steps[-2] for each in where[0])
        return True

    def _operands(self, position: int, at: Coordinates, space: Space) -> list[Use]:
        node, rank = self.nodes[position], space.rank
        if position in self.on_host:
            return []
        match node.op:
            case Operation.VIEW:
                wanted = [tuple(each.at(at, rank) for each in node.detail)]
            case Operation.FLAT:  # its last coordinate runs on through the other axes
                axes = len(self.nodes[node.operands[0]].shape)
                return [(node.operands[0], (*[along(None, rank)] * (axes - 1), *at)[:axes])]
            case Operation.GATHER:
                wanted = [
                    (node.detail.at(at, rank),),
                    at[len(at) - len(self.nodes[node.operands[1]].shape) :],
                ]
            case Operation.REDUCE:
                wanted = [(*at[:-1], along(rank - 2, rank))]
            case Operation.DOT:
                inner = along(rank - 1, rank)
                wanted = [(*at[:-1], inner), (*at[:-2], inner, at[-1])]
            case _ if all(self.nodes[each].shape in (node.shape, ()) for each in node.operands):
                return [(each, at if self.nodes[each].shape else ()) for each in node.operands]
            case _:
                wanted = [at[len(at) - len(self.nodes[each].shape) :] for each in node.operands]
        operands = zip(node.operands, wanted, strict=True)
        return [
            (each, _broadcast(self.nodes[each].shape, coordinates, rank)) for each, coordinates in operands
        ]

    def _operands_to_store(self, node: Node) -> set[int]:
        if node.op is Operation.FLAT:
            return set() if self._lies_row_major(node.operands[0]) else {node.operands[0]}
        if node.op is not Operation.DOT:
            return set()
        # A matmul reads along rows or, on the right, along columns too.
        left, right = node.operands
        (*_, inner), (*_, columns) = self.nodes[left].shape, node.shape
        return self.to_store(left, lambda steps: steps[-1] == 1 or inner == 1) | self.to_store(
            right, lambda steps: 1 in (*steps[-2:], inner, columns)
        )

    def _lies_row_major(self, position: int) -> bool:
        is_array = self.nodes[position].op in ARRAYS
        return position in self.stored or (is_array and self.place(position, False) not in self._strides)

    def to_store(self, operand: int, suits: Callable[[Sequence[int]], bool]) -> set[int]:
        """So that an operand is a view of an array in memory, with strides that suit."""
        shape = self.nodes[operand].shape
        position, at, is_flat = operand, unmoved(len(shape)), False
        while position not in self.stored and (node := self.nodes[position]).op in VIEWS:
            position = node.operands[0]
            if is_flat := node.op is Operation.FLAT:
                break
            at = tuple(each.at(at, len(shape)) for each in node.detail)
        base = self.nodes[position]
        is_there = position in self.stored or base.op in ARRAYS
        layout = (
            Affine(0, (1,))
            if is_flat
            else self.layout(self.place(position, position in self.stored or not is_there), position)
        )
        is_worthwhile = (
            base.op in ALWAYS_STORED
            or self.users[position] > 1
            or math.prod(base.shape) <= _LARGEST_BASE * math.prod(shape)
        )
        if not suits(layout.at(at, len(shape)).steps) or not (is_there or is_flat or is_worthwhile):
            return {operand}
        return set() if is_there else {position}

    def place(self, position: int, is_stored: bool) -> Place:
        node = self.nodes[position]
        if is_stored:
            return Place(Role.TEMPORARY, position)
        return (
            Place(Role.CONSTANT, position)
            if node.op is Operation.TABLE
            else Place(Role.ARGUMENT, node.detail)
        )

    def layout(self, place: Place, position: int) -> Affine:
        return (
            Affine(0, self._strides[place])
            if place in self._strides
            else row_major(self.nodes[position].shape)
        )


@functools.lru_cache(4096)
def _broadcast(shape: Shape, at: Coordinates, rank: int) -> Coordinates:
    return tuple(along(None, rank) if size == 1 else each for size, each in zip(shape, at, strict=True))


def loaded_by(spaces: Iterable[Space]) -> set[int]:
    return {position for space in spaces for *_, reach in space.roots for position in reach.loaded}


def _products(nodes: Sequence[Node], users: Mapping[int, int]) -> dict[int, int]:
    """The matmul that each node follows from element by element, as far as the first with several users."""
    found: dict[int, int] = {}
    for position, node in enumerate(nodes):
        if node.op is Operation.DOT:
            found[position] = position
        elif node.dtype == FLOAT32 and (isinstance(node.op, Primitive) or node.op is Operation.STAGE):
            sources = [
                p for p in node.operands if p in found and users[p] == 1 and nodes[p].shape == node.shape
            ]
            found |= {position: max(map(found.__getitem__, sources))} if sources else {}
    return found


def _after_reductions(nodes: Sequence[Node]) -> set[int]:
    """The whole rows, such as a norm's, that follow from a reduction with no later matmul or join between."""
    latest: dict[int, int] = {}
    found: set[int] = set()
    for position, node in enumerate(nodes):
        if node.op in (Operation.REDUCE, Operation.DOT, *ALWAYS_STORED):
            latest[position] = position
        elif behind := [latest[each] for each in node.operands if each in latest]:
            latest[position] = max(behind)
            source = nodes[latest[position]]
            is_computed = node.dtype == FLOAT32 and node.op not in FREE
            if (
                is_computed
                and source.op is Operation.REDUCE
                and node.shape == nodes[source.operands[0]].shape
            ):
                found.add(position)
    return found


def _on_host(nodes: Sequence[Node]) -> set[int]:
    """The scalars, those of routines, and integer arithmetic on them, which a device may not have."""
    found: set[int] = set()
    for position, node in enumerate(nodes):
        operands = [(each, nodes[each]) for each in node.operands]
        if node.op is Operation.ROUTINE:
            found.update(node.operands[len(node.detail.axes) - 1 :])
        follows = (
            not node.shape
            and node.op not in (Operation.VIEW, Operation.GATHER, *ALWAYS_STORED)
            and any(p in found for p, _ in operands)
        )
        if node.op in (Operation.SCALAR, Operation.SIZE) or (
            follows
            and all(not is_float(n.dtype) and (p in found or n.op is Operation.CONSTANT) for p, n in operands)
        ):
            found.add(position)
    return found


def without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
