// Top-k: a sorting network on the columns of two tiles of values in Dst, and of two tiles of indices after
// them.
//
// Equal values keep their order in one of three ways: `stable` compares their indices, `fused` puts a 16-bit
// index in each value's low half, and `stamped` puts a rank there.
#pragma once

#include "api/compute/common.h"

namespace ckernel {

enum class TopkTieOrder : uint8_t { Unset, Ascending, Descending };

constexpr TopkTieOrder topk_tie_order_from_global_direction(bool descending) {
  return descending ? TopkTieOrder::Descending : TopkTieOrder::Ascending;
}

template <bool stable, bool fused, TopkTieOrder ties>
constexpr tensix::Sorting anytile_sorting(uint32_t dst, bool ascending) {
  static_assert(!stable || (!fused && ties != TopkTieOrder::Unset),
                "a stable top-k needs a tie order, and no fused keys");
  return {dst, ascending, tensix::Sorting::Ties(stable ? ties : TopkTieOrder::Unset), !fused};
}

template <bool fused = false, bool stamped = false, uint32_t tag_bits = 16>
void topk_tile_init(SourceLine at = {}) {
  tensix::init_sfpu(at, __func__, tensix::Sfpu::topk);
}

template <bool stable = false, bool fp32 = false, bool fused = false, bool stamped = false,
          TopkTieOrder ties = TopkTieOrder::Unset>
void topk_local_sort(uint32_t dst, int ascending, int last_phase, int first_phase = 0, int last_step = 0,
                     int first_step = 0, SourceLine at = {}) {
  tensix::sort_phases(at, anytile_sorting<stable, fused, ties>(dst, ascending), first_phase, last_phase,
                      first_step, last_step);
}
template <bool ascending = false, bool stable = false, bool fp32 = false, bool fused = false,
          bool stamped = false, TopkTieOrder ties = TopkTieOrder::Unset, uint32_t tag_bits = 16>
void topk_merge(uint32_t dst, int round, int k, SourceLine at = {}) {
  tensix::merge_sorted(at, anytile_sorting<stable, fused, ties>(dst, ascending), round, k,
                       stamped ? tag_bits : 0);
}
template <bool stable = false, bool fp32 = false, bool fused = false, bool stamped = false,
          TopkTieOrder ties = TopkTieOrder::Unset>
void topk_rebuild(uint32_t dst, bool ascending, int round, int k, int log_k, int skips_second,
                  SourceLine at = {}) {
  tensix::rebuild_sorted(at, anytile_sorting<stable, fused, ties>(dst, ascending), round, k, log_k,
                         skips_second & 1);
}

template <bool largest>
void topk_fuse_tile(uint32_t dst, SourceLine at = {}) {
  tensix::change_keys(at, {tensix::KeyChange::fuse, dst, 2, largest});
}
template <bool largest>
void topk_defuse_tile(uint32_t dst, uint32_t tiles, SourceLine at = {}) {
  tensix::change_keys(at, {tensix::KeyChange::separate, dst, tiles, largest});
}
template <bool largest, uint32_t tag_bits = 16>
void topk_stamp_local_positions(uint32_t dst, SourceLine at = {}) {
  tensix::change_keys(at, {tensix::KeyChange::stamp, dst, 2, largest, tag_bits});
}
template <bool largest, uint32_t tag_bits = 16>
void topk_stamp_tile_rank_range(uint32_t dst, uint32_t tile, uint32_t first_rank, SourceLine at = {}) {
  tensix::change_keys(at, {tensix::KeyChange::stamp, dst + tile, 1, largest, tag_bits, first_rank});
}
template <uint32_t tag_bits = 16, bool fp32 = false>
void topk_strip_rank_tags(uint32_t dst, SourceLine at = {}) {
  tensix::change_keys(at, {tensix::KeyChange::strip, dst, 1, false, tag_bits});
}
template <bool fp32 = false>
void topk_canonicalize_negzero_values(uint32_t dst, SourceLine at = {}) {
  tensix::change_keys(at, {tensix::KeyChange::drop_minus_zero, dst, 2});
}

// In a 32-bit Dst, the packer takes a UInt16 from the high half of a word.
template <bool fp32 = false>
void topk_finalize_uint16_indices(uint32_t dst, SourceLine at = {}) {
  tensix::change_keys(at, {tensix::KeyChange::swap_halves, dst});
}
template <bool fp32 = false>
void topk_uint16_move_dest_tile_to_pack_half(uint32_t dst, SourceLine at = {}) {
  tensix::change_keys(at, {tensix::KeyChange::raise_low_half, dst});
}
inline void topk_uint16_prepare_value_tile_for_pack([[maybe_unused]] uint32_t dst,
                                                    [[maybe_unused]] SourceLine at = {}) {
#if TOPK_UINT16_FP32_DEST
  topk_uint16_move_dest_tile_to_pack_half(dst, at);
#endif
}

}  // namespace ckernel
