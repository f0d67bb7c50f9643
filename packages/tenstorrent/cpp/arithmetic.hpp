// The arithmetic of a Tensix core, on whole tiles. It knows nothing of buffers, protocols or time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstring>

#include "anytile/checks.hpp"
#include "anytile/tensix/calls.hpp"

// Plain loops, compiled for each width of vector and chosen when the module loads.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define ANYTILE_VECTORISED \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), flatten))
#else
#define ANYTILE_VECTORISED __attribute__((flatten))
#endif

namespace anytile::tensix {

using std::int32_t;

inline constexpr uint32_t sign_bit = 0x80000000, exponent_bits = 0x7f800000, bf16_bits = 0xffff0000;

// Which of a tile's values come from memory that nothing had written, and from where. See shadows.hpp.
struct Garbage {
  static constexpr uint32_t face_rows = tile_elements / face_side;

  sim::Taint taint = 0;
  uint64_t rows = 0;  // a bit for each row of each face

  static Garbage all(sim::Taint taint) { return {taint, ~uint64_t{0}}; }
  // What is known to be left of it after an operation that moves or mixes values.
  Garbage whole() const { return ~rows ? Garbage{} : *this; }
  Garbage operator|(Garbage other) const { return {taint ? taint : other.taint, rows | other.rows}; }
};

// Four faces of 32-bit words. A float of any width is held as the float32 of the same value.
struct alignas(64) Tile {
  uint32_t words[tile_elements];
  Garbage garbage{};

  static constexpr uint32_t index(uint32_t row, uint32_t column) {
    return face_elements * (row / face_side * 2 + column / face_side) + row % face_side * face_side +
           column % face_side;
  }
  uint32_t& at(uint32_t row, uint32_t column) { return words[index(row, column)]; }
  uint32_t at(uint32_t row, uint32_t column) const { return words[index(row, column)]; }
};

using Row = uint32_t[tile_side];

inline void get_row(const Tile& tile, uint32_t row, Row& out) {
  for (uint32_t column : {0u, face_side}) {
    std::memcpy(out + column, tile.words + Tile::index(row, column), sizeof out / 2);
  }
}

inline void set_row(Tile& tile, uint32_t row, const Row& in) {
  for (uint32_t column : {0u, face_side}) std::memcpy(&tile.at(row, column), in + column, sizeof in / 2);
}

// A copy of a constant size needs no call.
inline void copy_face_row(std::byte* to, const std::byte* from, uint32_t element_bytes) {
  if (element_bytes == 2) return void(std::memcpy(to, from, 2 * face_side));
  if (element_bytes == 4) return void(std::memcpy(to, from, 4 * face_side));
  std::memcpy(to, from, face_side);
}

struct Precision {
  bool fp32_dst = false;
  int phases = 4;  // of a multiplication: 1 is LoFi and 4 is HiFi4
};

constexpr bool is_float(DataFormat format) {
  return format == DataFormat::Float16_b || format == DataFormat::Float32 || is_block_float(format);
}

constexpr float as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
constexpr uint32_t as_bits(float value) { return std::bit_cast<uint32_t>(value); }

// Makes an integer that sorts as the hardware sorts floats, by sign and magnitude: NaNs are at the ends.
// It is its own inverse.
constexpr int32_t rank(uint32_t bits) { return bits ^ (static_cast<uint32_t>(int32_t(bits) >> 31) >> 1); }

// `kept` masks the bits of a float32 that survive.
void unpack(const std::byte* from, DataFormat, uint32_t kept, Tile& to);
void pack(const Tile& from, DataFormat, std::byte* to);

// Among the bits of bf16 or float32 values. It is NaN if any is.
float largest_magnitude(const uint16_t* values, std::size_t count);
float largest_magnitude(const uint32_t* values, std::size_t count);

// Whether `tiles` has the bits of a row-major matrix, whose sides are whole tiles.
bool are_tiles_of(const uint16_t* tiles, const uint16_t* matrix, std::size_t rows, std::size_t columns);

void broadcast(Tile&, BroadcastType, uint32_t row);
void transpose(Tile&, bool swap_faces, bool within_faces);

// What adding zero on the matrix unit does to a tile.
void flush_and_saturate(Tile&);

// The matrix unit. All but `add` accumulate into `dst`.
void add(const Tile& a, const Tile& b, bool subtract, bool accumulate, Precision, Tile& dst);
void multiply(const Tile& a, const Tile& b, Precision, Tile& dst);
void multiply_matrices(const Tile& left, const Tile& right, Precision, Tile& dst);
void reduce_sum(const Tile& source, const Tile& scaler, ReduceDim, DataFormat, Precision, Tile& dst);
void reduce_max(const Tile& source, const Tile& scaler, ReduceDim, bool first, Tile& dst);

// The vector unit. `out` may be any of the operands, of which an operation ignores those that it lacks.
void apply_sfpu(const SfpuCall&, bool fp32_dst, const Tile& a, const Tile& b, const Tile& c, Tile& out);
void reduce_on_sfpu(PoolType, ReduceDim, DataFormat, bool fp32_dst, Tile* tiles, uint32_t count);
// Running sums down the columns, which start from `totals` and leave their last there.
void sum_down(bool fp32_dst, float (&totals)[tile_side], Tile&);

}  // namespace anytile::tensix
