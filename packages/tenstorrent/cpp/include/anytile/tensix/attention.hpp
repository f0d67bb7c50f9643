// The calls that Metalium has for attention's kernels. Most are quicker ways to the usual results.
#pragma once

#include "anytile/tensix/llk.hpp"
#include "anytile/tensix/sfpi_calls.hpp"

namespace ckernel {

// ---- Matrix products

inline uint32_t anytile_column_stride = 1;

inline void matmul_set_in1_column_stride(uint32_t, uint32_t tiles) { anytile_column_stride = tiles; }

template <MathFidelity fidelity>
void mm_no_mop_init_short_fidelity(uint32_t, uint32_t, bool transpose = false, uint32_t = 1, uint32_t = 1,
                                   uint32_t = 1, SourceLine at = {}) {
  constexpr uint8_t phases = fidelity == MathFidelity::LoFi ? 1 : uint8_t(fidelity);
  anytile_column_stride = 1;
  tensix::init(at, {tensix::Mode::matmul},
               {.swap_faces = transpose, .transpose_faces = transpose, .phases = phases});
}
inline void matmul_block_no_mop(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1, uint32_t dst,
                                bool, uint32_t columns, uint32_t rows, uint32_t inner, SourceLine at = {}) {
  for (uint32_t column = 0; column < columns; ++column) {
    for (uint32_t row = 0; row < rows; ++row) {
      tensix::matmul(at, {cb0, tile0 + row * inner}, {cb1, tile1 + column * anytile_column_stride},
                     dst + row * columns + column, rows > columns ? rows : columns);
    }
  }
}
template <MathFidelity>
void matmul_block_no_mop_fidelity(auto... arguments) {
  matmul_block_no_mop(arguments...);
}
#define mm_no_mop_init_short mm_no_mop_init_short_fidelity<MATH_FIDELITY>
#define mm_no_mop_reinit_short mm_no_mop_init_short
#define mm_no_mop_reinit_short_fidelity mm_no_mop_init_short_fidelity

// ---- A row of tiles, less one column

inline void sub_bcast_cols_init_short_custom(uint32_t cb0, uint32_t cb1, uint32_t, CallLine at = {}) {
  sub_bcast_cols_init(cb0, cb1, at);
}
inline void sub_tiles_bcast_cols_custom(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1,
                                        uint32_t dst, uint32_t tiles, SourceLine at = {}) {
  for (uint32_t step = 0; step < tiles; ++step)
    sub_tiles_bcast_cols(cb0, cb1, tile0 + step, tile1, dst + step, 0, at);
}

// ---- The maxima of a row of tiles. With `triggered`, the packer's semaphores stand in for a wait.

inline uint32_t anytile_row_tiles;

inline void reduce_block_max_row_init_runtime(uint32_t, uint32_t tiles, uint32_t = 0, uint32_t = 0,
                                              bool = false, uint32_t = 4, SourceLine at = {}) {
  anytile_row_tiles = tiles;
  tensix::init(at, tensix::reducing(PoolType::MAX, ReduceDim::REDUCE_ROW));
}
inline void reduce_block_max_row_runtime(uint32_t cb, uint32_t scaler, uint32_t tile, uint32_t dst,
                                         [[maybe_unused]] bool triggered = false,
                                         [[maybe_unused]] bool overlaps = false, uint32_t = 4,
                                         SourceLine at = {}) {
  UNPACK(if (triggered && overlaps) t6_semaphore_wait_on_zero(semaphore::UNPACK_MATH_DONE, at));
  UNPACK(if (triggered) t6_semaphore_wait_on_zero(semaphore::FPU_SFPU, at));
  tensix::max_of_rows(at, {cb, tile}, anytile_row_tiles, scaler, dst);
}
inline void reduce_block_max_row_uninit_runtime(uint32_t cb, [[maybe_unused]] bool triggered = false,
                                                [[maybe_unused]] bool overlaps = false, SourceLine at = {}) {
  UNPACK(if (triggered) t6_semaphore_get(semaphore::FPU_SFPU, at));
  UNPACK(if (triggered && overlaps) t6_semaphore_get(semaphore::UNPACK_MATH_DONE, at));
  reduce_uninit(cb, at);
}

template <uint32_t tiles, bool triggered = false, uint32_t faces = 4>
void reduce_block_max_row_init(uint32_t out, SourceLine at = {}) {
  reduce_block_max_row_init_runtime(out, tiles, 0, 0, triggered, faces, at);
}
template <uint32_t tiles, bool triggered = false, uint32_t faces = 4>
void reduce_block_max_row(uint32_t cb, uint32_t scaler, uint32_t tile, uint32_t dst, SourceLine at = {}) {
  reduce_block_max_row_runtime(cb, scaler, tile, dst, triggered, false, faces, at);
}
template <bool triggered = false>
void reduce_block_max_row_uninit(uint32_t cb, SourceLine at = {}) {
  reduce_block_max_row_uninit_runtime(cb, triggered, false, at);
}

// ---- Functions of a face's even columns, of which only the first matters

namespace sfpu {

inline sfpi::vFloat anytile_routine(tensix::Sfpu operation, const sfpi::vFloat& x, uint32_t p = 0,
                                    uint32_t q = 0, uint32_t r = 0) {
  return sfpi::vFloat(tensix::apply_routine({.operation = operation, .parameters = {p, q, r}}, x.lanes));
}
inline void anytile_on_even_columns(tensix::Sfpu operation, auto... parameters) {
  for (int step = 0; step < 4; ++step, sfpi::dst_reg += 2)
    sfpi::dst_reg[0] = anytile_routine(operation, sfpi::dst_reg[0], parameters...);
}

template <bool fp32>
void calculate_recip_first_column() {
  anytile_on_even_columns(tensix::Sfpu::recip);
}
template <bool approx, uint16_t scale, bool fp32>
void calculate_exponential_first_column() {
  anytile_on_even_columns(tensix::Sfpu::exp, uint32_t{scale} << 16);
}
template <bool fp32>
void calculate_softplus_first_column(uint32_t beta, uint32_t reciprocal, uint32_t threshold) {
  anytile_on_even_columns(tensix::Sfpu::softplus, beta, reciprocal, threshold);
}

// Joins two partial softmaxes. Dst has their two maxima, room for the larger, and their two sums.
template <bool fp32, bool second_sum_is_third = false>
void calculate_fused_max_sub_exp_add_tile(int scale) {
  using sfpi::dst_reg, sfpi::vFloat;
  constexpr int tile = 32;
  for (int step = 0; step < 4; ++step, dst_reg += 2) {
    const vFloat sums[] = {dst_reg[3 * tile], dst_reg[(second_sum_is_third ? 2 : 4) * tile]};
    const vFloat largest = sfpi::max(dst_reg[0], dst_reg[tile]);
    dst_reg[2 * tile] = largest;
    for (int part : {0, 1}) {
      const vFloat own = dst_reg[part * tile];
      const vFloat factor = anytile_routine(tensix::Sfpu::exp, own - largest, scale << 16);
      dst_reg[part * tile] = factor;
      if (part == 0 || !second_sum_is_third) dst_reg[(3 + part) * tile] = factor * sums[part];
    }
    const vFloat first = dst_reg[3 * tile];
    const vFloat second =
        second_sum_is_third ? vFloat(vFloat(dst_reg[tile]) * sums[1]) : vFloat(dst_reg[4 * tile]);
    dst_reg[3 * tile] = second + first;
  }
}

template <bool approx, int operation, int vectors, bool fp32>
void calculate_binop_with_scalar(uint32_t scalar) {
  static_assert(operation == ADD_UNARY, "the simulator's calculate_binop_with_scalar only adds");
  for (int step = 0; step < vectors; ++step, ++sfpi::dst_reg)
    sfpi::dst_reg[0] = anytile_routine(tensix::Sfpu::add, sfpi::dst_reg[0], scalar);
}

template <bool approx>
void sfpu_reciprocal_init(SourceLine at = {}) {
  tensix::init_sfpu(at, "recip_tile_init", tensix::Sfpu::recip);
}

}  // namespace sfpu
}  // namespace ckernel
