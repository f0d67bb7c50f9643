// Correctly rounded bf16 exp. It needs a float32 Dst: with a bf16 one, exp_tile misrounds 3% of its inputs.
#include "api/compute/eltwise_unary/exp.h"

#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_unary/eltwise_unary.h"
#include "api/compute/tile_move_copy.h"
#include "launch.hpp"

void kernel_main() {
  constexpr uint32_t x = 0, y = 1, tiles = anytile::kNativeTiles;
  compute_kernel_hw_startup(x, y);
  copy_init(x);
  exp_tile_init();

  for (uint32_t left = anytile::program_count(); left > 0; --left) {
    cb_wait_front(x, tiles);
    tile_regs_acquire();
    for (uint32_t tile = 0; tile < tiles; ++tile) {
      copy_tile(x, tile, tile);
      exp_tile(tile);
    }
    tile_regs_commit();
    cb_pop_front(x, tiles);

    // The packer rounds ties away from zero, but no exp of a bf16 lands on a tie.
    cb_reserve_back(y, tiles);
    tile_regs_wait();
    for (uint32_t tile = 0; tile < tiles; ++tile) pack_tile(tile, y);
    tile_regs_release();
    cb_push_back(y, tiles);
  }
}
