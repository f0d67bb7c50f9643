// The operations that generated kernels call. Operands are tiles of a float32 Dst, given by index, and a
// condition is 1.0 or 0.0. Scalars are the bits of a float32. `spare` tiles are overwritten.
#pragma once

#include <cstdint>

#include "api/compute/bcast.h"
#include "api/compute/binary_max_min.h"
#include "api/compute/common.h"
#include "api/compute/compute_kernel_api.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/copy_dest_values.h"
#include "api/compute/eltwise_binary_sfpu.h"
#include "api/compute/eltwise_unary/binop_with_scalar.h"
#include "api/compute/eltwise_unary/eltwise_unary.h"
#include "api/compute/eltwise_unary/exp.h"
#include "api/compute/eltwise_unary/fill.h"
#include "api/compute/eltwise_unary/negative.h"
#include "api/compute/eltwise_unary/sqrt.h"
#include "api/compute/eltwise_unary/typecast.h"
#include "api/compute/eltwise_unary/where.h"
#include "api/compute/reconfig_data_format.h"
#include "api/compute/tile_move_copy.h"
#include "launch.hpp"

namespace anytile::op {

constexpr uint32_t kOne = 0x3f800000, kInfinity = 0x7f800000, kMinusInfinity = 0xff800000, kNan = 0x7fc00000;

inline uint32_t word(float x) { return bits_of(x); }

// Between circular buffers and Dst.

ANYTILE_PRIMITIVE load(uint32_t cb, uint32_t page, uint32_t to) {
  reconfig_data_format_srca(cb);
  copy_init(cb);
  copy_tile(cb, page, to);
}

template <BroadcastType kKind>
ANYTILE_PRIMITIVE spread(uint32_t cb, uint32_t page, uint32_t to) {
  reconfig_data_format(cb, cb);
  unary_bcast_init<kKind>(cb);
  unary_bcast<kKind>(cb, page, to);
  unary_bcast_uninit<kKind>(cb);
}

ANYTILE_PRIMITIVE store(uint32_t from, uint32_t cb) {
  cb_reserve_back(cb, 1);
  pack_reconfig_data_format(cb);
  pack_tile(from, cb);
  cb_push_back(cb, 1);
}

// Dst belongs to the math core from `compute` to `pack`, and then to the packer until `release` clears it.

ANYTILE_PRIMITIVE compute() { tile_regs_acquire(); }

ANYTILE_PRIMITIVE pack() {
  tile_regs_commit();
  tile_regs_wait();
}

ANYTILE_PRIMITIVE release() { tile_regs_release(); }

// Making values.

ANYTILE_PRIMITIVE fill(uint32_t bits, uint32_t to) {
  fill_tile_init();
  fill_tile_bitcast(to, bits);
}

ANYTILE_PRIMITIVE copy(uint32_t from, uint32_t to) {
  copy_dest_values_init();
  copy_dest_values<DataFormat::Int32>(from, to);  // which keeps every bit
}

// In place.

template <DataFormat kFrom, DataFormat kTo>
void typecast(uint32_t x) {
  typecast_tile_init<static_cast<uint32_t>(kFrom), static_cast<uint32_t>(kTo)>();
  typecast_tile<static_cast<uint32_t>(kFrom), static_cast<uint32_t>(kTo)>(x);
}

ANYTILE_PRIMITIVE negative(uint32_t x) {
  negative_tile_init();
  negative_tile(x);
}

ANYTILE_PRIMITIVE absolute(uint32_t x) {
  abs_tile_init();
  abs_tile(x);
}

ANYTILE_PRIMITIVE sqrt(uint32_t x) {
  sqrt_tile_init();
  sqrt_tile(x);
}

ANYTILE_PRIMITIVE exp(uint32_t x) {
  exp_tile_init();
  exp_tile(x);
}

ANYTILE_PRIMITIVE log(uint32_t x) {
  log_tile_init();
  log_tile(x);
}

ANYTILE_PRIMITIVE tanh(uint32_t x) {
  tanh_tile_init();
  tanh_tile(x);
}

ANYTILE_PRIMITIVE add_scalar(uint32_t x, uint32_t bits) {
  binop_with_scalar_tile_init();
  add_unary_tile(x, bits);
}

ANYTILE_PRIMITIVE subtract_scalar(uint32_t x, uint32_t bits) {
  binop_with_scalar_tile_init();
  sub_unary_tile(x, bits);
}

ANYTILE_PRIMITIVE subtract_from_scalar(uint32_t x, uint32_t bits) {
  binop_with_scalar_tile_init();
  rsub_unary_tile(x, bits);
}

ANYTILE_PRIMITIVE multiply_scalar(uint32_t x, uint32_t bits) {
  binop_with_scalar_tile_init();
  mul_unary_tile(x, bits);
}

inline void invert(uint32_t x) { subtract_from_scalar(x, kOne); }

// Into `to`, which may be an operand.

ANYTILE_PRIMITIVE add(uint32_t a, uint32_t b, uint32_t to) {
  add_binary_tile_init();
  add_binary_tile(a, b, to);
}

ANYTILE_PRIMITIVE subtract(uint32_t a, uint32_t b, uint32_t to) {
  sub_binary_tile_init();
  sub_binary_tile(a, b, to);
}

ANYTILE_PRIMITIVE multiply(uint32_t a, uint32_t b, uint32_t to) {
  mul_binary_tile_init();
  mul_binary_tile(a, b, to);
}

ANYTILE_PRIMITIVE divide(uint32_t a, uint32_t b, uint32_t to) {
  div_binary_tile_init();
  div_binary_tile(a, b, to);
}

// These two order by sign and magnitude, so each passes on a NaN of one sign only.

ANYTILE_PRIMITIVE lower(uint32_t a, uint32_t b, uint32_t to) {
  binary_min_tile_init();
  binary_min_tile(a, b, to);
}

ANYTILE_PRIMITIVE higher(uint32_t a, uint32_t b, uint32_t to) {
  binary_max_tile_init();
  binary_max_tile(a, b, to);
}

ANYTILE_PRIMITIVE less(uint32_t a, uint32_t b, uint32_t to) {
  lt_binary_tile_init();
  lt_binary_tile(a, b, to);
}

ANYTILE_PRIMITIVE less_equal(uint32_t a, uint32_t b, uint32_t to) {
  le_binary_tile_init();
  le_binary_tile(a, b, to);
}

ANYTILE_PRIMITIVE equal(uint32_t a, uint32_t b, uint32_t to) {
  eq_binary_tile_init();
  eq_binary_tile(a, b, to);
}

inline void bitwise_and(uint32_t a, uint32_t b, uint32_t to) { multiply(a, b, to); }
inline void bitwise_or(uint32_t a, uint32_t b, uint32_t to) { higher(a, b, to); }

inline void bitwise_xor(uint32_t a, uint32_t b, uint32_t to) {
  equal(a, b, to);
  invert(to);
}

ANYTILE_PRIMITIVE is_finite(uint32_t x, uint32_t to) {
  subtract(x, x, to);
  equal(to, to, to);
}

inline void to_condition(uint32_t x, uint32_t spare) {
  fill(0, spare);
  bitwise_xor(x, spare, x);
}

ANYTILE_PRIMITIVE where(uint32_t condition, uint32_t a, uint32_t b, uint32_t to) {
  where_tile_init();
  where_tile<DataFormat::Float32>(condition, a, b, to);
}

// Those that NaN makes longer.

ANYTILE_PRIMITIVE minimum(uint32_t a, uint32_t b, uint32_t spare, uint32_t other_spare, uint32_t to) {
  higher(a, b, spare);
  lower(a, b, to);
  equal(spare, spare, other_spare);
  where(other_spare, to, spare, to);
}

ANYTILE_PRIMITIVE maximum(uint32_t a, uint32_t b, uint32_t spare, uint32_t other_spare, uint32_t to) {
  lower(a, b, spare);
  higher(a, b, to);
  equal(spare, spare, other_spare);
  where(other_spare, to, spare, to);
}

// A Wormhole's arithmetic leaves a NaN with any sign and fraction.
ANYTILE_PRIMITIVE canonicalise_nan(uint32_t x, uint32_t spare, uint32_t other_spare) {
  if (!common(kMayBeNan)) return;
  equal(x, x, spare);
  fill(kNan, other_spare);
  where(spare, x, other_spare, x);
}

// To nearest even, which the packer cannot do. The typecast adds to the bits, so it would carry some NaNs
// round to zero.
ANYTILE_PRIMITIVE round_to_bfloat16(uint32_t x, uint32_t spare, uint32_t other_spare) {
  canonicalise_nan(x, spare, other_spare);
  typecast<DataFormat::Float32, DataFormat::Float16_b>(x);
}

}  // namespace anytile::op
