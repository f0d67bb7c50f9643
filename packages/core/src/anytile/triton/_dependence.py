"""Tells whether the rounds of a loop, run as an axis, have met in memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anytile._dtypes import Array
from anytile.triton._addresses import Access
from anytile.triton._programs import Programs
from anytile.triton._values import Pointer

READ, WRITE = "read", "write"


class Touch(NamedTuple):
    array: int
    size: int
    """The array's."""
    effect: str
    """A read, a write, or an atomic's combiner."""
    programs: Programs
    pointer: Pointer
    access: Access


def are_independent(touches: Sequence[Touch], of_grid: int) -> bool:
    """Whether no element that one round changes is touched by another. `of_grid` is the loop's axis."""
    for array, size in {touch.array: touch.size for touch in touches}.items():
        own = [touch for touch in touches if touch.array == array]
        if len({touch.effect for touch in own}) == 1 and own[0].effect != WRITE:
            continue
        if any(touch.pointer.data for touch in own):
            return False
        writers = np.zeros(size, np.int32)  # a round's number, from 1
        for touch in (each for each in own if each.effect != READ):
            for number, offsets in _by_round(touch, of_grid):
                writers[offsets] = number + 1
        for touch in own:
            for number, offsets in _by_round(touch, of_grid):
                if ((found := writers[offsets]) != number + 1).any(where=found > 0):
                    return False
    return True


def _by_round(touch: Touch, of_grid: int) -> Iterator[tuple[int, Array]]:
    """A round at a time, as all of a launch's addresses might not fit in memory."""
    programs, (region, mask, _) = touch.programs, touch.access
    numbers = np.asarray(sum(programs.ids(of_grid)))
    sums = [each.within(region).terms for each in (touch.pointer.known, *mask.negatives)]
    for place in np.ndindex(numbers.shape):
        index = [n if count > 1 else None for n, count in zip(place, numbers.shape, strict=True)]
        offsets, *negatives = (np.asarray(sum(_at(term, index) for term in terms)) for terms in sums)
        is_active = (offsets >= 0) & (offsets < touch.size)
        for negative in negatives:
            is_active = is_active & (negative < 0)
        yield int(numbers[place]), np.broadcast_to(offsets, is_active.shape)[is_active]


def _at(term: Array, index: Sequence[int | None]) -> Array:
    sizes = zip(index, term.shape, strict=False)
    return term[tuple(slice(None) if n is None or size == 1 else slice(n, n + 1) for n, size in sizes)]
