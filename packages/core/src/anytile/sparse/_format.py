"""Level formats, and the rules that choose one for a result."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int, ...]

DENSE, COMPRESSED, SINGLETON = LEVELS = "dense", "compressed", "singleton"
NAMES = ("dense", "csr", "csc", "coo", "csf")
MAX_RANK = 32

_MAX_32_BIT = 2**31 - 1
_FREE_SLOTS, _SLOTS_PER_ENTRY = 2**20, 8


@dataclass(frozen=True, init=False, eq=False)
class Format:
    """One level for each axis, outermost first, where `order` says which axis each level stores.

    A dense level stores nothing. A compressed one stores positions, which mark each parent's run of
    coordinates. A singleton stores one coordinate for each entry of the level above it. A format equals
    a name such as `"csr"` whatever its widths.
    """

    levels: tuple[str, ...]
    order: tuple[int, ...]
    position_bits: int
    coordinate_bits: int

    def __init__(
        self,
        levels: Sequence[str],
        order: Sequence[int] | None = None,
        position_bits: int = 32,
        coordinate_bits: int = 32,
    ) -> None:
        if isinstance(levels, str):
            raise TypeError(f"Format: levels is a list, as in ['dense', 'compressed'], not {levels!r}")
        kinds = tuple(str(level).lower() for level in levels)
        axes = tuple(range(len(kinds)) if order is None else map(int, order))
        if len(kinds) > MAX_RANK:
            raise ValueError(f"Format: an array may have {MAX_RANK} axes, not {len(kinds)}")
        if not set(kinds) <= set(LEVELS):
            raise ValueError(f"Format: each level is dense, compressed or singleton, not as in {kinds}")
        if (DENSE, SINGLETON) in itertools.pairwise((DENSE, *kinds)):
            raise ValueError(
                f"Format: a singleton must follow a compressed or singleton level, not as in {kinds}"
            )
        if sorted(axes) != list(range(len(kinds))):
            raise ValueError(f"Format: order must hold each axis below {len(kinds)} once, not {axes}")
        if not {position_bits, coordinate_bits} <= {32, 64}:
            raise ValueError(f"Format: indices have 32 or 64 bits, not {position_bits} and {coordinate_bits}")
        vars(self).update(
            levels=kinds, order=axes, position_bits=position_bits, coordinate_bits=coordinate_bits
        )

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return other.lower() in _names(self.levels, self.order)
        return isinstance(other, Format) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(next(iter(_names(self.levels, self.order)), (self.levels, self.order)))

    def __str__(self) -> str:
        return next(iter(_names(self.levels, self.order)), None) or repr(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Format, astuple(self)


@functools.cache
def _names(levels: tuple[str, ...], order: tuple[int, ...]) -> tuple[str, ...]:
    """Below three axes, a format may have several."""
    return tuple(name for name in NAMES if same_levels(named(name, len(levels)), Format(levels, order)))


@functools.cache
def named(name: str, rank: int) -> Format:
    """Above two axes, CSR and CSC are stacks of matrices. With one, every sparse format is the same."""
    order = list(range(rank))
    match name.lower():
        case "dense":
            levels = [DENSE] * rank
        case "csr" | "csc":
            levels = [DENSE] * (rank - 1) + [COMPRESSED]
            if name.lower() == "csc":
                order[-2:] = reversed(order[-2:])
        case "coo":
            levels = [COMPRESSED] + [SINGLETON] * (rank - 1)
        case "csf":
            levels = [DENSE] * (rank > 1) + [COMPRESSED] * rank
        case _:
            raise ValueError(f"there is no format {name!r}; give a Format, or one of {', '.join(NAMES)}")
    return Format(levels[:rank], order)


def resolve(format: Format | str, rank: int, *widths_of: Format) -> Format:
    """A name takes the widest indices of the arrays that it is made from."""
    if isinstance(format, str):
        return widest(named(format, rank), *widths_of)
    if not isinstance(format, Format):
        raise TypeError(f"a format is a Format or one of {', '.join(NAMES)}, not {format!r}")
    if len(format.levels) != rank:
        raise ValueError(
            f"the format needs a level for each of the {rank} axes, and has {len(format.levels)}"
        )
    return format


def same_levels(a: Format, b: Format) -> bool:
    return (a.levels, a.order) == (b.levels, b.order)


def is_dense(format: Format) -> bool:
    return COMPRESSED not in format.levels


def leading_dense(format: Format) -> int:
    return len(list(itertools.takewhile(DENSE.__eq__, format.levels)))


@functools.cache
def flat(format: Format, dense: int | None = None) -> Format:
    """The same order as dense levels, one compressed level and singletons, which is what kernels write."""
    dense = leading_dense(format) if dense is None else dense
    return replace(format, levels=(DENSE,) * dense + named("coo", len(format.levels) - dense).levels)


def widest(format: Format, *others: Format) -> Format:
    for other in others:
        format = _at_least(format, other.position_bits, other.coordinate_bits)
    return format


def _at_least(format: Format, position_bits: int, coordinate_bits: int) -> Format:
    bits = max(format.position_bits, position_bits), max(format.coordinate_bits, coordinate_bits)
    is_enough = bits == (format.position_bits, format.coordinate_bits)
    return format if is_enough else Format(format.levels, format.order, *bits)


def widths_of(positions: Any, coordinates: Any) -> Format:
    """No levels, and indices as wide as these arrays'."""
    return Format((), (), *(64 if array.itemsize == 8 else 32 for array in (positions, coordinates)))


def holding(format: Format, shape: Shape, entries: int) -> Format:
    """`format`, widened where 32 bits would wrap."""
    sizes = [shape[axis] for level, axis in zip(format.levels, format.order, strict=True) if level != DENSE]
    return _at_least(format, *(64 if most > _MAX_32_BIT else 32 for most in (entries, max(sizes, default=0))))


def for_result(source: Format, source_shape: Shape, shape: Shape, entries: int) -> Format:
    """The source's format, or its like at another rank; but COO if dense levels would dwarf the entries."""
    if shape == source_shape:
        return source
    format = source
    if len(shape) != len(source_shape):
        format = resolve("coo" if source == "coo" else "csf", len(shape), source)
    slots, own = _dense_slots(format, shape, entries), _dense_slots(source, source_shape, entries)
    fits = slots <= own + _SLOTS_PER_ENTRY * entries or not dwarfs(slots, entries)
    return format if fits else resolve("coo", len(shape), source)


def dwarfs(slots: int, entries: int) -> bool:
    """Whether something for each slot would cost far more than the entries do."""
    return slots > _FREE_SLOTS + _SLOTS_PER_ENTRY * entries


def _dense_slots(format: Format, shape: Shape, entries: int) -> int:
    """The most that any dense level can have."""
    most = count = 1
    for level, axis in zip(format.levels, format.order, strict=True):
        count *= shape[axis]
        if level == DENSE:
            most = max(most, count)
        else:
            count = min(count, entries)
    return most
