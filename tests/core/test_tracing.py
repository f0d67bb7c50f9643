import functools
import math

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile._dtypes import BFLOAT16
from anytile._ir.primitives import Primitive
from anytile._trace.tracing import identifier
from anytile.testing import assert_ulp, reference
from anytile.testing._values import normal

X = normal((4, 6))
CAPTURED = np.ones(6, bfloat16)


@pytest.fixture(scope="module")
def dev():
    with at.device("cpu") as device:
        yield device


def groups(dev, function, *shapes):
    schedule = dev.kernel(function).schedule(*(np.empty(shape, BFLOAT16) for shape in shapes))
    return [launch.binding.group for launch in schedule.launches]


def operations(dev, function, inputs=1):
    (group,) = groups(dev, function, *[(8,)] * inputs)
    return [node.op for node in group.nodes if isinstance(node.op, Primitive)]


def test_subexpressions_are_shared_and_dead_ones_dropped(dev):
    got = operations(dev, lambda a, b: [np.log(a), np.exp(a + b) * np.exp(b + a)][1], 2)
    assert got == ["add", "exp", "multiply"]


def test_constants_fold(dev):
    assert operations(dev, lambda x: x * np.exp(np.zeros_like(x)) / 1) == []
    assert operations(dev, lambda x: x / 4) == ["multiply"]
    assert operations(dev, lambda x: x / 3 + 0) == ["divide", "add"]
    assert operations(dev, lambda x: x**8) == ["multiply"] * 3


def test_a_length_is_no_part_of_the_sources(dev):
    kernel = dev.kernel(ops.layer_norm)
    assert kernel.sources(normal((2, 3))) == kernel.sources(normal((5, 7, 900)))


def test_a_stack_times_one_matrix_is_one_tall_product(dev):
    assert [group.sizes for group in groups(dev, np.matmul, (2, 3, 4), (4, 5))] == [(1, 6, 5)]
    assert [group.sizes for group in groups(dev, np.matmul, (3, 4), (2, 4, 5))] == [(2, 3, 5)]


def test_only_what_cannot_share_a_loop_takes_a_launch_of_its_own(dev):
    assert len(groups(dev, lambda x, c: ops.softmax(x[:, 1:] * c + x[:, :-1]), (4, 6), (4, 1))) == 1
    assert len(groups(dev, lambda a, b, c: ops.gelu(a @ b.T + c), (4, 6), (5, 6), (5,))) == 1
    assert len(groups(dev, lambda a, b: ops.softmax(a @ b) @ b, (4, 6), (6, 6))) == 3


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
        (lambda x: (x[0], x[1:, ::-2], x.T, x.sum(axis=0), x.max()), [X]),
        (lambda x: (x * 2) @ x.T, [X]),
        (lambda x: (x @ x.T).sum(-1), [X]),
        (lambda x, w: x / w.sum(), [X, normal(7)]),
        (lambda *x: sum(x), [X] * 12),
        (np.add, [X, X.astype(np.float32)]),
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
        (lambda x: np.unique(x), "unique, which is not supported"),
        (lambda x: np.fft.fft(x), r"fft\.fft, which is not supported"),
        (lambda x: np.linalg.outer(x[0], x[0]), r"linalg\.outer, which is not supported"),
        (lambda x: x * (CAPTURED * 1j), "an array of complex"),
        (lambda x: np.float32(x), r"write x\.astype"),
        (lambda x: round(x), r"write np\.round"),
        (lambda x: x[: x.argmax()], "a slice's end as an int"),
        (lambda x: np.pad(x, 1, "median"), "mode 'median'"),
        (lambda x: x & x, "compare them first"),
        (lambda x: x[x > 0], "indexing by a traced mask"),
        (lambda x: x.sort(), r"\.sort"),
        (lambda x: np.add.reduce(x, -1, initial=1), "add.reduce with these arguments.*'initial'"),
        (lambda x: functools.reduce(lambda y, n: y + n, range(10**9), x), "32,768 operations"),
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

    assert_ulp(dev.kernel(horner)(X, 2.0), reference(horner, X, 2.0))


def test_wrong_calls(dev):
    with pytest.raises(at.CompileError, match="must return 1 to 64 values, not None"):
        dev.kernel(lambda x: None)(X)
    with pytest.raises(TypeError, match="takes 1 input, not 2"):
        dev.kernel(lambda x: x)(X, X)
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
