// Blocks whose rows follow each other with no padding, and reductions along a row.
//
// A row may arrive in several chunks. A reduction keeps a float32 total for each lane, and combines them at
// the end of a chunk. Between chunks, a row's state is its result so far, and one more float `pitch` further
// on.
#pragma once

#include "primitives.h"

namespace kernels {

inline Value load_unaligned(const float* from) { return aie::load_unaligned_v<lanes>(from); }
inline Value load_unaligned(const bfloat16* from) { return widen(aie::load_unaligned_v<lanes>(from)); }

// It may run on into the next row, but not out of a block of `size` elements. An unaligned store writes the
// memory round it back as it was, which would race with the DMA that fills the next object.
template <class T>
inline void store_lanes(T* block, int index, int size, const aie::vector<T, lanes>& v) {
  if (index % lanes == 0) {
    aie::store_v(block + index, v);
  } else if ((size - index) * sizeof(T) >= 128) {
    aie::store_unaligned_v(block + index, v);
  } else {
    for (int lane = 0; lane < lanes && index + lane < size; ++lane) block[index + lane] = v.get(lane);
  }
}
inline void store_unaligned(float* block, int index, int size, Value v) {
  store_lanes(block, index, size, v);
}
inline void store_unaligned(bfloat16* block, int index, int size, Value v) {
  store_lanes(block, index, size, narrow(v));
}

alignas(aie::vector_decl_align) inline constexpr int32 lane_numbers[lanes] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                                              8, 9, 10, 11, 12, 13, 14, 15};

// The lanes from `remaining` on are padding.
inline Value without_padding(Value v, int32 remaining, float identity) {
  if (remaining >= lanes) return v;
  return where(aie::lt(aie::load_v<lanes>(lane_numbers), remaining), v, constant(identity));
}

// Into the first lane. The lanes from `count` on hold the identity.
template <class Vector, Vector Combine(Vector, Vector)>
inline Vector across_lanes(Vector v, int count) {
  for (int half = lanes / 2; half != 0; half /= 2) {
    if (half < count) v = Combine(v, aie::shuffle_down_rotate(v, half));
  }
  return v;
}

template <Value Combine(Value, Value), int Sign>
class Extreme {
 public:
  void include(Value v, int32 remaining) { best_ = Combine(best_, without_padding(v, remaining, identity)); }

  void finish(float* state, int /*pitch*/, int count, bool first_chunk) {
    const Value best = across_lanes<Value, Combine>(best_, count);
    state[0] = (first_chunk ? best : Combine(constant(state[0]), best)).get(0);
  }

 private:
  static constexpr float identity = Sign * infinity;
  Value best_ = constant(identity);
};

using RowMax = Extreme<maximum, -1>;
using RowMin = Extreme<minimum, 1>;

// Kahan's summation, whose error does not grow with the number of terms.
struct CompensatedSum {
  Value total = constant(0);
  Value excess = constant(0);

  void include(Value v) {
    const Value term = subtract(v, excess);
    const Value next = add(total, term);
    excess = subtract(subtract(next, total), term);
    excess = where(is_finite(excess), excess, constant(0));  // or an infinite sum would turn into NaN
    total = next;
  }
};

// Compensation takes seven instructions, so it is spent on runs of vectors that are added plainly.
class RowSum {
 public:
  void include(Value v, int32 remaining) {
    run_ = add(run_, without_padding(v, remaining, 0));
    if (++run_length_ == longest_run) end_run();
  }

  void finish(float* state, int pitch, int count, bool first_chunk) {
    end_run();
    CompensatedSum row;
    if (!first_chunk) row = {constant(state[0]), constant(state[pitch])};
    row.include(across_lanes<Value, add>(chunk_.total, count));
    state[0] = row.total.get(0);
    state[pitch] = row.excess.get(0);
  }

 private:
  static constexpr int longest_run = 8;

  void end_run() {
    chunk_.include(run_);
    run_ = constant(0);
    run_length_ = 0;
  }

  CompensatedSum chunk_;
  Value run_ = constant(0);
  int run_length_ = 0;
};

}  // namespace kernels
