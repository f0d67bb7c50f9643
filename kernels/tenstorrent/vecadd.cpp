// Correctly rounded bf16 addition. It uses the SFPU: add_tiles, on the FPU, misrounds one sum in nine.
// If the host widens the streams to keep a NaN, Dst is float32, and the writer rounds.
#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_binary_sfpu.h"
#include "api/compute/tile_move_copy.h"
#include "launch.hpp"

void kernel_main() {
  constexpr uint32_t a = 0, b = 1, sum = 2, tiles = anytile::kNativeTiles;
  compute_kernel_hw_startup(a, sum);
  copy_init(a);  // serves b too, whose format is the same
  add_binary_tile_init();

  for (uint32_t left = anytile::program_count(); left > 0; --left) {
    cb_wait_front(a, tiles);
    cb_wait_front(b, tiles);
    tile_regs_acquire();
    for (uint32_t tile = 0; tile < tiles; ++tile) {
      copy_tile(a, tile, tile);
      copy_tile(b, tile, tiles);
      add_binary_tile<ckernel::DstRoundingMode::NearestEven>(tile, tiles, tile);
    }
    tile_regs_commit();
    cb_pop_front(a, tiles);
    cb_pop_front(b, tiles);

    cb_reserve_back(sum, tiles);
    tile_regs_wait();
    for (uint32_t tile = 0; tile < tiles; ++tile) pack_tile(tile, sum);
    tile_regs_release();
    cb_push_back(sum, tiles);
  }
}
