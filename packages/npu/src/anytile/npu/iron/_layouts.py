"""The layouts and padding that a FIFO's ends take, in each of their spellings."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from anytile.backend.support import user_line
from anytile.npu._target import WORD
from anytile.npu.iron._arguments import whole_number
from anytile.npu.iron.taplib import TensorAccessPattern

StreamDims: TypeAlias = Sequence[Sequence[int]] | TensorAccessPattern
"""(size, stride) for each dimension, outermost first, or a pattern over one object."""
PadDims: TypeAlias = Sequence[Sequence[int]]
"""(before, after) for each dimension, outermost first."""


def padding_of(dims: Any, given: PadDims | None) -> list[tuple[int, int]]:
    """A FIFO's padding, which a pattern may bring along."""
    own = dims.padding if isinstance(dims, TensorAccessPattern) else None
    if own and given:
        raise ValueError(f"a FIFO takes a padded pattern or else pad_dimensions, not both{user_line()}")
    return pairs(own or given, "pad_dimensions")


def pad_word(value: Any, dtype: Any) -> int:
    """The 32-bit word whose elements all have the bits of this integer."""
    number, itemsize = whole_number(value, "pad_value", least=None), np.dtype(dtype).itemsize
    if not number:
        return 0
    if itemsize > WORD:
        raise ValueError(f"a pad_value is for elements of at most 4 bytes, not {itemsize}{user_line()}")
    element = (number % (1 << 8 * itemsize)).to_bytes(itemsize, "little")
    return int.from_bytes(element * (WORD // itemsize), "little", signed=True)


def pairs(dims: Any, what: str, *, may_pad: bool = False) -> list[tuple[int, int]]:
    if isinstance(dims, TensorAccessPattern):
        if dims.offset or (dims.padding and not may_pad):
            raise ValueError(f"{what} starts at offset 0, and only a producer pads: not {dims}{user_line()}")
        return (dims if dims.padding else dims._squeezed()).transformation_dims
    try:
        listed = [(first, second) for first, second in ([] if dims is None else dims)]
    except (TypeError, ValueError):
        raise TypeError(f"{what} is a list of pairs of integers, not {dims!r}{user_line()}") from None
    return [(whole_number(a, what, least=0), whole_number(b, what, least=0)) for a, b in listed]
