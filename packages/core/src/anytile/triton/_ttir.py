"""Reads Triton's IR from its text, which has one operation to a line.

Triton's bindings show too few attributes to walk the module, and cannot print MLIR's generic form.
"""

from __future__ import annotations

import linecache
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from anytile._dtypes import Shape

ENDS = frozenset({"scf.yield", "scf.condition", "tt.return"})
"""A block that yields nothing may leave its end out."""

_VALUE = r"%[\w.$-]+(?:#\d+)?"
_STRING = r'"[^"]*"'
_TYPE = re.compile(r"(?:tensor<((?:\d+x)*))?(!tt\.ptr<)?(?:(?<=x)|\b)(i\d+|bf16|f\d+\w*)\b")


@dataclass
class Block:
    arguments: list[int] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)


@dataclass
class Operation:
    name: str
    text: str
    """What follows the name, for its attributes."""
    operands: list[int]
    results: list[int] = field(default_factory=list)
    regions: list[dict[str, Block]] = field(default_factory=list)
    """Each has its blocks by label. The first is its entry."""
    shape: Shape = ()
    element: str = ""
    """With `shape`, of the last type that it names. For a pointer, it is what that points at."""
    line: str = ""

    def attribute(self, pattern: str) -> str:
        found = re.search(pattern, self.text)
        return found[1] if found else ""

    @property
    def message(self) -> str:
        escaped = self.attribute(r'"([^"]*)"').encode()
        return re.sub(
            rb"\\(\\|\w\w)", lambda m: bytes.fromhex(m[1].decode().replace("\\", "5c")), escaped
        ).decode()

    @property
    def bodies(self) -> list[Block]:
        return [next(iter(region.values())) for region in self.regions]

    @property
    def combiner(self) -> str:
        """Of a reduction or a scan, if it is one operation on both arguments."""
        body = self.bodies[0]
        is_plain = len(body.operations) == 2 and sorted(body.operations[0].operands) == body.arguments
        return body.operations[0].name if is_plain else ""

    @property
    def successors(self) -> list[tuple[str, list[int]]]:
        """The labels that it may branch to, and what it passes to each."""
        operands = iter(self.operands[self.name == "cf.cond_br" :])
        targets = re.findall(r"(\^\w+)([^^]*)", self.text)
        return [(label, [next(operands) for _ in range(rest.count("%"))]) for label, rest in targets]

    def walk(self) -> Iterator[Operation]:
        for block in (block for region in self.regions for block in region.values()):
            for operation in block.operations:
                yield operation
                yield from operation.walk()


@dataclass
class Module:
    entry: Operation
    functions: Mapping[str, Operation]
    parameters: list[str]
    """The name and type of each of the entry's, as in `x: !tt.ptr<f32>`."""

    def callee(self, call: Operation) -> Operation:
        return self.functions[call.attribute(_SYMBOL)]


_SYMBOL = rf"@({_STRING}|[\w.$]+)"


def parse(text: str, library: str) -> Module:
    """An operation gets the innermost of its lines that is not in the folder `library`."""
    places = dict(re.findall(r"^(#loc\d*) = loc\((.*)\)$", text, re.MULTILINE))
    root = Operation("module", "", [], regions=[{"": Block()}])
    numbers, count = dict[str, int](), 0
    open_operations: list[tuple[Operation, list[str]]] = [(root, [])]

    def define(names: list[str]) -> list[int]:
        nonlocal count
        numbers.update(zip(names, range(count, count := count + len(names)), strict=True))
        return [numbers[name] for name in names]

    def finish(operation: Operation, results: list[str], tail: str, place: str) -> None:
        operation.results, operation.line = define(results), _user_line(place, places, library)
        for sizes, _, operation.element in _TYPE.findall(re.sub(f"{_STRING}|{_VALUE}", "", tail))[-1:]:
            operation.shape = tuple(map(int, sizes.split("x")[:-1]))

    for whole in text[re.search(r"^module.*\n", text, re.MULTILINE).end() :].splitlines():  # type: ignore[union-attr]
        line, place = re.fullmatch(r"\s*(.*?)(?: loc\((#loc\d*)\))?", whole).groups("")  # type: ignore[union-attr]
        plain, parent = re.sub(_STRING, '""', line), open_operations[-1][0]
        if line.startswith("}"):
            if parent is root:
                break
            if line.endswith("{"):
                parent.regions.append({"": Block()})
            else:
                finish(*open_operations.pop(), line, place)
        elif line.startswith("^"):
            if not parent.regions[-1].get("", Block()).operations:
                parent.regions[-1].pop("", None)
            parent.regions[-1][re.split(r"[(:]", line)[0]] = Block(define(re.findall(_VALUE, plain)))
        elif line:
            given, name, rest = re.fullmatch(r'(?:(%[^=]*) = )?"?([\w.]+)"?(.*)', line).groups("")  # type: ignore[union-attr]
            used = re.findall(_VALUE, re.sub(_STRING, "", rest))
            own = used if name == "tt.func" else re.findall(f"({_VALUE}) = ", re.sub(_STRING, "", rest))
            operation = Operation(name, rest, [numbers[each] for each in used if each not in own])
            [*parent.regions[-1].values()][-1].operations.append(operation)
            if line.endswith("{"):
                operation.regions.append({"": Block(define(own))})
                open_operations.append((operation, _result_names(given)))
            else:
                finish(operation, _result_names(given), rest, place)

    functions = {each.attribute(_SYMBOL): each for each in root.bodies[0].operations}
    entry = next(each for each in functions.values() if not each.text.startswith(" private"))
    return Module(entry, functions, re.findall(r"%([\w.$-]+: (?:!tt\.ptr<\w+|\w+))", entry.text))


def _result_names(text: str) -> list[str]:
    """`%x:2` is `%x#0` and `%x#1`."""
    groups = re.findall(rf"({_VALUE})(?::(\d+))?", text)
    return [f"{name}#{n}" if count else name for name, count in groups for n in range(int(count or 1))]


def _user_line(place: str, places: Mapping[str, str], library: str) -> str:
    text = places.get(place, "")
    if found := re.match(r'"([^"]*)":(\d+)', text):
        file, number = Operation("", text, []).message, int(found[2])
        source = linecache.getline(file, number).strip()
        return "" if file.startswith(library) else f"\n  {file}:{number}: {source}".removesuffix(": ")
    inner = (_user_line(each, places, library) for each in re.findall(r"#loc\d*", text))
    return next(filter(None, inner), "")
