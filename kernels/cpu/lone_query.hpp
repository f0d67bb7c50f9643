// Attention for one query, as in decoding. The lanes lie along a key, which is read where it is.
#pragma once

#include "matmul.hpp"
#include "panels.hpp"
#include "routine.hpp"

namespace anytile::cpu {

// Rows that are contiguous.
template <class Element>
struct Rows {
  const Element* first;
  Int64 stride;
  Size width;

  const Element* operator[](Int64 row) const { return first + row * stride; }
};

template <class Element>
class LoneQuery {
 public:
  static constexpr Size chunk = 256;

  static Size scratch_pairs(Size width, Size value_width) {
    return divide_up(width, block_size) + round_up(divide_up(value_width, block_size), at_once);
  }

  LoneQuery(const Element* query, float scale, Rows<Element> keys, Rows<Element> values, Pair* scratch)
      : keys_(keys), values_(values), query_(scratch), sums_(scratch + divide_up(keys.width, block_size)) {
    __builtin_memset(scratch, 0, scratch_pairs(keys.width, values.width) * sizeof(Pair));
    for_each_block(0, keys.width, [&](Block block) ANYTILE_BODY {
      const Pair x = load_factors(block, query);
      query_[block.index()] = {x[0] * scale, x[1] * scale};
    });
  }

  // Takes up to a chunk of keys. `hide(key, score)` applies the mask.
  void attend(Size first, Size count, const auto& hide) {
    alignas(64) float scores[chunk];
    for (Size key = 0; key < count; key += lanes) write(scores + key, dots(first + key, first + count - 1));
    for (Size key = 0; key < count; ++key) scores[key] = hide(first + key, scores[key]);
    for (Size key = count; key % lanes; ++key) scores[key] = -infinity;

    Floats peaks = peak_, total{};
    for (Size key = 0; key < count; key += lanes) peaks = at_least(read<Floats>(scores + key), peaks);
    const Floats peak = across_lanes<Larger>(peaks), fade = exp_nonpositive(peak_ - peak);
    for (Size key = 0; key < count; key += lanes) {
      const Floats weights = exp_nonpositive(read<Floats>(scores + key) - peak);
      write(scores + key, weights);
      total += weights;
    }
    total_ = multiply_add(total_, fade, total);
    peak_ = peak;

    Size column = 0;
    for (; column + at_once * block_size <= values_.width; column += at_once * block_size) {
      add_values<at_once>({column, block_size, false}, first, count, scores, fade);
    }
    for_each_block(column, values_.width - column,
                   [&](Block block) ANYTILE_BODY { add_values<1>(block, first, count, scores, fade); });
  }

  template <class Result>
  void finish(Result* row, Int64 step) const {
    const float total = across_lanes<Add>(total_)[0], weight = total == 0 ? 0 : 1 / total;
    for_each_block(0, values_.width, [&](Block block) ANYTILE_BODY {
      const Pair sums = is_interleaved<Element> ? in_order(sums_[block.index()]) : sums_[block.index()];
      store(block, row, step, {sums[0] * weight, sums[1] * weight});
    });
  }

 private:
  static constexpr Size at_once = 64 / block_size < 4 ? 64 / block_size : 4;  // blocks of a value

  struct Larger {
    ANYTILE_INLINE static Floats combine(Floats a, Floats b) { return at_least(a, b); }
  };

  Floats dots(Size first, Size last) const {
    Floats parts[lanes] = {};
    for_each_block(0, keys_.width, [&](Block block) ANYTILE_BODY {
      const Pair q = query_[block.index()];
#pragma GCC unroll 16
      for (Size j = 0; j < lanes; ++j) {
        const Element* const key = keys_[smaller(first + j, last)];
        block.prefetch<1>(key + 2 * Int64(lanes) * keys_.stride);
        const Pair k = load_factors(block, key);
        parts[j] = multiply_add(q[1], k[1], multiply_add(q[0], k[0], parts[j]));
      }
    });
    transpose(parts);
#pragma GCC unroll 16
    for (Size j = 1; j < lanes; ++j) parts[0] += parts[j];
    return parts[0];
  }

  template <Size blocks>
  ANYTILE_INLINE void add_values(Block block, Size first, Size count, const float* weights, Floats fade) {
    Pair more[blocks] = {};
    for (Size key = 0; key < count; ++key) {
      const Floats weight = splat(weights[key]);
#pragma GCC unroll 16
      for (Size j = 0; j < blocks; ++j) {
        const Element* const value = values_[first + key] + j * block_size;
        if (j % 2 == 0) block.prefetch<1>(value + 16 * values_.stride);
        const Pair v = load_factors(block, value);
        more[j] = {multiply_add(weight, v[0], more[j][0]), multiply_add(weight, v[1], more[j][1])};
      }
    }
#pragma GCC unroll 16
    for (Size j = 0; j < blocks; ++j) {
      Pair& sums = sums_[block.index() + j];
      sums = {multiply_add(sums[0], fade, more[j][0]), multiply_add(sums[1], fade, more[j][1])};
    }
  }

  const Rows<Element> keys_, values_;
  Pair *const query_, *const sums_;
  Floats peak_ = splat(-__FLT_MAX__), total_{};  // a finite peak, so that no infinities are subtracted
};

}  // namespace anytile::cpu
