"""Very long rows, very large and small values, infinities and NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from scipy import special

import anytile as at
from anytile import ops
from anytile._dtypes import BFLOAT16, FLOAT32, DType
from anytile.testing._expressions import PRIMITIVE_ERROR
from anytile.testing._reference import assert_ulp, reference
from anytile.testing._suite import Subject
from anytile.testing._values import normal

SPECIAL = (np.nan, -np.nan, np.inf, -np.inf, 0.0, 1.0, -2.0)


def choices(a: Any, b: Any) -> tuple[Any, ...]:
    return np.maximum(a, b), np.minimum(a, b), np.clip(a, 0, 1), np.where(a < b, 1, a), np.where(a == a, 1, a)


def arithmetic(a: Any, b: Any) -> tuple[Any, ...]:
    return a + b, a - b, a * b, a / b, 1 / (a * b), np.minimum(a - b, 1)


def functions(a: Any, b: Any) -> tuple[Any, ...]:
    return np.exp(a), np.log(a), np.sqrt(b), np.tanh(a), special.erf(a), special.erfc(a), special.expit(b)


def activations(x: Any) -> tuple[Any, ...]:
    return ops.gelu(x), ops.silu(x), ops.sigmoid(x), ops.relu(x), np.tanh(x)


def assert_nan_shows(got: at.Buffer, want: Any) -> None:
    """A device that cannot store NaN may give an infinity, which shows as well."""
    hidden = np.isnan(want) & np.isfinite(got.numpy())
    assert np.isnan(want).any()
    assert not hidden.any(), f"NaN became {got.numpy()[hidden]} at {np.argwhere(hidden).tolist()}"


class Extremes(Subject):
    def test_a_long_sum_keeps_its_bound(self, dev: at.Device) -> None:
        x = np.full(2**18 + 5, 0.1, FLOAT32)
        total = dev.kernel(lambda x: x.sum(-1))(x).numpy()
        np.testing.assert_allclose(total, x.sum(dtype=np.float64), rtol=PRIMITIVE_ERROR)

    def test_means_and_norms_at_any_scale_and_offset(self, dev: at.Device) -> None:
        def statistics(x: Any, eps: Any) -> tuple[Any, ...]:
            return ops.layer_norm(x, eps=eps), ops.rms_norm(x, eps=eps), np.abs(x).mean(-1)

        noise, kernel = normal(100, FLOAT32), dev.kernel(statistics)
        rows = [noise * scale for scale in (1, 1e-25, 1e15, 1e30, 5e37)]
        rows += [noise + offset for offset in (30, 1e4, -1e6)] + [(noise + 1e5) * 1e30]
        constant = [np.full(100, level) for level in (0, 14, 1.2345678e10, -9.87654e25, 3e38)]
        for eps, x in ((0.0, np.array(rows, FLOAT32)), (1e-5, np.array(rows + constant, FLOAT32))):
            wide = x.astype(np.float64)
            for got, deviations in zip(kernel(x, eps), (wide - wide.mean(-1)[:, None], wide), strict=False):
                want = deviations / np.sqrt(np.square(deviations).mean(-1)[:, None] + eps)
                bound = PRIMITIVE_ERROR * np.abs(want).max(-1)[:, None]
                assert not np.argwhere(~(np.abs(got.numpy() - want) <= bound)).tolist()
            np.testing.assert_allclose(kernel(x, eps)[2], np.abs(wide).mean(-1), rtol=PRIMITIVE_ERROR)

    @pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT32], ids=str)
    @pytest.mark.parametrize("function", [choices, arithmetic, functions])
    def test_nan_never_becomes_a_number(
        self, dev: at.Device, function: Callable[..., Any], dtype: DType
    ) -> None:
        a, b = (grid.astype(dtype) for grid in np.meshgrid(SPECIAL, SPECIAL))
        for got, want in zip(dev.kernel(function)(a, b), reference(function, a, b), strict=True):
            assert_nan_shows(got, want)

    @pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT32], ids=str)
    def test_nan_reaches_the_reductions_of_its_row(self, dev: at.Device, dtype: DType) -> None:
        def reductions(x: Any) -> tuple[Any, ...]:
            return x.max(-1), x.min(-1), x.sum(-1)

        x = normal((6, 70), dtype)
        x[range(6), [0, 1, 33, 34, 68, 69]] = [np.nan, -np.nan] * 3
        for got, want in zip(dev.kernel(reductions)(x), reference(reductions, x), strict=True):
            assert_nan_shows(got, want)

    def test_nan_reaches_a_matrix_product(self, dev: at.Device) -> None:
        a = np.array([[np.nan, 1], [np.inf, 1], [np.inf, -np.inf], [0, 0]], BFLOAT16)
        b = np.array([[0, 1, np.nan], [0, 1, 1]], BFLOAT16)
        assert_nan_shows(dev.kernel(np.matmul)(a, b), reference(np.matmul, a, b))

    @pytest.mark.parametrize("dtype", [BFLOAT16, FLOAT32], ids=str)
    def test_activations_reach_their_limits(self, dev: at.Device, dtype: DType) -> None:
        x = np.array([np.inf, 2.0**127, 2.0**40, -(2.0**40), -(2.0**127), -np.inf], dtype)
        ramp, step = np.maximum(x, dtype.type(0)), (x > 0).astype(dtype)
        assert_ulp(dev.kernel(activations)(x), (ramp, ramp, step, ramp, 2 * step - 1), 1)
