"""The tile layout: the last two axes cut into 32x32 tiles, each stored as four 16x16 faces."""

import math

import numpy as np

from anytile.backend.dtypes import Array
from anytile.tenstorrent._program import TILE_SIDE

_FACE_SIDE = TILE_SIDE // 2


def padded_shape(shape: tuple[int, ...]) -> tuple[int, int, int]:
    """As a stack of matrices in whole tiles. A vector is one row."""
    *stack, rows, columns = (1, 1, *shape)
    return math.prod(stack), round_up(rows, TILE_SIDE), round_up(columns, TILE_SIDE)


def round_up(amount: int, unit: int) -> int:
    return -(-amount // unit) * unit


def tilize(array: Array, out: Array) -> None:
    """Write `array`, padded with zeros, into the contiguous memory of `out`."""
    matrices = _as_matrices(array)
    shape = padded_shape(array.shape)
    if matrices.shape != shape or not matrices.flags.c_contiguous:
        padded = np.zeros(shape, array.dtype)
        padded[:, : matrices.shape[1], : matrices.shape[2]] = matrices
        matrices = padded
    faces = _faces(matrices)
    out.reshape(-1).view(np.uint8).view(faces.dtype).reshape(faces.shape)[...] = faces


def untilize(tiles: Array, shape: tuple[int, ...], out: Array) -> None:
    """Write the array of `shape` that the contiguous memory of `tiles` holds into `out`."""
    matrices = _as_matrices(out)
    direct = matrices.shape == padded_shape(shape) and out.flags.c_contiguous
    padded = matrices if direct else np.empty(padded_shape(shape), out.dtype)
    faces = _faces(padded)
    faces[...] = tiles.reshape(-1).view(np.uint8).view(faces.dtype).reshape(faces.shape)
    if not direct:
        out[...] = padded[:, : matrices.shape[1], : matrices.shape[2]].reshape(out.shape)


def _as_matrices(array: Array) -> Array:
    *stack, rows, columns = (1, 1, *array.shape)
    return array.reshape(math.prod(stack), rows, columns)


def _faces(matrices: Array) -> Array:
    """A view in the order of the tile layout. An item is a whole row of a face, which NumPy moves quickly."""
    count, rows, columns = matrices.shape
    items = matrices.reshape(-1).view(np.uint8).view(f"V{_FACE_SIDE * matrices.itemsize}")
    split = items.reshape(count * rows // TILE_SIDE, 2, _FACE_SIDE, columns // TILE_SIDE, 2)
    return split.transpose(0, 3, 1, 4, 2)
