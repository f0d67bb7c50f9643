// Blocks of a product, a part at a time. The packer sums the steps in L1, and the last starts from that sum.
#include "api/compute/common.h"
#include "api/compute/compute_kernel_hw_startup.h"
#include "api/compute/matmul.h"
#include "api/compute/tile_move_copy.h"

#define NAMED(name) constexpr uint32_t name = get_named_compile_time_arg_val(#name)
NAMED(tiles);
NAMED(side);
NAMED(depth);
NAMED(blocks);
NAMED(part_rows);
NAMED(part_columns);

constexpr uint32_t kLeft = 0, kRight = 1, kResult = 16, kSums = 24;
constexpr uint32_t part = part_rows * part_columns, steps = tiles / depth;

inline void multiply_part(uint32_t row, uint32_t column, bool is_last) {
  tile_regs_acquire();
  if (is_last) {
    copy_init(kSums);
    cb_wait_front(kSums, part);
    for (uint32_t tile = 0; tile < part; ++tile) copy_tile(kSums, tile, tile);
    cb_pop_front(kSums, part);
    matmul_block_init(kLeft, kRight, false, part_columns, part_rows, depth);
  }
  for (uint32_t k = 0; k < depth; ++k)
    matmul_block(kLeft, kRight, row * depth + k, k * side + column, 0, false, part_columns, part_rows, depth);
  tile_regs_commit();

  const uint32_t to = is_last ? kResult : kSums;
  cb_reserve_back(to, part);
  tile_regs_wait();
  for (uint32_t tile = 0; tile < part; ++tile) pack_tile(tile, to);
  tile_regs_release();
  cb_push_back(to, part);
}

void kernel_main() {
  compute_kernel_hw_startup<SrcOrder::Reverse>(kLeft, kRight, kSums);
  matmul_block_init(kLeft, kRight, false, part_columns, part_rows, depth);
  for (uint32_t block = 0; block < blocks * blocks; ++block) {
    for (uint32_t step = 0; step < steps; ++step) {
      cb_wait_front(kLeft, side * depth);
      cb_wait_front(kRight, side * depth);
      pack_reconfig_l1_acc(step > 0 && step + 1 < steps);
      for (uint32_t row = 0; row < side; row += part_rows) {
        for (uint32_t column = 0; column < side; column += part_columns)
          multiply_part(row, column, step + 1 == steps);
      }
      if (step + 2 < steps) {
        cb_wait_front(kSums, side * side);
        cb_pop_front(kSums, side * side);
      }
      cb_pop_front(kLeft, side * depth);
      cb_pop_front(kRight, side * depth);
    }
  }
}
