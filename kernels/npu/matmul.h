// Adds the product of two blocks to a third. A factor is zero outside its rows and columns.
#pragma once

#include "rows.h"

namespace kernels {

// AIE2's own shape is 4 x 8 x 4, but Peano cannot link the vector of four floats that a row of it needs.
using Products = aie::mmul<4, 8, 8, bfloat16, bfloat16, accfloat>;
constexpr int side = 8;
using Square = aie::vector<bfloat16, side * side>;

// Of a factor. A DMA moves whole words, so it cannot transpose bfloat16.
enum class Order { plain, transposed };

template <Order order, Rows layout>
inline Square square(const Block<bfloat16, layout>& factor, int row, int column) {
  if constexpr (order == Order::transposed) {
    return aie::transpose(square<Order::plain>(factor, column, row), side, side);
  } else {
    Square v = aie::zeros<bfloat16, side * side>();
    const int rows = factor.rows - row, columns = factor.columns - column;
    if (columns <= 0) return v;
    const bool is_aligned = factor.pitch % side == 0;
#pragma GCC unroll 8
    for (int i = 0; i < side; ++i) {
      if (i >= rows) break;
      const bfloat16* from = factor.at(row + i, column);
      v.insert(i, is_aligned ? aie::load_v<side>(from) : aie::load_unaligned_v<side>(from));
    }
    if (columns >= side) return v;
    const auto first_columns = ((1ull << columns) - 1) * 0x0101010101010101ull;
    return aie::select(aie::zeros<bfloat16, side * side>(), v,
                       aie::mask<side * side>::from_uint64(first_columns));
  }
}

inline void add_to_row(const auto& sums, int row, int column, const auto& terms) {
  if (sums.columns == 1) return sums.store_one(row, 0, add(sums.load_one(row, 0), terms));
  sums.store(row, column, add(sums.load(row, column), terms));
}

// Two side by side are a vector's worth of columns.
inline void add_to_rows(const Block<float>& sums, int row, int column, const Products (&products)[2]) {
  const auto a = products[0].to_vector<float>(), b = products[1].to_vector<float>();
#pragma GCC unroll 4
  for (int i = 0; i < int{Products::M}; ++i) {
    if (row + i == sums.rows) break;
    add_to_row(sums, row + i, column, aie::concat(a.extract<side>(i), b.extract<side>(i)));
  }
}

template <Order left_order, Order right_order>
inline int inner_bound(const auto& left, const auto& right) {
  const int of_left = left_order == Order::plain ? left.columns : left.rows;
  const int of_right = right_order == Order::plain ? right.rows : right.columns;
  return of_left > of_right ? of_left : of_right;
}

// aie::mmul takes contiguous squares. So `work` gets those of 16 columns of the right factor at a time, and
// after them all of the left's. The products are summed apart from `sums`, so that a long sum is rounded once
// for each block.
template <Order left_order, Order right_order, Rows left_layout, Rows right_layout>
__attribute__((noinline, flatten)) void add_products(const Block<float> sums,
                                                     const Block<bfloat16, left_layout> left,
                                                     const Block<bfloat16, right_layout> right,
                                                     bfloat16* __restrict work) {
  const int depth = (inner_bound<left_order, right_order>(left, right) + side - 1) / side * side;
  bfloat16* const squares = work + depth * lanes;
  for (int row = 0; row < sums.rows; row += side) {
    for (int k = 0; k < depth; k += side) {
      aie::store_v(squares + row * depth + k * side, square<left_order>(left, row, k));
    }
  }
  for (int column = 0; column < sums.columns; column += lanes) {
    const bool is_wide = column + side < sums.columns;
    for (int i = 0; i < depth / side * 2; i += is_wide ? 1 : 2) {
      aie::store_v(work + i * Square::size(),
                   square<right_order>(right, i / 2 * side, column + i % 2 * side));
    }
    for (int row = 0; row < sums.rows; row += side) {
      const bool is_tall = row + int{Products::M} < sums.rows;
      const Products zeros(aie::zeros<accfloat, Products::size_C>());
      Products top[] = {zeros, zeros}, bottom[] = {zeros, zeros};
      for (int k = 0; k < depth; k += side) {
        const auto upper = aie::load_v<Products::size_A>(squares + row * depth + k * side);
        const auto lower = aie::load_v<Products::size_A>(squares + row * depth + k * side + Products::size_A);
#pragma GCC unroll 2
        for (int i = 0; i < 2; ++i) {
          if (i == 1 && !is_wide) break;
          const auto b = aie::load_v<Products::size_B>(work + k * lanes + i * Square::size());
          top[i].mac(upper, b);
          if (is_tall) bottom[i].mac(lower, b);
        }
      }
      add_to_rows(sums, row, column, top);
      if (is_tall) add_to_rows(sums, row + Products::M, column, bottom);
    }
  }
}

// Of float32 or int32, which aie::mmul does not take at full precision.
template <Order left_order, Order right_order>
__attribute__((noinline)) void add_products(const auto& sums, const auto& left, const auto& right) {
  using Vector = decltype(sums.load(0, 0));
  const Vector zero = aie::zeros<typename Vector::value_type, lanes>();
  const auto element = [&](const auto& factor, Order order, int row, int column) {
    const int i = order == Order::plain ? row : column, j = order == Order::plain ? column : row;
    return i < factor.rows && j < factor.columns ? factor.load_one(i, j) : zero;
  };
  for (int column = 0; column < sums.columns; column += lanes) {
    for (int k = 0; k < inner_bound<left_order, right_order>(left, right); ++k) {
      Vector b = zero;
      for (int i = 0; i < lanes; ++i) b.set(element(right, right_order, k, column + i).get(0), i);
      for (int row = 0; row < sums.rows; ++row) {
        add_to_row(sums, row, column, multiply(element(left, left_order, row, k), b));
      }
    }
  }
}

}  // namespace kernels
