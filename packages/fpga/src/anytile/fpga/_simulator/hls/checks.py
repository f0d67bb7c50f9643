"""Adds to a design's text the checks that neither a header nor the compiler can make."""

from collections.abc import Iterator

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.preprocessor import Unit
from anytile.fpga._simulator.hls.syntax import Edit, insert, literal

_ALLOCATORS = ("malloc", "calloc", "realloc", "aligned_alloc")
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


def unwritten_checks(root: Node) -> Iterator[Edit]:
    # A jump may not pass a guard.
    jumping = {syntax.enclosing_function(each) for each in syntax.walk(root, "goto_statement")}
    for declaration in _in_functions(root, "declaration"):
        block = declaration.parent
        assert block and block.parent
        is_plain = block.type == "compound_statement" and block.parent.type != "switch_statement"
        if is_plain and syntax.enclosing_function(declaration) not in jumping:
            yield from _guards(declaration)


def _in_functions(root: Node, *kinds: str) -> Iterator[Node]:
    for function in syntax.walk(root, "function_definition"):
        if (body := function.child_by_field_name("body")) and not syntax.has_word(function, "constexpr"):
            yield from syntax.walk(body, *kinds, stop=("function_definition",))


def _guards(declaration: Node) -> Iterator[Edit]:
    if syntax.has_word(declaration, *_NOT_FRESH) or declaration.has_error:
        return
    for variable in syntax.variables(declaration):
        layers = syntax.layers(variable.declarator)
        if all(layer.type in ("array_declarator", "identifier") for layer in layers):
            name, number = variable.name, variable.declarator.start_byte
            guard = f"::anytile::hls::Unwritten anytile_unwritten{number}({literal(name)}, {name});"
            yield insert(declaration.end_byte, f" {guard}")
