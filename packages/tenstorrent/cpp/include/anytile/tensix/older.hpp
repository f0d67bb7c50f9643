// Compute calls of earlier Metalium releases that tutorials still use, in terms of today's.
#pragma once

#include "anytile/tensix/fpu.hpp"

// `namespace NAMESPACE { void MAIN { ... } }` defines the `kernel_main` that every kernel has.
#define NAMESPACE anytile_compute
#define MAIN                             \
  kernel_main() asm("_Z11kernel_mainv"); \
  void kernel_main()

#define unpack_reconfig_data_format reconfig_data_format
#define unpack_reconfig_data_format_srca reconfig_data_format_srca
#define unpack_reconfig_data_format_srcb reconfig_data_format_srcb
#define llk_pack_relu_config pack_relu_config
#define llk_pack_reconfig_l1_acc pack_reconfig_l1_acc
#define matmul_pack_tile pack_block
#define pack_tile_block pack_block
#define copy_block_matmul_partials copy_block
#define transpose_wh_tile transpose_tile
#define transpose_wh_init_short transpose_init
#define transpose_wh_dest transpose_dest
#define transpose_wh_dest_init_short transpose_dest_init
#define tilize_init_short tilize_init
#define untilize_init_short untilize_init
#define mm_block_init_short matmul_block_init

namespace ckernel {

// Not `using enum`, whose names crash GCC 12 inside templates.
inline constexpr auto ELWADD = EltwiseBinaryType::ELWADD, ELWSUB = EltwiseBinaryType::ELWSUB,
                      ELWMUL = EltwiseBinaryType::ELWMUL;
inline constexpr auto REDUCE_ROW = ReduceDim::REDUCE_ROW, REDUCE_COL = ReduceDim::REDUCE_COL,
                      REDUCE_SCALAR = ReduceDim::REDUCE_SCALAR;

inline void acquire_dst(tt::DstMode = tt::DstMode::Half, SourceLine at = {}) {
  tile_regs_acquire(at);
  tile_regs_wait(at);
}
template <bool fp32 = false>
void release_dst(tt::DstMode = tt::DstMode::Half, SourceLine at = {}) {
  tile_regs_commit(at);
  tile_regs_release(at);
}

template <bool fp32 = false>
void unary_op_init_common(uint32_t cb, uint32_t out = 16, CallLine at = {}) {
  compute_kernel_hw_startup(cb, out, at);
  copy_init(cb, 0, 0, at);
}
template <bool fp32 = false>
void init_sfpu(uint32_t cb, uint32_t out = 16, CallLine at = {}) {
  unary_op_init_common(cb, out, at);
}
inline void binary_op_init_common(uint32_t cb0, uint32_t cb1, uint32_t out = 16, SourceLine at = {}) {
  compute_kernel_hw_startup(cb0, cb1, out, at);
}
template <EltwiseBinaryType operation, BroadcastType broadcast>
void init_bcast(uint32_t cb0, uint32_t cb1, uint32_t out = 16, SourceLine at = {}) {
  compute_kernel_hw_startup(cb0, cb1, out, at);
  bcast_init<operation, broadcast>(cb0, cb1, at);
}
template <BroadcastType broadcast>
void unary_bcast_init(uint32_t cb, uint32_t out, SourceLine at = {}) {
  compute_kernel_hw_startup(cb, out, at);
  unary_bcast_init<broadcast>(cb, at);
}

template <bool fp32 = false>
void copy_tile_init(uint32_t cb = 0, CallLine at = {}) {
  copy_init(cb, 0, 0, at);
}
template <bool fp32 = false>
void copy_tile_to_dst_init_short(uint32_t cb = 0, uint32_t swap_faces = 0, uint32_t transpose_faces = 0,
                                 CallLine at = {}) {
  copy_init(cb, swap_faces, transpose_faces, at);
}
template <bool fp32 = false>
void copy_tile_to_dst_init_short_with_dt(uint32_t old_cb, uint32_t cb, uint32_t swap_faces = 0,
                                         SourceLine at = {}) {
  reconfig_data_format_srca(old_cb, cb, at);
  copy_init(cb, swap_faces, 0, at);
}

template <EltwiseBinaryType operation = ELWADD,
          EltwiseBinaryReuseDestType reuse = EltwiseBinaryReuseDestType::NONE>
void binary_dest_reuse_tiles_init(uint32_t, SourceLine at = {}) {
  tensix::init(at, tensix::combining(operation, {}, reuse));
}
template <EltwiseBinaryType operation = ELWADD,
          EltwiseBinaryReuseDestType reuse = EltwiseBinaryReuseDestType::NONE>
void binary_dest_reuse_tiles(uint32_t cb, uint32_t tile, uint32_t dst, SourceLine at = {}) {
  tensix::eltwise(at, tensix::combining(operation, {}, reuse), {cb, tile}, {cb, tile}, dst);
}

inline void mm_init(uint32_t cb0 = 0, uint32_t cb1 = 1, uint32_t out = 16, uint32_t transpose = 0,
                    SourceLine at = {}) {
  compute_kernel_hw_startup<SrcOrder::Reverse>(cb0, cb1, out, at);
  matmul_init(cb0, cb1, transpose, at);
}
inline void mm_init_short(uint32_t cb0 = 0, uint32_t cb1 = 1, uint32_t transpose = 0, SourceLine at = {}) {
  matmul_init(cb0, cb1, transpose, at);
}
inline void mm_init_short_with_dt(uint32_t cb0, uint32_t cb1, uint32_t old_cb, uint32_t transpose = 0,
                                  SourceLine at = {}) {
  reconfig_data_format_srca(old_cb, cb1, at);
  matmul_init(cb0, cb1, transpose, at);
}
inline void mm_block_init(uint32_t cb0 = 0, uint32_t cb1 = 1, uint32_t out = 16, uint32_t transpose = 0,
                          uint32_t = 1, uint32_t = 1, uint32_t = 1, SourceLine at = {}) {
  mm_init(cb0, cb1, out, transpose, at);
}
inline void mm_block_init_short_with_dt(uint32_t cb0, uint32_t cb1, uint32_t old_cb, uint32_t transpose = 0,
                                        uint32_t = 1, uint32_t = 1, uint32_t = 1, SourceLine at = {}) {
  mm_init_short_with_dt(cb0, cb1, old_cb, transpose, at);
}

template <bool at_start, ANYTILE_REDUCTION>
void reduce_init(uint32_t cb, uint32_t scaler, uint32_t out = 16, SourceLine at = {}) {
  compute_kernel_hw_startup(cb, scaler, out, at);
  reduce_init<pool, dimension>(cb, scaler, out, at);
}
template <bool at_start, ANYTILE_REDUCTION>
void reduce_init_delta(uint32_t = 0, uint32_t = 1, uint32_t = 16, SourceLine at = {}) {
  tensix::init(at, tensix::reducing(pool, dimension));
}
template <ReduceDim dimension = REDUCE_COL>
void reduce_revert_delta(uint32_t = 16, SourceLine at = {}) {
  reduce_uninit(0, at);
}

inline void transpose_wh_init(uint32_t cb, uint32_t out = 16, SourceLine at = {}) {
  compute_kernel_hw_startup(cb, out, at);
  transpose_init(cb, at);
}
inline void untilize_init(uint32_t cb, uint32_t out, SourceLine at = {}) {
  // Today's second argument is a line number.
  if (get_dataformat(out) != DataFormat::Invalid) compute_kernel_hw_startup(cb, out, at);
  untilize_init(cb, at);
}

}  // namespace ckernel
