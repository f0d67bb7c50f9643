"""The `aie` dialect's devices, tiles, buffers, locks and cores. `objectfifo` and `dma` have the rest.

Each operation parses every spelling that mlir-aie has had since December 2024, and prints that of
`versions.RELEASE`.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias, get_args

from numpy.typing import NDArray
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import operand_def, region_def, result_def, traits_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator, SymbolTable

from anytile.npu._mlir import syntax
from anytile.npu._mlir.operation import AieOp, operation
from anytile.npu._mlir.properties import (
    BOOL,
    I32,
    TEXT,
    Kind,
    attribute,
    choice,
    defaulted,
    listed,
    number,
    optional,
    required,
)
from anytile.npu._mlir.syntax import INDEX, Symbol, expect, write
from anytile.npu._target import FORMER_NAMES, TARGETS, AIETileType

LockAction: TypeAlias = Literal["Acquire", "Release", "AcquireGreaterEqual"]

DENSE = attribute(DenseIntOrFPElementsAttr, "dense<...>")
_ACTION: Kind[LockAction] = choice(*get_args(LockAction))
_TILE_TYPE = choice(*AIETileType.__members__)
_MODEL = choice(*sorted(TARGETS, key=lambda name: TARGETS[name].value), first=1)


class _Symbols(SymbolTable):
    def verify(self, op: Operation) -> None:
        """A name that is used twice is refused when the design is read, with the second one's line."""


@operation
class DeviceOp(AieOp):
    name = "aie.device"
    body = region_def()
    traits = traits_def(NoTerminator(), _Symbols())
    model = required(_MODEL, "device")
    sym_name = defaulted(TEXT, "main")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            start, written = parser.pos, parser.parse_identifier()
        if (model := FORMER_NAMES.get(written, written)) not in TARGETS:
            parser.raise_error(
                f"there is no AIE device {model!r}; the devices are {', '.join(TARGETS)}", start
            )
        symbol = parser.parse_optional_symbol_name()
        op = cls(model=model, sym_name=symbol and symbol.data, regions=[syntax.parse_body(parser)])
        return op.parse_dictionary(parser)

    def print(self, printer: Printer) -> None:
        write(printer, "(", self.model, ") ")
        if self.sym_name != "main":
            write(printer, Symbol(self.sym_name), " ")
        printer.print_region(self.body, print_empty_block=False)
        self.print_dictionary(printer, "model", "sym_name")


@operation
class EndOp(AieOp):
    name = "aie.end"
    traits = traits_def(IsTerminator())


@operation
class TileOp(AieOp):
    name = "aie.tile"
    result = result_def(INDEX)
    col = required(I32)
    row = required(I32)
    allocation_scheme = optional(TEXT)
    SYNTAX: ClassVar[str] = "($col, $row){}"


@operation
class LogicalTileOp(AieOp):
    """A tile whose missing coordinates the placer chooses."""

    name = "aie.logical_tile"
    result = result_def(INDEX)
    tile_type = required(_TILE_TYPE)
    col = optional(I32)
    row = optional(I32)
    allocation_scheme = optional(TEXT)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def coordinate() -> int | None:
            return None if parser.parse_optional_punctuation("?") else parser.parse_integer()

        with parser.in_angle_brackets():
            kind = parser.parse_keyword_in(AIETileType.__members__)
        with parser.in_parens():
            col = coordinate()
            expect(parser, ",")
            row = coordinate()
        return cls(tile_type=kind, col=col, row=row).parse_dictionary(parser)

    def print(self, printer: Printer) -> None:
        col, row = ("?" if each is None else each for each in (self.col, self.row))
        write(printer, f"<{self.tile_type}>({col}, {row})")
        self.print_dictionary(printer, "tile_type", "col", "row")


@operation
class BufferOp(AieOp):
    name = "aie.buffer"
    tile = operand_def(INDEX)
    result = result_def(MemRefType)
    sym_name = optional(TEXT)
    address = optional(I32)
    initial_value = optional(DENSE)
    mem_bank = optional(I32)
    aligned = defaulted(BOOL, True)

    def __init__(
        self, tile: SSAValue, memref: MemRefType, initial: NDArray[Any] | None = None, **properties: Any
    ) -> None:
        value = None if initial is None else syntax.dense(initial, memref)
        super().__init__(tile, results=[memref], initial_value=value, **properties)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        with parser.in_parens():
            tile = parser.parse_operand(INDEX)
        dictionary = parser.parse_optional_attr_dict()
        expect(parser, ":")
        op = cls(tile, memref := syntax.parse_memref(parser))
        if parser.parse_optional_punctuation("="):
            op.initial_value = syntax.parse_dense(parser, memref)
        return op.adopt(dictionary)

    def print(self, printer: Printer) -> None:
        write(printer, "(", self.tile, ")")
        self.print_dictionary(printer, "initial_value")
        write(printer, " : ", self.result.type)
        if self.initial_value is not None:
            write(printer, " = ")
            self.initial_value.print_without_type(printer)


@operation
class LockOp(AieOp):
    name = "aie.lock"
    tile = operand_def(INDEX)
    result = result_def(INDEX)
    lock_id = optional(I32, "lockID")
    init = optional(I32)
    sym_name = optional(TEXT)
    SYNTAX: ClassVar[str] = "(%tile[[, $lock_id]]){}"


@operation
class UseLockOp(AieOp):
    name = "aie.use_lock"
    lock = operand_def(INDEX)
    computed = var_operand_def()
    action = required(_ACTION)
    value = number(I32)
    blocking = defaulted(choice("NonBlocking", "Blocking"), "Blocking")
    is_enabled = defaulted(BOOL, True, "acq_en")
    SYNTAX: ClassVar[str] = "(%lock, $action[[, $value]][[, $blocking]]){}"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        op = super().parse(parser)
        if not op.computed and "value" not in op.properties:
            op.value = 1
        return op


@operation
class CoreOp(AieOp):
    """Its body must end with an `EndOp`."""

    name = "aie.core"
    tile = operand_def(INDEX)
    result = result_def(INDEX)
    body = region_def()
    stack_size = optional(I32)
    link_with = optional(TEXT)
    link_files = defaulted(listed(TEXT), ())
    link_merge_files = defaulted(listed(TEXT), ())
    dynamic_objfifo_lowering = optional(BOOL)
    awaits_parameters = optional(BOOL, "emit_parameter_sync_preamble")
    SYNTAX: ClassVar[str] = "(%tile) {body}{}"


@operation
class SequenceOp(AieOp):
    """What the host does in one launch. The arguments of its block are the host's arrays."""

    name = "aie.runtime_sequence"
    body = region_def()
    traits = traits_def(NoTerminator())
    sym_name = defaulted(TEXT, "sequence")
    syncs_parameters = optional(BOOL, "emit_parameter_sync_preamble")

    def __init__(self, body: Sequence[Attribute] | Region, name: str | None = None) -> None:
        """`body` may be just the types of the arguments."""
        region = body if isinstance(body, Region) else Region(Block(arg_types=body))
        super().__init__(regions=[region], sym_name=name)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol = parser.parse_optional_symbol_name()
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parser.parse_argument)
        dictionary = parser.parse_optional_attr_dict_with_keyword()
        op = cls(parser.parse_region(arguments), symbol.data if symbol else None)
        return op.adopt(dictionary.data if dictionary else {})

    def print(self, printer: Printer) -> None:
        if self.sym_name != "sequence":
            write(printer, " ", Symbol(self.sym_name))
        with printer.in_parens():
            printer.print_list(self.body.block.args, printer.print_block_argument)
        if self.syncs_parameters is not None:
            write(printer, " attributes")
            self.print_dictionary(printer, "sym_name")
        write(printer, " ")
        printer.print_region(self.body, print_entry_block_args=False, print_empty_block=False)


@operation
class EventOp(AieOp):
    """A mark for the chip's tracer."""

    name = "aie.event"
    val = required(I32)
    SYNTAX: ClassVar[str] = "($val){}"
