"""The core's modes, and flush to zero, against exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest
from ml_dtypes import bfloat16

SOURCE = """
#include "common.h"

template <class Tag, class In, class Out>
void narrow(const In* in, int count, int shift, int rounding, int saturation, Out* out) {
  aie::set_rounding(aie::rounding_mode(rounding));
  aie::set_saturation(aie::saturation_mode(saturation));
  for (int i = 0; i < count; i += 32) {
    aie::store_v(out + i, aie::from_vector<Tag>(aie::load_v<32>(in + i)).template to_vector<Out>(shift));
  }
  *anytile_aie_core() = {};
}

extern "C" {
void to_bf16(const float* in, int count, int rounding, bfloat16* out) {
  narrow<accfloat>(in, count, 0, rounding, 0, out);
}
void scalar_to_bf16(const float* in, int count, int rounding, bfloat16* out) {
  aie::set_rounding(aie::rounding_mode(rounding));
  for (int i = 0; i < count; ++i) out[i] = in[i];
  *anytile_aie_core() = {};
}
void acc32_to_i8(const int32* in, int count, int shift, int rounding, int saturation, int8* out) {
  narrow<acc32>(in, count, shift, rounding, saturation, out);
}
void acc64_to_u16(const int32* in, int count, int shift, int rounding, int saturation, uint16* out) {
  narrow<acc64>(in, count, shift, rounding, saturation, out);
}
void sum(const bfloat16* a, const bfloat16* b, bfloat16* out) {
  aie::store_v(out, aie::add(aie::load_v<32>(a), aie::load_v<32>(b)));
}
void product(const float* a, const float* b, float* out) {
  aie::store_v(out, aie::mul(aie::load_v<32>(a), aie::load_v<32>(b)).to_vector<float>());
}
void literal(bfloat16* out) { *out = 0.1f; }
void cycles(bfloat16* x, uint64* out) {
  anytile_aie_core()->take_cycles();
  for (int i = 0; i < 1024; i += 32) aie::store_v(x + i, aie::neg(aie::load_v<32>(x + i)));
  out[0] = anytile_aie_core()->take_cycles();
  out[1] = anytile_aie_core()->take_cycles();
}
}
"""


def nearest(tie):
    return lambda x: tie(x) if x.denominator == 2 else round(x)


def away(x):
    return math.ceil(x) if x > 0 else math.floor(x)


ROUNDINGS = {
    0: math.floor,
    1: math.ceil,
    2: math.trunc,
    3: away,
    8: nearest(math.floor),
    9: nearest(math.ceil),
    10: nearest(math.trunc),
    11: nearest(away),
    12: round,
    13: nearest(lambda x: math.floor(x) | 1),
}


@pytest.fixture(scope="module")
def core(build):
    return build(SOURCE)


@pytest.mark.parametrize("symbol", ["to_bf16", "scalar_to_bf16"])
@pytest.mark.parametrize("mode", ROUNDINGS)
def test_floats_narrow_in_each_mode(core, symbol, mode):
    steps = [sign * Fraction(quarters, 4) for sign in (1, -1) for quarters in range(1008, 1024)]
    got = core(symbol, np.array(steps, np.float32), 32, mode, np.zeros(32, bfloat16))
    assert got.tolist() == [ROUNDINGS[mode](step) for step in steps]


@pytest.mark.parametrize("mode", ROUNDINGS)
@pytest.mark.parametrize(
    ("symbol", "dtype", "saturation", "low", "high"),
    [
        ("acc32_to_i8", np.int8, 0, None, None),
        ("acc32_to_i8", np.int8, 1, -128, 127),
        ("acc32_to_i8", np.int8, 3, -127, 127),
        ("acc64_to_u16", np.uint16, 0, None, None),
        ("acc64_to_u16", np.uint16, 1, 0, 65535),
    ],
)
def test_integers_shift_round_and_saturate(core, mode, symbol, dtype, saturation, low, high):
    values = np.array([*range(-30, 30), -(2**31), 2**31 - 1, -1030, 1023], np.int32)
    for shift in (0, 1, 3, 31, 40):
        want = np.array([ROUNDINGS[mode](Fraction(int(value), 2**shift)) for value in values])
        want = want.clip(low, high) if saturation else want
        got = core(symbol, values, 64, shift, mode, saturation, np.zeros(64, dtype))
        np.testing.assert_array_equal(got, want.astype(dtype))


def test_a_fresh_core_rounds_down(core):
    a, b = np.resize([1, -1], 32).astype(bfloat16), np.resize([3 / 512, -1 / 512], 32).astype(bfloat16)
    assert core("sum", a, b, a)[:2].tolist() == [1, -1 - 1 / 128]


def test_a_constant_is_rounded_to_nearest(core):
    assert core("literal", np.zeros(1, bfloat16))[0] == 205 / 2048


def test_subnormal_operands_and_results_become_zero(core):
    a = np.resize([2.0**-130, 2.0**-100, -(2.0**-100), 2.0**-100], 32).astype(np.float32)
    b = np.resize([2.0**100, 2.0**-30, 2.0**-30, 2.0**-26], 32).astype(np.float32)
    assert core("product", a, b, a)[:4].tobytes() == np.float32([0, 0, 0, 2.0**-126]).tobytes()


def test_nan_and_infinity_survive_narrowing(core):
    bits = np.resize(np.uint32([0x7F800001, 0xFFFFFFFF, 0x7F800000, 0xFF800000]), 32)
    for mode in ROUNDINGS:
        got = core("to_bf16", bits.view(np.float32), 32, mode, np.zeros(32, bfloat16))
        np.testing.assert_array_equal(got[:4].astype(np.float32), [np.nan, np.nan, np.inf, -np.inf])


def test_modelled_cycles_are_those_of_the_busiest_slot(core):
    # 2 KiB through a store unit of 32 bytes.
    assert core("cycles", np.zeros(1024, bfloat16), np.zeros(2, np.uint64)).tolist() == [64, 0]
