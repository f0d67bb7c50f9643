// A core's tile of a matrix product: `rows` x 64, summed in float32 over steps of 64.
//
// Operands and sums are cut into the blocks that aie::mmul takes, each row-major and in row-major order.
#pragma once

#include "primitives.h"

namespace kernels {

constexpr int tile_side = 64;

// AIE2's own shape is 4 x 8 x 4, but Peano cannot link the vector of four floats that a row of it needs.
using Blocks = aie::mmul<4, 8, 8, bfloat16, bfloat16, accfloat>;
constexpr int inner_blocks = tile_side / Blocks::K;
constexpr int column_blocks = tile_side / Blocks::N;

inline void clear_sums(float* sums, int rows) {
  for (int i = 0; i < rows * tile_side; i += lanes) store(sums + i, constant(0));
}

inline void add_block(float* sums, const Blocks& step) {
  aie::store_v(sums, aie::add(aie::load_v<Blocks::size_C>(sums), step.to_vector<float>()));
}

// Two blocks at a time, which share each load of the left operand. A step is summed apart from the steps
// before it, so that a long sum is rounded once for every 64 products.
inline void add_products(const bfloat16* __restrict left, const bfloat16* __restrict right,
                         float* __restrict sums, int rows) {
  for (int row = 0; row < rows; row += Blocks::M, left += Blocks::M * tile_side) {
    for (int j = 0; j < column_blocks; j += 2, sums += 2 * Blocks::size_C) {
      Blocks first(aie::zeros<accfloat, Blocks::size_C>());
      Blocks second(aie::zeros<accfloat, Blocks::size_C>());
      for (int k = 0; k < inner_blocks; ++k) {
        const auto a = aie::load_v<Blocks::size_A>(left + k * Blocks::size_A);
        const bfloat16* b = right + (k * column_blocks + j) * Blocks::size_B;
        first.mac(a, aie::load_v<Blocks::size_B>(b));
        second.mac(a, aie::load_v<Blocks::size_B>(b + Blocks::size_B));
      }
      add_block(sums, first);
      add_block(sums + Blocks::size_C, second);
    }
  }
}

// The 16 sums of a row from `column` on, which lie in two blocks.
inline Value load_sums(const float* sums, int row, int column) {
  const float* from = sums + (row / Blocks::M * column_blocks + column / Blocks::N) * Blocks::size_C +
                      row % Blocks::M * Blocks::N;
  return aie::concat(aie::load_v<Blocks::N>(from), aie::load_v<Blocks::N>(from + Blocks::size_C));
}

inline void copy_tile(const bfloat16* __restrict from, bfloat16* __restrict to, int rows) {
  for (int i = 0; i < rows * tile_side; i += 32) aie::store_v(to + i, aie::load_v<32>(from + i));
}

}  // namespace kernels
