"""The variables that a statement of a region reads and writes, which put its processes in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.pointers import Place, Pointers
from anytile.fpga._simulator.hls.program import Access, Program
from anytile.fpga._simulator.hls.syntax import Variable, literal, text_of

_IS_PARAMETER = 4  # as in `Use`, of anytile_hls/runtime.hpp


class Uses:
    """Writes the calls of `use`, in anytile_hls/runtime.hpp, for the statements of one region."""

    def __init__(self, program: Program, pointers: Pointers, block: Node) -> None:
        self._program, self._pointers, self._block = program, pointers, block
        self.written: set[str] = set()
        """The variables that the statements so far may write. Even a `const` one gets its value late."""
        # What a called function reaches may be out of the region's sight, so a number stands for it.
        reached = [*self._through_calls(block), *(str(p) for p, _ in self._through_pointers(block, block))]
        self._numbers = {name: number for number, name in enumerate(reached)}

    def of(self, node: Node, fixed: Sequence[str] = (), counters: Sequence[str] = ()) -> list[str]:
        """The process has its own copy of each of `fixed` and `counters`, and changes only the latter."""
        local = syntax.scope(node)
        hidden = {*fixed, *counters, *syntax.declared_in(node)}
        constants = [
            *fixed,
            *(
                n
                for n, v in (self._program.outer_variables | local).items()
                if v.is_constant and n not in self.written
            ),
        ]
        accesses: dict[tuple[str, str, bool], Access] = defaultdict(lambda: Access.NONE)
        distant, callees = self._through_calls(node), [node]
        for mention in syntax.mentions(node):
            name = syntax.last_name(mention)
            is_plain = mention.type == "identifier"
            variable = (is_plain and local.get(name)) or self._program.outer_variable(mention)
            if not variable or (is_plain and name in hidden):
                continue
            is_called = syntax.is_called(mention)
            access = Access.BOTH if is_called else self._program.access(mention, variable)
            if not is_called:
                part = self._part(mention, variable, constants)
                accesses[name, text_of(part), _is_parameter(variable)] |= access
                if variable is not local.get(name):
                    distant[name] |= access
                elif (member := syntax.member_of(mention)) is not None:
                    distant[text_of(member)] |= access
            if variable is local.get(name):
                for target, how in self._targets(variable, access, local):
                    accesses[target.name, target.name, _is_parameter(target)] |= how
                if variable.value and variable.value.type == "lambda_expression":
                    for far, how in self._through_calls(variable.value).items():
                        distant[far] |= how
                    callees.append(variable.value)
        function = syntax.enclosing_function(node)
        for place, how in (each for callee in callees for each in self._through_pointers(callee, node)):
            if place.function == function and place.name in local:
                accesses[place.name, place.name, _is_parameter(local[place.name])] |= how
            else:
                distant[str(place)] |= how
        self.written |= {name for (name, _, _), how in accesses.items() if how & Access.WRITES}
        return [
            *(
                use(name, part, how | _IS_PARAMETER * shared)
                for (name, part, shared), how in accesses.items()
            ),
            *(
                use(name, f"::anytile::hls::stand_in<{self._numbers[name]}>", how)
                for name, how in distant.items()
                if name in self._numbers
            ),
        ]

    def _through_calls(self, node: Node) -> dict[str, Access]:
        """The globals and members that the functions which `node` calls use."""
        found: dict[str, Access] = defaultdict(lambda: Access.NONE)
        for call in syntax.walk(node, "call_expression"):
            owner = syntax.owner(call)
            for name, access in self._program.reach(syntax.callee(call)).items():
                if name in self._program.globals or owner is None:
                    found[name] |= access
                elif owner.type == "identifier":
                    found[f"{text_of(owner)}.{name}"] |= access
        return found

    def _through_pointers(self, node: Node, statement: Node) -> Iterator[tuple[Place, Access]]:
        """What `node` may reach through the pointers that globals and members keep."""
        if not (followed := self._pointers.followed(node)):
            return
        function, local = syntax.enclosing_function(statement), syntax.scope(statement)
        parameters = {Place(function, name) for name, v in local.items() if _is_parameter(v)}
        mentioned = {text_of(each) for each in syntax.mentions(node)}
        strangers = {
            Place(function, name) for name, v in local.items() if name not in mentioned and _is_private(v)
        }
        owners = {text_of(syntax.owner(call)) for call in syntax.walk(node, "call_expression")} - {""}
        for pointer, how in followed.items():
            found = self._pointers.origins(Place("", pointer), parameters, strangers)
            # A caller may pass the region a variable whose address it has also put in the pointer.
            found |= {p for p in parameters if self._pointers.origins(p, parameters) & found}
            for place in sorted(found):
                yield place, how
                if not place.function and place.name not in self._program.globals:
                    yield from ((Place("", f"{owner}.{place.name}"), how) for owner in sorted(owners))

    def _targets(
        self, variable: Variable, access: Access, local: dict[str, Variable]
    ) -> Iterator[tuple[Variable, Access]]:
        """A lambda stands for what it captures, and a pointer or an object for the arrays it was given."""
        value = variable.value
        if value and value.type == "lambda_expression":
            for mention in syntax.mentions(value):
                if (name := text_of(mention)) in local and name not in syntax.declared_in(value):
                    yield local[name], self._program.access(mention, local[name])
        elif not variable.count("reference"):  # which has the address of its target
            sources = [variable.declarator] + [
                assignment.named_children[-1]
                for assignment in syntax.walk(self._block, "assignment_expression")
                if text_of(assignment.named_children[0]) == variable.name
            ]
            for source in sources:
                for word in syntax.walk(source, "identifier", "type_identifier"):
                    target = local.get(text_of(word))
                    if target and target is not variable and syntax.is_address(word, target):
                        yield target, access

    def _part(self, mention: Node, variable: Variable, constants: Sequence[str]) -> Node:
        """`sums[row]` rather than `sums`, where the index is known as the process starts."""
        node = mention
        if variable.type_name in self._program.stream_holders and (member := syntax.member_of(mention)):
            return member
        for _ in range(variable.count("array")):
            parent = node.parent
            if not parent or parent.type != "subscript_expression" or parent.named_children[0] != node:
                break
            if any(text_of(n) not in constants for n in syntax.walk(parent.named_children[1], "identifier")):
                break
            node = parent
        member = syntax.member_of(node)
        if member and self._is_plain_member(variable, syntax.last_name(member)):
            return member
        parent = node.parent
        if parent and parent.type in ("pointer_expression", "binary_expression"):
            is_element = text_of(parent).startswith("&") and self._program.takes_one_element(parent)
            return node if is_element else mention
        return node

    def _is_plain_member(self, variable: Variable, name: str) -> bool:
        """Whether a member has an address within its object."""
        member = self._program.public_members.get(variable.type_name, {}).get(name)
        return not (
            member is None
            or variable.count("pointer")
            or name in self._program.bit_fields
            or name in self._program.kept_pointers
            or syntax.has_word(member.declaration, "static")
        )


def _is_private(variable: Variable) -> bool:
    """Whether it is a local object that is only ever used by its own name, as in `x.run()`."""
    home = variable.declaration.parent
    return (
        not variable.is_indirect
        and home is not None
        and all(
            mention.parent is not None and mention.parent.type == "field_expression"
            for mention in syntax.mentions(home)
            if text_of(mention) == variable.name and mention.start_byte >= variable.declarator.end_byte
        )
    )


def use(name: str, expression: str, how: int) -> str:
    return f"::anytile::hls::use({literal(name)}, {expression}, {int(how)})"


def _is_parameter(variable: Variable) -> bool:
    """Memory that the caller owns is no ping-pong buffer: processes share it, with no handshake."""
    return variable.declaration.type.endswith("parameter_declaration") and variable.is_indirect
