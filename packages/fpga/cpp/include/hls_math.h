// The host's math library stands in for Vitis's, whose last bits may differ. Fixed point goes through double.
#pragma once

#include <math.h>
#include <stdint.h>

#include <cmath>
#include <limits>
#include <type_traits>

#include "ap_fixed.h"

namespace hls {

#define ANYTILE_UNARY(name, formula)                                                    \
  template <class Number>                                                               \
  Number name(Number argument) {                                                        \
    using Real = std::conditional_t<std::is_same<Number, float>::value, float, double>; \
    const Real x = static_cast<Real>(argument);                                         \
    return static_cast<Number>(formula);                                                \
  }                                                                                     \
  inline float name##f(float x) { return formula; }
#define ANYTILE_STANDARD(name) ANYTILE_UNARY(name, std::name(x))
#define ANYTILE_BINARY(name)                                                               \
  template <class Number>                                                                  \
  Number name(Number x, std::common_type_t<Number> y) {                                    \
    return static_cast<Number>(std::name(static_cast<double>(x), static_cast<double>(y))); \
  }                                                                                        \
  inline float name##f(float x, float y) { return std::name(x, y); }

// clang-format off
ANYTILE_STANDARD(sin) ANYTILE_STANDARD(cos) ANYTILE_STANDARD(tan) ANYTILE_STANDARD(asin) ANYTILE_STANDARD(acos)
ANYTILE_STANDARD(atan) ANYTILE_STANDARD(sinh) ANYTILE_STANDARD(cosh) ANYTILE_STANDARD(tanh) ANYTILE_STANDARD(exp)
ANYTILE_STANDARD(exp2) ANYTILE_STANDARD(expm1) ANYTILE_STANDARD(log) ANYTILE_STANDARD(log2) ANYTILE_STANDARD(log10)
ANYTILE_STANDARD(log1p) ANYTILE_STANDARD(sqrt) ANYTILE_STANDARD(cbrt) ANYTILE_STANDARD(erf) ANYTILE_STANDARD(erfc)
ANYTILE_STANDARD(ceil) ANYTILE_STANDARD(floor) ANYTILE_STANDARD(trunc) ANYTILE_STANDARD(round)
ANYTILE_STANDARD(rint) ANYTILE_STANDARD(fabs)
ANYTILE_UNARY(rsqrt, 1 / std::sqrt(x)) ANYTILE_UNARY(recip, 1 / x)
ANYTILE_BINARY(pow) ANYTILE_BINARY(atan2) ANYTILE_BINARY(hypot) ANYTILE_BINARY(fmod) ANYTILE_BINARY(fmin)
ANYTILE_BINARY(fmax) ANYTILE_BINARY(copysign)
#undef ANYTILE_UNARY
#undef ANYTILE_STANDARD
#undef ANYTILE_BINARY

template <class Number>
Number abs(Number x) { return x < 0 ? Number(-x) : x; }
// clang-format on

using std::isfinite;
using std::isinf;
using std::isnan;
using std::signbit;

}  // namespace hls
