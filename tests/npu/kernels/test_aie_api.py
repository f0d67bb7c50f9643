"""Each operation of the AIE API against NumPy."""

import platform
from typing import NamedTuple

import numpy as np
import pytest
from ml_dtypes import bfloat16

from anytile import CompileError

TYPES = {"bfloat16": bfloat16, "float": np.float32} | {
    name: np.dtype(name) for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32")
}


class Case(NamedTuple):
    """`expression` is of two vectors of 32 lanes, `a` and `b`. `want` gets them as int64 or float64."""

    given: str
    expression: str
    gives: str
    want: object


def chunks(size, *arrays):
    return np.concatenate(arrays).reshape(-1, size)


def zipped(a, b, size):
    return np.stack([chunks(size, a), chunks(size, b)], axis=1)


def sliding(a, b, lanes, points, start, step=1):
    return [sum(a[p] * b[(start + (lane + p) * step) % 32] for p in range(points)) for lane in range(lanes)]


def by_channel(a, b):
    return [(a[:8].reshape(4, 2) * b.reshape(16, 2)[start : start + 4]).sum(0) for start in range(8)]


def words(array, dtype):
    return array.astype(dtype).view(np.uint32)


def interpolated(a):
    index = np.clip((a >> 12) + 4, 0, 7)
    return (2 * index) * (a & 4095) + ((2 * index + 1) << 3)


CASES = [
    Case("int8", "add(a, b)", "int8", np.add),
    Case("uint16", "sub(uint16(5), b)", "uint16", lambda a, b: 5 - b),
    Case("int32", "-a + (b << 3) - (a >> 2)", "int32", lambda a, b: -a + (b << 3) - (a >> 2)),
    Case("float", "sub(a, 0.5f)", "float", lambda a, b: a - 0.5),
    Case("int8", "saturating(a, b)", "int8", lambda a, b: np.clip(a + b, -128, 127)),
    Case("uint8", "maxdiff(a, b)", "uint8", lambda a, b: np.maximum(a - b, 0)),
    Case("int16", "aie::abs(a)", "int16", lambda a, b: abs(a)),
    Case("bfloat16", "neg(aie::abs(a))", "bfloat16", lambda a, b: -abs(a)),
    Case("uint32", "max(a, b)", "uint32", np.maximum),
    Case("bfloat16", "min(a, b[3])", "bfloat16", lambda a, b: np.minimum(a, b[3])),
    Case("int16", "clamp(a, int16(-9), int16(900))", "int16", lambda a, b: a.clip(-9, 900)),
    Case("uint8", "bit_xor(bit_or(a, b), bit_not(bit_and(a, b)))", "uint8", lambda a, b: ~(a ^ b)),
    Case("int16", "logical_downshift(a, 3)", "int16", lambda a, b: (a & 0xFFFF) >> 3),
    Case("uint8", "select(a, b, lt(a, b))", "uint8", np.maximum),
    Case("float", "select(0.f, 1.f, ge(a, b) & ~gt(a, 1.f))", "float", lambda a, b: (a >= b) & (a <= 1)),
    Case("int8", "select(a, b, mask<32>::from_uint32(0xff))", "int8", lambda a, b: [*b[:8], *a[8:]]),
    Case(
        "int8", "int32((le(a, b) | eq(a, a[0])).count())", "int32", lambda a, b: sum((a <= b) | (a == a[0]))
    ),
    Case("int8", "(a < b).to_uint32()", "uint32", lambda a, b: (a < b) @ (1 << np.arange(32))),
    Case("int8", "int8(equal(a, a) + 2 * equal(a, b) + 4 * not_equal(a, b))", "int8", lambda a, b: 5),
    Case("int32", "reduce_add(a)", "int32", lambda a, b: a.sum()),
    Case("bfloat16", "reduce_max(a)", "bfloat16", lambda a, b: a.max()),
    Case("uint8", "reduce_min(a)", "uint8", lambda a, b: a.min()),
    # Products
    Case("bfloat16", "msc(mul(a, b), a, a)", "float", lambda a, b: a * b - a * a),
    Case("bfloat16", "add(mul_square(a), b)", "float", lambda a, b: a * a + b),
    Case("int16", "mac(negmul(a, b), int16(3), a)", "int32", lambda a, b: 3 * a - a * b),
    Case("int32", "mul(a, b).to_vector<int32>(32)", "int32", lambda a, b: a * b >> 32),
    Case("uint8", "mul(a, b.cast_to<int8>())", "int32", lambda a, b: a * b.astype(np.int8)),
    Case("int8", "accumulate<32>(a, 2, b, a)", "int32", lambda a, b: a[2] * b + a[3] * a),
    Case("int8", "sliding_mul<32, 8>(a, 0, b, 3)", "int32", lambda a, b: sliding(a, b, 32, 8, 3)),
    Case(
        "bfloat16", "sliding_mul<16, 4, 1, 2>(a, 0, b, 1)", "float", lambda a, b: sliding(a, b, 16, 4, 1, 2)
    ),
    Case("int8", "sliding_mul_ch_ops<8, 2, 4, 1, 1, 1, int8, int8>::mul(a, 0, b, 0)", "int32", by_channel),
    Case(
        "int8",
        "mmul<4, 8, 4, int8>().mul(a, b).to_accum()",
        "int32",
        lambda a, b: chunks(8, a) @ chunks(4, b),
    ),
    Case(
        "bfloat16",
        "mmul<4, 8, 4, bfloat16>(a.extract<16>(1)).mac(a, b).to_vector<float>()",
        "float",
        lambda a, b: chunks(4, a[16:]) + chunks(8, a) @ chunks(4, b),
    ),
    # Reshaping
    Case("int16", "concat(b.extract<8>(3), a.extract<8>(0))", "int16", lambda a, b: [*b[24:], *a[:8]]),
    Case("float", "a.insert(1, b.extract<16>(0))", "float", lambda a, b: [*a[:16], *b[:16]]),
    Case("int8", "a.grow_replicate<64>()", "int8", lambda a, b: [a, a]),
    Case("int32", "reverse(a).push(b[0])", "int32", lambda a, b: [b[0], *a[:0:-1]]),
    Case("int8", "shuffle_up_fill(a, b, 3)", "int8", lambda a, b: [*b[-3:], *a[:-3]]),
    Case("int8", "shuffle_down_fill(a, b, 3)", "int8", lambda a, b: [*a[3:], *b[:3]]),
    Case("float", "shuffle_up_rotate(a, 5)", "float", lambda a, b: np.roll(a, 5)),
    Case("bfloat16", "shuffle_down_replicate(a, 2)", "bfloat16", lambda a, b: [*a[2:], a[-1], a[-1]]),
    Case("int16", "transpose(a, 4, 8)", "int16", lambda a, b: chunks(8, a).T),
    Case("uint8", "filter_odd(a, 2)", "uint8", lambda a, b: chunks(2, a)[1::2]),
    Case("int16", "concat(interleave_zip(a, b, 4))", "int16", lambda a, b: zipped(a, b, 4)),
    Case("int16", "interleave_unzip(a, b, 2).first", "int16", lambda a, b: chunks(2, a, b)[::2]),
    # Conversions
    Case("int8", "unpack(a.cast_to<int4>())", "int8", lambda a, b: np.c_[((a & 15) ^ 8) - 8, a >> 4]),
    Case("int16", "pack(a)", "int8", lambda a, b: a),
    Case("float", "vector_cast<uint32>(a)", "uint32", lambda a, b: words(a, np.float32)),
    Case("float", "to_fixed<int8>(a, 6)", "int8", lambda a, b: np.rint(a * 64).clip(-128, 127)),
    Case("float", "to_fixed<uint32>(a, 31)", "uint32", lambda a, b: (a * 2**31).clip(0, 2**32 - 1)),
    Case("bfloat16", "to_fixed<int32>(a, 2)", "int32", lambda a, b: np.floor(a * 4)),
    Case("int16", "to_float(a, 4)", "float", lambda a, b: a / 16),
    Case("float", "aie::div(aie::sqrt(aie::abs(a)), b)", "float", lambda a, b: np.sqrt(abs(a)) / b),
    # Memory and tables
    Case("int8", "load_unaligned_v<16>(first + 3)", "int8", lambda a, b: a[3:19]),
    Case("int16", "load_floor_v<8>(first + 11)", "int16", lambda a, b: a[8:16]),
    Case("int32", "*(++cbegin_vector<8>(first) + 1)", "int32", lambda a, b: a[16:24]),
    Case("int32", "cbegin_vector_circular<8>(first, 24)[4]", "int32", lambda a, b: a[8:16]),
    Case(
        "uint16",
        "parallel_lookup<uint16, Table>(table(16), 11).fetch(a)",
        "int16",
        lambda a, b: (a >> 11).clip(0, 15),
    ),
    Case(
        "int16",
        "parallel_lookup<int16, Table, lut_oor_policy::truncate>(table(16), 0, 8).fetch(a)",
        "int16",
        lambda a, b: (a + 8) % 16,
    ),
    Case(
        "int16",
        "linear_approx<int16, Table>(table(8), 12, 4, 3).compute(a)",
        "int32",
        lambda a, b: interpolated(a),
    ),
    # Below the API
    Case("int16", "::max(a, broadcast_to_v32int16(7))", "int16", lambda a, b: np.maximum(a, 7)),
    Case("int16", "shift_bytes(a, b, 6)", "int16", lambda a, b: [*a[3:], *b[:3]]),
    Case("int16", "shuffle(a, b, INTLV_hi_32o64)", "int16", lambda a, b: zipped(a, b, 2)[8:]),
    Case("int16", "shuffle(a, b, T16_16x4_lo)", "int16", lambda a, b: chunks(4, a, b).T[:2]),
    Case("int16", "shuffle(a, T16_4x4)", "int16", lambda a, b: a.reshape(2, 4, 4).swapaxes(1, 2)),
    Case("int16", "sel(bor(a, b), upd_elem(a, 0, 9), 3)", "int16", lambda a, b: [9, a[1], *(a | b)[2:]]),
    Case("int32", "lsrs(lups(a, 3), 5, 0)", "int32", lambda a, b: a >> 2),
    Case("int16", "ussrs(sups(a, 0), 4)", "uint8", lambda a, b: a >> 4),
    Case("bfloat16", "v16uint32(a)", "uint32", lambda a, b: words(a, bfloat16)),
    Case("bfloat16", "mul_elem_16_2(a, b)", "float", lambda a, b: chunks(16, a * b).sum(0)),
]

PREAMBLE = """
#include "common.h"
using namespace aie;

using Table = lut<4, int16>;
alignas(vector_decl_align) const int16 counting[] = {
    0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3, 4, 5, 6, 7,
    8, 9, 10, 11, 12, 13, 14, 15, 8, 9, 10, 11, 12, 13, 14, 15};
Table table(unsigned entries) { return {entries, counting, counting}; }

auto saturating(vector<int8, 32> a, vector<int8, 32> b) {
  set_sat();
  const auto sum = saturating_add(a, b);
  clr_sat();
  return sum;
}

template <class T, class Value>
void put(T* out, Value value) {
  if constexpr (Accum<Value>) {
    store_v(out, value.template to_vector<T>());
  } else if constexpr (Vector<Value>) {
    store_v(out, value);
  } else {
    *out = value;
  }
}
"""


def source():
    return PREAMBLE + "".join(
        f'extern "C" void case{number}({case.given}* first, {case.given}* second, {case.gives}* out) {{\n'
        "  [[maybe_unused]] auto a = load_v<32>(first), b = load_v<32>(second);\n"
        f"  put(out, {case.expression});\n}}\n"
        for number, case in enumerate(CASES)
    )


@pytest.fixture(
    scope="module",
    # The host's registers set how vectors are cut up, so the narrowest are tried too.
    params=[(), pytest.param(("-march=x86-64",), marks=pytest.mark.slow)],
    ids=["native", "sse2"],
)
def cases(build, request):
    if request.param and platform.machine() != "x86_64":
        pytest.skip("other hosts have only the narrowest registers")
    return build(source(), flags=request.param)


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case.expression for case in CASES])
def test_operation(cases, rng, number):
    case = CASES[number]
    floats = case.given in ("float", "bfloat16")
    values = rng.normal(size=(2, 32)) if floats else rng.integers(0, 2**32, (2, 32))
    a, b = values.astype(TYPES[case.given])
    wide = np.float64 if floats else np.int64
    want = np.ravel(case.want(a.astype(wide), b.astype(wide))).astype(TYPES[case.gives])
    got = cases(f"case{number}", a, b, np.zeros_like(want))
    if case.gives == "float":
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-6)
    else:
        np.testing.assert_array_equal(got, want)


TABLES = """
#include "../aie_kernel_utils.h"
#include <aie_api/utils.hpp>
#include <lut_based_ops.h>
#include <vec_math.h>

extern "C" {
void table_exp(bfloat16* restrict in, int count, bfloat16* restrict out) {
  auto from = aie::cbegin_restrict_vector<16>(in);
  auto to = aie::begin_restrict_vector<16>(out);
  AIE_LOOP_RANGE(1, )
  for (int i = 0; i < count; i += 16) chess_prepare_for_pipelining {
    *to++ = to_v16bfloat16(getExpBf16(*from++));
  }
}
void table_tanh(bfloat16* in, int count, bfloat16* out) {
  lut_map_bf16(in, out, count, [](v16bfloat16 x) { return getTanhBf16(x); });
}
void scalars(bfloat16* x) {
  x[0] = getInvBf16(x[0]);
  x[1] = std::max(x[1] * x[1] + 1, std::numeric_limits<bfloat16>::lowest());
  aie::unroll_times<2>([&](auto i) { x[2 + i] += round(2.4); });
}
}
"""


@pytest.fixture(scope="module")
def tables(build):
    return build(TABLES)


def test_the_table_exp_has_the_errors_of_mlir_aies(tables):
    x = np.arange(65536, dtype=np.uint16).view(bfloat16)
    got = tables("table_exp", x, x.size, x).astype(np.float64)
    with np.errstate(all="ignore"):
        x = x.astype(np.float64)
        error = abs(got / np.exp(x) - 1)[(x >= -87) & (x <= 88.5)]
    assert error.max() == pytest.approx(0.0124, abs=1e-4)
    beyond = [got[x == value][0] for value in (100, 128, 256, -100, -130)]
    assert beyond == pytest.approx([1.655e38, 0, 1, 0, 1.655e38], rel=1e-3)


def test_the_table_tanh_is_close(tables):
    x = np.linspace(-6, 6, 1024).astype(bfloat16)
    got = tables("table_tanh", x, x.size, x).astype(np.float64)
    np.testing.assert_allclose(got, np.tanh(x.astype(np.float64)), atol=0.01)


def test_scalars_compute_as_built_in_types_do(tables):
    assert tables("scalars", np.array([3, 3, 1, 2], bfloat16)).tolist() == [bfloat16(1 / 3), 10, 3, 4]


EXP2 = 'extern "C" void f(float* x, bfloat16* y) { aie::store_v(y, aie::exp2(aie::load_v<16>(x))); }'


def test_exp2_is_for_aie2p_alone(build):
    x = np.resize(np.float32([0, 3, 0.5, 2.25, -0.5, 64.49, 128, -np.inf]), 16)
    got = build(EXP2, "aie2p")("f", x, np.zeros(16, bfloat16))
    assert got[:8].tolist() == [1, 8, 1.5, 5, 0.75 - 2**-8, 2**64, np.inf, 0]
    with pytest.raises(CompileError, match=r"aie::exp2 needs AIE2p \(npu2\); on npu1, use getExpBf16"):
        build(EXP2)


@pytest.mark.slow
def test_a_table_of_aie2p_repeats_every_32_bytes(build):
    code = """extern "C" void f(int16* table, int16* x) {
      const aie::lut<4, int16> lut(32, table, table);
      aie::store_v(x, aie::parallel_lookup<int16, aie::lut<4, int16>>(lut).fetch(aie::load_v<32>(x)));
    }"""
    x = np.arange(32, dtype=np.int16)
    table = np.repeat(3 * x.reshape(2, 16), 2, axis=0)
    np.testing.assert_array_equal(build(code, "aie2p")("f", table, x), 3 * x)


def test_a_macro_of_the_users_leaves_the_built_in_names_alone(build):
    kernel = build('extern "C" void f(int32* x) { *x = N * T + size; }', flags=["-DN=6", "-DT=7", "-Dsize"])
    assert kernel("f", np.zeros(1, np.int32))[0] == 43
