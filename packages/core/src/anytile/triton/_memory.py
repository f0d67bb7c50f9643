"""Loads, stores and atomics, on the launch's flat arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from anytile._dtypes import FLOAT32, Array, DType, computed_type, is_float
from anytile._ir.function import Operation
from anytile._ir.primitives import Primitive, identity
from anytile._trace import indexing, routines
from anytile._trace.tracer import Tracer
from anytile.triton._addresses import Access, Addresses
from anytile.triton._arithmetic import rounded
from anytile.triton._box import Box
from anytile.triton._dependence import READ, WRITE, Touch
from anytile.triton._layouts import Layout
from anytile.triton._tensors import Tensor
from anytile.triton._values import Known, Mask, Pieces, Pointer, Region, everything, extent

_COMBINERS = {"add": Primitive.ADD, "fadd": Primitive.ADD, "max": Primitive.MAXIMUM, "min": Primitive.MINIMUM}


@dataclass(frozen=True)
class Arrays:
    """The launch's memory, as a function has changed it so far."""

    traced: Sequence[Any]
    tensors: Mapping[int, Tensor]
    read: Callable[[int, Array], Array]
    """Gives elements of an array as they are before the launch."""
    stale: frozenset[int]
    """Those that the launch's earlier functions write."""
    touches: list[Touch] = field(default_factory=list)
    """By the loops that are axes."""

    def checkpoint(self) -> Callable[[], None]:
        """Gives a function that undoes every access and check from now on."""
        checks, held = self.traced[0]._trace.checks, [x._own for x in self.traced]
        checked, touched = len(checks), len(self.touches)

        def undo() -> None:
            for x, own in zip(self.traced, held, strict=True):
                x._own = own
            del checks[checked:], self.touches[touched:]

        return undo


class Memory:
    def __init__(self, box: Box, arrays: Arrays) -> None:
        self._box, self._arrays, self._tensors = box, arrays, arrays.tensors
        self._addresses = Addresses(box, arrays.tensors)

    def type_at(self, pointer: Pointer) -> DType:
        """As Triton has it, with no sign and no bool."""
        dtype: DType = self._array(pointer)._dtype
        return dtype if is_float(dtype) else np.dtype(f"i{dtype.itemsize}")

    def load(self, pointer: Pointer, mask: Mask, other: Pieces | None, dtype: DType) -> Pieces:
        if not (access := self._addresses.strided(pointer, mask)):
            return other or self._box.zeros(pointer.shape, dtype)
        array = self._touch(pointer, access, READ)
        if access.windows is None:
            offsets = self._addresses.offsets(pointer, access, self._tensors[pointer.tensor].start)
            parts = {access.region: indexing.gather(array, {0: offsets}, 0)}
        else:
            parts = {part: _block(array, layout) for part, layout in access.windows.items()}
        return self._filled(access, parts, other, dtype)

    def load_on_host(
        self, pointer: Pointer, mask: Mask, other: Array | int, dtype: DType, *, is_certain: bool
    ) -> Known | None:
        """None if the launch has written to the array, or the device decides the addresses.

        Unless it `is_certain` that the programs get there, the device checks an address that is wrong.
        """
        tensor = self._tensors[pointer.tensor]
        is_written = (
            tensor.array in self._arrays.stale or self._array(pointer)._node.op is not Operation.ARRAY
        )
        if pointer.data or mask.data or is_written:
            return None
        self._touch(pointer, Access(everything(pointer.shape), mask, None), READ)
        offsets, active = np.broadcast_arrays(pointer.known.whole, mask.whole)
        if not is_certain and (active & ((offsets < tensor.start) | (offsets >= tensor.stop))).any():
            return None
        self._addresses.check(tensor, offsets, active)
        found = np.zeros(offsets.shape, np.int64)
        found[active] = self._arrays.read(tensor.array, offsets[active]).astype(dtype)
        return Known(pointer.shape, (np.where(active, found, other),))

    def store(self, pointer: Pointer, value: Pieces, mask: Mask) -> None:
        if not (access := self._addresses.strided(pointer, mask, value)):
            return
        array = self._touch(pointer, access, WRITE)
        if access.windows is None:
            self._scatter("exch", pointer, access, [value], wants_old=False)
            return
        for part, layout in access.windows.items():
            new, dtype = _unrounded(value[part], array._dtype), array._dtype
            if (holds := self._box.holds(access.rest, part)) is not None:
                new = np.where(
                    holds, new.astype(computed_type(dtype)), _as_held(_block(array, layout), dtype)
                )
            last = tuple(slice(None) if step else slice(-1, None) for step in layout.where.steps)
            _write(array, layout, self._laid_out(new, part, layout)[last])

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
        if combiner := None if wants_old else _COMBINERS.get(kind):
            access = self._addresses.strided(pointer, mask, values[0], combines=True)
        elif self._box.trace.target.gathers:
            access = self._addresses.scattered(pointer, mask)
        else:
            what = f"{'the result of ' * wants_old}atomic_{kind.removeprefix('f')}"
            self._box.trace.refuse(f"{what}, as this device has no atomics; run this kernel on cpu")
        if access:
            array = self._touch(pointer, access, combiner or WRITE)
            if combiner and access.windows:
                self._combine(combiner, array, access.windows, access.rest, values[0], dtype)
            elif (old := self._scatter(kind, pointer, access, values, wants_old=wants_old)) is not None:
                return self._filled(
                    access._replace(rest=Mask(pointer.shape)), {access.region: old}, None, dtype
                )
        return self._box.zeros(pointer.shape, dtype)

    def _combine(
        self,
        combiner: Primitive,
        array: Any,
        windows: Mapping[Region, Layout],
        mask: Mask,
        value: Pieces,
        dtype: DType,
    ) -> None:
        ufunc, held = getattr(np, combiner), computed_type(dtype)
        for part, layout in windows.items():
            terms = value[part]
            if (holds := self._box.holds(mask, part)) is not None:
                terms = np.where(holds, terms, self._box.constant(identity(combiner, held), dtype))
            terms = self._laid_out(terms, part, layout)
            still = tuple(axis for axis, step in enumerate(layout.where.steps) if not step)
            total = ufunc.reduce(terms, still, keepdims=True, **{"dtype": held} if ufunc is np.add else {})
            old = array._view(total._shape, (layout.place_of(total._shape),), shares=False)
            _write(array, layout, ufunc(_as_held(old, dtype), total))

    def _scatter(
        self, kind: str, pointer: Pointer, access: Access, values: Sequence[Pieces], *, wants_old: bool
    ) -> Any:
        array, full = self._array(pointer), (*self._box.programs.shape, *extent(access.region))
        operands = [
            self._addresses.offsets(pointer, access, -1),
            *(each.joined(self._box.rank, access.region) for each in values),
        ]
        flat: list[Any] = [np.broadcast_to(x, full).reshape(-1) for x in operands]
        old = routines.scatter(kind, array, *flat, gives_old=True).reshape(full) if wants_old else None
        array._assign(routines.scatter(kind, array, *flat, gives_old=False))
        return old

    def _array(self, pointer: Pointer) -> Any:
        return self._arrays.traced[self._tensors[pointer.tensor].array]

    def _touch(self, pointer: Pointer, access: Access, effect: str) -> Any:
        """Gives the array."""
        tensor, array = self._tensors[pointer.tensor], self._array(pointer)
        if effect != READ and tensor.is_punned:
            self._box.trace.refuse(
                f"a write to {tensor.name}, which shares memory with one of another type; pass a copy"
            )
        if self._box.programs.outer:
            self._arrays.touches.append(
                Touch(tensor.array, array._shape[0], effect, self._box.programs, pointer, access)
            )
        return array

    def _laid_out(self, x: Any, part: Region, layout: Layout) -> Any:
        full = (*self._box.programs.shape, *extent(part))
        return np.broadcast_to(x, full).reshape(layout.counts_for(full))

    def _filled(
        self, access: Access, parts: Mapping[Region, Any], other: Pieces | None, dtype: DType
    ) -> Pieces:
        """A whole block, from the parts that were read."""
        cuts = tuple(
            tuple(sorted({0, size, *(end for part in parts for end in (part[n].start, part[n].stop))}))
            for n, size in enumerate(access.rest.shape)
        )
        found = Pieces(cuts, {part: _as_held(x, dtype) for part, x in parts.items()})
        outside = other or self._box.zeros(found.shape, dtype)
        return self._box.filled(access.region, access.rest, found, outside)


def _write(array: Any, layout: Layout, x: Any) -> None:
    array._view(x._shape, (layout.place_of(x._shape),))._assign(x, may_truncate=True)


def _block(array: Any, layout: Layout) -> Any:
    view = array._view(layout.counts, (layout.where,), shares=False)
    if layout.counts == layout.shape:
        return view
    return view.reshape(layout.lengths)[tuple(map(slice, layout.wanted))].reshape(layout.shape)


def _as_held(x: Any, dtype: DType) -> Any:
    """What the launch has stored may not have been rounded yet."""
    return rounded(x, x._dtype) if is_float(dtype) else x.astype(dtype, copy=False)


def _unrounded(x: Tracer, dtype: DType) -> Any:
    """The store rounds it."""
    node = x._node
    return (
        Tracer(x._trace, node.operands[0], FLOAT32)
        if (node.op, node.detail) == (Operation.STAGE, dtype)
        else x
    )
