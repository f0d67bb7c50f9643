"""Row reductions and matmul. Small whole numbers make sums exact in float32, in any order."""

from typing import Any

import numpy as np
import pytest

import anytile as at
from anytile import ops
from anytile._dtypes import BFLOAT16, FLOAT32, Array, DType, round_once
from anytile.testing._reference import assert_ulp, reference
from anytile.testing._suite import Subject
from anytile.testing._values import normal


def whole_numbers(shape: tuple[int, ...], dtype: DType = BFLOAT16, limit: int = 8) -> Array:
    return np.random.default_rng(shape).integers(-limit, limit + 1, shape).astype(dtype)


def summarise(x: Any) -> tuple[Any, ...]:
    return x.sum(-1), np.max(x - 5000, axis=-1, keepdims=True), x - x.min(-1, keepdims=True)


def dense(x: Any, weight: Any, bias: Any, residual: Any) -> Any:
    return np.maximum(x @ weight.mT + bias, 0) + residual


class Matrices(Subject):
    @pytest.mark.parametrize("shape", [(1,), (70, 33), (2, 3, 1025), (0, 4)], ids=str)
    def test_reduce_rows(self, dev: at.Device, shape: tuple[int, ...]) -> None:
        x = whole_numbers(shape, FLOAT32, limit=4000)
        assert_ulp(dev.kernel(summarise)(x), reference(summarise, x))

    def test_reduce_accumulates_in_float32(self, dev: at.Device) -> None:
        total = dev.kernel(lambda x: x.sum(axis=-1))(np.ones((3, 4096), BFLOAT16))
        assert_ulp(total, np.full(3, 4096))

    @pytest.mark.parametrize("shape", [(37, 50), (2, 32_768)], ids=str)
    def test_reduce_softmax(self, dev: at.Device, shape: tuple[int, int]) -> None:
        x = normal(shape)
        x[0] = 30_000 + 128 * (x[0] > 0)
        x[1, ::3] = -np.inf
        assert_ulp(dev.kernel(ops.softmax)(x), reference(ops.softmax, x), 1)

    def test_reduce_layer_norm(self, dev: at.Device) -> None:
        inputs = normal((9, 384)), normal(384, seed=1), normal(384, seed=2)
        got, want = dev.kernel(ops.layer_norm)(*inputs).numpy(), reference(ops.layer_norm, *inputs)
        np.testing.assert_allclose(got.astype(float), want.astype(float), rtol=2**-7, atol=1e-4)

    @pytest.mark.parametrize(
        ("left", "right"),
        [
            ((1, 1), (1, 1)),
            ((33, 70), (70, 45)),
            ((2, 5, 600), (600, 3)),
            ((3, 9, 32), (3, 32, 9)),
            ((130,), (130, 200)),
            ((4, 0), (0, 5)),
        ],
        ids=str,
    )
    def test_matmul(self, dev: at.Device, left: tuple[int, ...], right: tuple[int, ...]) -> None:
        a, b = whole_numbers(left), whole_numbers(right)
        assert_ulp(dev.kernel(np.matmul)(a, b), reference(np.matmul, a, b))

    def test_matmul_keeps_every_bit_of_its_operands(self, dev: at.Device) -> None:
        a, b = normal((64, 96)), normal((96, 64), seed=1)
        got = dev.kernel(np.matmul)(a, b).numpy()
        a, b = a.astype(np.float64), b.astype(np.float64)
        exact, slack = a @ b, self.matmul_error * (np.abs(a) @ np.abs(b))
        low, high = round_once(exact - slack, BFLOAT16), round_once(exact + slack, BFLOAT16)
        assert np.count_nonzero((got < low) | (got > high)) == 0

    def test_matmul_with_a_transpose_and_an_epilogue(self, dev: at.Device) -> None:
        inputs = [whole_numbers(shape) for shape in ((2, 19, 50), (41, 50), (41,), (2, 19, 41))]
        assert_ulp(dev.kernel(dense)(*inputs), reference(dense, *inputs))
