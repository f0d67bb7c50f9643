// Reads 32 rows at a time, once for each pass over them. No row is kept in L1, so a row may have any length.
#include "dataflow.hpp"

namespace anytile {

constexpr uint16_t kBfloat16One = 0x3f80;

inline void write_mask(Mask mask, uint32_t first_column, uint32_t end_column) {
  auto* tile = in_l1<uint16_t>(get_write_ptr(kMasks)) + mask * kTileElements;
  for (uint32_t column = 0; column < kTileSide; ++column) {
    fill_column<uint16_t>(tile, column, first_column <= column && column < end_column ? kBfloat16One : 0);
  }
}

}  // namespace anytile

void kernel_main() {
  using namespace anytile;
  Inputs inputs;
  const Blocks blocks;
  const uint32_t columns_in_last = inputs.columns - (blocks.tile_columns - 1) * kTileSide;

  cb_reserve_back(kMasks, kMaskCount);
  write_mask(kDataColumns, 0, columns_in_last);
  write_mask(kLastColumn, kTileSide - 1, kTileSide);
  cb_push_back(kMasks, kMaskCount);

  for (uint32_t block = first_block(); block < first_block() + block_count(); ++block) {
    for (uint32_t pass = 0; pass < common(kPasses); ++pass) {
      const uint32_t set = common(common(kPassInputs) + pass);
      blocks.for_each_tile(block, [&](uint32_t page, uint32_t tile_column) {
        inputs.start_tiled(set, page, tile_column);
        inputs.finish(set);
      });
    }
  }
}
