"""Types, attributes and pieces of syntax that the operations of both dialects share."""

import abc
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias, TypeVar

import numpy as np
from ml_dtypes import bfloat16
from numpy.typing import DTypeLike, NDArray
from xdsl.dialects import builtin
from xdsl.dialects.builtin import IntAttr, MemRefType, StringAttr
from xdsl.ir import (
    Attribute,
    Block,
    Data,
    OpaqueSyntaxAttribute,
    Operation,
    ParametrizedAttribute,
    Region,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

T = TypeVar("T")
Pairs: TypeAlias = tuple[tuple[int, int], ...]
"""(size, stride) or (before, after) for each dimension, outermost first."""
Mixed: TypeAlias = int | SSAValue
"""A number that is either written in the text or computed when the sequence runs."""

INDEX = builtin.IndexType()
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
class BlockFloatType(ParametrizedAttribute, TypeAttribute):
    """One block of values that share an exponent. NumPy sees only its bytes."""

    name = "aiex.bfp"
    block_type: StringAttr


class Packet(NamedTuple):
    """What a DMA puts in a packet's header."""

    pkt_type: int
    pkt_id: int


class Iteration(NamedTuple):
    """Each run of a descriptor begins `stride` elements further on, and wraps after `size` runs."""

    size: int
    stride: int
    current: int


class Record(Data[T]):
    """An attribute that is spelled the same with its name and, in an operation's own syntax, without."""

    @classmethod
    @abc.abstractmethod
    def spell(cls, value: T) -> str: ...

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.spell(self.data))


class _PairsAttr(Record[Pairs], OpaqueSyntaxAttribute):
    FIELDS: ClassVar[tuple[str, str]]

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Pairs:
        pairs = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: _parse_struct(parser, cls.FIELDS)
        )
        return tuple((first, second) for first, second in pairs)

    @classmethod
    def spell(cls, value: Pairs) -> str:
        return format_pairs(value, *cls.FIELDS)


_BLOCKS: dict[Attribute, np.dtype[Any]] = {
    BlockFloatType(StringAttr(f"v{size}bfp16ebs{size}")): np.dtype(f"V{1 + size}") for size in (8, 16)
}


@irdl_attr_definition
class DimensionsAttr(_PairsAttr):
    name = "aie.bd_dim_layout_array"
    FIELDS: ClassVar[tuple[str, str]] = "size", "stride"


@irdl_attr_definition
class PaddingAttr(_PairsAttr):
    name = "aie.bd_pad_layout_array"
    FIELDS: ClassVar[tuple[str, str]] = "const_pad_before", "const_pad_after"


@irdl_attr_definition
class LayoutsAttr(Record[tuple[Pairs, ...]], OpaqueSyntaxAttribute):
    name = "aie.bd_dim_layout_array_array"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Pairs, ...]:
        layout = functools.partial(DimensionsAttr.parse_parameter, parser)
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.SQUARE, layout))

    @classmethod
    def spell(cls, value: tuple[Pairs, ...]) -> str:
        return f"[{', '.join(map(format_pairs, value))}]"


@irdl_attr_definition
class PacketAttr(Record[Packet]):
    name = "aie.packet_info"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Packet:
        return Packet(*_parse_struct(parser, Packet._fields))

    @classmethod
    def spell(cls, value: Packet) -> str:
        return _format_struct(Packet._fields, value)


@irdl_attr_definition
class IterationAttr(Record[Iteration]):
    name = "aie.bd_iteration"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Iteration:
        return Iteration(*_parse_struct(parser, Iteration._fields))

    @classmethod
    def spell(cls, value: Iteration) -> str:
        return _format_struct(Iteration._fields, value)


def element_type(dtype: DTypeLike) -> Attribute:
    """The MLIR type that IRON gives a NumPy type: signless `i8` for int8, and `ui8` for uint8."""
    dtype = np.dtype(dtype)
    for attribute, known in (_FLOATS | _BLOCKS).items():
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
    return _FLOATS.get(attribute, _BLOCKS.get(attribute))


def memref_type(shape: Iterable[int], dtype: DTypeLike) -> MemRefType:
    return _memref_type(tuple(map(int, shape)), np.dtype(dtype))


@functools.lru_cache(1024)
def _memref_type(shape: tuple[int, ...], dtype: np.dtype[Any]) -> MemRefType:
    """xDSL checks an attribute as it makes it, which is slow, and a design repeats a few."""
    return MemRefType(element_type(dtype), shape)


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


@functools.lru_cache(4096)
def _location(file: str, line: int) -> builtin.FileLineColLoc:
    return builtin.FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(0))


def set_site(op: Operation, file: str, line: int) -> None:
    op.location = _location(file, line)


def site_of(op: Operation) -> Site | None:
    """Where an operation, or else the nearest one around it, was written."""
    around: Operation | None = op
    while around is not None:
        if isinstance(location := around.location, builtin.FileLineColLoc):
            return Site(location.filename.data, location.line.data)
        around = around.parent_op()
    return None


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
    """Parse a value whose type is not written. One that is defined later must be an index, as a tile is."""
    operand = parser.parse_unresolved_operand()
    values = parser.ssa_values.get(operand.operand_name, ())
    return values[operand.index] if operand.index < len(values) else parser.resolve_operand(operand, INDEX)


def parse_body(parser: Parser) -> Region:
    region = parser.parse_region()
    return region if region.blocks else Region(Block())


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


def _parse_struct(parser: AttrParser, names: Sequence[str]) -> list[int]:
    """Parse `<name = number, ...>`, in any order."""

    def field() -> tuple[str, int]:
        name = parser.parse_keyword_in(names)
        expect(parser, "=")
        return name, parser.parse_integer()

    given = dict(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, field))
    if len(given) != len(names):
        parser.raise_error(f"expected each of {', '.join(names)}")
    return [given[name] for name in names]


def _format_struct(names: Sequence[str], values: Sequence[int]) -> str:
    return f"<{', '.join(f'{name} = {value}' for name, value in zip(names, values, strict=True))}>"


def format_pairs(pairs: Pairs, first: str = "size", second: str = "stride") -> str:
    return f"[{', '.join(_format_struct((first, second), pair) for pair in pairs)}]"
