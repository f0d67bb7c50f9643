// The operations that traced functions are made of, on 16 float32 lanes.
//
// A core adds float32 values, but has to emulate their products and comparisons, and AMD's emulation goes
// wrong at the ends of the range: infinity times 2 is NaN, and 2e-38 equals 1.9e-38. So these compare bit
// patterns, and multiply only significands. Each is within a relative 1e-5 wherever its operands and result
// are normal, and treats infinity and NaN as IEEE 754 does.
//
// The long ones are kept out of line, as a core has 16 KiB for its program and spends dozens of instructions
// on one float32 product.
#pragma once

#include "common.h"

namespace kernels {

constexpr int lanes = 16;
using Value = aie::vector<float, lanes>;
using Bits = aie::vector<int32, lanes>;
using Condition = aie::mask<lanes>;

constexpr float infinity = __builtin_inff();
constexpr float not_a_number = __builtin_nanf("");

constexpr int32 sign_bit = INT32_MIN;
constexpr int32 least_normal_bits = 0x00800000;  // also one step of the exponent
constexpr int32 one_bits = 0x3f800000;
constexpr int32 infinity_bits = 0x7f800000;  // also the exponent's field

inline Value constant(float value) { return aie::broadcast<float, lanes>(value); }

inline Value widen(const aie::vector<bfloat16, lanes>& v) {
  return aie::accum<accfloat, lanes>(v).to_vector<float>();
}
inline aie::vector<bfloat16, lanes> narrow(Value v) {
  return aie::accum<accfloat, lanes>(v).to_vector<bfloat16>();
}

inline Value load(const float* from) { return aie::load_v<lanes>(from); }
inline Value load(const bfloat16* from) { return widen(aie::load_v<lanes>(from)); }
inline void store(float* to, Value v) { aie::store_v(to, v); }
inline void store(bfloat16* to, Value v) { aie::store_v(to, narrow(v)); }

inline Value round_to_bfloat16(Value v) { return widen(narrow(v)); }

inline Bits bits(Value x) { return x.cast_to<int32>(); }
inline Value from_bits(Bits x) { return x.cast_to<float>(); }
inline Bits magnitude(Value x) { return aie::bit_and(~sign_bit, bits(x)); }

inline Value add(Value a, Value b) { return aie::add(a, b); }
inline Value subtract(Value a, Value b) { return aie::sub(a, b); }
inline Value negative(Value x) { return from_bits(aie::bit_xor(sign_bit, bits(x))); }
inline Value absolute(Value x) { return from_bits(magnitude(x)); }

inline Condition is_nan(Value x) { return aie::gt(magnitude(x), infinity_bits); }
inline Condition is_finite(Value x) { return aie::lt(magnitude(x), infinity_bits); }
// The vector unit reads a subnormal number as zero.
inline Condition is_flushed(Value x) { return aie::lt(magnitude(x), least_normal_bits); }

// An integer that is ordered as the value is. Both zeros give 0.
inline Bits rank(Value x) {
  const Bits size = magnitude(x);
  return aie::select(size, aie::neg(size), aie::lt(bits(x), int32{0}));
}
inline Condition ordered(Value a, Value b) {
  return aie::le(aie::max(magnitude(a), magnitude(b)), infinity_bits);
}

inline Condition less(Value a, Value b) { return aie::lt(rank(a), rank(b)) & ordered(a, b); }
inline Condition less_equal(Value a, Value b) { return aie::le(rank(a), rank(b)) & ordered(a, b); }
inline Condition equal(Value a, Value b) { return aie::eq(rank(a), rank(b)) & ordered(a, b); }

inline Value where(Condition condition, Value if_true, Value if_false) {
  return aie::select(if_false, if_true, condition);
}

inline Condition where(Condition condition, Condition if_true, Condition if_false) {
  return (condition & if_true) | (~condition & if_false);
}
inline Condition invert(Condition a) { return ~a; }
inline Condition bitwise_and(Condition a, Condition b) { return a & b; }
inline Condition bitwise_or(Condition a, Condition b) { return a | b; }
inline Condition bitwise_xor(Condition a, Condition b) { return where(a, ~b, b); }

inline Value as_number(Condition condition) { return where(condition, constant(1), constant(0)); }
inline Condition is_set(Value x) { return aie::neq(magnitude(x), int32{0}); }

// Unlike aie::min and aie::max, these pass NaN on from either side.
inline Value minimum(Value a, Value b) { return where(less(a, b) | is_nan(a), a, b); }
inline Value maximum(Value a, Value b) { return where(less(b, a) | is_nan(a), a, b); }

// The compiler's emulated product, which is accurate for factors of moderate size.
__attribute__((noinline, flatten)) inline Value product(Value a, Value b) {
#if __AIE_ARCH__ == 20
  // aie::mul calls an intrinsic that Peano did not define for AIE2 until mid-August 2026.
  const aie::accum<accfloat, lanes> result = ::mul_elem_16(a, b);
  return result.to_vector<float>();
#else
  return aie::mul(a, b).to_vector<float>();
#endif
}

// For an `x` of moderate size. The constant term comes first.
template <int Terms>
inline Value polynomial(Value x, const float (&coefficients)[Terms]) {
  Value sum = constant(coefficients[Terms - 1]);
  PIPELINED for (int i = Terms - 2; i >= 0; --i) sum = add(product(sum, x), constant(coefficients[i]));
  return sum;
}

// A normal number's magnitude is significand * 2^exponent. Exponents stay in their field, from bit 23 up.
inline Value significand(Value x) {
  return from_bits(aie::bit_or(one_bits, aie::bit_and(least_normal_bits - 1, bits(x))));
}
inline Bits exponent(Value x) { return aie::sub(aie::bit_and(infinity_bits, bits(x)), one_bits); }

// x * 2^power for a positive x, or zero or infinity if that is out of range.
inline Value scaled(Value x, Bits power) {
  const Value result = from_bits(aie::add(bits(x), power));
  return where(aie::ge(power, aie::sub(infinity_bits, bits(x))), constant(infinity),
               where(aie::lt(power, aie::sub(least_normal_bits, bits(x))), constant(0), result));
}

inline Value with_sign_of_product(Value size, Value a, Value b) {
  return from_bits(aie::bit_or(bits(size), aie::bit_and(sign_bit, aie::bit_xor(bits(a), bits(b)))));
}

// Rounds to 12 significant bits, so that the product of two such values is exact.
inline Value leading_half(Value x) {
  return from_bits(aie::bit_and(int32{~0xfff}, aie::add(bits(x), int32{0x800})));
}

__attribute__((noinline, flatten)) inline Value extreme_product(Value a, Value b) {
  const Bits smaller = aie::min(magnitude(a), magnitude(b));
  const Bits larger = aie::max(magnitude(a), magnitude(b));
  const Condition infinite = aie::ge(larger, infinity_bits);
  Value size = scaled(product(significand(a), significand(b)), aie::add(exponent(a), exponent(b)));
  size = where(aie::lt(smaller, least_normal_bits), constant(0), size);
  size = where(infinite, constant(infinity), size);
  return where(aie::gt(larger, infinity_bits) | (infinite & aie::eq(smaller, int32{0})),
               constant(not_a_number), with_sign_of_product(size, a, b));
}

// From 2^-40 to 2^60, no part of the emulated product is flushed or overflows.
__attribute__((noinline, flatten)) inline Value multiply(Value a, Value b) {
  const Bits x = magnitude(a), y = magnitude(b), smaller = aie::min(x, y);
  const Condition is_tiny = aie::lt(smaller, one_bits - 40 * least_normal_bits) & aie::neq(smaller, int32{0});
  if (!(is_tiny | aie::gt(aie::max(x, y), one_bits + 60 * least_normal_bits)).empty()) {
    return extreme_product(a, b);
  }
  return with_sign_of_product(product(from_bits(x), from_bits(y)), a, b);
}

// Newton's method, here and in sqrt: AMD does not publish the accuracy of AIE2p's aie::inv and aie::invsqrt.
__attribute__((noinline, flatten)) inline Value divide(Value a, Value b) {
  constexpr float reciprocal_within_a_percent[] = {70 / 33.0f, -16 / 11.0f, 32 / 99.0f};
  const Value dividend = significand(a), divisor = significand(b);
  Value inverse = polynomial(divisor, reciprocal_within_a_percent);
  for (int step = 0; step < 2; ++step) {
    inverse = product(inverse, subtract(constant(2), product(divisor, inverse)));
  }
  // The remainder is exact, and so is any quotient that float32 can hold.
  const Value rough = leading_half(product(dividend, inverse));
  const Value high = leading_half(divisor);
  const Value remainder =
      subtract(subtract(dividend, product(rough, high)), product(rough, subtract(divisor, high)));
  Value size = scaled(add(rough, product(remainder, inverse)), aie::sub(exponent(a), exponent(b)));

  const Condition vanishes = is_flushed(a) | ~is_finite(b);
  const Condition overflows = is_flushed(b) | ~is_finite(a);
  size = where(overflows, constant(infinity), where(vanishes, constant(0), size));
  return where((vanishes & overflows) | ~ordered(a, b), constant(not_a_number),
               with_sign_of_product(size, a, b));
}

__attribute__((noinline, flatten)) inline Value sqrt(Value x) {
  constexpr float inverse_root_within_3_percent[] = {1.3354f, -0.41067f, 0.051205f};
  // x = m 4^n, where m is from 1 to 4.
  const Bits twice_n = aie::bit_and(-2 * least_normal_bits, exponent(x));
  const Value m = from_bits(aie::sub(magnitude(x), twice_n));
  const auto half = [](Value v) { return from_bits(aie::sub(bits(v), least_normal_bits)); };
  Value inverse = polynomial(m, inverse_root_within_3_percent);
  for (int step = 0; step < 2; ++step) {
    inverse = product(inverse, subtract(constant(1.5f), product(half(m), product(inverse, inverse))));
  }
  const Value rough = leading_half(product(m, inverse));
  const Value root = add(rough, product(subtract(m, product(rough, rough)), half(inverse)));

  Value result = from_bits(aie::add(bits(root), aie::downshift(twice_n, 1)));
  result = where(is_flushed(x), from_bits(aie::bit_and(sign_bit, bits(x))), where(is_finite(x), result, x));
  return where(less(x, constant(0)), constant(not_a_number), result);
}

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr float ln2_high = 0x1.62ep-1f;
constexpr float ln2_low = 0x1.0bfbe8p-15f;

// e^x = 2^n e^r, where |r| is at most half of ln 2.
__attribute__((noinline, flatten)) inline Value exp(Value x) {
  constexpr float series[] = {1, 1, 1 / 2.0f, 1 / 6.0f, 1 / 24.0f, 1 / 120.0f, 1 / 720.0f};
  const Bits power = aie::to_fixed<int32>(product(x, constant(1.44269504f)));
  const Value n = aie::to_float<float>(power);
  const Value r = subtract(subtract(x, product(n, constant(ln2_high))), product(n, constant(ln2_low)));
  Value result = from_bits(aie::add(bits(polynomial(r, series)), aie::upshift(power, 23)));
  // As integers, floats of one sign are ordered by their magnitudes.
  const auto underflows = aie::gt(x.cast_to<uint32>(), __builtin_bit_cast(uint32, -87.33654f));
  result = where(underflows, constant(0), result);
  result = where(aie::gt(bits(x), __builtin_bit_cast(int32, 88.72283f)), constant(infinity), result);
  return where(is_nan(x), x, result);
}

// A float32 product takes nine of the multiplier's instructions. These take three, for 16 significant bits.
using Sum = aie::accum<accfloat, lanes>;
struct Halves {
  aie::vector<bfloat16, lanes> high, low;

  explicit Halves(Sum x) : high(x.to_vector<bfloat16>()), low(aie::sub(x, high).to_vector<bfloat16>()) {}
};
inline Sum with_product(Sum sum, const Halves& a, const Halves& b) {
  return aie::mac(aie::mac(aie::mac(sum, a.high, b.low), a.high, b.high), a.low, b.high);
}

// A softmax's, which is within 3e-6 and takes a third of the instructions of `exp`. The smaller a term of the
// series is, the fewer bits its product has.
__attribute__((noinline, flatten)) inline Value exp_nonpositive(Value x) {
  constexpr float leaves_no_fraction = 0x1.8p23f;
  const Halves parts{Sum(x)};
  Sum power = aie::mac(aie::mul(parts.high, bfloat16(0x1.72p0f)), parts.high, bfloat16(-0x1.58p-9f));
  power = aie::mac(power, parts.low, bfloat16(0x1.72p0f));
  const auto n = narrow(
      subtract(add(power.to_vector<float>(), constant(leaves_no_fraction)), constant(leaves_no_fraction)));
  Sum rest = aie::msc(Sum(x), n, bfloat16(0x1.62p-1f));
  rest = aie::msc(aie::msc(rest, n, bfloat16(0x1.c8p-10f)), n, bfloat16(0x1.8p-20f));

  const Halves r(rest), square(with_product(Sum(constant(0)), r, r));
  Sum series = aie::mac(Sum(constant(1 / 120.0f)), r.high, bfloat16(1 / 720.0f));
  series = aie::mac(Sum(constant(1 / 24.0f)), series.to_vector<bfloat16>(), r.high);
  series = with_product(Sum(constant(1 / 6.0f)), Halves(series), r);
  series = with_product(Sum(constant(1 / 2.0f)), Halves(series), r);
  series = with_product(rest, Halves(series), square);
  const Value result =
      from_bits(aie::add(bits(add(series.to_vector<float>(), constant(1))), aie::to_fixed<int32>(n, 23)));
  const Condition is_outside = aie::gt(magnitude(x), __builtin_bit_cast(int32, 87.33654f));
  return is_outside.empty() ? result : where(is_nan(x), x, where(is_outside, constant(0), result));
}

// log x = n ln 2 + 2 atanh((m - 1) / (m + 1)), where x = 2^n m and m is within a factor of sqrt 2 from 1.
__attribute__((noinline, flatten)) inline Value log(Value x) {
  constexpr float series[] = {2, 2 / 3.0f, 2 / 5.0f, 2 / 7.0f, 2 / 9.0f};
  constexpr int32 root_of_half = 0x3f3504f3;
  const Bits power = aie::bit_and(-least_normal_bits, aie::sub(bits(x), root_of_half));
  const Value n = aie::to_float<float>(power, 23);
  const Value m = from_bits(aie::sub(bits(x), power));
  const Value s = divide(subtract(m, constant(1)), add(m, constant(1)));
  const Value small_terms = add(product(s, polynomial(product(s, s), series)), product(n, constant(ln2_low)));
  Value result = add(product(n, constant(ln2_high)), small_terms);
  result = where(is_flushed(x), constant(-infinity), where(is_finite(x), result, x));
  return where(less(x, constant(0)), constant(not_a_number), result);
}

}  // namespace kernels
