"""A traced function gives NumPy's answer, or a CompileError with the user's line."""

import copy
import functools
import math
import numbers
import pickle

import cloudpickle
import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

import anytile as at
from anytile import ops
from anytile.testing import assert_ulp

X = np.array([[1, -2, 0.5], [3, 0, 4]], np.float32)


@pytest.fixture(scope="module")
def dev():
    with at.device("cpu") as device:
        yield device


def copies(x):
    shallow, deep = copy.copy(x), copy.deepcopy(x)
    shallow += 1
    deep *= 3
    return x * shallow + deep


def condition_into_floats(x):
    floats, wide = np.zeros_like(x), np.zeros_like(x)
    np.greater(x, 0, out=floats)
    return floats + floats, np.add(x.sum(-1, keepdims=True), 1, out=wide)


def bools_stay_bools(x):
    some, mask = (x > 2).max(-1), x > 0
    return (
        some + some,
        ~some[..., None] * x,
        mask + True,
        np.where(mask, True, False) + mask,
        np.full_like(mask, 0.5) + np.ones_like(mask),
        np.abs(mask) + np.clip(mask, False, True),
    )


def harmless_questions(x, s):
    assert isinstance(x, np.ndarray) and hasattr(x, "shape") and not hasattr(x, "detach")
    assert (x > 0).dtype == bool and x.astype(np.float32).dtype == np.float32
    return x * s


def any_but_a_tuple(x, s):
    return x * (s[0] if isinstance(s, tuple) else s)


@pytest.mark.parametrize(
    ("function", "scalars"),
    [
        (copies, []),
        (condition_into_floats, []),
        (bools_stay_bools, []),
        (harmless_questions, [2.0]),
        (any_but_a_tuple, [2.0]),
        (lambda x, s: np.float32(2) * s + bfloat16(3) * x + np.where(x > 0, np.array(1.0), s), [2.0]),
        (lambda x: (x.var(-1, ddof=1), np.std(x + 1e4, 1, keepdims=True), np.std(x * 1e30, -1)), []),
    ],
)
def test_numpys_answer(dev, function, scalars):
    assert_ulp(dev.kernel(function)(X, *scalars), function(X.astype(np.float64), *scalars), 4)


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
def test_dtype_is_the_arrays_own(dev, dtype):
    kernel = dev.kernel(lambda x: np.where(x > 0, x, finfo(x.dtype).min) + (x / 3).astype(x.dtype) - x / 3)
    x = X.astype(dtype)
    third = X / 3
    want = np.where(X > 0, X, np.float32(finfo(dtype).min)) + third.astype(dtype).astype(np.float32) - third
    assert_ulp(kernel(x), want)


def transpose_follows_its_base(a, w):
    transposed = w.T
    w *= 2
    return a @ transposed


@pytest.mark.parametrize(
    "function",
    [
        lambda a, w: a if a.shape == w.shape else -w,
        lambda a, w: a if a.shape != (2, 3) else -w,
        lambda a, w: a * len(a.shape) + len(a) * math.prod(w.shape),
        lambda a, w: a if a.shape in {(2, 3)} else -w,
        lambda a, w: np.full_like((a > 0).sum(-1), 0.5),
        transpose_follows_its_base,
    ],
)
def test_questions_about_shapes_get_each_calls_answer(dev, function):
    kernel = dev.kernel(function)
    for a, w in [(X, X + 1), (X[:1], X + 2), (X[0], X[1])]:
        assert_ulp(kernel(a.copy(), w.copy()), function(a.copy(), w.copy()))


def written_behind_a_reshape(a, w):
    top = a.max(-1)
    flat = top[:, None].repeat(2, 1)
    top = flat.ravel()
    flat *= 2
    return top


def catches_a_refusal(a, w):
    try:
        return np.i0(a)
    except Exception:
        return a


def sets_an_attribute(a, w):
    a.flat = 0
    return a


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a, w: a if w in {1, 2} else w, "in a set"),
        (lambda a, w: a * math.trunc(w), "a Python number"),
        (lambda a, w: pickle.loads(pickle.dumps(a)), "pickling"),
        (lambda a, w: a.astype(np.float64), "a cast to float64"),
        (lambda a, w: np.zeros_like(a, dtype=float), "a cast to float64"),
        (lambda a, w: a.sum(-1, dtype=np.float64), "a reduction in float64"),
        (lambda a, w: a.var(-1, dtype=float), "a reduction in float64"),
        (lambda a, w: np.reciprocal(np.where(a > 0, 2, 1)), "truncates"),
        (lambda a, w: np.frompyfunc(math.exp, 1, 1)(a), "neither NumPy's nor SciPy's"),
        (lambda a, w: a + 10**400, "too large"),
        (lambda a, w: a.detach(), r"\.detach"),
        (written_behind_a_reshape, "its reshape"),
        (catches_a_refusal, "i0"),
        (sets_an_attribute, r"assignment to \.flat"),
    ],
)
def test_a_refusal_has_the_line(dev, function, message):
    with pytest.raises(at.CompileError, match=rf"(?s)^[^\n]*{message}.*test_numpy_semantics.py:\d+"):
        dev.kernel(function)(X, X.copy())


@pytest.mark.parametrize(
    "is_scalar",
    [
        lambda a, s: np.isscalar(s),
        lambda a, s: isinstance(s, numbers.Number),
        lambda a, s: isinstance(a, np.ndarray) and not isinstance(s * 2, np.ndarray),
        lambda a, s: not hasattr(s, "shape"),
        lambda a, s: getattr(s, "dtype", None) is None,
    ],
)
def test_a_branch_on_being_a_scalar(dev, is_scalar):
    kernel = dev.kernel(lambda a, s: a * s if is_scalar(a, s) else a + s)
    assert_ulp(kernel(X, X), X + X)
    assert_ulp(kernel(X, 3.0), X * 3)


def test_arrays_of_64_axes_and_scalars_beyond_any_float(dev):
    x, add = np.ones((1,) * 63 + (3,), np.float32), dev.kernel(np.add)
    assert_ulp(add(x, 1.0), x + 1)
    with pytest.raises(ValueError, match="too large for any float"):
        add(x, 10**400)


def decay(x, rate):
    rate *= 0.5
    x *= rate


class TestChangesInPlace:
    def test_a_function_need_return_nothing(self, dev):
        kernel, whole, single = dev.kernel(decay), np.tile(X, 2), np.array(3, np.float32)
        for _ in range(2):
            assert kernel(whole[:, ::2], 4.0) is None
        kernel(single, 4.0)
        assert_ulp((whole[:, ::2], whole[:, 1::2]), (np.tile(X, 2)[:, ::2] * 4, np.tile(X, 2)[:, 1::2]))
        assert single == 6

    def test_an_array_in_place_of_a_scalar_changes_too(self, dev):
        x, rate = X.copy(), np.full(3, 4, np.float32)
        dev.kernel(decay)(x, rate)
        assert_ulp((x, rate), (2 * X, [2, 2, 2]))

    def test_out_has_the_last_word(self, dev):
        x = X.copy()
        dev.kernel(lambda x: np.add(x, 1, out=x) * 2)(x, out=x)
        assert_ulp(x, 2 * X + 2)

    def test_what_cannot_be_written_is_refused_and_nothing_changes(self, dev):
        kernel, x, frozen = dev.kernel(decay), X.copy(), np.broadcast_to(np.float32(4), 3)
        with pytest.raises(ValueError, match="input 2, which the function changes in place, is read-only"):
            kernel(x, frozen)
        with pytest.raises(ValueError, match="shares memory with another input"):
            kernel(x, x[0])
        with pytest.raises(
            ValueError, match=r"\(2, 3\) cannot be stored in place in an array of shape \(3,\)"
        ):
            kernel(x[0].copy(), x)
        assert_ulp(x, X)


def test_a_kernel_keeps_its_numbers_however_it_is_called_or_sent(dev):
    scales = 1.0, 2.0, 3.0
    kernels = [dev.kernel(lambda x, *rest, bias=0.0: x * s + bias + sum(rest)) for s in scales]  # noqa: B023
    pickles = [cloudpickle.dumps(kernel) for kernel in kernels]
    assert len(set(pickles)) == 3
    for kernel, pickled, scale in zip(kernels, pickles, scales, strict=True):
        assert_ulp((kernel(X), pickle.loads(pickled)(X, X)), (X * scale, X * scale + X))


def test_a_pickled_kernel_keeps_its_errors(dev):
    kernel = pickle.loads(pickle.dumps(dev.kernel(functools.partial(ops.layer_norm, eps=0.0))))
    assert_ulp(kernel(X), ops.layer_norm(X, eps=0.0), 8)
    with pytest.raises(at.CompileError, match="a branch on a traced value"):
        pickle.loads(cloudpickle.dumps(dev.kernel(lambda x, flip=False: -x if flip else x)))(X, 1.0)


def test_a_buffer_answers_for_its_elements(dev):
    zeros = dev.buffer(np.zeros(3, np.float32))
    assert (zeros == 0).all() and not (zeros != 0).any() and (zeros == copy.deepcopy(zeros)).all()
    assert not dev.buffer(np.zeros((), np.float32)) and {zeros: 1}[zeros]
    assert copy.deepcopy(zeros).device is dev
    with pytest.raises(ValueError, match="ambiguous"):
        bool(zeros)
    with pytest.raises(TypeError, match="no arithmetic in place"):
        zeros += np.ones(3, np.float32)
