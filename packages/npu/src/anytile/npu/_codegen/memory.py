"""Where blocks lie in a core. One that a DMA moves is dense. One that is held has rows of whole vectors."""

import math
from collections.abc import Callable, Iterable

from anytile.backend import BlockKernel
from anytile.backend.dtypes import BFLOAT16, DType, Shape
from anytile.backend.ir import Indices, Port, Program, Value, flat
from anytile.npu._target import WORD

LANES = 16
"""Of a vector."""
SIDE = 8
"""Of the squares in kernels/npu/matmul.h."""
ALIGNMENT = 64
STACK_BYTES = 2048
ROOM = (64 << 10) - STACK_BYTES - 1536  # the last is for the kernel's constants


def round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def itemsize(dtype: DType) -> int:
    return 2 if dtype == BFLOAT16 else 4


def extent(shape: Shape, unit: int) -> tuple[int, int, int]:
    """A block's rows and columns, and the pitch of rows that are whole `unit`s. A column is dense."""
    columns = shape[-1] if shape else 1
    return math.prod(shape[:-1]), columns, round_up(columns, unit) if columns > 1 else 1


def block_bytes(shape: Shape, dtype: DType, unit: int = LANES) -> int:
    rows, _, pitch = extent(shape, unit)
    return round_up(rows * pitch * itemsize(dtype), ALIGNMENT)


def per_word(port: Port) -> int:
    return WORD // itemsize(port.dtype)


def packet_bytes(ports: Iterable[Port], resized: Callable[[Shape], Shape] = tuple) -> int:
    shapes = ((port, port.shape if port.has_scalars else resized(port.shape)) for port in ports)
    return sum(block_bytes(shape, port.dtype, per_word(port)) for port, shape in shapes)


class Kept:
    """The one buffer of a core's own: the work area of its products, its scratches, and its slots."""

    def __init__(
        self, kernel: BlockKernel, indices: Indices, program: Program, *, has_work_area: bool = True
    ) -> None:
        products = (each for each in program.instructions if isinstance(each, flat.AddProducts))
        self._products = [
            (each.sums.shape[-2], each.left.shape[-1 - each.are_transposed[0]])
            for each in products
            if each.left.dtype == BFLOAT16 and has_work_area
        ]
        holders, slots = program.slots()
        self._blocks = [
            (each.shape, each.dtype, indices.first[each.slots].fixed()) for each in kernel.scratches
        ]
        self._positions: dict[Value | int, int] = {n: n for n in range(len(self._blocks))}
        self._positions |= {value: len(self._blocks) + slot for value, slot in slots.items()}
        self._blocks += ((each.shape, each.dtype, 1) for each in holders)

    def offset(self, held: Value | int) -> int:
        """Of a value, or of a scratch."""
        return self.nbytes(stop=self._positions[held])

    def nbytes(self, resized: Callable[[Shape], Shape] = tuple, stop: int | None = None) -> int:
        areas = (2 * (LANES + round_up(m, SIDE)) * round_up(k, SIDE) for m, k in map(resized, self._products))
        blocks = (count * block_bytes(resized(shape), dtype) for shape, dtype, count in self._blocks[:stop])
        return max(areas, default=0) + sum(blocks)
