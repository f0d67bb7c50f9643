// The types of stored values. No sparse header includes a standard one: that would triple a first call.
#pragma once

#include "anytile/bf16.hpp"

namespace anytile::sparse {

template <class Real>
struct Complex {
  Real real, imaginary;

  Complex operator+(Complex other) const { return {real + other.real, imaginary + other.imaginary}; }
  Complex operator-(Complex other) const { return {real - other.real, imaginary - other.imaginary}; }
  Complex operator*(Complex other) const {
    return {real * other.real - imaginary * other.imaginary, real * other.imaginary + imaginary * other.real};
  }
  bool operator==(const Complex&) const = default;
};

// GCC 12 on AArch64 and Clang 14 on x86-64 have no _Float16, and their __fp16 can only be stored.
struct Float16 {
#if defined(__aarch64__) || defined(__clang__)
  __fp16 stored;
#else
  _Float16 stored;
#endif
};

// NumPy's bool, in which any byte but 0 is true. A sum is "or", and a product is "and".
struct Bool {
  unsigned char byte;

  Bool operator+(Bool other) const { return {(byte | other.byte) != 0}; }
  Bool operator*(Bool other) const { return {static_cast<unsigned char>((byte != 0) & (other.byte != 0))}; }
  bool operator==(Bool other) const { return !byte == !other.byte; }
};

// Sums are taken in a wide type and narrowed once. Integers wrap, since kernels are built with -fwrapv.
template <class Value>
Value widen(Value value) {
  return value;
}
inline float widen(BFloat16 value) { return static_cast<float>(value); }
inline float widen(Float16 value) { return value.stored; }

template <class Value, class Wide>
Value narrow(Wide sum) {
  if constexpr (__is_same(Value, BFloat16)) {
    return BFloat16::nearest(sum);
  } else if constexpr (__is_same(Value, Float16)) {
    return {static_cast<decltype(Float16::stored)>(sum)};
  } else {
    return static_cast<Value>(sum);
  }
}

// To the type of a sum, which holds every `Value` as well as NumPy's promotion does.
template <class Sum, class Value>
Sum promote(Value value) {
  if constexpr (__is_same(Sum, Value)) {
    return value;
  } else if constexpr (requires { value.imaginary; }) {
    return {value.real, value.imaginary};
  } else if constexpr (requires(Sum sum) { sum.imaginary; }) {
    return {promote<decltype(Sum::real)>(value), 0};
  } else if constexpr (__is_same(Value, Bool)) {
    return static_cast<Sum>(value.byte != 0);
  } else {
    return static_cast<Sum>(widen(value));
  }
}

// These take wide values, or vectors of them.
struct Add {
  static auto of(auto a, auto b) { return a + b; }
};
struct Subtract {
  static auto of(auto a, auto b) { return a - b; }
};
struct Multiply {
  static auto of(auto a, auto b) { return a * b; }
};

template <class Operation, class Value>
Value apply(Value a, Value b) {
  return narrow<Value>(Operation::of(widen(a), widen(b)));
}

template <class Value>
bool is_zero(Value value) {
  return widen(value) == widen(Value{});
}

template <class Value, int bytes>
using Vector [[gnu::vector_size(bytes)]] = Value;

template <class Lanes>
Lanes load(const void* from) {
  Lanes lanes;
  __builtin_memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

void store(void* to, auto lanes) { __builtin_memcpy(to, &lanes, sizeof lanes); }

using Words = Vector<int, 32>;

// All ones in the first `count` lanes of a vector of `Value`s, and zeros in the rest. `count` is from -16
// to 16.
template <class Value>
static Words first_lanes(long long count) {
  static constexpr struct Window {
    int words[72] = {};
    constexpr Window() {
      for (int n = 0; n < 32; ++n) words[n] = -1;
    }
  } window;
  return load<Words>(window.words + 32 - count * static_cast<int>(sizeof(Value) / 4));
}

// Masks the bits, since a compiler turns `keep ? value : 0` into a branch that it cannot predict.
template <class Value>
Value zero_unless(bool keep, Value value) {
  if constexpr (requires { value.imaginary; }) {
    return {zero_unless(keep, value.real), zero_unless(keep, value.imaginary)};
  } else {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits &= -static_cast<unsigned long long>(keep);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
  }
}

}  // namespace anytile::sparse
