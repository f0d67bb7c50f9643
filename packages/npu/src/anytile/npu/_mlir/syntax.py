"""Types, attributes and pieces of syntax that the operations of both dialects share."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike, NDArray
from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, IntAttr, IntegerAttr, MemRefType, StringAttr, SymbolRefAttr
from xdsl.ir import (
    Attribute,
    Data,
    OpaqueSyntaxAttribute,
    Operation,
    ParametrizedAttribute,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import IRDLOperation, irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

Pairs: TypeAlias = tuple[tuple[int, int], ...]
"""(size, stride) or (before, after) for each dimension, outermost first."""
Mixed: TypeAlias = int | SSAValue
"""A number that is either written in the text or computed when the sequence runs."""

INDEX = builtin.IndexType()
_DYNAMIC = -(1 << 63)
_FLOATS: dict[Attribute, np.dtype[Any]] = {
    builtin.bf16: np.dtype(bfloat16),
    builtin.f16: np.dtype(np.float16),
    builtin.f32: np.dtype(np.float32),
    builtin.f64: np.dtype(np.float64),
}


@irdl_attr_definition
class FifoType(ParametrizedAttribute, TypeAttribute):
    name = "aie.objectfifo"
    object_type: MemRefType


@irdl_attr_definition
class SubviewType(ParametrizedAttribute, TypeAttribute):
    name = "aie.objectfifosubview"
    object_type: MemRefType


@irdl_attr_definition
class PaddingAttr(Data[Pairs], OpaqueSyntaxAttribute):
    name = "aie.bd_pad_layout_array"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Pairs:
        return parse_pairs(parser, "const_pad_before", "const_pad_after")

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(format_pairs(self.data, "const_pad_before", "const_pad_after"))


def element_type(dtype: DTypeLike) -> Attribute:
    """The MLIR type that IRON gives a NumPy type: signless `i8` for int8, and `ui8` for uint8."""
    dtype = np.dtype(dtype)
    for attribute, known in _FLOATS.items():
        if known == dtype:
            return attribute
    if dtype.kind == "b":
        return builtin.i1
    if dtype.kind not in "iu":
        raise TypeError(f"an AIE design holds integers, bfloat16 and floats, not {dtype}")
    signedness = builtin.Signedness.UNSIGNED if dtype.kind == "u" else builtin.Signedness.SIGNLESS
    return builtin.IntegerType(8 * dtype.itemsize, signedness)


def numpy_type(attribute: Attribute) -> np.dtype[Any] | None:
    """How an element is stored, or None if NumPy has no such type. An index has the core's 32 bits."""
    if attribute == INDEX:
        return np.dtype(np.int32)
    if attribute == builtin.i1:
        return np.dtype(np.bool_)
    if isinstance(attribute, builtin.IntegerType) and attribute.bitwidth in (8, 16, 32, 64):
        unsigned = attribute.signedness.data is builtin.Signedness.UNSIGNED
        return np.dtype(f"{'u' if unsigned else 'i'}{attribute.bitwidth // 8}")
    return _FLOATS.get(attribute)


def memref_type(shape: Iterable[int], dtype: DTypeLike) -> MemRefType:
    return MemRefType(element_type(dtype), [int(size) for size in shape])


def dense(array: NDArray[Any], memref: MemRefType) -> builtin.DenseIntOrFPElementsAttr:
    """The initial value of an object of this type."""
    data = np.asarray(array).astype(numpy_type(memref.element_type)).reshape(memref.get_shape())
    tensor: Any = builtin.TensorType(memref.element_type, memref.get_shape())
    return builtin.DenseIntOrFPElementsAttr(tensor, builtin.BytesAttr(data.tobytes()))


def parse_dense(parser: Parser, memref: MemRefType) -> builtin.DenseIntOrFPElementsAttr:
    """Parse `dense<...>` whose type is implied."""
    parser.parse_keyword("dense")
    tensor: Any = builtin.TensorType(memref.element_type, memref.get_shape())
    return parser.parse_dense_int_or_fp_elements_attr(tensor)


@dataclass(frozen=True)
class Site:
    """A line of the user's source: Python for a design built with IRON, otherwise MLIR."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def set_site(op: Operation, file: str, line: int) -> None:
    op.location = builtin.FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(0))


def site_of(op: Operation) -> Site | None:
    """Where an operation, or else the nearest one around it, was written."""
    around: Operation | None = op
    while around is not None:
        if isinstance(location := around.location, builtin.FileLineColLoc):
            return Site(location.filename.data, location.line.data)
        around = around.parent_op()
    return None


@functools.lru_cache(4096)
def _i64(number: int) -> Attribute:
    return IntegerAttr(number, 64)


def attribute_of(value: object) -> Attribute:
    match value:
        case Attribute():
            return value
        case bool():
            return builtin.BoolAttr.from_bool(value)
        case int() | np.integer():
            return _i64(int(value))
        case str():
            return StringAttr(value)
        case list() | tuple():
            return ArrayAttr([attribute_of(item) for item in value])
    raise TypeError(f"{value!r} cannot be an MLIR attribute")


def value_of(attribute: Attribute) -> Any:
    match attribute:
        case IntegerAttr():
            return attribute.value.data
        case StringAttr() | PaddingAttr():
            return attribute.data
        case SymbolRefAttr():
            return attribute.root_reference.data
        case ArrayAttr():
            return tuple(value_of(item) for item in attribute.data)
        case builtin.UnitAttr():
            return True
    return attribute


def i32(value: int | None) -> Attribute | None:
    return None if value is None else IntegerAttr(int(value), 32)


class AieOp(IRDLOperation):
    """An operation whose attributes are read as Python values.

    Those that its own syntax spells have names that start with `_`, but for a symbol's name. The rest are
    printed in the attribute dictionary.
    """

    def set(self, **values: object) -> Self:
        """Set the attributes that are not None."""
        self.attributes |= {key: attribute_of(value) for key, value in values.items() if value is not None}
        return self

    def get(self, key: str, default: Any = None) -> Any:
        return value_of(self.attributes[key]) if key in self.attributes else default

    def parse_dictionary(self, parser: Parser) -> Self:
        self.attributes |= parser.parse_optional_attr_dict()
        return self

    def print_dictionary(self, printer: Printer, *spelled: str) -> None:
        shown = {key: value for key, value in self.attributes.items() if key[0] != "_" and key not in spelled}
        printer.print_op_attributes(dict(sorted(shown.items())))


class MixedOp(AieOp):
    """An operation with a list of numbers, of which the computed ones are its last operands."""

    @staticmethod
    def computed(numbers: Sequence[Mixed]) -> list[SSAValue]:
        return [number for number in numbers if isinstance(number, SSAValue)]

    def set_numbers(self, numbers: Sequence[Mixed]) -> Self:
        return self.set(_numbers=[_DYNAMIC if isinstance(n, SSAValue) else int(n) for n in numbers])

    @property
    def numbers(self) -> list[Mixed]:
        written = self.get("_numbers")
        computed = iter(self.operands[len(self.operands) - written.count(_DYNAMIC) :])
        return [next(computed) if number == _DYNAMIC else number for number in written]


@dataclass(frozen=True)
class Symbol:
    """A name that `write` prints as `@name`."""

    name: str


def write(printer: Printer, *parts: object) -> None:
    """Print text, numbers, values, attributes and symbols; a list gets commas and square brackets."""
    for part in parts:
        match part:
            case SSAValue():
                printer.print_ssa_value(part)
            case Attribute():
                printer.print_attribute(part)
            case Symbol():
                printer.print_symbol_name(part.name)
            case list() | tuple():
                with printer.in_square_brackets():
                    printer.print_list(part, lambda item: write(printer, item))
            case _:
                printer.print_string(str(part))


def expect(parser: AttrParser, *tokens: str) -> None:
    for token in tokens:
        parser.parse_characters(token)


def parse_value(parser: Parser) -> SSAValue:
    """Parse a value that is already defined, whatever its type."""
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined", operand.span)
    return values[operand.index]


def parse_mixed(parser: Parser) -> Mixed:
    number = parser.parse_optional_integer(allow_boolean=False)
    if number is None:
        return parse_value(parser)
    if parser.parse_optional_punctuation(":"):
        parser.parse_type()
    return number


def parse_mixed_list(parser: Parser) -> list[Mixed]:
    return parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: parse_mixed(parser))


def parse_memref(parser: Parser) -> MemRefType:
    position = parser.pos
    memref = parser.parse_type()
    if not isinstance(memref, MemRefType):
        parser.raise_error(f"expected a memref type, not {memref}", position)
    return memref


def parse_pairs(parser: AttrParser, first: str = "size", second: str = "stride") -> Pairs:
    def pair() -> tuple[int, int]:
        expect(parser, "<", first, "=")
        one = parser.parse_integer()
        expect(parser, ",", second, "=")
        other = parser.parse_integer()
        expect(parser, ">")
        return one, other

    return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, pair))


def format_pairs(pairs: Pairs, first: str = "size", second: str = "stride") -> str:
    return "[" + ", ".join(f"<{first} = {one}, {second} = {other}>" for one, other in pairs) + "]"
