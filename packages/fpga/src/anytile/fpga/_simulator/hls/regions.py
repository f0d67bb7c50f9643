"""Makes a process of each statement of a DATAFLOW region."""

import re
from collections.abc import Mapping, Sequence

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.pointers import Pointers
from anytile.fpga._simulator.hls.preprocessor import Unit
from anytile.fpga._simulator.hls.program import Access, Program
from anytile.fpga._simulator.hls.syntax import Edit, Variable, insert, literal, text_of
from anytile.fpga._simulator.hls.uses import Uses, use

_WORK = ("expression_statement", "return_statement")
_UNEVALUATED = ("sizeof_expression", "decltype")
_BLOCKS = ("compound_statement", "else_clause")
_PARTS = (
    "subscript_expression",
    "field_expression",
    "pointer_expression",
    "call_expression",
    "parenthesized_expression",
    "initializer_list",
    "argument_list",
)
_TYPES = ("struct_specifier", "class_specifier", "union_specifier", "type_definition")


class Region:
    """A region is the whole block that holds the pragma."""

    def __init__(
        self,
        program: Program,
        pointers: Pointers,
        unit: Unit,
        block: Node,
        marked: Mapping[str, Sequence[Node]],
    ) -> None:
        """`marked` has the blocks that hold each kind of pragma."""
        self._program, self._unit, self._block, self._marked = program, unit, block, marked
        self._pointers, self._uses = pointers, Uses(program, pointers, block)
        self._edits: list[Edit] = []

    def edits(self, condition: str = "true") -> list[Edit]:
        block = self._block
        self._edits = [insert(block.start_byte + 1, f" ::anytile::hls::Region anytile_region({condition});")]
        for statement in block.named_children:
            self._statement(syntax.unlabelled(statement), [])
        return [*self._edits, insert(block.end_byte - 1, "anytile_region.join(); ")]

    def _statement(self, node: Node, copied: list[str]) -> None:
        """`copied` are variables whose scope ends before the region does, such as a loop's counter."""
        if node.type == "ERROR":
            raise self._unit.error(
                node.start_byte, f"cannot parse `{text_of(node)[:60]}` in a DATAFLOW region"
            )
        if node.type in _TYPES:  # the statements of its methods are not the region's
            return
        if node.type == "declaration" and not self._is_call(node):
            self._declaration(node)
        elif node.type == "return_statement" and self._drains_streams(node):
            start = f"anytile_region.await({{{', '.join(self._uses.of(node, copied))}}}); "
            joining = "::anytile::hls::Joining anytile_joining{anytile_region}; "
            self._edits += [insert(node.start_byte, f"{{ {start}{joining}"), insert(node.end_byte, " }")]
        elif _leaves(node):
            self._edits += [insert(node.start_byte, "{ anytile_region.join(); "), insert(node.end_byte, " }")]
        elif not _does_work(node) and not self._is_call(node):
            return
        elif self._is_unrolled(node):
            counters = [
                v.name for each in node.children_by_field_name("initializer") for v in syntax.variables(each)
            ]
            self._statement(node.named_children[-1], [*copied, *(counters or _counters(node))])
        elif self._is_decided(node, copied):
            for branch in node.named_children[1:]:
                self._statement(branch, copied)
        elif node.type in _BLOCKS and node not in self._marked["dataflow"]:
            self._inner_block(node, copied)
        else:
            self._process(node, copied)

    def _inner_block(self, node: Node, copied: list[str]) -> None:
        declared = [
            v for each in node.named_children if each.type == "declaration" for v in syntax.variables(each)
        ]
        if all(v.is_constant and not v.is_indirect and not self._is_late(v) for v in declared):
            for statement in node.named_children:
                self._statement(
                    syntax.unlabelled(statement),
                    [*copied, *(v.name for v in declared if v.declaration.end_byte <= statement.start_byte)],
                )
        else:  # its variables must outlive its processes
            self._process(node, copied)
            closing = self._edits.pop()
            inner = Region(self._program, self._pointers, self._unit, node, self._marked)
            self._edits += [*inner.edits(), closing]

    def _declaration(self, node: Node) -> None:
        """`int total = add_up(words);` is a process too. Any other declaration may only wait for one."""
        declared = syntax.variables(node)
        if not declared or syntax.has_word(node, "static", "thread_local", "constexpr", "extern"):
            return
        if declared[0].type_name == "task" and not declared[0].value:  # it takes only streams
            return
        if any(map(self._is_late, declared)):
            self._late_declaration(node, declared)
            return
        uses = self._uses.of(node) if any(map(_reads_at_once, declared)) else []
        uses += [each for variable in declared for each in self._operands(variable, syntax.scope(node))]
        if uses:
            self._edits.append(insert(node.start_byte, f"anytile_region.await({{{', '.join(uses)}}}); "))

    def _operands(self, variable: Variable, local: Mapping[str, Variable]) -> list[str]:
        """The results that an alias, a lambda or `T x(a)` needs as it is declared: `i`, in `T& x = a[i]`."""
        known = {n: v for n, v in {**self._program.globals, **local}.items() if n in self._uses.written}
        # The parser takes `T x(a)` for a function's declaration.
        value = variable.value or variable.declarator.child_by_field_name("parameters")
        if not value or _reads_at_once(variable):
            return []
        if value.type == "lambda_expression":
            names = _copied_by(value)
        else:
            names = [
                each
                for each in syntax.walk(value, "identifier", "type_identifier", stop=_UNEVALUATED)
                if text_of(each) in known
                and each != _base(value)
                and not syntax.is_address(each, known[text_of(each)])
            ]
        return [use(name, name, Access.READS) for name in map(text_of, names) if name in known]

    def _is_late(self, variable: Variable) -> bool:
        """Whether its value comes from the design's work, for which later statements must not wait."""
        value, program = variable.value, self._program
        if not value or any(syntax.walk(value, "lambda_expression")) or variable.count("pointer"):
            return False
        if variable.count("structured_binding"):
            return False
        if variable.type_name in (*program.stream_types, *program.stream_holders, "task"):
            return False
        # A reference to a constant keeps a temporary alive.
        is_kept = variable.is_constant and value.type == "call_expression" and not self._gives_alias(value)
        if (variable.count("reference") and not is_kept) or "[]" in text_of(_shape(variable)).replace(
            " ", ""
        ):
            return False
        names = syntax.walk(value, "identifier", stop=_UNEVALUATED)
        is_operand = any(text_of(each) in self._uses.written for each in names)
        return self._calls_design(value) or (is_operand and value.type != "argument_list")

    def _gives_alias(self, call: Node) -> bool:
        functions = self._program.functions.get(syntax.callee(call), ())
        return any(result.is_indirect for _, each in functions for result in syntax.variables(each))

    def _late_declaration(self, node: Node, declared: list[Variable]) -> None:
        """`T x = f(s);` becomes `Late<T> room; auto& x = room.value;` and a process that constructs it."""
        specifiers = self._unit.code[node.start_byte : declared[0].declarator.start_byte]
        kind = " ".join(specifiers.decode(errors="surrogateescape").split())
        self._blank(node.start_byte, declared[0].declarator.start_byte)
        self._edits += [
            Edit(each.start_byte, each.end_byte, ";") for each in node.children if each.type == ","
        ]
        for variable in declared:
            value, name, start = variable.value, variable.name, variable.declarator.start_byte
            if not value or not self._is_late(variable):
                direct = self._uses.of(value) if value and _reads_at_once(variable) else ()
                uses = ", ".join([*direct, *self._operands(variable, syntax.scope(variable.declarator))])
                self._edits.append(insert(start, f"anytile_region.await({{{uses}}}); {kind} "))
                continue
            room, is_listed = f"anytile_room{start}", value.type in ("initializer_list", "argument_list")
            if "auto" in kind.split():
                operand = text_of(value.named_children[0] if is_listed else value)
                stored = f"{'const ' * variable.is_constant}std::decay_t<decltype({operand})>"
            else:
                stored = f"{kind} {text_of(_shape(variable)).lstrip('& ').removeprefix(name)}"
            uses = ", ".join([use(name, f"{room}.storage", Access.WRITES), *self._uses.of(value)])
            self._blank(start, value.start_byte)
            self._edits += [
                insert(
                    value.start_byte,
                    f"::anytile::hls::Late<{stored}> {room}; auto& {name} = {room}.value(); "
                    f"{self._opening(value, [uses], '[&]()')}new ({room}.claim()) "
                    f"typename decltype({room})::Type{'' if is_listed else '('}",
                ),
                insert(value.end_byte, f"{'' if is_listed else ')'}; }})"),
            ]
            self._uses.written.add(name)

    def _blank(self, start: int, end: int) -> None:
        """Line by line, as the preprocessor's own lines may lie between."""
        words = re.finditer(rb"[^ \n]+", bytes(self._unit.code[start:end]))
        self._edits += [Edit(start + word.start(), start + word.end(), "") for word in words]

    def _process(self, node: Node, copied: list[str]) -> None:
        # Two loops may share one counter in C++. In hardware each has its own.
        local = syntax.scope(node)
        counters = [name for loop in syntax.walk(node, "for_statement") for name in _counters(loop)]
        counters = [
            name
            for name in {*counters} - syntax.declared_in(node)
            if name in local and _is_private_counter(local[name])
        ]
        automatic = [n for n in copied if n in local and not syntax.has_word(local[n].declaration, "static")]
        captures = ["&", *sorted({*automatic, *counters})]
        uses = self._uses.of(node, copied, counters)
        opening = self._opening(node, uses, f"[{', '.join(captures)}]() mutable")
        self._edits += [insert(node.start_byte, opening), insert(node.end_byte, " });")]

    def _opening(self, node: Node, uses: list[str], function: str) -> str:
        site = "::anytile::hls::Site::here()"
        return (
            f"anytile_region.start({literal(self._name(node))}, {{{', '.join(uses)}}}, {site}, {function} {{ "
        )

    def _name(self, node: Node) -> str:
        call = next(syntax.walk(node, "call_expression"), None)
        if (
            not call
            or node.type not in ("expression_statement", "call_expression")
            or not syntax.callee(call)
        ):
            if node.parent and node.parent.type == "labeled_statement":
                return text_of(node.parent.child_by_field_name("label"))
            kind = "loop" if syntax.is_loop(node) else "statement"
            return f"the {kind} at line {self._unit.site(node.start_byte)[1]}"
        name, file = syntax.callee(call), self._unit.site(node.start_byte)[0]
        if any(unit.site(each.start_byte)[0] == file for unit, each in self._program.functions.get(name, ())):
            return name
        # A function from another file is likely to serve several times, so its first argument tells which.
        names = syntax.mentions(call.child_by_field_name("arguments") or call)
        first = next((each for each in names if not syntax.is_called(each)), None)
        return f"{name}({text_of(first)})" if first else name

    def _calls_design(self, node: Node) -> bool:
        """What is `constexpr` may be needed as the program is compiled."""
        return any(
            name == "read" or any(not syntax.has_word(each, "constexpr") for _, each in functions)
            for name in map(syntax.callee, syntax.walk(node, "call_expression", stop=_UNEVALUATED))
            for functions in [self._program.functions.get(name, ())]
        )

    def _drains_streams(self, node: Node) -> bool:
        """Whether the other processes may be unable to end until this has run."""
        local = syntax.scope(node)
        kinds = {local[name].type_name for name in map(text_of, syntax.mentions(node)) if name in local}
        return self._calls_design(node) and not kinds.isdisjoint(self._program.stream_types)

    def _is_call(self, node: Node) -> bool:
        """`step<N>(x);` has the syntax of a declaration, too."""
        declared = syntax.variables(node) if node.type == "declaration" else []
        return any(
            v.declarator.type == "parenthesized_declarator" and v.type_name in self._program.functions
            for v in declared
        )

    def _is_unrolled(self, node: Node) -> bool:
        """Whether this is a loop that makes processes, rather than being one."""
        if node.type != "for_statement":
            return False
        body = node.named_children[-1]
        is_marked = any(
            block == body or block in syntax.ancestors(node)
            for block in self._marked["unroll"]
            if block.start_byte > self._block.start_byte
        )
        return is_marked and any(
            syntax.callee(c) in self._program.functions for c in syntax.walk(body, "call_expression")
        )

    def _is_decided(self, node: Node, copied: list[str]) -> bool:
        """Whether this is an `if` on constants, of which only one branch becomes hardware."""
        if node.type != "if_statement":
            return False
        local = syntax.scope(node)
        names = (each for each in syntax.mentions(node.named_children[0]) if text_of(each) not in copied)
        variables = (local.get(text_of(each)) or self._program.outer_variable(each) for each in names)
        return all(v.is_constant and v.name not in self._uses.written for v in variables if v)


def _shape(variable: Variable) -> Node | None:
    """The declarator of a variable that has a value, without that."""
    return variable.declarator.child_by_field_name("declarator")


def _reads_at_once(variable: Variable) -> bool:
    is_alias = variable.count("reference") or variable.count("pointer")
    return variable.value is not None and variable.value.type != "lambda_expression" and not is_alias


def _base(value: Node) -> Node:
    """The object that `a.b[i]`, `&a[i]` or `a.data()` leads into."""
    while value.type in _PARTS and value.named_children:
        value = value.named_children[0]
    return value


def _copied_by(function: Node) -> list[Node]:
    """The names that a lambda may capture by value."""
    captures = function.named_children[0]
    if text_of(captures).replace(" ", "").startswith("[="):
        return list(syntax.walk(function, "identifier"))
    return [each for each in syntax.walk(captures, "identifier") if text_of(each.prev_sibling) != "&"]


def _counters(loop: Node) -> list[str]:
    """The variables that a `for` loop sets without declaring them."""
    start = loop.child_by_field_name("initializer")
    assignments = syntax.walk(start, "assignment_expression") if start else ()
    return [text_of(each.named_children[0]) for each in assignments]


def _is_private_counter(variable: Variable) -> bool:
    """Whether it is used only in loops that start by setting it, so that none needs another's value."""
    if variable.count("reference") or syntax.has_word(variable.declaration, "static"):
        return False
    home = next(
        each
        for each in syntax.ancestors(variable.declaration)
        if each.type in ("compound_statement", "function_definition", "lambda_expression")
    )
    return all(
        any(
            loop.type == "for_statement"
            and (start := loop.child_by_field_name("initializer"))
            and variable.name in (*_counters(loop), *syntax.declared_in(start))
            for loop in syntax.ancestors(mention)
        )
        for mention in syntax.mentions(home)
        if text_of(mention) == variable.name and mention.start_byte >= variable.declarator.end_byte
    )


def _does_work(node: Node) -> bool:
    """An assertion is no hardware, and nor is a loop that holds only pragmas."""
    work = [each for each in syntax.walk(node, *_WORK) if each.named_children]
    calls = syntax.walk(node, "call_expression") if syntax.is_loop(node) else ()
    return any("__assert_fail" not in text_of(each) for each in work) or (not work and any(calls))


def _leaves(node: Node) -> bool:
    """Whether a statement can jump out of itself."""
    for jump in syntax.walk(
        node, "return_statement", "break_statement", "continue_statement", stop=("lambda_expression",)
    ):
        around = [each for each in syntax.ancestors(jump) if each.start_byte >= node.start_byte]
        caught = any(
            syntax.is_loop(each) or (each.type, jump.type) == ("switch_statement", "break_statement")
            for each in around
        )
        if jump.type == "return_statement" or not caught:
            return True
    return False
