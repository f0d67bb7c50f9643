"""Finds the values that decide where a kernel reads and writes, and how often. The host evaluates those."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from anytile.triton._ttir import ENDS, Module, Operation


class Slices:
    def __init__(self, module: Module) -> None:
        self._sources = defaultdict[int, list[int]](list)
        operations = [(each, function) for function in module.functions.values() for each in function.walk()]
        counts, addresses, conditions = list[int](), list[int](), list[int]()
        for operation, function in operations:
            for targets, sources in _flows(operation, function, module):
                for target, source in zip(targets, sources, strict=True):
                    self._sources[target].append(source)
            match operation.name, operation.operands:
                case "scf.for", operands:
                    counts += operands[:3]
                case "scf.condition", [condition, *_]:
                    counts.append(condition)
                case (("scf.if" | "cf.cond_br"), [condition, *_]):
                    conditions.append(condition)
                case "tt.load", operands:
                    addresses += operands[:2]
                case (("tt.store" | "tt.atomic_rmw"), [pointer, _, *mask]):
                    addresses += (pointer, *mask)
                case "tt.atomic_cas", [pointer, *_]:
                    addresses.append(pointer)
        self.used = {operand for operation, _ in operations for operand in operation.operands}
        self.counting = self._behind(counts)
        """What trip counts follow from."""
        self.addressing = self._behind([*counts, *addresses])
        """That, and what addresses and masks follow from."""
        self.steering = self._behind([*counts, *addresses, *conditions])
        """That, and what branches follow from."""

    def _behind(self, values: Iterable[int]) -> set[int]:
        found, pending = set[int](), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending += self._sources[value]
        return found


def _flows(
    operation: Operation, function: Operation, module: Module
) -> Iterator[tuple[Sequence[int], Sequence[int]]]:
    """Values, and those that they take on or are computed from."""
    bodies, operands, results = operation.bodies, operation.operands, operation.results
    ends = [next((each.operands for each in body.operations if each.name in ENDS), []) for body in bodies]
    match operation.name:
        case "scf.for":
            carried = bodies[0].arguments[1:]
            yield from ((carried, operands[3:]), (carried, ends[0]), (results, carried))
        case "scf.while":
            first, second = (body.arguments for body in bodies)
            yield from ((first, operands), (first, ends[1]), (second, ends[0][1:]), (results, ends[0][1:]))
        case "scf.if":
            yield from ((results, end) for end in (*ends, [operands[0]] * len(results)) if results)
        case "cf.br" | "cf.cond_br":
            blocks = function.regions[0]
            yield from ((blocks[label].arguments, passed) for label, passed in operation.successors)
        case "tt.call":
            callee = module.callee(operation)
            yield callee.bodies[0].arguments, operands
            yield from ((results, each.operands) for each in callee.walk() if each.name == "tt.return")
        case _:
            inner = [operand for each in operation.walk() for operand in each.operands]
            yield from ((results, [operand] * len(results)) for operand in (*operands, *inner))
