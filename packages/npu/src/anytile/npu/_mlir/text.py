"""Reads and prints AIE MLIR."""

import bisect
import importlib
import io
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, memref, scf
from xdsl.ir import Attribute, Block, Dialect, Operation, Region
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator
from xdsl.utils.exceptions import DiagnosticException, ParseError

from anytile import CompileError
from anytile.npu._mlir import aie, aiex, dma, lines, objectfifo, standard, syntax
from anytile.npu._mlir.operation import AieOp

LARGEST_TEXT = 16 << 20
DEEPEST_NESTING = 48

_TRACING = re.compile(r"^[ \t]*aie\.trace(?:\.\w+.*|[ \t]+@[^{}\n]*\{(?s:.*?)^[ \t]*\}.*)", re.MULTILINE)
_MEMREF = r"memref<[1-9]\d{0,9}x(?:i8|i32|bf16|f32)>"
_PLAIN_TYPE = re.compile(rf"{_MEMREF}|!aie\.objectfifo(?:subview)?<{_MEMREF}>")
_PLAIN_DICTIONARY = re.compile(r"\{\w+ = (?:true|\d+ : i32)(?:, \w+ = (?:true|\d+ : i32))*\}")
_ALLOCATION_BY_COLUMN = re.compile(r"aie\.shim_dma_allocation +@(\w+) *\((\w+), *(\d+), *(\d+)\)")
_FORMER_CONTROL_PORT = re.compile(r'(packet_(?:source|dest) *<[^,\n]*, *"?)Ctrl\b')
_LOCATION = re.compile(r"^(#\w+) = (loc\(.*\))", re.MULTILINE)
_SITES = "// The line that recorded each operation, for anytile's messages: "

# Ours, and former names.
_OWN_OPS: dict[str, type[Operation]] = {
    **{
        op.name: op
        for module in (aie, aiex, dma, objectfifo, standard)
        for op in vars(module).values()
        if isinstance(op, type) and issubclass(op, AieOp) and "name" in vars(op)
    },
    "index.casts": arith.IndexCastOp,
    "index.castu": standard.UnsignedIndexCastOp,
    "aiex.runtime_sequence": aie.SequenceOp,
}
_ATTRIBUTES = Dialect(
    "aie",
    [],
    [
        *(syntax.FifoType, syntax.SubviewType, syntax.PacketAttr, syntax.IterationAttr),
        *(syntax.DimensionsAttr, syntax.LayoutsAttr, syntax.PaddingAttr),
    ],
)


@cache
def _context() -> Context:
    def lazily(module: str, name: str) -> Callable[[], Dialect]:
        return lambda: getattr(importlib.import_module(f"xdsl.dialects.{module}"), name)

    context = Context(allow_unregistered=True)  # for attributes that only later passes read
    for dialect in (builtin.Builtin, arith.Arith, func.Func, memref.MemRef, scf.Scf, _ATTRIBUTES):
        context.load_dialect(dialect)
    context.load_attr_or_type(syntax.BlockFloatType)
    context.register_dialect("cf", lazily("cf", "Cf"))
    context.register_dialect("math", lazily("math", "Math"))
    return context


@lru_cache(1024)
def _plain_type(text: str) -> Attribute:
    return Parser(_context(), text).parse_type()


@lru_cache(1024)
def _plain_dictionary(text: str) -> Mapping[str, Attribute]:
    return Parser(_context(), text).parse_optional_attr_dict()


class _Parser(Parser):
    """Notes the line of each operation, and limits how deep they nest."""

    class _TensorLiteralElement(Parser._TensorLiteralElement):
        def to_type(self, parser: Any, type: Any) -> Any:
            """A float in hexadecimal is its bits, as an infinity is printed. xDSL takes it for an integer."""
            if not isinstance(type, builtin.AnyFloat) or not self.span.text.lower().startswith("0x"):
                return super().to_type(parser, type)
            if (bits := self.to_int(parser)).bit_length() > type.bitwidth:
                parser.raise_error(f"{self.span.text} has more bits than {type}", self.span)
            return next(type.iter_unpack(bits.to_bytes(type.compile_time_size, "little")))

    def __init__(self, text: str, file: str) -> None:
        super().__init__(_context(), text, file)
        self._text, self._file = text, file
        self._newlines = [match.start() for match in re.finditer("\n", text)]
        self._open: list[type[Operation]] = []
        self.models: dict[object, lines.Model] = {}
        self.copies: set[Operation] = set()

    def line_at(self, position: int) -> int:
        return bisect.bisect_left(self._newlines, position) + 1

    def parse_operation(self) -> Operation:
        line = self.line_at(self.pos)
        if len(self._open) >= DEEPEST_NESTING:
            self.raise_error(f"operations nest more than {DEEPEST_NESTING} deep")
        plain = lines.Line.at(self._text, self.pos, self.ssa_values)
        if plain and (model := self.models.get(plain.form) or lines.models.get(plain.form)):
            self.copies.add(op := model.copy(plain))
            if plain.result:
                self._register_ssa_definition(plain.result, op.results, self._current_token.span)
            self._resume_from(plain.end)
        else:
            op = super().parse_operation()
            self._open.pop()
            if plain and self.pos > plain.end and (model := lines.Model.of(op, plain)):
                self.models[plain.form] = model
        if not isinstance(op.location, builtin.FileLineColLoc):
            syntax.set_site(op, self._file, line)
        return op

    def parse_optional_type(self) -> Any:
        """A design names a few memrefs hundreds of times, and xDSL is slow to build one."""
        if not (plain := _PLAIN_TYPE.match(self._text, self.pos)):
            return super().parse_optional_type()
        self._resume_from(plain.end())
        return _plain_type(plain[0])

    def parse_optional_attr_dict(self) -> dict[str, Attribute]:
        if not (plain := _PLAIN_DICTIONARY.match(self._text, self.pos)):
            return super().parse_optional_attr_dict()
        self._resume_from(plain.end())
        return dict(_plain_dictionary(plain[0]))

    def parse_region(self, arguments: Sequence[Parser.Argument] | None = None) -> Region:
        """Adds the empty yield that MLIR leaves out. xDSL's own way to do so is not safe among threads."""
        region = super().parse_region(arguments)
        if self._open[-1] in (scf.ForOp, scf.IndexSwitchOp):
            if not region.blocks:
                region.add_block(Block())
            if not isinstance(region.blocks[-1].last_op, scf.YieldOp):
                region.blocks[-1].add_op(scf.YieldOp())
        return region

    def _get_op_by_name(self, name: str) -> type[Operation]:
        known = _OWN_OPS.get(name) or self.ctx.get_optional_op(name, dialect_stack=("builtin", "func"))
        if known is None or issubclass(known, builtin.UnregisteredOp):
            raise CompileError(
                f"{self._file}:{self.line_at(self.pos)}: the operation {name} is not supported; "
                "docs/npu.md lists those that are"
            )
        self._open.append(known)
        return known


def _prepared(text: str) -> str:
    """The same lines, without the tracer's settings, and in the forms that xDSL reads."""
    text = text.removeprefix("\ufeff")
    if "aie.trace" in text:
        text = _TRACING.sub(lambda match: "\n" * match[0].count("\n"), text)
    text = re.sub(r"scf\.while(?=\s*:)", "scf.while ()", text)
    text = _FORMER_CONTROL_PORT.sub(r"\1TileControl", text)
    # Until December 2025 a shim's channel gave its column, and at first its name was a global's.
    if names := {match[1] for match in _ALLOCATION_BY_COLUMN.finditer(text)}:
        declaration = r'memref\.global +"public" +@(\w+) *: *memref<[^>\n]*>'
        text = re.sub(declaration, lambda match: "" if match[1] in names else match[0], text)
        by_tile = r"%shim_of_\1 = aie.tile(\4, 0) aie.shim_dma_allocation @\1(%shim_of_\1, \2, \3)"
        text = _ALLOCATION_BY_COLUMN.sub(by_tile, text)
    if "loc(" not in text:
        return text
    # MLIR defines its locations after their uses. Only a plain file and line is of use here.
    plain = {name: place for name, place in _LOCATION.findall(text) if "#" not in place}
    return re.sub(r"\bloc\((#\w+)\)", lambda match: plain.get(match[1], ""), _LOCATION.sub("", text))


def parse_module(text: str, file: str = "aie.mlir") -> builtin.ModuleOp:
    """Parse and verify. `file` is what messages call the text."""
    if len(text) > LARGEST_TEXT:
        raise CompileError(f"{file}: a design has at most {LARGEST_TEXT:,} characters, not {len(text):,}")
    parser = _Parser(_prepared(text), file)
    try:
        module = parser.parse_module()
    except ParseError as error:
        raise CompileError(
            f"{file}:{parser.line_at(error.span.start)}: cannot read MLIR: {error.msg}"
        ) from None
    except (DiagnosticException, RecursionError, TypeError, ValueError) as error:
        reason = "it nests too deep" if isinstance(error, RecursionError) else error
        raise CompileError(f"{file}:{parser.line_at(parser.pos)}: cannot read MLIR: {reason}") from None
    with suppress(TypeError, ValueError):  # there is no such comment, or it was edited
        set_sites(module, json.loads(text.partition(_SITES)[2].partition("\n")[0]))
    verify(module, parser.copies)
    lines.remember(parser.models)
    return module


def sites(module: builtin.ModuleOp) -> list[tuple[str, int] | None]:
    return [(site.file, site.line) if site else None for site in map(syntax.site_of, module.walk())]


def set_sites(module: builtin.ModuleOp, given: Sequence[tuple[str, int] | None]) -> None:
    """Unless the module has gained or lost operations since they were listed."""
    if len(ops := list(module.walk())) == len(given):
        for op, site in zip(ops, given, strict=True):
            if site:
                syntax.set_site(op, *site)


def sites_comment(module: builtin.ModuleOp) -> str:
    """A last line, from which `parse_module` learns where in Python a design was written."""
    return f"{_SITES}{json.dumps(sites(module))}\n"


def verify(module: builtin.ModuleOp, copies: Collection[Operation] = ()) -> None:
    """Check the types and shape of every operation. Of a copy of another, only its place needs a check."""
    for op in module.walk():
        try:
            if op in copies and not op.has_trait(IsTerminator):
                for trait in op.traits:
                    trait.verify(op)
            else:
                op.verify(verify_nested_ops=False)
        except Exception as error:  # some of xDSL's verifiers raise a bare Exception
            reason = str(error).strip().partition("\n")[0]
            raise CompileError(
                f"{syntax.site_of(op) or 'design'}: {op.name} is not valid: {reason}"
            ) from None


def print_module(module: builtin.ModuleOp) -> str:
    # xDSL tells namesakes apart with a number after them, which may give the name of yet another value.
    named = [value for op in module.walk() for value in op.results if value.name_hint]
    hints = {value.name_hint for value in named}
    for value in named:
        stem, _, number = str(value.name_hint).rpartition("_")
        if number.isdigit() and stem in hints:
            value.name_hint = f"{value.name_hint}_"
    stream = io.StringIO()
    Printer(stream).print_op(module)
    return stream.getvalue().removeprefix("builtin.") + "\n"
