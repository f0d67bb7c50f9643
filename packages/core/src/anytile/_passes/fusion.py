"""Cuts a function into groups.

A result is evaluated at every point of a space, and its coordinates are followed back through views and
broadcasts to the arguments, so a view costs nothing. A node that cannot be computed in that space is
stored in a temporary, by a group of its own.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from anytile._dtypes import FLOAT32, DType, Shape, computed_type, is_float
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
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import Primitive
from anytile._passes.group import Access, Group, Place, Role
from anytile._passes.roots import Root, phases

_Use = tuple[int, Coordinates]
_MOST_SPACES_TRIED = 4
_MOST_TEMPORARIES_REREAD = 5
_MOST_OPERATIONS = 2048  # of a launch, as a compiler's time grows faster than its input
_MOST_WRITES = 8
_LARGEST_BASE = 4  # how many times larger than a view the array behind it may be, to be stored in its place
_ARRAYS = frozenset({Operation.ARRAY, Operation.TABLE})
_VIEWS = frozenset({Operation.VIEW, Operation.FLAT})
_FREE = _ARRAYS | _VIEWS | {Operation.CONSTANT, Operation.CAST}
_ALWAYS_STORED = frozenset({Operation.JOIN, Operation.UPDATE, Operation.ROUTINE})


def fuse(function: Function, strides: Mapping[Place, tuple[int, ...]], most_reads: int) -> list[Group]:
    """In the order that they must run. `strides` has the arguments and results that are not row-major."""
    fusion = _Fusion(function, strides, most_reads)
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
    roots: list[tuple[Root, Coordinates, "_Reach"]] = field(default_factory=list)
    is_routine: bool = False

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
    reads: set[_Use] = field(default_factory=set)
    reduces: bool = False


class _Fusion:
    def __init__(self, function: Function, strides: Mapping[Place, tuple[int, ...]], most_reads: int) -> None:
        self._function, self._nodes, self._strides = function, function.nodes, strides
        self._most_reads = most_reads
        self._checked = {check.position for check in function.checks}
        self.stored = set(self._checked)
        self._on_host = _on_host(function.nodes)
        live = dependencies(function.nodes, [*function.results, *self._checked])
        self._users = Counter(operand for position in live for operand in set(self._nodes[position].operands))
        self._users.update(function.results)
        self._known: dict[Root, tuple[_Space, set[int]]] = {}
        self._products = _products(function.nodes, self._users)

    def spaces(self) -> list[_Space]:
        results = [
            self._phases(Place(Role.RESULT, number), position)
            for number, position in enumerate(self._function.results)
            if math.prod(self._nodes[position].shape)
        ]
        together = itertools.zip_longest(*results, fillvalue=())
        latest_first = [[space for phase in together for space in self._sharing(itertools.chain(*phase))]]

        needed = self._checked | _loaded(latest_first[0])
        pending = sorted(-position for position in needed)
        self.stored |= needed
        roundings = defaultdict[int, list[Root]](list)
        while pending:
            position = -heapq.heappop(pending)
            place, node = Place(Role.TEMPORARY, position), self._nodes[position]
            if (source := self._rounded_from(node)) is not None:
                roundings[source].append(Root(place, node.dtype, source, row_major(node.shape)))
                loaded = {source}
            else:
                spaces = [space for phase in self._phases(place, position) for space in self._sharing(phase)]
                spaces[0].roots += ((root, *spaces[0].roots[0][1:]) for root in roundings.pop(position, ()))
                latest_first.append(spaces)
                loaded = _loaded(spaces)
            for new in loaded - needed:
                needed.add(new)
                self.stored.add(new)
                heapq.heappush(pending, -new)
        return [space for spaces in reversed(latest_first) for space in spaces]

    def _rounded_from(self, node: Node) -> int | None:
        """The stored node that it is a narrower copy of, if one launch can write both."""
        if node.op is not Operation.CAST or not is_float(node.dtype) or node.operands[0] not in self.stored:
            return None
        source = self._nodes[node.operands[0]]
        is_computed = isinstance(source.op, Primitive) or source.op in (Operation.DOT, Operation.STAGE)
        return node.operands[0] if is_computed and source.dtype == FLOAT32 else None

    def _phases(self, place: Place, position: int) -> list[list[Root]]:
        node = self._nodes[position]

        def is_inlined(other: int) -> bool:
            is_own = place == (Role.TEMPORARY, other)
            return is_own or (
                self._users[other] == 1 and other not in self.stored and other not in self._on_host
            )

        return phases(
            self._nodes, Root(place, node.dtype, position, self._layout(place, position)), is_inlined
        )

    def _sharing(self, roots: Iterable[Root]) -> list[_Space]:
        """Spaces for roots that may be computed in any order."""
        alone = [*map(self._remembered_space, roots)]
        shared: list[_Space] = []
        for space in sorted(alone, key=lambda each: (each.dot is None, not each.roots[0][2].reduces)):
            if not any(self._joins(space, other) for other in shared[-_MOST_WRITES:]):
                shared.append(space)
        return shared

    def _remembered_space(self, root: Root) -> _Space:
        """One from an earlier round serves, unless it computes what has since been stored."""
        space, computed = self._known.get(root, (None, set()))
        if not space or not computed.isdisjoint(self.stored):
            space = self._own_space(root)
            reach, own = space.roots[0][2], root.place.number if root.place.role is Role.TEMPORARY else None
            self._known[root] = space, {position for position, _ in reach.uses} - reach.loaded - {own}
        return replace(space, roots=space.roots.copy())

    def _own_space(self, root: Root) -> _Space:
        node = self._nodes[root.position]
        is_shared = self._users[root.position] > 1 or root.position in self.stored
        if node.op is Operation.ROUTINE and (root.place == (Role.TEMPORARY, root.position) or not is_shared):
            return self._routine_space(root)
        space = self._furthest_space(root)
        reach = space.roots[0][2]
        if cuts := self._cuts(reach) - {root.position} or self._cuts_to_fit(reach):
            self.stored |= cuts
            return self._furthest_space(root)
        return space

    def _routine_space(self, root: Root) -> _Space:
        node = self._nodes[root.position]
        routine = node.detail
        space = _Space(routine.sizes, is_routine=True)

        def coordinates(position: int, axes: tuple[int, ...]) -> Coordinates:
            shape, outer = self._nodes[position].shape, len(routine.sizes) - routine.core
            every = [*range(outer)[outer - len(shape) + len(axes) :], *(outer + axis for axis in axes)]
            return tuple(
                along(None if n == 1 else axis, space.rank) for n, axis in zip(shape, every, strict=True)
            )

        arrays = [
            (each, coordinates(each, axes))
            for each, axes in zip(node.operands, routine.axes[:-1], strict=False)
        ]
        operands = [*arrays, *((scalar, ()) for scalar in node.operands[len(arrays) :])]
        forced = {each for array, _ in arrays for each in self._to_store(array, lambda steps: True)}
        reach, at = self._reach(operands, space, None, forced), coordinates(root.position, routine.axes[-1])
        reach.uses[root.position, at] = operands
        space.roots.append((root, at, reach))
        return space

    def _cuts(self, reach: _Reach) -> set[int]:
        """What to store of a chain such as `x -= x.sum(0)`, or each launch would start from its beginning."""
        cuts: set[int] = set()
        if len(reach.loaded) <= _MOST_TEMPORARIES_REREAD:
            return cuts
        temporaries = {position: {position} for position in reach.loaded}
        for position in sorted({position for position, _ in reach.uses} - reach.loaded - self._on_host):
            node = self._nodes[position]
            temporaries[position] = set().union(*(temporaries.get(each, ()) for each in node.operands))
            is_shared = self._users[position] > 1 and node.dtype == FLOAT32 and node.op not in _FREE
            if is_shared and len(temporaries[position]) > _MOST_TEMPORARIES_REREAD:
                cuts.add(position)
                temporaries[position] = {position}
        return cuts

    def _cuts_to_fit(self, reach: _Reach) -> set[int]:
        """What to store so that no launch has too many arrays or operations."""
        cuts: set[int] = set()
        if len(reach.reads) <= self._most_reads and len(reach.uses) <= _MOST_OPERATIONS:
            return cuts
        reads: dict[_Use, set[_Use]] = {}
        stretches: dict[_Use, int] = {}
        for count, use in enumerate(sorted(reach.uses)):
            operands, stretch = reach.uses[use], count // _MOST_OPERATIONS
            computed = [each for each in operands if each in stretches]
            for each in sorted(computed, key=lambda each: len(reads[each]), reverse=True):
                if (
                    stretches[each] < stretch
                    or len(set().union(*map(reads.__getitem__, operands))) > self._most_reads
                ):
                    cuts.add(each[0])
                    reads[each] = {each}
            reads[use] = {use} if use in reach.reads else set().union(*map(reads.__getitem__, operands))
            if computed or (operands and self._nodes[use[0]].op not in _FREE):
                stretches[use] = stretch
        return cuts

    def _furthest_space(self, root: Root) -> _Space:
        """Of the spaces that an array could be computed in, the one that reaches furthest back."""
        shape = self._nodes[root.position].shape

        def attempt(space: _Space, *, per_row: bool = False) -> Iterator[_Space]:
            if (coordinates := space.place(shape, per_row=per_row)) is not None:
                space.roots.append((root, coordinates, self._reach_of(root, coordinates, space)))
                yield space

        def new_temporaries(space: _Space) -> list[int]:
            loaded = space.roots[0][2].loaded
            return sorted(
                (p for p in loaded if p not in self.stored or root.place == (Role.TEMPORARY, p)), reverse=True
            )

        options = list(attempt(_Space(_without_ones(shape))))
        for position in new_temporaries(options[0])[:_MOST_SPACES_TRIED]:
            node = self._nodes[position]
            if position in self._products:
                options += attempt(_Space(node.shape, self._products[position]))
            elif node.op is Operation.REDUCE and (shape[-1:] == (1,) or _same_size(shape, node.shape)):
                length = self._nodes[node.operands[0]].shape[-1]
                options += attempt(_Space((*_without_ones(shape), length)), per_row=True)
        return min(options, key=new_temporaries)

    def _joins(self, space: _Space, other: _Space) -> bool:
        ((root, _, alone),) = space.roots
        if len(other.roots) == _MOST_WRITES or self._stays_apart(space) or self._stays_apart(other):
            return False
        for per_row in (False, True):
            if (coordinates := other.place(self._nodes[root.position].shape, per_row=per_row)) is not None:
                reach = self._reach_of(root, coordinates, other)
                fits = len(reach.reads.union(*(each.reads for *_, each in other.roots))) <= self._most_reads
                if fits and reach.loaded <= alone.loaded and (reach.reduces or not per_row):
                    other.roots.append((root, coordinates, reach))
                    return True
        return False

    def _stays_apart(self, space: _Space) -> bool:
        """A copy of a whole array does, as it may turn out to be needless."""
        root, _, reach = space.roots[0]
        is_copy = root.position in reach.loaded or (root.is_base and self._nodes[root.position].op in _ARRAYS)
        return space.is_routine or (is_copy and not root.is_part)

    def _reach_of(self, root: Root, coordinates: Coordinates, space: _Space) -> _Reach:
        own = root.position if root.place == (Role.TEMPORARY, root.position) else None
        return self._reach([(root.position, coordinates)], space, own, set())

    def _reach(self, goals: Sequence[_Use], space: _Space, own: int | None, forced: set[int]) -> _Reach:
        """`forced` has the nodes that must be loaded, although they could be computed here."""
        reach, wanted, pending = _Reach(), dict[int, dict[Coordinates, None]](), list[int]()

        def want(uses: Iterable[_Use]) -> None:
            for position, at in uses:
                if position not in wanted:
                    heapq.heappush(pending, -position)
                wanted.setdefault(position, {})[at] = None

        want(goals)
        while pending:
            position = -heapq.heappop(pending)
            node, where = self._nodes[position], list(wanted[position])
            is_stored = position in forced or (position in self.stored and position != own)
            if is_loaded := is_stored or not self._fits(position, where, space, position == own):
                reach.loaded.add(position)
            if is_loaded or node.op in _ARRAYS:
                reach.reads.update((position, at) for at in where)
                reach.uses |= {(position, at): [] for at in where}
                continue
            reach.reduces |= node.op is Operation.REDUCE
            forced |= self._operands_to_store(node)
            for at in where:
                reach.uses[position, at] = self._operands(position, at, space)
                want(reach.uses[position, at])
        return reach

    def _fits(self, position: int, where: Sequence[Coordinates], space: _Space, is_own: bool) -> bool:
        node = self._nodes[position]
        if node.op in _ALWAYS_STORED:
            return False
        product = self._products.get(position, space.dot)
        if product != space.dot and self._users[position] > 1 and not is_own and product not in self.stored:
            return (
                False  # it is better stored by the matmul, as a residual sum is, than worked out by each user
            )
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
            case Operation.FLAT:  # its last coordinate runs on through the other axes
                axes = len(self._nodes[node.operands[0]].shape)
                return [(node.operands[0], (*[along(None, rank)] * (axes - 1), *at)[:axes])]
            case Operation.GATHER:
                wanted = [
                    (node.detail.at(at, rank),),
                    at[len(at) - len(self._nodes[node.operands[1]].shape) :],
                ]
            case Operation.REDUCE:
                wanted = [(*at[:-1], along(rank - 2, rank))]
            case Operation.DOT:
                inner = along(rank - 1, rank)
                wanted = [(*at[:-1], inner), (*at[:-2], inner, at[-1])]
            case _ if all(self._nodes[each].shape in (node.shape, ()) for each in node.operands):
                return [(each, at if self._nodes[each].shape else ()) for each in node.operands]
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

    def _operands_to_store(self, node: Node) -> set[int]:
        if node.op is Operation.FLAT:
            return set() if self._lies_row_major(node.operands[0]) else {node.operands[0]}
        if node.op is not Operation.DOT:
            return set()
        # A matmul reads along rows or, on the right, along columns too.
        left, right = node.operands
        (*_, inner), (*_, columns) = self._nodes[left].shape, node.shape
        return self._to_store(left, lambda steps: steps[-1] == 1 or inner == 1) | self._to_store(
            right, lambda steps: 1 in (*steps[-2:], inner, columns)
        )

    def _lies_row_major(self, position: int) -> bool:
        is_array = self._nodes[position].op in _ARRAYS
        return position in self.stored or (is_array and self._place(position, False) not in self._strides)

    def _to_store(self, operand: int, suits: Callable[[Sequence[int]], bool]) -> set[int]:
        """So that an operand is a view of an array in memory, with strides that suit."""
        shape = self._nodes[operand].shape
        position, at, is_flat = operand, unmoved(len(shape)), False
        while position not in self.stored and (node := self._nodes[position]).op in _VIEWS:
            position = node.operands[0]
            if is_flat := node.op is Operation.FLAT:
                break
            at = tuple(each.at(at, len(shape)) for each in node.detail)
        base = self._nodes[position]
        is_there = position in self.stored or base.op in _ARRAYS
        layout = (
            Affine(0, (1,))
            if is_flat
            else self._layout(self._place(position, position in self.stored or not is_there), position)
        )
        is_worthwhile = (
            base.op in _ALWAYS_STORED
            or self._users[position] > 1
            or math.prod(base.shape) <= _LARGEST_BASE * math.prod(shape)
        )
        if not suits(layout.at(at, len(shape)).steps) or not (is_there or is_flat or is_worthwhile):
            return {operand}
        return set() if is_there else {position}

    def group(self, space: _Space) -> Group:
        uses: dict[_Use, list[_Use]] = {}
        loaded = _loaded([space])
        for *_, reach in space.roots:
            uses |= reach.uses

        body, values = FunctionBuilder(), dict[_Use, int]()
        for position, at in sorted(uses, key=lambda use: use[0]):
            node = self._nodes[position]
            body.line, dtype = node.line, computed_type(node.dtype)
            operands = [values[operand] for operand in uses[position, at]]
            if position in loaded or node.op in _ARRAYS:
                place = self._place(position, position in loaded)
                access = _access(place, node.dtype, self._layout(place, position).at(at, space.rank))
                value = body.add(Operation.ARRAY, [], dtype, (), access)
            elif node.op is Operation.CONSTANT:
                value = body.constant(node.constant, dtype)
            elif position in self._on_host:
                value = body.add(Operation.SCALAR, [], dtype, (), position)
            elif node.op in (*_VIEWS, Operation.CAST) and body.nodes[operands[0]].dtype == dtype:
                value = operands[0]  # a float is narrowed only where it is stored
            else:
                value = body.add(
                    node.op, operands, dtype, (), None if node.op is Operation.GATHER else node.detail
                )
            values[position, at] = value

        roots = sorted((root, at) for root, at, _ in space.roots)
        inner = 0 if space.dot is None else self._nodes[self._nodes[space.dot].operands[0]].shape[-1]
        writes = (
            _access(root.place, root.dtype, root.layout.at(at, space.rank), root.is_part)
            for root, at in roots
        )
        results = tuple(values[root.position, at] for root, at in roots)
        return Group(space.sizes, inner, tuple(body.nodes), results, tuple(writes))

    def _place(self, position: int, is_stored: bool) -> Place:
        node = self._nodes[position]
        if is_stored:
            return Place(Role.TEMPORARY, position)
        return (
            Place(Role.CONSTANT, position)
            if node.op is Operation.TABLE
            else Place(Role.ARGUMENT, node.detail)
        )

    def _layout(self, place: Place, position: int) -> Affine:
        return (
            Affine(0, self._strides[place])
            if place in self._strides
            else row_major(self._nodes[position].shape)
        )


def _access(place: Place, dtype: DType, where: Affine, is_part: bool = False) -> Access:
    return Access(place, dtype, where.offset, where.steps[:-1], where.steps[-1], is_part=is_part)


def _loaded(spaces: Iterable[_Space]) -> set[int]:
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


def _on_host(nodes: Sequence[Node]) -> set[int]:
    """The scalars, those of routines, and integer arithmetic on them, which a device may not have."""
    found: set[int] = set()
    for position, node in enumerate(nodes):
        operands = [(each, nodes[each]) for each in node.operands]
        if node.op is Operation.ROUTINE:
            found.update(node.operands[len(node.detail.axes) - 1 :])
        follows = (
            not node.shape
            and node.op not in (Operation.VIEW, Operation.GATHER, *_ALWAYS_STORED)
            and any(p in found for p, _ in operands)
        )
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
