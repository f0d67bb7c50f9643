// A block of a matrix product, summed in a float32 Dst and handed on, unrounded, through kProducts.
//
// The FPU reads infinity and NaN as large numbers. So if an operand has any, the reader also sends matrices
// of -1, 0 and 1, whose products tell, for each result, how many of its terms are not finite, and by how many
// the +inf among them outnumber the -inf. If the two agree in size the result is an infinity, and if not,
// NaN.
#pragma once

#include <initializer_list>

#include "api/compute/matmul.h"
#include "primitives.hpp"

namespace anytile::op {

ANYTILE_PRIMITIVE multiply_strips(uint32_t left, uint32_t right, bool transposed, const Blocks& blocks,
                                  uint32_t steps, uint32_t to) {
  reconfig_data_format<SrcOrder::Reverse>(left, right);
  matmul_init(left, right, transposed);
  compute();
  for (; steps > 0; --steps) {
    cb_wait_front(left, blocks.rows);
    cb_wait_front(right, blocks.columns);
    for (uint32_t row = 0; row < blocks.rows; ++row) {
      for (uint32_t column = 0; column < blocks.columns; ++column) {
        matmul_tiles(left, right, row, column, row * blocks.columns + column);
      }
    }
    cb_pop_front(left, blocks.rows);
    cb_pop_front(right, blocks.columns);
  }
  pack();
  for (uint32_t tile = 0; tile < blocks.rows * blocks.columns; ++tile) store(tile, to);
  release();
}

ANYTILE_PRIMITIVE multiply_block(uint32_t left, uint32_t right, bool transposed, const Blocks& blocks) {
  const uint32_t steps = common(kInnerTiles), tiles = blocks.rows * blocks.columns;
  if (!common(kNotFinite)) return multiply_strips(left, right, transposed, blocks, steps, kProducts);

  constexpr uint32_t product = 0, count = 1, balance = 2, x = 3, zero = 4;
  for (uint32_t passes : {1, 2, 2})
    multiply_strips(left, right, transposed, blocks, passes * steps, kTallies);
  cb_wait_front(kTallies, 3 * tiles);
  for (uint32_t tile = 0; tile < tiles; ++tile) {
    compute();
    for (uint32_t each : {product, count, balance}) load(kTallies, each * tiles + tile, each);
    copy(balance, x);
    absolute(x);
    equal(x, count, x);
    fill(0, zero);
    where(x, balance, zero, x);
    multiply_scalar(x, kInfinity);
    where(count, x, product, product);
    pack();
    store(product, kProducts);
    release();
  }
  cb_pop_front(kTallies, 3 * tiles);
}

}  // namespace anytile::op
