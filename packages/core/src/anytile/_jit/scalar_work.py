"""Makes a kernel count its own scalar work, which no header can see. anytile/scalar_work.hpp has the count.

Each block of statements is costed from its text, and starts with a call that adds that cost. So the count is
the same under every host compiler, and needs no build of its own. The text shows no types, and hides what is
in macros. Every line keeps its number, and the calls only add to a counter: text that is misread gets a wrong
cost or fails to compile. Only a macro that makes a string of a block, with `#`, can see them.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

_TOKEN = re.compile(
    r"""(?P<skipped> //(?:\\\r?\n|[^\n])* | /\*.*?\*/
                   | ^[ \t]*\#(?![ \t]*pragma)(?:/\*.*?\*/|//[^\n]*|\\\r?\n|[^\n])*
                   | (?:-?\d[\w.]*,\s*){32,} )  # a table, which may be megabytes long
      | \#[^\n]* | (?:u8|[uUL])?R"(?P<fence>[^\s()\\]{,16})\(.*?\)(?P=fence)"
      | "(?:\\\r\n|\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*'
      | \d(?:[eEpP][-+]|[\w.'])* | \w+(?:::\w+)* | -> | \+\+ | -- | && | \|\|
      | (?:<<|>>|[-+*/%&|^=!<>])=? | \S""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_CONSTANTS = re.compile(
    r"\#\s*define\s+(\w+)|\bconstexpr\b([^;({]*)|\btemplate\s*<([^>]*)|\bconst\s[\w ]+?(\w+)\s*=\s*\d\w*;"
)
_DECLARED = re.compile(r"\b\w+(?=\s*(?:=(?!=)|,|$))")
_LOOKS_CONSTANT = re.compile(r"\d.*|[A-Z][A-Z\d_]*|sizeof|.*::.*")
_NO_FUNCTION = re.compile(r"\w+_t|u?int\d*|char|short|long|unsigned|bool|float|double|sizeof|return|decltype")

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONTROL = frozenset({";", "for", "while", "do", "if", "switch"})
_SCOPES = frozenset({"struct", "class", "union", "enum", "namespace", "extern"})
_NO_PARAMETERS = frozenset({"alignas", "__attribute__", "decltype", "requires", "sizeof"})
_FREE = frozenset({"constexpr", "static_assert", "using", "typedef"})
_OPERATOR = re.compile(r"(?:[-+&|^]|<<|>>)=?|[~!?]|[=!<>]=|\+\+|--|&&|\|\|")
_AFTER_A_POINTER = frozenset({"", ">", ",", "*", "const", "volatile", "restrict", "__restrict"})


@dataclass
class Work:
    """One pass through a block, without the blocks inside it. Addresses and a loop's counter are free."""

    is_round: bool = False
    """Whether the block is the body of a loop."""
    hints: str | None = None
    """The pragmas and macros on the loops that it is in, or None if it is in none."""
    inner_loops: list[str] = field(default_factory=list)
    """The hints of each."""
    operations: int = 0
    products: int = 0
    """With the divisions by a constant, which a compiler makes products."""
    divisions: int = 0
    accesses: int = 0
    calls: int = 0


Cost: TypeAlias = Callable[[Work], tuple[int, int]]
"""Gives the two fields of a `ScalarWork`."""


@dataclass
class _Node:
    """A token, or a bracket with what is inside it."""

    text: str
    end: int = 0
    inside: list["_Node"] = field(default_factory=list)
    closed_at: int = 0
    has_statements: bool = False


_NOTHING = _Node("")


def count_scalar_work(text: str, cost: Cost) -> str | None:
    """None if it nests hundreds deep, or its brackets do not match, as the arms of an `#if` may cause."""
    if (nodes := _parse(text)) is None:
        return None
    counter = _Counter(text, cost)
    try:
        counter.statements(nodes, Work())
    except RecursionError:
        return None
    pieces, done = list[str](), 0
    for position, call in sorted(counter.calls):
        pieces += text[done:position], call
        done = position
    return "".join([*pieces, text[done:]])


def _parse(text: str) -> list[_Node] | None:
    open_brackets = [_Node("")]
    for token in _TOKEN.finditer(text):
        outer = open_brackets[-1]
        if token[0] in _CLOSERS.values():
            if _CLOSERS.get(outer.text) != token[0]:
                return None
            outer.closed_at = token.start()
            outer.has_statements = outer.text == "{" and any(map(_ends_statement, outer.inside))
            open_brackets.pop()
        elif not token["skipped"]:
            outer.inside.append(node := _Node(token[0], token.end()))
            if node.text in _CLOSERS:
                open_brackets.append(node)
    return None if open_brackets[1:] else open_brackets[0].inside


def _ends_statement(node: _Node) -> bool:
    return node.has_statements or node.text in _CONTROL


def _at(nodes: Sequence[_Node], index: int) -> _Node:
    return nodes[index] if 0 <= index < len(nodes) else _NOTHING


def _head(nodes: Sequence[_Node], start: int) -> Sequence[_Node]:
    """Up to the next semicolon, block or keyword of control."""
    stops = (index for index in range(start, len(nodes)) if _ends_statement(nodes[index]))
    return nodes[start : next(stops, len(nodes))]


def _words(nodes: Sequence[_Node]) -> Iterator[str]:
    for node in nodes:
        yield node.text
        yield from _words(node.inside)


def _opens_function(head: Sequence[_Node]) -> bool:
    for index in reversed(range(len(head))):
        if head[index].text in _SCOPES:
            return False
        if head[index].text == "(" and _at(head, index - 1).text not in _NO_PARAMETERS:
            return True
    return _at(head, len(head) - 1).text == "["


class _Counter:
    def __init__(self, text: str, cost: Cost) -> None:
        self._cost = cost
        self._constants = {
            name for found in _CONSTANTS.findall(text) for name in _DECLARED.findall("".join(found))
        }
        self.calls: list[tuple[int, str]] = []
        """What to put in the text, and where."""

    def statements(self, nodes: Sequence[_Node], work: Work) -> None:
        index = 0
        while index < len(nodes):
            index = self._statement(nodes, index, work)

    def _spend(self, work: Work, position: int, before: str = "", after: str = "") -> None:
        if any(cycles := self._cost(work)):
            self.calls.append((position, f"{before}anytile_spend({cycles[0]}, {cycles[1]}){after}"))

    def _block(self, braces: _Node, work: Work) -> None:
        self.statements(braces.inside, work)
        self._spend(work, braces.end, after=";")

    def _statement(self, nodes: Sequence[_Node], start: int, work: Work) -> int:
        """Returns where the next starts."""
        head = _head(nodes, start)
        stop = _at(nodes, index := start + len(head))
        if stop.text in ("for", "while", "do"):
            return self._loop(nodes, index, work, " ".join(_words(head)))
        if stop.text in ("if", "switch"):
            index += 1 + (is_free := _at(nodes, index + 1).text == "constexpr")
            if not is_free:
                work.operations += 1
                self._expression(_at(nodes, index).inside, work, is_value=True)
            if stop.text == "switch":  # nothing can stand before its first case
                self.statements(_at(nodes, index + 1).inside, Work(hints=work.hints))
                return index + 2
            index = self._statement(nodes, index + 1, work)
            return self._statement(nodes, index + 1, work) if _at(nodes, index).text == "else" else index
        if not stop.has_statements:
            if _FREE.isdisjoint(node.text for node in head):
                self._expression(head, work)
        elif not head or head[-1].text == ":":
            self._block(stop, Work(hints=work.hints))
        elif _opens_function(head):
            self._block(stop, Work())
        else:
            self.statements(stop.inside, Work(hints=work.hints))
        return index + 1

    def _loop(self, nodes: Sequence[_Node], index: int, outer: Work, hints: str) -> int:
        keyword = nodes[index].text
        header = _NOTHING if keyword == "do" else _at(nodes, index := index + 1)
        head = _head(nodes, index + 1)
        body = _at(nodes, index + 1 + len(head))
        hints += " " + " ".join(_words(head)) * body.has_statements  # Chess has its hints after the header
        outer.inner_loops.append(hints)
        work = Work(is_round=True, hints=(outer.hints or "") + hints)
        texts = [node.text for node in header.inside]
        if keyword == "while":
            self._expression(header.inside, work, is_value=True)
        if body.has_statements:
            self._block(body, work)
            after = index + 2 + len(head)
            return after + 3 if keyword == "do" else after
        # A macro may hide where a body without braces ends, so the call goes in the header.
        after = self._statement(nodes, index + 1, work)
        if keyword == "for" and texts.count(";") == 2:
            self._spend(work, header.closed_at, before="" if texts[-1] == ";" else ", ")
        elif keyword == "while" and "=" not in texts:
            self._spend(work, header.end, after=", ")
        return after

    def _is_constant(self, operand: _Node) -> bool:
        if operand.text == "(":
            return all(
                (not node.text[0].isalnum() and not node.inside) or self._is_constant(node)
                for node in operand.inside
            )
        return operand.text in self._constants or bool(_LOOKS_CONSTANT.fullmatch(operand.text))

    def _is_folded(self, nodes: Sequence[_Node], index: int) -> bool:
        """Whether this is an operator between two constants."""
        earlier, left, right = (_at(nodes, index + step) for step in (-2, -1, 1))
        return earlier.text not in ("*", "/", "%") and self._is_constant(left) and self._is_constant(right)

    def _expression(
        self, nodes: Sequence[_Node], work: Work, *, is_value: bool = False, is_address: bool = False
    ) -> None:
        """Until `is_value`, the nodes may be a declaration, whose stars and brackets are no work."""
        takes_address = False
        for index, node in enumerate(nodes):
            text, before, after = node.text, _at(nodes, index - 1).text, _at(nodes, index + 1)
            follows_operand = before in ("(", "[") or (before[-1:].isalnum() and before != "return")
            if node.has_statements:
                if before != "requires" and _at(nodes, index - 2).text != "requires":
                    self._block(node, Work())
            elif text in _CLOSERS:
                work.accesses += text == "[" and follows_operand
                if text == "(" and (before == ">" or (before[-1:].isalnum() and before[0].isalpha())):
                    work.calls += not _NO_FUNCTION.fullmatch(before)
                self._expression(
                    node.inside, work, is_value=True, is_address=is_address or takes_address or text == "["
                )
                takes_address = False
            elif "load" in text or "store" in text:
                takes_address = after.text in ("(", "<")
            elif self._is_folded(nodes, index):
                continue
            elif text in ("/", "%", "/=", "%="):
                is_constant = self._is_constant(after)
                work.divisions += not is_constant
                work.products += is_constant and not is_address
            elif text == "*" and (after.text in _AFTER_A_POINTER or (index and not is_value)):
                continue
            elif text == "->" or (text == "*" and not follows_operand):
                work.accesses += 1
            elif text.endswith("_cast"):
                work.calls -= 1
            elif not is_address:
                work.products += text in ("*", "*=")
                work.operations += bool(_OPERATOR.fullmatch(text))
            is_value = is_value or text == "return" or text.endswith("=")
