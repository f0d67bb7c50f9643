"""Gives meaning, for the simulator, to the pragmas that a host compiler ignores.

DATAFLOW, STREAM and PIPELINE become the statements of anytile_hls/runtime.hpp. Every line keeps its number,
so messages point into the source that the user saw.
"""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.checks import heap_checks, variable_checks
from anytile.fpga._simulator.hls.pointers import Pointers
from anytile.fpga._simulator.hls.preprocessor import Pragma, Unit
from anytile.fpga._simulator.hls.program import Program
from anytile.fpga._simulator.hls.regions import Region
from anytile.fpga._simulator.hls.syntax import Edit, Variable, insert, literal, text_of

_RUNTIME = "::anytile::hls"
_NAMED = re.compile(r"^\W*(?:this->)?(?:\w+::)*(\w*).*")  # the `x` of `space::x[i].member`
_STREAM_OPTIONS = ("variable", "depth", "type", "dim", "off", "if")


def enact(program: Program, top: str, checks_all: bool = False) -> list[str]:
    """The text to compile for each of the program's units."""
    top = top.rpartition("::")[2]
    names, inlined = _shared_stream_names(program), _inlined_regions(program)
    pointers = Pointers(program)
    return [
        syntax.apply(
            unit.text,
            [
                *(variable_checks(root) if checks_all else ()),
                *heap_checks(unit, root),
                *_edits(program, pointers, unit, root, top, names, inlined),
            ],
        )
        for unit, root in program.units
    ]


def _edits(
    program: Program,
    pointers: Pointers,
    unit: Unit,
    root: Node,
    top: str,
    shared_names: set[str],
    inlined: set[Node],
) -> Iterator[Edit]:
    for function in (function for where, function in program.functions.get(top, ()) if where is unit):
        body = function.child_by_field_name("body")
        assert body
        names = [parameter.name for parameter in syntax.parameters(function) if parameter.name]
        ports = ", ".join(f"{_RUNTIME}::parameter({literal(name)}, {name})" for name in names)
        yield insert(body.start_byte + 1, f" {_RUNTIME}::Top anytile_top({{{ports}}});")

    for declaration in _local_declarations(root):
        yield from _declaration(program, declaration, shared_names)

    marked: dict[str, list[Node]] = defaultdict(list)
    regions: dict[Node, str] = {}
    for pragma in unit.pragmas:
        place = _place(root, pragma)
        condition = pragma.options.get("if", "(true)")
        if place.type == "compound_statement":
            marked[pragma.kind].append(place)
            if pragma.kind == "dataflow":
                regions[place] = condition
            elif pragma.kind == "inline" and place in inlined:
                regions.setdefault(place, condition)
            elif statement := _statement(program, pragma, place):
                yield Edit(pragma.start, pragma.end, f"if {condition} {statement}")
        elif syntax.is_loop(place) and pragma.kind != "dataflow":  # before a body that has no braces
            body = place.child_by_field_name("body") or place
            marked[pragma.kind].append(body)
            if statement := _statement(program, pragma, place):
                yield Edit(pragma.start, pragma.end, f"{{ if {condition} {statement}")
                yield insert(body.end_byte, " }")
        elif pragma.kind in ("dataflow", "stream"):
            raise unit.error(
                pragma.start,
                f"cannot tell which block this {pragma.kind.upper()} pragma is in; it must stand between the "
                "statements of a function, in braces",
            )
    for block, condition in regions.items():
        yield from Region(program, pointers, unit, block, marked).edits(condition)


def _place(root: Node, pragma: Pragma) -> Node:
    place = root.named_descendant_for_byte_range(pragma.start, pragma.end) or root
    while place.type in ("labeled_statement", "case_statement") and place.parent:
        place = place.parent
    return place


def _inlined_regions(program: Program) -> set[Node]:
    """The bodies of the INLINE functions that regions call, if they join their own calls with streams."""
    pending, bodies = [], defaultdict(list)
    for unit, root in program.units:
        for pragma in unit.pragmas:
            place = _place(root, pragma)
            if pragma.kind == "dataflow":
                pending.append(place)
            elif pragma.kind == "inline" and place.parent and place.parent.type == "function_definition":
                bodies[syntax.enclosing_function(place)].append(place)
    reached = []
    while pending:
        for statement in map(syntax.unlabelled, pending.pop().named_children):
            calls = statement.named_children if statement.type == "expression_statement" else []
            called = [body for call in calls for body in bodies.pop(syntax.callee(call), ())]
            pending += called
            reached += called
    return {
        body
        for body in reached
        if any(_is_stream(program, v) for each in body.named_children for v in syntax.variables(each))
    }


def _statement(program: Program, pragma: Pragma, block: Node) -> str | None:
    options = pragma.options
    if pragma.kind == "pipeline":
        return f"{_RUNTIME}::initiate({options.get('ii', 1)});"
    if pragma.kind != "stream" or options.get("type", "fifo").lower() != "fifo":
        return None
    known = program.outer_variables | syntax.scope(
        next(each for each in block.children if each.end_byte > pragma.start)
    )
    streams = re.split(r",(?![^\[]*\])", options.get("variable", ""))
    depth = f"{options['depth']}, true" if "depth" in options else "0, false"
    calls = [
        f"{_RUNTIME}::declare_stream({name}, {depth});"
        if (variable := _NAMED.sub(r"\1", name)) in known
        else _misspelt("variable", variable, known)
        for name in streams
    ]
    calls += [_misspelt("option", name, _STREAM_OPTIONS) for name in options if name not in _STREAM_OPTIONS]
    return f"{{ {' '.join(calls)} }}"


def _misspelt(kind: str, name: str, known: Iterable[str]) -> str:
    problem = f"names the {kind} `{name}`, but there is none here" if name else "has no variable="
    guess = "".join(f"; did you mean `{each}`?" for each in difflib.get_close_matches(name, list(known), 1))
    return f"{_RUNTIME}::refuse_pragma({literal(f'has a STREAM pragma that {problem}{guess}')});"


def _local_declarations(root: Node) -> Iterator[Node]:
    return (
        each
        for each in syntax.walk(root, "declaration")
        if each.parent and each.parent.type == "compound_statement"
    )


def _is_stream(program: Program, variable: Variable) -> bool:
    return variable.type_name in program.stream_types and not (
        variable.count("reference") or variable.count("pointer")
    )


def _shared_stream_names(program: Program) -> set[str]:
    """The names that streams in several functions have. Each such stream is known as `function.name`."""
    functions = defaultdict(set)
    for _, root in program.units:
        for declaration in _local_declarations(root):
            for variable in syntax.variables(declaration):
                if _stream_paths(program, variable) and syntax.enclosing_function(declaration) != "main":
                    functions[variable.name].add(syntax.enclosing_function(declaration))
    return {name for name, where in functions.items() if len(where) > 1}


def _declaration(program: Program, node: Node, shared_names: set[str]) -> Iterator[Edit]:
    declared = syntax.variables(node)
    is_task = text_of(node.child_by_field_name("type")) in ("hls::task", "::hls::task")
    is_task &= not any(variable.count("reference") or variable.count("pointer") for variable in declared)
    if is_task or syntax.has_word(node, "thread_local"):
        yield from _per_process(node, declared)
    function = syntax.enclosing_function(node)
    for variable in declared:
        is_shared = variable.name in shared_names and function != "main"
        for path in _stream_paths(program, variable):
            name = f"{function}.{path}" if is_shared else path
            yield insert(node.end_byte, f" {_RUNTIME}::name_streams({path}, {literal(name)});")


def _stream_paths(program: Program, variable: Variable) -> list[str]:
    """The variable, if it is a stream or an array of them, or else such members of it."""
    if _is_stream(program, variable):
        return [variable.name]
    members = (
        ()
        if variable.is_indirect or variable.is_constant
        else program.public_members.get(variable.type_name, {}).values()
    )
    return [f"{variable.name}.{member.name}" for member in members if _is_stream(program, member)]


def _per_process(node: Node, declared: list[Variable]) -> Iterator[Edit]:
    """In Vitis's simulator each task is a thread. Here they are fibers, so `thread_local T x(a);` becomes

    `typedef T Type; auto& x = own([&] { return new Type(a); });`
    """
    kind = f"anytile_type{node.start_byte}"
    for specifier in node.children:
        if specifier.type == "storage_class_specifier":
            yield Edit(specifier.start_byte, specifier.end_byte, "")
    yield insert(node.start_byte, "typedef ")
    yield insert(declared[0].declarator.start_byte, f"{kind}; ")
    for variable in declared:
        declarator, name = variable.declarator, variable.name
        opening = f"auto& {name} = {_RUNTIME}::own([&] {{ "
        # The parser takes `task t(f, x)` for a function's declaration.
        start = variable.value or declarator.child_by_field_name("parameters")
        shape = declarator.child_by_field_name("declarator") if start else declarator
        assert shape
        if start and text_of(start).startswith("("):
            naming = f"{_RUNTIME}::name_task({literal(name)}); " if variable.type_name == "task" else ""
            yield Edit(shape.start_byte, shape.end_byte, f"{opening}{naming}return new {kind}")
            yield insert(declarator.end_byte, "; })")
        else:  # as a member, it may be an array, and have any initialiser
            yield insert(shape.start_byte, f"{opening}struct Box {{ {kind} ")
            yield insert(declarator.end_byte, f"; }}; return &(new Box())->{name}; }})")
    for comma in node.children:
        if comma.type == ",":
            yield Edit(comma.start_byte, comma.end_byte, ";")
