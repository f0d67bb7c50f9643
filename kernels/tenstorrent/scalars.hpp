// What generated kernels call on scalars, with NumPy's meanings. The RISC-V cores compute these themselves.
#pragma once

#include <cstdint>
#include <type_traits>

namespace anytile {

using Int8 = int8_t;
using UInt8 = uint8_t;
using Int16 = int16_t;
using Int32 = int32_t;
using Int64 = int64_t;

constexpr float infinity = __builtin_inff(), not_a_number = __builtin_nanf("");

inline uint32_t bits_of(float x) { return __builtin_bit_cast(uint32_t, x); }

// As a scalar, it is held as the float of the same value.
struct BFloat16;

template <typename To, typename From>
auto convert(From x) {
  if constexpr (std::is_same_v<To, BFloat16>) {
    const uint32_t bits = bits_of(static_cast<float>(x));
    const uint32_t nearest = (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000;
    return x != x ? not_a_number : __builtin_bit_cast(float, nearest);
  } else {
    return static_cast<To>(x);
  }
}

template <typename A, typename B>
auto where(bool condition, A a, B b) {
  return condition ? a : b;
}

template <typename A, typename B>
auto minimum(A a, B b) {
  return where(a < b || a != a, a, b);
}

template <typename A, typename B>
auto maximum(A a, B b) {
  return where(a > b || a != a, a, b);
}

template <typename T>
T absolute(T x) {
  return x > 0 ? x : 0 - x;
}

template <typename T>
T invert(T x) {
  return ~x;
}

inline bool invert(bool x) { return !x; }

template <typename A, typename B>
auto floor_divide(A a, B b) {
  return b == 0 || b == -1 ? a * b : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <typename A, typename B>
auto remainder(A a, B b) {
  return b ? a - floor_divide(a, b) * b : 0;
}

// A negative count shifts everything out, as a large one does.
inline Int64 left_shift(Int64 a, Int64 count) { return count >= 0 && count < 64 ? uint64_t(a) << count : 0; }
inline Int64 right_shift(Int64 a, Int64 count) { return a >> (count >= 0 && count < 64 ? count : 63); }

}  // namespace anytile
