// What moves a tile without computing: into a register and out of it, and about inside it.
#include <algorithm>
#include <cstring>

#include "arithmetic.hpp"

namespace anytile::tensix {
namespace {

#if __has_builtin(__builtin_shufflevector)
#define ANYTILE_SHUFFLE __builtin_shufflevector
#else  // GCC 11
#define ANYTILE_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Words{__VA_ARGS__})
#endif

// A quarter of a face, in the host's registers.
struct Square {
  using Words [[gnu::vector_size(32), gnu::may_alias]] = uint32_t;
  static constexpr uint32_t side = 8;

  // Reads it transposed. No step but the last moves a word from one half of a register to the other.
  explicit Square(const uint32_t* corner) {
    Words pairs[side];
    for (uint32_t i = 0; i < side; ++i) rows[i] = *reinterpret_cast<const Words*>(corner + i * face_side);
    for (uint32_t i = 0; i < side; i += 2) {
      pairs[i] = ANYTILE_SHUFFLE(rows[i], rows[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
      pairs[i + 1] = ANYTILE_SHUFFLE(rows[i], rows[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
    }
    Words fours[side];
    for (uint32_t i = 0; i < side; i += 2) {
      const uint32_t from = i / 4 * 4 + i % 4 / 2;
      fours[i] = ANYTILE_SHUFFLE(pairs[from], pairs[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
      fours[i + 1] = ANYTILE_SHUFFLE(pairs[from], pairs[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
    }
    for (uint32_t i = 0; i < side / 2; ++i) {
      rows[i] = ANYTILE_SHUFFLE(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
      rows[i + 4] = ANYTILE_SHUFFLE(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
    }
  }

  void store(uint32_t* corner) const {
    for (uint32_t i = 0; i < side; ++i) *reinterpret_cast<Words*>(corner + i * face_side) = rows[i];
  }

  Words rows[side];
};

template <typename Stored>
Stored load(const std::byte* from, uint32_t index) {
  Stored value;
  std::memcpy(&value, from + index * sizeof value, sizeof value);
  return value;
}

template <typename Stored>
void store(std::byte* to, uint32_t index, Stored value) {
  std::memcpy(to + index * sizeof value, &value, sizeof value);
}

}  // namespace

ANYTILE_VECTORISED void unpack(const std::byte* __restrict from, DataFormat format, uint32_t kept, Tile& to) {
  const auto fill = [&](auto word) {
    for (uint32_t i = 0; i < tile_elements; ++i) to.words[i] = word(i);
  };
  switch (format) {
    case DataFormat::Float16_b:
      return fill([&](uint32_t i) { return uint32_t{load<uint16_t>(from, i)} << 16; });
    case DataFormat::Float32:
      return fill([&](uint32_t i) { return load<uint32_t>(from, i) & kept; });
    case DataFormat::UInt16:
      return fill([&](uint32_t i) { return load<uint16_t>(from, i); });
    case DataFormat::UInt8:
      return fill([&](uint32_t i) { return load<uint8_t>(from, i); });
    default:
      return fill([&](uint32_t i) { return load<uint32_t>(from, i); });
  }
}

ANYTILE_VECTORISED void pack(const Tile& from, DataFormat format, std::byte* __restrict to) {
  const auto fill = [&](auto narrow) {
    for (uint32_t i = 0; i < tile_elements; ++i) store(to, i, narrow(from.words[i]));
  };
  switch (format) {
    case DataFormat::Float16_b:
      return fill([](uint32_t word) {
        const uint32_t magnitude = std::min((word & ~sign_bit) + 0x8000, exponent_bits);
        return uint16_t((word & exponent_bits ? (word & sign_bit) | magnitude : 0) >> 16);
      });
    case DataFormat::UInt16:
      return fill([](uint32_t word) { return uint16_t(word); });
    case DataFormat::UInt8:
      return fill([](uint32_t word) { return uint8_t(word); });
    default:
      return fill([](uint32_t word) { return word; });
  }
}

ANYTILE_VECTORISED float largest_magnitude(const uint16_t* values, std::size_t count) {
  std::int16_t largest = 0;
  for (std::size_t i = 0; i < count; ++i) largest = std::max<std::int16_t>(largest, values[i] & 0x7fff);
  return as_float(largest << 16);
}

ANYTILE_VECTORISED float largest_magnitude(const uint32_t* values, std::size_t count) {
  uint32_t largest = 0;
  for (std::size_t i = 0; i < count; ++i) largest = std::max(largest, values[i] & ~sign_bit);
  return as_float(largest);
}

ANYTILE_VECTORISED bool are_tiles_of(const uint16_t* tiles, const uint16_t* matrix, std::size_t rows,
                                     std::size_t columns) {
  using FaceRow [[gnu::vector_size(face_side * sizeof(uint16_t)), gnu::aligned(2)]] = uint16_t;
  FaceRow differences = {};
  // The host's prefetcher cannot follow 32 short rows at once, so the next band is asked for in order.
  const uint16_t* ahead = matrix + tile_side * columns;
  for (std::size_t top = 0; top < rows; top += tile_side) {
    for (std::size_t left = 0; left < columns; left += tile_side, tiles += tile_elements) {
      for (uint32_t row = 0; row < tile_side; ++row, ahead += tile_side) {
        __builtin_prefetch(ahead);
        __builtin_prefetch(tiles + tile_elements + row * tile_side);
        for (uint32_t column : {0u, face_side}) {
          differences |= *reinterpret_cast<const FaceRow*>(tiles + Tile::index(row, column)) ^
                         *reinterpret_cast<const FaceRow*>(matrix + (top + row) * columns + left + column);
        }
      }
    }
  }
  for (uint32_t i = 0; i < face_side; ++i) {
    if (differences[i]) return false;
  }
  return true;
}

ANYTILE_VECTORISED void broadcast(Tile& tile, BroadcastType type, uint32_t source_row) {
  if (type == BroadcastType::NONE) return;
  tile.garbage = tile.garbage.whole();
  Row row;
  get_row(tile, type == BroadcastType::ROW ? source_row : 0, row);
  for (uint32_t index = 0; index < tile_side; ++index) {
    if (type != BroadcastType::ROW)
      std::fill_n(row, tile_side, tile.at(type == BroadcastType::COL ? index : 0, 0));
    set_row(tile, index, row);
  }
}

ANYTILE_VECTORISED void transpose(Tile& tile, bool swap_faces, bool within_faces) {
  uint32_t* words = tile.words;
  if (swap_faces || within_faces) tile.garbage = tile.garbage.whole();
  if (!within_faces) {
    if (swap_faces)
      std::swap_ranges(words + face_elements, words + 2 * face_elements, words + 2 * face_elements);
    return;
  }
  for (uint32_t row = 0; row < tile_side; row += Square::side) {
    for (uint32_t column = 0; column < tile_side; column += Square::side) {
      uint32_t* const here = &tile.at(row, column);
      uint32_t* const there = swap_faces ? &tile.at(column, row)
                                         : &tile.at(row - row % face_side + column % face_side,
                                                    column - column % face_side + row % face_side);
      if (there < here) continue;
      const Square turned(here);
      if (there != here) Square(there).store(here);
      turned.store(there);
    }
  }
}

}  // namespace anytile::tensix
