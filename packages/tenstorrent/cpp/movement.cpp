// What moves a tile without computing: into a register and out of it, and about inside it.
#include <algorithm>
#include <cstring>

#include "arithmetic.hpp"

namespace anytile::tensix {
namespace {

void interleave_halves(const uint32_t* __restrict from, uint32_t* __restrict to) {
  for (std::size_t i = 0; i < face_elements / 2; ++i) {
    to[2 * i] = from[i];
    to[2 * i + 1] = from[face_elements / 2 + i];
  }
}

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

ANYTILE_VECTORISED uint16_t largest_magnitude(const uint16_t* values, std::size_t count) {
  std::int16_t largest = 0;
  for (std::size_t i = 0; i < count; ++i) largest = std::max<std::int16_t>(largest, values[i] & 0x7fff);
  return largest;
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
  if (swap_faces)
    std::swap_ranges(words + face_elements, words + 2 * face_elements, words + 2 * face_elements);
  for (uint32_t* face = words; within_faces && face < words + tile_elements; face += face_elements) {
    // Interleaving the halves rotates each index by a bit, and a row is four bits.
    uint32_t other[face_elements];
    for (int turn = 0; turn < 2; ++turn) {
      interleave_halves(face, other);
      interleave_halves(other, face);
    }
  }
}

}  // namespace anytile::tensix
