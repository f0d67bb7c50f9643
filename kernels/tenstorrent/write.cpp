// Writes a block's tiles, and after them one tile for each result that has a value a row.
#include "ckernel.h"
#include "dataflow.hpp"

namespace anytile {

// In place, and as the packer would but for NaN.
inline void narrow(uint32_t tile) {
  auto* words = in_l1<uint32_t>(tile);
  const auto narrowed = [&](uint32_t i) -> uint32_t {
    const uint32_t word = words[i], magnitude = word & 0x7fffffff;
    return magnitude > 0x7f800000 ? 0x7fc0 : magnitude < 0x00800000 ? 0 : (word + 0x8000) >> 16;
  };
  for (uint32_t i = 0; i < kTileElements / 2; ++i) words[i] = narrowed(2 * i) | narrowed(2 * i + 1) << 16;
  ckernel::load_blocking(&words[kTileElements / 2 - 1]);  // the stores land before the NoC reads them
}

inline void write_tiles(uint32_t results, bool wide, uint32_t page) {
  for_each_member(results, [&](uint32_t result) {
    const uint32_t cb = wide ? kWideResults : kFirstResult + result;
    cb_wait_front(cb, 1);
    if (wide) narrow(get_read_ptr(cb));
    noc_async_write_page(page, dram_array(common(kResults + result)), get_read_ptr(cb));
    // The page is free once the data has left. Acknowledgements can wait until the end.
    noc_async_writes_flushed();
    cb_pop_front(cb, 1);
  });
}

}  // namespace anytile

void kernel_main() {
  using namespace anytile;
  const Blocks blocks;
  const uint32_t full = common(kFullResults);
  const uint32_t per_row = common(kRowResults);
  const bool wide = packed(0) == kWideResults;
  const uint32_t end = first_block() + block_count();

  for (uint32_t block = first_block(); block < end; ++block) {
    blocks.for_each_tile(block, [&](uint32_t page, uint32_t) { write_tiles(full, wide, page); });
    write_tiles(per_row, wide, block);
  }
  noc_async_write_barrier();
}
