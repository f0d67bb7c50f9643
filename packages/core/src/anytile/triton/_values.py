"""What a value of the kernel is, for all the programs of a box at once.

Each array here has the box's axes and then the block's. It has one element on an axis where it does not
vary, and an array with no axes varies on none.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from anytile._dtypes import Array, Shape

Region: TypeAlias = tuple[range, ...]
"""A part of a block."""
Order: TypeAlias = Sequence[int | None]
"""For each axis of a new block, that of the old one, or None."""


def everything(shape: Shape) -> Region:
    return tuple(map(range, shape))


def extent(region: Region) -> Shape:
    return tuple(map(len, region))


def within(x: Any, region: Region) -> Any:
    if not np.ndim(x):
        return x
    sizes = x.shape[x.ndim - len(region) :]
    parts = (slice(None) if n == 1 else slice(r.start, r.stop) for n, r in zip(sizes, region, strict=True))
    return x[(..., *parts)]


def spread(x: Any, shape: Shape, rank: int) -> Any:
    """With all of the block's elements. `rank` counts the box's axes."""
    return np.broadcast_to(x, (*(x.shape[:rank] or [1] * rank), *shape))


def _rearranged(x: Any, old_rank: int, order: Order) -> Any:
    if not (rank := np.ndim(x)):
        return x
    lead, kept = rank - old_rank, [axis for axis in order if axis is not None]
    dropped = [axis for axis in range(old_rank) if axis not in kept]
    x = np.transpose(x, [*range(lead), *(lead + axis for axis in (*kept, *dropped))])
    return x[(..., *(None if axis is None else slice(None) for axis in order), *[0] * len(dropped))]


@dataclass(frozen=True)
class Known:
    """What the host has evaluated, as a sum. An address is thus never written out for each element."""

    shape: Shape
    terms: tuple[Array, ...]
    is_literal: bool = False
    """Whether it stands in the kernel's text, and so is the same in every launch."""

    @staticmethod
    def sum(shape: Shape, terms: Iterable[Array]) -> Known:
        kept: list[Array] = []
        for term in sorted(terms, key=np.size, reverse=True):
            for n, other in enumerate(kept):
                if all(size in (1, full) for size, full in zip(term.shape, other.shape, strict=False)):
                    kept[n] = other + term if other.ndim else np.asarray(other + term)
                    break
            else:
                kept.append(term)
        return Known(shape, tuple(kept))

    @property
    def whole(self) -> Array:
        return np.asarray(functools.reduce(operator.add, self.terms))

    @property
    def number(self) -> Any:
        """The one that it is everywhere, if that is plain."""
        return self.terms[0].item() if [term.size for term in self.terms] == [1] else None

    @functools.cached_property
    def ends(self) -> tuple[int, int]:
        """No element lies outside these."""
        return sum(int(term.min()) for term in self.terms), sum(int(term.max()) for term in self.terms)

    def __add__(self, other: Known | int) -> Known:
        return Known.sum(
            self.shape, (*self.terms, *(other.terms if isinstance(other, Known) else [np.array(other)]))
        )

    def __mul__(self, factor: int) -> Known:
        return Known(self.shape, tuple(np.asarray(term * factor) for term in self.terms))

    def within(self, region: Region) -> Known:
        return Known(extent(region), tuple(within(term, region) for term in self.terms), self.is_literal)

    def rearranged(self, order: Order, shape: Shape) -> Known:
        terms = tuple(_rearranged(term, len(self.shape), order) for term in self.terms)
        return Known(shape, terms, self.is_literal)


@dataclass(frozen=True)
class Pieces:
    """What the device computes. A masked load gives several pieces, so that its filling takes no work."""

    cuts: tuple[tuple[int, ...], ...]
    """For each axis, from 0 to its size."""
    parts: Mapping[Region, Any]

    @staticmethod
    def of(shape: Shape, x: Any) -> Pieces:
        return Pieces(tuple((0, size) for size in shape), {everything(shape): x})

    @staticmethod
    def build(cuts: Sequence[Iterable[int]], part: Callable[[Region], Any]) -> Pieces:
        ordered = tuple(tuple(sorted(set(each))) for each in cuts)
        return Pieces(ordered, {region: part(region) for region in regions(ordered)})

    @staticmethod
    def map(function: Callable[..., Any], *operands: Pieces) -> Pieces:
        return Pieces.build(common_cuts(*operands), lambda region: function(*(x[region] for x in operands)))

    @property
    def shape(self) -> Shape:
        return tuple(each[-1] for each in self.cuts)

    def __getitem__(self, region: Region) -> Any:
        """It must lie in one piece."""
        if (part := self.parts.get(region)) is not None:
            return part
        home = tuple(
            next(range(start, stop) for start, stop in itertools.pairwise(cuts) if stop > wanted.start)
            for cuts, wanted in zip(self.cuts, region, strict=True)
        )
        moved = (range(r.start - h.start, r.stop - h.start) for r, h in zip(region, home, strict=True))
        return within(self.parts[home], tuple(moved))

    def joined(self, rank: int, region: Region | None = None) -> Any:
        """As one array."""
        region = everything(self.shape) if region is None else region
        for axis, (cuts, wanted) in enumerate(zip(self.cuts, region, strict=True)):
            if inner := [cut for cut in cuts if wanted.start < cut < wanted.stop]:
                ends = itertools.pairwise([wanted.start, *inner, wanted.stop])
                parts = [(*region[:axis], range(*each), *region[axis + 1 :]) for each in ends]
                arrays = [spread(self.joined(rank, part), extent(part), rank) for part in parts]
                box = np.broadcast_shapes(*(x.shape[:rank] for x in arrays))
                return np.concatenate(
                    [np.broadcast_to(x, (*box, *x.shape[rank:])) for x in arrays], rank + axis
                )
        return self[region]

    def rearranged(self, order: Order, shape: Shape) -> Pieces:
        is_kept = [axis is not None and self.shape[axis] > 1 for axis in order]
        axes = [*zip(order, shape, is_kept, strict=True)]
        cuts = tuple(self.cuts[axis or 0] if kept else (0, size) for axis, size, kept in axes)
        parts = {
            tuple(region[axis or 0] if kept else range(size) for axis, size, kept in axes): _rearranged(
                part, len(self.cuts), order
            )
            for region, part in self.parts.items()
        }
        return Pieces(cuts, parts)


def regions(cuts: Iterable[Iterable[int]]) -> Iterator[Region]:
    return itertools.product(
        *([*itertools.starmap(range, itertools.pairwise(sorted(set(each))))] for each in cuts)
    )


def common_cuts(*values: Pieces) -> list[set[int]]:
    return [set().union(*each) for each in zip(*(value.cuts for value in values), strict=True)]


@dataclass(frozen=True)
class Mask:
    """True where all of `negatives` are below zero, and `data` holds."""

    shape: Shape
    negatives: tuple[Known, ...] = ()
    data: Pieces | None = None

    def __and__(self, other: Mask) -> Mask:
        data = (
            Pieces.map(operator.and_, self.data, other.data)
            if self.data and other.data
            else self.data or other.data
        )
        return Mask(self.shape, (*self.negatives, *other.negatives), data)

    @property
    def whole(self) -> Array:
        """What is known of it."""
        return np.asarray(
            functools.reduce(operator.and_, (each.whole < 0 for each in self.negatives), np.True_)
        )

    def within(self, region: Region) -> Array:
        """What is known of it there."""
        return Mask(extent(region), tuple(each.within(region) for each in self.negatives)).whole

    def rearranged(self, order: Order, shape: Shape) -> Mask:
        negatives = tuple(each.rearranged(order, shape) for each in self.negatives)
        return Mask(shape, negatives, self.data and self.data.rearranged(order, shape))


@dataclass(frozen=True)
class Pointer:
    """Into one of the kernel's tensors, at the sum of two offsets in elements."""

    tensor: int
    known: Known
    data: Pieces | None = None

    @property
    def shape(self) -> Shape:
        return self.known.shape

    def rearranged(self, order: Order, shape: Shape) -> Pointer:
        data = self.data and self.data.rearranged(order, shape)
        return replace(self, known=self.known.rearranged(order, shape), data=data)


Value: TypeAlias = Known | Pieces | Mask | Pointer


def mapped(
    value: Value, on_host: Callable[[Known], Known], on_device: Callable[[Pieces], Pieces], shape: Shape
) -> Any:
    """With each of its parts changed, to have that shape."""
    match value:
        case Known():
            return on_host(value)
        case Pieces():
            return on_device(value)
        case Mask(_, negatives, data):
            return Mask(shape, tuple(map(on_host, negatives)), data and on_device(data))
        case Pointer(tensor, known, data):
            return Pointer(tensor, on_host(known), data and on_device(data))


def deepened(value: Value, rank: int, new_rank: int) -> Any:
    """For a box with more axes, along which it does not vary."""

    def array(x: Any) -> Any:
        return x[(*[slice(None)] * rank, *[None] * (new_rank - rank))] if x.ndim else x

    return mapped(
        value,
        lambda x: replace(x, terms=tuple(map(array, x.terms))),
        lambda x: Pieces.map(array, x),
        value.shape,
    )
