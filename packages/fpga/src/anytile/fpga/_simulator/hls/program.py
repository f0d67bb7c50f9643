"""What a design's files declare, and which variables each piece of its code reads and writes."""

import enum
from collections import defaultdict
from collections.abc import Sequence

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.preprocessor import Unit
from anytile.fpga._simulator.hls.syntax import Variable, text_of

_CHANNELS = ("stream", "stream_of_blocks", "round_robin", "load_balance")
_WIRES = ("ap_hs", "ap_vld", "ap_ack", "ap_none")
# Expressions that stand for their operand, a part of it, or what it points to.
_TRANSPARENT = (
    "parenthesized_expression",
    "cast_expression",
    "pointer_expression",
    "field_expression",
    "comma_expression",  # of ap_ints, a concatenation
)
_READERS = ("printf", "print", "memcmp")
_DEREFERENCES = ("subscript_expression", "pointer_expression")


class Access(enum.IntFlag):
    """As `Use` has them, in anytile_hls/runtime.hpp."""

    NONE = 0
    READS = 1
    WRITES = 2
    BOTH = 3


class Program:
    """Names are not resolved, so a call counts as one of every function that has its name."""

    def __init__(self, units: Sequence[Unit]) -> None:
        self.units = [(unit, syntax.parse(unit.code)) for unit in units]
        self.functions: dict[str, list[tuple[Unit, Node]]] = defaultdict(list)
        self.outer_variables: dict[str, Variable] = {}
        """Those outside any function: globals, and the members of classes."""
        self.globals: dict[str, Variable] = {}
        self.kept_pointers: dict[str, Variable] = {}
        """The pointers and references among them, but for those to streams."""
        self.bit_fields: set[str] = set()
        self.stream_types = {*_CHANNELS, *_WIRES}
        self._pointer_types: set[str] = set()
        self.stream_holders: set[str] = set()
        """The classes that have a stream among their members."""
        self.public_members: dict[str, dict[str, Variable]] = {}
        """Those that every class of a name has."""
        self._reaches: dict[str, dict[str, Access]] = {}
        self._accesses: dict[tuple[str, int], Access | None] = {}
        for unit, root in self.units:
            self._declare(unit, root)

    def _declare(self, unit: Unit, root: Node) -> None:
        for alias in syntax.walk(root, "type_definition", "alias_declaration"):
            self._declare_alias(alias)
        kinds = "function_definition", "declaration", "field_declaration"
        for node in syntax.walk(root, *kinds, stop=("compound_statement",)):
            if node.type == "function_definition":
                if node.child_by_field_name("body"):
                    self.functions[syntax.function_name(node)].append((unit, node))
            else:
                declared = {v.name: v for v in syntax.variables(node) if not v.count("function")}
                self.outer_variables |= declared
                self.globals |= declared if node.type == "declaration" else {}
                self.kept_pointers |= {name: v for name, v in declared.items() if self._is_pointer(v)}
                if any(child.type == "bitfield_clause" for child in node.children):
                    self.bit_fields |= declared.keys()
        for record in syntax.walk(root, "struct_specifier", "class_specifier"):
            if body := record.child_by_field_name("body"):
                self._declare_members(record, body)

    def _declare_alias(self, alias: Node) -> None:
        aliased = alias.child_by_field_name("type")
        names = {v.name for v in syntax.variables(alias)} or {syntax.last_name(alias)}
        is_pointer = any(v.count("pointer") for v in syntax.variables(alias))
        if aliased and aliased.type == "type_descriptor":
            is_pointer = any(syntax.walk(aliased, "abstract_pointer_declarator", stop=("template_type",)))
            aliased = aliased.child_by_field_name("type")
        if syntax.last_name(aliased) in self.stream_types:
            self.stream_types |= names
        elif is_pointer or syntax.last_name(aliased) in self._pointer_types:
            self._pointer_types |= names

    def _declare_members(self, record: Node, body: Node) -> None:
        aliases = syntax.variables(record.parent) if record.parent else ()
        names = {syntax.last_name(record), *(alias.name for alias in aliases)} - {""}
        public, is_public = {}, record.type == "struct_specifier"
        for node in body.named_children:
            if node.type == "access_specifier":
                is_public = text_of(node) == "public"
            for member in syntax.variables(node) if node.type == "field_declaration" else ():
                if self._holds_streams(member):
                    self.stream_holders |= names
                if is_public and not member.count("function"):
                    public[member.name] = member
        for name in names:
            earlier = self.public_members.get(name, public)
            self.public_members[name] = {n: member for n, member in public.items() if n in earlier}

    def _holds_streams(self, variable: Variable) -> bool:
        return variable.type_name in self.stream_types or variable.type_name in self.stream_holders

    def outer_variable(self, mention: Node) -> Variable | None:
        known = self.globals if mention.type == "qualified_identifier" else self.outer_variables
        return None if syntax.is_called(mention) else known.get(syntax.last_name(mention))

    def reach(self, name: str) -> dict[str, Access]:
        """What a function and its callees do to globals and to its own object's members, but for streams."""
        if name not in self._reaches:
            found = self._reaches[name] = defaultdict(lambda: Access.NONE)
            for _, function in self.functions.get(name, ()):
                own = syntax.declared_in(function)
                body = function.child_by_field_name("body") or function
                for mention in syntax.mentions(body):
                    variable = self.outer_variable(mention)
                    if not variable or text_of(mention) in own:
                        continue
                    if self._is_pointer(variable):  # pointers.py sees to its target
                        found[variable.name] |= Access.BOTH if _is_changed(mention) else Access.READS
                    elif not (variable.is_constant or self._holds_streams(variable)):
                        found[variable.name] |= self.access(mention, variable)
                for call in syntax.walk(body, "call_expression"):
                    for far, access in list(self.reach(syntax.callee(call)).items()):
                        if far in self.globals or syntax.owner(call) is None:
                            found[far] |= access
        return self._reaches[name]

    def _is_pointer(self, variable: Variable) -> bool:
        is_alias = variable.count("pointer") or variable.count("reference")
        return bool(is_alias or variable.type_name in self._pointer_types) and (
            variable.type_name not in self.stream_types
        )

    def takes_one_element(self, argument: Node) -> bool:
        """Whether a pointer is passed to a function that only ever follows it, as in `*p` and `p->x`."""
        listed = argument.parent
        if not (listed and listed.type == "argument_list" and listed.parent):
            return False
        position = listed.named_children.index(argument)
        uses = [
            name.parent
            for _, function in self.functions.get(syntax.callee(listed.parent), ())
            for parameter in syntax.parameters(function)[position : position + 1]
            for name in syntax.walk(function.child_by_field_name("body") or function, "identifier")
            if text_of(name) == parameter.name and name.parent
        ]
        return bool(uses) and all(
            use.type != "binary_expression" and text_of(use.child_by_field_name("operator")) in ("*", "->")
            for use in uses
        )

    def parameter_access(self, function: Node, parameter: Variable) -> Access:
        """What a function does to the object that its caller passes."""
        if parameter.is_constant:
            return Access.READS
        if parameter.count("variadic"):
            return Access.BOTH
        access = Access.NONE
        for name in syntax.walk(
            function.child_by_field_name("body") or function, "identifier", "type_identifier"
        ):
            if text_of(name) == parameter.name:
                access |= self.access(name, parameter, is_copy=not parameter.count("reference"))
        return access

    def access(self, name: Node, variable: Variable, *, is_copy: bool = False) -> Access:
        """What one mention does to a variable. Of a copy, only what it points to counts."""
        node, is_dereferenced = name, False
        # Whoever is given its address may write it.
        given_away = Access.BOTH if syntax.is_address(name, variable) else Access.READS
        while parent := node.parent:
            operator = text_of(parent.child_by_field_name("operator"))
            is_first = node == parent.named_children[0]
            changes_copy = is_copy and not is_dereferenced and not variable.type_name.endswith("burst_maxi")
            if parent.type in _TRANSPARENT or (parent.type == "subscript_expression" and is_first):
                is_dereferenced |= parent.type in _DEREFERENCES or operator == "->"
            elif parent.type == "update_expression":
                if not changes_copy:
                    return Access.BOTH
            elif parent.type == "assignment_expression":
                if not is_first:
                    return given_away
                return Access.READS if changes_copy else Access.WRITES if operator == "=" else Access.BOTH
            elif parent.type == "binary_expression" and operator in ("<<", ">>") and _is_statement(parent):
                return Access.WRITES if is_first == (operator == "<<") else Access.READS
            elif parent.type == "call_expression":
                if (access := self._method_access(parent)) is not None:
                    return Access.READS if changes_copy else access
            elif parent.type == "argument_list" and parent.parent:
                if not syntax.callee(parent.parent).endswith("_cast"):
                    access = self._argument_access(
                        parent.parent, parent.named_children.index(node), given_away
                    )
                    is_scalar = changes_copy and not variable.is_indirect and not variable.type_name
                    return Access.READS if is_scalar else access
                parent = parent.parent
            elif parent.type in ("init_declarator", "for_range_loop"):
                declarator = parent.child_by_field_name("declarator") or parent
                declaration = parent.parent if parent.type == "init_declarator" else None
                alias = Variable("", declaration or parent, declarator)
                is_alias = alias.count("pointer") or alias.count("reference")
                return Access.READS if alias.is_constant else Access.BOTH if is_alias else given_away
            elif parent.type == "return_statement":
                return Access.BOTH if _gives_reference(parent) else given_away
            elif parent.type in ("initializer_list", "initializer_pair"):
                return given_away
            elif parent.type in ("parameter_declaration", "parenthesized_declarator"):
                return self._misread_access(parent, given_away)
            elif not (operator in ("+", "-") or (parent.type == "conditional_expression" and not is_first)):
                break
            node = parent
        return Access.READS

    def _method_access(self, call: Node) -> Access | None:
        """What a method does to its object. None if that depends on what is done to its result."""
        method = syntax.callee(call)
        if method in ("write", "write_nb"):
            return Access.WRITES
        if method in ("read", "read_nb", "read_request", "empty", "full", "size"):
            return Access.READS
        if method in self.functions:
            signatures = [syntax.signature(function) for _, function in self.functions[method]]
            return Access.READS if all(s and syntax.has_word(s, "const") for s in signatures) else Access.BOTH
        return Access.BOTH if _is_statement(call) else None

    def _argument_access(self, call: Node, position: int, given_away: Access) -> Access:
        function, name = call.child_by_field_name("function"), syntax.callee(call)
        if call.type == "init_declarator" and call.parent:  # a constructor's arguments
            name = syntax.last_name(call.parent.child_by_field_name("type"))
            return (self._defined_access(name, position) or Access.READS) | given_away
        if function and function.type == "field_expression":
            if name in ("read", "read_nb"):
                return Access.WRITES
            if name in ("write", "write_nb"):
                return Access.READS
        if name in ("memcpy", "memmove", "memset"):
            return Access.READS if position else Access.WRITES
        if (known := self._defined_access(name, position)) is not None:
            return known
        if name in _READERS:
            return Access.READS
        # A library function that is called for its result is taken to leave the values it gets alone.
        return Access.BOTH if _is_statement(call) else given_away

    def _misread_access(self, node: Node, given_away: Access) -> Access:
        """The parser takes `Writer w(x);` for a function's declaration, and `step<N>(x);` for that of `x`."""
        declaration = next((each for each in syntax.ancestors(node) if each.type == "declaration"), node)
        name = syntax.last_name(declaration.child_by_field_name("type"))
        if node.type == "parenthesized_declarator" or not node.parent:
            return self._defined_access(name, 0) or given_away
        return given_away | (
            self._defined_access(name, node.parent.named_children.index(node)) or Access.READS
        )

    def _defined_access(self, name: str, position: int) -> Access | None:
        if (name, position) not in self._accesses:
            self._accesses[name, position] = Access.NONE  # what a recursive call adds
            found = None
            for _, function in self.functions.get(name, ()):
                listed = syntax.parameters(function)
                if position < len(listed) or (listed and listed[-1].count("variadic")):
                    parameter = listed[min(position, len(listed) - 1)]
                    found = (found or Access.NONE) | self.parameter_access(function, parameter)
            self._accesses[name, position] = found
        return self._accesses[name, position]


def _is_changed(mention: Node) -> bool:
    parent = mention.parent
    kinds = "assignment_expression", "update_expression"
    return parent is not None and parent.type in kinds and parent.named_children[0] == mention


def _is_statement(expression: Node) -> bool:
    return expression.parent is not None and expression.parent.type == "expression_statement"


def _gives_reference(statement: Node) -> bool:
    """Whether the function round a `return` gives a reference that can be assigned to."""
    kinds = "function_definition", "lambda_expression"
    function = next((each for each in syntax.ancestors(statement) if each.type in kinds), statement)
    return any(v.count("reference") and not v.is_constant for v in syntax.variables(function))
