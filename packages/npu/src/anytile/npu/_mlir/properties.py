"""The properties of operations, which are stored as MLIR's attributes and read as Python's values."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from xdsl.dialects import builtin
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, IntegerAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.parser import Parser

from anytile.npu._mlir import syntax
from anytile.npu._mlir.syntax import Mixed, Symbol

T = TypeVar("T")
A = TypeVar("A", bound=Attribute)


@dataclass(frozen=True)
class Kind(Generic[T]):
    """The type of a property. `decode` raises `TypeError` for an attribute of another."""

    description: str
    decode: Callable[[Any], T]
    encode: Callable[[T], Attribute]
    parse: Callable[[Parser], T] | None = None
    """How an operation's own syntax spells it, if not as the attribute."""
    spell: Callable[[T], object] = lambda value: value


def _as(kind: type[A], attribute: Attribute) -> A:
    if not isinstance(attribute, kind):
        raise TypeError
    return attribute


def _integer(attribute: Attribute) -> int:
    value: int = _as(IntegerAttr, attribute).value.data
    return value


def _integer_kind(stored: builtin.IntegerType) -> Kind[int]:
    encode = functools.lru_cache(1024)(lambda value: IntegerAttr(int(value), stored))
    return Kind("an integer", _integer, encode, lambda parser: parser.parse_integer())


def _dense_kind(stored: builtin.IntegerType) -> Kind[tuple[int, ...]]:
    @functools.lru_cache(1024)
    def encode(values: tuple[int, ...]) -> Attribute:
        return DenseArrayBase.from_list(stored, values)

    return Kind("an array<...>", lambda each: tuple(_as(DenseArrayBase, each).get_values()), encode)


def choice(*names: T, first: int = 0) -> Kind[T]:
    """An enumeration, which MLIR stores as a number."""

    def decode(attribute: Attribute) -> T:
        if not 0 <= (index := _integer(attribute) - first) < len(names):
            raise TypeError
        return names[index]

    def parse(parser: Parser) -> T:
        start, name = parser.pos, parser.parse_identifier_or_str_literal()
        if name not in names:
            parser.raise_error(f"expected {description}, not {name}", start)
        return name

    description = f"{', '.join(map(str, names[:-1]))} or {names[-1]}"
    return Kind(description, decode, lambda name: I32.encode(names.index(name) + first), parse)


def listed(item: Kind[T]) -> Kind[tuple[T, ...]]:
    def parse(parser: Parser) -> tuple[T, ...]:
        assert item.parse
        one = functools.partial(item.parse, parser)
        return tuple(parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, one) or ())

    return Kind(
        f"a list in which each is {item.description}",
        lambda attribute: tuple(map(item.decode, _as(ArrayAttr, attribute).data)),
        lambda values: ArrayAttr([item.encode(value) for value in values]),
        parse,
        lambda values: [item.spell(value) for value in values],
    )


def data(holder: type[syntax.Record[T]]) -> Kind[T]:
    """The value inside one of the dialect's own attributes."""
    return Kind(
        f"#{holder.name}", lambda each: _as(holder, each).data, holder, holder.parse_parameter, holder.spell
    )


def attribute(kind: type[A], description: str) -> Kind[A]:
    return Kind(description, functools.partial(_as, kind), lambda value: value)


I8, I32, I64 = map(_integer_kind, (builtin.i8, builtin.i32, builtin.i64))
U32 = _integer_kind(builtin.IntegerType(32, builtin.Signedness.UNSIGNED))
I32_ARRAY, I64_ARRAY = map(_dense_kind, (builtin.i32, builtin.i64))
BOOL: Kind[bool] = Kind(
    "true or false",
    lambda each: isinstance(each, builtin.UnitAttr) or bool(_integer(each)),
    lambda value: builtin.BoolAttr.from_bool(bool(value)),
)
TEXT: Kind[str] = Kind("a string", lambda each: _as(StringAttr, each).data, StringAttr)
NAME: Kind[str] = Kind("a string", TEXT.decode, StringAttr, lambda p: p.parse_symbol_name().data, Symbol)
"""That of a symbol, where it is defined."""
REFERENCE: Kind[str] = Kind(
    "a @name", lambda each: _as(SymbolRefAttr, each).root_reference.data, SymbolRefAttr, NAME.parse, Symbol
)
ANY = attribute(Attribute, "an attribute")


class Property(property, Generic[T]):
    """xDSL lets a class of operations have `property` members, so this is one. Setting None removes it."""

    def __init__(self, kind: Kind[Any], key: str, default: Any, is_required: bool = False) -> None:
        self.kind, self.key, self.default, self.is_required = kind, key, default, is_required

    def __set_name__(self, owner: type, name: str) -> None:
        self.key = self.key or name

    def __get__(self, op: Any, owner: type | None = None) -> T:  # type: ignore[override]
        if op is None:
            return self  # type: ignore[return-value]
        stored = op.properties.get(self.key)
        value: T = self.absent(op) if stored is None else self.kind.decode(stored)
        return value

    def __set__(self, op: Operation, value: T | None) -> None:
        if value is None or (self.default is not None and value == self.default):
            op.properties.pop(self.key, None)
        else:
            op.properties[self.key] = self.kind.encode(value)

    def absent(self, op: Any) -> Any:
        return self.default


class Number(Property[Mixed]):
    """A property, or else an operand: mlir-aie made operands of many numbers in July 2026.

    Those that are operands are the operation's last, in the order of their declarations.
    """

    def __set__(self, op: Operation, value: Mixed | None) -> None:
        if isinstance(value, SSAValue):
            op.operands = [*op.operands, value]
        elif value is not None:
            op.properties[self.key] = self.kind.encode(value)

    def absent(self, op: Any) -> Any:
        computed = [each for each in op.NUMBERS if each.key not in op.properties]
        operands: Sequence[SSAValue] = op.computed
        return next(iter(operands[computed.index(self) :]), self.default)


def required(kind: Kind[T], key: str = "") -> Property[T]:
    """`key` is mlir-aie's name for it, where ours is another."""
    return Property(kind, key, None, is_required=True)


def optional(kind: Kind[T], key: str = "") -> Property[T | None]:
    return Property(kind, key, None)


def defaulted(kind: Kind[T], default: T, key: str = "") -> Property[T]:
    return Property(kind, key, default)


def number(kind: Kind[int], key: str = "", default: int | None = None) -> Number:
    return Number(kind, key, default, is_required=default is None)
