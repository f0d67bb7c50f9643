// SFPI functions of a kernel's own. Each makes one tile of the result from the two tiles of the inputs.
#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/eltwise_unary/eltwise_unary.h"
#include "api/compute/tile_move_copy.h"

#ifdef TRISC_MATH
#include "llk_math_eltwise_unary_sfpu_macros.h"
#include "sfpi.h"

namespace ckernel::sfpu {

template <int which>
void face() {
  using namespace sfpi;
  for (int vector = 0; vector < 8; ++vector) {
    const vFloat a = dst_reg[0], b = dst_reg[32];
    vFloat result = a;
    if constexpr (which == 0) {
      result = a * b + 0.3f;
    } else if constexpr (which == 1) {
      v_if(a < b) {
        v_if(a > 0.0f) { result = b; }
        v_else { result = -b; }
        v_endif;
      }
      v_elseif(b >= -0.5f && a < 1.0f) { result = a - b; }
      v_endif;
    } else if constexpr (which == 2) {
      result = setexp(abs(a), exexp(b) + 130);
    } else if constexpr (which == 3) {
      result = convert<vFloat16b>(clamp(a, -1.0f, 1.0f), RoundMode::Nearest);
    } else {
      result = as<vFloat>(vInt(vConstTileId) + as<vInt>(vFloat(0x1p23f) + float(100 * vector)));
    }
    dst_reg[0] = result;
    dst_reg++;
  }
}

}  // namespace ckernel::sfpu
#endif

template <int which>
void make_tile() {
  cb_reserve_back(16, 1);
  tile_regs_acquire();
  copy_tile(0, which, 0);
  copy_tile(1, which, 1);
  MATH(SFPU_UNARY_CALL(DST_SYNC_MODE, DST_ACCUM_MODE, face, (which), 0, VectorMode::RC));
  tile_regs_commit();
  tile_regs_wait();
  pack_tile(0, 16);
  tile_regs_release();
  cb_push_back(16, 1);
  if constexpr (which < 4) make_tile<which + 1>();
}

void kernel_main() {
  compute_kernel_hw_startup(0, 16);
  copy_init(0);
  cb_wait_front(0, 5);
  cb_wait_front(1, 5);
  make_tile<0>();
  cb_pop_front(0, 5);
  cb_pop_front(1, 5);
}
