"""Adds to a design's text the checks that neither a header nor the compiler can make."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.preprocessor import Unit
from anytile.fpga._simulator.hls.syntax import Edit, insert, literal

_ALLOCATORS = ("malloc", "calloc", "realloc", "aligned_alloc")
_FENCE = "::anytile::hls::Fence"
_NOT_FRESH = ("static", "extern", "thread_local", "const", "constexpr", "register")


def heap_checks(unit: Unit, root: Node) -> Iterator[Edit]:
    """A file that knows of synthesis may well allocate only where synthesis does not look."""
    for each in _in_functions(root, "new_expression", "call_expression"):
        is_call = each.type == "call_expression"
        allocates = (
            syntax.callee(each) in _ALLOCATORS if is_call else not each.child_by_field_name("placement")
        )
        if allocates and unit.site(each.start_byte)[0] not in unit.guarded_files:
            statement = next(
                node
                for node in syntax.ancestors(each)
                if node.parent and node.parent.type == "compound_statement"
            )
            yield insert(statement.start_byte, "::anytile::hls::allocates(); ")


def variable_checks(root: Node) -> Iterator[Edit]:
    # A jump may not pass a guard.
    jumping = {syntax.enclosing_function(each) for each in syntax.walk(root, "goto_statement")}
    for declaration in _in_functions(root, "declaration"):
        block = declaration.parent
        assert block and block.parent
        is_plain = block.type == "compound_statement" and block.parent.type != "switch_statement"
        is_fresh = not (syntax.has_word(declaration, *_NOT_FRESH) or declaration.has_error)
        if is_plain and is_fresh and syntax.enclosing_function(declaration) not in jumping:
            yield from _fences(declaration, block)
            yield from _guards(declaration)


def _in_functions(root: Node, *kinds: str) -> Iterator[Node]:
    for function in syntax.walk(root, "function_definition"):
        if (body := function.child_by_field_name("body")) and not syntax.has_word(function, "constexpr"):
            yield from syntax.walk(body, *kinds, stop=("function_definition",))


def _fences(declaration: Node, block: Node) -> Iterator[Edit]:
    """Makes the name of each array whose address is taken a reference to a copy, with room on each side."""
    declared = syntax.variables(declaration)
    words = re.findall(r"\w+", syntax.text_of(declaration))
    # A region may put off a value that is computed, and the copy has an alignment of its own.
    is_computed = any(any(syntax.mentions(each.value)) for each in declared if each.value)
    if is_computed or "alignas" in words or "aligned" in words:
        return
    for variable in declared:
        *outer, identifier = syntax.layers(variable.declarator)
        name, rank = variable.name, variable.count("array")
        if not rank or len(outer) > rank + variable.count("init") or words.count(name) > 1:
            continue
        later = (each for each in syntax.mentions(block) if each.start_byte >= declaration.end_byte)
        uses = [each for each in later if syntax.text_of(each) == name]
        shows_reference = any(each.parent and each.parent.type == "decltype" for each in uses)
        if shows_reference or not any(syntax.is_address(each, variable) for each in uses):
            continue
        bare, room, fence = (f"anytile_{part}{identifier.start_byte}" for part in ("bare", "room", "fence"))
        yield Edit(identifier.start_byte, identifier.end_byte, bare)
        # With `__typeof__`, since no template takes an array whose length is not a constant.
        yield insert(
            declaration.end_byte,
            f" char {room}[sizeof {bare} + {_FENCE}::extra_bytes];"
            f" {_FENCE} {fence}({literal(name)}, {'*' * (rank - 1)}{bare}, sizeof {bare}, {room});"
            f" __typeof__({bare})& {name} = *(__typeof__({bare})*){fence}.array();",
        )


def _guards(declaration: Node) -> Iterator[Edit]:
    for variable in syntax.variables(declaration):
        layers = syntax.layers(variable.declarator)
        if all(layer.type in ("array_declarator", "identifier") for layer in layers):
            name, number = variable.name, variable.declarator.start_byte
            guard = f"::anytile::hls::Unwritten anytile_unwritten{number}({literal(name)}, {name});"
            yield insert(declaration.end_byte, f" {guard}")
