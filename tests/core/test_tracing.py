import functools
import math

import numpy as np
import pytest
from ml_dtypes import bfloat16
from scipy import special

import anytile as at
from anytile import ops
from anytile._dtypes import BFLOAT16, FLOAT32
from anytile._graph import Extent, Op, Span, expand
from anytile._graph.binding import bind, identifier
from anytile._graph.tracing import record_function
from anytile.testing import assert_ulp, reference
from anytile.testing._values import all_normal, normal, sweep

X = normal((4, 6))
CAPTURED = np.ones(6, bfloat16)


@pytest.fixture(scope="module")
def dev():
    with at.device("cpu") as device:
        yield device


def bound(function, *shapes, dtype=BFLOAT16):
    return bind(record_function(function).trace(len(shapes), dtype), "f", dtype, shapes)


def operations(function, inputs=1):
    return [node.op for node in bound(function, *[(8,)] * inputs).graph.nodes if node.args]


def test_subexpressions_are_shared_and_dead_ones_dropped():
    assert operations(lambda a, b: [np.log(a), np.exp(a + b) * np.exp(b + a)][1], 2) == [
        "add",
        "exp",
        "multiply",
    ]


def test_constants_fold():
    assert operations(lambda x: x * np.exp(np.zeros_like(x)) / 1) == []
    assert operations(lambda x: x / 4) == ["multiply"]
    assert operations(lambda x: x / 3 + 0) == ["divide", "add"]
    assert operations(lambda x: x**8) == ["multiply"] * 3


def test_a_length_is_no_part_of_the_graph():
    short, long = bound(ops.layer_norm, (2, 3)), bound(ops.layer_norm, (5, 7, 900))
    assert short.graph == long.graph and long.extent == Extent(35, 900)


def test_only_general_broadcasts_are_expanded():
    feeds = bound(lambda a, b, c, d, e: a + b + c + d + e, (4, 6), (1, 6), (1, 1), None, (4, 1)).feeds
    assert [(feed.span, feed.expand_to) for feed in feeds] == [
        (Span.FULL, None),
        (Span.PER_COLUMN, None),
        (Span.SCALAR, None),
        (Span.SCALAR, None),
        (Span.FULL, (4, 6)),
    ]


def test_a_stack_times_one_matrix_is_one_tall_product():
    assert bound(np.matmul, (2, 3, 4), (4, 5)).extent == Extent(6, 5, 1, 4)
    assert bound(np.matmul, (3, 4), (2, 4, 5)).extent == Extent(3, 5, 2, 4)


def in_place(x):
    y = x * 2
    y += 1
    y *= y
    return y


def through_other_names(x, scale):
    y = alias = x * 2
    mask = same_mask = x > 0
    y += 1
    np.multiply(alias, 3, out=alias)
    mask &= x < 1
    scale *= 2
    return alias * scale, np.where(same_mask.copy() & (x > 0.1), y, 0)


def centre(x):
    return x - x.mean(axis=1)[:, None]


@pytest.mark.parametrize(
    ("function", "inputs"),
    [
        (in_place, [X]),
        (through_other_names, [X, 1.5]),
        (lambda x: (x, x, 2.5), [X]),
        (lambda x: np.ones_like(x), [X]),
        (lambda x, y: y * 2, [X[0], X]),
        (lambda x: np.where(x, x**-2, 0) * (x > 0), [X]),
        (lambda x: x.clip(min=-1) + np.clip(x, None, 0.5), [X]),
        (lambda x, power=2.0: x * power, [X, 3]),
        (functools.partial(lambda x, *, k: x * k, k=3), [X]),
        (lambda x: ((x > 0) + (x > 1), np.maximum(x > 0, x > 1) * (x < 2) + (x > -1)), [X]),
        (lambda x: np.where(x > 0, x > 1, x < -1) & (x - x.clip(-2, 2)).astype(bool), [X * 3]),
        (centre, [X]),
        (lambda x: x - np.expand_dims(x.max(-1), -1), [X]),
        (lambda x: x - x.max(), [X[0]]),
        (lambda x: np.std(x, -1) / x.shape[-1], [X]),
        (lambda x: x.var(-1, ddof=1), [X]),
        (lambda x, b: x + b.sum(-1, keepdims=True), [X, X[0]]),
        (lambda a, b: a @ b, [X, X[0]]),
        (lambda a, b, c: a @ b + c, [X, X[0], X[:, 0]]),
        (lambda a, b: a @ b.T, [X, X]),
        (lambda a, b: a @ b, [X, normal((3, 6, 2))]),
        (lambda a, b: a + a @ b, [X, normal((6, 6))]),
    ],
)
def test_numpy_idioms(dev, function, inputs):
    kernel = dev.kernel(function)
    for _ in range(2):  # the second call may take a shortcut
        assert_ulp(kernel(*inputs), reference(function, *inputs), 1)


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, b: (x + b, b * 2), [[(4, 6), (6,)], [(4, 6), (4, 1)], [(0, 6), (6,)], [(3,), ()]]),
        (lambda x, m: np.maximum(m, x.max(-1, keepdims=True)), [[(4, 6), (4, 1)], [(1, 6), (3, 2, 1)]]),
        (lambda x, b: (x.sum(-1), b.sum(-1)), [[(4, 6), (6,)], [(4, 6), (4, 1)]]),
        (lambda x, b: b + np.zeros_like(x), [[(4, 6), (6,)], [(4, 6), (4, 1)], [(1, 6), (4, 1)]]),
        (lambda x, b: (b**0, np.full_like(x.sum(-1), 3), x.shape[-1]), [[(4, 6), (6,)]]),
        (lambda x: (x.sum(-1) + 1, x - x.sum(-1, keepdims=True)), [[(4, 0)], [(0,)], [(0, 0)]]),
        (lambda x: x.max(-1, keepdims=True) + np.zeros_like(x), [[(4, 6)]]),
        (lambda x: 2.5, [[(4, 6)], [(0,)]]),
    ],
)
def test_each_result_has_the_shape_that_numpy_gives_it(dev, function, shapes):
    kernel = dev.kernel(function)
    for call in shapes:
        inputs = [np.asarray(normal(shape, seed=seed)) for seed, shape in enumerate(call)]
        for _ in range(2):
            assert_ulp(kernel(*inputs), reference(function, *inputs), 1)


def test_a_smaller_result_may_replace_its_input(dev):
    x, b = X.copy(), X[0].copy()
    dev.kernel(lambda x, b: (x + b, b * 2))(x, b, out=(x, b))
    assert_ulp((x, b), (X + X[0], X[0] * 2))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else 0, r"a branch on a traced value.*np\.where"),
        (lambda x: max(x, 0), r"np\.maximum"),
        (lambda x: math.exp(x), r"use NumPy's functions"),
        (lambda x: np.sin(x), "sin, which is not a primitive"),
        (lambda x: np.log2(x), r"write np\.log\(x\) / math\.log\(2\)"),
        (lambda x: np.sort(x), "sort, which is not a primitive"),
        (lambda x: np.concatenate([x, x]), "concatenate, which is not a primitive"),
        (lambda x: x + CAPTURED, r"a captured array of shape \(6,\); make it a parameter"),
        (lambda x: CAPTURED * x, "a captured array"),
        (lambda x: np.asarray(x), "without np.asarray"),
        (lambda x: round(x), "round, which is not a primitive"),
        (lambda x: x + np.zeros(x.shape), r"write np\.zeros_like\(x\)"),
        (lambda x: x**x, "a traced exponent"),
        (lambda x: x**0.3, r"write np\.exp\(0\.3 \* np\.log\(x\)\)"),
        (lambda x: x & x, "compare them first"),
        (lambda x: x[0], "indexing"),
        (lambda x: x.reshape(3), r"\.reshape"),
        (lambda x: x.sum(axis=0), "write axis=-1"),
        (lambda x: np.add.reduce(x, -1, initial=1), "add.reduce with these arguments.*'initial'"),
        (lambda x: x - x.sum(-1), "write keepdims=True"),
        (lambda x: (x * 2) @ x.T, "@ on a computed value"),
        (lambda x: (x @ x.T).sum(-1), "@ and a reduction in one kernel"),
        (lambda x: functools.reduce(lambda y, n: y + n, range(10**9), x), "1,024 operations"),
    ],
)
def test_what_cannot_be_traced_gives_the_line_and_the_remedy(dev, function, message):
    with pytest.raises(at.CompileError, match=message) as caught:
        dev.kernel(function)(X)
    assert f"{__file__}:{function.__code__.co_firstlineno}: (lambda x" in str(caught.value)


def test_a_change_in_place_never_reaches_another_name_for_a_scalar(dev):
    def horner(x, c):
        total = c
        total *= x
        return total + c

    with pytest.raises(at.CompileError, match=r"(?s)write a = a \+ b for a \+= b.*total \*= x"):
        dev.kernel(horner)(X, 2.0)


def test_wrong_calls(dev):
    with pytest.raises(at.CompileError, match="must return 1 to 8 values, not None"):
        dev.kernel(lambda x: None)
    with pytest.raises(at.CompileError, match="up to 8 arrays, not 9"):
        dev.kernel(lambda *x: sum(x))(*[X] * 9)
    with pytest.raises(TypeError, match="(?s)one element type.*test_tracing.py"):
        dev.kernel(np.add)(X, X.astype(np.float32))
    with pytest.raises(ValueError, match=r"shapes \(4, 6\) and \(4,\) do not broadcast"):
        dev.kernel(np.add)(X, X[:, 0])
    with pytest.raises(ValueError, match=r"shapes \(4, 6\) and \(4, 6\); write a @ b.T"):
        dev.kernel(np.matmul)(X, X)
    with pytest.raises(ValueError, match="rows that have no elements have no max"):
        dev.kernel(ops.softmax)(X[:, :0])
    with pytest.raises(TypeError, match="no input is an array"):
        dev.kernel(np.exp)(1.0)


def test_a_kernel_keeps_the_constants_that_it_was_made_with(dev):
    def scale(x):
        return x * factor

    kernels = []
    for factor in (2, 4):  # noqa: B007
        kernels.append(dev.kernel(scale))
    assert_ulp(tuple(kernel(X) for kernel in kernels), (2 * X, 4 * X))


def test_names_become_identifiers():
    names = ["<lambda>", "gélu", "激活", "2__x_", "a" * 99]
    assert [identifier(name) for name in names] == ["lambda", "gelu", "function", "x", "a" * 40]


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
def test_primitives_in_terms_of_others(function):
    composed = {Op.ERF, Op.ERFC, Op.EXPIT, Op.TANH, Op.RECIPROCAL, Op.MINIMUM, Op.MAXIMUM}
    graph = expand(bound(function, (8,), dtype=FLOAT32).graph, composed)
    assert graph.ops.isdisjoint(composed)
    x = np.concatenate([sweep(FLOAT32), np.float32([*np.linspace(-10, 10, 200_001), np.inf, -np.inf])])
    with np.errstate(all="ignore"):
        got, want = evaluate(graph, x), reference(function, x)
    promised = all_normal(want) | ~np.isfinite(x)
    np.testing.assert_allclose(got[promised], want[promised], rtol=5e-6)
