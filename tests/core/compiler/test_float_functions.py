"""The functions that are written in terms of primitives, over every exponent and at the special values."""

import numpy as np
import pytest

from anytile.backend import Target
from anytile.backend.dtypes import BFLOAT16
from anytile.testing._interpreter import InterpretedDevice

PLAIN = InterpretedDevice(Target((1, 1 << 16), (1, 1, 1)))
LARGEST = np.finfo(np.float32).max
RNG = np.random.default_rng(0)
SPECIAL = np.float32(
    [0, 1e-45, 2**-126, 2**-125, 0.5, 1, 1.5, 2, 2.5, 3, 2**23, 2**23 + 1, 3.4028235e38, np.inf, np.nan]
)
SPECIAL = np.concatenate([SPECIAL, -SPECIAL[:-1]])
ANY = RNG.integers(0, 2**32, 8000, np.uint32).view(np.float32)
USUAL = np.float32(RNG.standard_normal(8000) * 10.0 ** RNG.integers(-2, 4, 8000))
X = np.concatenate(
    [SPECIAL.repeat(len(SPECIAL)), ANY[ANY == ANY][:7000], USUAL, np.float32(np.arange(999) * np.pi / 2)]
)
Y = np.concatenate([np.tile(SPECIAL, len(SPECIAL)), RNG.permutation(X[len(SPECIAL) ** 2 :])])

EXACT = "ceil copysign floor fmod isfinite isinf isnan nextafter remainder rint sign signbit trunc"
CLOSE = "arccos arccosh arcsin arcsinh arctan arctan2 arctanh cos cosh exp2 expm1 floor_divide "
CLOSE += "hypot log10 log1p log2 power sin sinh tan"


def within_reach(name, x, y):
    """Where a device without the C library gives a number. It gives NaN elsewhere."""
    if name in ("sin", "cos", "tan"):
        return abs(x) <= 2**22
    return (abs(x / y) < 2**22 - 1) | np.isinf(y) if name in ("fmod", "remainder") else np.True_


def check(device, names):
    functions = [getattr(np, name) for name in names]
    results = device.kernel(lambda x, y: [f(*(x, y)[: f.nin]) for f in functions])(X, Y)
    for name, function, result in zip(names, functions, results, strict=True):
        got, is_exact = result.numpy(), name in EXACT.split()
        with np.errstate(all="ignore"):
            want = function(
                *(each if is_exact else each.astype(float) for each in (X, Y)[: function.nin])
            ).astype(got.dtype)
            excused = (got != got) & ~within_reach(name, X, Y) & (device is PLAIN)
        got, want = got[~excused], want[~excused]
        if not is_exact:  # the largest float may round either way
            got, want = (np.clip(each, -LARGEST, LARGEST) for each in (got, want))
        bound = 1e-5 if name in ("power", "exp2") and device is PLAIN else 2e-6
        np.testing.assert_allclose(
            got, want, 0 if is_exact else bound, 0 if is_exact else 2e-44, err_msg=name
        )
        np.testing.assert_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), name)


@pytest.mark.parametrize("name", f"{EXACT} {CLOSE}".split())
def test_with_the_basic_primitives(name):
    check(PLAIN, [name])


def test_with_the_cpus_own(cpu):
    check(cpu, ["copysign", "cos", "floor_divide", "fmod", "power", "sin", "tan", "signbit"])


@pytest.mark.slow
def test_the_rest_on_the_cpu(cpu):
    check(cpu, f"{EXACT} {CLOSE}".split())


def test_logarithms_of_powers_are_whole():
    powers = np.arange(-30, 30)
    np.testing.assert_equal(PLAIN.kernel(np.log2)(np.float32(2.0**powers)).numpy(), powers)
    np.testing.assert_equal(PLAIN.kernel(np.log10)(np.float32(10.0**powers)).numpy(), powers)


def test_logaddexp():
    with np.errstate(all="ignore"):
        want = np.logaddexp(X.astype(float), Y).astype(np.float32)
    np.testing.assert_allclose(PLAIN.kernel(np.logaddexp)(X, Y).numpy(), want, 1e-6, 2e-7)


@pytest.mark.parametrize("dtype", [BFLOAT16, np.float16])
@pytest.mark.parametrize("towards", [-np.inf, np.inf])
def test_every_narrow_floats_neighbour(dtype, towards):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    limit = np.full_like(x, towards)
    with np.errstate(all="ignore"):
        want = np.nextafter(x, limit).astype(np.float32)
    np.testing.assert_equal(PLAIN.kernel(np.nextafter)(x, limit).numpy().astype(np.float32), want)


def test_powers_of_integers():
    base, exponent = np.arange(-9, 9, dtype=np.int16)[:, None], np.arange(40, dtype=np.int16)
    np.testing.assert_equal(PLAIN.kernel(np.power)(base, exponent).numpy(), base**exponent)
    with pytest.raises(ValueError, match="negative power"):
        PLAIN.kernel(np.power)(base, exponent - 1)
