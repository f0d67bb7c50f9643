// Products with very few rows. Memory limits these, so the right operand is read once, where it lies.
#pragma once

#include "matmul.hpp"

namespace anytile::cpu::matvec {

constexpr Size most_rows = 3;
constexpr Size most_columns = 2048;  // of a task, whose sums then stay in the first-level cache
constexpr Size slice_depth = 4096;   // each slice is summed by itself, so a long sum loses less to rounding
constexpr Size row_pairs = most_columns / block_size;

// Adds `depth` rows of the right operand, weighted, to `sums`.
template <Size depth, class Element>
ANYTILE_INLINE void add_rows(const Element* weights, const Element* right, Int64 stride, Size count,
                             Pair* sums) {
  Floats weight[depth];
#pragma GCC unroll 16
  for (Size k = 0; k < depth; ++k) weight[k] = splat(float(weights[k]));
  for_each_block(0, count, [&](Block block) ANYTILE_BODY {
    Pair sum = sums[block.index()];
#pragma GCC unroll 16
    for (Size k = 0; k < depth; ++k) {
      const Pair x = load_factors(block, right + k * stride);
      sum = {multiply_add(weight[k], x[0], sum[0]), multiply_add(weight[k], x[1], sum[1])};
    }
    sums[block.index()] = sum;
  });
}

template <class Element>
void sum_rows(const Operands<Element>& operands, Size rows, Size steps, Size count, Pair* sums) {
  constexpr Size depth = 8;
  const auto [left, right, transposed, left_stride, stride] = operands;
  for (Size k = 0; k < steps;) {
    const bool deep = k + depth <= steps;
    for (Size row = 0; row < rows; ++row) {
      if (deep) {
        add_rows<depth>(left + row * left_stride + k, right + k * stride, stride, count,
                        sums + row * row_pairs);
      } else {
        add_rows<1>(left + row * left_stride + k, right + k * stride, stride, count, sums + row * row_pairs);
      }
    }
    k += deep ? depth : 1;
  }
}

// Calls `body(columns)` on sets of `streams` columns that cover `count`. They lie far apart, as memory gives
// most when each of several prefetchers has a long run to follow.
constexpr Size streams = 4;

ANYTILE_INLINE void in_streams(Size count, const auto& body) {
  const Size length = divide_up(count, streams);
  for (Size first = 0; first < length; ++first) {
    Size columns[streams];
#pragma GCC unroll 16
    for (Size j = 0; j < streams; ++j) columns[j] = smaller(first + j * length, count - 1);
    body(columns);
  }
}

// The columns of a task that reads them whole, given the bytes of one.
inline Size streamed_columns(const Launch& launch, Size columns, Size bytes) {
  constexpr Size least_bytes = 1 << 14, most_bytes = 1 << 20;
  const Size even = divide_up(columns, launch.pool->threads());
  const Size share = divide_up(even, divide_up(even * bytes, most_bytes));
  return smaller(most_columns, round_up(larger(share, divide_up(least_bytes, bytes)), product_width));
}

template <class Element>
void dot_rows(const Operands<Element>& operands, Size rows, Size steps, Size count, Pair* sums) {
  const Element *left = operands.left, *right = operands.right;
  const Int64 left_stride = operands.left_stride, stride = operands.right_stride;
  in_streams(count, [&](const Size* columns) ANYTILE_BODY {
    for (Size row = 0; row < rows; ++row) {
      Pair dots[streams] = {};
      for_each_block(0, steps, [&](Block block) ANYTILE_BODY {
        const Pair a = load_factors(block, left + row * left_stride);
#pragma GCC unroll 16
        for (Size j = 0; j < streams; ++j) {
          const Pair b = load_factors(block, right + Int64(columns[j]) * stride);
          dots[j] = {multiply_add(a[0], b[0], dots[j][0]), multiply_add(a[1], b[1], dots[j][1])};
        }
      });
#pragma GCC unroll 16
      for (Size j = 0; j < streams; ++j) {
        const Size place = columns[j] % block_size;
        float* const pair = reinterpret_cast<float*>(sums + row * row_pairs + columns[j] / block_size);
        pair[is_interleaved<Element> ? place % 2 * lanes + place / 2 : place] =
            across_lanes<Add>(dots[j][0] + dots[j][1])[0];
      }
    }
  });
}

template <class Element>
void multiply(const Launch& launch, const Product<Element>& product, Size batch) {
  const Size rows = product.rows, columns = product.columns, inner = product.inner;
  const bool transposed = Operands(launch, product, 0).transposed;
  // Memory is read best in long runs.
  const Size share =
      larger(divide_up(columns * batch, launch.pool->threads()), divide_up(task_elements(1), inner));
  const Size width = transposed ? streamed_columns(launch, columns * batch, inner * sizeof(Element))
                                : smaller(most_columns, round_up(share, product_width));
  const Size across = divide_up(columns, width);

  launch.pool->for_each(batch * across, [&](Size task) {
    const Size matrix = task / across, column = task % across * width,
               count = smaller(width, columns - column);
    const Operands whole(launch, product, matrix);
    const Size pairs = divide_up(count, block_size);
    Pair sums[most_rows * row_pairs], slice[most_rows * row_pairs];
    for (Size k = 0; k < inner; k += slice_depth) {
      if (k && launch.pool->stopped()) return;
      const Size steps = smaller(slice_depth, inner - k);
      Pair* const into = k ? slice : sums;
      for (Size row = 0; row < rows; ++row) __builtin_memset(into + row * row_pairs, 0, pairs * sizeof(Pair));
      Operands part = whole;
      part.left += k;
      part.right += Int64(transposed ? column : k) * whole.right_stride + Int64(transposed ? k : column);
      (transposed ? dot_rows<Element> : sum_rows<Element>)(part, rows, steps, count, into);
      for (Size row = 0; k && row < rows; ++row) {
        for (Size i = row * row_pairs; i < row * row_pairs + pairs; ++i) {
          sums[i] = {sums[i][0] + slice[i][0], sums[i][1] + slice[i][1]};
        }
      }
    }
    for (Size row = 0; row < rows; ++row) {
      product.finish(product.context, matrix, row, column, count, sums + row * row_pairs, 1);
    }
  });
}

}  // namespace anytile::cpu::matvec
