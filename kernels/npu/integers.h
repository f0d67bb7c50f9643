// The operations of traced functions on 16 int32 lanes. They wrap round, as NumPy's do.
#pragma once

#include "primitives.h"

namespace kernels {

inline Bits integer(int32 value) { return aie::broadcast<int32, lanes>(value); }

inline Bits add(Bits a, Bits b) { return aie::add(a, b); }
inline Bits subtract(Bits a, Bits b) { return aie::sub(a, b); }
inline Bits multiply(Bits a, Bits b) { return aie::mul(a, b).to_vector<int32>(); }
inline Bits minimum(Bits a, Bits b) { return aie::min(a, b); }
inline Bits maximum(Bits a, Bits b) { return aie::max(a, b); }
inline Bits negative(Bits x) { return subtract(integer(0), x); }
inline Bits absolute(Bits x) { return maximum(x, negative(x)); }

inline Bits bitwise_and(Bits a, Bits b) { return aie::bit_and(a, b); }
inline Bits bitwise_or(Bits a, Bits b) { return aie::bit_or(a, b); }
inline Bits bitwise_xor(Bits a, Bits b) { return aie::bit_xor(a, b); }
inline Bits invert(Bits x) { return aie::bit_not(x); }

inline Condition less(Bits a, Bits b) { return aie::lt(a, b); }
inline Condition less_equal(Bits a, Bits b) { return aie::le(a, b); }
inline Condition equal(Bits a, Bits b) { return aie::eq(a, b); }
inline Condition is_set(Bits x) { return aie::neq(x, int32{0}); }
inline Bits where(Condition condition, Bits if_true, Bits if_false) {
  return aie::select(if_false, if_true, condition);
}

inline Value as_number(Bits x) { return aie::to_float<float>(x); }
inline Bits as_integer(Condition condition) { return where(condition, integer(1), integer(0)); }

// Towards zero, where aie::to_fixed rounds to nearest.
inline Bits as_integer(Value x) {
  const Bits nearest = aie::to_fixed<int32>(absolute(x));
  const Bits size = where(less(absolute(x), as_number(nearest)), subtract(nearest, integer(1)), nearest);
  const Bits whole = where(less(x, constant(0)), negative(size), size);
  return where(equal(x, constant(-0x1p31f)), integer(INT32_MIN), whole);
}

// The vector unit has no division, and shifts all its lanes alike.
template <class Operation>
__attribute__((noinline)) Bits lane_by_lane(Bits a, Bits b, Operation operation) {
  for (int lane = 0; lane < lanes; ++lane) a.set(operation(a.get(lane), b.get(lane)), lane);
  return a;
}

inline Bits floor_divide(Bits a, Bits b) {
  return lane_by_lane(a, b, [](int32 x, int32 y) -> int32 {
    if (y == 0 || y == -1) return uint32(x) * y;
    return x / y - (x % y != 0 && (x < 0) != (y < 0));
  });
}
inline Bits remainder(Bits a, Bits b) {
  return where(is_set(b), subtract(a, multiply(floor_divide(a, b), b)), b);
}
inline Bits left_shift(Bits a, Bits b) {
  return lane_by_lane(a, b, [](uint32 x, uint32 y) -> int32 { return y < 32 ? x << y : 0; });
}
inline Bits right_shift(Bits a, Bits b) {
  return lane_by_lane(a, b, [](int32 x, uint32 y) { return x >> (y < 32 ? y : 31); });
}

}  // namespace kernels
