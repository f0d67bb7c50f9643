"""What a core's three kernels agree on: how blocks lie in circular buffers, and where the arguments are."""

import collections
import enum
import itertools
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from anytile.backend import BlockKernel, c_type
from anytile.backend.dtypes import INT64, DType, Shape, computed_type
from anytile.backend.ir import (
    Instruction,
    KernelBuilder,
    Lines,
    Value,
    block,
    braces,
    definitions,
    matrix,
    repeats_rows,
    rewrite,
    split,
)
from anytile.tenstorrent._program import TILE_ELEMENTS, TILE_SIDE

_WORDS_BEFORE_GRID, _WORDS_PER_ARRAY = 6, 3


class Private(enum.IntEnum):
    """The circular buffers after the streams', as `launch.hpp` has them."""

    OPERANDS = 26
    VIEWS = enum.auto()
    TALLIES = enum.auto()
    FRAME = enum.auto()
    READ_STAGING = enum.auto()
    WRITE_STAGING = enum.auto()


@dataclass(frozen=True)
class TransposedDot(block.Dot):
    """Its right operand has a row for each column of the product. The unpacker turns that for nothing."""


@dataclass(frozen=True)
class Stream:
    """Blocks of one shape, from an array or to it. They are row-major in its circular buffer."""

    array: int
    is_written: bool
    shape: tuple[int, int]
    may_be_apart: bool
    """Whether a row's elements are not known to be consecutive in the array."""
    operand: Value | None
    """The one block that it carries, if that goes straight to a `Dot`."""


class Streams:
    """`parts` is the split kernel, in which a window's `array` is the number of a stream."""

    def __init__(self, kernel: BlockKernel) -> None:
        self.signature, made_by = kernel.signature, definitions(kernel)

        def absorb_transpose(_: KernelBuilder, each: Instruction) -> Instruction:
            if isinstance(each, block.Dot) and isinstance(turn := made_by.get(each.right), block.Transpose):
                return TransposedDot(each.results, each.left, turn.source, each.accumulator, line=each.line)
            return each

        kernel = rewrite(kernel, absorb_transpose)
        body = split(kernel, looks_up=True).body.body
        regions = [body, *(region for each in body.walk() for region in each.regions)]
        uses = collections.Counter(
            [*(x for each in body.walk() for x in each.operands), *(x for r in regions for x in r.yields)]
        )
        operands = {
            operand
            for region in regions
            for dot in region.instructions
            if isinstance(dot, block.Dot)
            for operand in {dot.left, dot.right} & {x for each in region.instructions for x in each.results}
            if uses[operand] == 1 and isinstance(load := made_by[operand], block.Load)
            if not load.fill
            or (isinstance(fill := made_by.get(load.fill), block.Constant) and not fill.value)
        }

        def stream(access: block.Load | block.Store) -> Stream:
            value = access.source if isinstance(access, block.Store) else access.result
            shape, operand = matrix(value.shape), value if value in operands else None
            may_be_apart = shape[1] > 1 and access.window.strides[-1] != 1
            return Stream(access.window.array, not access.results, shape, may_be_apart, operand)

        def number(_: KernelBuilder, each: Instruction) -> Instruction:
            if isinstance(each, block.Load | block.Store):
                return replace(each, window=replace(each.window, array=self.all.index(stream(each))))
            return each

        found = (stream(each) for each in kernel.body.walk() if isinstance(each, block.Load | block.Store))
        self.all = sorted(dict.fromkeys(found), key=lambda each: each.array)
        arrays = tuple(kernel.signature.arrays[each.array] for each in self.all)
        numbered = replace(rewrite(kernel, number), signature=replace(kernel.signature, arrays=arrays))
        self.parts = split(numbered, looks_up=True)

        shapes = {matrix(x.shape) for each in body.walk() for x in (*each.results, *each.operands)}
        self._whole = height, width = max(shapes, default=(1, 1))
        self.is_flat = shapes <= {(height, width), (1, width), (1, 1)} and not any(
            map(_needs_tiles, body.walk())
        )
        """Whether the work is elementwise, so that any 1,024 elements in any order serve as a tile."""

    def dtype(self, stream: Stream) -> DType:
        return self.signature.arrays[stream.array].dtype

    def feed(self, dot: block.Dot) -> bool:
        """Whether both its operands come straight from streams."""
        return {dot.left, dot.right} <= {each.operand for each in self.all}

    def extent(self, shape: Shape) -> tuple[int, int]:
        """The rows and pitch of a block in a circular buffer. In flat work, the reader repeats a row."""
        if self.is_flat:
            return self._whole if matrix(shape) != (1, 1) else (1, 1)
        rows, columns = self.tiles(shape)
        return rows * TILE_SIDE, columns * TILE_SIDE

    def seen(self, shape: Shape) -> tuple[int, int]:
        """The matrix that the compute kernel takes a block for."""
        if self.is_flat and matrix(shape) != (1, 1):
            return TILE_SIDE, -(-math.prod(self._whole) // TILE_ELEMENTS) * TILE_SIDE
        return matrix(shape)

    def tiles(self, shape: Shape) -> tuple[int, int]:
        rows, columns = self.seen(shape)
        return -(-rows // TILE_SIDE), -(-columns // TILE_SIDE)

    def count(self, shape: Shape) -> int:
        return math.prod(self.tiles(shape))

    def depth(self, stream: Stream) -> int:
        """How many blocks its circular buffer holds."""
        is_repeated = stream.shape[0] < self._whole[0]
        return 8 if self.is_flat and self.count(stream.shape) == 1 and not is_repeated else 2

    def position(self, array: int) -> int:
        """Among the common arguments."""
        return _WORDS_BEFORE_GRID + max(self.signature.grid_rank, 1) + _WORDS_PER_ARRAY * array

    def main(self, headers: Iterable[str], before: Lines, program: Lines, after: Lines) -> str:
        """A kernel that runs its core's programs. Kernels that do the same have the same text."""
        rank, scalars = max(self.signature.grid_rank, 1), self.signature.scalars
        body = braces(f"for (ProgramId<{rank}> id; id.is_mine(); id.advance())", program)
        used = set(re.findall(r"\w+", "\n".join(body)))
        sizes = (2 if each.dtype == INT64 else 1 for each in scalars)
        positions = itertools.accumulate(sizes, initial=self.position(len(self.signature.arrays)))
        arguments = [
            f"const auto {each.name} = argument<{c_type(computed_type(each.dtype))}>({position});"
            for each, position in zip(scalars, positions, strict=False)
            if each.name in used
        ]
        main = braces("void kernel_main()", ["using namespace anytile;", *arguments, *before, *body, *after])
        text = "\n".join([*(f'#include "{header}"' for header in headers), "", *main, ""])
        names: dict[str, str] = {}
        return re.sub(r"\b(v|next|total)\d+\b", lambda old: names.setdefault(old[0], f"v{len(names)}"), text)


def rearranges(each: Instruction) -> bool:
    """Whether it takes its operands from other places than its result's, and so needs them whole."""
    match each:
        case block.Reshape([result], source) | block.Transpose([result], source) if result.size > 1:
            return isinstance(each, block.Transpose) or matrix(source.shape) != matrix(result.shape)
        case block.Broadcast([result], source):
            return repeats_rows(source.shape, result.shape)
    return isinstance(each, block.Dot)


def _needs_tiles(each: Instruction) -> bool:
    return rearranges(each) or isinstance(each, block.Iota | block.Reduce)
