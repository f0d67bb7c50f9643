"""Copies an operation that fills a line from one that was read before, which is many times quicker.

A design's cores differ only in the names of their values and symbols, and so do most lines of a sequence.
"""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr
from xdsl.ir import Attribute, Operation, SSAValue

from anytile.npu._mlir.dma import DescriptorOp

_MOST_MODELS = 4096
# It has no region, successor, alias or location. What follows starts another operation, or ends a block.
_PLAIN = r'(?:[^\n"#!^{}]|!aie\.)*'
_DICTIONARY = r'\{(?:[^\n"#!^{}]|"[\w.]+")*\}'
_LINE = re.compile(rf"(?:%(\w+) = )?([a-z]{_PLAIN}(?:{_DICTIONARY}{_PLAIN})?)(?=\n\s*(?:[%^}}]|\w+\.))")
_VALUE = re.compile(r"%([\w$.-]+)")
_SYMBOL = re.compile(r'(?:(?<=@)|(?<=sym_name = "))[\w$.]+')
_OFFSET = re.compile(r"(?<=[>] offset = )[1-9]\d{0,8}\b")

_string, _reference = functools.lru_cache(4096)(StringAttr), functools.lru_cache(4096)(SymbolRefAttr)


class Line(NamedTuple):
    result: str | None
    operands: list[SSAValue]
    symbols: list[str]
    offset: list[str]
    """Of a descriptor."""
    form: tuple[object, ...]
    """All but those."""
    end: int

    @classmethod
    def at(cls, text: str, position: int, visible: Mapping[str, Sequence[SSAValue]]) -> "Line | None":
        if not (line := _LINE.match(text, position)):
            return None
        values = [visible.get(name, ()) for name in _VALUE.findall(line[2])]
        if any(len(each) != 1 for each in values):
            return None
        operands, picture = (
            [value for (value,) in values],
            _OFFSET.sub("?", _SYMBOL.sub("?", _VALUE.sub("%", line[2]))),
        )
        form = picture, bool(line[1]), *(id(value.type) for value in operands)
        return cls(line[1], operands, _SYMBOL.findall(line[2]), _OFFSET.findall(line[2]), form, line.end())


class Model(NamedTuple):
    """It keeps its operands' types alive, as a `form` has their addresses."""

    kind: type[Operation]
    operand_types: tuple[Attribute, ...]
    result_types: tuple[Attribute, ...]
    properties: Mapping[str, Attribute]
    attributes: Mapping[str, Attribute]
    symbols: list[str]

    @classmethod
    def of(cls, op: Operation, line: Line) -> "Model | None":
        """None unless each name in the line shows where it belongs."""
        names = [*line.operands, *line.symbols]
        if line.offset and not isinstance(op, DescriptorOp):
            return None
        if op.regions or list(op.operands) != line.operands or len(set(names)) < len(names):
            return None
        if any(re.search(rf"\b{re.escape(name)}\b", str(line.form[0])) for name in line.symbols):
            return None
        if not {*line.symbols} <= {*_names([*op.properties.values(), *op.attributes.values()])}:
            return None
        types = tuple(op.operand_types), tuple(op.result_types)
        return cls(type(op), *types, dict(op.properties), dict(op.attributes), line.symbols)

    def copy(self, line: Line) -> Operation:
        names = dict(zip(self.symbols, line.symbols, strict=True))

        def renamed(attribute: Attribute) -> Attribute:
            if isinstance(attribute, StringAttr) and attribute.data in names:
                return _string(names[attribute.data])
            if isinstance(attribute, SymbolRefAttr) and attribute.root_reference.data in names:
                return _reference(names[attribute.root_reference.data])
            return ArrayAttr(map(renamed, attribute.data)) if isinstance(attribute, ArrayAttr) else attribute

        properties, attributes = (
            fields if self.symbols == line.symbols else {key: renamed(each) for key, each in fields.items()}
            for fields in (self.properties, self.attributes)
        )
        op = self.kind.create(
            operands=line.operands,
            result_types=self.result_types,
            properties=properties,
            attributes=attributes,
        )
        if line.offset and isinstance(op, DescriptorOp):
            op.static_offset = int(line.offset[0])
        return op


def _names(attributes: Iterable[Attribute]) -> Iterator[str]:
    """Those that a copy can change."""
    for each in attributes:
        if isinstance(each, ArrayAttr):
            yield from _names(each.data)
        elif isinstance(each, StringAttr | SymbolRefAttr):
            yield each.data if isinstance(each, StringAttr) else each.root_reference.data


models: dict[object, Model] = {}
"""From the designs that have been read and verified, by their forms."""


def remember(new: Mapping[object, Model]) -> None:
    if len(models) > _MOST_MODELS:
        models.clear()
    models.update(new)
