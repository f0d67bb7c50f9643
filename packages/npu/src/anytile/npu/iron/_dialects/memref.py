"""The `memref` dialect."""

from collections.abc import Sequence
from typing import Any

from xdsl.dialects import builtin, memref
from xdsl.dialects.builtin import MemRefType

from anytile.backend.support import user_line
from anytile.npu._mlir.syntax import INDEX
from anytile.npu.iron._recording import emit
from anytile.npu.iron._values import Array, ArrayLike, copy, operand
from anytile.npu.iron.dtype import memref_of, mlir_type

__all__ = ["copy", "load", "store", "view"]


def load(mem: ArrayLike, indices: Sequence[Any]) -> Any:
    return mem[tuple(indices)]


def store(value: Any, mem: ArrayLike, indices: Sequence[Any]) -> None:
    mem[tuple(indices)] = value


def global_(sym_name: str, type: Any, sym_visibility: str | None = None) -> None:
    """Until 2025 a shim's channel had to be declared so. Its allocation is enough now."""


def view(source: Any, shape: Any, dtype: Any = None, shift: Any = 0) -> Array:
    """Bytes as an array: `view(bytes, shape, dtype, shift)`, or `view(type, bytes, shift, [])`."""
    if isinstance(source, ArrayLike):
        kind = MemRefType(source.type.element_type if dtype is None else mlir_type(dtype), list(shape))
    else:
        kind, source, shift = memref_of(source), shape, dtype
    if source.type.element_type != builtin.i8 or len(source.shape) != 1:
        raise TypeError(f"memref.view takes a flat array of int8, not {source!r}{user_line()}")
    return Array(emit(memref.ViewOp(source.value, operand(shift, INDEX, "the shift"), [], kind)).result)


LoadOp, StoreOp, CopyOp, ViewOp = load, store, copy, view
