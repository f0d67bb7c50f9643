"""A box of a launch's programs, which run as one: each axis of the box is a leading axis of every value.

They can do so while they take the same path, have the same mask, and find their blocks evenly spaced.
Where they do not, `Regroup` divides the box, and each part starts again. The rounds of a loop can be
further axes, as if the grid had one more.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, NoReturn

import numpy as np

from anytile._dtypes import Array, Shape

_FEW = 4


class Axis(NamedTuple):
    of_grid: int
    count: int  # type: ignore[assignment]
    step: int


class Regroup(BaseException):
    """No `Exception`, so that nothing takes it for a failure."""

    def __init__(self, parts: Iterable[Programs]) -> None:
        self.parts = list(parts)


@dataclass(frozen=True)
class Programs:
    first: tuple[int, ...]
    axes: tuple[Axis, ...]
    outer: Programs | None = None
    """If its last axes are a loop's rounds, the box that runs the loop."""

    @staticmethod
    def of(grid: Sequence[int]) -> Programs:
        return Programs((0, 0, 0), tuple(Axis(n, grid[n], 1) for n in (2, 1, 0) if grid[n] > 1 or not n))

    def with_rounds(self, count: int) -> Programs:
        return Programs((*self.first, 0), (*self.axes, Axis(len(self.first), count, 1)), self)

    @property
    def shape(self) -> Shape:
        return tuple(axis.count for axis in self.axes)

    def ids(self, of_grid: int) -> list[Array]:
        """Terms, whose sum is each program's place on an axis of the grid."""
        along = np.indices(self.shape, sparse=True)
        terms = [
            each * axis.step for each, axis in zip(along, self.axes, strict=True) if axis.of_grid == of_grid
        ]
        return [np.full([1] * len(self.axes), self.first[of_grid]), *terms]

    def rounds(self) -> list[Array]:
        return self.ids(len(self.first) - 1)

    def agree(self, table: Array, *, insist: bool = True) -> bool:
        """Whether all have the same entry. Unless that takes many parts, it regroups them so that they do."""
        for axis in range(len(self.axes)):
            rows = np.moveaxis(table, axis, 0).reshape(table.shape[axis], -1)
            if not len(changes := np.flatnonzero((rows[1:] != rows[:-1]).any(1)) + 1):
                continue
            if len(changes) < _FEW:
                self._cut(axis, changes)
            for period in changes[: 2 * _FEW]:
                if len(rows) >= 2 * period and (rows[period:] == rows[:-period]).all():
                    self._fold(axis, int(period), len(rows) // period)
            if insist:
                self._cut(axis, changes)
            return False
        return True

    def space_evenly(self, offsets: Array) -> None:
        """Regroups them, if the offsets have a pattern by which a few parts would each have even steps."""
        for axis in range(len(self.axes)):
            rows = np.moveaxis(offsets, axis, 0).reshape(offsets.shape[axis], -1)
            steps = np.diff(rows, axis=0)
            if not len(breaks := np.flatnonzero((steps != steps[:1]).any(1)) + 1):
                continue
            period = int(breaks[0])
            runs = np.diff(rows[: len(rows) // period * period].reshape(-1, period, rows.shape[1]), axis=1)
            alike = int(np.argmin([*(runs == runs[:1]).all((1, 2)), False]))
            if alike > 1 and (period > 2 or alike * _FEW >= len(runs)):
                self._fold(axis, period, alike)
            if len(breaks) < _FEW:
                self._cut(axis, breaks[:1])

    def keep_apart(self, offsets: Array) -> None:
        """Regroups them, so that no two of a box have the same offset."""
        offsets = np.broadcast_to(offsets, self.shape)
        if len(np.unique(offsets)) == offsets.size:
            return
        self.space_evenly(offsets)
        for axis, count in enumerate(self.shape):
            if count > 1 and not np.diff(offsets, axis=axis).any():
                self._cut(axis, range(1, count))
        self.separate(offsets)

    def separate(self, table: Array | None = None) -> None:
        """Cuts an axis into single programs, if there is one along which the table may change.

        A loop's rounds go first, as unrolling it may keep the programs together.
        """
        counts = enumerate(self.shape if table is None else table.shape[: len(self.axes)])
        for axis, count in sorted(counts, key=lambda each: -max(self.axes[each[0]].of_grid, 2)):
            if count > 1:
                self._cut(axis, range(1, count))

    def _part(self, axis: int, start: int, *counts: int) -> Programs:
        """From `start` on, with that axis as one or several. It is of the box that the axis came with."""
        shared = self.outer.axes if self.outer else ()
        if self.outer and axis < len(shared):
            return self.outer._part(axis, start, *counts)
        old = self.axes[axis]
        first = tuple(place + start * old.step * (n == old.of_grid) for n, place in enumerate(self.first))
        new = (
            Axis(old.of_grid, count, old.step * math.prod(counts[n + 1 :])) for n, count in enumerate(counts)
        )
        own = (*self.axes[len(shared) : axis], *new, *self.axes[axis + 1 :])
        return replace(
            self, first=first, axes=(*shared, *([each for each in own if each.count > 1] or own[:1]))
        )

    def _cut(self, axis: int, points: Iterable[int]) -> NoReturn:
        ends = itertools.pairwise([0, *map(int, points), self.axes[axis].count])
        raise Regroup(self._part(axis, start, stop - start) for start, stop in ends)

    def _fold(self, axis: int, period: int, times: int) -> NoReturn:
        folded, rest = self._part(axis, 0, times, period), self.axes[axis].count - period * times
        raise Regroup([folded, self._part(axis, period * times, rest)] if rest else [folded])
