// Between row-major matrices and tiles, and between floats and block floats.
#pragma once

#include <tt-metalium/bfloat16.hpp>

namespace anytile::metalium {

template <bool to_tiles, typename T>
std::vector<T> reorder(const std::vector<T>& from, uint32_t rows, uint32_t columns) {
  using tensix::tile_side;
  TT_FATAL(rows && columns && rows % tile_side == 0 && columns % tile_side == 0 &&
               from.size() % (std::size_t{rows} * columns) == 0,
           "{} elements are not matrices of {} x {} in whole tiles; pad them", from.size(), rows, columns);
  std::vector<T> to(from.size());
  for (std::size_t at = 0; at < from.size(); ++at) {
    const std::size_t row = at / columns, column = at % columns;
    const std::size_t tiled = (row / tile_side * columns + column / tile_side * tile_side) * tile_side +
                              tensix::TileShape{}.index(row % tile_side, column % tile_side);
    to[to_tiles ? tiled : at] = from[to_tiles ? at : tiled];
  }
  return to;
}

using OptionalTile = std::optional<tt::tt_metal::Tile>;

// `row_major` is the order within each tile.
std::vector<uint32_t> pack_block_floats(tt::DataFormat, std::vector<float>, bool row_major,
                                        bool short_exponent, const OptionalTile&);
std::vector<float> unpack_block_floats(tt::DataFormat, std::span<const uint32_t>, bool row_major,
                                       bool short_exponent, const OptionalTile&);

}  // namespace anytile::metalium

template <typename T>
std::vector<T> tilize_nfaces(const std::vector<T>& matrices, uint32_t rows, uint32_t columns) {
  return anytile::metalium::reorder<true>(matrices, rows, columns);
}
template <typename T>
std::vector<T> untilize_nfaces(const std::vector<T>& tiles, uint32_t rows, uint32_t columns) {
  return anytile::metalium::reorder<false>(tiles, rows, columns);
}

#define ANYTILE_BLOCK_FLOATS(name, format)                                                                   \
  template <typename T>                                                                                      \
  std::vector<uint32_t> pack_as_##name##_tiles(std::span<const T> values, bool row_major, bool is_exp_a,     \
                                               const anytile::metalium::OptionalTile& tile = {}) {           \
    return anytile::metalium::pack_block_floats(format, {values.begin(), values.end()}, row_major, is_exp_a, \
                                                tile);                                                       \
  }                                                                                                          \
  inline std::vector<float> unpack_##name##_tiles_into_float_vec(                                            \
      std::span<const uint32_t> tiles, bool row_major, bool is_exp_a,                                        \
      const anytile::metalium::OptionalTile& tile = {}) {                                                    \
    return anytile::metalium::unpack_block_floats(format, tiles, row_major, is_exp_a, tile);                 \
  }
ANYTILE_BLOCK_FLOATS(bfp8, tt::DataFormat::Bfp8_b)
ANYTILE_BLOCK_FLOATS(bfp4, tt::DataFormat::Bfp4_b)
#undef ANYTILE_BLOCK_FLOATS
