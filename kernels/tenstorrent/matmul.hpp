// One step of a matrix product. Tilizing needs Dst, so the sums wait in the frame, unrounded, between steps.
//
// The FPU reads infinity and NaN as large numbers. So if an operand has any, four more products are taken, of
// matrices of -1, 0 and 1. They tell, for each result, how many of its terms are not finite, and by how many
// the +inf among them outnumber the -inf. If the two agree in size the result is an infinity, and if not,
// NaN. The host says whether a stream has any, and a block that was computed is looked through here.
#pragma once

#include "api/compute/matmul.h"
#include "rows.hpp"

namespace anytile::op {

// Consecutive pages of a circular buffer.
struct Tiles {
  uint32_t cb, first;
};

// The next block of a stream, one in the frame, or weights that `attention.hpp` left.
// Its sizes are in elements.
struct Operand : Tiles {
  uint32_t height, width;

  uint32_t rows() const { return (height + kTileSide - 1) / kTileSide; }
  uint32_t columns() const { return (width + kTileSide - 1) / kTileSide; }
  uint32_t count() const { return rows() * columns(); }
  bool comes_as_tiles() const { return cb < kOperands && (is_in_tiles(cb) || common(kNotFinite)); }
};

constexpr uint32_t kHalfDst = 4;  // float32 tiles

enum View { kValue, kOnes, kIsNotFinite, kSign, kSignOfInfinity };

// Saves what a view makes of each element, from the slot `first` on.
ANYTILE_PRIMITIVE make_view(View view, Tiles from, uint32_t count, const Frame& to, uint32_t first) {
  constexpr uint32_t x = 0, above = 1, below = 2;
  for (uint32_t tile = 0; tile < count; ++tile) {
    if (from.cb == kFrame) cb_wait_front(kFrame, common(kFrameSlots));
    compute();
    view == kOnes ? fill(kOne, x) : load(from.cb, from.first + tile, x);
    if (view == kIsNotFinite) {
      is_finite(x, x);
      invert(x);
    } else if (view == kSign) {
      fill(0, below);
      less(below, x, above);
      less(x, below, below);
    } else if (view == kSignOfInfinity) {
      fill(kInfinity, above);
      fill(kMinusInfinity, below);
      equal(x, above, above);
      equal(x, below, below);
    }
    if (view >= kSign) subtract(above, below, x);
    to.keep(x, first + tile);
  }
}

// A transposed right operand has a row for each column of the product. A stack of small products is one, of a
// tile by a tile: the reader lays the left's matrices down its diagonal, and the right's lie one below
// another.
struct Dot {
  Operand left, right;
  bool is_transposed, starts_at_zero;
  uint32_t stack;
  uint32_t rows = left.rows(), inner = left.columns(),
           columns = is_transposed ? right.rows() : right.columns();

  // Adds the product to the slots from `first` on.
  __attribute__((noinline)) void add_to(const Frame& frame, uint32_t first) const {
    add_to(frame, first, !common(kNotFinite), [](const Frame&, const Operand&, uint32_t) {});
  }

  // For when an operand is in the frame.
  __attribute__((noinline)) void add_to(const Frame& frame, uint32_t first, uint32_t spare_slot) const {
    const bool is_plain = are_finite(frame, spare_slot) && !common(kNotFinite);
    add_to(frame, first, is_plain, [](const Frame& operands, const Operand& operand, uint32_t slot) {
      make_view(kValue, operand, operand.count(), operands, slot);
    });
  }

  template <typename Narrow>
  void add_to(const Frame& frame, uint32_t first, bool is_plain, Narrow narrow) const {
    const Frame operands(kOperands, common(kOperandSlots));
    const auto take = [&](const Operand& operand, uint32_t slot) -> Tiles {
      if (operand.comes_as_tiles()) cb_wait_front(operand.cb, operand.count());
      if (operand.comes_as_tiles() || operand.cb == kOperands || (operand.cb == kFrame && !is_plain))
        return operand;
      if (operand.cb == kFrame) {
        narrow(operands, operand, slot);
      } else {
        pop(operand.cb, false, operand.rows(), operand.columns(), operands, slot);
      }
      return {kOperands, slot};
    };
    const Tiles a = take(left, 0), b = take(right, left.count());
    operands.wait();
    is_plain ? add_plainly(a, b, frame, first) : add_with_tallies(a, b, frame, first);
    if (left.comes_as_tiles()) cb_pop_front(left.cb, left.count());
    if (right.comes_as_tiles()) cb_pop_front(right.cb, right.count());
  }

  // Adds `count` tiles of the product to the first ones of Dst.
  __attribute__((noinline)) void multiply(Tiles a, Tiles b, uint32_t tile, uint32_t count = 1) const {
    const uint32_t steps = inner, step = is_transposed ? 1 : columns;
    reconfig_data_format<SrcOrder::Reverse>(a.cb, b.cb);
    matmul_init(a.cb, b.cb, is_transposed);
    for (uint32_t to = 0; to < count; ++to, ++tile) {
      const uint32_t row = tile / columns, start = tile % columns * (is_transposed ? steps : 1);
      for (uint32_t k = 0; k < steps; ++k) {
        matmul_tiles(a.cb, b.cb, a.first + row * steps + k, b.first + start + k * step, to);
      }
    }
  }

  // The same for tiles of one row, for which the left operand is unpacked only once.
  __attribute__((noinline)) void multiply_strip(Tiles a, Tiles b, uint32_t tile, uint32_t count) const {
    reconfig_data_format<SrcOrder::Reverse>(a.cb, b.cb);
    matmul_block_init(a.cb, b.cb, false, count, 1, inner);
    const uint32_t row = a.first + tile / columns * inner, column = b.first + tile % columns;
    for (uint32_t k = 0; k < inner; ++k)
      matmul_block(a.cb, b.cb, row + k, column + k * columns, 0, false, count, 1, inner);
  }

  // Slots are updated in place, and the frame goes round only at the end, so math need not wait for the
  // packer.
  __attribute__((noinline)) void add_plainly(Tiles a, Tiles b, const Frame& frame, uint32_t first) const {
    const bool in_strips = rows > 1 && !is_transposed && columns % kHalfDst == 0;
    frame.wait();
    pack_reconfig_data_format(frame.cb);
    for (uint32_t done = 0, tiles = rows * columns; done < tiles; done += kHalfDst) {
      const uint32_t count = anytile::minimum(tiles - done, kHalfDst);
      compute();
      if (!starts_at_zero) {
        reconfig_data_format_srca(frame.cb);
        copy_init(frame.cb);
        for (uint32_t i = 0; i < count; ++i) copy_tile(frame.cb, first + done + i, i);
      }
      in_strips ? multiply_strip(a, b, done, count) : multiply(a, b, done, count);
      pack();
      for (uint32_t i = 0; i < count; ++i) frame.save(i, first + done + i);
      release();
    }
    frame.open();
    frame.close();
  }

  // Of the operands that are in the frame. It first clears what their tiles have beyond them.
  __attribute__((noinline, cold)) bool are_finite(const Frame& frame, uint32_t spare_slot) const {
    constexpr uint32_t total = 0, x = 1, spare = 2, other_spare = 3;
    const Operand both[] = {left, right};
    for (const Operand& each : both) {
      for (uint32_t tile = 0; each.cb == kFrame && tile < each.count(); ++tile) {
        const uint32_t height = each.height - tile / each.columns() * kTileSide;
        const uint32_t width = each.width - tile % each.columns() * kTileSide;
        if (height >= kTileSide && width >= kTileSide) continue;
        compute();
        frame.load(each.first + tile, x);
        mask_padding(frame, x, spare, other_spare, width, 0);
        transpose(x);
        mask_padding(frame, x, spare, other_spare, height, 0);
        transpose(x);
        frame.keep(x, each.first + tile);
      }
    }
    compute();
    fill(0, total);
    for (const Operand& each : both) {
      for (uint32_t tile = 0; each.cb == kFrame && tile < each.count(); ++tile) {
        frame.load(each.first + tile, x);
        add(total, x, total);
      }
    }
    is_finite(total, total);
    invert(total);
    largest_in_rows(total);
    transpose(total);
    largest_in_rows(total);
    frame.keep(total, spare_slot);
    return !frame.first<bool>(spare_slot);
  }

  // Ones where the left has its matrices, so that no product counts the infinities of another.
  __attribute__((noinline, cold)) void make_diagonal(const Frame& frame, const Frame& views) const {
    constexpr uint32_t of_row = 0, of_column = 1, x = 2, spare = 3;
    const auto count_matrices = [&](uint32_t side, uint32_t to) {
      fill(0, to);
      for (uint32_t number = 1; number < stack; ++number) {
        first_columns(frame, number * side, spare, x);
        add(to, x, to);
      }
    };
    compute();
    count_matrices(left.height / stack, of_row);
    transpose(of_row);
    count_matrices(left.width, of_column);
    equal(of_row, of_column, x);
    views.keep(x, 0);
  }

  __attribute__((noinline, cold)) void add_with_tallies(Tiles a, Tiles b, const Frame& frame,
                                                        uint32_t first) const {
    static constexpr View kProducts[][2] = {
        {kIsNotFinite, kOnes}, {kOnes, kIsNotFinite}, {kSignOfInfinity, kSign}, {kSign, kSignOfInfinity}};
    const uint32_t tiles = rows * columns;
    const Frame views(kViews, common(kOperandSlots)), tallies(kTallies, common(kTallySlots));
    const Tiles left_view{kViews, 0}, right_view{kViews, left.count()};
    const auto make_views = [&](View of_left, View of_right) {
      if (of_left == kOnes && stack > 1) {
        make_diagonal(frame, views);
      } else {
        make_view(of_left, a, left.count(), views, left_view.first);
      }
      make_view(of_right, b, right.count(), views, right_view.first);
      views.wait();
    };
    for (uint32_t product = 0; product < 4; ++product) {
      make_views(kProducts[product][0], kProducts[product][1]);
      for (uint32_t tile = 0; tile < tiles; ++tile) {
        const uint32_t slot = product / 2 * tiles + tile;
        compute();
        if (product % 2 == 1) tallies.load(slot, 0);
        multiply(left_view, right_view, tile);
        tallies.keep(0, slot);
      }
    }
    make_views(kValue, kValue);
    for (uint32_t tile = 0; tile < tiles; ++tile) {
      constexpr uint32_t sum = 0, special = 1, count = 2, x = 3;
      compute();
      tallies.load(tile, count);
      tallies.load(tiles + tile, special);
      copy(special, x);
      absolute(x);
      equal(x, count, x);
      op::multiply(special, x, special);
      multiply_scalar(special, kInfinity);
      where(count, special, count, special);
      // The sum so far may not be finite either.
      starts_at_zero ? fill(0, sum) : frame.load(first + tile, sum);
      add(special, sum, special);
      is_finite(special, x);
      multiply(left_view, right_view, tile);
      where(x, sum, special, sum);
      frame.keep(sum, first + tile);
    }
  }
};

}  // namespace anytile::op
