"""Turns a block of pointers and its mask into strided views, or else into offsets. Checks their bounds."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from anytile._dtypes import INT64, Array
from anytile._errors import KernelFault
from anytile.triton import _layouts
from anytile.triton._box import Box
from anytile.triton._layouts import Layout
from anytile.triton._tensors import Tensor
from anytile.triton._values import Known, Mask, Pieces, Pointer, Region, extent, regions, spread, within

_MOST_RUNS = 256  # of uneven rows in a block, on a device that cannot gather


class Access(NamedTuple):
    region: Region
    rest: Mask
    """What is left of the mask in the region."""
    windows: Mapping[Region, Layout] | None
    """The region's parts, unless it takes a gather or a scatter."""


class _Cut(NamedTuple):
    axis: int
    points: list[int]


class Addresses:
    """An access is None if its mask leaves nothing."""

    def __init__(self, box: Box, tensors: Mapping[int, Tensor]) -> None:
        self._box, self._tensors, self._gathers = box, tensors, box.trace.target.gathers

    def scattered(self, pointer: Pointer, mask: Mask) -> Access | None:
        region, rest = self._box.bounds(mask)
        return None if region is None else self._checked(pointer, Access(region, rest, None))

    def strided(
        self, pointer: Pointer, mask: Mask, written: Pieces | None = None, *, combines: bool = False
    ) -> Access | None:
        """Where it can be. No window spans two of the pieces that are `written`."""
        if pointer.data:
            if not self._gathers:
                self._refuse("an address that is computed from data")
            return self.scattered(pointer, mask)
        for insist in (False,) if self._gathers else (False, True):
            region, rest = self._box.bounds(mask, insist=insist)
            if region is None:
                return None
            cuts = [
                {r.start, r.stop} | {cut for cut in (written.cuts[n] if written else ()) if cut in r}
                for n, r in enumerate(region)
            ]
            access = Access(region, rest, self._windows(pointer, cuts, is_written=bool(written)))
            if self._is_safe(pointer, access, overwrites=bool(written) and not combines):
                return access
        access = self._checked(pointer, access._replace(windows=None))
        if not self._gathers:
            self._box.programs.separate()
            self._refuse("addresses that are not evenly spaced, or that only a mask of data keeps in bounds")
        return access

    def _is_safe(self, pointer: Pointer, access: Access, *, overwrites: bool) -> bool:
        """An element that is masked off is read and written back, so it must have an address of its own."""
        tensor, rewrites = (
            self._tensors[pointer.tensor],
            overwrites and (access.rest.negatives or access.rest.data),
        )
        return access.windows is not None and all(
            _lies_in(layout, tensor)
            and not (rewrites and layout.repeats((*self._box.programs.shape, *extent(part))))
            for part, layout in access.windows.items()
        )

    def _checked(self, pointer: Pointer, access: Access) -> Access:
        """Where data has a say, `offsets` leaves the check to the device."""
        region, rest, _ = access
        if not (pointer.data or rest.data):
            self.check(self._tensors[pointer.tensor], pointer.known.within(region).whole, rest.within(region))
        return access

    def _windows(
        self, pointer: Pointer, cuts: Sequence[set[int]], *, is_written: bool
    ) -> dict[Region, Layout] | None:
        windows: dict[Region, Layout] = {}
        for part in regions(cuts):
            found = self._layout(
                pointer.known.within(part), self._tensors[pointer.tensor], is_written=is_written
            )
            if isinstance(found, Layout):
                windows[part] = found
            elif found:
                axis, points = found
                finer = [
                    each | {part[n].start + point for point in points if n == axis}
                    for n, each in enumerate(cuts)
                ]
                return self._windows(pointer, finer, is_written=is_written)
            else:
                return None
        return windows

    def _layout(self, offsets: Known, tensor: Tensor, *, is_written: bool) -> Layout | _Cut | None:
        """Or else where to cut the block. It may regroup the programs."""
        box = self._box
        terms = [box.padded(term, offsets.shape) for term in offsets.terms]
        full = (*box.programs.shape, *offsets.shape)
        starts = Known((), tuple(within(term, (range(1),) * len(offsets.shape)) for term in terms)).whole
        uneven: list[_Cut] = []
        if separable := _layouts.by_axis(terms, len(full)):
            first, vectors = separable
            if programs_differ := any(map(_layouts.breaks, vectors[: box.rank])):
                box.programs.space_evenly(starts)
            cuts = itertools.starmap(_Cut, enumerate(map(_layouts.breaks, vectors[box.rank :])))
            uneven = [cut for cut in cuts if cut.points]
            if [len(cut.points) for cut in uneven] == [1] and offsets.shape[uneven[0].axis] > 4:
                return uneven[0]  # as when an index wraps round
            table, layout = starts, _layouts.fit(first, vectors, tuple(map(len, vectors)))
        else:
            box.programs.space_evenly(starts)
            table, programs_differ = box.padded(offsets.whole, offsets.shape), True
            box.programs.agree(table - starts, insist=False)
            layout = _layouts.fit(int(table.flat[0]), [table.ravel() - table.flat[0]], table.shape)
        if layout and layout.lengths != layout.wanted and not _lies_in(layout, tensor):
            layout = None  # it runs on past the block's last element
        if layout and (not is_written or layout.can_take(full)):
            return layout
        if self._gathers:
            return None
        if programs_differ:
            box.programs.separate(table)
        return uneven[0] if uneven and len(uneven[0].points) < _MOST_RUNS else None

    def offsets(self, pointer: Pointer, access: Access, inactive: int) -> Any:
        """Of each element. One outside the tensor fails the launch, and counts as masked off till then."""
        box, tensor, (region, rest, _) = self._box, self._tensors[pointer.tensor], access
        offsets = box.send(pointer.known.within(region), INT64)
        if pointer.data:
            offsets = offsets + pointer.data.joined(box.rank, region)
        holds = box.holds(rest, region)
        if pointer.data or rest.data:
            is_inside = (offsets >= tensor.start) & (offsets < tensor.stop)
            is_wrong = ~is_inside if holds is None else holds & ~is_inside
            self._box.trace.check(
                is_wrong.any(), KernelFault, f"an access is outside {_described(tensor)}; mask it"
            )
            holds = is_inside if holds is None else holds & is_inside
        return spread(
            offsets if holds is None else np.where(holds, offsets, inactive), extent(region), box.rank
        )

    def check(self, tensor: Tensor, offsets: Array, active: Array) -> None:
        if (is_wrong := active & ((offsets < tensor.start) | (offsets >= tensor.stop))).any():
            place = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
            offset = np.broadcast_to(offsets, is_wrong.shape)[place] - tensor.start
            programs, trace = self._box.programs, self._box.trace
            own = place[: self._box.rank] or (0,) * self._box.rank
            program = tuple(int(np.broadcast_to(sum(programs.ids(n)), programs.shape)[own]) for n in range(3))
            raise KernelFault(
                f"{trace.name}: program {program} reaches element {offset:,} of "
                f"{_described(tensor)}; mask the access, or check its strides{trace.here()}"
            )

    def _refuse(self, what: str) -> NoReturn:
        self._box.trace.refuse(f"{what}, as this device cannot gather or scatter; run this kernel on cpu")


def _lies_in(layout: Layout, tensor: Tensor) -> bool:
    low, high = layout.ends
    return tensor.start <= low and high < tensor.stop


def _described(tensor: Tensor) -> str:
    return f"{tensor.name}, which spans {tensor.stop - tensor.start:,} elements"
