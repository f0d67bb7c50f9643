"""The operations of the `aie` dialect that declare and use object FIFOs."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias, get_args

from numpy.typing import NDArray
from xdsl.dialects.builtin import IntegerAttr, MemRefType
from xdsl.ir import SSAValue
from xdsl.irdl import operand_def, result_def, var_operand_def, var_result_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from anytile.npu._mlir import syntax
from anytile.npu._mlir.aie import DENSE
from anytile.npu._mlir.operation import AieOp, operation
from anytile.npu._mlir.properties import (
    BOOL,
    I8,
    I32,
    I32_ARRAY,
    I64,
    NAME,
    REFERENCE,
    Kind,
    attribute,
    choice,
    data,
    defaulted,
    listed,
    optional,
    required,
)
from anytile.npu._mlir.syntax import INDEX, FifoType, Pairs, Symbol, expect, write

Port: TypeAlias = Literal["Produce", "Consume"]
PairsLike: TypeAlias = Iterable[Sequence[int]] | None

_PORT: Kind[Port] = choice(*get_args(Port))
_DEPTHS = listed(I32)
_DEPTH: Kind[int | tuple[int, ...]] = Kind(
    "one depth, or a list",
    lambda each: I32.decode(each) if isinstance(each, IntegerAttr) else _DEPTHS.decode(each),
    lambda depth: _DEPTHS.encode(tuple(depth)) if isinstance(depth, Iterable) else I32.encode(depth),
)
_FIFO_TYPE = attribute(FifoType, "!aie.objectfifo<memref<...>>")
_OBJECTS: Kind[MemRefType] = Kind(
    _FIFO_TYPE.description, lambda each: _FIFO_TYPE.decode(each).object_type, FifoType
)


def _pairs(pairs: PairsLike) -> Pairs:
    return tuple((int(first), int(second)) for first, second in pairs or ())


@operation
class FifoOp(AieOp):
    """`depth` is one number, or one for the producer and one for each consumer."""

    name = "aie.objectfifo"
    producer = operand_def(INDEX)
    consumers = var_operand_def(INDEX)
    sym_name = required(NAME)
    depth = required(_DEPTH, "elemNumber")
    object_type = required(_OBJECTS, "elemType")
    consumer_type = optional(_OBJECTS, "consumerElemType")
    to_stream = required(data(syntax.DimensionsAttr), "dimensionsToStream")
    from_stream = required(data(syntax.LayoutsAttr), "dimensionsFromStreamPerConsumer")
    initial = defaulted(listed(DENSE), (), "initValues")
    padding = defaulted(data(syntax.PaddingAttr), (), "padDimensions")
    pad_word = defaulted(I32, 0, "padValue")
    repeat_count = optional(I32)
    iter_count = optional(I32)
    via_dma = defaulted(BOOL, False, "via_DMA")
    plio = defaulted(BOOL, False)
    in_packets = defaulted(BOOL, False, "packet")
    packet_id = optional(I8)
    disable_synchronization = defaulted(BOOL, False)
    stream_ends = optional(I32, "aie_stream")
    """Which ends are a core's own stream port: 0 the producer, 1 the consumer, or 2 both."""
    stream_port = optional(I32, "aie_stream_port")
    producer_channel = optional(I32, "prod_dma_channel")
    consumer_channels = defaulted(I32_ARRAY, (), "cons_dma_channels")
    """-1 for a consumer that asks for none."""

    def __init__(
        self,
        name: str,
        producer: SSAValue,
        consumers: Sequence[SSAValue],
        depth: int | Sequence[int],
        object_type: MemRefType,
        *,
        dims_to_stream: PairsLike = None,
        dims_from_stream: Sequence[PairsLike] | None = None,
        init_values: Sequence[NDArray[Any]] | None = None,
        padding: PairsLike = None,
        **properties: Any,
    ) -> None:
        super().__init__(
            producer,
            *consumers,
            sym_name=name,
            depth=depth,
            object_type=object_type,
            to_stream=_pairs(dims_to_stream),
            from_stream=tuple(_pairs(dims) for dims in dims_from_stream or [None] * len(consumers)),
            padding=_pairs(padding),
            initial=None if init_values is None else [syntax.dense(x, object_type) for x in init_values],
            **properties,
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def end(*keywords: str) -> tuple[SSAValue, Pairs]:
            tile, has_layout = parser.parse_operand(INDEX), parser.parse_optional_keyword_in(keywords)
            return tile, syntax.DimensionsAttr.parse_parameter(parser) if has_layout else ()

        def fifo_type() -> MemRefType:
            parsed = parser.parse_type()
            if not isinstance(parsed, FifoType):
                parser.raise_error(f"expected !aie.objectfifo<memref<...>>, not {parsed}")
            return parsed.object_type

        name = parser.parse_symbol_name().data
        with parser.in_parens():
            producer, to_stream = end("dimensionsToStream", "toStream")
            expect(parser, ",")
            consumers = parser.parse_comma_separated_list(
                parser.Delimiter.BRACES, lambda: end("dimensionsFromStream", "fromStream")
            )
            expect(parser, ",")
            dictionary = {"elemNumber": parser.parse_attribute()}
        dictionary |= parser.parse_optional_attr_dict()
        expect(parser, ":")
        op = cls(
            name,
            producer,
            [tile for tile, _ in consumers],
            0,
            fifo_type(),
            dims_to_stream=to_stream,
            dims_from_stream=[dims for _, dims in consumers],
            consumer_type=fifo_type() if parser.parse_optional_punctuation("->") else None,
        )
        if parser.parse_optional_punctuation("="):
            dictionary["initValues"] = parser.parse_attribute()
        return op.adopt(dictionary)

    def print(self, printer: Printer) -> None:
        def end(tile: SSAValue, keyword: str, dims: Pairs) -> None:
            write(printer, tile, f" {keyword} {syntax.DimensionsAttr.spell(dims)}" if dims else "")

        def initial(value: Any) -> None:
            value.print_without_type(printer)
            write(printer, " : ", self.object_type)

        write(printer, " ", Symbol(self.sym_name), "(")
        end(self.producer, "dimensionsToStream", self.to_stream)
        write(printer, ", {")
        printer.print_list(
            zip(self.consumers, self.from_stream, strict=True),
            lambda consumer: end(consumer[0], "dimensionsFromStream", consumer[1]),
        )
        write(printer, "}, ", _DEPTH.encode(self.depth), ")")
        self.print_dictionary(
            printer,
            "sym_name",
            "depth",
            "object_type",
            "consumer_type",
            "to_stream",
            "from_stream",
            "initial",
        )
        write(printer, " : ", FifoType(self.object_type))
        if self.consumer_type is not None:
            write(printer, " -> ", FifoType(self.consumer_type))
        if self.initial:
            write(printer, " = ")
            with printer.in_square_brackets():
                printer.print_list(self.initial, initial)


@operation
class LinkOp(AieOp):
    name = "aie.objectfifo.link"
    inputs = required(listed(REFERENCE), "fifoIns")
    outputs = required(listed(REFERENCE), "fifoOuts")
    join_offsets = required(listed(I64), "src_offsets")
    split_offsets = required(listed(I64), "dst_offsets")
    SYNTAX: ClassVar[str] = " $inputs -> $outputs($join_offsets $split_offsets){}"


@operation
class AllocateOp(AieOp):
    """Puts the objects of a FIFO in the memory of a tile that both ends can reach."""

    name = "aie.objectfifo.allocate"
    tile = operand_def(INDEX)
    fifo = required(REFERENCE, "objFifo_name")
    SYNTAX: ClassVar[str] = " $fifo(%tile){}"


class UseOp(AieOp):
    fifo = required(REFERENCE, "objFifo_name")
    port = required(_PORT)
    count = required(I32, "size")
    SYNTAX: ClassVar[str] = "{} $fifo($port, $count)"

    def verify_(self) -> None:
        super().verify_()
        if self.count < 0:
            raise ValueError(f"the number of objects is {self.count}")


@operation
class AcquireOp(UseOp):
    """Its result is a subview for `AccessOp`; in later versions of mlir-aie, the objects themselves."""

    name = "aie.objectfifo.acquire"
    objects = var_result_def()

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        head = super().parse(parser)
        expect(parser, ":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls(results=types).adopt(head.properties | head.attributes)

    def print(self, printer: Printer) -> None:
        super().print(printer)
        write(printer, " : ")
        printer.print_list(self.result_types, printer.print_attribute)


@operation
class AccessOp(AieOp):
    name = "aie.objectfifo.subview.access"
    computed = var_operand_def(syntax.SubviewType)
    result = result_def(MemRefType)
    index = required(I32)
    SYNTAX: ClassVar[str] = " %subview[$index]{} : {types} -> {result}"

    @property
    def subview(self) -> SSAValue:
        return self.operands[0]

    def verify_(self) -> None:
        super().verify_()
        if self.operand_types != (syntax.SubviewType(self.result.type),):
            raise ValueError(f"it needs a subview of {self.result.type}")


@operation
class ReleaseOp(UseOp):
    name = "aie.objectfifo.release"
