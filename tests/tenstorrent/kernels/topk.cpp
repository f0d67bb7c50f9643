// Each case takes two tiles of values and two of indices, and gives the same four.
#include "api/compute/topk.h"
#include "api/compute/common.h"
#include "api/compute/tile_move_copy.h"

void run(uint32_t which) {
  constexpr auto ties = TopkTieOrder::Descending;
  topk_tile_init();
  if (which < 2) return topk_local_sort(0, which, 5);
  if (which == 2) return topk_local_sort<true, DST_ACCUM_MODE, false, false, ties>(0, 0, 5);

  // The largest k, for k from 4 to 32.
  const int log_k = which - 1, k = 1 << log_k;
  topk_local_sort(0, 0, log_k - 1);
  for (int round = 0; round < 6 - log_k; ++round) {
    topk_merge(0, round, k);
    topk_rebuild(0, false, round, k, log_k, round == 5 - log_k);
  }
}

void kernel_main() {
  compute_kernel_hw_startup(0, 16);
  for (uint32_t which = 0; which < get_arg_val<uint32_t>(0); ++which) {
    cb_wait_front(0, 4);
    cb_reserve_back(16, 4);
    tile_regs_acquire();
    copy_init(0);
    for (uint32_t tile = 0; tile < 4; ++tile) copy_tile(0, tile, tile);
    run(which);
    tile_regs_commit();
    tile_regs_wait();
    for (uint32_t tile = 0; tile < 4; ++tile) pack_tile(tile, 16);
    tile_regs_release();
    cb_pop_front(0, 4);
    cb_push_back(16, 4);
  }
}
