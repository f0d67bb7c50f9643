import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16
from scipy import special

import anytile as at
from anytile import ops
from anytile._dtypes import BFLOAT16, round_once
from anytile.testing import assert_ulp, reference
from anytile.testing._values import normal


def test_float64_is_rounded_once_on_both_sides_of_every_tie():
    below = np.arange(0x7F7F, dtype=np.uint16)
    low, high = below.view(bfloat16).astype(np.float64), (below + 1).view(bfloat16).astype(np.float64)
    tie = (low + high) / 2
    for values, bits in (
        (np.nextafter(tie, 0), below),
        (tie, below + below % 2),
        (np.nextafter(tie, np.inf), below + 1),
    ):
        assert np.array_equal(round_once(values, BFLOAT16).view(np.uint16), bits)
        assert np.array_equal(round_once(-values, BFLOAT16).view(np.uint16), bits | 0x8000)
    assert round_once([1e300, -np.inf, 1e-300], BFLOAT16).tolist() == [np.inf, -np.inf, 0]


def test_the_reference_rounds_at_stages_and_nowhere_else():
    x = np.array([256], bfloat16)
    assert reference(lambda x: x + 1 + 1, x).tolist() == [258]
    assert reference(lambda x: at.stage(x + 1) + 1, x).tolist() == [256]
    assert reference(lambda x: x.sum(-1), np.ones(4096, bfloat16)) == 4096
    assert at.stage(x) is x


def test_the_reference_knows_each_type_and_computes_in_float64_all_the_same():
    x = np.array([256], bfloat16)
    assert reference(lambda x: (x + 1).astype(x.dtype) + 1, x).tolist() == [256]
    assert reference(lambda x: np.astype(x.sum(), bfloat16) + 1 + 1, x) == 258
    assert reference(lambda x: (x > 0).astype(x.dtype) * 256 + 1 + 1, x).tolist() == [258]
    assert reference(lambda x: x.sum(dtype=x.dtype), np.ones(4096, bfloat16)) == 4096
    assert reference(lambda x: x * ml_dtypes.finfo(x.dtype).eps, x).tolist() == [2]
    assert type(reference(lambda x: x > 0, x)) is np.ndarray


def test_the_reference_sees_the_types_that_a_kernel_sees():
    seen = []

    def function(x, w, n):
        total = x.sum()
        total += 1
        y = x.copy()
        y *= 2
        values = [x, 2 - x, x + w, x * n, n / 2, n + 1, x > 0, x.T, x[0], total, y, x.mean(), at.stage(x + w)]
        values += [np.where(x > 0, x, 0), ops.gelu(x), x.astype(np.float16), np.ones_like(n, dtype=x.dtype)]
        seen.append([(value.dtype, isinstance(value, np.ndarray)) for value in values])
        return y if x.dtype == bfloat16 and len(x) == 4 else -y

    inputs = np.ones(4, bfloat16), np.ones(4, np.float32), np.ones(4, np.int32)
    assert_ulp(at.device("cpu").kernel(function)(*inputs), reference(function, *inputs))
    assert seen[-1] == seen[-2]


def test_assert_ulp_counts_steps_across_zero():
    got = np.array([0x0001, 0x8000, 0x7FC0], np.uint16).view(bfloat16)
    want = np.array([0x8001, 0x0000, 0xFFFF], np.uint16).view(bfloat16)
    assert_ulp(got, want, 2)
    with pytest.raises(
        AssertionError, match=r"1 of 3 elements are more than 1 ULP off; the worst, at \(0,\)"
    ):
        assert_ulp(got, want, 1)
    with pytest.raises(AssertionError, match="inf ULP"):
        assert_ulp(got, np.zeros(3), 10**6)
    with pytest.raises(AssertionError, match="shape"):
        assert_ulp(got, want[:1], 2)


@pytest.mark.parametrize("dtype", [bfloat16, np.float32])
@pytest.mark.parametrize(
    ("function", "definition"),
    [
        (ops.relu, lambda x: x * (x > 0)),
        (ops.sigmoid, special.expit),
        (ops.silu, lambda x: x * special.expit(x)),
        (ops.gelu, lambda x: x * special.ndtr(x)),
        (lambda x: ops.swiglu(x, up=x), lambda x: x * x * special.expit(x)),
        (ops.softmax, lambda x: special.softmax(x, axis=-1)),
        (ops.rms_norm, lambda x: x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-6)),
        (ops.layer_norm, lambda x: (x - x.mean(-1)[:, None]) / np.sqrt(x.var(-1)[:, None] + 1e-5)),
    ],
)
def test_ops_widen_plain_arrays_and_round_once(function, definition, dtype):
    x = normal((8, 4096), dtype) * 3
    assert function(x).dtype == dtype
    assert_ulp(function(x), reference(definition, x))


def test_ops_keep_the_type_of_their_arrays():
    x = normal((2, 8))
    assert ops.rms_norm(x, eps=np.float64(0.5)).dtype == bfloat16
    assert_ulp(ops.rms_norm(x, eps=np.float64(0.5)), ops.rms_norm(x, eps=0.5))
    assert ops.relu(np.float32(2)).dtype == np.float32
    with pytest.raises(TypeError, match="relu takes real numbers, not complex128"):
        ops.relu(np.array([1j]))


def test_the_reference_knows_two_names():
    with pytest.raises(ValueError, match="reference: there is no native kernel 'gelu'; choose 'exp'"):
        reference("gelu", normal(2))
