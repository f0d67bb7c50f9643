// One step of a matrix product. Tilizing needs Dst, so the sums wait in the frame, unrounded, between steps.
//
// The FPU reads infinity and NaN as large numbers. So if an operand has any, the reader also sends matrices
// of -1, 0 and 1, whose products tell, for each result, how many of its terms are not finite, and by how many
// the +inf among them outnumber the -inf. If the two agree in size the result is an infinity, and if not,
// NaN.
#pragma once

#include "api/compute/matmul.h"
#include "tiles.hpp"

namespace anytile::op {

// Sizes are in tiles. A transposed right operand has a row for each column of the product.
struct Dot {
  uint32_t left, right, rows, columns, inner;
  bool is_transposed;
  uint32_t left_tiles = is_in_tiles(left) ? left : kLeftTiles;
  uint32_t right_tiles = is_in_tiles(right) ? right : kRightTiles;

  // Adds the product of the next two blocks to the slots from `first` on.
  __attribute__((noinline)) void add_to(const Frame& frame, uint32_t first) const {
    if (common(kNotFinite)) return add_with_tallies(frame, first);
    for_each_tile([&](uint32_t tile) {
      frame.load(first + tile, 0);
      multiply(tile);
      save(frame, first + tile);
    });
  }

  __attribute__((noinline)) void add_with_tallies(const Frame& frame, uint32_t first) const {
    const uint32_t tiles = rows * columns;
    const Frame tallies(kTallies, 2 * tiles);
    for (uint32_t product = 0; product < kProducts - 1; ++product) {
      for_each_tile([&](uint32_t tile) {
        const uint32_t slot = product / 2 * tiles + tile;
        if (product % 2 == 1) tallies.load(slot, 0);
        multiply(tile);
        save(tallies, slot);
      });
    }
    for_each_tile([&](uint32_t tile) {
      constexpr uint32_t sum = 0, special = 1, count = 2, x = 3;
      tallies.load(tile, count);
      tallies.load(tiles + tile, special);
      copy(special, x);
      absolute(x);
      equal(x, count, x);
      op::multiply(special, x, special);
      multiply_scalar(special, kInfinity);
      where(count, special, count, special);
      // The sum so far may not be finite either.
      frame.load(first + tile, sum);
      add(special, sum, special);
      subtract(special, special, x);
      equal(x, x, x);
      multiply(tile);
      where(x, sum, special, sum);
      save(frame, first + tile);
    });
  }

  // Each call of `visit` starts with Dst clear, and must release it.
  template <typename Visit>
  void for_each_tile(Visit visit) const {
    take(left, rows, inner, left_tiles);
    is_transposed ? take(right, columns, inner, right_tiles) : take(right, inner, columns, right_tiles);
    for (uint32_t tile = 0; tile < rows * columns; ++tile) {
      compute();
      visit(tile);
    }
    cb_pop_front(left_tiles, rows * inner);
    cb_pop_front(right_tiles, inner * columns);
  }

  ANYTILE_PRIMITIVE take(uint32_t from, uint32_t rows, uint32_t columns, uint32_t to) {
    if (from != to) {
      cb_reserve_back(to, rows * columns);
      pack_reconfig_data_format(to);
      tilize(from, rows, columns, to, 0);
      cb_push_back(to, rows * columns);
    }
    cb_wait_front(to, rows * columns);
  }

  // Adds to the first tile of Dst.
  __attribute__((noinline)) void multiply(uint32_t tile) const {
    const uint32_t row = tile / columns, column = tile % columns;
    reconfig_data_format<SrcOrder::Reverse>(left_tiles, right_tiles);
    matmul_init(left_tiles, right_tiles, is_transposed);
    for (uint32_t k = 0; k < inner; ++k) {
      const uint32_t page = is_transposed ? column * inner + k : k * columns + column;
      matmul_tiles(left_tiles, right_tiles, row * inner + k, page, 0);
    }
  }

  ANYTILE_PRIMITIVE save(const Frame& frame, uint32_t slot) {
    pack();
    frame.open();
    frame.save(0, slot);
    frame.close();
    release();
  }
};

}  // namespace anytile::op
