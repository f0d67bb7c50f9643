// Each case takes two tiles, and gives a tile of means and one of variances.
#define WELFORD_SFPU_LOCAL_COMBINE
#include "api/compute/common.h"
#include "api/compute/compute_kernel_api.h"
#include "api/compute/eltwise_unary/fill.h"
#include "api/compute/tile_move_copy.h"
#include "api/compute/welford.h"

constexpr uint32_t bits(float value) { return __builtin_bit_cast(uint32_t, value); }
constexpr auto sums = TwoPassAccumulation::ShiftedSum;
constexpr uint32_t out = 2;

template <bool keeps_anchor = false>
void two_passes(uint32_t first, uint32_t tiles) {
  two_pass_stats_update_shifted_rows<sums, TwoPassAnchor::Initialise>(first, 0, 32);
  if (tiles == 2) two_pass_stats_update_shifted_rows<sums>(1, 0, 32);
  two_pass_stats_finish_shifted_mean<true, keeps_anchor>(bits(1.f / 32 / tiles));
  for (uint32_t tile = first; tile < first + tiles; ++tile) two_pass_stats_update_rows(tile, 0, 32);
}

void run(uint32_t which) {
  if (which == 0) {  // of the first 53 rows
    welford_init();
    welford_update<0>(0, 0, {});
    welford_save_state(out);
    welford_clear();
    welford_restore_state(out);
    welford_update_rows<0>(1, 32, 0, 21, {});
    return welford_finalize_to_row<0>(out, 52, {});
  }
  two_pass_stats_init_shifted();
  if (which == 1) {
    two_passes(0, 2);
    two_pass_stats_finalize_to_row(out, bits(1.f / 64));
  } else if (which == 2) {
    two_passes(0, 1);
    two_pass_stats_save_state(out);
    two_passes(1, 1);
    two_pass_stats_combine_block(out, bits(1.f / 64), bits(32));
    two_pass_stats_finalize_to_row(out, bits(1.f / 64));
  } else if (which == 3) {
    two_passes<true>(0, 2);
    two_pass_stats_finalize_split_mean_to_row(out, bits(1.f / 64));
  } else {
    two_passes(0, 2);
    two_pass_stats_finalize_and_combine_to_face(out, 0, bits(1.f / 64));
  }
}

void kernel_main() {
  compute_kernel_hw_startup(0, 16);
  for (uint32_t which = 0; which < get_arg_val<uint32_t>(0); ++which) {
    cb_wait_front(0, 2);
    cb_reserve_back(16, 2);
    tile_regs_acquire();
    copy_init(0);
    fill_tile_init();
    for (uint32_t tile = 0; tile < 2; ++tile) {
      copy_tile(0, tile, tile);
      fill_tile(out + tile, 0);
    }
    run(which);
    tile_regs_commit();
    tile_regs_wait();
    for (uint32_t tile = 0; tile < 2; ++tile) pack_tile(out + tile, 16);
    tile_regs_release();
    cb_pop_front(0, 2);
    cb_push_back(16, 2);
  }
}
