"""Traced elementwise functions keep the bounds of their primitives."""

from typing import Any

import numpy as np
import pytest

import anytile as at
from anytile import ops
from anytile._dtypes import BFLOAT16, ELEMENT_TYPES, FLOAT32, Array, DType
from anytile.testing._expressions import PRIMITIVE_ERROR, Expression
from anytile.testing._reference import assert_ulp, reference
from anytile.testing._suite import Subject
from anytile.testing._values import UNARY_PRIMITIVES, all_normal, normal, sweep

each_type = pytest.mark.parametrize("dtype", ELEMENT_TYPES, ids=str)


def assert_primitive_bound(got: Array, want: Array) -> None:
    if got.dtype == BFLOAT16:
        assert_ulp(got, want, 1)
    else:
        np.testing.assert_allclose(got, want, rtol=PRIMITIVE_ERROR, atol=0)


class TracedKernels(Subject):
    @each_type
    @pytest.mark.parametrize("name", UNARY_PRIMITIVES)
    def test_unary_primitive(self, dev: at.Device, name: str, dtype: DType) -> None:
        function, x = UNARY_PRIMITIVES[name], sweep(dtype)
        got, want = dev.kernel(function)(x).numpy(), reference(function, x)
        promised = all_normal(x, want)
        assert_primitive_bound(got[promised], want[promised])
        if self.ieee:
            with np.errstate(invalid="ignore"):
                special = ~np.isfinite(x) | (x == 0) | np.isnan(want)
            assert_primitive_bound(got[special], want[special])

    @each_type
    def test_binary_primitives(self, dev: at.Device, dtype: DType) -> None:
        def binary(a: Any, b: Any) -> tuple[Any, ...]:
            return a + b, a - b, a * b, a / b, np.minimum(a, b), np.maximum(a, b)

        wide = sweep(dtype)
        a = np.concatenate([wide, normal(10_000, dtype)])
        b = np.concatenate([np.random.default_rng(0).permutation(wide), normal(10_000, dtype, seed=1)])
        with np.errstate(all="ignore"):
            # A subnormal result that rounds up to a normal one is flushed before it is rounded.
            unrounded = binary(a.astype(np.float64), b.astype(np.float64))
        for got, want, exact in zip(
            dev.kernel(binary)(a, b), reference(binary, a, b), unrounded, strict=True
        ):
            promised = all_normal(a, b, want, exact)
            assert_primitive_bound(got.numpy()[promised], want[promised])

    def test_conditions(self, dev: at.Device) -> None:
        def choose(a: Any, b: Any) -> tuple[Any, ...]:
            ordered = (a < b) + 2.0 * (a <= b) + 4.0 * (a == b) + 8.0 * ((a != b) & (a > 0) | ~(b >= -1))
            return ordered, np.where(a > b, np.clip(a, -1, 2), -b), a

        a, b = np.random.default_rng(0).integers(-3, 4, (2, 2000)).astype(BFLOAT16)
        assert_ulp(dev.kernel(choose)(a, b), reference(choose, a, b))

    def test_a_result_is_rounded_once_to_nearest_even(self, dev: at.Device) -> None:
        # Sums of these are exact in float32, and many are ties in bfloat16.
        a, b, c = np.random.default_rng(0).integers(-255, 256, (3, 5000)).astype(BFLOAT16)

        def total(a: Any, b: Any, c: Any) -> Any:
            return a + b + c

        assert_ulp(dev.kernel(total)(a, b, c), reference(total, a, b, c))

    def test_swiglu(self, dev: at.Device) -> None:
        gate, up = np.linspace(-8, 8, 5000).astype(BFLOAT16), normal(5000)
        assert_ulp(dev.kernel(ops.swiglu)(gate, up), reference(ops.swiglu, gate, up), 1)

    def test_eight_inputs(self, dev: at.Device) -> None:
        def weigh(*x: Any) -> tuple[Any, Any]:
            return sum(value * 2**n for n, value in enumerate(x)), x[7] - x[0]

        inputs = np.random.default_rng(0).integers(-9, 10, (8, 3000)).astype(FLOAT32)
        assert_ulp(dev.kernel(weigh)(*inputs), reference(weigh, *inputs))

    @pytest.mark.parametrize("shape", [(3, 5), (2, 9, 384), (3, 1031), (2, 40_000)], ids=str)
    def test_biases_and_scalars(self, dev: at.Device, shape: tuple[int, ...]) -> None:
        def affine(x: Any, scale: Any, bias: Any) -> Any:
            return x * scale + bias

        rng, kernel = np.random.default_rng(0), dev.kernel(affine)
        x, bias = (rng.integers(-99, 100, size).astype(BFLOAT16) for size in (shape, shape[-1]))
        # No bfloat16 holds 257, so a scalar that was rounded to one shows.
        for scale in (257.0, -3, np.array([0.5], BFLOAT16)):
            assert_ulp(kernel(x, scale, dev.buffer(bias)), reference(affine, x, scale, bias))
        assert kernel.sources(x, 1.5, bias) == kernel.sources(x, 2.5, bias)

    def test_general_broadcasting(self, dev: at.Device) -> None:
        a, b = normal((4, 1, 6)), normal((4, 5, 1), seed=1)
        assert_ulp(dev.kernel(np.multiply)(a, b), reference(np.multiply, a, b))

    def test_stages_round_and_may_fork_and_rejoin(self, dev: at.Device) -> None:
        def two_stages(a: Any, b: Any) -> tuple[Any, Any]:
            c = at.stage(a + b)
            return c, a + c

        a, b = np.random.default_rng(0).integers(-255, 256, (2, 20_001)).astype(BFLOAT16)
        c, d = dev.kernel(two_stages)(a, b)
        assert_ulp((c, d), reference(two_stages, a, b))
        add = dev.kernel("vecadd")
        assert_ulp(d, add(a, add(a, b)))

    def test_an_argument_changed_in_place_is_the_callers(self, dev: at.Device) -> None:
        def step(weight: Any, gradient: Any, momentum: Any) -> Any:
            momentum *= 0.5
            momentum += gradient
            return weight - 2 * momentum

        weight, gradient, first = np.random.default_rng(0).integers(-99, 100, (3, 1500)).astype(FLOAT32)
        for momentum in (first.copy(), dev.buffer(first)):
            result = dev.kernel(step)(weight, gradient, momentum)
            assert_ulp((result, momentum), (weight - first - 2 * gradient, first / 2 + gradient))

    def test_any_name_is_safe(self, dev: at.Device) -> None:
        def halve(x: Any) -> Any:
            return x * 0.5

        halve.__name__ = '9 é*/ "$(class)"\n#error\\'
        x = normal(50)
        assert_ulp(dev.kernel(halve)(x), reference(halve, x))

    @pytest.mark.parametrize("seed", range(4))
    def test_random_expression(self, dev: at.Device, seed: int) -> None:
        expression, dtype = Expression(seed), ELEMENT_TYPES[seed % 2]
        inputs = [normal(3000, dtype, seed=seed * 3 + n) for n in range(3)]
        exact = expression(*(x.astype(np.float64) for x in inputs))
        bound = expression.bound(inputs)
        assert np.median(bound) < 1e-3
        bound += (np.abs(exact) + bound) * (2.0**-8 if dtype == BFLOAT16 else 2.0**-24)
        error = np.abs(dev.kernel(expression)(*inputs).numpy().astype(np.float64) - exact)
        assert (error <= bound).all(), f"{np.nanmax(error / bound):.3g} times the bound"
