"""The operations of the `aie` dialect that declare and use object FIFOs."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Self, TypeAlias

from numpy.typing import NDArray
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, MemRefType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer

from anytile.npu._mlir import syntax
from anytile.npu._mlir.syntax import INDEX, AieOp, Pairs, Symbol, expect, i32, write

Port: TypeAlias = Literal["Produce", "Consume"]
PairsLike: TypeAlias = Iterable[Sequence[int]] | None


def _pairs(pairs: PairsLike) -> Pairs:
    return tuple((int(first), int(second)) for first, second in pairs or ())


@irdl_op_definition
class FifoOp(AieOp):
    """`depth` is one number, or one for the producer and one for each consumer."""

    name = "aie.objectfifo"
    producer = operand_def(INDEX)
    consumers = var_operand_def(INDEX)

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
        consumer_type: MemRefType | None = None,
        init_values: Sequence[NDArray[Any]] | None = None,
        padding: PairsLike = None,
        pad_word: int | None = None,
        repeat_count: int | None = None,
        iter_count: int | None = None,
        via_dma: bool = False,
        plio: bool = False,
        disable_synchronization: bool = False,
    ) -> None:
        super().__init__(operands=[producer, consumers])
        self.set(
            _name=name,
            _depth=depth,
            _type=object_type,
            _consumer_type=consumer_type,
            _to_stream=_pairs(dims_to_stream),
            _from_stream=[_pairs(dims) for dims in dims_from_stream or [None] * len(consumers)],
            padDimensions=syntax.PaddingAttr(_pairs(padding)) if padding else None,
            padValue=i32(pad_word or None),
            repeat_count=i32(repeat_count),
            iter_count=i32(iter_count),
            via_DMA=via_dma or None,
            plio=plio or None,
            disable_synchronization=disable_synchronization or None,
        )
        if init_values is not None:
            self.set(_init=[syntax.dense(value, object_type) for value in init_values])

    @property
    def consumer_channels(self) -> list[int | None]:
        """The DMA channels that the first consumers ask for."""
        listed: Any = self.attributes.get("cons_dma_channels")
        channels = listed.get_values() if isinstance(listed, DenseArrayBase) else ()
        return [None if channel < 0 else int(channel) for channel in channels]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def end(*keywords: str) -> tuple[SSAValue, Pairs]:
            tile = parser.parse_operand(INDEX)
            return tile, syntax.parse_pairs(parser) if parser.parse_optional_keyword_in(keywords) else ()

        def fifo_type() -> MemRefType:
            parsed = parser.parse_type()
            if not isinstance(parsed, syntax.FifoType):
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
            depth = syntax.value_of(parser.parse_attribute())
        attributes = parser.parse_optional_attr_dict()
        expect(parser, ":")
        object_type = fifo_type()
        op = cls(
            name,
            producer,
            [tile for tile, _ in consumers],
            depth,
            object_type,
            dims_to_stream=to_stream,
            dims_from_stream=[dims for _, dims in consumers],
            consumer_type=fifo_type() if parser.parse_optional_punctuation("->") else None,
        )
        if parser.parse_optional_punctuation("="):
            op.set(_init=parser.parse_attribute())
        op.attributes |= attributes
        return op

    def print(self, printer: Printer) -> None:
        def end(tile: SSAValue, keyword: str, dims: Pairs) -> None:
            write(printer, tile, f" {keyword} {syntax.format_pairs(dims)}" if dims else "")

        write(printer, " ", Symbol(self.get("_name")), "(")
        end(self.producer, "dimensionsToStream", self.get("_to_stream"))
        write(printer, ", {")
        printer.print_list(
            zip(self.consumers, self.get("_from_stream"), strict=True),
            lambda consumer: end(consumer[0], "dimensionsFromStream", consumer[1]),
        )
        depth = self.get("_depth")
        write(printer, "}, ", i32(depth) if isinstance(depth, int) else [i32(each) for each in depth], ")")
        self.print_dictionary(printer)
        write(printer, " : ", syntax.FifoType(self.get("_type")))
        if (consumer_type := self.get("_consumer_type")) is not None:
            write(printer, " -> ", syntax.FifoType(consumer_type))
        if isinstance(values := self.attributes.get("_init"), ArrayAttr):
            write(printer, " = ")
            with printer.in_square_brackets():
                printer.print_list(values.data, lambda value: self._print_object(printer, value))

    def _print_object(self, printer: Printer, value: Any) -> None:
        value.print_without_type(printer)
        write(printer, " : ", self.get("_type"))


@irdl_op_definition
class LinkOp(AieOp):
    name = "aie.objectfifo.link"

    def __init__(
        self,
        inputs: Sequence[str],
        outputs: Sequence[str],
        source_offsets: Sequence[int] = (),
        destination_offsets: Sequence[int] = (),
    ) -> None:
        super().__init__()
        self.set(_inputs=inputs, _outputs=outputs, _join=source_offsets, _split=destination_offsets)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def names() -> list[str]:
            symbols = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_symbol_name)
            return [symbol.data for symbol in symbols]

        inputs = names()
        expect(parser, "->")
        outputs = names()
        with parser.in_parens():
            join = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
            split = parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        return cls(inputs, outputs, join or (), split or ()).parse_dictionary(parser)

    def print(self, printer: Printer) -> None:
        inputs, outputs = ([Symbol(name) for name in self.get(side)] for side in ("_inputs", "_outputs"))
        write(printer, " ", inputs, " -> ", outputs, "(", self.get("_join"), " ", self.get("_split"), ")")
        self.print_dictionary(printer)


@irdl_op_definition
class AllocateOp(AieOp):
    """Puts the objects of a FIFO in the memory of a tile that both ends can reach."""

    name = "aie.objectfifo.allocate"
    tile = operand_def(INDEX)

    def __init__(self, fifo: str, tile: SSAValue) -> None:
        super().__init__(operands=[tile])
        self.set(_fifo=fifo)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        fifo = parser.parse_symbol_name().data
        with parser.in_parens():
            return cls(fifo, parser.parse_operand(INDEX))

    def print(self, printer: Printer) -> None:
        write(printer, " ", Symbol(self.get("_fifo")), "(", self.tile, ")")


def _parse_access(parser: Parser) -> tuple[str, Any, int]:
    parser.parse_optional_attr_dict()
    fifo = parser.parse_symbol_name().data
    with parser.in_parens():
        port = parser.parse_identifier_or_str_literal()
        if port not in ("Produce", "Consume"):
            parser.raise_error(f"a port is Produce or Consume, not {port}")
        expect(parser, ",")
        return fifo, port, parser.parse_integer(allow_negative=False)


def _print_access(printer: Printer, op: AieOp) -> None:
    write(printer, " ", Symbol(op.get("_fifo")), f"({op.get('_port')}, {op.get('_count')})")


@irdl_op_definition
class AcquireOp(AieOp):
    """Its result is a subview for `AccessOp`; in later versions of mlir-aie, the objects themselves."""

    name = "aie.objectfifo.acquire"
    objects = var_result_def()

    def __init__(self, fifo: str, port: Port, count: int, types: MemRefType | Sequence[Attribute]) -> None:
        """`types` is the type of the FIFO's objects, or a list of the results' own."""
        results = [syntax.SubviewType(types)] if isinstance(types, MemRefType) else types
        super().__init__(result_types=[results])
        self.set(_fifo=fifo, _port=port, _count=count)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        access = _parse_access(parser)
        expect(parser, ":")
        return cls(*access, parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type))

    def print(self, printer: Printer) -> None:
        _print_access(printer, self)
        write(printer, " : ")
        printer.print_list(self.result_types, printer.print_attribute)


@irdl_op_definition
class AccessOp(AieOp):
    name = "aie.objectfifo.subview.access"
    subview = operand_def(syntax.SubviewType)
    result = result_def(MemRefType)

    def __init__(self, subview: SSAValue, index: int) -> None:
        assert isinstance(subview.type, syntax.SubviewType)
        super().__init__(operands=[subview], result_types=[subview.type.object_type])
        self.set(_index=index)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        subview = parser.parse_unresolved_operand()
        with parser.in_square_brackets():
            index = parser.parse_integer()
        expect(parser, ":")
        parser.parse_type()
        expect(parser, "->")
        return cls(parser.resolve_operand(subview, syntax.SubviewType(syntax.parse_memref(parser))), index)

    def print(self, printer: Printer) -> None:
        write(
            printer,
            " ",
            self.subview,
            [self.get("_index")],
            " : ",
            self.subview.type,
            " -> ",
            self.result.type,
        )


@irdl_op_definition
class ReleaseOp(AieOp):
    name = "aie.objectfifo.release"

    def __init__(self, fifo: str, port: Port, count: int) -> None:
        super().__init__()
        self.set(_fifo=fifo, _port=port, _count=count)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(*_parse_access(parser))

    def print(self, printer: Printer) -> None:
        _print_access(printer, self)
