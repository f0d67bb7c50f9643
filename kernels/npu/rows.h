// Reductions. Each keeps a total for every lane, and combines those at the end of a row.
#pragma once

#include "blocks.h"

namespace kernels {

// The lanes from `remaining` on are padding.
template <class Vector>
inline Vector without_padding(Vector v, int32 remaining, Vector identity) {
  return remaining >= lanes ? v : where(aie::lt(aie::load_v<lanes>(lane_numbers), remaining), v, identity);
}

// Into the first lane. The lanes from `count` on hold the identity.
template <class Vector, Vector Combine(Vector, Vector)>
inline Vector across_lanes(Vector v, int count) {
  for (int half = lanes / 2; half != 0; half /= 2) {
    if (half < count) v = Combine(v, aie::shuffle_down_rotate(v, half));
  }
  return v;
}

template <Bits Combine(Bits, Bits), int32 Identity>
class IntegerReduction {
 public:
  void include(Bits v, int32 remaining) {
    total_ = Combine(total_, without_padding(v, remaining, integer(Identity)));
  }
  Bits finish(int count) const { return across_lanes<Bits, Combine>(total_, count); }

 private:
  Bits total_ = integer(Identity);
};

using IntegerRowSum = IntegerReduction<add, 0>;
using IntegerRowMax = IntegerReduction<maximum, INT32_MIN>;
using IntegerRowMin = IntegerReduction<minimum, INT32_MAX>;

// Turns a float's bits into an integer that is ordered as it is, and back.
inline Bits mirrored(Bits x) { return where(aie::lt(x, int32{0}), aie::bit_xor(INT32_MAX, x), x); }

// It compares bit patterns. As signed integers they order the floats from +0 up to NaN, and as unsigned ones
// those from -0 down to NaN.
class RowMax {
 public:
  void include(Value v, int32 remaining) {
    v = without_padding(v, remaining, constant(-infinity));
    highest_ = aie::max(highest_, bits(v));
    nearest_zero_ = aie::min(nearest_zero_, v.cast_to<uint32>());
    lowest_ = aie::max(lowest_, v.cast_to<uint32>());
  }
  Value finish(int count) const {
    const Bits keys =
        where(aie::lt(highest_, int32{0}), aie::bit_xor(INT32_MAX, nearest_zero_.cast_to<int32>()), highest_);
    const Bits with_nan = where(aie::gt(lowest_, minus_infinity), bits(constant(not_a_number)), keys);
    return from_bits(mirrored(across_lanes<Bits, maximum>(with_nan, count)));
  }

 private:
  static constexpr uint32 minus_infinity = sign_bit | infinity_bits;

  Bits highest_ = integer(sign_bit);
  aie::vector<uint32, lanes> nearest_zero_ = aie::broadcast<uint32, lanes>(minus_infinity),
                             lowest_ = nearest_zero_;
};

class RowMin {
 public:
  void include(Value v, int32 remaining) { negated_.include(negative(v), remaining); }
  Value finish(int count) const { return negative(negated_.finish(count)); }

 private:
  RowMax negated_;
};

// Kahan's summation, whose error does not grow with the number of terms. It takes seven instructions, so it
// is spent on runs of vectors that are added plainly.
class RowSum {
 public:
  void include(Value v, int32 remaining) {
    if (run_length_++ == longest_run) end_run();
    run_ = add(run_, without_padding(v, remaining, constant(0)));
  }
  Value finish(int count) const {
    return across_lanes<Value, add>(add(total_, subtract(run_, excess_)), count);
  }

 private:
  static constexpr int longest_run = 8;

  void end_run() {
    const Value term = subtract(run_, excess_);
    const Value next = add(total_, term);
    excess_ = subtract(subtract(next, total_), term);
    excess_ = where(is_finite(excess_), excess_, constant(0));  // or an infinite sum would turn into NaN
    total_ = next;
    run_ = constant(0);
    run_length_ = 1;
  }

  Value total_ = constant(0), excess_ = constant(0), run_ = constant(0);
  int run_length_ = 0;
};

}  // namespace kernels
