// Data formats and tile shapes, which hosts, kernels and the simulator share.
#pragma once

#include <cstdint>

namespace anytile::tensix {

using std::uint32_t;
using std::uint8_t;

enum class DataFormat : uint8_t {
  Float32 = 0,
  Float16 = 1,
  Bfp8 = 2,
  Bfp4 = 3,
  Tf32 = 4,
  Float16_b = 5,
  Bfp8_b = 6,
  Bfp4_b = 7,
  Int32 = 8,
  UInt16 = 9,
  Lf8 = 10,
  Bfp2 = 11,
  Int16 = 13,
  Int8 = 14,
  Bfp2_b = 15,
  UInt32 = 24,
  Fp8_e4m3 = 26,
  UInt8 = 30,
  RawUInt8 = 0xf0,
  RawUInt16 = 0xf1,
  RawUInt32 = 0xf2,
  Invalid = 0xff,
};

inline constexpr uint32_t tile_side = 32, tile_elements = 1024, face_side = 16, face_elements = 256;

// A tile is stored face by face. One of fewer than 16 rows has faces that are as short.
struct TileShape {
  uint32_t rows = tile_side, columns = tile_side;

  constexpr uint32_t elements() const { return rows * columns; }
  constexpr uint32_t face_rows() const { return rows < face_side ? rows : face_side; }
  constexpr uint32_t faces() const { return elements() / (face_rows() * face_side); }
  constexpr uint32_t index(uint32_t row, uint32_t column) const {
    const uint32_t face = row / face_side * (columns / face_side) + column / face_side;
    return (face * face_rows() + row % face_side) * face_side + column % face_side;
  }
  bool operator==(const TileShape&) const = default;
};

constexpr uint32_t element_bits(DataFormat format) {
  using F = DataFormat;
  if (format == F::Float32 || format == F::Tf32 || format == F::Int32 || format == F::UInt32 ||
      format == F::RawUInt32)
    return 32;
  if (format == F::Float16_b || format == F::Float16 || format == F::UInt16 || format == F::Int16 ||
      format == F::RawUInt16)
    return 16;
  if (format == F::Bfp4_b || format == F::Bfp4) return 4;
  return format == F::Bfp2_b || format == F::Bfp2 ? 2 : format == F::Invalid ? 0 : 8;
}

// In these, each row of a face shares an exponent, and a tile's exponents come before its elements.
constexpr bool is_block_float(DataFormat format) {
  return format == DataFormat::Bfp8_b || format == DataFormat::Bfp8 || (element_bits(format) & 7) != 0;
}
constexpr uint32_t exponent_bytes(uint32_t elements) { return (elements / face_side + 15) / 16 * 16; }

constexpr uint32_t tile_bytes(DataFormat format, TileShape shape = {}) {
  return shape.elements() * element_bits(format) / 8 +
         (is_block_float(format) ? exponent_bytes(shape.elements()) : 0);
}

}  // namespace anytile::tensix
