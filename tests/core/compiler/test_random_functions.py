"""Seeded programs of all that can be traced, on strided arrays of every type, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from random_programs import check, refusals

from anytile import CompileError
from anytile._dtypes import BFLOAT16, ELEMENT_TYPES, INT32
from anytile.backend import Primitive, Target
from anytile.testing import assert_ulp
from anytile.testing._interpreter import InterpretedDevice

TARGETS = [
    Target(block=(1, 4), dot_block=(1, 4, 2), has_scratch=True, branches_on_data=True, gathers=True),
    Target(block=(2, 2), dot_block=(1, 4, 2), gathers=True, across=3),
    Target(block=(2, 4), dot_block=(2, 2, 4), has_scratch=True, dot_types=(BFLOAT16,)),
    Target(block=(4, 2), dot_block=(4, 4, 4)),
    Target(
        block=(2, 4), dot_block=(2, 4, 4), word=4, expanded=frozenset({Primitive.TANH, Primitive.MINIMUM})
    ),
    Target(block=(1, 8), dot_block=(4, 8, 8), word=8, has_scratch=True),
    Target(block=(2, 4), dot_block=(2, 4, 4), word=4, has_scratch=True, across=4),
]
FLOATS_ONLY = Target(block=(2, 4), dot_block=(2, 4, 4), word=4, types=ELEMENT_TYPES)
WITH_INT32 = Target(block=(2, 4), dot_block=(2, 4, 4), word=4, types=(*ELEMENT_TYPES, INT32))
SMALL_SIZES = [0, 1, 2, 3, 3, 3, 5, 5, 5]


def interpreter(target):
    return InterpretedDevice(target, splits=not target.gathers)


@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in (100, 200))])
def test_in_the_interpreter(first):
    for seed in range(first, first + 100):
        check(interpreter(TARGETS[seed % len(TARGETS)]), seed, 3 + seed % 7, SMALL_SIZES)


@pytest.mark.parametrize(("target", "most"), [(FLOATS_ONLY, 75), (WITH_INT32, 40)])
def test_a_device_that_lacks_types_is_exact_or_refuses(target, most):
    assert refusals(interpreter(target), range(100), 3, SMALL_SIZES) < most


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
def test_narrow_integers_wrap_round_in_int32(dtype):
    def function(x, y):
        bits = (~x ^ y) | (x << (y & 31)), x >> (y & 31), -x, abs(x), (x * y).max(1)
        return x * y - 100, (x + y) // y, x % y, (x - y).astype(np.int8), (x - y < x).astype(dtype), *bits

    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.min + 1, 0, 1, 7, 8, 100, limits.max - 1, limits.max]).astype(dtype)
    x, y = (each.copy() for each in np.meshgrid(edges, ~edges))
    with np.errstate(all="ignore"):
        want = function(x, y)
    for found, wanted in zip(interpreter(WITH_INT32).kernel(function)(x, y), want, strict=True):
        np.testing.assert_array_equal(found.numpy(), wanted, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, wide, n: x + n % 60000,
        lambda x, wide, n: np.where(x > 9, x, n & 0xFFFF),
        lambda x, wide, n: (x + 2**62 - 2**62) * 128 + x + x,
        lambda x, wide, n: np.minimum(np.maximum(wide, 0) + 1, 100) + x,
    ],
)
def test_int16_stands_only_for_what_it_holds(function):
    def widened(pixels, wide, n):
        return function(pixels.astype(np.int64), wide, n)

    inputs = np.uint8([0, 10, 255]), np.int64([-5, 5, 2**63 - 1]), 50000
    kernel = interpreter(replace(TARGETS[0], prefers_int16=True)).kernel(widened)
    np.testing.assert_array_equal(kernel(*inputs).numpy(), widened(*inputs), strict=True)


def test_the_range_of_a_truncated_float_is_whole():
    def function(x, count):
        shifted = x.astype(np.int64) >> np.clip(count, 0.9, 3).astype(np.int64)
        return (shifted * 100_000).astype(np.float32)

    inputs = np.int16([32767]), np.float32([0])
    with pytest.raises(CompileError, match="no int64"):  # the product is beyond int32
        interpreter(WITH_INT32).kernel(function)(*inputs)


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 30))]
)
def test_on_the_cpu(cpu, seed):
    check(cpu, seed, 5, [1, 3, 3, 37, 37])


def test_the_launches_of_a_chain_do_not_grow_with_it():
    def sinkhorn(x):
        for _ in range(30):
            x = x / x.sum(0)
            x = x / x.sum(1, keepdims=True)
        return x

    x = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
    kernel = interpreter(TARGETS[0]).kernel(sinkhorn)
    assert max(len(each.binding.group.reads) for each in kernel.schedule(x).launches) <= 8
    np.testing.assert_allclose(kernel(x), sinkhorn(x), 1e-5)


@pytest.mark.parametrize("inner", [4096, 4096 + 130])
def test_a_long_product_is_shared_among_cores(inner):
    target = Target(block=(2, 64), dot_block=(2, 4, 512), cores=16)
    device = interpreter(target)
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-2, 3, shape).astype(np.float32) for shape in [(2, 2, inner), (inner, 3)])
    kernel = device.kernel(np.matmul)
    assert_ulp(kernel(a, b), a @ b)
    assert max(each.binding.group.inner for each in kernel.schedule(a, b).launches) <= 1024
