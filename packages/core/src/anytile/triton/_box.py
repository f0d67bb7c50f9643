"""What the host knows of a box's values, and how those reach the device."""

import functools
import operator
from typing import Any

import numpy as np

from anytile._dtypes import BOOL, INT32, INT64, Array, DType, Shape, computed_type
from anytile._ir.function import Operation
from anytile._passes.ranges import fits
from anytile._trace.tracer import Trace, Tracer
from anytile.triton._programs import Programs
from anytile.triton._values import Known, Mask, Pieces, Region, common_cuts, everything, spread, within


class Box:
    def __init__(self, trace: Trace, programs: Programs) -> None:
        self.trace, self.programs, self.rank = trace, programs, len(programs.axes)

    def constant(self, number: Any, dtype: DType, op: Operation = Operation.CONSTANT) -> Any:
        dtype = computed_type(dtype)
        return Tracer(self.trace, self.trace.constant(number, dtype, (), op), dtype)

    def padded(self, x: Array, shape: Shape) -> Array:
        """With all its axes."""
        return x if x.ndim else x.reshape([1] * (self.rank + len(shape)))

    def send(self, value: Known, dtype: DType) -> Any:
        """Each term is a table of constants, and the device adds them."""
        dtype = computed_type(dtype)
        if (number := value.number) is not None:
            return self.constant(number, dtype, Operation.CONSTANT if value.is_literal else Operation.SIZE)
        narrow = INT32 if dtype == INT64 and fits(value.ends, INT32) else dtype
        tables = (self.trace.lift(term.astype(narrow)) for term in value.terms)
        return functools.reduce(operator.add, tables).astype(dtype, copy=False)

    def on_device(self, value: Known | Mask | Pieces, dtype: DType) -> Pieces:
        if isinstance(value, Known):
            return Pieces.of(value.shape, self.send(value, dtype))
        if isinstance(value, Pieces):
            return value
        region, rest = self.bounds(value, may_regroup=False)
        if region is None:
            return self.zeros(value.shape, BOOL)

        def part(where: Region) -> Any:
            if not _starts_in(where, region):
                return self.constant(False, BOOL)
            return self.constant(True, BOOL) if (holds := self.holds(rest, where)) is None else holds

        return Pieces.build(_cuts(region, rest), part)

    def zeros(self, shape: Shape, dtype: DType) -> Pieces:
        return Pieces.of(shape, self.constant(0, dtype))

    def filled(self, region: Region, rest: Mask, inside: Pieces, outside: Pieces) -> Pieces:
        """`inside` in the region where `rest` holds, and elsewhere `outside`."""

        def part(where: Region) -> Any:
            if not _starts_in(where, region):
                return outside[where]
            holds = self.holds(rest, where)
            return inside[where] if holds is None else np.where(holds, inside[where], outside[where])

        return Pieces.build(_cuts(region, rest, inside, outside), part)

    def holds(self, mask: Mask, region: Region) -> Any:
        """On the device, or None if it holds everywhere."""
        parts = (each.within(region) for each in mask.negatives)
        tests = [self.send(each, INT32 if fits(each.ends, INT32) else INT64) < 0 for each in parts]
        tests += [mask.data.joined(self.rank, region)] if mask.data else []
        return functools.reduce(operator.and_, tests) if tests else None

    def bounds(
        self, mask: Mask, *, may_regroup: bool = True, insist: bool = False
    ) -> tuple[Region | None, Mask]:
        """The region outside which a mask is false for every program, and what is left of it inside."""
        region, rest = everything(mask.shape), list[Known]()
        for negative in mask.negatives:
            if negative.ends[1] < 0:
                continue
            if negative.ends[0] >= 0:
                return None, mask
            classes, table = self._classes(negative)
            if not (
                self.programs.agree(classes, insist=insist)
                if may_regroup
                else (classes == classes.flat[0]).all()
            ):
                rest.append(negative)
                continue
            if not table.any():
                return None, mask
            hits = np.nonzero(table) if table.ndim else ()
            own = tuple(
                range(size) if length == 1 else range(each.min(), each.max() + 1)
                for each, length, size in zip(hits, table.shape, mask.shape, strict=True)
            )
            rest += [negative] * (not within(table, own).all())
            region = tuple(
                range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(region, own, strict=True)
            )
        return region if all(region) else None, Mask(mask.shape, tuple(rest), mask.data)

    def _classes(self, negative: Known) -> tuple[Array, Array]:
        """Something that is equal for programs that have the same mask, and the first program's mask."""
        terms = [self.padded(term, negative.shape) for term in negative.terms]
        first = (0,) * self.rank
        shared = [term[first] for term in terms if term.size == term[first].size]
        own = [term for term in terms if term.size > term[first].size]
        block = np.asarray(sum(shared, np.zeros([1] * len(negative.shape), np.int64)))
        varying = sum(own, self.padded(np.array(0), negative.shape))
        if varying[first].size > 1:
            table = varying + block < 0
            return table, table[first]
        return np.searchsorted(np.unique(block), -varying), block + varying[first] < 0

    def one(self, table: Array) -> Any:
        """The entry that all the programs have, once they are so grouped."""
        self.programs.agree(self.padded(np.asarray(table), ()))
        return np.asarray(table).flat[0].item()

    def whole(self, value: Known | Mask | Pieces, dtype: DType) -> Any:
        """On the device, as one array with every element of the block."""
        return spread(self.on_device(value, dtype).joined(self.rank), value.shape, self.rank)


def _starts_in(part: Region, region: Region) -> bool:
    return all(each.start in own for each, own in zip(part, region, strict=True))


def _cuts(region: Region, mask: Mask, *values: Pieces) -> list[set[int]]:
    cuts = common_cuts(mask.data or Pieces.of(mask.shape, None), *values)
    return [each | {own.start, own.stop} for each, own in zip(cuts, region, strict=True)]
