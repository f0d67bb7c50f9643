"""Rewrites the IR where several operations together mean something simpler than each does alone."""

from collections import defaultdict

from anytile._dtypes import Shape
from anytile.triton._ttir import Module, Operation

_SPREADING = frozenset({"tt.broadcast", "tt.expand_dims", "tt.splat"})


def simplify(module: Module) -> None:
    graph = _Graph(module)
    for operation in graph.operations:
        if operation.name == "tt.ptr_to_int":
            _test_for_null(operation, graph)
        elif operation.name == "math.exp" and operation.element == "f32":
            _softmax(operation, graph)


class _Graph:
    def __init__(self, module: Module) -> None:
        self.operations = [each for function in module.functions.values() for each in function.walk()]
        self._makers = {result: each for each in self.operations for result in each.results}
        self._users = defaultdict[int, list[Operation]](list)
        for operation in self.operations:
            for operand in operation.operands:
                self._users[operand].append(operation)

    def maker(self, value: int) -> Operation:
        """An argument's has no name."""
        return self._makers.get(value) or Operation("", "", [])

    def users(self, operation: Operation) -> list[Operation]:
        return self._users[operation.results[0]]

    def reduction(self, spread: int, source: int, combiner: str) -> list[Operation]:
        """The steps from `source`, if each element of `spread` combines the row of it that it lies in."""
        steps = [self.maker(spread)]
        while steps[0].name in _SPREADING:
            steps.insert(0, self.maker(steps[0].operands[0]))
        first = steps[0]
        if first.name != "tt.reduce" or first.combiner != combiner:
            return []
        if first.shape:
            axes = [each.attribute(r"axis = (\d+)") for each in steps if each.name != "tt.broadcast"]
            return steps if first.operands == [source] and axes == [axes[0]] * 2 else []
        whole = self.maker(first.operands[0])  # with no axis given, Triton flattens the block
        if whole.name == "tt.reshape" and whole.operands == [source]:
            return [whole, *steps]
        return steps if first.operands == [source] else []


def _test_for_null(cast: Operation, graph: _Graph) -> None:
    """`if pointer:`."""

    def is_test(user: Operation) -> bool:
        other = graph.maker(user.operands[-1])
        is_zero = other.name == "arith.constant" and other.text.startswith(" 0 :")
        return user.name == "arith.cmpi" and user.attribute(r"(\w+),") in ("eq", "ne") and is_zero

    if all(map(is_test, graph.users(cast))):
        cast.name = "anytile.is_given"


def _softmax(exp: Operation, graph: _Graph) -> None:
    """`exp(x - max(x))`, and that over its sum."""
    shift = graph.maker(exp.operands[0])
    if shift.name != "arith.subf":
        return
    if not (peak := graph.reduction(shift.operands[1], shift.operands[0], "arith.maxnumf")):
        return
    exp.name = "anytile.exp_nonpositive"
    for divide in graph.users(exp):
        if divide.name != "arith.divf" or divide.operands[0] != exp.results[0]:
            continue
        total = graph.reduction(divide.operands[1], exp.results[0], "arith.addf")
        if _rows(total) != _rows(peak):
            continue
        # Triton's `/` may be two units out, and a sum of at least one has a normal reciprocal.
        divide.name = "anytile.scale_down"
        if len(graph.users(exp)) == 2 and all(len(graph.users(each)) == 1 for each in (*peak, shift, *total)):
            # Only the quotients are seen, and a NaN reaches them all through the sum.
            next(each for each in peak if each.regions).bodies[0].operations[0].name = "arith.maximumf"


def _rows(reduction: list[Operation]) -> list[tuple[str, Shape]]:
    """Equal for two reductions of like blocks, if they combine the same elements."""
    return [(each.attribute(r"axis = (\d+)"), each.shape) for each in reduction if each.regions]
