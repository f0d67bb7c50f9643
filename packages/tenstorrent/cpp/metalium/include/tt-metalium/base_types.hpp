// Metalium's small types, and the standard headers that hosts count on its own to include.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <set>
#include <source_location>
#include <span>
#include <stdexcept>
#include <tt_stl/assert.hpp>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "anytile/tensix/names.hpp"

namespace ttsl {

template <typename T>
using Span = std::span<T>;

auto make_const_span(const auto& items) { return std::span(std::as_const(items)); }

}  // namespace ttsl

namespace tt {

namespace stl = ttsl;

using ChipId = int;
enum class ARCH { WORMHOLE_B0 = 2, BLACKHOLE = 3, Invalid = 0xff };

constexpr uint32_t tile_size(DataFormat format) { return anytile::tensix::tile_bytes(format); }
constexpr uint32_t datum_size(DataFormat format) {
  if (anytile::tensix::is_block_float(format))
    throw std::invalid_argument("a block float has no size of its own; use tile_size");
  return anytile::tensix::element_bits(format) / 8;
}

constexpr auto div_up(auto amount, auto unit) { return (amount + unit - 1) / unit; }
constexpr auto round_up(auto amount, auto unit) { return div_up(amount, unit) * unit; }
constexpr auto round_down(auto amount, auto unit) { return amount / unit * unit; }
constexpr auto align(std::integral auto address, std::integral auto alignment) {
  return round_up(address, alignment);
}

}  // namespace tt

namespace tt::tt_metal {

using DeviceAddr = uint64_t;

enum class MathFidelity : uint8_t { LoFi = 0, HiFi2 = 2, HiFi3 = 3, HiFi4 = 4, Invalid = 0xff };
enum class UnpackToDestMode : uint8_t { UnpackToDestFp32, Default };
enum class BufferType { DRAM, L1, SYSTEM_MEMORY, L1_SMALL, TRACE };
enum class TensorMemoryLayout {
  INTERLEAVED = 0,
  HEIGHT_SHARDED = 2,
  WIDTH_SHARDED,
  BLOCK_SHARDED,
  ND_SHARDED
};
enum class ShardOrientation { ROW_MAJOR, COL_MAJOR };

std::ostream& operator<<(std::ostream&, MathFidelity);
std::ostream& operator<<(std::ostream&, TensorMemoryLayout);

struct Tile {
  Tile(std::array<uint32_t, 2> size = {32, 32}) : shape{size[0], size[1]} {}

  uint32_t get_height() const { return shape.rows; }
  uint32_t get_width() const { return shape.columns; }
  uint32_t get_num_faces() const { return shape.faces(); }
  uint32_t get_tile_hw() const { return shape.elements(); }
  std::array<uint32_t, 2> get_tile_shape() const { return {shape.rows, shape.columns}; }
  std::array<uint32_t, 2> get_face_shape() const { return {shape.face_rows(), anytile::tensix::face_side}; }
  uint32_t get_tile_size(DataFormat format) const { return anytile::tensix::tile_bytes(format, shape); }
  bool operator==(const Tile&) const = default;

  anytile::tensix::TileShape shape;
};

namespace detail {
constexpr uint32_t TileSize(DataFormat format) { return tile_size(format); }
}  // namespace detail

}  // namespace tt::tt_metal

// Older releases had these outside the namespace.
using tt::tt_metal::MathFidelity;
using tt::tt_metal::UnpackToDestMode;
