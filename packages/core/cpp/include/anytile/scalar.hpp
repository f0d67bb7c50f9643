// What rendered kernels call on single elements, with NumPy's meanings. Compile them with -fwrapv.
// It includes no standard header, so that it adds no time to a kernel's compilation.
#pragma once

#include "anytile/bf16.hpp"

namespace anytile {

using Int8 = signed char;
using UInt8 = unsigned char;
using Int16 = short;
using Int32 = int;
using Int64 = __INT64_TYPE__;

constexpr float infinity = __builtin_inff(), not_a_number = __builtin_nanf("");

// The conversions take a float and an unsigned, or vectors of them.
struct Float16 {
  unsigned short bits;

  template <class Real, class Word>
  static constexpr Real widen(Word half) {
    const Word magnitude = (half & 0x7fff) << 13;
    const Word finite = __builtin_bit_cast(Word, __builtin_bit_cast(Real, magnitude) * 0x1p112f);
    const Word result = (half & 0x7c00) == 0x7c00 ? magnitude | 0x7f800000 : finite;
    return __builtin_bit_cast(Real, result | (half & 0x8000) << 16);
  }

  template <class Word, class Real>
  static constexpr Word narrow(Real value) {
    const Word all = __builtin_bit_cast(Word, value), magnitude = all & 0x7fffffff;
    const Word limited = magnitude < 0x47800000 ? magnitude : Word{} + 0x47800000;  // which becomes infinity
    // Adding a number whose last place is the result's rounds to nearest even.
    const Word exponent = limited < 0x38800000 ? Word{} + 0x38800000 : limited & 0x7f800000;
    const Real shift = __builtin_bit_cast(Real, exponent) * 0x1p13f;
    const Real rounded = __builtin_bit_cast(Real, limited) + shift - shift;
    const Word finite = __builtin_bit_cast(Word, rounded * 0x1p-112f) >> 13;
    return (magnitude > 0x7f800000 ? Word{} + 0x7e00 : finite) | (all >> 16 & 0x8000);
  }

  static constexpr Float16 nearest(float value) {
    return {static_cast<unsigned short>(narrow<unsigned>(value))};
  }
  constexpr explicit operator float() const { return widen<float>(unsigned{bits}); }
};

template <class T>
concept Number = requires(T value) { static_cast<long double>(value); };

template <class T>
concept NarrowFloat = requires { T::nearest(0.0f); };

// A narrow float is held as the float32 of the same value.
template <class To>
constexpr auto convert(Number auto value) {
  if constexpr (NarrowFloat<To>) {
    return float(To::nearest(float(value)));
  } else {
    return static_cast<To>(value);
  }
}

template <class To>
constexpr void store(To& place, Number auto value) {
  if constexpr (NarrowFloat<To>) {
    place = To::nearest(value);
  } else {
    place = value;
  }
}

constexpr auto where(bool condition, Number auto a, Number auto b) { return condition ? a : b; }
constexpr auto minimum(Number auto a, Number auto b) { return a < b || a != a ? a : b; }
constexpr auto maximum(Number auto a, Number auto b) { return a > b || a != a ? a : b; }
constexpr auto absolute(Number auto x) { return x < 0 ? -x : x; }
constexpr float absolute(float x) { return __builtin_fabsf(x); }
constexpr auto invert(Number auto x) { return ~x; }
constexpr bool invert(bool x) { return !x; }

constexpr Int64 floor_divide(Int64 a, Int64 b) {
  if (b == 0 || b == -1) return a * b;  // both would trap
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

constexpr Int64 remainder(Int64 a, Int64 b) { return b ? a - floor_divide(a, b) * b : 0; }

// A negative count shifts everything out, as a large one does.
constexpr Int64 left_shift(Int64 a, Int64 count) { return count >= 0 && count < 64 ? a << count : 0; }
constexpr Int64 right_shift(Int64 a, Int64 count) { return a >> (count >= 0 && count < 64 ? count : 63); }

inline float reciprocal(float x) { return 1 / x; }
inline float sqrt(float x) { return __builtin_sqrtf(x); }
inline float exp(float x) { return __builtin_expf(x); }
inline float log(float x) { return __builtin_logf(x); }
inline float tanh(float x) { return __builtin_tanhf(x); }
inline float erf(float x) { return __builtin_erff(x); }
inline float erfc(float x) { return __builtin_erfcf(x); }
inline float expit(float x) { return 1 / (1 + __builtin_exp(-x)); }

// A block that outlives the loop which computes it. Unlike an array, it can be assigned.
template <class T, Int64 size>
struct Held {
  T elements[size];

  constexpr T& operator[](Int64 index) { return elements[index]; }
  constexpr const T& operator[](Int64 index) const { return elements[index]; }
};

}  // namespace anytile
