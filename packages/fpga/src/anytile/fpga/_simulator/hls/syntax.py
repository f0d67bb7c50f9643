"""Questions about C++ syntax trees, and edits to the text that they came from."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import tree_sitter_cpp
from tree_sitter import Language, Node, Parser

_CPP = Language(tree_sitter_cpp.language())
_NAMES = ("identifier", "type_identifier", "field_identifier", "operator_name", "destructor_name")
_LOOPS = ("for_statement", "for_range_loop", "while_statement", "do_statement")
_PASSING = ("parenthesized_expression", "cast_expression", "conditional_expression")


class Edit(NamedTuple):
    """Replaces a span with text that has no line break, so that every line keeps its number."""

    start: int
    end: int
    text: str


def insert(position: int, text: str) -> Edit:
    return Edit(position, position, text)


def apply(text: bytes | bytearray, edits: list[Edit]) -> str:
    """Insertions at one place keep their order."""
    pieces, done = [], 0
    for start, end, new in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        pieces += [text[done:start].decode(errors="surrogateescape"), new]
        done = end
    return "".join([*pieces, text[done:].decode(errors="surrogateescape")])


def parse(code: bytes | bytearray) -> Node:
    return Parser(_CPP).parse(bytes(code)).root_node


def text_of(node: Node | None) -> str:
    return " ".join((node.text or b"").decode(errors="surrogateescape").split()) if node else ""


def literal(text: str) -> str:
    """A C++ string literal."""
    return (
        '"'
        + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in os.fsencode(text))
        + '"'
    )


def walk(node: Node, *kinds: str, stop: tuple[str, ...] = ()) -> Iterator[Node]:
    """The nodes of these kinds, in the order of the text, but for those inside a node of a `stop` kind."""
    pending = [node]
    while pending:
        node = pending.pop()
        if node.type in kinds:
            yield node
        if node.type not in stop:
            pending += reversed(node.named_children)


def ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node


def is_loop(node: Node) -> bool:
    return node.type in _LOOPS


def last_name(node: Node | None) -> str:
    """The plain name in `ns::name<T>`, `object.name` and the like."""
    while node and node.type not in _NAMES:
        if node.type in ("dependent_name", "dependent_type"):
            node = node.named_children[0]
        else:
            node = node.child_by_field_name("name") or node.child_by_field_name("field")
    return text_of(node)


def callee(call: Node) -> str:
    return last_name(call.child_by_field_name("function"))


def layers(declarator: Node | None) -> list[Node]:
    """From a declarator inwards, through its pointers, arrays and so on, to the name."""
    found = []
    while declarator:
        found.append(declarator)
        if declarator.type in ("reference_declarator", "parenthesized_declarator", "variadic_declarator"):
            declarator = declarator.named_children[-1] if declarator.named_children else None
        else:
            declarator = declarator.child_by_field_name("declarator")
    return found


def has_word(declaration: Node, *words: str) -> bool:
    """Whether a declaration has a specifier such as `static` or `const`."""
    kinds = ("storage_class_specifier", "type_qualifier")
    return any(child.type in kinds and text_of(child) in words for child in declaration.children)


class Variable(NamedTuple):
    name: str
    declaration: Node
    declarator: Node

    def count(self, kind: str) -> int:
        return sum(layer.type == f"{kind}_declarator" for layer in layers(self.declarator))

    @property
    def is_constant(self) -> bool:
        return has_word(self.declaration, "const", "constexpr")

    @property
    def is_indirect(self) -> bool:
        return bool(self.count("pointer") or self.count("reference") or self.count("array"))

    @property
    def type_name(self) -> str:
        return last_name(self.declaration.child_by_field_name("type"))

    @property
    def value(self) -> Node | None:
        return self.declarator.child_by_field_name("value")


def variables(declaration: Node) -> list[Variable]:
    found = []
    for declarator in declaration.children_by_field_name("declarator"):
        inner = layers(declarator)[-1]
        names = inner.named_children if inner.type == "structured_binding_declarator" else [inner]
        found += [Variable(last_name(name), declaration, declarator) for name in names]
    return found


def signature(function: Node) -> Node | None:
    found = layers(function.child_by_field_name("declarator"))
    return next((layer for layer in found if layer.type.endswith("function_declarator")), None)


def function_name(function: Node) -> str:
    declarator = signature(function)
    return last_name(declarator and declarator.child_by_field_name("declarator"))


def enclosing_function(node: Node) -> str:
    """Its name, or nothing."""
    return next((function_name(each) for each in ancestors(node) if each.type == "function_definition"), "")


def parameters(function: Node) -> list[Variable]:
    """One that has no name is there too, with an empty one."""
    declarator = signature(function)
    listed = declarator and declarator.child_by_field_name("parameters")
    found = [each for each in (listed.named_children if listed else ()) if text_of(each) != "void"]
    return [next(iter(variables(each)), Variable("", each, each)) for each in found]


def unlabelled(statement: Node) -> Node:
    while statement.type in ("labeled_statement", "attributed_statement") and statement.named_child_count > 1:
        statement = statement.named_children[-1]
    return statement


def scope(node: Node) -> dict[str, Variable]:
    """The parameters and local variables that are declared before `node`."""
    found: list[Variable] = []
    for outer in reversed(list(ancestors(node))):
        if outer.type in ("function_definition", "lambda_expression"):
            found += parameters(outer)
        elif outer.type in ("compound_statement", "for_statement"):
            earlier = (unlabelled(each) for each in outer.named_children if each.end_byte <= node.start_byte)
            found += [v for each in earlier if each.type == "declaration" for v in variables(each)]
        elif outer.type == "declaration" and enclosing_function(
            outer
        ):  # `a`, for the value in `int a, b = a`
            found += [v for v in variables(outer) if v.declarator.end_byte <= node.start_byte]
    return {variable.name: variable for variable in found}


def declared_in(node: Node) -> set[str]:
    kinds = "declaration", "for_range_loop", "parameter_declaration", "optional_parameter_declaration"
    return {variable.name for each in walk(node, *kinds) for variable in variables(each)}


def mentions(node: Node) -> Iterator[Node]:
    """What could name a variable: `x`, `space::x` and `this->x`."""
    stop = "qualified_identifier", "template_function"
    for each in walk(node, "identifier", "qualified_identifier", "field_expression", stop=stop):
        if each.type != "field_expression" or each.named_children[0].type == "this":
            yield each


def is_called(node: Node) -> bool:
    return node.parent is not None and node.parent.child_by_field_name("function") == node


def member_of(mention: Node) -> Node | None:
    """`x.member`, if that is what follows, and it is no method."""
    parent = mention.parent
    is_field = parent and parent.type == "field_expression" and not is_called(parent)
    return parent if is_field else None


def owner(call: Node) -> Node | None:
    """The object whose method is called, unless it is the caller's own."""
    function = call.child_by_field_name("function")
    found = function.named_children[0] if function and function.type == "field_expression" else None
    return found if found and found.type != "this" else None


def is_address(mention: Node, variable: Variable) -> bool:
    """Whether the expression round a mention points into the variable, as `a + 1` and `&a[i]` do."""
    node, levels = mention, variable.count("array") + variable.count("pointer")
    while parent := node.parent:
        operator = text_of(parent.child_by_field_name("operator"))
        if parent.type == "pointer_expression":
            levels = max(levels, 0) + 1 if operator == "&" else levels - 1
        elif parent.type == "subscript_expression" or operator == "->":
            levels -= 1
        elif operator not in ("+", "-", "++", "--", ".") and parent.type not in _PASSING:
            break
        node = parent
    return levels > 0
