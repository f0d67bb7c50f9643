import numpy as np
import pytest
from scipy import special

from anytile._graph.binding import bind
from anytile._graph.expand import expand
from anytile._graph.ir import Op
from anytile.testing import reference
from anytile.testing._values import all_normal, sweep


def evaluate(graph, x):
    """In float32, a NumPy call a node."""
    special_names = {"and": np.logical_and, "or": np.logical_or, "not": np.logical_not}
    values = []
    for node in graph.nodes:
        leaves = {Op.INPUT: x, Op.CONSTANT: np.float32(node.value)}
        function = None if node.op in leaves else special_names.get(node.op) or getattr(np, node.op)
        values.append(function(*(values[arg] for arg in node.args)) if function else leaves[node.op])
    return values[graph.results[0]]


@pytest.mark.parametrize(
    "function", [special.erf, special.erfc, special.expit, np.tanh, lambda x: np.clip(1 / x, -3, 2)]
)
def test_primitives_in_terms_of_others(cpu, function):
    composed = {Op.ERF, Op.ERFC, Op.EXPIT, Op.TANH, Op.RECIPROCAL, Op.MINIMUM, Op.MAXIMUM}
    schedule = cpu.kernel(function).schedule(np.zeros(8, np.float32))
    graph = expand(bind(schedule.function, schedule.launches[0].group, None).graph, composed)
    assert graph.ops.isdisjoint(composed)
    x = np.concatenate(
        [sweep(np.dtype(np.float32)), np.float32([*np.linspace(-10, 10, 200_001), np.inf, -np.inf])]
    )
    with np.errstate(all="ignore"):
        got, want = evaluate(graph, x), reference(function, x)
    promised = all_normal(want) | ~np.isfinite(x)
    np.testing.assert_allclose(got[promised], want[promised], rtol=5e-6)
