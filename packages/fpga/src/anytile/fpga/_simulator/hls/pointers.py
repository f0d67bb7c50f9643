"""Where the pointers and references that are kept in globals and members may lead.

A process can reach a variable through one without naming it. So the addresses that a program hands on, in
assignments, initialisers, calls and returns, are traced back from the pointer, by name and in no order.
"""

import functools
from collections import defaultdict
from collections.abc import Iterator, Set
from typing import NamedTuple

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.program import Access, Program
from anytile.fpga._simulator.hls.syntax import Variable, text_of

_RESULT = "return"
_BUILT_IN = ("primitive_type", "sized_type_specifier")


class Place(NamedTuple):
    function: str
    """Empty for a global or a member."""
    name: str

    def __str__(self) -> str:
        return f"{self.function}.{self.name}" if self.function else self.name


class _Source(NamedTuple):
    place: Place
    holder: str
    """The object that is given the address, if the statement names one."""


class Pointers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._kept = program.kept_pointers
        self._followed: dict[str, dict[str, Access]] = {}

    def followed(self, node: Node, own: Set[str] = frozenset()) -> dict[str, Access]:
        """The kept pointers that `node` and its callees use, and what they do to the targets.

        The objects in `own` are a callee's, and hold only addresses that its caller is seen to give it.
        """
        found: dict[str, Access] = defaultdict(lambda: Access.NONE)
        if not self._kept:
            return found
        for mention, variable in self._named(node):
            is_own = mention.type == "field_expression" and text_of(mention.named_children[0]) in own
            if self._kept.get(variable.name) is variable and not is_own:
                is_pointer = not variable.count("reference")
                found[variable.name] |= self._program.access(mention, variable, is_copy=is_pointer)
        for call in syntax.walk(node, "call_expression"):
            is_own = text_of(syntax.owner(call)) in own
            for name, access in list(self._followed_by(syntax.callee(call)).items()):
                if name in self._program.globals or not is_own:
                    found[name] |= access
        return {n: Access.READS if self._kept[n].is_constant else how for n, how in found.items()}

    def _followed_by(self, name: str) -> dict[str, Access]:
        if name not in self._followed:
            found = self._followed[name] = defaultdict(lambda: Access.NONE)
            for _, function in self._program.functions.get(name, ()):
                own = {
                    variable.name
                    for declaration in syntax.walk(function, "declaration")
                    for variable in syntax.variables(declaration)
                    if not variable.is_indirect and not syntax.has_word(declaration, "static")
                }
                body = function.child_by_field_name("body") or function
                for pointer, access in self.followed(body, own).items():
                    found[pointer] |= access
        return self._followed[name]

    def origins(self, start: Place, ends: Set[Place], strangers: Set[Place] = frozenset()) -> set[Place]:
        """Where the addresses in `start` come from, but for those that only `strangers` are given."""
        found, seen, pending = set(), {start}, [start]
        while pending:
            place = pending.pop()
            sources = self._sources.get(place, ()) if place not in ends or place == start else ()
            if not sources:
                found.add(place)
            for source, holder in sources:
                if source not in seen and Place(source.function, holder) not in strangers:
                    seen.add(source)
                    pending.append(source)
        return found

    @functools.cached_property
    def _sources(self) -> dict[Place, set[_Source]]:
        sources: dict[Place, set[_Source]] = defaultdict(set)
        for _, root in self._program.units:
            for place, target, value, holder in self._flows(root):
                if target.is_indirect or not _is_built_in(target):
                    within = value.parent.type if value.parent else ""
                    binds = bool(target.count("reference")) and within != "assignment_expression"
                    found = self._addresses(value, by_reference=binds)
                    if within == "argument_list":
                        # A testbench may pass the same arrays in another order the next time.
                        found = (each for each in found if each.function != "main")
                    sources[place] |= {_Source(each, holder) for each in found if each != place}
        return sources

    def _flows(self, root: Node) -> Iterator[tuple[Place, Variable, Node, str]]:
        """Each variable that is given a value, with that value and the object that holds the variable."""
        for node in syntax.walk(root, "assignment_expression"):
            left = node.named_children[0]
            holder = text_of(left.named_children[0]) if left.type == "field_expression" else ""
            while left.type == "subscript_expression":
                left = left.named_children[0]
            for mention, variable in self._named(left):
                is_copied = left == node.named_children[0] and not _is_built_in(variable)
                if mention == left and (variable.count("pointer") or is_copied):
                    yield _place(variable), variable, node.named_children[-1], holder
        for node in syntax.walk(root, "declaration", "field_declaration"):
            for variable in syntax.variables(node):
                yield from self._initialised(variable)
        for node in syntax.walk(root, "field_initializer"):
            if member := self._kept.get(syntax.last_name(node.named_children[0])):
                yield _place(member), member, node.named_children[-1], ""
            else:  # a base, or a member that is an object
                name = syntax.last_name(node.named_children[0])
                kind = self._program.outer_variables.get(name)
                yield from self._constructed(kind.type_name if kind else name, node.named_children[-1], "")
        for node in syntax.walk(root, "compound_literal_expression", "new_expression"):
            kind_name = syntax.last_name(node.child_by_field_name("type"))
            yield from self._constructed(kind_name, node.named_children[-1], "")
        for node in syntax.walk(root, "call_expression"):
            yield from self._passed(syntax.callee(node), node.named_children[-1], text_of(syntax.owner(node)))
        for name, functions in self._program.functions.items():
            for function in (each for _, each in functions if root in syntax.ancestors(each)):
                for result in syntax.variables(function):
                    for node in syntax.walk(function, "return_statement"):
                        yield Place(name, _RESULT), result, node, ""

    def _initialised(self, variable: Variable) -> Iterator[tuple[Place, Variable, Node, str]]:
        # The parser takes `Writer w(x);` for a function's declaration.
        is_local = bool(syntax.enclosing_function(variable.declaration))
        misread = variable.declarator.child_by_field_name("parameters") if is_local else None
        value = variable.value or variable.declaration.child_by_field_name("default_value") or misread
        if value:
            yield _place(variable), variable, value, ""
            if not _is_built_in(variable):
                yield from self._constructed(variable.type_name, value, variable.name)

    def _constructed(
        self, kind: str, values: Node, holder: str
    ) -> Iterator[tuple[Place, Variable, Node, str]]:
        yield from self._passed(kind, values, holder)
        if values.type == "initializer_list" and kind not in self._program.functions:
            for name in self._members(kind) & self._kept.keys():
                yield Place("", name), self._kept[name], values, holder

    def _members(self, kind: str) -> set[str]:
        """Those of an aggregate and of the aggregates in it. A type that is not known may be any of them."""
        classes = self._program.public_members
        if kind not in classes:
            return {name for members in classes.values() for name in members}
        inner = (
            m.type_name for m in classes[kind].values() if not (m.count("pointer") or m.count("reference"))
        )
        return {*classes[kind]}.union(
            *(self._members(each) for each in inner if each in classes.keys() - {kind})
        )

    def _passed(self, name: str, values: Node, holder: str) -> Iterator[tuple[Place, Variable, Node, str]]:
        for _, function in self._program.functions.get(name, ()):
            for parameter, value in zip(syntax.parameters(function), values.named_children, strict=False):
                yield Place(name, parameter.name), parameter, value, holder

    def _addresses(self, value: Node, *, by_reference: bool) -> Iterator[Place]:
        """The variables whose address `value` may be."""
        for mention, variable in self._named(value, stop=("subscript_argument_list", "lambda_expression")):
            if by_reference or syntax.is_address(mention, variable) or not _is_built_in(variable):
                is_member = mention.type == "field_expression" and variable.name not in self._kept
                has_owner = is_member and mention.named_children[0].type == "identifier"
                yield Place("", text_of(mention)) if has_owner else _place(variable)
        for call in syntax.walk(value, "call_expression"):
            functions = self._program.functions.get(syntax.callee(call), ())
            if any(result.is_indirect for _, each in functions for result in syntax.variables(each)):
                yield Place(syntax.callee(call), _RESULT)

    def _named(self, node: Node, stop: tuple[str, ...] = ()) -> Iterator[tuple[Node, Variable]]:
        """The variables and members that `node` mentions, but for streams."""
        kinds = "identifier", "type_identifier", "qualified_identifier", "field_expression"
        for mention in syntax.walk(node, *kinds, stop=("qualified_identifier", *stop)):
            name = syntax.last_name(mention)
            is_plain = mention.type.endswith("identifier") and mention.type != "qualified_identifier"
            variable = (is_plain and syntax.scope(mention).get(name)) or self._program.outer_variable(mention)
            if variable and variable.type_name not in self._program.stream_types:
                is_outer = variable is self._program.outer_variables.get(name)
                yield mention, self._kept.get(name, variable) if is_outer else variable


def _place(variable: Variable) -> Place:
    return Place(syntax.enclosing_function(variable.declaration), variable.name)


def _is_built_in(variable: Variable) -> bool:
    kind = variable.declaration.child_by_field_name("type")
    return kind is not None and kind.type in _BUILT_IN
