// The instructions of AVX2 that no vector expression produces. They are builtins because <immintrin.h> takes
// longer to compile than a whole kernel. A mask has a bit for each lane.
#pragma once

#include "values.hpp"

#ifdef __AVX2__
namespace anytile::sparse::avx2 {

template <class Value>
using Lanes = Vector<Value, 32>;

// The top bit of each lane, such as a comparison sets.
inline unsigned mask_of(auto lanes) {
  if constexpr (sizeof lanes[0] == 4) {
    return __builtin_ia32_movmskps256(reinterpret_cast<Lanes<float>>(lanes));
  } else {
    return __builtin_ia32_movmskpd256(reinterpret_cast<Lanes<double>>(lanes));
  }
}

// Zero outside `wanted`, where memory is not touched.
inline Words load_where(const void* from, Words wanted) {
  return __builtin_ia32_maskloadd256(static_cast<const Words*>(from), wanted);
}

// Eight elements of `x`. A compiler would insert each into its lane, and blends have more ports to run on.
[[gnu::always_inline]] inline Lanes<float> gather(const float* x, const auto* indices) {
  const auto all = [&](int n) { return x[indices[n]] - Lanes<float>{}; };
  const auto two = [&](int n) { return __builtin_ia32_blendps256(all(n), all(n + 1), 0xaa); };
  const auto four = [&](int n) { return __builtin_ia32_blendps256(two(n), two(n + 2), 0xcc); };
  return __builtin_ia32_blendps256(four(0), four(4), 0xf0);
}

// For each mask, the permutations of words that spread and pack lanes of `bytes`.
template <int bytes>
struct Permutations {
  static constexpr int words = bytes / 4, masks = 1 << 8 / words;
  alignas(32) int spread[masks][8] = {}, pack[masks][8] = {};

  constexpr Permutations() {
    for (int mask = 0; mask < masks; ++mask) {
      for (int word = 0, count = 0; word < 8; ++word) {
        const bool is_marked = mask >> word / words & 1;
        spread[mask][word] = is_marked ? count : 7;  // if any lane is unmarked, the last is not loaded
        if (is_marked) pack[mask][count++] = word;
      }
    }
  }
};
template <int bytes>
static constexpr Permutations<bytes> permutations;

// Consecutive values into the marked lanes, and zero into the others.
template <class Value>
Lanes<Value> expand(const Value* from, unsigned mask) {
  const Words words = load_where(from, first_lanes<Value>(__builtin_popcount(mask)));
  const Words order = load<Words>(permutations<sizeof(Value)>.spread[mask]);
  return reinterpret_cast<Lanes<Value>>(__builtin_ia32_permvarsi256(words, order));
}

// The marked lanes, one after another. A whole vector is written, since a masked store is slow.
template <class Value>
void store_packed(Value* to, unsigned mask, auto lanes) {
  const Words order = load<Words>(permutations<sizeof(Value)>.pack[mask]);
  store(to, __builtin_ia32_permvarsi256(reinterpret_cast<Words>(lanes), order));
}

// Flat arrays whose entries these can move: one 32-bit coordinate, and a real value of 32 or 64 bits.
template <class Flat>
concept Fits = Flat::key_start + 1 == Flat::rank && sizeof(typename Flat::Coordinate) == 4 &&
               sizeof(typename Flat::Value) >= 4 && !__is_class(typename Flat::Value);

}  // namespace anytile::sparse::avx2
#endif
