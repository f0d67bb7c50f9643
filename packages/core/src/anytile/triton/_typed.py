"""A value of the kernel with its element type."""

from typing import Any, NamedTuple

import numpy as np

from anytile._dtypes import BOOL, INT64, Array, DType, Shape, computed_type, is_float
from anytile.triton._arithmetic import rounded
from anytile.triton._values import Known, Mask, Pieces


class Typed(NamedTuple):
    value: Any
    dtype: DType
    """For a pointer, of what it points at."""

    @property
    def is_known(self) -> bool:
        return isinstance(self.value, Known) or (isinstance(self.value, Mask) and not self.value.data)

    @property
    def array(self) -> Array:
        """Of one that is known."""
        return np.asarray(self.value.whole).astype(computed_type(self.dtype))


def known(x: Any, shape: Shape, dtype: DType, is_literal: bool = False) -> Typed:
    if dtype == BOOL:
        return Typed(Mask(shape, (Known(shape, (np.asarray(-np.asarray(x, INT64)),)),)), dtype)
    held = rounded(x, dtype) if is_float(dtype) else np.asarray(x).astype(dtype).astype(INT64)
    return Typed(Known(shape, (held,), is_literal), dtype)


def computed(pieces: Pieces, dtype: DType) -> Typed:
    return Typed(Mask(pieces.shape, (), pieces) if dtype == BOOL else pieces, dtype)
