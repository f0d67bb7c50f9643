"""Tells whether the rounds of a loop, run as an axis, have met in memory."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from anytile._dtypes import Array
from anytile.triton._addresses import Access
from anytile.triton._programs import Programs
from anytile.triton._values import Pointer, extent

READ, WRITE = "read", "write"
_AT_A_TIME = 1 << 20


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
        writers = np.zeros(size, np.int32)
        for touch in (each for each in own if each.effect != READ):
            for rounds, offsets in _elements(touch, of_grid):
                writers[offsets] = rounds
        for touch in own:
            for rounds, offsets in _elements(touch, of_grid):
                if ((found := writers[offsets]) != rounds).any(where=found > 0):
                    return False
    return True


def _elements(touch: Touch, of_grid: int) -> Iterator[tuple[Array, Array]]:
    """The round of each, counted from 1, and its offset. All at once might not fit in memory."""
    programs, (region, mask, _) = touch.programs, touch.access
    numbers = [x[(..., *[None] * len(region))] for x in programs.ids(of_grid)]
    sums = [numbers, *(each.within(region).terms for each in (touch.pointer.known, *mask.negatives))]
    count = max(programs.shape)
    axis, step = (
        programs.shape.index(count),
        max(_AT_A_TIME * count // math.prod((*programs.shape, *extent(region))), 1),
    )
    for start in range(0, count, step):
        some = (*[slice(None)] * axis, slice(start, start + step))
        rounds, offsets, *negatives = np.broadcast_arrays(
            *(sum(x[some] if x.ndim and x.shape[axis] > 1 else x for x in terms) for terms in sums)
        )
        is_active = (offsets >= 0) & (offsets < touch.size)
        for negative in negatives:
            is_active &= negative < 0
        yield rounds[is_active] + 1, offsets[is_active]
