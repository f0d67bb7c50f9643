// The multiplier takes only bfloat16, so Peano emulates a float32 product: it splits each factor into three
// bfloat16 parts, by rounding and subtracting, and sums the parts' products from the smallest up.
//
// So an infinite factor, or one that rounds to infinity, gives NaN, and parts that are subnormal are lost.
#pragma once

#include "simd.hpp"

namespace aie::detail {

// Which parts each product takes, in the order that they are summed. Part 0 is the largest.
inline constexpr unsigned char part_pairs[9][2] = {{2, 2}, {2, 1}, {1, 2}, {0, 2}, {1, 1},
                                                   {2, 0}, {1, 0}, {0, 1}, {0, 0}};

template <class V>
__attribute__((noinline)) V sum_partial_products(V x, V y) {
  V parts[2][3];
  for (unsigned side = 0; side < 2; ++side) {
    V rest = flush(side ? y : x);
    for (V& part : parts[side]) {
      part = round_to_bfloat16(rest, core.rounding);
      rest = flush(rest - part);
    }
  }
  V sum = -V{};
  for (const auto& [i, j] : part_pairs) sum = flush(sum + flush(parts[0][i] * parts[1][j]));
  return sum;
}

// The same sum, for moderate factors that are rounded to nearest. Two roundings leave a bfloat16.
template <class V>
AIE_HOST_INLINE V sum_moderate_products(V x, V y) {
  V parts[2][3];
#pragma GCC unroll 2
  for (unsigned side = 0; side < 2; ++side) {
    V& rest = parts[side][2] = side ? y : x;
#pragma GCC unroll 2
    for (unsigned i = 0; i < 2; ++i) {
      const auto bits = reinterpret<uint32_t>(rest);
      parts[side][i] = (V)((bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000);
      rest -= parts[side][i];
    }
  }
  V sum = -V{};
#pragma GCC unroll 9
  for (const auto& [i, j] : part_pairs) sum = add_product(sum, parts[0][i], parts[1][j]);
  return sum;
}

// Set unless both are zero, or so far from both ends of the range that no step overflows or is flushed.
template <class V>
AIE_HOST_INLINE auto extreme_factors(V x, V y) {
  const auto a = reinterpret<uint32_t>(x) & INT32_MAX, b = reinterpret<uint32_t>(y) & INT32_MAX;
  const auto c = a - 1, d = b - 1;  // zero wraps round, and is the largest
  const auto smaller = c < d ? c : d, larger = a > b ? a : b;
  return (smaller < ((127 - 40) << 23) - 1) | (reinterpret<int32_t>(larger) > (127 + 60) << 23);
}

template <class V>
__attribute__((noinline)) V sum_products(V x, V y) {
  const bool are_moderate =
      core.rounding == unsigned(rounding_mode::conv_even) && !any_lane(extreme_factors(x, y));
  return are_moderate ? sum_moderate_products(x, y) : sum_partial_products(x, y);
}

// For moderate factors, the sums before the last are together out by barely 2^-7 of a ULP. So the last gives
// the nearest float to the exact product, unless that lies so close to a tie, or is -0.
template <class V>
AIE_HOST_INLINE V float_product(V x, V y) {
  if constexpr (fuses<V>) {
    const V nearest = x * y, lost = add_product(-nearest, x, y);
    const V nudged = add_product(nearest, lost, splat<V>(1 + 0x1.1p-6f));
    const auto is_in_doubt = (nudged != nearest) | (reinterpret<int32_t>(nearest) == INT32_MIN);
    if (core.rounding == unsigned(rounding_mode::conv_even) && !any_lane(is_in_doubt | extreme_factors(x, y)))
        [[likely]] {
      return nearest;
    }
  }
  return sum_products(x, y);
}

}  // namespace aie::detail
