// Correctly rounded bf16 addition. It uses the SFPU: add_tiles, on the FPU, misrounds one sum in nine.
#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_binary_sfpu.h"
#include "api/compute/tile_move_copy.h"
#include "launch.hpp"

void kernel_main() {
  constexpr uint32_t a = 0, b = 1, sum = 2;
  compute_kernel_hw_startup(a, sum);
  copy_init(a);  // serves b too, whose format is the same
  add_binary_tile_init();

  for (uint32_t left = anytile::program_count(); left > 0; --left) {
    cb_wait_front(a, 1);
    cb_wait_front(b, 1);
    tile_regs_acquire();
    copy_tile(a, 0, 0);
    copy_tile(b, 0, 1);
    add_binary_tile<ckernel::DstRoundingMode::NearestEven>(0, 1, 0);
    tile_regs_commit();
    cb_pop_front(a, 1);
    cb_pop_front(b, 1);

    cb_reserve_back(sum, 1);
    tile_regs_wait();
    pack_tile(0, sum);
    tile_regs_release();
    cb_push_back(sum, 1);
  }
}
