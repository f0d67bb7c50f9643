// Between a tile as a circular buffer stores it, in any format and shape, and a whole one in a register.
#pragma once

#include "arithmetic.hpp"

namespace anytile::tensix {

struct TileLayout {
  DataFormat format;
  TileShape shape;

  uint32_t bytes() const { return tile_bytes(format, shape); }
  bool is_plain() const { return shape == TileShape{} && !is_block_float(format); }
};

// A small tile lies in the register's upper left corner.
void unpack_unusual(const std::byte* from, TileLayout, uint32_t kept, Tile& to);
void pack_unusual(const Tile& from, TileLayout, bool precise, std::byte* to);
void fill_outside(TileShape, uint32_t word, Tile&);

inline void unpack_tile(const std::byte* from, TileLayout layout, uint32_t kept, Tile& to) {
  layout.is_plain() ? unpack(from, layout.format, kept, to) : unpack_unusual(from, layout, kept, to);
}
inline void pack_tile(const Tile& from, TileLayout layout, bool precise, std::byte* to) {
  layout.is_plain() ? pack(from, layout.format, to) : pack_unusual(from, layout, precise, to);
}

}  // namespace anytile::tensix
