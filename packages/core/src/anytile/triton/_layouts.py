"""Finds offsets and strides in the addresses that the host has evaluated."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from anytile._dtypes import Array, Shape
from anytile._ir.function import Affine


class Layout(NamedTuple):
    """A strided view. Reshaped to `lengths`, cut to `wanted` and reshaped to `shape`, it is the block."""

    counts: Shape
    where: Affine
    lengths: Shape
    wanted: Shape
    shape: Shape

    @property
    def ends(self) -> tuple[int, int]:
        reaches = [(count - 1) * step for count, step in zip(self.counts, self.where.steps, strict=True)]
        offset = self.where.offset
        return offset + sum(min(each, 0) for each in reaches), offset + sum(max(each, 0) for each in reaches)

    def counts_for(self, full: Shape) -> Shape:
        """With every program and element of a block of that shape, though some share an address."""
        return full if self.counts == self.shape else self.counts

    def can_take(self, full: Shape) -> bool:
        """Whether a block of that shape can be written through it."""
        is_whole = math.prod(self.counts) == math.prod(full) == math.prod(self.wanted)
        return (self.counts == self.shape or is_whole) and not self._overlaps_itself

    def repeats(self, full: Shape) -> bool:
        return any(
            count > 1 and not step
            for count, step in zip(self.counts_for(full), self.where.steps, strict=True)
        )

    def place_of(self, shape: Shape) -> Affine:
        """For an array with its axes, of which some have been reduced to one element."""
        steps = zip(self.where.steps, shape, strict=True)
        return Affine(self.where.offset, tuple(step * (size > 1) for step, size in steps))

    @property
    def _overlaps_itself(self) -> bool:
        """Or may do so, other than by not moving along an axis."""
        reach = 0
        for step, count in sorted((abs(s), n) for s, n in zip(self.where.steps, self.counts, strict=True)):
            if count > 1 and 0 < step <= reach:
                return True
            reach += (count - 1) * step
        return False


def by_axis(terms: Sequence[Array], rank: int) -> tuple[int, list[Array]] | None:
    """The first address, and what each axis adds to it, if that does not depend on the others."""
    first, vectors = 0, [np.zeros(1, np.int64)] * rank
    for term in terms:
        first += (origin := int(term.flat[0]))
        varying = [axis for axis, size in enumerate(term.shape) if size > 1]
        edges = [
            term[tuple(slice(None if n == axis else 1) for n in range(rank))] - origin for axis in varying
        ]
        if len(varying) > 1 and (sum(edges, np.array(origin)) != term).any():
            return None
        for axis, edge in zip(varying, edges, strict=True):
            vectors[axis] = vectors[axis] + edge.ravel()
    return first, [vector if vector.any() else vector[:1] for vector in vectors]


def breaks(vector: Array) -> list[int]:
    """Where a new run of even steps starts."""
    steps, found, start = np.diff(vector), [], 0
    for change in np.flatnonzero(steps[1:] != steps[:-1]).tolist():
        if change >= start:
            found.append(start := change + 2)
    return found


def fit(first: int, vectors: Sequence[Array], shape: Shape) -> Layout | None:
    """An axis may be several, as when an index is divided."""
    factors = [*map(_factors, vectors)]
    if not all(factors):
        return None
    counts, steps = zip(*(factor for each in factors for factor in each), strict=True)
    lengths = tuple(math.prod(count for count, _ in each) for each in factors)
    return Layout(counts, Affine(first, steps), lengths, tuple(map(len, vectors)), shape)


def _factors(vector: Array) -> list[tuple[int, int]]:
    """Counts and steps, the outermost first, which may run on past its end. Empty if there are none."""
    steps = np.diff(vector)
    if not (uneven := steps != steps[:1]).any():
        return [(len(vector), int(steps[0]) if len(steps) else 0)]
    period = int(uneven.argmax()) + 1
    starts, step = vector[::period], int(steps[0])
    if ((starts[:, None] + step * np.arange(period)).ravel()[: len(vector)] != vector).any():
        return []
    return [*outer, (period, step)] if (outer := _factors(starts)) else []
