"""Loads, stores and atomics. Each is a strided view of a tensor's memory wherever it can be."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from anytile._dtypes import BOOL, FLOAT32, INT64, Array, DType, computed_type, is_float
from anytile._errors import KernelFault
from anytile._ir.function import Affine, Operation
from anytile._ir.primitives import Primitive, identity
from anytile._trace import indexing, routines
from anytile._trace.elementwise import typed
from anytile._trace.tracer import Tracer
from anytile.triton import _layouts
from anytile.triton._box import Box
from anytile.triton._layouts import Layout
from anytile.triton._values import Known, Mask, Pieces, Pointer, Region, extent, regions, spread, within

_MOST_RUNS = 256  # of uneven rows in a block, on a device that cannot gather
_COMBINERS = {"add": Primitive.ADD, "fadd": Primitive.ADD, "max": Primitive.MAXIMUM, "min": Primitive.MINIMUM}


class Tensor(NamedTuple):
    """Where an argument lies in one of the launch's flat arrays. Those that overlap share an array."""

    name: str
    array: int
    start: int
    stop: int


class _Access(NamedTuple):
    region: Region
    rest: Mask
    """What is left of the mask in the region."""
    windows: Mapping[Region, Layout] | None
    """The region's parts, unless it takes a gather or a scatter."""


class Memory:
    def __init__(
        self,
        box: Box,
        arrays: Sequence[Any],
        tensors: Mapping[int, Tensor],
        read: Callable[[int, Array], Array],
    ) -> None:
        """`read` gives elements of an array as they are before the launch."""
        self._box, self._trace, self._arrays, self._tensors, self._read = (
            box,
            box.trace,
            arrays,
            tensors,
            read,
        )

    def load(self, pointer: Pointer, mask: Mask, other: Pieces | None, dtype: DType) -> Pieces:
        if not (access := self._access(pointer, mask)):
            return self._box.filled(pointer.shape, None, mask, None, other, dtype)
        array, (region, rest, windows) = self._array(pointer), access
        if windows is None:
            offsets = self._offsets(pointer, access, self._tensors[pointer.tensor].start)
            parts = {region: indexing.gather(array, {0: offsets}, 0)}
        else:
            parts = {part: _block(array, layout) for part, layout in windows.items()}
        cuts = [
            {0, size, *(end for part in parts for end in (part[n].start, part[n].stop))}
            for n, size in enumerate(pointer.shape)
        ]
        loaded = Pieces(
            tuple(tuple(sorted(each)) for each in cuts),
            {part: _as_held(x, dtype) for part, x in parts.items()},
        )
        return self._box.filled(pointer.shape, region, rest, loaded.__getitem__, other, dtype, cuts)

    def load_on_host(self, pointer: Pointer, mask: Mask, other: Array, dtype: DType) -> Known | None:
        """None if the launch has written to the array, or the device decides the addresses."""
        tensor, array = self._tensors[pointer.tensor], self._array(pointer)
        if pointer.data or mask.data or array._node.op is not Operation.ARRAY:
            return None
        offsets, active = np.broadcast_arrays(pointer.known.whole, mask.whole)
        self._check(tensor, offsets, active)
        found = np.zeros(offsets.shape, np.int64)
        found[active] = self._read(tensor.array, offsets[active]).astype(dtype)
        return Known(pointer.shape, (np.where(active, found, other),))

    def store(self, pointer: Pointer, value: Pieces, mask: Mask) -> None:
        if not (access := self._access(pointer, mask, value)):
            return
        if access.windows is None:
            self._scatter("exch", pointer, access, [value], wants_old=False)
            return
        array = self._array(pointer)
        for part, layout in access.windows.items():
            new = _unrounded(value[part], array._dtype)
            if (holds := self._box.holds(access.rest, part)) is not None:
                new = np.where(
                    holds,
                    new.astype(computed_type(array._dtype)),
                    _as_held(_block(array, layout), array._dtype),
                )
            self._write(
                array,
                layout,
                new,
                part,
                lambda x, axes: x[tuple(slice(-1 if n in axes else 0, None) for n in range(x.ndim))],
            )

    def atomic(
        self,
        kind: str,
        pointer: Pointer,
        values: Sequence[Pieces],
        mask: Mask,
        dtype: DType,
        *,
        wants_old: bool,
    ) -> Pieces:
        """One whose old values go unused is a reduction, which any device can do."""
        array, nothing = self._array(pointer), Pieces.of(pointer.shape, self._box.constant(0, dtype))
        combiner = None if wants_old else _COMBINERS.get(kind)
        if not (combiner or self._trace.target.gathers):
            what = f"{'the result of ' * wants_old}atomic_{kind.removeprefix('f')}"
            self._trace.refuse(f"{what}, as this device has no atomics; run this kernel on cpu")
        if not (
            access := self._access(
                pointer, mask, values[0] if combiner else None, combines=True, is_strided=bool(combiner)
            )
        ):
            return nothing
        if not combiner or access.windows is None:
            old = self._scatter(kind, pointer, access, values, wants_old=wants_old)
            if not wants_old:
                return nothing
            cuts = tuple(
                tuple(sorted({0, each.start, each.stop, size}))
                for each, size in zip(access.region, pointer.shape, strict=True)
            )
            found = Pieces(cuts, {access.region: _as_held(old, dtype)})
            return self._box.filled(
                pointer.shape, access.region, Mask(pointer.shape), found.__getitem__, None, dtype
            )
        ufunc = getattr(np, combiner)
        for part, layout in access.windows.items():
            terms = values[0][part]
            if (holds := self._box.holds(access.rest, part)) is not None:
                terms = np.where(
                    holds, terms, self._box.constant(identity(combiner, computed_type(dtype)), dtype)
                )

            def combined(x: Any, axes: tuple[int, ...], layout: Layout = layout) -> Any:
                total = ufunc.reduce(x, axes, keepdims=True, **{"dtype": x.dtype} if ufunc is np.add else {})
                return ufunc(
                    _as_held(
                        array._view(total._shape, (self._where(layout, total._shape),), shares=False), dtype
                    ),
                    total,
                )

            self._write(array, layout, terms, part, combined)
        return nothing

    def type_at(self, pointer: Pointer) -> DType:
        """As Triton has it, with no sign and no bool."""
        dtype: DType = self._array(pointer)._dtype
        return dtype if is_float(dtype) else np.dtype(f"i{dtype.itemsize}")

    def _array(self, pointer: Pointer) -> Any:
        return self._arrays[self._tensors[pointer.tensor].array]

    def _counts(self, layout: Layout, part: Region) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """With every program and element, though some share an address."""
        full = (*self._box.programs.shape, *extent(part))
        return full, full if layout.counts == layout.shape else layout.counts

    def _where(self, layout: Layout, shape: Sequence[int]) -> Affine:
        return Affine(
            layout.where.offset,
            tuple(step * (n > 1) for step, n in zip(layout.where.steps, shape, strict=True)),
        )

    def _write(
        self, array: Any, layout: Layout, x: Any, part: Region, merge: Callable[[Any, tuple[int, ...]], Any]
    ) -> None:
        """`merge` makes one element of those along the axes where the address does not move."""
        full, counts = self._counts(layout, part)
        x = np.broadcast_to(x, full).reshape(counts)
        x = merge(x, tuple(axis for axis, step in enumerate(layout.where.steps) if not step))
        array._view(x._shape, (self._where(layout, x._shape),))._assign(x, may_truncate=True)

    # Addresses.

    def _access(
        self,
        pointer: Pointer,
        mask: Mask,
        written: Pieces | None = None,
        *,
        combines: bool = False,
        is_strided: bool = True,
    ) -> _Access | None:
        """None if the mask leaves nothing."""
        tensor, gathers = self._tensors[pointer.tensor], self._trace.target.gathers
        if pointer.data and not gathers:
            self._refuse("an address that is computed from data")
        for insist in (False, True):
            region, rest = self._box.bounds(mask, insist=insist)
            if region is None:
                return None
            is_masked = bool(rest.negatives or rest.data)
            windows = None
            if is_strided and not pointer.data:
                cuts = [
                    {r.start, r.stop} | {cut for cut in (written.cuts[n] if written else ()) if cut in r}
                    for n, r in enumerate(region)
                ]
                windows = self._windows(pointer.known, cuts, is_written=bool(written))
            ends = [end for each in (windows or {}).values() for end in each.ends]
            if (
                windows
                and tensor.start <= min(ends)
                and max(ends) < tensor.stop
                and not (written and is_masked and not combines and self._shares_addresses(windows))
            ):
                return _Access(region, rest, windows)
            if gathers:
                break
        assert region is not None
        if not (pointer.data or rest.data):
            known = Mask(extent(region), tuple(each.within(region) for each in rest.negatives))
            self._check(tensor, pointer.known.within(region).whole, known.whole)
        if not gathers:
            self._box.programs.separate(np.empty(self._box.programs.shape, BOOL))
            self._refuse("addresses that are not evenly spaced, or that only a mask of data keeps in bounds")
        return _Access(region, rest, None)

    def _shares_addresses(self, windows: Mapping[Region, Layout]) -> bool:
        """Then an element that is masked off could undo the write of one that is not."""
        return any(
            count > 1 and not step
            for part, layout in windows.items()
            for count, step in zip(self._counts(layout, part)[1], layout.where.steps, strict=True)
        )

    def _windows(
        self, offsets: Known, cuts: Sequence[set[int]], *, is_written: bool
    ) -> dict[Region, Layout] | None:
        windows: dict[Region, Layout] = {}
        for part in regions(cuts):
            found = self._layout(offsets.within(part), is_written=is_written)
            if isinstance(found, Layout):
                windows[part] = found
            elif found:
                axis, points = found
                finer = [
                    each | {part[n].start + point for point in points if n == axis}
                    for n, each in enumerate(cuts)
                ]
                return self._windows(offsets, finer, is_written=is_written)
            else:
                return None
        return windows

    def _layout(self, offsets: Known, *, is_written: bool) -> Layout | tuple[int, list[int]] | None:
        """Or else an axis of the block, and where to cut it. It may regroup the programs."""
        box, gathers = self._box, self._trace.target.gathers
        terms = [box.padded(term, offsets.shape) for term in offsets.terms]
        full = (*box.programs.shape, *offsets.shape)

        def suits(layout: Layout | None) -> Layout | None:
            if not (layout and is_written):
                return layout
            is_whole = layout.counts == layout.shape or math.prod(layout.counts) == math.prod(
                full
            ) == math.prod(layout.wanted)
            return layout if is_whole and not layout.overlaps_itself else None

        separate = _layouts.by_axis(terms, len(full))
        starts = Known((), tuple(within(term, (range(1),) * len(offsets.shape)) for term in terms)).whole
        if not separate or any(map(_layouts.breaks, separate[1][: box.rank])):
            box.programs.space_evenly(starts)
        if separate:
            first, vectors = separate
            uneven = [
                (n, points) for n, each in enumerate(vectors[box.rank :]) if (points := _layouts.breaks(each))
            ]
            if [len(points) for _, points in uneven] == [1] and offsets.shape[uneven[0][0]] > 4:
                return uneven[0]  # as when an index wraps round
            if layout := suits(_layouts.fit(first, vectors, tuple(map(len, vectors)))):
                return layout
        else:
            table = box.padded(offsets.whole, offsets.shape)
            box.programs.agree(table - starts, insist=False)
            if layout := suits(
                _layouts.fit(int(table.flat[0]), [table.ravel() - table.flat[0]], table.shape)
            ):
                return layout
        if gathers:
            return None
        if not separate or any(map(_layouts.breaks, separate[1][: box.rank])):
            box.programs.separate(starts if separate else table)
        if separate and uneven and len(uneven[0][1]) < _MOST_RUNS:
            return uneven[0]
        return None

    def _offsets(self, pointer: Pointer, access: _Access, inactive: int) -> Any:
        """Of each element. One outside the tensor fails the launch, and counts as masked off till then."""
        box, tensor, (region, rest, _) = self._box, self._tensors[pointer.tensor], access
        offsets = box.send(pointer.known.within(region), INT64)
        if pointer.data:
            offsets = offsets + pointer.data.joined(box.rank, region)
        holds = box.holds(rest, region)
        if pointer.data or rest.data:
            is_inside = (offsets >= tensor.start) & (offsets < tensor.stop)
            is_wrong = ~is_inside if holds is None else holds & ~is_inside
            self._trace.check(
                is_wrong.any(), KernelFault, f"an access is outside {_described(tensor)}; mask it"
            )
            holds = is_inside if holds is None else holds & is_inside
        return spread(
            offsets if holds is None else np.where(holds, offsets, inactive), extent(region), box.rank
        )

    def _scatter(
        self, kind: str, pointer: Pointer, access: _Access, values: Sequence[Pieces], *, wants_old: bool
    ) -> Any:
        array, full = self._array(pointer), (*self._box.programs.shape, *extent(access.region))
        operands = [
            self._offsets(pointer, access, -1),
            *(each.joined(self._box.rank, access.region) for each in values),
        ]
        flat: list[Any] = [np.broadcast_to(x, full).reshape(-1) for x in operands]
        old = routines.scatter(kind, array, *flat, gives_old=True).reshape(full) if wants_old else None
        array._assign(routines.scatter(kind, array, *flat, gives_old=False))
        return old

    def _check(self, tensor: Tensor, offsets: Array, active: Array) -> None:
        if (is_wrong := active & ((offsets < tensor.start) | (offsets >= tensor.stop))).any():
            place = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
            offset, programs = (
                np.broadcast_to(offsets, is_wrong.shape)[place] - tensor.start,
                self._box.programs,
            )
            own = place[: self._box.rank] or (0,) * self._box.rank
            program = tuple(int(np.broadcast_to(sum(programs.ids(n)), programs.shape)[own]) for n in range(3))
            raise KernelFault(
                f"{self._trace.name}: program {program} reaches element {offset:,} of {_described(tensor)}; "
                f"mask the access, or check its strides{self._trace.here()}"
            )

    def _refuse(self, what: str) -> NoReturn:
        self._trace.refuse(f"{what}, as this device cannot gather or scatter; run this kernel on cpu")


def _described(tensor: Tensor) -> str:
    return f"{tensor.name}, which spans {tensor.stop - tensor.start:,} elements"


def _block(array: Any, layout: Layout) -> Any:
    view = array._view(layout.counts, (layout.where,), shares=False)
    if layout.counts == layout.shape:
        return view
    return view.reshape(layout.lengths)[tuple(map(slice, layout.wanted))].reshape(layout.shape)


def _as_held(x: Any, dtype: DType) -> Any:
    return typed(x, FLOAT32) if is_float(dtype) else x.astype(dtype, copy=False)


def _unrounded(x: Tracer, dtype: DType) -> Any:
    """The store rounds it."""
    node = x._node
    return (
        Tracer(x._trace, node.operands[0], FLOAT32)
        if (node.op, node.detail) == (Operation.STAGE, dtype)
        else x
    )
