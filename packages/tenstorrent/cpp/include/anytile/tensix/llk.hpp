// The calls of the layer below the compute API, the LLK, that kernels make themselves.
//
// Each sets up one thread. The simulator keeps one setting for the unpacker and the matrix unit together, so
// the math thread's call decides it, and the unpack thread's has to be made with it.
#pragma once

#include "anytile/tensix/fpu.hpp"
#include "anytile/tensix/thread_sync.hpp"

namespace ckernel {

enum class p_dim_stride_target { IGNORE, FACE_ROW_MAJOR };
enum class PackMode { Default, Untilize, Tilize };

template <BroadcastType broadcast = BroadcastType::NONE>
void llk_unpack_AB_init(uint32_t, uint32_t, SourceLine at = {}) {
  tensix::init(at, tensix::combining(EltwiseBinaryType::ELWADD, broadcast));
}
template <EltwiseBinaryType operation, BroadcastType broadcast, MathFidelity>
void llk_math_eltwise_binary_init(uint32_t, uint32_t, bool accumulate = false, SourceLine at = {}) {
  tensix::init_math(at, tensix::combining(operation, broadcast), {.accumulate = accumulate});
}

inline constexpr bool UnpackToDestEn = true, UnpackToDestDis = false;
enum class DataCopyType { A2D, B2D };

template <BroadcastType broadcast = BroadcastType::NONE, bool accumulate = false,
          EltwiseBinaryReuseDestType reuse = EltwiseBinaryReuseDestType::NONE, bool to_dst = false>
void llk_unpack_A_init(uint32_t swap_faces = 0, uint32_t transpose_faces = 0, uint32_t = 0,
                       SourceLine at = {}) {
  if (accumulate || reuse != EltwiseBinaryReuseDestType::NONE)
    tensix::unsimulated("llk_unpack_A_init with Dst for an operand");
  tensix::init(at, tensix::copying(broadcast),
               {.swap_faces = swap_faces != 0, .transpose_faces = transpose_faces != 0});
}
// Here the unpack thread's call decides.
template <DataCopyType, bool fp32, BroadcastType broadcast = BroadcastType::NONE, auto...>
void llk_math_eltwise_unary_datacopy_init(uint32_t = 0, [[maybe_unused]] SourceLine at = {}) {
#ifndef TRISC_UNPACK
  tensix::init(at, tensix::copying(broadcast));
#endif
}

template <PoolType pool, ReduceDim dimension>
void llk_unpack_AB_reduce_init(uint32_t, uint32_t, SourceLine at = {}) {
  tensix::init(at, tensix::reducing(pool, dimension));
}
template <PoolType pool, ReduceDim dimension, bool fp32, MathFidelity>
void llk_math_reduce_init(uint32_t, uint32_t, SourceLine at = {}) {
  tensix::init_math(at, tensix::reducing(pool, dimension));
}
template <ReduceDim dimension, PackMode = PackMode::Default>
void llk_pack_reduce_mask_config(uint32_t = 0, SourceLine at = {}) {
  tensix::mask_packer(at, tensix::reducing(PoolType::SUM, dimension));
}
inline void llk_pack_reduce_mask_clear(SourceLine at = {}) { tensix::mask_packer(at, {}); }

// It only sets the width of a block, which the simulator takes from each call.
template <auto...>
void llk_unpack_tilizeA_B_init(uint32_t, uint32_t, uint32_t) {}

template <PackMode mode = PackMode::Default, bool... flags>
void llk_pack_init(uint32_t = 16, uint32_t tiles = 1, SourceLine at = {}) {
  if (mode != PackMode::Default) tensix::unsimulated("llk_pack_init for rows");
  tensix::set_pack_width(at, tiles);
}
template <bool fp32, bool out_of_order = false, PackMode mode = PackMode::Default>
void llk_pack(uint32_t dst, uint32_t cb, uint32_t index = 0, SourceLine at = {}) {
  if (mode != PackMode::Default) tensix::unsimulated("llk_pack for rows");
  pack_tile<out_of_order>(dst, cb, index, at);
}

// The unpack thread's formats are the ones that the simulator checks.
template <auto...>
void llk_unpack_reconfig_data_format_srca(uint32_t old_cb, uint32_t cb, SourceLine at = {}) {
  reconfig_data_format_srca(old_cb, cb, at);
}
template <auto...>
void llk_math_reconfig_data_format_srca(uint32_t, uint32_t) {}

}  // namespace ckernel
