"""Decides which of a call's arrays can be the same memory, once the order of its launches is known."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from anytile._ir.function import Function, Operation
from anytile._passes.group import Access, Group, Place, Role


def without_copies(function: Function, groups: Sequence[Group]) -> list[Group]:
    """Drops each copy of a whole temporary that nothing would miss: the two arrays become one."""
    uses, merged, dropped = _Uses(groups), dict[Place, Place](), set[int]()
    results: dict[Place, Place] = {}
    for number, group in enumerate(groups):
        if not _is_copy(function, group) or group.reads[0].place.role is not Role.TEMPORARY:
            continue
        original, copy = group.reads[0].place, group.writes[0].place
        source = merged.get(original, original)
        is_changed = copy.role is Role.RESULT or uses.writes[copy][1:]
        if uses.writes[source][-1] > number or (source in results and is_changed):
            continue
        if uses.is_done_with(source, copy):
            dropped.add(number)
            merged[copy] = source
            uses.merge(copy, source)
            if copy.role is Role.RESULT:
                results[source] = copy

    def home(place: Place) -> Place:
        return results.get(first := merged.get(place, place), first)

    return (
        [group.moved(home) for n, group in enumerate(groups) if n not in dropped] if dropped else list(groups)
    )


def patching_arguments(function: Function, groups: Sequence[Group]) -> tuple[list[Group], frozenset[int]]:
    """Drops the copy of an argument that is assigned to in part. Its result must then start as its memory."""
    first = len(function.results) - len(function.updated)
    pairs = {(Place(Role.ARGUMENT, n), Place(Role.RESULT, first + k)) for k, n in enumerate(function.updated)}
    uses, kept, patched = _Uses(groups), [], set[int]()
    for group in groups:
        pair = (group.reads[0].place, group.writes[0].place) if pairs and _is_copy(function, group) else None
        if pair and pair in pairs and group is groups[uses.writes[pair[1]][0]] and uses.is_done_with(*pair):
            patched.add(pair[0].number)
        else:
            kept.append(group)
    return kept, frozenset(patched)


def replaced_in_step(function: Function, groups: Sequence[Group]) -> frozenset[int]:
    """The arguments changed in place that are read for the last time by when their new values are written."""
    if not function.updated:
        return frozenset()
    uses, first = _Uses(groups), len(function.results) - len(function.updated)
    return frozenset(
        argument
        for result, argument in enumerate(function.updated, first)
        if uses.is_done_with(Place(Role.ARGUMENT, argument), Place(Role.RESULT, result), unchanging=0)
    )


def reusing_temporaries(function: Function, groups: Sequence[Group]) -> list[Group]:
    """A temporary takes the memory of a like one that has been read for the last time."""
    last_reads = {read.place: number for number, group in enumerate(groups) for read in group.reads}
    checked = {check.position for check in function.checks}
    homes, spare = dict[Place, Place](), defaultdict[object, list[Place]](list)

    def kind(place: Place) -> object:
        return function.nodes[place.number].shape, function.nodes[place.number].dtype

    for number, group in enumerate(groups):
        for place in (write.place for write in group.writes):
            if place.role is Role.TEMPORARY and place not in homes and place.number not in checked:
                homes[place] = spare[kind(place)].pop() if spare[kind(place)] else place
        for place in dict.fromkeys(read.place for read in group.reads):
            if place in homes and last_reads[place] == number:
                spare[kind(place)].append(homes[place])
    is_reused = len(set(homes.values())) < len(homes)
    return (
        [group.moved(lambda place: homes.get(place, place)) for group in groups]
        if is_reused
        else list(groups)
    )


def overwritable(groups: Sequence[Group], sizes: Mapping[int, int]) -> frozenset[int]:
    """Of the arguments, whose sizes are given, those that a result of the same elements may overwrite."""
    writers = (n for n, group in enumerate(groups) if any(w.place.role is Role.RESULT for w in group.writes))
    if (first := next(writers, None)) is None:
        return frozenset(sizes)
    group, read_later = groups[first], {read.place for later in groups[first + 1 :] for read in later.reads}

    def is_safe(place: Place, size: int) -> bool:
        reads = [read for read in group.reads if read.place == place]
        rivals = [each for each in group.writes if each.is_part or math.prod(group.shape_of(each)) == size]
        return place not in read_later and all(_is_in_step(group, r, w) for r in reads for w in rivals)

    return frozenset(n for n, size in sizes.items() if is_safe(Place(Role.ARGUMENT, n), size))


class _Uses:
    """Which groups write and read each array."""

    def __init__(self, groups: Sequence[Group]) -> None:
        self._groups = groups
        self.writes = defaultdict[Place, list[int]](list)
        self._last_reads: dict[Place, tuple[int, list[Access]]] = {}
        for number, group in enumerate(groups):
            for place in {write.place for write in group.writes}:
                self.writes[place].append(number)
            for place in {read.place for read in group.reads}:
                self._last_reads[place] = number, [read for read in group.reads if read.place == place]

    def is_done_with(self, source: Place, copy: Place, unchanging: int = 1) -> bool:
        """Whether all that is read of `source` is read before the copy changes. Its first write copies."""
        last, reads = self._last_reads.get(source, (-1, []))
        if not (changes := self.writes[copy][unchanging:]) or last != changes[0]:
            return not changes or last < changes[0]
        group = self._groups[last]
        writes = (write for write in group.writes if write.place == copy)
        return all(_is_in_step(group, r, w) or _are_apart(group, r, w) for w in writes for r in reads)

    def merge(self, copy: Place, source: Place) -> None:
        self.writes[source] += self.writes[copy][1:]
        both = [self._last_reads[place] for place in (source, copy) if place in self._last_reads]
        last = max(number for number, _ in both)
        self._last_reads[source] = last, [read for number, reads in both if number == last for read in reads]


def _is_copy(function: Function, group: Group) -> bool:
    """Of all of one row-major array, to all of another."""
    if [node.op for node in group.nodes] != [Operation.ARRAY] or len(group.writes) > 1:
        return False

    def is_whole(access: Access) -> bool:
        role, number = access.place
        if role is Role.ARGUMENT:
            number = next(
                p for p, n in enumerate(function.nodes) if (n.op, n.detail) == (Operation.ARRAY, number)
            )
        shape = function.nodes[function.results[number] if role is Role.RESULT else number].shape
        return (access.offset, access.strides, group.sizes) == (0, (1,), (math.prod(shape),))

    (read,), (write,) = group.reads, group.writes
    return read.dtype == write.dtype and not write.is_part and is_whole(read) and is_whole(write)


def _reads_as_it_goes(group: Group) -> bool:
    return not any(node.op in (Operation.DOT, Operation.GATHER, Operation.ROUTINE) for node in group.nodes)


def _is_in_step(group: Group, read: Access, write: Access) -> bool:
    """Whether each element is read only by the point that writes it."""
    is_same = (read.offset, read.strides, read.slides) == (write.offset, write.strides, write.slides)
    return _reads_as_it_goes(group) and is_same


def _are_apart(group: Group, read: Access, write: Access) -> bool:
    def ends(access: Access) -> tuple[int, int]:
        back = sum(
            min(step, 0) * (n - 1) for n, step in zip(group.shape_of(access), access.steps, strict=True)
        )
        return access.offset + back, access.offset + group.span(access)

    (low, high), (other_low, other_high) = ends(read), ends(write)
    return _reads_as_it_goes(group) and not write.slides and (high <= other_low or other_high <= low)
