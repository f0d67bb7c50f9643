"""What a core's three kernels agree on: how blocks lie in circular buffers, and where the arguments are."""

import enum
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from anytile.backend import BlockKernel
from anytile.backend.dtypes import INT64, DType, Shape
from anytile.backend.ir import Index, Lines, block, braces
from anytile.tenstorrent._program import TILE_ELEMENTS, TILE_SIDE

_WORDS_BEFORE_GRID, _WORDS_PER_ARRAY = 4, 3


class Private(enum.IntEnum):
    """The circular buffers after the arrays', as `launch.hpp` has them."""

    LEFT_TILES = 26
    RIGHT_TILES = enum.auto()
    TALLIES = enum.auto()
    FRAME = enum.auto()
    READ_STAGING = enum.auto()
    WRITE_STAGING = enum.auto()


@dataclass(frozen=True)
class Stream:
    """An array's blocks, which are row-major in its circular buffer."""

    dtype: DType
    rows: int
    pitch: int
    depth: int
    """How many the buffer holds."""
    is_transposed: bool
    """Whether a row there is a column of the block."""
    stride: Index
    """From one such row to the next, in the array."""
    side: str | None
    """`"Left"` or `"Right"`, for an operand of a `Dot`."""

    @property
    def tiles(self) -> int:
        return -(-self.rows * self.pitch // TILE_ELEMENTS)


class Streams:
    def __init__(self, kernel: BlockKernel) -> None:
        self.signature, instructions = kernel.signature, list(kernel.body.walk())
        accesses = [(each.window, each.result) for each in instructions if isinstance(each, block.Load)]
        accesses += [(each.window, each.source) for each in instructions if isinstance(each, block.Store)]
        shapes = {matrix(value.shape) for _, value in accesses}
        height, width = max(shapes)
        self.is_tilized = any(each.regions for each in instructions) or not (
            (kernel.library or height * width <= TILE_ELEMENTS)
            and shapes <= {(height, width), (1, width), (1, 1)}
        )
        """If not, the work is elementwise, and any 1,024 elements in any order serve as a tile."""

        dots = [each for each in instructions if isinstance(each, block.Dot)]
        sides = {dot.left: "Left" for dot in dots} | {dot.right: "Right" for dot in dots}
        self.arrays: dict[int, Stream] = {}
        for window, value in sorted(accesses, key=lambda access: access[0].array):
            is_transposed = sides.get(value) == "Right" and window.strides[0] == 1
            rows, pitch = matrix(value.shape[::-1] if is_transposed else value.shape)
            if self.is_tilized:
                rows, pitch, depth = max(rows, TILE_SIDE), max(pitch, TILE_SIDE), 2
            else:  # the reader repeats a row
                rows, depth = (
                    (height if value.size > 1 else 1),
                    (8 if rows == height and not kernel.library else 2),
                )
            dtype = self.signature.arrays[window.array].dtype
            stride = (0, *window.strides)[-1 if is_transposed else -2]
            self.arrays[window.array] = Stream(
                dtype, rows, pitch, depth, is_transposed, stride, sides.get(value)
            )

    def position(self, array: int) -> int:
        """Among the common arguments."""
        return _WORDS_BEFORE_GRID + self.signature.grid_rank + _WORDS_PER_ARRAY * array

    def main(self, headers: Iterable[str], before: Lines, program: Lines, after: Lines) -> str:
        """A kernel that runs its core's programs. Kernels that do the same have the same text."""
        body = braces(f"for (ProgramId<{self.signature.grid_rank}> id; id.is_mine(); id.advance())", program)
        scalars, used = self.signature.scalars, set(re.findall(r"\w+", "\n".join(body)))
        sizes = (2 if each.dtype == INT64 else 1 for each in scalars)
        positions = itertools.accumulate(sizes, initial=self.position(len(self.arrays)))
        arguments = [
            f"const auto {each.name} = {'common_index' if each.dtype == INT64 else 'common'}({position});"
            for each, position in zip(scalars, positions, strict=False)
            if each.name in used
        ]
        main = braces("void kernel_main()", ["using namespace anytile;", *arguments, *before, *body, *after])
        text = "\n".join([*(f'#include "{header}"' for header in headers), "", *main, ""])
        names: dict[str, str] = {}
        return re.sub(r"\bv\d+\b", lambda name: names.setdefault(name[0], f"v{len(names)}"), text)


def matrix(shape: Shape) -> tuple[int, int]:
    *_, rows, columns = 1, 1, *shape
    return rows, columns
