// One step of a matrix product: `rows` x `inner` times `inner` x `columns`, added to row-major float32 sums.
//
// A core's DMA writes each operand in panels of 16 bytes: the first eight elements of every row, then the
// next eight of every row. So each block that aie::mmul takes is contiguous.
#pragma once

#include "rows.h"

namespace kernels {

// AIE2's own shape is 4 x 8 x 4, but Peano cannot link the vector of four floats that a row of it needs.
using Blocks = aie::mmul<4, 8, 8, bfloat16, bfloat16, accfloat>;
constexpr int panel = 8;

// Of an operand. A DMA moves whole words, so it cannot transpose bfloat16.
enum class Order { plain, transposed };

inline void transpose_squares(bfloat16* squares, int elements) {
  for (int i = 0; i < elements; i += panel * panel) {
    aie::store_v(squares + i, aie::transpose(aie::load_v<panel * panel>(squares + i), panel, panel));
  }
}

// Zeroes the lanes outside `kept`.
template <unsigned Size>
inline void keep_lanes(bfloat16* block, const aie::mask<Size>& kept) {
  aie::store_v(block, aie::select(aie::zeros<bfloat16, Size>(), aie::load_v<Size>(block), kept));
}

// Two blocks side by side are 16 columns.
inline void add_blocks(float* sums, int columns, const Blocks& first, const Blocks& second) {
  const auto a = first.to_vector<float>(), b = second.to_vector<float>();
#pragma GCC unroll 4
  for (unsigned row = 0; row < Blocks::M; ++row, sums += columns) {
    store(sums, add(load(sums), aie::concat(a.extract<panel>(row), b.extract<panel>(row))));
  }
}

// Only `bound` of the inner axis holds numbers. A step is summed apart from the steps before it, so that a
// long sum is rounded once for every `inner` products.
template <Order left_order, Order right_order>
__attribute__((flatten)) inline void add_products(bfloat16* __restrict left, bfloat16* __restrict right,
                                                  float* __restrict sums, int rows, int columns, int inner,
                                                  int bound) {
  // From a block of the right operand to the next one down, and to the next one across.
  const int down = right_order == Order::plain ? Blocks::size_B : columns * panel;
  const int across = right_order == Order::plain ? inner * panel : Blocks::size_B;
  const auto left_block = [=](int row, int k) {
    if constexpr (left_order == Order::plain) return left + k * rows + row * panel;
    return left + row / panel * panel * inner + (k + row % panel) * panel;
  };
  if constexpr (left_order == Order::transposed)
    transpose_squares(left, (rows + panel - 1) / panel * panel * inner);
  if constexpr (right_order == Order::transposed) transpose_squares(right, inner * columns);
  if (const int last = bound / panel, used = bound % panel; used != 0) {
    const auto first_columns = aie::mask<Blocks::size_A>::from_uint32(((1u << used) - 1) * 0x01010101u);
    const auto first_rows = aie::mask<Blocks::size_B>::from_uint64((1ull << used * panel) - 1);
    for (int row = 0; row < rows; row += Blocks::M) keep_lanes(left_block(row, last * panel), first_columns);
    for (int i = 0; i < columns / panel; ++i) keep_lanes(right + last * down + i * across, first_rows);
  }

  for (int row = 0; row < rows; row += Blocks::M) {
    for (int column = 0; column < columns; column += lanes) {
      Blocks first(aie::zeros<accfloat, Blocks::size_C>());
      Blocks second(aie::zeros<accfloat, Blocks::size_C>());
      const bfloat16* b = right + column / panel * across;
      for (int k = 0; k < bound; k += panel, b += down) {
        const auto a = aie::load_v<Blocks::size_A>(left_block(row, k));
        first.mac(a, aie::load_v<Blocks::size_B>(b));
        second.mac(a, aie::load_v<Blocks::size_B>(b + across));
      }
      add_blocks(sums + row * columns + column, columns, first, second);
    }
  }
}

// What else a product reads comes through the right operand's FIFO: `once` bytes for every lane, and then
// `own` bytes for each in turn. This takes a lane's part of object `number`, which was written in panels of
// `rows`.
extern "C" void copy_from_panels(const bfloat16* __restrict object, bfloat16* __restrict to, int32 rows,
                                 int32 bytes, int32 number, int32 once, int32 own, int32 lane) {
  constexpr int piece = panel * sizeof(bfloat16);
  const int panels = bytes / piece / rows, start = once + lane * own;
  for (int row = 0, position = number * bytes; row < rows; ++row) {
    for (int column = 0; column < panels; ++column, position += piece) {
      if (position >= once && (position < start || position >= start + own)) continue;
      const int place = position < once ? position : position - lane * own;
      aie::store_v(to + place / sizeof(bfloat16), aie::load_v<panel>(object + (column * rows + row) * panel));
    }
  }
}

}  // namespace kernels
