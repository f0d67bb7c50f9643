// The calls of the layer below the compute API, the LLK, that kernels make themselves.
//
// Each sets up one thread. The simulator keeps one setting for the unpacker and the matrix unit together, so
// the math thread's call decides it, and the unpack thread's has to be made with it.
#pragma once

#include "anytile/tensix/fpu.hpp"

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

// The unpack thread's formats are the ones that the simulator checks.
template <auto...>
void llk_unpack_reconfig_data_format_srca(uint32_t old_cb, uint32_t cb, SourceLine at = {}) {
  reconfig_data_format_srca(old_cb, cb, at);
}
template <auto...>
void llk_math_reconfig_data_format_srca(uint32_t, uint32_t) {}

}  // namespace ckernel
