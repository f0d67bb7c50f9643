#include "tiles.hpp"

#include <algorithm>

#include "block_floats.hpp"

namespace anytile::tensix {
namespace {

// Visits each row of each face, with its place as it is stored and in a whole tile.
void for_each_face_row(TileShape shape, auto visit) {
  for (uint32_t row = 0; row < shape.rows; ++row) {
    for (uint32_t column = 0; column < shape.columns; column += face_side)
      visit(shape.index(row, column), Tile::index(row, column));
  }
}

}  // namespace

void unpack_unusual(const std::byte* from, TileLayout layout, uint32_t kept, Tile& to) {
  Tile stored;
  if (is_block_float(layout.format)) {
    decode_block_floats(from, layout.shape.elements(), layout.format, stored.words);
  } else {
    std::byte whole[sizeof(Tile::words)] = {};
    std::copy_n(from, layout.bytes(), whole);
    unpack(whole, layout.format, kept, stored);
  }
  to = {};
  for_each_face_row(layout.shape, [&](uint32_t packed, uint32_t spread) {
    std::copy_n(stored.words + packed, face_side, to.words + spread);
  });
}

void pack_unusual(const Tile& from, TileLayout layout, bool precise, std::byte* to) {
  Tile stored = {};
  for_each_face_row(layout.shape, [&](uint32_t packed, uint32_t spread) {
    std::copy_n(from.words + spread, face_side, stored.words + packed);
  });
  if (is_block_float(layout.format)) {
    const auto rounding = precise ? BlockRounding::precise_packer : BlockRounding::packer;
    return encode_block_floats(stored.words, layout.shape.elements(), layout.format, rounding, to);
  }
  std::byte whole[sizeof(Tile::words)];
  pack(stored, layout.format, whole);
  std::copy_n(whole, layout.bytes(), to);
}

void fill_outside(TileShape shape, uint32_t word, Tile& tile) {
  if (shape == TileShape{}) return;
  for (uint32_t row = 0; row < tile_side; ++row) {
    for (uint32_t column = row < shape.rows ? shape.columns : 0; column < tile_side; ++column)
      tile.at(row, column) = word;
  }
}

}  // namespace anytile::tensix
