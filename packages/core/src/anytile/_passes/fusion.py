"""Cuts a function into groups.

A result is evaluated at every point of a space, and its coordinates are followed back through views and
broadcasts to the arguments, so a view costs nothing. A node that cannot be computed in that space is
stored in a temporary, by a group of its own.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from anytile._dtypes import FLOAT32, Shape, computed_type, is_float
from anytile._ir.function import Affine, Coordinates, Function, FunctionBuilder, Node, Operation, along
from anytile._passes.group import Access, Group, Place, Role, row_major_strides

_Use = tuple[int, Coordinates]
_MOST_SPACES_TRIED = 4
_MOST_TEMPORARIES_REREAD = 5
_FREE = frozenset({Operation.ARRAY, Operation.CONSTANT, Operation.CAST, Operation.VIEW})


def fuse(function: Function, strides: Mapping[Place, tuple[int, ...]]) -> list[Group]:
    """In the order that they must run. `strides` has the arguments and results that are not row-major."""
    fusion = _Fusion(function, strides)
    while True:
        known = len(fusion.stored)
        spaces = fusion.spaces()
        if len(fusion.stored) == known:  # or an earlier space would compute what it can now load
            return [fusion.group(space).collapsed() for space in spaces]


@dataclass
class _Space:
    """Its coordinates have one more variable than it has sizes, for a matmul's inner axis."""

    sizes: Shape
    dot: int | None = None
    roots: list[tuple[Place, _Use]] = field(default_factory=list)

    @property
    def rank(self) -> int:
        return len(self.sizes) + 1

    def place(self, shape: Shape, *, per_row: bool = False) -> Coordinates | None:
        """The coordinates of an array that has one element for each point, or for each row."""
        axes = [axis for axis, size in enumerate(self.sizes[: len(self.sizes) - per_row]) if size != 1]
        if _without_ones(shape) != tuple(self.sizes[axis] for axis in axes):
            return None
        remaining = iter(axes)
        return tuple(along(None if size == 1 else next(remaining), self.rank) for size in shape)


@dataclass
class _Reach:
    """What it takes to compute one array in a space."""

    uses: dict[_Use, list[_Use]] = field(default_factory=dict)
    """Each node at the coordinates where it is needed, and its operands at theirs."""
    loaded: set[int] = field(default_factory=set)
    """The temporaries, those that would be new included."""
    reduces: bool = False


class _Fusion:
    def __init__(self, function: Function, strides: Mapping[Place, tuple[int, ...]]) -> None:
        self._function, self._nodes, self._strides = function, function.nodes, strides
        self.stored: set[int] = set()
        self._on_host = _on_host(function.nodes)
        self._users = Counter(operand for node in function.nodes for operand in set(node.operands))

    def spaces(self) -> list[_Space]:
        results = [
            (Place(Role.RESULT, number), root)
            for number, root in enumerate(self._function.results)
            if math.prod(self._nodes[root].shape)
        ]
        alone = [self._own_space(place, root) for place, root in results]
        last: list[_Space] = []
        for space, reach in sorted(alone, key=lambda each: (each[0].dot is None, not each[1].reduces)):
            if not any(self._joins(space, reach, other) for other in last):
                last.append(space)

        needed = set().union(*(reach.loaded for _, reach in alone))
        earlier, pending = [], sorted(-root for root in needed)
        while pending:
            self.stored |= needed
            root = -heapq.heappop(pending)
            space, reach = self._own_space(Place(Role.TEMPORARY, root), root)
            earlier.append(space)
            for new in reach.loaded - needed:
                needed.add(new)
                heapq.heappush(pending, -new)
        return [*reversed(earlier), *last]

    def _own_space(self, place: Place, root: int) -> tuple[_Space, _Reach]:
        space, reach = self._furthest_space(place, root)
        if cuts := self._cuts(reach) - {root}:
            self.stored |= cuts
            return self._furthest_space(place, root)
        return space, reach

    def _cuts(self, reach: _Reach) -> set[int]:
        """What to store of a chain such as `x -= x.sum(0)`, or each launch would start from its beginning."""
        cuts: set[int] = set()
        temporaries = {position: {position} for position in reach.loaded}
        for position in sorted({position for position, _ in reach.uses} - reach.loaded - self._on_host):
            node = self._nodes[position]
            temporaries[position] = set().union(*(temporaries.get(each, ()) for each in node.operands))
            is_shared = self._users[position] > 1 and node.dtype == FLOAT32 and node.op not in _FREE
            if is_shared and len(temporaries[position]) > _MOST_TEMPORARIES_REREAD:
                cuts.add(position)
                temporaries[position] = {position}
        return cuts

    def _furthest_space(self, place: Place, root: int) -> tuple[_Space, _Reach]:
        """Of the spaces that an array could be computed in, the one that reaches furthest back."""
        shape = self._nodes[root].shape

        def attempt(space: _Space, *, per_row: bool = False) -> Iterator[tuple[_Space, _Reach]]:
            if (coordinates := space.place(shape, per_row=per_row)) is not None:
                space.roots.append((place, (root, coordinates)))
                yield space, self._reach(place, (root, coordinates), space)

        options = list(attempt(_Space(_without_ones(shape))))
        known = self.stored - {root} if place.role is Role.TEMPORARY else self.stored
        for position in sorted(options[0][1].loaded - known, reverse=True)[:_MOST_SPACES_TRIED]:
            node = self._nodes[position]
            if node.op is Operation.DOT:
                options += attempt(_Space(node.shape, position))
            elif node.op is Operation.REDUCE and (shape[-1:] == (1,) or _same_size(shape, node.shape)):
                length = self._nodes[node.operands[0]].shape[-1]
                options += attempt(_Space((*_without_ones(shape), length)), per_row=True)
        return min(options, key=lambda option: sorted(option[1].loaded - known, reverse=True))

    def _joins(self, space: _Space, alone: _Reach, other: _Space) -> bool:
        ((place, (root, _)),) = space.roots
        for per_row in (False, True):
            if (coordinates := other.place(self._nodes[root].shape, per_row=per_row)) is not None:
                reach = self._reach(place, (root, coordinates), other)
                if reach.loaded <= alone.loaded and (reach.reduces or not per_row):
                    other.roots.append((place, (root, coordinates)))
                    return True
        return False

    def _reach(self, place: Place, root: _Use, space: _Space) -> _Reach:
        reach, own = _Reach(), root[0] if place.role is Role.TEMPORARY else None
        wanted: dict[int, dict[Coordinates, None]] = {root[0]: {root[1]: None}}
        pending = [-root[0]]
        while pending:
            position = -heapq.heappop(pending)
            node, where = self._nodes[position], list(wanted[position])
            if (position in self.stored and position != own) or not self._fits(position, where, space):
                reach.loaded.add(position)
                reach.uses |= {(position, coordinates): [] for coordinates in where}
                continue
            reach.reduces |= node.op is Operation.REDUCE
            for coordinates in where:
                operands = reach.uses[position, coordinates] = self._operands(position, coordinates, space)
                for side, (operand, at) in enumerate(operands):
                    if node.op is Operation.DOT and not self._is_matrix(operand, side):
                        reach.loaded.add(operand)
                        reach.uses[operand, at] = []
                        continue
                    if operand not in wanted:
                        heapq.heappush(pending, -operand)
                    wanted.setdefault(operand, {})[at] = None
        return reach

    def _fits(self, position: int, where: Sequence[Coordinates], space: _Space) -> bool:
        node = self._nodes[position]
        if len(where) > 1 and node.op not in _FREE and position not in self._on_host:
            return False  # an iterated stencil would grow without bound
        if node.op is Operation.DOT:
            return position == space.dot and where[0] == space.place(node.shape)
        if node.op is Operation.REDUCE:
            along_rows = space.dot is None and space.sizes[-1:] == self._nodes[node.operands[0]].shape[-1:]
            return along_rows and not any(each.steps[-2] for each in where[0])
        return True

    def _operands(self, position: int, at: Coordinates, space: _Space) -> list[_Use]:
        node, rank = self._nodes[position], space.rank
        if position in self._on_host:
            return []
        match node.op:
            case Operation.VIEW:
                wanted = [tuple(each.at(at, rank) for each in node.detail)]
            case Operation.REDUCE:
                wanted = [(*at[:-1], along(rank - 2, rank))]
            case Operation.DOT:
                inner = along(rank - 1, rank)
                wanted = [(*at[:-1], inner), (*at[:-2], inner, at[-1])]
            case _:
                wanted = [at[len(at) - len(self._nodes[each].shape) :] for each in node.operands]
        zero = along(None, rank)
        return [
            (
                operand,
                tuple(zero if n == 1 else c for n, c in zip(self._nodes[operand].shape, cs, strict=True)),
            )
            for operand, cs in zip(node.operands, wanted, strict=True)
        ]

    def _is_matrix(self, operand: int, side: int) -> bool:
        """Whether a matmul can read it where it lies: along rows or, on the right, along columns too."""
        node = self._nodes[operand]
        rank = len(node.shape)
        at = tuple(along(axis, rank) for axis in range(rank))
        if node.op is Operation.VIEW and operand not in self.stored:
            operand, at = node.operands[0], node.detail
        if operand not in self.stored and self._nodes[operand].op is not Operation.ARRAY:
            return False
        steps = self._locate(self._place(operand, operand in self.stored), operand, at, rank).steps
        return any(steps[axis] == 1 or node.shape[axis] == 1 for axis in (-1, -2)[: 1 + side])

    def group(self, space: _Space) -> Group:
        uses: dict[_Use, list[_Use]] = {}
        loaded: set[int] = set()
        for place, root in space.roots:
            reach = self._reach(place, root, space)
            uses, loaded = uses | reach.uses, loaded | reach.loaded

        body, values = FunctionBuilder(), dict[_Use, int]()
        for position, at in sorted(uses, key=lambda use: use[0]):
            node = self._nodes[position]
            body.line, dtype = node.line, computed_type(node.dtype)
            operands = [values[operand] for operand in uses[position, at]]
            if position in loaded or node.op is Operation.ARRAY:
                access = self._access(self._place(position, position in loaded), (position, at), space)
                value = body.add(Operation.ARRAY, [], dtype, (), access)
            elif node.op is Operation.CONSTANT:
                value = body.constant(node.constant, dtype)
            elif position in self._on_host:
                value = body.add(Operation.SCALAR, [], dtype, (), position)
            elif node.op in (Operation.VIEW, Operation.CAST) and body.nodes[operands[0]].dtype == dtype:
                value = operands[0]  # a float is narrowed only where it is stored
            else:
                value = body.add(node.op, operands, dtype, (), node.detail)
            values[position, at] = value

        roots = sorted(space.roots)
        inner = 0 if space.dot is None else self._nodes[self._nodes[space.dot].operands[0]].shape[-1]
        writes = tuple(self._access(place, root, space) for place, root in roots)
        return Group(space.sizes, inner, tuple(body.nodes), tuple(values[root] for _, root in roots), writes)

    def _place(self, position: int, is_stored: bool) -> Place:
        return (
            Place(Role.TEMPORARY, position)
            if is_stored
            else Place(Role.ARGUMENT, self._nodes[position].detail)
        )

    def _locate(self, place: Place, position: int, at: Coordinates, rank: int) -> Affine:
        strides = self._strides.get(place) or row_major_strides(self._nodes[position].shape)
        return Affine(0, strides).at(at, rank)

    def _access(self, place: Place, use: _Use, space: _Space) -> Access:
        offset, (*strides, inner_stride) = self._locate(place, *use, space.rank)
        return Access(place, self._nodes[use[0]].dtype, offset, tuple(strides), inner_stride)


def _on_host(nodes: Sequence[Node]) -> set[int]:
    """The scalars, and integer arithmetic on them, which a device may have no integers for."""
    found: set[int] = set()
    for position, node in enumerate(nodes):
        operands = [(each, nodes[each]) for each in node.operands]
        follows = not node.shape and node.op is not Operation.VIEW and any(p in found for p, _ in operands)
        if node.op in (Operation.SCALAR, Operation.SIZE) or (
            follows
            and all(not is_float(n.dtype) and (p in found or n.op is Operation.CONSTANT) for p, n in operands)
        ):
            found.add(position)
    return found


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _same_size(a: Shape, b: Shape) -> bool:
    return math.prod(a) == math.prod(b)
