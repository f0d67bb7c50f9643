// mlir-aie's vector functions on bfloat16. They are coarse approximations, here as there.
#ifndef VEC_MATH_H
#define VEC_MATH_H

#include "aie_api/aie.hpp"

// A guess from the bits, and one Newton step.
template <unsigned N>
aie::vector<bfloat16, N> getRsqrtBf16(const aie::vector<bfloat16, N>& x) {
  using aie::detail::times;
  const auto guess =
      aie::sub(0x5f37, aie::downshift(x.template cast_to<int16>(), 1)).template cast_to<bfloat16>();
  const auto half = times(x, aie::broadcast<bfloat16, N>(0.5f));
  return times(aie::sub(1.5f, times(times(half, guess), guess)), guess);
}

template <unsigned N>
aie::vector<bfloat16, N> getSqrtBf16(const aie::vector<bfloat16, N>& x) {
  return aie::detail::times(x, getRsqrtBf16(x));
}

// Three terms of the Taylor series, kept within 1.
template <unsigned N>
aie::vector<bfloat16, N> getErfBf16(const aie::vector<bfloat16, N>& x) {
  using aie::detail::times;
  constexpr double slope = 1.1283791670955126;
  constexpr bfloat16 series[] = {slope, -slope / 3, slope / 10};
  const auto square = times(x, x);
  const auto sum = aie::mac(aie::mac(aie::mul(x, series[0]), times(square, x), series[1]),
                            times(times(square, square), x), series[2]);
  return aie::max(aie::min(sum.template to_vector<bfloat16>(), 1.0f), -1.0f);
}

// Two parabolas, which reach 0 and 1 at -4 and 4.
template <unsigned N>
aie::vector<bfloat16, N> getSigmoidBf16(const aie::vector<bfloat16, N>& v) {
  const auto x = aie::max(aie::min(v, 4.0f), -4.0f);
  const auto line = aie::mac(aie::detail::widen<aie::accum<accfloat, N>>(0.5f), x, bfloat16(0.25f));
  const auto bend = aie::detail::times(aie::abs(x), aie::broadcast<bfloat16, N>(1 / 32.0f));
  return aie::msc(line, bend, x).template to_vector<bfloat16>();
}

template <unsigned N>
aie::vector<bfloat16, N> getCeilBf16(const aie::vector<bfloat16, N>& v) {
  return aie::detail::elementary<bfloat16>(v, 5, [](float x) { return __builtin_ceilf(x); });
}

template <unsigned N>
aie::vector<bfloat16, N> getFloorBf16(const aie::vector<bfloat16, N>& v) {
  return aie::detail::elementary<bfloat16>(v, 5, [](float x) { return __builtin_floorf(x); });
}

template <aie::Vector V>
V getAbs(const V& v) {
  return aie::abs(v);
}

#endif
