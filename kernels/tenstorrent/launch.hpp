// What the host and the three kernels of a core agree on.
//
// The results are a matrix of tiles, cut into blocks. A core works through a run of blocks. The kernels are
// C++17, as Tenstorrent's compiler wants, and take every size at run time.
#pragma once

#include <cstdint>

namespace anytile {

constexpr uint32_t kTileSide = 32;
constexpr uint32_t kTileElements = kTileSide * kTileSide;

// Circular buffers. Input array i has index i, and result i has index kFirstResult + i.
constexpr uint32_t kMaxInputs = 8;
constexpr uint32_t kBiasPages = 8;     // private to the reader: the page of each bias that it last fetched
constexpr uint32_t kFrame = 9;         // private to the compute kernel: values that wait outside Dst
constexpr uint32_t kProducts = 10;     // private to the compute kernel: a block of a matmul, in float32
constexpr uint32_t kMasks = 11;        // a tile for each Mask
constexpr uint32_t kTallies = 12;      // private to the compute kernel: the three products of matmul.hpp
constexpr uint32_t kWideResults = 13;  // see `packed`
constexpr uint32_t kFirstResult = 16;
constexpr uint32_t kMaxResults = 8;
constexpr uint32_t kFirstWidened = 24;  // see `streamed`

// Bf16 tiles with ones in some columns. The data columns are those of a row's last tile that are not padding.
enum Mask : uint32_t { kDataColumns, kLastColumn, kMaskCount };

// The arguments that all cores share. A set of inputs or results has a bit for each.
enum Common : uint32_t {
  kColumns,   // in elements
  kTileRows,  // of one matrix of a batch
  kTileColumns,
  kInnerTiles,
  kBlockRows,
  kBlockColumns,
  kFullInputs,
  kBiasInputs,
  kFullResults,
  kRowResults,
  kPasses,                           // how many times a row is read
  kPassInputs,                       // where a list begins of the set of inputs of each pass
  kNotFinite,                        // whether a matmul's operands hold an infinity or a NaN
  kHasNan,                           // whether any other bf16 input holds a NaN
  kResults,                          // an address for each
  kInputs = kResults + kMaxResults,  // an address for each array, and then each scalar's bits
};

inline uint32_t common(uint32_t index) { return get_common_arg_val<uint32_t>(index); }

// The circular buffer in which an input reaches the compute kernel. Bf16 goes to a float32 Dst through the
// FPU, which turns NaN into infinity. So if there is a NaN, the reader widens each tile, to be unpacked
// straight to Dst.
inline uint32_t streamed(uint32_t input) { return common(kHasNan) ? kFirstWidened + input : input; }

// The circular buffer in which a result leaves the compute kernel. The packer, too, turns a bf16 NaN into
// infinity. So the results of such inputs are packed as float32, and the writer narrows them.
inline uint32_t packed(uint32_t result) {
  return common(kHasNan) | common(kNotFinite) ? kWideResults : kFirstResult + result;
}

inline uint32_t first_block() { return get_arg_val<uint32_t>(0); }
inline uint32_t block_count() { return get_arg_val<uint32_t>(1); }

template <typename Visit>
inline void for_each_member(uint32_t set, Visit visit) {
  for (uint32_t index = 0; set != 0; ++index, set >>= 1) {
    if (set & 1) visit(index);
  }
}

struct Blocks {
  const uint32_t rows = common(kBlockRows);
  const uint32_t columns = common(kBlockColumns);
  const uint32_t tile_columns = common(kTileColumns);
  const uint32_t across = tile_columns / columns;

  uint32_t top(uint32_t block) const { return block / across * rows; }
  uint32_t left(uint32_t block) const { return block % across * columns; }

  // Calls visit(page, tile column) for a block's tiles, row by row.
  template <typename Visit>
  void for_each_tile(uint32_t block, Visit visit) const {
    const uint32_t first_row = top(block), first_column = left(block);
    for (uint32_t row = first_row; row < first_row + rows; ++row) {
      for (uint32_t column = first_column; column < first_column + columns; ++column) {
        visit(row * tile_columns + column, column);
      }
    }
  }
};

}  // namespace anytile
