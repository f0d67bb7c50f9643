"""How IRON spells types: `np.ndarray[shape, np.dtype[T]]`, NumPy's scalar types, and short names."""

from typing import Any, get_args, get_origin

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from anytile.backend.support import user_line
from anytile.npu._mlir import syntax
from anytile.npu.iron._arguments import whole_number

__all__ = ["dtype_to_str", "str_to_dtype"]

_NAMED: dict[str, type[Any]] = {
    "bf16": bfloat16,
    "f32": np.float32,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
}


class v8bfp16ebs8(np.generic):
    """An element type: eight values that share an exponent, in 9 bytes."""

    STORED = "V9"


class v16bfp16ebs16(np.generic):
    STORED = "V17"


def _element(spelled: Any) -> Any:
    return getattr(spelled, "STORED", spelled)


def str_to_dtype(dtype_str: str) -> type[Any]:
    if dtype_str not in _NAMED:
        raise ValueError(f"str_to_dtype: the types are {', '.join(_NAMED)}, not {dtype_str!r}")
    return _NAMED[dtype_str]


def dtype_to_str(dtype: DTypeLike) -> str:
    for name, known in _NAMED.items():
        if np.dtype(dtype) == known:
            return name
    raise ValueError(f"dtype_to_str: only {', '.join(_NAMED)} have a short name, not {np.dtype(dtype)}")


def array_of(shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    """The type `np.ndarray[shape, np.dtype[dtype]]`."""
    array: Any = np.ndarray
    element: Any = np.dtype
    return array[shape, element[np.dtype(dtype).type]]


def is_array_type(spelled: object) -> bool:
    return get_origin(spelled) is np.ndarray or isinstance(spelled, MemRefType)


def memref_of(spelled: Any) -> MemRefType:
    if isinstance(spelled, MemRefType):
        return spelled
    match get_args(spelled):
        case (tuple() | list() as shape, element) if is_array_type(spelled):
            sizes = [whole_number(size, "each size of an array type") for size in shape]
            return syntax.memref_type(sizes, _element((*get_args(element), element)[0]))
    raise TypeError(f"an array type is np.ndarray[(n, ...), np.dtype[T]], not {spelled!r}{user_line()}")


def mlir_type(spelled: Any) -> Attribute:
    """The MLIR type of an array type, of a scalar type, or of a function such as `T.i32`."""
    if isinstance(spelled, Attribute):
        return spelled
    if get_origin(spelled) is np.dtype:
        spelled = get_args(spelled)[0]
    if isinstance(spelled, np.dtype) or (isinstance(spelled, type) and issubclass(spelled, np.generic)):
        return syntax.element_type(_element(spelled))
    if callable(spelled) and get_origin(spelled) is None and not isinstance(spelled, type):
        return mlir_type(spelled())
    if not is_array_type(spelled):
        raise TypeError(f"a type is an array type or one such as np.int32, not {spelled!r}{user_line()}")
    return memref_of(spelled)


def shape_of(spelled: Any) -> tuple[int, ...]:
    return tuple(memref_of(spelled).get_shape())


def dtype_of(spelled: Any) -> Any:
    """NumPy's scalar type for the elements of an array type."""
    dtype = np.dtype(syntax.numpy_type(memref_of(spelled).element_type))
    return dtype if dtype.type is np.void else dtype.type
