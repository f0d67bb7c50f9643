#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/tile_move_copy.h"
#include "llk_math_eltwise_unary_sfpu_macros.h"
#include "sfpi.h"

namespace ckernel::sfpu {

template <int gain>
void scale_face() {
  for (int vector = 0; vector < 8; ++vector) {
    const sfpi::vFloat value = sfpi::dst_reg[0];
    sfpi::dst_reg[0] = value * float(gain);  // in the vector unit
    sfpi::dst_reg++;
  }
}

}  // namespace ckernel::sfpu

void kernel_main() {
  constexpr uint32_t cb_in = 0, cb_out = 16;
  compute_kernel_hw_startup(cb_in, cb_out);
  copy_init(cb_in);
  const uint32_t tiles = get_arg_val<uint32_t>(0);
  cb_wait_front(cb_in, tiles);
  tile_regs_acquire();
  copy_tile(cb_in, 0, 0);
  SFPU_UNARY_CALL(DST_SYNC_MODE, DST_ACCUM_MODE, scale_face, (3), 0, VectorMode::RC);
  tile_regs_commit();
  cb_reserve_back(cb_out, tiles);
  tile_regs_wait();
  pack_tile(0, cb_out);
  tile_regs_release();
  cb_push_back(cb_out, tiles);
  cb_pop_front(cb_in, tiles);
}
