// Between row-major blocks, as the reader and the writer move them, and tiles. Sizes are in tiles.
#pragma once

#include "api/compute/pack_untilize.h"
#include "api/compute/tilize.h"
#include "api/compute/transpose_dest.h"
#include "frame.hpp"

namespace anytile::op {

// Into pages of `to` that are reserved, with the packer set up for them.
ANYTILE_PRIMITIVE tilize(uint32_t from, uint32_t rows, uint32_t columns, uint32_t to, uint32_t first_page) {
  reconfig_data_format(from, from);
  tilize_init(from, columns, to);
  for (uint32_t row = 0; row < rows; ++row) {
    cb_wait_front(from, columns);
    tilize_block(from, columns, to, 0, first_page + row * columns);
    cb_pop_front(from, columns);
  }
  tilize_uninit(from, to);
}

// A type of 32 bits comes as tiles already. wolfpine 2.2, which checks these kernels' binaries, loses half of
// each tile when tilize_block keeps every bit.
ANYTILE_PRIMITIVE pop(uint32_t from, bool is_wide, uint32_t rows, uint32_t columns, const Frame& frame,
                      uint32_t slot) {
  frame.open();
  if (!is_wide) tilize(from, rows, columns, frame.cb, slot);
  for (uint32_t tile = 0; is_wide && tile < rows * columns; ++tile) {
    cb_wait_front(from, 1);
    compute();
    load(from, 0, 0);
    pack();
    frame.save(0, slot + tile);
    release();
    cb_pop_front(from, 1);
  }
  frame.close();
}

template <uint32_t kColumns>
ANYTILE_PRIMITIVE push(const Frame& frame, uint32_t slot, uint32_t rows, uint32_t to) {
  frame.wait();
  reconfig_data_format_srca(frame.cb);
  pack_untilize_init<1, kColumns>(frame.cb, to);
  for (; rows > 0; --rows) {
    cb_reserve_back(to, kColumns);
    for (uint32_t column = 0; column < kColumns; ++column) {
      compute();
      copy_tile(frame.cb, slot++, 0);
      pack();
      pack_untilize_dest<1, kColumns>(to, 1, column);
      release();
    }
    cb_push_back(to, kColumns);
  }
  pack_untilize_uninit(to);
}

ANYTILE_PRIMITIVE transpose(uint32_t x) {
  transpose_dest_init</*is_32bit=*/true>(kFrame);
  transpose_dest</*is_32bit=*/true>(x);
}

ANYTILE_PRIMITIVE transpose(const Frame& frame, uint32_t from, uint32_t rows, uint32_t columns, uint32_t to) {
  for (uint32_t tile = 0; tile < rows * columns; ++tile) {
    compute();
    frame.load(from + tile, 0);
    transpose(0);
    frame.keep(0, to + tile % columns * rows + tile / columns);
  }
}

}  // namespace anytile::op
