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

template <Bits Combine(Bits, Bits), int32 Identity, int32 NotANumber>
class Extreme {
 public:
  void include(Value v, int32 remaining) {
    keys_.include(where(is_nan(v), integer(NotANumber), mirrored(bits(v))), remaining);
  }
  Value finish(int count) const { return from_bits(mirrored(keys_.finish(count))); }

 private:
  IntegerReduction<Combine, Identity> keys_;
};

using RowMax = Extreme<maximum, ~infinity_bits, 0x7fc00000>;
using RowMin = Extreme<minimum, infinity_bits, ~0x7fc00000>;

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
