import types

import numpy as np
import pytest
from ml_dtypes import bfloat16

import anytile as at
from anytile import ops
from anytile.testing import assert_close, reference

RNG = np.random.default_rng(0)
A, B = (RNG.standard_normal(shape).astype(bfloat16) for shape in ((24, 96), (96, 96)))


def layer(x, weight):
    hidden = ops.gelu(ops.layer_norm(x) @ weight.T)
    hidden[:, 0] = 1
    hidden *= 0.1
    return ops.softmax(at.stage(hidden) @ weight), np.where(x > 0, x, -x).max(-1)


def test_a_kernel_is_within_the_bounds_of_its_function():
    with at.device("cpu") as dev:
        weights, largest = dev.kernel(layer)(A, B)
    assert_close((weights, largest), layer, A, B)
    with pytest.raises(AssertionError, match="out of bounds"):
        assert_close((np.roll(weights.numpy(), 1, 0), largest), layer, A, B)


@pytest.mark.parametrize(
    ("function", "magnitude", "bound", "device"),
    [
        (np.matmul, lambda a, b: abs(a) @ abs(b), 1e-6, None),
        (np.matmul, lambda a, b: abs(a) @ abs(b), 2**-8, types.SimpleNamespace(matmul_error=2**-8)),
        (lambda a, b: a.sum(-1), lambda a, b: abs(a).sum(-1), 1e-5, None),
        (lambda a, b: np.average(a, -1), lambda a, b: abs(a).mean(-1), 1e-5, None),
        (
            lambda a, b: np.convolve(a[0], [1, -2.5]),
            lambda a, b: np.convolve(abs(a[0]), [1, 2.5]),
            1e-5,
            None,
        ),
    ],
)
def test_the_bound_is_the_devices_and_no_wider(function, magnitude, bound, device):
    wide = A.astype(np.float64), B.astype(np.float64)
    exact, slack = function(*wide), bound * magnitude(*wide)
    for sign in (1, -1):
        assert_close((exact + sign * 0.99 * slack).astype(np.float32), function, A, B, device=device)
        with pytest.raises(AssertionError, match=f"^{exact.size:,} of"):
            assert_close((exact + sign * 1.2 * slack).astype(np.float32), function, A, B, device=device)


def test_integers_are_exact_and_sum_in_32_bits():
    a = RNG.integers(-128, 128, (8, 8), dtype=np.int8)
    product = a.astype(np.int32) @ a
    assert_close(product, np.matmul, a, a)
    assert_close(np.convolve(a[0].astype(np.int32), a[1]), np.convolve, a[0], a[1])
    product[2, 3] += 1
    with pytest.raises(AssertionError, match=rf"1 of 64 .* at \(2, 3\), is {product[2, 3]}, and should be"):
        assert_close(product, np.matmul, a, a)
    with pytest.raises(AssertionError):
        assert_close(np.array([2**62 + 1]), np.array([2**62]))


def test_an_array_in_place_of_a_function():
    x = np.array([1, -np.inf, np.inf, np.nan, 0], bfloat16)
    assert_close(x, [1 + 2**-7, -np.inf, np.inf, np.nan, 1e-40])
    assert_close(reference("exp", x), "exp", x)
    for position, value in enumerate([1 + 2**-6, -1e30, np.nan, 0, 1e-30]):
        want = x.astype(np.float64)
        want[position] = value
        with pytest.raises(AssertionError, match=rf"1 of 5 .* at \({position},\)"):
            assert_close(x, want)
    with pytest.raises(TypeError, match="ulps="):
        assert_close(x, x, 2)
