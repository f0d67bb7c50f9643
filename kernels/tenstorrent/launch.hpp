// What the host and the three kernels of a core agree on. They are C++17, as Tenstorrent's compiler wants.
#pragma once

#include "scalars.hpp"

// Metalium inlines every operation, and a core has about 69 KiB for all its kernels. Here a use is one call.
#define ANYTILE_PRIMITIVE [[maybe_unused]] __attribute__((noinline)) static void

namespace anytile {

constexpr uint32_t kTileSide = 32;
constexpr uint32_t kTileElements = kTileSide * kTileSide;
constexpr uint32_t kFaceSide = kTileSide / 2;

// Of an element, in a block that is `across` tiles wide. A tile is four faces, each of which is row-major.
inline uint32_t place_in_tiles(uint32_t row, uint32_t column, uint32_t across) {
  const uint32_t tile = row / kTileSide * across + column / kTileSide;
  const uint32_t face = 4 * tile + row / kFaceSide % 2 * 2 + column / kFaceSide % 2;
  return (face * kFaceSide + row % kFaceSide) * kFaceSide + column % kFaceSide;
}

// The native kernels take so many at a time, which is half of a float32 Dst.
constexpr uint32_t kNativeTiles = 4;

// Stream i has circular buffer i. These come after the streams', and each is private to one kernel.
enum Buffer : uint32_t {
  kOperands = 26,
  kViews,
  kTallies,
  kFrame,
  kReadStaging,
  kWriteStaging,
};

// The arguments that all cores share. The arrays follow the grid, and the scalars follow them.
enum Common : uint32_t {
  kNotFinite,  // whether a matmul's streams hold an infinity or a NaN, and so are float32
  kWidened,    // whether the other bf16 arrays stream as float32: see stream.hpp
  kMayBeNan,   // whether any value may be
  kInTiles,    // a bit for each operand of a matmul whose pages in DRAM are whole tiles
  kFrameSlots,
  kOperandSlots,
  kTallySlots,
  kGrid,
};

inline uint32_t common(uint32_t position) { return get_common_arg_val<uint32_t>(position); }

template <typename T>
T argument(uint32_t position) {
  if constexpr (std::is_same_v<T, float>) return __builtin_bit_cast(float, common(position));
  return T(sizeof(T) == sizeof(Int64) ? Int64{common(position + 1)} << 32 | common(position)
                                      : common(position));
}

inline bool is_in_tiles(uint32_t stream) { return common(kInTiles) >> stream & 1; }

inline uint32_t program_count() { return get_arg_val<uint32_t>(0); }

// Steps through a core's share of the grid, last axis first. Its own arguments say where that starts. With
// `kIsPatch` the grid is only a part of the whole, and they go on to say where that lies on the last two
// axes.
template <uint32_t kRank, bool kIsPatch = false>
class ProgramId {
 public:
  ProgramId() {
    for (uint32_t axis = 0; axis < kRank; ++axis) {
      place_[axis] = get_arg_val<uint32_t>(1 + axis);
      grid_[axis] = common(kGrid + axis);
    }
  }

  Int64 operator[](uint32_t axis) const {
    const bool is_moved = kIsPatch && axis + 2 >= kRank;
    return place_[axis] + (is_moved ? get_arg_val<uint32_t>(axis + 3) : 0);
  }
  bool is_mine() const { return left_ > 0; }

  void advance() {
    --left_;
    for (uint32_t axis = kRank; axis-- > 0 && ++place_[axis] == grid_[axis];) place_[axis] = 0;
  }

 private:
  uint32_t left_ = program_count(), place_[kRank], grid_[kRank];
};

}  // namespace anytile
