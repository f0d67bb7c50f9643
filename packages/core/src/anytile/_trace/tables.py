"""Makes a NumPy array that a function uses into nodes, with as few bytes as hold it."""

from collections.abc import Callable
from typing import NoReturn

import numpy as np

from anytile._dtypes import ARRAY_TYPES, FLOAT32, INT64, Array, DType, computed_type, is_float
from anytile._ir.function import Operation, Table, along
from anytile._ir.function_builder import FunctionBuilder
from anytile._ir.primitives import cast


def add_table(builder: FunctionBuilder, array: Array, refuse: Callable[[str], NoReturn]) -> tuple[int, DType]:
    """Its position, and the type that it has in the function."""
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype not in ARRAY_TYPES:
        if dtype.kind not in "fu" or (dtype.kind == "u" and array.max(initial=0) >= 2**63):
            refuse(f"an array of {dtype}; use one of {', '.join(map(str, ARRAY_TYPES))}")
        dtype = FLOAT32 if is_float(dtype) else INT64
    if not array.size:
        return builder.constant(0, computed_type(dtype), array.shape), dtype

    # It is held in the order that it lies in, so that `w` and `w.T` are one table.
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides)].transpose(order)
    held = (
        np.ascontiguousarray(distinct)
        if array.dtype == dtype
        else np.ascontiguousarray(cast(distinct, dtype))
    )
    bits = held.reshape(-1).view(f"u{dtype.itemsize}")
    if bits[0] == bits[-1] and (bits == bits[0]).all():
        return builder.constant(held.flat[0], computed_type(dtype), array.shape), dtype
    if dtype.kind == "i":  # the narrow type also tells a device without integers how large they are
        largest = max(int(held.max()), -1 - int(held.min()))
        held = held.astype(np.min_scalar_type(-1 - largest))
    table = builder.add(Operation.TABLE, [], held.dtype, held.shape, Table.of(held))
    coordinates = tuple(along(axis if array.strides[axis] else None, array.ndim) for axis in order)
    return builder.cast(builder.view(table, array.shape, coordinates), computed_type(dtype)), dtype
