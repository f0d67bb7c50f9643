"""One launch: a grid of programs, each of which runs the same body over blocks of static shape.

A block is a piece of an array. The body is in SSA form, and its regions nest as in MLIR's `scf`. Sizes and
strides are scalars that come with the launch, so one kernel serves every length.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from anytile._dtypes import Array, DType, Shape
from anytile._ir.primitives import Primitive


@dataclass(frozen=True, slots=True)
class Value:
    """A block, or a scalar if it has no axes."""

    number: int
    dtype: DType
    shape: Shape = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Index: TypeAlias = Value | int
"""An int64 scalar, or a number that is known at compile time."""


@dataclass(frozen=True, slots=True)
class Window:
    """Where a block lies in one of the kernel's arrays, in elements."""

    array: int
    offset: Index
    strides: tuple[Index, ...]
    bounds: tuple[Index, ...]
    """How much of each axis is inside the array: from none to all of it."""


@dataclass(frozen=True, slots=True)
class Region:
    arguments: tuple[Value, ...]
    instructions: tuple[Instruction, ...]
    yields: tuple[Value, ...] = ()

    def walk(self) -> Iterator[Instruction]:
        """Its instructions and those inside them, in order."""
        for instruction in self.instructions:
            yield instruction
            for region in instruction.regions:
                yield from region.walk()

    def accesses(self) -> Iterator[Load | Store]:
        return (each for each in self.walk() if isinstance(each, Load | Store))


@dataclass(frozen=True)
class Instruction:
    results: tuple[Value, ...]
    line: str = field(default="", compare=False, kw_only=True)
    """The user's, as it ends a message."""

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @cached_property
    def operands(self) -> list[Value]:
        """Not those that only its regions use."""
        return [part for part in self._parts() if isinstance(part, Value)]

    @cached_property
    def regions(self) -> list[Region]:
        return [part for part in self._parts() if isinstance(part, Region)]

    def _parts(self) -> Iterator[Any]:
        for each in fields(self)[2:]:
            part = getattr(self, each.name)
            if isinstance(part, Window):
                part = (part.offset, *part.strides, *part.bounds)
            yield from part if isinstance(part, tuple) else [part]


@dataclass(frozen=True)
class Constant(Instruction):
    """A scalar."""

    data: bytes

    @property
    def value(self) -> Array:
        return np.frombuffer(self.data, self.result.dtype).reshape(())


@dataclass(frozen=True)
class ProgramId(Instruction):
    axis: int


@dataclass(frozen=True)
class Iota(Instruction):
    """Each element's position along an axis."""

    axis: int


@dataclass(frozen=True)
class Apply(Instruction):
    """An operand may be a scalar, or have one element on an axis where the result has more."""

    primitive: Primitive
    arguments: tuple[Value, ...]


@dataclass(frozen=True)
class Cast(Instruction):
    source: Value


@dataclass(frozen=True)
class Stage(Instruction):
    """Rounds float32 values to `precision`. A device that pipelines its units puts a FIFO here."""

    source: Value
    precision: DType


@dataclass(frozen=True)
class Broadcast(Instruction):
    source: Value


@dataclass(frozen=True)
class Reshape(Instruction):
    source: Value


@dataclass(frozen=True)
class Transpose(Instruction):
    """Of a block with two axes."""

    source: Value


@dataclass(frozen=True)
class Load(Instruction):
    """The result has the array's type, or is that widened to float32."""

    window: Window
    fill: Value | None = None
    """A scalar for the elements out of bounds. Without one they are unspecified."""


@dataclass(frozen=True)
class Gather(Instruction):
    """A `Load` with a block of int64 added to its addresses. Only a `Target` that `gathers` has it."""

    window: Window
    offsets: Value


@dataclass(frozen=True)
class Store(Instruction):
    """A float32 value is rounded to the array's type."""

    window: Window
    source: Value


@dataclass(frozen=True)
class Move(Instruction):
    """In a reader, sends a block down its array's stream. In a writer, takes one and stores it."""

    window: Window
    shape: Shape
    fill: Value | None


@dataclass(frozen=True)
class Pop(Instruction):
    """What a `Load` is in the body of a split kernel. It has `bounds` only if it must fill."""

    array: int
    bounds: tuple[Index, ...] = ()
    fill: Value | None = None


@dataclass(frozen=True)
class Push(Instruction):
    """What a `Store` is in the body of a split kernel."""

    array: int
    source: Value


@dataclass(frozen=True)
class Reduce(Instruction):
    """Combines the first `bound` elements of the last axis, which is left with one."""

    combiner: Primitive
    source: Value
    bound: Index


@dataclass(frozen=True)
class Dot(Instruction):
    """`accumulator + left @ right`, with products and sums in the accumulator's type.

    They are matrices, or for a `Target` that has a `stack`, as many of them each.
    """

    left: Value
    right: Value
    accumulator: Value


@dataclass(frozen=True)
class Weigh(Instruction):
    """A step of attention's running softmax. Only a `Target` with `"weigh"` in its library has it.

    A row's scores are its first `seen + slope * row`, times `scale`. The results are `peak` raised to the
    highest of those; `total` and `sums` faded to match; and bfloat16 weights, `exp(score - peak)` to a ULP,
    which have joined `total`. Their one use is as the left of the next `Dot`.
    """

    scores: Value
    peak: Value
    total: Value
    sums: Value
    scale: Value
    seen: Index
    slope: int


@dataclass(frozen=True)
class Keep(Instruction):
    """Puts a block, as far as `bounds`, in a slot of a scratch."""

    scratch: int
    slot: Index
    source: Value
    bounds: tuple[Index, ...]


@dataclass(frozen=True)
class Recall(Instruction):
    scratch: int
    slot: Index


@dataclass(frozen=True)
class Loop(Instruction):
    """The body takes its counter and the carried values, and yields their next ones."""

    count: Index
    initial: tuple[Value, ...]
    body: Region


@dataclass(frozen=True)
class Fold(Instruction):
    """A loop whose rounds are independent. The body takes its counter, and runs at least once.

    With a `combiner`, the result combines what the rounds yield, and its error does not grow with `count`.
    """

    count: Index
    combiner: Primitive | None
    body: Region


@dataclass(frozen=True)
class Branch(Instruction):
    condition: Value
    if_true: Region
    if_false: Region


@dataclass(frozen=True, slots=True)
class Scratch:
    """A program's local memory for blocks that outlive a loop. Its layout is the device's own."""

    dtype: DType
    shape: Shape
    slots: Index
    """One of the kernel's scalars, or a number."""


@dataclass(frozen=True, slots=True)
class Parameter:
    name: str
    dtype: DType
    is_written: bool = False


@dataclass(frozen=True, slots=True)
class Signature:
    """All that a device's `load` knows of a kernel, beside its sources."""

    name: str
    """Safe as an identifier in C++, Verilog and MLIR once prefixed or suffixed, and as a file name."""
    arrays: tuple[Parameter, ...]
    """One that is written may be the very memory of one that is read, element for element."""
    scalars: tuple[Parameter, ...]
    grid_rank: int


@dataclass(frozen=True, slots=True)
class LibraryCall:
    """A routine of the `Target`'s that can do the kernel's work, or its matmul. The body says the same."""

    name: str
    arrays: tuple[int, ...] = ()
    arguments: tuple[Index, ...] = ()


@dataclass(frozen=True)
class BlockKernel:
    """Programs may run in any order, or at once. It can key a cache."""

    signature: Signature
    body: Region
    """Its arguments are the signature's scalars."""
    scratches: tuple[Scratch, ...] = ()
    library: LibraryCall | None = None
