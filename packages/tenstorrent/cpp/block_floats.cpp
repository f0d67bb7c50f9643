#include "block_floats.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace anytile::tensix {
namespace {

constexpr uint32_t biased_exponent(uint32_t word) { return word >> 23 & 0xff; }

constexpr uint32_t before_sharing(uint32_t word, BlockRounding rounding) {
  if (biased_exponent(word) == 0) return 0;
  if (rounding == BlockRounding::host) return word;
  if (rounding == BlockRounding::precise_packer) return word & 0xffff0000;
  return (word & 0x80000000) | std::min((word & 0x7fffffff) + 0x10000, 0x7f800000u) >> 17 << 17;
}

constexpr uint32_t magnitude_under(uint32_t shared, uint32_t word, uint32_t bits, BlockRounding rounding) {
  if (word == 0) return 0;
  const uint32_t aligned = ((word & 0x7fffff) | 0x800000) >> std::min(shared - biased_exponent(word), 31u);
  if (rounding != BlockRounding::host) return std::min((aligned + 0x10000) >> 17, 127u) >> (7 - bits);
  const uint32_t dropped = 24 - bits;
  const uint32_t nearest = (aligned + (1 << (dropped - 1)) - 1 + (aligned >> dropped & 1)) >> dropped;
  return std::min(nearest, (1u << bits) - 1);
}

}  // namespace

void encode_block_floats(const uint32_t* words, uint32_t count, DataFormat format, BlockRounding rounding,
                         std::byte* tile) {
  const uint32_t width = element_bits(format);
  std::byte* elements = tile + exponent_bytes(count);
  std::memset(tile, 0, exponent_bytes(count) + count * width / 8);
  for (uint32_t first = 0; first < count; first += face_side) {
    uint32_t row[face_side], shared = 0;
    for (uint32_t i = 0; i < face_side; ++i) {
      row[i] = before_sharing(words[first + i], rounding);
      shared = std::max(shared, biased_exponent(row[i]));
    }
    tile[first / face_side] = std::byte(shared);
    for (uint32_t i = 0; i < face_side; ++i) {
      const uint32_t magnitude = magnitude_under(shared, row[i], width - 1, rounding);
      const uint32_t code = magnitude ? row[i] >> 31 << (width - 1) | magnitude : 0,
                     bit = (first + i) * width;
      elements[bit / 8] |= std::byte(code << bit % 8);
    }
  }
}

void decode_block_floats(const std::byte* tile, uint32_t count, DataFormat format, uint32_t* words) {
  const uint32_t width = element_bits(format);
  const std::byte* elements = tile + exponent_bytes(count);
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t code = uint32_t(elements[i * width / 8]) >> i * width % 8 << (8 - width) & 0xff;
    const uint32_t sign = code >> 7 << 31, magnitude = code & 0x7f;
    const uint32_t whole = std::bit_cast<uint32_t>(float(magnitude));
    const int exponent = int(biased_exponent(whole)) + int(tile[i / face_side]) - 127 - 6;
    // The unpacker reads minus zero as minus infinity.
    words[i] = magnitude == 0 ? (sign ? 0xff800000 : 0)
               : exponent > 0 ? sign | exponent << 23 | (whole & 0x7fffff)
                              : 0;
  }
}

}  // namespace anytile::tensix
