"""What the compiler needs to know of a device."""

import math
from dataclasses import dataclass

from anytile._dtypes import ARRAY_TYPES, DType, Shape
from anytile._ir.primitives import Primitive


@dataclass(frozen=True)
class Target:
    block: tuple[int, int]
    """The rows and columns of a block in a map or a reduction."""
    dot_block: tuple[int, int, int]
    """The rows, columns and inner size of a `Dot`."""
    types: tuple[DType, ...] = ARRAY_TYPES
    """What it can load, compute on and store. Another becomes a float where that is exact, or is refused."""
    dot_types: tuple[DType, ...] | None = None
    """What a `Dot` takes, if that is not all of them. Other products are multiplied out and reduced."""
    widens_int8: bool = False
    """Whether a bfloat16 matmul may take its right operand from an array of int8."""
    expanded: frozenset[Primitive] = frozenset()
    """Those of erf, erfc, expit, tanh, reciprocal, minimum and maximum that it lacks, for core to rewrite."""
    optional: frozenset[Primitive] = frozenset()
    """Those of `primitives.OPTIONAL` that it has."""
    word: int = 1
    """The bytes that its DMA moves at a time, from consecutive addresses. With 1, it takes any strides."""
    has_scratch: bool = False
    """Whether a row's expensive values can be kept between passes. If not, they are computed again."""
    keeps_loads: bool = False
    """Whether its loads are so slow that they are kept too, as is all that follows from them."""
    holds_rows: bool = False
    """Whether a reduction's blocks have whole rows, which are then loaded once, and need no loops."""
    branches_on_data: bool = False
    gathers: bool = False
    """Whether an address may depend on data."""
    prefers_int16: bool = False
    """Whether wider integers are computed in int16 where they are known to fit."""
    library: frozenset[str] = frozenset()
    """Its own code: bfloat16 `"exp"` and `"vecadd"`, `"matmul"` of floats, `"weigh"`, or a `Routine`."""
    attention_block: tuple[int, int] | None = (32, 32)
    """The queries and keys that attention takes at a time, or None if the device cannot run that kernel.

    In a type that no `Dot` takes, it takes one key at a time.
    """
    across: int = 0
    """If not 0, a block is one element from each of this many rows, as suits `x.sum(0)` and short rows."""
    stack: int = 1
    """How many small matrices a block of a map or a matmul has. With more than one, it has three axes."""
    repeats_rows: bool = False
    """Whether a load had better repeat a stack's rows than leave them to a broadcast."""
    cores: int = 1
    """How many share a launch's grid. With several, a few long sums are taken in parts."""

    def block_for(self, rank: int, multiplies: bool) -> Shape:
        """A block of an iteration space with that many axes."""
        return self.dot_block[:2] if multiplies else self.block if rank > 1 else (math.prod(self.block),)
