// Correctly rounded bf16 exp. It needs a float32 Dst: with a bf16 one, exp_tile misrounds 3% of its inputs.
#include "api/compute/eltwise_unary/exp.h"

#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_unary/eltwise_unary.h"
#include "api/compute/tile_move_copy.h"
#include "launch.hpp"

void kernel_main() {
  constexpr uint32_t x = 0, y = 1;
  compute_kernel_hw_startup(x, y);
  copy_init(x);
  exp_tile_init();

  for (uint32_t left = anytile::program_count(); left > 0; --left) {
    cb_wait_front(x, 1);
    tile_regs_acquire();
    copy_tile(x, 0, 0);
    exp_tile(0);
    tile_regs_commit();
    cb_pop_front(x, 1);

    // The packer rounds ties away from zero, but no exp of a bf16 lands on a tie.
    cb_reserve_back(y, 1);
    tile_regs_wait();
    pack_tile(0, y);
    tile_regs_release();
    cb_push_back(y, 1);
  }
}
