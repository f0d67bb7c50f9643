"""The tile layout: the last two axes cut into tiles, each stored as faces of up to 16x16."""

import math
from typing import NamedTuple

import numpy as np

from anytile.backend.dtypes import Array, DType
from anytile.tenstorrent._native import convert_block_floats
from anytile.tenstorrent._program import FACE_SIDE, WHOLE_TILE, BlockFloat, TileShape, tile_bytes


def round_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit


class Tiling(NamedTuple):
    tile: TileShape = WHOLE_TILE
    block_float: BlockFloat | None = None

    def padded_shape(self, shape: tuple[int, ...]) -> tuple[int, int, int]:
        """As a stack of matrices in whole tiles. A vector is one row."""
        *stack, rows, columns = (1, 1, *shape)
        return math.prod(stack), round_up(rows, self.tile[0]), round_up(columns, self.tile[1])

    def tile_bytes(self, dtype: DType) -> int:
        return tile_bytes(self.block_float or dtype, self.tile)

    def count(self, shape: tuple[int, ...]) -> int:
        return math.prod(self.padded_shape(shape)) // math.prod(self.tile)

    def tilize(self, array: Array, out: Array) -> None:
        """Write `array`, padded with zeros, into the contiguous bytes of `out`."""
        if self.block_float:
            words = np.empty(self.padded_shape(array.shape), np.float32)
            Tiling(self.tile).tilize(array.astype(np.float32), words)
            return self._convert(words, out, encodes=True)
        matrices = _as_matrices(array)
        shape = self.padded_shape(array.shape)
        if matrices.shape != shape or not matrices.flags.c_contiguous:
            padded = np.zeros(shape, array.dtype)
            padded[:, : matrices.shape[1], : matrices.shape[2]] = matrices
            matrices = padded
        faces = self._faces(matrices)
        out.reshape(-1).view(np.uint8).view(faces.dtype).reshape(faces.shape)[...] = faces
        return None

    def untilize(self, tiles: Array, shape: tuple[int, ...], dtype: DType) -> Array:
        """The array that the contiguous bytes of `tiles` hold."""
        padded = np.empty(self.padded_shape(shape), np.float32 if self.block_float else dtype)
        if self.block_float:
            self._convert(padded, tiles, encodes=False)
            return Tiling(self.tile).untilize(padded, shape, padded.dtype).astype(dtype, copy=False)
        faces = self._faces(padded)
        faces[...] = tiles.reshape(-1).view(np.uint8).view(faces.dtype).reshape(faces.shape)
        *_, rows, columns = (1, 1, *shape)
        return np.ascontiguousarray(padded[:, :rows, :columns]).reshape(shape)

    def _convert(self, words: Array, tiles: Array, *, encodes: bool) -> None:
        assert self.block_float
        count = words.size // math.prod(self.tile)
        convert_block_floats(
            encodes, words.ctypes.data, tiles.ctypes.data, count, self.block_float.code, *self.tile
        )

    def _faces(self, matrices: Array) -> Array:
        """A view in the order of the layout. An item is a whole row of a face, which NumPy moves quickly."""
        count, rows, columns = matrices.shape
        height, width = self.tile
        face_rows = min(height, FACE_SIDE)
        items = matrices.reshape(-1).view(np.uint8).view(f"V{FACE_SIDE * matrices.itemsize}")
        split = items.reshape(
            count * rows // height, height // face_rows, face_rows, columns // width, width // FACE_SIDE
        )
        return split.transpose(0, 3, 1, 4, 2)


def _as_matrices(array: Array) -> Array:
    *stack, rows, columns = (1, 1, *array.shape)
    return array.reshape(math.prod(stack), rows, columns)
