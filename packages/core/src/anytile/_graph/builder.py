"""Builds graphs, folding constants and sharing subexpressions on the way."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from anytile._graph.ir import REDUCTIONS, Node, Op, Span

_COMMUTATIVE = frozenset({Op.ADD, Op.MULTIPLY, Op.MINIMUM, Op.MAXIMUM, Op.EQUAL, Op.AND, Op.OR})

_FOLDS: dict[Op, Callable[..., Any]] = {
    Op.ADD: np.add,
    Op.SUBTRACT: np.subtract,
    Op.MULTIPLY: np.multiply,
    Op.DIVIDE: np.divide,
    Op.MINIMUM: np.minimum,
    Op.MAXIMUM: np.maximum,
    Op.NEGATIVE: np.negative,
    Op.ABSOLUTE: np.absolute,
    Op.RECIPROCAL: np.reciprocal,
    Op.SQRT: np.sqrt,
    Op.EXP: np.exp,
    Op.LOG: np.log,
    Op.TANH: np.tanh,
    Op.ERF: math.erf,
    Op.ERFC: math.erfc,
    Op.EXPIT: lambda x: 1 / (1 + np.exp(-x)),
}


class Builder:
    """Values are positions in `nodes`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._positions: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        if node not in self._positions:
            self._positions[node] = len(self.nodes)
            self.nodes.append(node)
        return self._positions[node]

    def constant(self, value: float) -> int:
        with np.errstate(over="ignore", under="ignore"):
            return self.add(Node(Op.CONSTANT, bits=int(np.float32(value).view(np.uint32))))

    def apply(self, op: Op, *args: int) -> int:
        simpler = self._simplify(op, args)
        return self.verbatim(op, *args) if simpler is None else simpler

    def verbatim(self, op: Op, *args: int) -> int:
        return self.add(Node(op, tuple(sorted(args)) if op in _COMMUTATIVE else args, self._span(op, args)))

    def finish(self, results: Sequence[int]) -> tuple[tuple[Node, ...], tuple[int, ...]]:
        """The nodes that `results` need, and the results' new positions. Equal results are told apart."""
        distinct: list[int] = []
        for result in results:
            while result in distinct:
                result = self.verbatim(Op.NEGATIVE, self.verbatim(Op.NEGATIVE, result))
            distinct.append(result)
        moved = {old: new for new, old in enumerate(sorted(self.dependencies(distinct)))}
        nodes = (
            replace(self.nodes[old], args=tuple(moved[a] for a in self.nodes[old].args)) for old in moved
        )
        return tuple(nodes), tuple(moved[result] for result in distinct)

    def dependencies(self, results: Sequence[int]) -> set[int]:
        """`results`, and all that they are computed from."""
        needed = set(results)
        for position in range(max(results), -1, -1):
            if position in needed:
                needed.update(self.nodes[position].args)
        return needed

    def _span(self, op: Op, args: Sequence[int]) -> Span:
        if op in REDUCTIONS:
            return Span.PER_ROW
        spans = {self.nodes[arg].span for arg in args} - {Span.SCALAR}
        if op is Op.MATMUL or len(spans) > 1:
            return Span.FULL
        return spans.pop() if spans else Span.SCALAR

    def _simplify(self, op: Op, args: Sequence[int]) -> int | None:
        """Only rewrites that hold for every value, NaN and signed zeros included."""
        known = [node.value if node.op is Op.CONSTANT else None for node in (self.nodes[a] for a in args)]
        if op in _FOLDS and None not in known:
            with np.errstate(all="ignore"):
                return self.constant(float(_FOLDS[op](*map(np.float64, known))))
        match op, known:
            case (Op.MULTIPLY | Op.DIVIDE, [_, 1.0]):
                return args[0]
            case Op.MULTIPLY, [1.0, _]:
                return args[1]
            case Op.DIVIDE, [_, float(divisor)] if _has_exact_reciprocal(divisor):
                return self.apply(Op.MULTIPLY, args[0], self.constant(1 / divisor))
            case ((Op.NEGATIVE | Op.NOT), _) if self.nodes[args[0]].op is op:
                return self.nodes[args[0]].args[0]
            case Op.STAGE, _ if self.nodes[args[0]].op is op:
                return args[0]
        return None


def _has_exact_reciprocal(value: float) -> bool:
    fraction, exponent = math.frexp(value)
    return abs(fraction) == 0.5 and abs(exponent) < 126
