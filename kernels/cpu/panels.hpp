// The inner loop of a product: a strip of a few rows times a panel, which is one block wide.
#pragma once

#include "types.hpp"

namespace anytile::cpu {

constexpr Size strip_rows = registers == 32 ? 12 : 6;  // two registers a row, and a few for operands

// A step of a panel that lies in one piece.
ANYTILE_INLINE Pair step_of(const Pair* panel, Size k) {
  for (Size line = 0; line < sizeof(Pair); line += 64) {
    __builtin_prefetch(reinterpret_cast<const char*>(panel + k + 8) + line);
  }
  return {panel[k][0], panel[k][1]};
}

// Calls `finish(row, sums)` for each row. The strip's elements are `row_stride` and `step` apart.
template <Size rows, class Panel, class Finish>
ANYTILE_INLINE void multiply_strip(const float* strip, Size row_stride, Size step, Panel panel, Size depth,
                                   const Finish& finish) {
  Floats first[rows], second[rows];
#pragma GCC unroll 16
  for (Size row = 0; row < rows; ++row) first[row] = second[row] = Floats{};
#pragma GCC unroll 2
  for (Size k = 0; k < depth; ++k) {
    const Pair b = step_of(panel, k);
    const Floats b_first = b[0], b_second = b[1];
#pragma GCC unroll 16
    for (Size row = 0; row < rows; ++row) {
      const Floats a = splat(strip[row * row_stride + k * step]);
      first[row] = multiply_add(a, b_first, first[row]);
      second[row] = multiply_add(a, b_second, second[row]);
    }
  }
#pragma GCC unroll 16
  for (Size row = 0; row < rows; ++row) finish(row, Pair{first[row], second[row]});
}

#if defined(ANYTILE_AVX2)
// Only the first round crosses the halves of a register, which is slow.
ANYTILE_INLINE void transpose(Floats (&square)[lanes]) {
#pragma GCC unroll 4
  for (Size i = 0; i < 4; ++i) {
    const Floats a = square[i], b = square[i + 4];
    square[i] = ANYTILE_SHUFFLE(a, b, 0, 1, 2, 3, 8, 9, 10, 11);
    square[i + 4] = ANYTILE_SHUFFLE(a, b, 4, 5, 6, 7, 12, 13, 14, 15);
  }
#pragma GCC unroll 4
  for (Size step = 0; step < 4; ++step) {
    Floats* const rows = square + step / 2 * 4;
    const Floats a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    rows[0] = ANYTILE_SHUFFLE(a, c, 0, 8, 1, 9, 4, 12, 5, 13);
    rows[1] = ANYTILE_SHUFFLE(a, c, 2, 10, 3, 11, 6, 14, 7, 15);
    rows[2] = ANYTILE_SHUFFLE(b, d, 0, 8, 1, 9, 4, 12, 5, 13);
    rows[3] = ANYTILE_SHUFFLE(b, d, 2, 10, 3, 11, 6, 14, 7, 15);
  }
}
#else
ANYTILE_INLINE void transpose(Floats (&square)[lanes]) {
#pragma GCC unroll 16
  for (Size round = 1; round < lanes; round *= 2) {
    Floats mixed[lanes];
#pragma GCC unroll 16
    for (Size i = 0; i < lanes / 2; ++i) {
      mixed[2 * i] = interleave_low(square[i], square[i + lanes / 2]);
      mixed[2 * i + 1] = interleave_high(square[i], square[i + lanes / 2]);
    }
#pragma GCC unroll 16
    for (Size i = 0; i < lanes; ++i) square[i] = mixed[i];
  }
}
#endif

// Each of up to `block_size` rows becomes a lane of the panel, whose depth is rounded up to whole blocks.
template <class Element>
void transpose_into_panel(const Element* rows, Int64 stride, Size count, Size depth, Pair* panel) {
  for_each_block(0, depth, [&](Block block) ANYTILE_BODY {
    for (int half = 0; half < 2; ++half) {
      Floats squares[2][lanes];
      for (Size lane = 0; lane < lanes; ++lane) {
        const Pair steps = load(block, rows + Int64(smaller(half * lanes + lane, count - 1)) * stride, 1);
        squares[0][lane] = steps[0];
        squares[1][lane] = steps[1];
      }
      for (int part = 0; part < 2; ++part) {
        transpose(squares[part]);
        for (Size k = 0; k < lanes; ++k) panel[block.offset + part * lanes + k][half] = squares[part][k];
      }
    }
  });
}

}  // namespace anytile::cpu
