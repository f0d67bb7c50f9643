"""Makes a process of each statement of a DATAFLOW region."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.preprocessor import Unit
from anytile.fpga._simulator.hls.program import Access, Program
from anytile.fpga._simulator.hls.syntax import Edit, Variable, insert, literal, text_of

_IS_PARAMETER = 4  # as in `Use`, of anytile_hls/runtime.hpp
_WORK = ("expression_statement", "return_statement")
_BLOCKS = ("compound_statement", "else_clause")


def scope(node: Node) -> dict[str, Variable]:
    """The parameters and local variables that are declared before `node`."""
    found: list[Variable] = []
    for outer in reversed(list(syntax.ancestors(node))):
        if outer.type in ("function_definition", "lambda_expression"):
            found += syntax.parameters(outer)
        elif outer.type in ("compound_statement", "for_statement"):
            earlier = (
                syntax.unlabelled(each) for each in outer.named_children if each.end_byte <= node.start_byte
            )
            found += [v for each in earlier if each.type == "declaration" for v in syntax.variables(each)]
    return {variable.name: variable for variable in found}


class Region:
    """A region is the whole block that holds the pragma."""

    def __init__(
        self, program: Program, unit: Unit, block: Node, marked: Mapping[str, Sequence[Node]]
    ) -> None:
        """`marked` has the blocks that hold each kind of pragma."""
        self._program, self._unit, self._block, self._marked = program, unit, block, marked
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
        if node.type == "declaration" and not self._is_call(node):
            self._declaration(node)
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
        if all(variable.is_constant and not variable.is_indirect for variable in declared):
            for statement in node.named_children:
                self._statement(
                    syntax.unlabelled(statement),
                    [*copied, *(v.name for v in declared if v.declaration.end_byte <= statement.start_byte)],
                )
        else:  # its variables must outlive its processes
            self._process(node, copied)
            closing = self._edits.pop()
            self._edits += [*Region(self._program, self._unit, node, self._marked).edits(), closing]

    def _declaration(self, node: Node) -> None:
        """`int total = add_up(words);` is a process too. Any other declaration may only wait for one."""
        declared = syntax.variables(node)
        if not declared or syntax.has_word(node, "static", "thread_local", "constexpr", "extern"):
            return
        first, *others = declared
        is_assignable = not (
            others or first.is_constant or first.is_indirect or "auto" in text_of(node).split()
        )
        if is_assignable and first.value and self._calls_design(first.value):
            own = _use(first.name, first.name, Access.WRITES)
            name = syntax.layers(first.declarator)[-1]
            opening = self._opening(first.value, [own, *self._uses(first.value)], "[&]()")
            self._edits += [insert(name.end_byte, f"; {opening}{first.name} "), insert(node.end_byte, " });")]
        elif any(v.value and not v.count("reference") and not v.count("pointer") for v in declared):
            uses = ", ".join(self._uses(node))
            self._edits.append(insert(node.start_byte, f"anytile_region.await({{{uses}}}); "))

    def _process(self, node: Node, copied: list[str]) -> None:
        # Two loops may share one counter in C++. In hardware each has its own.
        local = scope(node)
        counters = [name for loop in syntax.walk(node, "for_statement") for name in _counters(loop)]
        counters = [name for name in counters if name not in _declared_in(node)]
        automatic = {
            name for name, variable in local.items() if not syntax.has_word(variable.declaration, "static")
        }
        captures = ["&", *sorted(automatic & {*copied, *counters})]
        uses = self._uses(node, copied, [name for name in counters if name in automatic])
        opening = self._opening(node, uses, f"[{', '.join(captures)}]() mutable")
        self._edits += [insert(node.start_byte, opening), insert(node.end_byte, " });")]

    def _opening(self, node: Node, uses: list[str], function: str) -> str:
        site = "::anytile::hls::Site::here()"
        return (
            f"anytile_region.start({literal(self._name(node))}, {{{', '.join(uses)}}}, {site}, {function} {{ "
        )

    def _uses(self, node: Node, fixed: Sequence[str] = (), counters: Sequence[str] = ()) -> list[str]:
        """The process has its own copy of each of `fixed` and `counters`, and changes only the latter."""
        local = scope(node)
        known = self._program.outer_variables | local
        hidden = {*fixed, *counters, *_declared_in(node)}
        accesses: dict[tuple[str, str], Access] = defaultdict(lambda: Access.NONE)
        for mention in _mentions(node):
            if (name := text_of(mention)) in known and name not in hidden:
                variable = known[name]
                access = self._program.access(mention, variable)
                accesses[name, _part(mention, variable, fixed)] |= access
                # A pointer to an array of the region stands for that array.
                for target in (
                    _mentions(variable.value) if variable.value and variable.count("pointer") else ()
                ):
                    if text_of(target) in local and local[text_of(target)].count("array"):
                        accesses[text_of(target), text_of(target)] |= access
        return [
            _use(name, part, access | _IS_PARAMETER * _is_parameter(known[name]))
            for (name, part), access in accesses.items()
        ]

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
        first = next(_mentions(call.child_by_field_name("arguments") or call), None)
        return f"{name}({text_of(first)})" if first else name

    def _calls_design(self, node: Node) -> bool:
        calls = map(syntax.callee, syntax.walk(node, "call_expression"))
        return node.type == "call_expression" and any(
            n in self._program.functions or n == "read" for n in calls
        )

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
        known = self._program.outer_variables | scope(node)
        names = map(text_of, _mentions(node.named_children[0]))
        return all(name in copied or name not in known or known[name].is_constant for name in names)


def _use(name: str, expression: str, how: int) -> str:
    return f"::anytile::hls::use({literal(name)}, {expression}, {int(how)})"


def _mentions(node: Node) -> Iterator[Node]:
    """The plain names in an expression that could be variables."""
    for name in syntax.walk(node, "identifier", stop=("qualified_identifier", "template_function")):
        if not (name.parent and name.parent.type == "call_expression" and name.next_named_sibling):
            yield name


def _part(mention: Node, variable: Variable, fixed: Sequence[str]) -> str:
    """`sums[row]` rather than `sums`, where the index is known as the process starts."""
    node = mention
    for _ in range(variable.count("array")):
        parent = node.parent
        if not parent or parent.type != "subscript_expression" or parent.named_children[0] != node:
            break
        if any(text_of(name) not in fixed for name in syntax.walk(parent.named_children[1], "identifier")):
            break
        node = parent
    is_address = node.parent and node.parent.type in ("pointer_expression", "binary_expression")
    return text_of(mention if is_address else node)


def _declared_in(node: Node) -> set[str]:
    declarations = syntax.walk(node, "declaration", "for_range_loop", "parameter_declaration")
    return {variable.name for each in declarations for variable in syntax.variables(each)}


def _counters(loop: Node) -> list[str]:
    """The variables that a `for` loop sets without declaring them."""
    start = loop.child_by_field_name("initializer")
    assignments = syntax.walk(start, "assignment_expression") if start else ()
    return [text_of(each.named_children[0]) for each in assignments]


def _is_parameter(variable: Variable) -> bool:
    """Memory that the caller owns is no ping-pong buffer: processes share it, with no handshake."""
    return variable.declaration.type.endswith("parameter_declaration") and variable.is_indirect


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
