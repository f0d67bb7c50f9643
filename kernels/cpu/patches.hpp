// Matrix products of floats, accumulated in float32.
//
// A task owns a patch of the result, and shares nothing with other tasks. It goes along the inner dimension
// in slices. For each, it widens its part of the right operand into panels one block wide, which stay in the
// second-level cache. Then it takes strips of a few rows of the left operand, widens each, and multiplies it
// by every panel with the sums in registers.
#pragma once

#include "matvec.hpp"
#include "panels.hpp"

namespace anytile::cpu {
namespace patches {

constexpr Size short_rows = strip_rows / 3;  // for what is left at the bottom of a patch
constexpr Size slice_depth = 256;
constexpr Size most_patch_rows = 43 * 12;
// Both are off a power of two, so that neighbours fall into different cache sets.
constexpr Size strip_stride = slice_depth + 16, panel_stride = slice_depth + 1;

struct Patch {
  Size matrix, row, rows, column, columns;
};

template <class Element>
void widen_panels(const Element* right, Int64 stride, Size columns, Size depth, Pair* panels) {
  for (Size k = 0; k < depth; ++k, right += stride) {
    for_each_block(0, columns, [&](Block block) ANYTILE_BODY {
      __builtin_prefetch(right + 8 * stride + block.offset, 0, 2);
      panels[block.index() * panel_stride + k] = load_factors(block, right);
    });
  }
}

template <class Element>
void widen_transposed_panels(const Element* right, Int64 stride, Size columns, Size depth, Pair* panels) {
  for (Size first = 0; first < columns; first += block_size, panels += panel_stride) {
    transpose_into_panel(right + Int64(first) * stride, stride, smaller(block_size, columns - first), depth,
                         panels);
  }
}

// Transposes before widening, so that each lane carries two steps of the inner dimension.
inline void widen_transposed_panels(const BFloat16* right, Int64 stride, Size columns, Size depth,
                                    Pair* panels) {
  for (Size first = 0; first < columns; first += block_size, panels += panel_stride) {
    for (Size k = 0; k < depth; k += block_size) {
      const Size steps = smaller(block_size, depth - k);
      Floats rows[2][lanes];
#pragma GCC unroll 32
      for (Size j = 0; j < block_size; ++j) {
        const BFloat16* from = right + smaller(first + j, columns - 1) * stride + k;
        __builtin_prefetch(from + block_size * stride, 0, 2);
        rows[j % 2][j / 2] = from_bits(steps == block_size ? read<Words>(from) : read_part(from, 2 * steps));
      }
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        transpose(rows[half]);
#pragma GCC unroll 16
        for (Size i = 0; i < lanes; ++i) {
          const Pair two_steps = widen(bits(rows[half][i]));
          panels[k + 2 * i][half] = two_steps[0];
          panels[k + 2 * i + 1][half] = two_steps[1];
        }
      }
    }
  }
}

// Strips and panels of float32.
struct InFloats {
  static constexpr Size most_steps = slice_depth;

  template <class Element>
  static void widen_strip(const Element* left, Int64 stride, Size rows, Size depth, float* strip) {
    for (Size row = 0; row < rows; ++row) {
      for_each_block(0, depth, [&](Block block) ANYTILE_BODY {
        const Pair loaded = load_factors(block, left + row * stride);
        const Pair x = is_interleaved<Element> ? in_order(loaded) : loaded;
        __builtin_prefetch(left + (row + strip_rows) * stride + block.offset, 0, 2);
        write(strip + row * strip_stride + block.offset, x[0]);
        write(strip + row * strip_stride + block.offset + lanes, x[1]);
      });
    }
    for (Size row = rows; row % short_rows; ++row) {
      __builtin_memset(strip + row * strip_stride, 0, depth * sizeof(float));
    }
  }

  template <Size rows>
  [[gnu::noinline]] static void accumulate(const float* strip, const Pair* panel, Size depth, bool first,
                                           Pair* sums) {
#pragma GCC unroll 16
    for (Size row = 0; row < rows; ++row) {
      __builtin_prefetch(&sums[strip_rows + row][0], 1, 2);
      __builtin_prefetch(&sums[strip_rows + row][1], 1, 2);
    }
    // A slice is summed by itself, so a long sum loses less to rounding.
    multiply_strip<rows>(strip, strip_stride, 1, panel, depth, [&](Size row, Pair slice) ANYTILE_BODY {
      sums[row][0] = first ? slice[0] : slice[0] + sums[row][0];
      sums[row][1] = first ? slice[1] : slice[1] + sums[row][1];
    });
  }
};

// `widen(k, depth, panels)` fills a slice of the panels, and `finish(row, sums)` takes a row's sums, whose
// blocks are `strip_rows` apart.
template <class Format = InFloats, class Element>
void multiply_patch(const Launch& launch, const Patch& patch, Size inner, const Element* matrix,
                    Int64 left_stride, const auto& widen, const auto& finish) {
  const Size across = divide_up(patch.columns, block_size);
  const Element* left = matrix + Int64(patch.row) * left_stride;

  // With one slice, a strip's sums are finished before the next strip starts.
  const bool one_slice = inner <= Format::most_steps;
  const Size steps = round_up(divide_up(inner, divide_up(inner, Format::most_steps)), 64);
  const Size sum_rows = one_slice ? strip_rows : round_up(patch.rows, strip_rows);
  const Scratch<Pair> scratch(launch, across * (panel_stride + sum_rows));
  if (!scratch.data()) return;
  Pair* const panels = scratch.data();
  alignas(64) float strip[strip_rows * strip_stride];

  for (Size k = 0; k < inner && !launch.pool->stopped(); k += steps) {
    const Size depth = smaller(steps, inner - k);
    widen(k, depth, panels);
    for (Size row = 0; row < patch.rows; row += strip_rows) {
      const Size rows = smaller(strip_rows, patch.rows - row);
      Pair* const sums = panels + across * (panel_stride + (one_slice ? 0 : row));
      Format::widen_strip(left + Int64(row) * left_stride + k, left_stride, rows, depth, strip);
      for (Size j = 0; j < across; ++j) {
        const Pair* panel = panels + j * panel_stride;
        if (rows > strip_rows - short_rows) {
          Format::template accumulate<strip_rows>(strip, panel, depth, k == 0, sums + j * strip_rows);
          continue;
        }
        for (Size i = 0; i < rows; i += short_rows) {
          Format::template accumulate<short_rows>(strip + i * strip_stride, panel, depth, k == 0,
                                                  sums + j * strip_rows + i);
        }
      }
      for (Size i = 0; k + depth == inner && i < rows; ++i) finish(patch.row + row + i, sums + i);
    }
  }
}

void for_each_patch(const Launch& launch, Size batch, Size rows, Size columns, Size inner, const auto& body) {
  const Size threads = launch.pool->threads();
  // The largest patches that the cache allows, split further until the threads can share them evenly.
  const Size most_columns = larger(launch.cache_bytes / 2 / (slice_depth * sizeof(float)), product_width);
  Size down = divide_up(rows, most_patch_rows), across = divide_up(columns, most_columns), height, width;
  for (;;) {
    height = round_up(divide_up(rows, down), strip_rows);
    width = round_up(divide_up(columns, across), product_width);
    const Size tasks = batch * divide_up(rows, height) * divide_up(columns, width);
    const bool even = tasks % threads == 0 || tasks >= 4 * threads;
    const bool small = height * width * inner < Size{1} << 19;
    if (even || small || (height == strip_rows && width == product_width)) break;
    ++(height > 2 * width || width == product_width ? down : across);
  }
  down = divide_up(rows, height);
  across = divide_up(columns, width);

  launch.pool->for_each(batch * down * across, [&](Size task) {
    const Size matrix = task / (down * across), row = task / across % down * height,
               column = task % across * width;
    body(Patch{matrix, row, smaller(height, rows - row), column, smaller(width, columns - column)});
  });
}

}  // namespace patches

template <class Element>
void multiply(const Launch& launch, const Product<Element>& product) {
  using namespace patches;
  const Size batch = launch.elements / (product.rows * product.columns * product.inner);
  if (product.rows <= matvec::most_rows) return matvec::multiply(launch, product, batch);

  for_each_patch(launch, batch, product.rows, product.columns, product.inner, [&](const Patch& patch) {
    const Operands operands(launch, product, patch.matrix);
    const auto widen = [&](Int64 k, Size depth, Pair* panels) {
      const Int64 stride = operands.right_stride, column = patch.column;
      if (operands.transposed) {
        widen_transposed_panels(operands.right + column * stride + k, stride, patch.columns, depth, panels);
      } else {
        widen_panels(operands.right + k * stride + column, stride, patch.columns, depth, panels);
      }
    };
    const auto finish = [&](Size row, const Pair* sums) {
      product.finish(product.context, patch.matrix, row, patch.column, patch.columns, sums, strip_rows);
    };
    multiply_patch(launch, patch, product.inner, operands.left, operands.left_stride, widen, finish);
  });
}

}  // namespace anytile::cpu
