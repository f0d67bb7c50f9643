"""The base of the operations, which reads and prints each one from a picture of its syntax."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias, TypeVar

from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import AnyAttr, IRDLOperation, OptPropertyDef, VariadicDef, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from anytile.npu._mlir import syntax
from anytile.npu._mlir.properties import Number, Property
from anytile.npu._mlir.syntax import INDEX, write

_Piece: TypeAlias = "str | tuple[_Piece, ...]"
_PIECE = re.compile(r"\[\[|\]\]|\{\w*\}|[$%^]?\w+|->|.")


class AieOp(IRDLOperation):
    """Properties have the names and types of mlir-aie's, so MLIR's generic form needs no code.

    `SYNTAX` is what follows the operation's name, as it is printed. In it `$name` is a property, `%name` an
    operand and `^name` a successor. `{}` is the dictionary, which has the properties that are not spelled
    out; `{body}` is the region, `{types}` the computed operands' types, and `{name}` one value's type.
    `[[...]]` may be absent, and is printed if its first property or operand is there.
    """

    SYNTAX: ClassVar[str] = "{}"
    RESULT: ClassVar[Attribute] = INDEX
    PROPERTIES: ClassVar[Mapping[str, Property[Any]]] = {}
    NUMBERS: ClassVar[Sequence[Number]] = ()

    def __init__(
        self,
        *operands: SSAValue,
        results: Sequence[Attribute] | None = None,
        regions: Sequence[Region] | None = None,
        successors: Sequence[Block] = (),
        **properties: Any,
    ) -> None:
        """Unless they are given, results have the type `RESULT` and regions have one empty block."""
        definition = self.get_irdl_definition()
        single = (name for name, each in definition.regions if not isinstance(each, VariadicDef))
        Operation.__init__(
            self,
            operands=operands,
            result_types=[self.RESULT] * len(definition.results) if results is None else results,
            regions=[Region(Block()) for _ in single] if regions is None else regions,
            successors=successors,
        )
        for name, declared in self.PROPERTIES.items():
            if name in properties:
                declared.__set__(self, properties.pop(name))
        if properties:
            raise TypeError(f"{self.name} has no property {', '.join(properties)}")

    def verify_(self) -> None:
        for declared in self.PROPERTIES.values():
            if declared.key not in self.properties and not declared.is_required:
                continue
            try:
                if declared.__get__(self) is None:
                    raise VerifyException(f"it needs {declared.key}")
            except TypeError:
                found = self.properties[declared.key]
                raise VerifyException(
                    f"{declared.key} must be {declared.kind.description}, not {found}"
                ) from None

    def parse_dictionary(self, parser: Parser) -> Self:
        return self.adopt(parser.parse_optional_attr_dict())

    def adopt(self, dictionary: Mapping[str, Attribute]) -> Self:
        known = self.get_irdl_definition().properties
        for key, value in dictionary.items():
            (self.properties if key in known else self.attributes)[key] = value
        return self

    def print_dictionary(self, printer: Printer, *spelled: str) -> None:
        hidden = {self.PROPERTIES[name].key for name in spelled}
        shown = [item for item in (self.attributes | self.properties).items() if item[0] not in hidden]
        printer.print_op_attributes(dict(sorted(shown)))

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands: list[SSAValue] = []
        successors: list[Block] = []
        fields: dict[str, Any] = {}
        dictionary: dict[str, Attribute] = {}

        def read(piece: _Piece) -> None:
            if isinstance(piece, tuple):
                first, *rest = (each for each in piece if each != " ")
                if parser.parse_optional_characters(str(first)):
                    for each in rest:
                        read(each)
            elif piece == "{}":
                dictionary.update(parser.parse_optional_attr_dict())
            elif piece == "{body}":
                fields["regions"] = [syntax.parse_body(parser)]
            elif piece == "{result}":
                fields["results"] = [parser.parse_type()]
            elif piece[0] == "{":
                parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            elif piece[0] == "^":
                successors.append(parser.parse_successor())
            elif piece[0] in "$%" and (declared := cls.PROPERTIES.get(piece[1:])):
                parse = syntax.parse_mixed if isinstance(declared, Number) else declared.kind.parse
                fields[piece[1:]] = parse(parser) if parse else declared.kind.decode(parser.parse_attribute())
            elif piece[0] == "%":
                operands.append(syntax.parse_value(parser))
            elif piece != " ":
                parser.parse_characters(piece)

        for piece in _pieces(cls.SYNTAX):
            read(piece)
        op = cls.__new__(cls)
        AieOp.__init__(op, *operands, successors=successors, **fields)
        return op.adopt(dictionary)

    def print(self, printer: Printer) -> None:
        pieces = list(self._present(_pieces(self.SYNTAX)))
        spelled = [piece[1:] for piece in pieces if piece[0] in "$%" and piece[1:] in self.PROPERTIES]
        for piece in pieces:
            if piece == "{}":
                self.print_dictionary(printer, *spelled)
            elif piece == "{body}":
                printer.print_region(self.regions[0], print_empty_block=False)
            elif piece == "{types}":
                printer.print_list(self.computed.types, printer.print_attribute)  # type: ignore[attr-defined]
            elif piece[0] == "{":
                write(printer, getattr(self, piece[1:-1]).type)
            elif piece[0] == "^":
                printer.print_block_name(getattr(self, piece[1:]))
            elif piece[0] in "$%":
                value, declared = getattr(self, piece[1:]), self.PROPERTIES.get(piece[1:])
                write(printer, declared.kind.spell(value) if declared else value)
            else:
                printer.print_string(piece)

    def _present(self, pieces: Sequence[_Piece]) -> Iterator[str]:
        for piece in pieces:
            if isinstance(piece, str):
                yield piece
                continue
            anchor = next(str(each) for each in piece if each[0] in ("$", "%") or each == "{types}")
            if anchor == "{types}":
                is_there = bool(self.computed)  # type: ignore[attr-defined]
            elif anchor[0] == "%":
                is_there = isinstance(getattr(self, anchor[1:]), SSAValue)
            else:
                is_there = getattr(self, anchor[1:]) != self.PROPERTIES[anchor[1:]].default
            if is_there:
                yield from self._present(piece)


@functools.cache
def _pieces(picture: str) -> tuple[_Piece, ...]:
    groups: list[list[_Piece]] = [[]]
    for piece in _PIECE.findall(picture):
        if piece == "[[":
            groups.append([])
        else:
            whole = tuple(groups.pop()) if piece == "]]" else piece
            groups[-1].append(whole)
    return tuple(groups[0])


Op = TypeVar("Op", bound=AieOp)


def operation(cls: type[Op]) -> type[Op]:
    """Define an operation to xDSL, with the properties that its class and bases declare."""
    members = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
    declared = {name: value for name, value in members.items() if isinstance(value, Property)}
    definition = irdl_op_definition(cls).get_irdl_definition()
    definition.properties.update({each.key: OptPropertyDef(AnyAttr()) for each in declared.values()})
    cls.PROPERTIES = declared
    cls.NUMBERS = [each for each in declared.values() if isinstance(each, Number)]
    return cls
