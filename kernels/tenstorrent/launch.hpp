// What the host and the three kernels of a core agree on. They are C++17, as Tenstorrent's compiler wants.
#pragma once

#include <cstdint>

// Metalium inlines every operation, and a core has about 69 KiB for all its kernels. Here a use is one call.
#define ANYTILE_PRIMITIVE [[maybe_unused]] __attribute__((noinline)) static void

namespace anytile {

using Int64 = int64_t;

constexpr uint32_t kTileSide = 32;
constexpr uint32_t kTileElements = kTileSide * kTileSide;

// The native kernels take so many at a time, which is half of a float32 Dst.
constexpr uint32_t kNativeTiles = 4;

// Array i has circular buffer i. These come after the arrays', and each is private to one kernel.
enum Buffer : uint32_t {
  kLeftTiles = 26,
  kRightTiles,
  kTallies,
  kFrame,
  kReadStaging,
  kWriteStaging,
};

// The arguments that all cores share. The arrays follow the grid, and the scalars follow them.
enum Common : uint32_t {
  kNotFinite,  // whether a matmul's operands hold an infinity or a NaN
  kWidened,    // whether the other bf16 arrays stream as float32: see stream.hpp
  kInTiles,    // a bit for each operand of a matmul whose pages in DRAM are whole tiles
  kFrameSlots,
  kGrid,
};

inline uint32_t common(uint32_t position) { return get_common_arg_val<uint32_t>(position); }
inline Int64 common_index(uint32_t position) { return Int64{common(position + 1)} << 32 | common(position); }
inline Int64 minimum(Int64 a, Int64 b) { return a < b ? a : b; }

inline bool is_in_tiles(uint32_t array) { return common(kInTiles) >> array & 1; }

inline uint32_t program_count() { return get_arg_val<uint32_t>(0); }

// Steps through a core's share of the grid, last axis first. Its own arguments say where that starts.
template <uint32_t kRank>
class ProgramId {
 public:
  ProgramId() {
    for (uint32_t axis = 0; axis < kRank; ++axis) {
      place_[axis] = get_arg_val<uint32_t>(1 + axis);
      grid_[axis] = common(kGrid + axis);
    }
  }

  Int64 operator[](uint32_t axis) const { return place_[axis]; }
  bool is_mine() const { return left_ > 0; }

  void advance() {
    --left_;
    for (uint32_t axis = kRank; axis-- > 0 && ++place_[axis] == grid_[axis];) place_[axis] = 0;
  }

 private:
  uint32_t left_ = program_count(), place_[kRank], grid_[kRank];
};

// What the reader makes of the elements of a matmul's operands, for the products that matmul.hpp describes.
enum View { kValue, kOnes, kIsNotFinite, kSign, kSignOfInfinity };
constexpr uint32_t kProducts = 5;
constexpr View kLeftViews[kProducts] = {kIsNotFinite, kOnes, kSignOfInfinity, kSign, kValue};
constexpr View kRightViews[kProducts] = {kOnes, kIsNotFinite, kSign, kSignOfInfinity, kValue};

}  // namespace anytile
