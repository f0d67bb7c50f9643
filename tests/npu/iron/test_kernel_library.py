"""Each factory of `iron.kernels` declares the function that its C++ defines."""

import warnings

import numpy as np
import pytest
from ml_dtypes import bfloat16

from anytile.npu.iron import Buffer, algorithms, kernels
from anytile.testing import assert_ulp

pytestmark = pytest.mark.filterwarnings("ignore:iron.kernels")

RNG = np.random.default_rng(0)
REALS = RNG.uniform(-4, 4, 1024).astype(bfloat16)
WIDE = REALS.astype(np.float64)
WORDS = RNG.integers(-999, 999, 256, np.int32)
BYTES = RNG.integers(0, 256, 128, np.uint8)
GREY = np.stack([BYTES, BYTES, BYTES, np.full_like(BYTES, 255)], 1).ravel()
X = "the input"


def test_scale_takes_its_factor_from_the_host(npu, array):
    design = algorithms.transform(kernels.scale(64), array(256), array(1), tile_size=64)
    np.testing.assert_array_equal(npu.kernel(design)(WORDS, np.array([3], np.int32)).numpy(), WORDS * 3)


def test_reduce(npu, array):
    design = algorithms.reduce(kernels.reduce_min(256), array(256), array(1))
    assert npu.kernel(design)(WORDS).numpy() == WORDS.min()


with warnings.catch_warnings(action="ignore"):
    CALLS = [
        (kernels.passthrough(128, np.uint8), BYTES, [X], [128], BYTES),
        (kernels.add(), REALS, [X, X], [], 2 * WIDE),
        (kernels.mul(vectorized=False), REALS, [X, X], [], WIDE**2),
        (kernels.relu(), REALS, [X], [], kernels.relu_ref(REALS)),
        (kernels.silu(), REALS, [X], [], kernels.silu_ref(REALS)),
        (kernels.gelu(), REALS, [X], [], kernels.gelu_ref(REALS)),
        (kernels.swiglu(), REALS, [X, X, X], [], WIDE**2 * kernels.silu_ref(WIDE**2)),
        (kernels.bf16_exp(), REALS, [X], [], kernels.bf16_exp_ref(REALS)),
        (kernels.softmax(), REALS, [X], [1024], kernels.softmax_ref(REALS)),
        (kernels.reduce_max(256, vectorized=False), WORDS, [X], [256], WORDS.max()),
        (kernels.compute_max(), WORDS[:1], [X, np.array([5000], np.int32)], [], 5000),
        (kernels.gray2rgba(128), BYTES, [X], [128], GREY),
        (kernels.rgba2hue(128), GREY, [X], [128], 0),
        (kernels.rgba2gray(128), np.zeros_like(GREY), [X], [128], 0),
        (kernels.threshold(128), BYTES, [X], [128, 100, 255, 0], np.where(BYTES > 100, 255, 0)),
        (kernels.bitwise_or(128), BYTES, [X, BYTES[::-1]], [128], BYTES | BYTES[::-1]),
        (kernels.bitwise_and(128), BYTES, [X, BYTES[::-1]], [128], BYTES & BYTES[::-1]),
        (kernels.add_weighted(128), BYTES, [X, X], [128, 1 << 13, 1 << 13, 0], BYTES),
        (kernels.filter2d(128), BYTES, [X, X, X], [128, np.pad([[np.int16(1 << 12)]], 1)], BYTES),
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "x", "before", "after", "want"),
    CALLS,
    ids=lambda value: getattr(value, "name", ""),
)
def test_one_call(npu, one_core, kernel, x, before, after, want):
    def body(source, result):
        def actual(given):
            return source if given is X else Buffer(initial_value=given) if np.ndim(given) else given

        kernel(*map(actual, before), result, *map(actual, after))

    types = kernel.arg_types()
    got = npu.kernel(one_core(body, source=types[0], result=types[len(before)]))(x).numpy()
    if got.dtype == bfloat16:
        assert_ulp(got, np.asarray(want).astype(bfloat16), 1)
    else:
        np.testing.assert_array_equal(got, want)


@pytest.mark.slow
def test_scalar_products(npu, array, one_core):
    a = WORDS.astype(np.int16).reshape(16, 16)
    square, thin = (
        kernels.mm(16, 16, 16, np.int16, np.int32, False, b_col_maj=True),
        kernels.mv(16, 16, vectorized=False),
    )

    def matrices(x, y):
        kernels.mm_zero(16, 16, 16, np.int32)(y)
        square(x, x, y)

    def vectors(x, y):
        thin.zero(y)
        thin(x, Buffer(initial_value=a[0]), y)

    for body, want in ((matrices, a.astype(int) @ a.T), (vectors, a.astype(int) @ a[0])):
        design = one_core(body, source=array(16, 16, dtype=np.int16), result=array(want.size))
        np.testing.assert_array_equal(npu.kernel(design)(a).numpy(), want.ravel())


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (lambda: kernels.add(512), "kernels.add: tile_size must be 1024, not 512"),
        (lambda: kernels.scale(dtype=np.int8), "kernels.scale: dtype must be int16 or int32, not int8"),
        (
            lambda: kernels.mm(input_dtype=bfloat16),
            "output_dtype for bf16 must be bfloat16 or float32, not int16",
        ),
    ],
)
def test_refusals(factory, message):
    with pytest.raises(ValueError, match=message):
        factory()


def test_zero_clears_vectors_and_the_rest(npu, array, one_core):
    program = one_core(lambda x, y, zero: zero(y), kernels.zero((3, 6)), source=array(3, 6))
    assert not npu.kernel(program)(np.ones(18, np.int32)).numpy().any()


def test_another_function_of_a_kernels_file(npu, array, one_core):
    types = [array(8), array(8), np.int32, np.int32]
    copy = kernels.eltwise.passthrough(8).object_file.bind("passThroughTile", types, stack_size_override=256)
    x = np.arange(8, dtype=np.int32)
    np.testing.assert_array_equal(npu.kernel(one_core(lambda x, y, f: f(x, y, 2, 4), copy))(x).numpy(), x)


def test_the_library_says_that_it_is_not_amds():
    with pytest.warns(
        UserWarning, match=r"anytile's own exp\.cc stands in for AMD's exp_bf16_1024"
    ) as caught:
        kernels.bf16_exp()
    assert caught[0].filename == __file__
