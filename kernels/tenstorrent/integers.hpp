// The primitives on tiles of int32, which wrap round as NumPy's do. Their bits cross the frame unchanged.
#pragma once

#include "api/compute/add_int_sfpu.h"
#include "api/compute/binary_bitwise_sfpu.h"
#include "api/compute/binary_comp.h"
#include "api/compute/binary_remainder.h"
#include "api/compute/binary_shift.h"
#include "api/compute/div_int32_floor.h"
#include "api/compute/mul_int_sfpu.h"
#include "api/compute/sub_int_sfpu.h"
#include "rows.hpp"

#define ANYTILE_BINARY_INT32(name, init, ...)                   \
  ANYTILE_PRIMITIVE name(uint32_t a, uint32_t b, uint32_t to) { \
    init();                                                     \
    __VA_ARGS__(a, b, to);                                      \
  }

namespace anytile::op::int32 {

constexpr auto kFormat = DataFormat::Int32;

inline uint32_t word(Int32 x) { return x; }

ANYTILE_PRIMITIVE fill(uint32_t bits, uint32_t to) {
  fill_tile_init();
  fill_tile_int<kFormat>(to, bits);
}

ANYTILE_PRIMITIVE where(uint32_t condition, uint32_t a, uint32_t b, uint32_t to) {
  where_tile_init();
  where_tile<kFormat>(condition, a, b, to);
}

ANYTILE_PRIMITIVE to_float(uint32_t x) { typecast<kFormat, DataFormat::Float32>(x); }
ANYTILE_PRIMITIVE from_float(uint32_t x) { typecast<DataFormat::Float32, kFormat>(x); }

ANYTILE_BINARY_INT32(add, add_int_tile_init, add_int_tile<kFormat>)
ANYTILE_BINARY_INT32(subtract, sub_int_tile_init, sub_int_tile<kFormat>)
ANYTILE_BINARY_INT32(multiply, mul_int_tile_init<kFormat>, mul_int_tile<kFormat>)
ANYTILE_BINARY_INT32(minimum, binary_min_int32_tile_init, binary_min_int32_tile)
ANYTILE_BINARY_INT32(maximum, binary_max_int32_tile_init, binary_max_int32_tile)
ANYTILE_BINARY_INT32(bitwise_and, binary_bitwise_tile_init, bitwise_and_binary_tile<kFormat>)
ANYTILE_BINARY_INT32(bitwise_or, binary_bitwise_tile_init, bitwise_or_binary_tile<kFormat>)
ANYTILE_BINARY_INT32(bitwise_xor, binary_bitwise_tile_init, bitwise_xor_binary_tile<kFormat>)
ANYTILE_BINARY_INT32(left_shift, binary_shift_tile_init, binary_left_shift_tile<kFormat>)

// Metalium's own, of which the ones below are made.
ANYTILE_BINARY_INT32(shift_within_word, binary_shift_tile_init, binary_right_shift_tile<kFormat>)
ANYTILE_BINARY_INT32(quotient, div_int32_floor_tile_init, div_int32_floor_tile)
ANYTILE_BINARY_INT32(modulus, remainder_int32_tile_init, remainder_int32_tile)
ANYTILE_BINARY_INT32(one_if_less, lt_int_tile_init<kFormat>, lt_int_tile<kFormat>)
ANYTILE_BINARY_INT32(one_unless_greater, le_int_tile_init<kFormat>, le_int_tile<kFormat>)
ANYTILE_BINARY_INT32(one_if_equal, eq_int_tile_init<kFormat>, eq_int_tile<kFormat>)

ANYTILE_PRIMITIVE less(uint32_t a, uint32_t b, uint32_t to) {
  one_if_less(a, b, to);
  to_float(to);
}

ANYTILE_PRIMITIVE less_equal(uint32_t a, uint32_t b, uint32_t to) {
  one_unless_greater(a, b, to);
  to_float(to);
}

ANYTILE_PRIMITIVE equal(uint32_t a, uint32_t b, uint32_t to) {
  one_if_equal(a, b, to);
  to_float(to);
}

ANYTILE_PRIMITIVE to_condition(uint32_t x, uint32_t spare) {
  fill(0, spare);
  equal(x, spare, x);
  op::invert(x);
}

ANYTILE_PRIMITIVE negative(uint32_t x, uint32_t spare) {
  fill(0, spare);
  subtract(spare, x, x);
}

ANYTILE_PRIMITIVE absolute(uint32_t x, uint32_t spare) {
  fill(0, spare);
  subtract(spare, x, spare);
  maximum(x, spare, x);
}

ANYTILE_PRIMITIVE invert(uint32_t x, uint32_t spare) {
  fill(~0u, spare);
  bitwise_xor(x, spare, x);
}

// A count outside 0 to 31 leaves only the sign, as 31 does.
ANYTILE_PRIMITIVE right_shift(uint32_t a, uint32_t count, uint32_t is_outside, uint32_t spare, uint32_t to) {
  fill(~31u, is_outside);
  bitwise_and(count, is_outside, is_outside);
  fill(31, spare);
  where(is_outside, spare, count, spare);
  shift_within_word(a, spare, to);
}

// Both give 0 for a divisor of 0.

ANYTILE_PRIMITIVE floor_divide(uint32_t a, uint32_t b, uint32_t spare, uint32_t to) {
  quotient(a, b, spare);
  where(b, spare, b, to);
}

ANYTILE_PRIMITIVE remainder(uint32_t a, uint32_t b, uint32_t spare, uint32_t to) {
  modulus(a, b, spare);
  where(b, spare, b, to);
}

// Each element's row, for axis 0, or column, in a block of which this is that `tile` along the axis.
ANYTILE_PRIMITIVE iota(const Frame& frame, uint32_t axis, int32_t tile, uint32_t to) {
  frame.load(kColumnNumbers, to);
  if (axis == 0) transpose(to);
  add_scalar(to, op::word(tile * int32_t{kTileSide} - 1));
  from_float(to);
}

// As in rows.hpp.

ANYTILE_PRIMITIVE mask_padding(const Frame& frame, uint32_t x, uint32_t mask, uint32_t filler,
                               int32_t columns, uint32_t identity) {
  if (columns >= int32_t{kTileSide}) return;
  first_columns(frame, columns, filler, mask);
  fill(identity, filler);
  where(mask, x, filler, x);
}

template <PoolType kPool>
void fold_by(uint32_t x) {
  sfpu_reduce_init<kPool, kFormat>();
  sfpu_reduce<kPool, kFormat, ReduceDim::REDUCE_ROW>(x);
}

ANYTILE_PRIMITIVE fold_add(const Frame&, uint32_t x, uint32_t, uint32_t) { fold_by<PoolType::SUM>(x); }
ANYTILE_PRIMITIVE fold_maximum(const Frame&, uint32_t x, uint32_t, uint32_t) { fold_by<PoolType::MAX>(x); }

ANYTILE_PRIMITIVE fold_minimum(const Frame&, uint32_t x, uint32_t spare, uint32_t) {
  invert(x, spare);
  fold_by<PoolType::MAX>(x);
  invert(x, spare);
}

}  // namespace anytile::op::int32
