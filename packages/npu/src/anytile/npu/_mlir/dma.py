"""The operations of the `aie` dialect that program DMAs and streams by hand."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias, get_args

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    operand_def,
    region_def,
    result_def,
    successor_def,
    traits_def,
    var_operand_def,
    var_region_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator
from xdsl.utils.exceptions import VerifyException

from anytile.npu._mlir import syntax
from anytile.npu._mlir.operation import AieOp, operation
from anytile.npu._mlir.properties import (
    BOOL,
    I8,
    I32,
    I32_ARRAY,
    I64,
    I64_ARRAY,
    NAME,
    REFERENCE,
    TEXT,
    Kind,
    choice,
    data,
    defaulted,
    optional,
    required,
)
from anytile.npu._mlir.syntax import INDEX, Mixed, expect, write

Direction: TypeAlias = Literal["S2MM", "MM2S"]
"""Stream to memory, or memory to stream."""

BUNDLES = ("Core", "DMA", "FIFO", "South", "West", "North", "East", "PLIO", "NOC", "Trace", "TileControl")
DIRECTION: Kind[Direction] = choice(*get_args(Direction))
PACKET = data(syntax.PacketAttr)
_BUNDLE = choice(*BUNDLES)


@operation
class FlowOp(AieOp):
    """A circuit between two ports. Flows from one port are a broadcast."""

    name = "aie.flow"
    source = operand_def(INDEX)
    dest = operand_def(INDEX)
    source_bundle = required(_BUNDLE)
    source_channel = required(I32)
    dest_bundle = required(_BUNDLE)
    dest_channel = required(I32)
    SYNTAX: ClassVar[str] = (
        "(%source, $source_bundle : $source_channel, %dest, $dest_bundle : $dest_channel){}"
    )


@operation
class PacketFlowOp(AieOp):
    """Takes the packets with one id from each of the sources in its body to all of the destinations."""

    name = "aie.packet_flow"
    body = region_def()
    traits = traits_def(NoTerminator())
    packet_id = required(I8, "ID")
    keep_pkt_header = optional(BOOL)
    priority_route = optional(BOOL)
    SYNTAX: ClassVar[str] = "($packet_id) {body}{}"


class _PacketPort(AieOp):
    tile = operand_def(INDEX)
    bundle = required(_BUNDLE)
    channel = required(I32)
    SYNTAX: ClassVar[str] = "<%tile, $bundle : $channel>{}"


@operation
class PacketSourceOp(_PacketPort):
    name = "aie.packet_source"


@operation
class PacketDestOp(_PacketPort):
    name = "aie.packet_dest"


@operation
class CascadeFlowOp(AieOp):
    name = "aie.cascade_flow"
    source = operand_def(INDEX)
    dest = operand_def(INDEX)
    SYNTAX: ClassVar[str] = "(%source, %dest){}"


@operation
class AllocationOp(AieOp):
    """Names a shim's channel for the sequence."""

    name = "aie.shim_dma_allocation"
    tile = operand_def(INDEX)
    sym_name = required(NAME)
    direction = required(DIRECTION, "channel_dir")
    channel = required(I64, "channel_index")
    plio = defaulted(BOOL, False)
    packet = optional(PACKET)
    SYNTAX: ClassVar[str] = " $sym_name(%tile, $direction, $channel[[, $packet]]){}"


class ProgramOp(AieOp):
    """What a tile's DMA channels run from the moment that the design is loaded."""

    tile = operand_def(INDEX)
    result = result_def(INDEX)
    body = region_def()
    SYNTAX: ClassVar[str] = "(%tile) {body}{}"


@operation
class CoreProgramOp(ProgramOp):
    name = "aie.mem"


@operation
class MemoryProgramOp(ProgramOp):
    name = "aie.memtile_dma"


@operation
class ShimProgramOp(ProgramOp):
    name = "aie.shim_dma"


class ChannelOp(AieOp):
    """Starts a channel on a chain of descriptors, which it runs `repeat_count + 1` times."""

    valid = result_def(i1)
    direction = required(DIRECTION, "channel_dir")
    channel = required(I32, "channel_index")
    repeat_count = defaulted(I32, 0)
    pad_value = defaulted(I32, 0)
    RESULT: ClassVar[Attribute] = i1


@operation
class StartChannelOp(ChannelOp):
    """Its chain begins in the block `first`. The next channel is started in the block `rest`."""

    name = "aie.dma_start"
    first = successor_def()
    rest = successor_def()
    traits = traits_def(IsTerminator())
    SYNTAX: ClassVar[str] = "($direction, $channel, ^first, ^rest[[, repeat_count = $repeat_count]]){}"


@operation
class ChainOp(ChannelOp):
    """Each region has one descriptor, and leads to the next."""

    name = "aie.dma"
    links = var_region_def()
    traits = traits_def(NoTerminator())
    loop = defaulted(BOOL, True)
    sym_name = optional(TEXT)
    SYNTAX: ClassVar[str] = "($direction, $channel){}"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        for region in parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_region):
            op.add_region(region)
        return op

    def print(self, printer: Printer) -> None:
        super().print(printer)
        write(printer, " ")
        with printer.in_square_brackets():
            printer.print_list(self.links, printer.print_region)


@operation
class NextDescriptorOp(AieOp):
    name = "aie.next_bd"
    following = successor_def()
    traits = traits_def(IsTerminator())
    SYNTAX: ClassVar[str] = " ^following{}"


@operation
class HeaderOp(AieOp):
    """Makes a packet of the descriptor in its block."""

    name = "aie.dma_bd_packet"
    packet_type = required(I32)
    packet_id = required(I32)
    SYNTAX: ClassVar[str] = "($packet_type, $packet_id){}"


def written(numbers: Sequence[Mixed]) -> tuple[int, ...]:
    """As MLIR stores a list of which some are operands."""
    return tuple(DYNAMIC_INDEX if isinstance(each, SSAValue) else int(each) for each in numbers)


def computed(numbers: Sequence[Mixed | None]) -> list[SSAValue]:
    return [each for each in numbers if isinstance(each, SSAValue)]


@operation
class DescriptorOp(AieOp):
    """One buffer descriptor, counted in elements. A length of -1 is the rest of the array."""

    name = "aie.dma_bd"
    array = operand_def(MemRefType)
    computed = var_operand_def()
    segments = defaulted(I32_ARRAY, (), "operandSegmentSizes")
    static_offset = optional(I32)
    static_len = optional(I32)
    static_sizes = defaulted(I64_ARRAY, ())
    static_strides = defaulted(I64_ARRAY, ())
    padding = defaulted(data(syntax.PaddingAttr), (), "pad_dimensions")
    bd_id = optional(I32)
    next_bd_id = optional(I32)
    packet = optional(PACKET)
    burst_length = defaulted(I32, 0)
    iteration = optional(data(syntax.IterationAttr))
    offset_parameter = optional(REFERENCE)
    # Until July 2026.
    former_offset = defaulted(I32, 0, "offset")
    former_len = defaulted(I32, -1, "len")
    dimensions = defaulted(data(syntax.DimensionsAttr), ())
    pad_value = defaulted(I32, 0)

    def __init__(
        self,
        array: SSAValue,
        offset: Mixed = 0,
        length: Mixed = -1,
        sizes: Sequence[Mixed] = (),
        strides: Sequence[Mixed] = (),
        **properties: Any,
    ) -> None:
        groups = [computed(each) for each in ([offset], [length], sizes, strides)]
        super().__init__(
            array,
            *(value for group in groups for value in group),
            segments=(1, *map(len, groups)),
            static_offset=None if groups[0] else offset,
            static_len=None if groups[1] or length == -1 else length,
            static_sizes=written(sizes),
            static_strides=written(strides),
            **properties,
        )

    @property
    def pattern(self) -> tuple[Mixed, Mixed, list[Mixed], list[Mixed]]:
        """The offset, length, sizes and strides."""
        values, (_, has_offset, has_length, *_) = iter(self.computed), self.segments or (1, 0, 0)
        offset = next(values) if has_offset else self.static_offset or self.former_offset
        length = next(values) if has_length else self.static_len
        sizes, strides = (
            [next(values) if each == DYNAMIC_INDEX else each for each in stored]
            or [dim[side] for dim in self.dimensions]
            for side, stored in enumerate((self.static_sizes, self.static_strides))
        )
        return offset, self.former_len if length is None else length, sizes, strides

    def verify_(self) -> None:
        super().verify_()
        sizes, strides, segments = self.static_sizes, self.static_strides, self.segments or (1, 0, 0, 0, 0)
        if len(sizes) != len(strides):
            raise VerifyException("a descriptor needs as many strides as sizes")
        counts = sizes.count(DYNAMIC_INDEX), strides.count(DYNAMIC_INDEX)
        if segments[3:] != counts or sum(segments) != len(self.operands):
            raise VerifyException("its operands are not those that operandSegmentSizes counts")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        fields: dict[str, Any] = {"offset": 0, "len": -1, "sizes": [], "strides": [], "pad": ()}
        pad_value = 0
        with parser.in_parens():
            array = parser.parse_unresolved_operand()
            expect(parser, ":")
            resolved = parser.resolve_operand(array, syntax.parse_memref(parser))
            positions = iter(fields)
            while parser.parse_optional_punctuation(","):
                if parser.parse_optional_keyword("pad_value"):
                    expect(parser, "=")
                    pad_value = parser.parse_integer()
                elif (key := next(positions, "pad")) in ("offset", "len"):
                    fields[key] = parser.parse_integer()
                elif key == "sizes":
                    dims = syntax.DimensionsAttr.parse_parameter(parser)
                    fields |= {"sizes": [size for size, _ in dims], "strides": [step for _, step in dims]}
                else:
                    fields["pad"] = syntax.PaddingAttr.parse_parameter(parser)
            while field := parser.parse_optional_keyword_in(fields):
                if field == "pad":
                    fields[field] = syntax.PaddingAttr.parse_parameter(parser)
                    continue
                expect(parser, "=")
                is_list = field in ("sizes", "strides")
                fields[field] = syntax.parse_mixed_list(parser) if is_list else syntax.parse_mixed(parser)
        padding = fields.pop("pad")
        return cls(resolved, *fields.values(), padding=padding, pad_value=pad_value).parse_dictionary(parser)

    def print(self, printer: Printer) -> None:
        offset, length, sizes, strides = self.pattern
        write(printer, "(", self.array, " : ", self.array.type, " offset = ", offset)
        if length != -1:
            write(printer, " len = ", length)
        if sizes:
            write(printer, " sizes = ", sizes, " strides = ", strides)
        if self.padding:
            write(printer, " pad ", syntax.PaddingAttr.spell(self.padding))
        write(printer, ")")
        self.print_dictionary(
            printer,
            *("segments", "static_offset", "static_len", "static_sizes", "static_strides", "padding"),
            *("former_offset", "former_len", "dimensions"),
        )


@operation
class PutStreamOp(AieOp):
    name = "aie.put_stream"
    channel = operand_def()
    value = operand_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parser.parse_comma_separated_list(parser.Delimiter.PAREN, lambda: _parse_typed(parser))
        return cls(*operands).parse_dictionary(parser)

    def print(self, printer: Printer) -> None:
        channel, value = self.operands
        write(printer, "(", channel, " : ", channel.type, ", ", value, " : ", value.type, ")")


@operation
class GetStreamOp(AieOp):
    name = "aie.get_stream"
    computed = var_operand_def()
    result = result_def()
    SYNTAX: ClassVar[str] = "(%channel : {types}){} : {result}"

    @property
    def channel(self) -> SSAValue:
        return self.operands[0]


def _parse_typed(parser: Parser) -> SSAValue:
    value = parser.parse_unresolved_operand()
    expect(parser, ":")
    return parser.resolve_operand(value, parser.parse_type())
