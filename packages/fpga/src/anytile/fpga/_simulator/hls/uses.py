"""The variables that a statement of a region reads and writes, which put its processes in order."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from anytile.fpga._simulator.hls import syntax
from anytile.fpga._simulator.hls.program import Access, Program
from anytile.fpga._simulator.hls.syntax import Variable, literal, text_of

_IS_PARAMETER = 4  # as in `Use`, of anytile_hls/runtime.hpp


class Uses:
    """Writes the calls of `use`, in anytile_hls/runtime.hpp, for the statements of one region."""

    def __init__(self, program: Program, block: Node) -> None:
        self._program, self._block = program, block
        # What a called function reaches may be out of the region's sight, so a number stands for it.
        self._numbers = {name: number for number, name in enumerate(self._through_calls(block))}

    def of(self, node: Node, fixed: Sequence[str] = (), counters: Sequence[str] = ()) -> list[str]:
        """The process has its own copy of each of `fixed` and `counters`, and changes only the latter."""
        local = syntax.scope(node)
        hidden = {*fixed, *counters, *syntax.declared_in(node)}
        constants = [
            *fixed,
            *(n for n, v in (self._program.outer_variables | local).items() if v.is_constant),
        ]
        accesses: dict[tuple[str, str, bool], Access] = defaultdict(lambda: Access.NONE)
        distant = self._through_calls(node)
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
        parent = node.parent
        if parent and parent.type in ("pointer_expression", "binary_expression"):
            is_element = text_of(parent).startswith("&") and self._program.takes_one_element(parent)
            return node if is_element else mention
        return node


def use(name: str, expression: str, how: int) -> str:
    return f"::anytile::hls::use({literal(name)}, {expression}, {int(how)})"


def _is_parameter(variable: Variable) -> bool:
    """Memory that the caller owns is no ping-pong buffer: processes share it, with no handshake."""
    return variable.declaration.type.endswith("parameter_declaration") and variable.is_indirect
