// Moves elements as no unit of the chip can: one at a time, by the core that drives the unpacker.
#pragma once

#include "ckernel.h"
#include "frame.hpp"

namespace anytile::op {

// A block in the frame.
struct Matrix {
  uint32_t slot, columns;

  // Of an element, counted row by row, among the frame's words.
  uint32_t place(uint32_t element) const {
    const uint32_t across = (columns + kTileSide - 1) / kTileSide;
    return slot * kTileElements + place_in_tiles(element / columns, element % columns, across);
  }
};

// `source` gives the element of `from` for each of the `count` of `to`.
template <typename Source>
void gather(const Frame& frame, [[maybe_unused]] Matrix from, [[maybe_unused]] Matrix to,
            [[maybe_unused]] uint32_t count, [[maybe_unused]] Source source) {
  // Once the frame has been round, neither the unpacker nor the packer is still at work on it.
  frame.open();
  frame.close();
  frame.wait();
  [[maybe_unused]] auto* words = reinterpret_cast<volatile uint32_t*>(get_tile_address(frame.cb, 0));
  UNPACK({
    invalidate_l1_cache();
    for (uint32_t element = 0; element < count; ++element) {
      words[to.place(element)] = words[from.place(source(element))];
    }
    ckernel::load_blocking(words + to.place(count - 1));  // the stores land before the unpacker reads
  })
}

}  // namespace anytile::op
