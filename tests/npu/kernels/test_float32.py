"""AMD's emulation of float32, and the primitives that keep IEEE's answers on top of it."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

EMULATED = {
    "times": "aie::mul(a, b).to_vector<float>()",
    "same": "where(aie::eq(a, b), constant(1), constant(0))",
    "differs": "where(aie::neq(a, b), constant(1), constant(0))",
    "inverse": "aie::inv(a)",
    "inverse_root": "aie::invsqrt(a)",
    "through_integers": "[&] { aie::accum<acc32, 16> held; HOLD; return held.to_vector<float>(); }()",
}
COARSE = {
    "getRsqrtBf16": lambda x: x**-0.5,
    "getSqrtBf16": np.sqrt,
    "getErfBf16": lambda x: np.minimum(2 / np.sqrt(np.pi) * (x - x**3 / 3 + x**5 / 10), 1),
    "getSigmoidBf16": lambda x: 1 - (1 - x / 4) ** 2 / 2,
}
BINARY = {name: f"{name}(a, b)" for name in ("multiply", "divide", "minimum", "maximum")} | {
    name: f"where({name}(a, b), constant(1), constant(0))" for name in ("less", "less_equal", "equal")
}
UNARY = {name: f"{name}(a)" for name in ("sqrt", "exp", "log")}

SOURCE = '#include "primitives.h"\n#include <vec_math.h>\nnamespace kernels {\n'
SOURCE += "".join(
    f"""extern "C" void run_{name}(const float* x, const float* y, float* z, int count) {{
  const RoundToNearest rounding;
  for (int i = 0; i < count; i += lanes) {{
    [[maybe_unused]] const Value a = load(x + i), b = load(y + i);
    store(z + i, {expression});
  }}
}}
"""
    for name, expression in (
        EMULATED
        | BINARY
        | UNARY
        | {"short_exp": "exp_nonpositive(a)"}
        | {name: f"widen({name}(narrow(a)))" for name in COARSE}
    ).items()
)
SOURCE += "}\n"

TINY, HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max
SPECIAL = np.float32([0, 1, 0.5, 3, TINY, 1.9e-38, 2e-38, 1e-19, 1e19, 3.4e38, HUGE, np.inf, np.nan])
SPECIAL = np.concatenate([SPECIAL, -SPECIAL])


@pytest.fixture(scope="module", params=["aie2", pytest.param("aie2p", marks=pytest.mark.slow)])
def arch(request):
    return request.param


@pytest.fixture(scope="module")
def run(build, arch):
    library = build(SOURCE, arch, ["-DHOLD=held = a" if arch == "aie2p" else "-DHOLD=held.from_vector(a)"])

    def call(name, a, b=0):
        a, b = np.broadcast_arrays(np.float32(a), np.float32(b))
        x, y = (np.resize(each, -(-a.size // 16) * 16) for each in (a, b))
        return library(f"run_{name}", x, y, x, x.size)[: a.size].reshape(a.shape)

    return call


def of_every_exponent(rng, count=100_000):
    bits = rng.integers(0x00800000, 0x7F800000, count) | rng.integers(0, 2, count) << 31
    return bits.astype(np.uint32).view(np.float32)


def flushed(x):
    return np.where(abs(x) < TINY, np.copysign(0, x), x).astype(np.float32)


def test_a_product_is_the_sum_of_nine(run, rng):
    def parts(rest):
        for _ in range(3):
            yield (part := rest.astype(bfloat16).astype(np.float32))
            rest = flushed(rest - part)

    moderate = rng.normal(size=(2, 4096)).astype(np.float32)
    a, b = np.hstack([moderate, [of_every_exponent(rng, 4096) for _ in "ab"]])
    with np.errstate(all="ignore"):
        left, right, want = list(parts(a)), list(parts(b)), np.float32(0)
        for i, j in [(2, 2), (2, 1), (1, 2), (0, 2), (1, 1), (2, 0), (1, 0), (0, 1), (0, 0)]:
            want = flushed(want + flushed(left[i] * right[j]))
    np.testing.assert_array_equal(run("times", a, b), want)
    assert (want[:4096] != moderate[0] * moderate[1]).any()
    assert np.isnan(run("times", [np.inf, 3.4e38], [2, 0.5])).all()


def test_a_comparison_is_a_subtraction(run):
    a, b = [1, 1, np.inf, 2e-38, np.nan], [1, 2, np.inf, 1.9e-38, 1]
    assert run("same", a, b).tolist() == [1, 0, 0, 1, 0]
    assert run("differs", a, b).tolist() == [0, 1, 0, 0, 0]


def test_aie2_takes_newton_steps_from_a_guess(run, arch):
    x = np.linspace(1, 4, 1000)
    errors = [
        abs(run(name, x) * x**power - 1).max() for name, power in [("inverse", 1), ("inverse_root", 0.5)]
    ]
    if arch == "aie2":
        assert errors[0] < 3e-7
        assert 6e-4 < errors[1] < 7e-4
        assert np.isnan(run("inverse", np.inf))
    else:
        assert max(errors) < 2e-7


@pytest.mark.parametrize("name", COARSE)
def test_vec_math_is_as_coarse_as_mlir_aies(run, name):
    x = np.arange(1, 129) / 32
    np.testing.assert_allclose(run(name, x), COARSE[name](x), rtol=0.012)


def test_an_integer_accumulator_keeps_the_bits_of_floats(run):
    assert run("through_integers", SPECIAL).tobytes() == SPECIAL.tobytes()


@pytest.mark.parametrize("name", [*BINARY, *UNARY])
def test_a_primitive_is_numpys_over_the_whole_range(run, rng, name):
    pairs = np.reshape(np.meshgrid(SPECIAL, SPECIAL), (2, -1))
    a, b = np.hstack([pairs, [of_every_exponent(rng), of_every_exponent(rng)]])
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(*(x.astype(float) for x in ((a, b) if name in BINARY else (a,)))) * 1.0
        want = flushed(exact.astype(np.float32))
    got = run(name, a, b)
    np.testing.assert_allclose(got, want, rtol=3e-7)
    if name not in ("minimum", "maximum"):
        assert (np.signbit(got) == np.signbit(want))[~np.isnan(want)].all()


def test_a_softmaxs_exp_is_within_three_millionths(run, rng):
    x = -np.abs(np.hstack([SPECIAL, of_every_exponent(rng), np.linspace(0, 90, 100_000, dtype=np.float32)]))
    np.testing.assert_allclose(run("short_exp", x), flushed(np.exp(x.astype(float))), rtol=3e-6)
    assert run("short_exp", 0) == 1


def test_exact_quotients_and_roots_are_exact(run, rng):
    a, b = rng.integers(1, 4096, (2, 10_000))
    assert (run("divide", a * b, b) == a).all()
    assert (run("sqrt", a * a) == a).all()
    x = of_every_exponent(rng)
    assert (run("divide", x, 1) == x).all()
    assert (run("divide", x, x) == 1).all()


def test_a_subnormal_number_keeps_its_sign(run):
    assert np.isnan([run(name, -1e-40) for name in ("sqrt", "log")]).all()
    assert run("less", 0, 1e-40) == 1
    assert run("multiply", 1e-40, -np.inf) == -np.inf
