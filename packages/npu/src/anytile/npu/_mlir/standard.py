"""Operations of MLIR's own dialects that xDSL lacks, or reads only in the generic form."""

from typing import ClassVar, Self

from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType
from xdsl.irdl import operand_def, region_def, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator

from anytile.npu._mlir import syntax
from anytile.npu._mlir.operation import AieOp, operation
from anytile.npu._mlir.properties import ANY, BOOL, I64, NAME, TEXT, attribute, optional, required


@operation
class GlobalOp(AieOp):
    name = "memref.global"
    sym_name = required(NAME)
    sym_visibility = optional(TEXT)
    type = required(attribute(MemRefType, "a memref type"))
    initial_value = optional(ANY)
    constant = optional(BOOL)
    alignment = optional(I64)

    @property
    def initial(self) -> DenseIntOrFPElementsAttr | None:
        value = self.initial_value
        return value if isinstance(value, DenseIntOrFPElementsAttr) else None

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_optional_str_literal()
        parser.parse_optional_keyword("constant")
        op = cls(sym_name=parser.parse_symbol_name().data)
        syntax.expect(parser, ":")
        op.type = syntax.parse_memref(parser)
        if parser.parse_optional_punctuation("=") and not parser.parse_optional_keyword("uninitialized"):
            op.initial_value = syntax.parse_dense(parser, op.type)
        return op.parse_dictionary(parser)

    def print(self, printer: Printer) -> None:
        syntax.write(printer, ' "private" ', syntax.Symbol(self.sym_name), " : ", self.type)
        if self.initial is not None:
            syntax.write(printer, " = ")
            self.initial.print_without_type(printer)


@operation
class AffineForOp(AieOp):
    """With constant bounds, which is all that designs use. It is read and printed in its own syntax alone."""

    name = "affine.for"
    body = region_def()
    traits = traits_def(NoTerminator())
    start = required(I64)
    stop = required(I64)
    step = required(I64)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index = parser.parse_argument(expect_type=False).resolve(syntax.INDEX)
        syntax.expect(parser, "=")
        start = parser.parse_integer()
        syntax.expect(parser, "to")
        stop = parser.parse_integer()
        if (step := parser.parse_integer() if parser.parse_optional_keyword("step") else 1) < 1:
            parser.raise_error(f"a loop's step must be positive, not {step}")
        return cls(start=start, stop=stop, step=step, regions=[parser.parse_region([index])])

    def print(self, printer: Printer) -> None:
        syntax.write(
            printer, " ", self.body.block.args[0], f" = {self.start} to {self.stop} step {self.step} "
        )
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)


@operation
class CopyOp(AieOp):
    name = "memref.copy"
    source = operand_def(MemRefType)
    destination = operand_def(MemRefType)
    SYNTAX: ClassVar[str] = " %source, %destination{} : {source} to {destination}"


class _Cast(AieOp):
    source = operand_def()
    result = result_def()
    SYNTAX: ClassVar[str] = " %source{} : {source} to {result}"


@operation
class CastOp(_Cast):
    name = "memref.cast"


@operation
class UnsignedIndexCastOp(_Cast):
    name = "arith.index_castui"
