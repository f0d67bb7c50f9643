// Metalium's compute calls that go through the unpackers and the matrix unit.
#pragma once

#include "api/compute/common.h"

// Kernels from before these were template arguments define them.
#ifdef REDUCE_OP
#define ANYTILE_REDUCTION PoolType pool = REDUCE_OP, ReduceDim dimension = REDUCE_DIM
#else
#define ANYTILE_REDUCTION PoolType pool = PoolType::SUM, ReduceDim dimension = ReduceDim::REDUCE_COL
#endif

namespace anytile::tensix {

constexpr Mode copying(BroadcastType broadcast = {}) { return {.kind = Mode::copy, .broadcast = broadcast}; }

constexpr Mode combining(EltwiseBinaryType operation, BroadcastType broadcast = {},
                         EltwiseBinaryReuseDestType reuse = {}) {
  return {Mode::eltwise, operation, broadcast, reuse};
}

// A mean differs from a sum only in its scaler.
constexpr Mode reducing(PoolType pool, ReduceDim dimension) {
  return {.kind = Mode::reduce, .pool = pool == PoolType::AVG ? PoolType::SUM : pool, .dimension = dimension};
}

// For the inits that also started the hardware in older releases.
inline void start_once(Site at, uint32_t source_a, uint32_t source_b, uint32_t output) {
  if (!compute_started()) start_compute(at, source_a, source_b, output);
}

}  // namespace anytile::tensix

namespace ckernel {

// ---- Copies

template <bool fp32 = false>
void copy_init(uint32_t, uint32_t swap_faces = 0, uint32_t transpose_faces = 0, CallLine at = {}) {
  tensix::init(at, tensix::copying(),
               {.swap_faces = swap_faces != 0, .transpose_faces = transpose_faces != 0});
}
template <bool fp32 = false>
void copy_tile(uint32_t cb, uint32_t tile, uint32_t dst, SourceLine at = {}) {
  tensix::copy(at, tensix::copying(), {cb, tile}, dst);
}
template <bool fp32 = false>
void copy_block(uint32_t cb, uint32_t tile, uint32_t dst, uint32_t tiles, SourceLine at = {}) {
  for (uint32_t step = 0; step < tiles; ++step) copy_tile(cb, tile + step, dst + step, at);
}

template <BroadcastType broadcast, bool fp32 = false>
void unary_bcast_init(uint32_t, SourceLine at = {}) {
  tensix::init(at, tensix::copying(broadcast));
}
template <BroadcastType broadcast, bool fp32 = false>
void unary_bcast(uint32_t cb, uint32_t tile, uint32_t dst, SourceLine at = {}) {
  tensix::copy(at, tensix::copying(broadcast), {cb, tile}, dst);
}
template <BroadcastType broadcast>
void unary_bcast_uninit(uint32_t) {}

template <bool fp32 = false>
void transpose_init(uint32_t, CallLine at = {}) {
  tensix::init(at, {tensix::Mode::transpose}, {.swap_faces = true, .transpose_faces = true});
}
template <bool fp32 = false>
void transpose_tile(uint32_t cb, uint32_t tile, uint32_t dst, SourceLine at = {}) {
  tensix::copy(at, {tensix::Mode::transpose}, {cb, tile}, dst);
}
template <bool fp32 = false>
void transpose_block(uint32_t cb, uint32_t tile, uint32_t dst, uint32_t tiles, SourceLine at = {}) {
  for (uint32_t step = 0; step < tiles; ++step) transpose_tile(cb, tile + step, dst + step, at);
}
template <bool wide = false>
void transpose_dest_init(uint32_t = 0) {}
template <bool wide = false>
void transpose_dest(uint32_t dst, SourceLine at = {}) {
  tensix::transpose_dst(at, dst);
}

// ---- Elementwise

template <bool full, EltwiseBinaryType operation>
void binary_tiles_init(uint32_t, uint32_t, bool accumulate = false, CallLine at = {}) {
  tensix::init(at, tensix::combining(operation), {.accumulate = accumulate});
}
template <EltwiseBinaryType operation, BroadcastType broadcast>
void bcast_init(uint32_t, uint32_t, CallLine at = {}) {
  tensix::init(at, tensix::combining(operation, broadcast));
}
template <EltwiseBinaryType operation, BroadcastType broadcast, bool fp32 = false>
void any_tiles_bcast(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1, uint32_t dst,
                     uint32_t row = 0, SourceLine at = {}) {
  tensix::eltwise(at, tensix::combining(operation, broadcast), {cb0, tile0}, {cb1, tile1}, dst, row);
}

// The `_init_short` and `_tiles_init` names are older spellings.
#define ANYTILE_BROADCAST(name, operation, direction, broadcast)                                      \
  inline void name##_bcast_##direction##_init(uint32_t cb0 = 0, uint32_t cb1 = 1, CallLine at = {}) { \
    bcast_init<EltwiseBinaryType::operation, BroadcastType::broadcast>(cb0, cb1, at);                 \
  }                                                                                                   \
  inline void name##_bcast_##direction##_init_short(uint32_t cb0 = 0, uint32_t cb1 = 1,               \
                                                    SourceLine at = {}) {                             \
    name##_bcast_##direction##_init(cb0, cb1, at);                                                    \
  }                                                                                                   \
  inline void name##_tiles_bcast_##direction##_init_short(uint32_t cb0 = 0, uint32_t cb1 = 1,         \
                                                          SourceLine at = {}) {                       \
    name##_bcast_##direction##_init(cb0, cb1, at);                                                    \
  }                                                                                                   \
  template <bool fp32 = false>                                                                        \
  void name##_tiles_bcast_##direction(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1,     \
                                      uint32_t dst, uint32_t row = 0, SourceLine at = {}) {           \
    name##_tiles_bcast<BroadcastType::broadcast>(cb0, cb1, tile0, tile1, dst, row, at);               \
  }

#define ANYTILE_ELTWISE(name, operation)                                                                    \
  inline void name##_init(uint32_t cb0, uint32_t cb1, bool accumulate = false, CallLine at = {}) {          \
    binary_tiles_init<true, EltwiseBinaryType::operation>(cb0, cb1, accumulate, at);                        \
  }                                                                                                         \
  inline void name##_tiles_init(uint32_t cb0 = 0, uint32_t cb1 = 1, bool accumulate = false,                \
                                SourceLine at = {}) {                                                       \
    name##_init(cb0, cb1, accumulate, at);                                                                  \
  }                                                                                                         \
  template <BroadcastType broadcast, bool fp32 = false>                                                     \
  void name##_tiles_bcast(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1, uint32_t dst,         \
                          uint32_t row = 0, SourceLine at = {}) {                                           \
    any_tiles_bcast<EltwiseBinaryType::operation, broadcast>(cb0, cb1, tile0, tile1, dst, row, at);         \
  }                                                                                                         \
  template <bool fp32 = false>                                                                              \
  void name##_tiles(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1, uint32_t dst,               \
                    SourceLine at = {}) {                                                                   \
    name##_tiles_bcast<BroadcastType::NONE>(cb0, cb1, tile0, tile1, dst, 0, at);                            \
  }                                                                                                         \
  template <bool fp32 = false>                                                                              \
  void name##_block(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1, uint32_t dst,               \
                    uint32_t tiles, SourceLine at = {}) {                                                   \
    for (uint32_t i = 0; i < tiles; ++i) name##_tiles(cb0, cb1, tile0 + i, tile1 + i, dst + i, at);         \
  }                                                                                                         \
  template <EltwiseBinaryReuseDestType reuse>                                                               \
  void name##_reuse_dest_init(uint32_t, CallLine at = {}) {                                                 \
    tensix::init(at, tensix::combining(EltwiseBinaryType::operation, {}, reuse));                           \
  }                                                                                                         \
  template <EltwiseBinaryReuseDestType reuse, bool fp32 = false>                                            \
  void name##_reuse_dest_tiles(uint32_t cb, uint32_t tile, uint32_t dst, SourceLine at = {}) {              \
    tensix::eltwise(at, tensix::combining(EltwiseBinaryType::operation, {}, reuse), {cb, tile}, {cb, tile}, \
                    dst);                                                                                   \
  }                                                                                                         \
  ANYTILE_BROADCAST(name, operation, rows, ROW)                                                             \
  ANYTILE_BROADCAST(name, operation, cols, COL)                                                             \
  ANYTILE_BROADCAST(name, operation, scalar, SCALAR)

ANYTILE_ELTWISE(add, ELWADD)
ANYTILE_ELTWISE(sub, ELWSUB)
ANYTILE_ELTWISE(mul, ELWMUL)

// For a mean in two parts: this takes column 0 of `mean` away, and adds its column 16.
inline void sub_bcast_cols_compensated_init(uint32_t, uint32_t, CallLine at = {}) {
  tensix::init(at, tensix::combining(EltwiseBinaryType::ELWSUB, BroadcastType::COL),
               {.accumulate = true, .compensated = true});
}
inline void sub_bcast_cols_compensated(uint32_t cb, uint32_t mean, uint32_t tile, uint32_t dst,
                                       uint32_t tiles, SourceLine at = {}) {
  for (uint32_t step = 0; step < tiles; ++step)
    sub_tiles_bcast_cols(cb, mean, tile + step, 0, dst + step, 0, at);
}

// ---- Matrix products

inline void matmul_init(uint32_t, uint32_t, uint32_t transpose = 0, CallLine at = {}) {
  tensix::init(at, {tensix::Mode::matmul}, {.swap_faces = transpose != 0, .transpose_faces = transpose != 0});
}
inline void matmul_block_init(uint32_t cb0, uint32_t cb1, uint32_t transpose = 0, uint32_t = 1, uint32_t = 1,
                              uint32_t = 1, CallLine at = {}) {
  matmul_init(cb0, cb1, transpose, at);
}
inline void mm_uninit(uint32_t, uint32_t) {}

// Older releases repeat the init's `transpose` here.
inline void matmul_tiles(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1, uint32_t dst,
                         uint32_t = 0, SourceLine at = {}) {
  tensix::matmul(at, {cb0, tile0}, {cb1, tile1}, dst);
}
// One step along the inner dimension: a column of the left block times a row of the right one.
inline void matmul_block(uint32_t cb0, uint32_t cb1, uint32_t tile0, uint32_t tile1, uint32_t dst, uint32_t,
                         uint32_t columns, uint32_t rows, uint32_t inner, SourceLine at = {}) {
  for (uint32_t row = 0; row < rows; ++row) {
    for (uint32_t column = 0; column < columns; ++column) {
      tensix::matmul(at, {cb0, tile0 + row * inner}, {cb1, tile1 + column}, dst + row * columns + column,
                     rows > columns ? rows : columns);
    }
  }
}

// ---- Reductions

template <ANYTILE_REDUCTION, bool fp32 = false>
void reduce_init(uint32_t cb, uint32_t scaler, uint32_t out, CallLine at = {}) {
  static_assert(pool != PoolType::MIN,
                "the matrix unit has no minimum; negate the input and take the maximum");
  tensix::start_once(at, cb, scaler, out);
  tensix::init(at, tensix::reducing(pool, dimension));
}
template <bool fp32 = false>
void reduce_uninit(uint32_t = 0, SourceLine at = {}) {
  tensix::uninit(at, tensix::Mode::reduce);
}
template <ANYTILE_REDUCTION, bool fp32 = false>
void reduce_tile(uint32_t cb, uint32_t scaler, uint32_t tile, uint32_t scaler_tile, uint32_t dst,
                 SourceLine at = {}) {
  tensix::reduce(at, tensix::reducing(pool, dimension), {cb, tile}, {scaler, scaler_tile}, dst);
}
template <ANYTILE_REDUCTION, bool fp32 = false>
void reduce_block(uint32_t cb, uint32_t scaler, uint32_t tile, uint32_t scaler_tile, uint32_t dst,
                  uint32_t tiles, SourceLine at = {}) {
  for (uint32_t i = 0; i < tiles; ++i)
    reduce_tile<pool, dimension>(cb, scaler, tile + i, scaler_tile, dst + i, at);
}

// Pooling reduces rows that are not yet tiles. The unpacker is given a block, and math takes a tile at a
// time.
inline struct {
  tensix::TileAt next, scaler;
  uint32_t tiles;
} anytile_untilized;

#ifdef REDUCE_OP
template <bool... padding>
void tilizeA_B_reduce_init(uint32_t, uint32_t, uint32_t, CallLine at = {}) {
  tensix::init(at, tensix::reducing(REDUCE_OP, REDUCE_DIM));
  tensix::mask_packer(at, {});
}
#endif
template <auto... padding>
void unpack_tilizeA_B_block(uint32_t cb, uint32_t scaler, uint32_t tiles, uint32_t scaler_tile) {
  anytile_untilized = {{cb, 0}, {scaler, scaler_tile}, tiles};
}
template <ANYTILE_REDUCTION, bool fp32 = false>
void reduce_tile_math(uint32_t dst, uint32_t = 4, SourceLine at = {}) {
  auto& [next, scaler, tiles] = anytile_untilized;
  tensix::reduce_untilized(at, tensix::reducing(pool, dimension), {next.cb, next.index++}, tiles, scaler,
                           dst);
}
inline void unpack_tilizeA_B_uninit(uint32_t cb, SourceLine at = {}) { reduce_uninit(cb, at); }

// ---- Between rows and tiles

template <bool fp32 = false>
void tilize_init(uint32_t cb, uint32_t, uint32_t out = 16, CallLine at = {}) {
  tensix::start_once(at, cb, cb, out);
  tensix::init(at, {tensix::Mode::tilize});
}
template <bool fp32 = false>
void tilize_block(uint32_t cb, uint32_t tiles, uint32_t out, uint32_t tile = 0, uint32_t out_tile = 0,
                  SourceLine at = {}) {
  tensix::tilize(at, {cb, tile}, tiles, {out, out_tile});
}
inline void tilize_uninit(uint32_t = 0, uint32_t = 16, SourceLine at = {}) {
  tensix::uninit(at, tensix::Mode::tilize);
}
template <bool fp32 = false>
void tilize_init_short_with_dt(uint32_t old_cb, uint32_t cb, uint32_t tiles, uint32_t out,
                               SourceLine at = {}) {
  reconfig_data_format_srca(old_cb, cb, at);
  tilize_init(cb, tiles, out, at);
}
template <bool fp32 = false>
void fast_tilize_uninit(uint32_t cb, uint32_t out, uint32_t = 0, SourceLine at = {}) {
  tilize_uninit(cb, out, at);
}
template <bool fp32 = false>
void fast_tilize_init_with_dt(uint32_t cb, uint32_t tiles, uint32_t out, SourceLine at = {}) {
  reconfig_data_format(cb, cb, at);
  tilize_init(cb, tiles, out, at);
}
#define fast_tilize_init_with_dt_skip_remap fast_tilize_init_with_dt
#define fast_tilize_init tilize_init
#define fast_tilize_init_skip_remap tilize_init
#define fast_tilize_block tilize_block

template <bool fp32 = false>
void untilize_init(uint32_t, CallLine at = {}) {
  tensix::init(at, {tensix::Mode::untilize});
}
template <uint32_t block_columns = 1, bool fp32 = false>
void untilize_block(uint32_t cb, uint32_t tiles, uint32_t out, SourceLine at = {}) {
  tensix::untilize(at, cb, tiles, out);
}
inline void untilize_uninit(uint32_t, SourceLine at = {}) { tensix::uninit(at, tensix::Mode::untilize); }

template <uint32_t columns = 8, uint32_t full_columns = columns, bool narrow_row = false,
          uint32_t row_elements = 32, bool dense = false, bool... flags>
void pack_untilize_dest_init(uint32_t out, CallLine at = {}) {
  pack_reconfig_data_format(out, at);
}
template <uint32_t columns = 8, uint32_t full_columns = columns, bool diagonal = false,
          bool narrow_row = false, uint32_t row_elements = 32, uint32_t first_column = 0, bool dense = false>
void pack_untilize_dest(uint32_t out, uint32_t rows = 1, uint32_t block = 0, uint32_t first_dst = 0,
                        SourceLine at = {}) {
  static_assert(!diagonal && !narrow_row && !dense,
                "the simulator's pack_untilize_dest writes only whole rows");
  tensix::pack_rows(at, {rows, columns, full_columns, block, first_dst + first_column}, out);
}
template <uint32_t columns = 8, uint32_t full_columns = columns, bool fp32 = false>
void pack_untilize_init(uint32_t cb, uint32_t out, CallLine at = {}) {
  tensix::start_once(at, cb, cb, out);
  copy_init(cb, 0, 0, at);
  pack_reconfig_data_format(out, at);
}
template <uint32_t columns = 8, uint32_t full_columns = columns, bool fp32 = false>
void pack_untilize_block(uint32_t cb, uint32_t rows, uint32_t out, uint32_t block = 0, SourceLine at = {}) {
  for (uint32_t row = 0; row < rows; ++row) {
    tile_regs_acquire(at);
    copy_block(cb, 0, 0, columns, at);
    tile_regs_commit(at);
    tile_regs_wait(at);
    tensix::pack_rows(at, {1, columns, full_columns, block, 0}, out);
    tile_regs_release(at);
  }
}
template <bool fp32 = false>
void pack_untilize_uninit(uint32_t out = 16, SourceLine at = {}) {
  pack_reconfig_data_format(out, at);
}
#define pack_untilize_init_skip_remap pack_untilize_init

template <uint32_t columns, bool fp32 = false>
void fast_untilize_init(uint32_t cb, uint32_t out, CallLine at = {}) {
  pack_untilize_init(cb, out, at);
}
template <uint32_t columns, bool fp32 = false>
void fast_untilize_block(uint32_t cb, uint32_t out, SourceLine at = {}) {
  for (uint32_t column = 0; column < columns; ++column) {
    tile_regs_acquire(at);
    copy_tile(cb, column, 0, at);
    tile_regs_commit(at);
    tile_regs_wait(at);
    tensix::pack_rows(at, {1, 1, columns, column, 0}, out);
    tile_regs_release(at);
  }
}
template <uint32_t columns, bool fp32 = false>
void fast_untilize_uninit(uint32_t out, SourceLine at = {}) {
  pack_untilize_uninit(out, at);
}
#define fast_untilize_init_skip_remap fast_untilize_init

}  // namespace ckernel
