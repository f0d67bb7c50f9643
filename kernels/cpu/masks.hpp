// Attention's masks: a bool keeps or hides a score, and a float is added to it.
#pragma once

#include "routine.hpp"

namespace anytile::cpu {

template <class MaskElement>
ANYTILE_INLINE bool is_hidden(const MaskElement* mask) {
  return __is_same(MaskElement, bool) ? !value_of(mask) : value_of(mask) == -infinity;
}

template <class MaskElement>
ANYTILE_INLINE auto masked(auto score, const MaskElement* mask) {
  if constexpr (__is_same(MaskElement, bool)) {
    return value_of(mask) ? score : decltype(score){} - infinity;
  } else {
    return score + value_of(mask);
  }
}

// Whether a run of a mask is quickly seen to change no score.
template <class MaskElement>
bool is_neutral(const MaskElement* mask, Int64 step, Size count) {
  if (step != 1) return false;
  Mask changes{};
  for_each_block(0, count, [&](Block block) ANYTILE_BODY {
    const auto x = load(block, mask, 1);
    if constexpr (__is_same(MaskElement, bool)) {
      const PairOf<bool> padded = block.pad<float>(x, ~Mask{});
      changes |= ~(padded[0] & padded[1]);
    } else {
      changes |= (x[0] != 0) | (x[1] != 0);
    }
  });
  return all(~changes);
}

}  // namespace anytile::cpu
