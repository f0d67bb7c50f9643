"""Numbers and arrays of a running design. Python's operators on them record MLIR."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from ml_dtypes import bfloat16
from xdsl.dialects import arith, builtin, memref
from xdsl.dialects.builtin import IntegerType, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue

from anytile import CompileError
from anytile.backend.support import user_frame, user_line
from anytile.npu._mlir import standard
from anytile.npu._mlir.syntax import INDEX, element_type, numpy_type
from anytile.npu.iron._arguments import refuse, whole_number
from anytile.npu.iron._recording import emit

_Binary = Callable[[SSAValue, SSAValue], Operation]
_INTEGERS = (int, np.integer, np.bool_)
_NUMBERS = (*_INTEGERS, float, np.floating, bfloat16)
_WRAPPING = ("+", "-", "*", "&", "|", "^", "<<")
"""The operators whose low bits do not depend on the width that they are computed in."""


def is_float(kind: Attribute) -> bool:
    return kind in (builtin.bf16, builtin.f16, builtin.f32, builtin.f64)


def _is_integer(kind: Attribute) -> bool:
    return kind == INDEX or isinstance(kind, IntegerType)


def _check_signless(kind: Attribute) -> None:
    if isinstance(kind, IntegerType) and kind.signedness.data is not builtin.Signedness.SIGNLESS:
        raise TypeError(
            f"MLIR has no arithmetic and no constants of the unsigned type {kind}: "
            f"use np.int{kind.bitwidth}, or a C++ kernel{user_line()}"
        )


_integer = functools.lru_cache(1024)(builtin.IntegerAttr)


def constant(number: Any, kind: Attribute | None = None) -> "Scalar":
    """Without `kind`, a Python integer is 32 bits wide if it fits, and so is a float."""
    if not isinstance(number, _NUMBERS):
        raise TypeError(f"expected a number, not {number!r}{user_line()}")
    if kind is None and isinstance(number, np.generic | bool):
        kind = element_type(type(number))
    elif kind is None and isinstance(number, float):
        kind = builtin.f32
    elif kind is None:
        kind = builtin.i32 if -(1 << 31) <= number < 1 << 31 else builtin.i64
    if is_float(kind):
        floating: Any = kind
        rounded = float(np.array(float(number), numpy_type(kind)))
        return Scalar(emit(arith.ConstantOp(builtin.FloatAttr(rounded, floating))).result)
    _check_signless(kind)
    if not isinstance(kind, IntegerType | builtin.IndexType):
        raise TypeError(f"expected {kind}, not the number {number}{user_line()}")
    bits = kind.bitwidth if isinstance(kind, IntegerType) else 64
    if not isinstance(number, _INTEGERS) or not -(1 << bits - 1) <= int(number) < 1 << bits:
        raise ValueError(f"{number} is not a value of the type {kind}{user_line()}")
    return Scalar(emit(arith.ConstantOp(_integer(int(number), kind))).result)


def operand(value: Any, kind: Attribute | None = None, what: str = "the value") -> SSAValue:
    """A value as MLIR's, of the type `kind`. Numbers take that type, and so do loop indices."""
    if isinstance(value, _NUMBERS):
        return constant(value, kind).value
    if not isinstance(value, Scalar | ArrayLike):
        raise TypeError(f"{what} must be a number or an object of the design, not {value!r}{user_line()}")
    found = value.value
    if kind is None or found.type == kind:
        return found
    if INDEX in (kind, found.type) and _is_integer(kind) and _is_integer(found.type):
        _check_signless(kind if found.type == INDEX else found.type)
        return emit(arith.IndexCastOp(found, kind)).result
    if isinstance(found.type, MemRefType) and isinstance(kind, MemRefType):
        rank = found.type.get_num_dims()
        flat = MemRefType(found.type.element_type, [found.type.element_count()], found.type.layout)
        if rank > 1 and flat == kind:
            axes = builtin.ArrayAttr([builtin.IntegerAttr(axis, 64) for axis in range(rank)])
            properties = {"reassociation": builtin.ArrayAttr([axes])}
            return emit(
                memref.CollapseShapeOp(operands=[found], result_types=[kind], properties=properties)
            ).result
    remedy = "; convert it with aie.dialects.arith" if isinstance(value, Scalar) else ""
    raise TypeError(f"{what} must have the type {kind}, not {found.type}{remedy}{user_line()}")


def alike(left: Any, right: Any) -> tuple[SSAValue, SSAValue]:
    """Two operands of one type: that of the first one that is not a plain number, as in mlir-aie."""
    kind = next((each.type for each in (left, right) if isinstance(each, Scalar)), None)
    if kind == INDEX and isinstance(right, Scalar) and right.type in (builtin.i32, builtin.i64):
        kind = right.type
    first = operand(left, kind, "the left operand")
    _check_signless(first.type)
    return first, operand(right, first.type, "the right operand")


def _mixes_widths(left: Any, right: Any) -> bool:
    kinds = [each.type for each in (left, right) if isinstance(each, Scalar)]
    has_narrow = any(isinstance(kind, IntegerType) and kind.bitwidth < 32 for kind in kinds)
    return (INDEX in kinds and has_narrow) or any(isinstance(each, _MixedWidth) for each in (left, right))


def _check_operands(symbol: str, left: Any, right: Any, first: SSAValue) -> None:
    """Objects to what would not mean the same here, in AMD's IRON and in the other order."""
    if symbol not in _WRAPPING and any(isinstance(each, _MixedWidth) for each in (left, right)):
        raise CompileError(
            f"the result of {symbol} would depend on the order in which a loop index and a narrow integer "
            f"were combined; convert one of them with arith.index_cast first{user_line()}"
        )
    if not isinstance(right, _INTEGERS):
        return
    bits = first.type.bitwidth if isinstance(first.type, IntegerType) else 64
    if symbol in ("<<", ">>") and not 0 <= int(right) < bits:
        raise ValueError(f"{first.type} shifts by 0 to {bits - 1} bits, not {right}{user_line()}")
    is_difference = first.type == INDEX and isinstance(first.owner, arith.SubiOp)
    if symbol in ("<", "<=", ">", ">=") and is_difference and int(right) <= 0:
        warnings.warn(
            "a difference of loop indices may be negative here, but recent versions of AMD's IRON compare it "
            "as unsigned; write i < 1 for i - 1 < 0",
            stacklevel=user_frame()[1],
        )


def wrap(value: SSAValue) -> "Scalar | Array":
    return Array(value) if isinstance(value.type, MemRefType) else Scalar(value)


def _operator(
    symbol: str, integer: _Binary, floating: _Binary | None = None
) -> tuple[Callable[[Any, Any], "Scalar"], Callable[[Any, Any], "Scalar"]]:
    """A method and its reflection."""

    def apply(left: Any, right: Any) -> "Scalar":
        operands = alike(left, right)
        _check_operands(symbol, left, right, operands[0])
        make = floating if is_float(operands[0].type) else integer
        if make is None:
            refuse(f"{symbol} on {operands[0].type}", "it takes integers")
        is_mixed = symbol in _WRAPPING and _mixes_widths(left, right)
        return (_MixedWidth if is_mixed else Scalar)(emit(make(*operands)).results[0])

    return apply, lambda right, left: apply(left, right)


def _comparison(symbol: str, name: str) -> Any:
    """Floats compare as in mlir-aie, where even != is false of a NaN."""
    signed = name if name in ("eq", "ne") else f"s{name}"
    return _operator(
        symbol, lambda a, b: arith.CmpiOp(a, b, signed), lambda a, b: arith.CmpfOp(a, b, f"o{name}")
    )[0]


def _missing(what: str, remedy: str) -> Any:
    def method(*operands: object) -> NoReturn:
        raise TypeError(f"{what} cannot take a value that the design computes; {remedy}{user_line()}")

    return method


class Scalar:
    """A number that is known only when the design runs."""

    __array_ufunc__ = None  # NumPy's scalars then leave their operators to ours

    def __init__(self, value: SSAValue) -> None:
        self.value = value

    @property
    def type(self) -> Attribute:
        return self.value.type

    dtype = type

    @property
    def result(self) -> Self:
        """Lets it stand for the operation that made it."""
        return self

    __add__, __radd__ = _operator("+", arith.AddiOp, arith.AddfOp)
    __sub__, __rsub__ = _operator("-", arith.SubiOp, arith.SubfOp)
    __mul__, __rmul__ = _operator("*", arith.MuliOp, arith.MulfOp)
    __truediv__, __rtruediv__ = _operator("/", arith.DivSIOp, arith.DivfOp)
    __floordiv__, __rfloordiv__ = _operator("//", arith.FloorDivSIOp)
    __mod__, __rmod__ = _operator("%", arith.RemSIOp)
    __and__, __rand__ = _operator("&", arith.AndIOp)
    __or__, __ror__ = _operator("|", arith.OrIOp)
    __xor__, __rxor__ = _operator("^", arith.XOrIOp)
    __lshift__, __rlshift__ = _operator("<<", arith.ShLIOp)
    __rshift__, __rrshift__ = _operator(">>", arith.ShRSIOp)
    __eq__, __ne__ = _comparison("==", "eq"), _comparison("!=", "ne")
    __lt__, __le__ = _comparison("<", "lt"), _comparison("<=", "le")
    __gt__, __ge__ = _comparison(">", "gt"), _comparison(">=", "ge")

    def __neg__(self) -> "Scalar":
        return Scalar(emit(arith.NegfOp(self.value)).result) if is_float(self.type) else self.__rsub__(0)

    def __invert__(self) -> "Scalar":
        return self.__xor__(-1)

    __abs__ = _missing("abs", "use arith.select or arith.maxsi")
    __pow__ = __rpow__ = _missing("**", "multiply, or call a C++ kernel")
    __divmod__ = __rdivmod__ = _missing("divmod", "use // and %")
    __round__ = __trunc__ = __floor__ = __ceil__ = _missing("rounding", "use arith.fptosi")
    __int__ = __float__ = _missing("int or float", "convert it with aie.dialects.arith")
    __hash__ = _missing("a lookup in a set or dict", "compare with ==, and combine with |")

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "Python's if, while, and, or, min and max cannot see a value that the design computes; "
            f"use `with if_(...)`, & and |, or arith.select{user_line()}"
        )

    def __index__(self) -> NoReturn:
        raise TypeError(
            "a value that the design computes cannot index a Python list or bound Python's range; "
            f"loop with range to unroll, or with range_ to take such a bound{user_line()}"
        )

    def __repr__(self) -> str:
        return f"<a value of the type {self.type}>"


class _MixedWidth(Scalar):
    """Made of a loop index and an 8- or 16-bit integer. Only its low bits are the same in either order."""


class Handle(Scalar):
    """A lock or a transfer, which Python may compare and look up as it does any object."""

    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__

    @property
    def op(self) -> Self:
        """The functions of `aie.dialects` take the handle itself."""
        return self


class ArrayLike:
    """Elements in a tile's memory."""

    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, (*_NUMBERS, Scalar, np.ndarray, list, tuple)):
            raise TypeError(f"{self!r} cannot be compared as a whole; compare its elements{user_line()}")
        return self is other

    @property
    def value(self) -> SSAValue:
        raise NotImplementedError

    @property
    def type(self) -> MemRefType:
        kind = self.value.type
        assert isinstance(kind, MemRefType)
        return kind

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.type.get_shape())

    @property
    def op(self) -> Self:
        """For the functions of `aie.dialects`, which take the array itself."""
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def _position(self, index: Any, axis: int) -> int | SSAValue:
        if isinstance(index, Scalar):
            return operand(index, INDEX, "an index")
        number, size = whole_number(index, "an index", least=None), self.shape[axis]
        if not -size <= number < size:
            raise IndexError(
                f"index {number} is outside axis {axis} of an object of {self.shape}{user_line()}"
            )
        if number < 0:
            warnings.warn(
                f"index {number} counts from the end here, but AMD's IRON would reach before the object; "
                f"write {number + size}",
                stacklevel=user_frame()[1],
            )
        return number % size

    def _select(self, key: Any) -> "list[SSAValue] | Array":
        """The indices of one element, or a view of several."""
        parts = list(key) if isinstance(key, tuple | list) else [key]
        gaps = [axis for axis, part in enumerate(parts) if part is ...]
        if len(gaps) > 1:
            raise IndexError(f"an index has at most one ellipsis{user_line()}")
        if (given := len(parts) - len(gaps)) > len(self.shape):
            raise IndexError(f"an object of {self.shape} cannot take {given} indices{user_line()}")
        gap = gaps[0] if gaps else given
        parts[gap : gap + 1] = [slice(None)] * (len(self.shape) - given)
        if any(isinstance(part, slice) for part in parts):
            return self._view(parts)
        positions = [self._position(part, axis) for axis, part in enumerate(parts)]
        return [constant(each, INDEX).value if isinstance(each, int) else each for each in positions]

    def _view(self, parts: Sequence[Any]) -> "Array":
        spans = {
            axis: range(self.shape[axis])[part] for axis, part in enumerate(parts) if isinstance(part, slice)
        }
        if any(not span or span.step < 1 for span in spans.values()):
            raise ValueError(f"a slice of an object must run forwards over some elements{user_line()}")
        offsets = [
            spans[axis].start if axis in spans else self._position(part, axis)
            for axis, part in enumerate(parts)
        ]
        whole = [spans.get(axis, range(1)) for axis in range(len(parts))]
        window = offsets, [len(span) for span in whole], [span.step for span in whole]
        layout = memref.SubviewOp.infer_result_type(self.type, *window).layout
        assert isinstance(layout, builtin.StridedLayoutAttr)
        kept = builtin.StridedLayoutAttr([layout.get_strides()[axis] for axis in spans], layout.offset)
        kind = MemRefType(self.type.element_type, [len(span) for span in spans.values()], kept)
        return Array(emit(memref.SubviewOp.get(self.value, *window, kind)).result)

    def __getitem__(self, key: Any) -> Any:
        chosen = self._select(key)
        return (
            chosen if isinstance(chosen, Array) else Scalar(emit(memref.LoadOp.get(self.value, chosen)).res)
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        chosen = self._select(key)
        if isinstance(chosen, Array):
            copy(value, chosen)
        else:
            stored = operand(value, self.type.element_type, "an element of this object")
            emit(memref.StoreOp.get(stored, self.value, chosen))


class Array(ArrayLike):
    """An acquired object, a view of one, or an argument of a function or a sequence."""

    def __init__(self, value: SSAValue) -> None:
        self._value = value

    @property
    def value(self) -> SSAValue:
        return self._value

    @property
    def dtype(self) -> Any:
        return np.dtype(numpy_type(self.type.element_type)).type

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __repr__(self) -> str:
        return f"<an object of the type {self.type}>"


def copy(source: Any, target: ArrayLike) -> None:
    wanted = target.shape, target.type.element_type
    if not isinstance(source, ArrayLike) or (source.shape, source.type.element_type) != wanted:
        raise TypeError(
            f"only an object of the same shape and type fits {target!r}, not {source!r}{user_line()}"
        )
    emit(standard.CopyOp(source.value, target.value))
