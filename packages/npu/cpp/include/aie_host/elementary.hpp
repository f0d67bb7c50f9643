// Conversions between fixed and floating point, and the elementary functions.
#pragma once

#include "multiply.hpp"

namespace aie {
namespace detail {

AIE_HOST_INLINE float power_of_two(int exponent) {
  return __builtin_bit_cast(float, uint32_t(exponent + 127) << 23);
}

// Whole numbers to int32, saturating. NaN goes by its sign.
template <class V>
AIE_HOST_INLINE auto to_int32(V whole) {
  const auto bits = reinterpret<int32_t>(whole);
  const auto fits = (bits & 0x7fffffff) < 0x4f000000;
  return fits ? convert<int32_t>(fits ? whole : V{}) : (bits >> 31) ^ 0x7fffffff;
}

template <class V>
AIE_HOST_INLINE V round_to_even(V v) {
  // Adding 2^23 leaves no bits for a fraction; anything larger has none.
  const auto bits = reinterpret<int32_t>(v);
  const V large = (V)((bits & INT32_MIN) | 0x4b000000);
  return (bits & 0x7fffffff) < 0x4b000000 ? v + large - large : v;
}

template <class V>
AIE_HOST_INLINE V round_down(V v) {
  const V nearest = round_to_even(v);
  return nearest > v ? nearest - 1 : nearest;
}

// For the functions whose approximation AMD does not publish. Here they are float32's nearest.
template <class Result, Vector V, class Function>
__attribute__((noinline)) vector<Result, V::size()> elementary(const V& v, unsigned instructions,
                                                               Function function) {
  static_assert(V::is_floating_point(), "the elementary functions take floats");
  core.vector_ops += instructions * units(V::size(), 16);
  const auto inputs = factors<float>(v);
  const auto results =
      gather<accum<accfloat, V::size()>>([&](unsigned i) { return function(inputs.lane(i)); });
  return flushed(results).template to_vector<Result>();
}

template <class T, unsigned N>
AIE_HOST_INLINE vector<T, N> times(const vector<T, N>& a, const vector<T, N>& b) {
  return mul(a, b).template to_vector<T>();
}

// c - a * b
template <class T, unsigned N>
AIE_HOST_INLINE vector<T, N> less_product(float c, const vector<T, N>& a, const vector<T, N>& b) {
  return msc(widen<accum<accfloat, N>>(c), a, b).template to_vector<T>();
}

// AIE2 guesses from the bits, and takes two Newton steps. Zero and infinity get no special treatment.
template <class T, unsigned N>
__attribute__((noinline)) vector<T, N> inverse_on_aie2(const vector<T, N>& x) {
  using Int = integer_t<type_bits_v<T>, true>;
  constexpr Int origin = 0x7eb53567 >> (32 - type_bits_v<T>);
  const auto guess = sub(origin, x.template cast_to<Int>()).template cast_to<T>();
  // AMD's code holds this negated, which shows in a rounding mode that is not symmetric.
  const auto closer =
      neg(times(times(less_product(1.436142f, x, guess), guess), broadcast<T, N>(-1.9395974f)));
  return times(closer, less_product(2, closer, x));
}

// The same, with one step.
template <class T, unsigned N>
__attribute__((noinline)) vector<T, N> inverse_root_on_aie2(const vector<T, N>& x) {
  constexpr float gain = 0.703952253f, offset = 2.38924456f;
  const auto bits = accum<accfloat, N>(x).to_vector().template cast_to<int32>();
  const auto wide_guess = sub(0x5f1ffff9, downshift(bits, 1)).template cast_to<float>();
  const auto guess = accum<accfloat, N>(wide_guess).template to_vector<T>();
  return times(guess, less_product(gain * offset, times(x, broadcast<T, N>(gain)), times(guess, guess)));
}

}  // namespace detail

template <class Result = int32, unsigned N>
AIE_HOST_INLINE vector<Result, N> to_fixed_floor(const vector<bfloat16, N>& v, int shift = 0) {
  detail::count_move(32 * N);
  const float scale = detail::power_of_two(shift);
  return detail::lanewise<vector<Result, N>>(
      [&](auto x) AIE_HOST_LAMBDA { return detail::to_int32(detail::round_down(detail::flush(x) * scale)); },
      v);
}

// Rounds to nearest even and saturates, whatever the core's modes.
template <class Result = int32, unsigned N>
AIE_HOST_INLINE vector<Result, N> to_fixed(const vector<float, N>& v, int shift = 0) {
  constexpr bool is_signed = detail::is_signed_v<Result>;
  constexpr int32_t high = int32_t((1ull << detail::least(detail::type_bits_v<Result> - is_signed, 31)) - 1);
  detail::count_op(4 * v.bits());
  const float scale = detail::power_of_two(shift);
  return detail::lanewise<vector<Result, N>>(
      [&](auto x) AIE_HOST_LAMBDA {
        const auto whole = detail::round_to_even(detail::flush(x) * scale);
        if constexpr (std::is_same_v<Result, uint32>) {
          const auto half = detail::reinterpret<uint32_t>(detail::to_int32(whole - 0x1p31f)) + 0x80000000;
          return whole >= 0x1p31f
                     ? half
                     : detail::reinterpret<uint32_t>(detail::clamp_lanes(detail::to_int32(whole), 0, high));
        } else {
          return detail::clamp_lanes(detail::to_int32(whole), is_signed ? -high - 1 : 0, high);
        }
      },
      v);
}

template <class Result = int32, unsigned N>
AIE_HOST_INLINE vector<Result, N> to_fixed(const accum<accfloat, N>& acc, int shift = 0) {
  return to_fixed<Result>(acc.to_vector(), shift);
}

// To int16 and int32, bfloat16 has an instruction of its own, which rounds down.
template <class Result = int32, unsigned N>
AIE_HOST_INLINE vector<Result, N> to_fixed(const vector<bfloat16, N>& v, int shift = 0) {
  if constexpr (std::is_same_v<Result, int16> || std::is_same_v<Result, int32>) {
    return to_fixed_floor<Result>(v, shift);
  } else {
    return to_fixed<Result>(accum<accfloat, N>(v), shift);
  }
}

template <class Result = int32>
Result to_fixed(float value, int shift = 0) {
  return to_fixed<Result>(vector<float, 4>(value), shift).lane(0);
}

template <class Result = float, class V>
  requires Vector<V> || Accum<V>
AIE_HOST_INLINE vector<Result, V::size()> to_float(const V& v, int shift = 0) {
  static_assert(!V::is_floating_point(), "to_float() takes integers");
  detail::count_op(2 * 32 * V::size());
  const float scale = detail::power_of_two(-shift);
  return detail::lanewise<vector<Result, V::size()>>(
      [&](auto x) AIE_HOST_LAMBDA { return detail::narrow<Result>(detail::convert<float>(x) * scale); }, v);
}

template <class Result = float>
Result to_float(int value, int shift = 0) {
  return Result(float(value) * detail::power_of_two(-shift));
}

template <class T, unsigned N>
AIE_HOST_INLINE vector<T, N> inv(const vector<T, N>& v) {
  if constexpr (detail::is_aie2p) {
    return detail::elementary<T>(v, 16, [](float x) { return 1 / x; });
  } else {
    return detail::inverse_on_aie2(v);
  }
}

template <class T, unsigned N>
AIE_HOST_INLINE vector<T, N> invsqrt(const vector<T, N>& v) {
  if constexpr (detail::is_aie2p) {
    return detail::elementary<T>(v, 16, [](float x) { return float(1 / __builtin_sqrt(x)); });
  } else {
    return detail::inverse_root_on_aie2(v);
  }
}

template <class T, unsigned N>
AIE_HOST_INLINE vector<T, N> sqrt(const vector<T, N>& v) {
  return detail::elementary<T>(v, 16, [](float x) { return __builtin_sqrtf(x); });
}

// A bfloat16 goes through the vector unit.
#define AIE_HOST_ELEMENTARY(name, formula)       \
  template <Elem T>                              \
  T name(T value) {                              \
    if constexpr (std::is_same_v<T, bfloat16>) { \
      return name(vector<T, 16>(value)).lane(0); \
    } else {                                     \
      const float x = float(value);              \
      return T(formula);                         \
    }                                            \
  }
AIE_HOST_ELEMENTARY(inv, 1 / x)
AIE_HOST_ELEMENTARY(sqrt, __builtin_sqrtf(x))
AIE_HOST_ELEMENTARY(invsqrt, float(1 / __builtin_sqrt(x)))
#undef AIE_HOST_ELEMENTARY

template <Vector A, class B>
  requires Vector<B> || Elem<B>
AIE_HOST_INLINE auto div(const A& a, const B& b) {
  return mul(a, inv(b));
}

inline float div(float a, float b) { return a / b; }

// The chip cuts its argument to bfloat16, and goes in straight lines between the powers of two.
template <class Result = bfloat16, unsigned N>
vector<Result, N> exp2(const vector<float, N>& v) {
  static_assert(detail::is_aie2p && N != 0,
                "aie::exp2 needs AIE2p (npu2); on npu1, use getExpBf16 of lut_based_ops.h");
  static_assert(std::is_same_v<Result, bfloat16>, "aie::exp2 gives bfloat16 only");
  return detail::elementary<Result>(v, 1, [](float wide) {
    const float x = bfloat16::from_bits(__builtin_bit_cast(uint32_t, wide) >> 16);
    if (wide != wide) return wide;
    if (x >= 128) return __builtin_inff();
    if (x <= -127) return 0.0f;
    const int32_t bits = int32_t(__builtin_floor((x + 127.0) * 0x1p23)) - (__builtin_signbit(x) != 0);
    return __builtin_bit_cast(float, bits & ~0xffff);
  });
}

template <class Result = bfloat16, unsigned N>
vector<Result, N> tanh(const vector<float, N>& v) {
  static_assert(detail::is_aie2p && N != 0,
                "aie::tanh needs AIE2p (npu2); on npu1, use getTanhBf16 of lut_based_ops.h");
  return detail::elementary<Result>(v, 1, [](float x) { return __builtin_tanhf(x); });
}

}  // namespace aie
