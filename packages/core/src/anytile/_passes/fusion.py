"""Cuts a function into groups.

Each result gets the space that reaches furthest back, and shares it with others where it can. A node that
cannot be computed there is stored in a temporary, which gets a space in turn.
"""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from anytile._dtypes import FLOAT32, DType, computed_type, is_float
from anytile._ir.function import (
    Affine,
    Coordinates,
    Function,
    Node,
    Operation,
    along,
    row_major,
)
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import Primitive
from anytile._passes.cuts import cuts_before_updates, cuts_of_broadcasts, cuts_of_chains, cuts_to_fit
from anytile._passes.group import Access, Group, Place, Role
from anytile._passes.roots import Root, phases
from anytile._passes.spaces import ARRAYS, VIEWS, Dataflow, Space, Use, loaded_by, without_ones

_MOST_SPACES_TRIED = 4
_MOST_WRITES = 8


def fuse(function: Function, strides: Mapping[Place, tuple[int, ...]], most_reads: int) -> list[Group]:
    """In the order that they must run. `strides` has the arguments and results that are not row-major."""
    flow = Dataflow(function, strides)
    flow.stored |= cuts_before_updates(flow) | cuts_of_broadcasts(flow)
    fusion = _Fusion(function, flow, most_reads)
    while True:
        known = len(flow.stored)
        spaces = fusion.spaces()
        if len(flow.stored) == known:  # or an earlier space would compute what it can now load
            return [_group(flow, space).collapsed() for space in spaces]


class _Fusion:
    def __init__(self, function: Function, flow: Dataflow, most_reads: int) -> None:
        self._function, self._nodes, self._flow = function, function.nodes, flow
        self._most_reads = most_reads
        self._checked = {check.position for check in function.checks}
        self._known: dict[Root, tuple[Space, set[int]]] = {}

    def spaces(self) -> list[Space]:
        results = [
            self._phases(Place(Role.RESULT, number), position)
            for number, position in enumerate(self._function.results)
            if math.prod(self._nodes[position].shape)
        ]
        together = itertools.zip_longest(*results, fillvalue=())
        latest_first = [[space for phase in together for space in self._sharing(itertools.chain(*phase))]]

        needed = self._checked | loaded_by(latest_first[0])
        pending = sorted(-position for position in needed)
        self._flow.stored |= needed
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
                loaded = loaded_by(spaces)
            for new in loaded - needed:
                needed.add(new)
                self._flow.stored.add(new)
                heapq.heappush(pending, -new)
        return [space for spaces in reversed(latest_first) for space in spaces]

    def _rounded_from(self, node: Node) -> int | None:
        """The stored node that it is a narrower copy of, if one launch can write both."""
        if (
            node.op is not Operation.CAST
            or not is_float(node.dtype)
            or node.operands[0] not in self._flow.stored
        ):
            return None
        source = self._nodes[node.operands[0]]
        is_computed = isinstance(source.op, Primitive) or source.op in (Operation.DOT, Operation.STAGE)
        return node.operands[0] if is_computed and source.dtype == FLOAT32 else None

    def _phases(self, place: Place, position: int) -> list[list[Root]]:
        node = self._nodes[position]

        def is_inlined(other: int) -> bool:
            is_own = place == (Role.TEMPORARY, other)
            return is_own or (
                self._flow.users[other] == 1
                and other not in self._flow.stored
                and other not in self._flow.on_host
            )

        return phases(
            self._nodes, Root(place, node.dtype, position, self._flow.layout(place, position)), is_inlined
        )

    def _sharing(self, roots: Iterable[Root]) -> list[Space]:
        """Spaces for roots that may be computed in any order."""
        alone = [*map(self._remembered_space, roots)]
        shared: list[Space] = []
        for space in sorted(alone, key=lambda each: (each.dot is None, not each.roots[0][2].reduces)):
            if not any(self._joins(space, other) for other in shared[-_MOST_WRITES:]):
                shared.append(space)
        return shared

    def _remembered_space(self, root: Root) -> Space:
        """One from an earlier round serves, unless it computes what has since been stored."""
        space, computed = self._known.get(root, (None, set()))
        if not space or not computed.isdisjoint(self._flow.stored):
            space = self._own_space(root)
            reach, own = space.roots[0][2], root.place.number if root.place.role is Role.TEMPORARY else None
            self._known[root] = space, {position for position, _ in reach.uses} - reach.loaded - {own}
        return replace(space, roots=space.roots.copy())

    def _own_space(self, root: Root) -> Space:
        node = self._nodes[root.position]
        is_shared = self._flow.users[root.position] > 1 or root.position in self._flow.stored
        if node.op is Operation.ROUTINE and (root.place == (Role.TEMPORARY, root.position) or not is_shared):
            return self._routine_space(root)
        space = self._furthest_space(root)
        reach = space.roots[0][2]
        if cuts := cuts_of_chains(self._flow, reach) - {root.position} or cuts_to_fit(
            self._flow, reach, self._most_reads
        ):
            self._flow.stored |= cuts
            return self._furthest_space(root)
        return space

    def _routine_space(self, root: Root) -> Space:
        node = self._nodes[root.position]
        routine = node.detail
        space = Space(routine.sizes, is_routine=True)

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
        forced = set[int]()
        for number, (array, _) in enumerate(arrays):
            is_dense = number < routine.dense and self._nodes[array].shape[-1] > 1
            forced |= self._flow.to_store(
                array, (lambda steps: steps[-1] == 1) if is_dense else lambda _: True
            )
        reach, at = (
            self._flow.reach(operands, space, None, forced),
            coordinates(root.position, routine.axes[-1]),
        )
        reach.uses[root.position, at] = operands
        space.roots.append((root, at, reach))
        return space

    def _furthest_space(self, root: Root) -> Space:
        """Of the spaces that an array could be computed in, the one that reaches furthest back."""
        shape = self._nodes[root.position].shape

        def attempt(space: Space, *, per_row: bool = False) -> Iterator[Space]:
            if (coordinates := space.place(shape, per_row=per_row)) is not None:
                reach = self._flow.reach_of(root, coordinates, space)
                computed = {position for position, _ in reach.uses} - reach.loaded
                # A matmul's or a reduction's space is of no use if that has to be loaded after all.
                if (space.dot is None or space.dot in computed) and (reach.reduces or not per_row):
                    space.roots.append((root, coordinates, reach))
                    yield space

        def new_temporaries(space: Space) -> list[int]:
            loaded = space.roots[0][2].loaded
            return sorted(
                (p for p in loaded if p not in self._flow.stored or root.place == (Role.TEMPORARY, p)),
                reverse=True,
            )

        options = list(attempt(Space(without_ones(shape))))
        for position in new_temporaries(options[0])[:_MOST_SPACES_TRIED]:
            node = self._nodes[position]
            if position in self._flow.products:
                options += attempt(Space(node.shape, self._flow.products[position]))
            elif node.op is Operation.REDUCE and (
                shape[-1:] == (1,) or math.prod(shape) == math.prod(node.shape)
            ):
                length = self._nodes[node.operands[0]].shape[-1]
                options += attempt(Space((*without_ones(shape), length)), per_row=True)
        return min(options, key=new_temporaries)

    def _joins(self, space: Space, other: Space) -> bool:
        ((root, _, alone),) = space.roots
        if len(other.roots) == _MOST_WRITES or self._stays_apart(space) or self._stays_apart(other):
            return False
        for per_row in (False, True):
            if (coordinates := other.place(self._nodes[root.position].shape, per_row=per_row)) is not None:
                reach = self._flow.reach_of(root, coordinates, other)
                fits = len(reach.reads.union(*(each.reads for *_, each in other.roots))) <= self._most_reads
                if fits and reach.loaded <= alone.loaded and (reach.reduces or not per_row):
                    other.roots.append((root, coordinates, reach))
                    return True
        return False

    def _stays_apart(self, space: Space) -> bool:
        """A copy of a whole array does, as it may turn out to be needless."""
        root, _, reach = space.roots[0]
        is_copy = root.position in reach.loaded or (root.is_base and self._nodes[root.position].op in ARRAYS)
        return space.is_routine or (is_copy and not root.is_part)


def _group(flow: Dataflow, space: Space) -> Group:
    uses: dict[Use, list[Use]] = {}
    loaded = loaded_by([space])
    for *_, reach in space.roots:
        uses |= reach.uses

    body, values = FunctionBuilder(), dict[Use, int]()
    for position, at in sorted(uses, key=lambda use: use[0]):
        node = flow.nodes[position]
        body.line, dtype = node.line, computed_type(node.dtype)
        operands = [values[operand] for operand in uses[position, at]]
        if position in loaded or node.op in ARRAYS:
            place = flow.place(position, position in loaded)
            access = _access(place, node.dtype, flow.layout(place, position).at(at, space.rank))
            value = body.add(Operation.ARRAY, [], dtype, (), access)
        elif node.op is Operation.CONSTANT:
            value = body.constant(node.constant, dtype)
        elif position in flow.on_host:
            value = body.add(Operation.SCALAR, [], dtype, (), position)
        elif node.op in (*VIEWS, Operation.CAST) and body.nodes[operands[0]].dtype == dtype:
            value = operands[0]  # a float is narrowed only where it is stored
        else:
            value = body.add(
                node.op, operands, dtype, (), None if node.op is Operation.GATHER else node.detail
            )
        values[position, at] = value

    roots = sorted((root, at) for root, at, _ in space.roots)
    inner = 0 if space.dot is None else flow.nodes[flow.nodes[space.dot].operands[0]].shape[-1]
    writes = (
        _access(root.place, root.dtype, root.layout.at(at, space.rank))._replace(
            is_part=root.is_part, slides=root.slides
        )
        for root, at in roots
    )
    results = tuple(values[root.position, at] for root, at in roots)
    return Group(space.sizes, inner, tuple(body.nodes), results, tuple(writes))


def _access(place: Place, dtype: DType, where: Affine) -> Access:
    return Access(place, dtype, where.offset, where.steps[:-1], where.steps[-1])
