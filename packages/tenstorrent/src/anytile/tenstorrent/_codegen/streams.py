"""What a core's three kernels agree on: how blocks lie in circular buffers, and where the arguments are."""

import enum
import itertools
import math
import re
from collections.abc import Iterable

from anytile.backend import BlockKernel, c_type
from anytile.backend.dtypes import INT64, Shape, computed_type
from anytile.backend.ir import Lines, Stream, block, braces, matrix, rearranges, split_into_streams
from anytile.tenstorrent._program import TILE_ELEMENTS, TILE_SIDE

_WORDS_BEFORE_GRID, _WORDS_PER_ARRAY = 7, 3


class Private(enum.IntEnum):
    """The circular buffers after the streams', as `launch.hpp` has them."""

    OPERANDS = 26
    VIEWS = enum.auto()
    TALLIES = enum.auto()
    FRAME = enum.auto()
    READ_STAGING = enum.auto()
    WRITE_STAGING = enum.auto()


class Streams:
    """Stream i has circular buffer i, in which its blocks are row-major."""

    def __init__(self, kernel: BlockKernel, is_tiled: bool) -> None:
        self.signature, (self.all, self.parts) = kernel.signature, split_into_streams(kernel)
        body = list(self.parts.body.body.walk())
        shapes = {matrix(value.shape) for each in body for value in (*each.results, *each.operands)}
        self._whole = height, width = max(shapes, default=(1, 1))
        minds_places = any(rearranges(each) or isinstance(each, block.Iota | block.Reduce) for each in body)
        self.is_flat = not minds_places and shapes <= {(height, width), (1, width), (1, 1)}
        """Whether the work is elementwise, so that any 1,024 elements in any order serve as a tile."""
        self.weights = {each.results[-1] for each in body if isinstance(each, block.Weigh)}
        self.diagonals = {each.left for each in body if isinstance(each, block.Dot) and each.left.shape[2:]}
        dots = [each for each in body if isinstance(each, block.Dot)]
        self.shared = [
            operand
            for dot in dots
            if is_tiled and self.feed(dot) and len(dot.result.shape) == 2 and dot.result.shape[0] > TILE_SIDE
            for operand in (dot.left, dot.right)
        ]
        """The operands of a tall product, which cores may share: see `shared.hpp`."""

    def feed(self, dot: block.Dot) -> bool:
        """Whether both its operands come straight from streams or a `Weigh`."""
        return {dot.left, dot.right} <= {*self.weights, *(each.operand for each in self.all)}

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
        is_repeated = stream.matrix[0] < self._whole[0]
        return 8 if self.is_flat and self.count(stream.matrix) == 1 and not is_repeated else 2

    def position(self, array: int) -> int:
        """Among the common arguments."""
        return _WORDS_BEFORE_GRID + max(self.signature.grid_rank, 1) + _WORDS_PER_ARRAY * array

    def main(self, headers: Iterable[str], before: Lines, program: Lines, after: Lines) -> str:
        """A kernel that runs its core's programs. Kernels that do the same have the same text."""
        rank, scalars = max(self.signature.grid_rank, 1), self.signature.scalars
        patch = ", /*kIsPatch=*/true" * bool(self.shared)
        body = braces(f"for (ProgramId<{rank}{patch}> id; id.is_mine(); id.advance())", program)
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
