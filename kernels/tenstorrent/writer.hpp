// Empties an array's circular buffer.
#pragma once

#include "ckernel.h"
#include "stream.hpp"

namespace anytile {

class Output : Stream {
 public:
  explicit Output(const Stream& stream) : Stream(stream) {}

  __attribute__((noinline)) void write(const Window& window) const {
    cb_wait_front(cb, tiles);
    const Rows block{get_read_ptr(cb), pitch};
    for_each_piece(window, lines_up(window, kAlignment) ? block : stage(window, block.address),
                   [](uint64_t to, uint32_t from, uint32_t bytes) { noc_async_write(from, to, bytes); });
    // The pages are free once the data has left. Acknowledgements can wait until the end.
    noc_async_writes_flushed();
    cb_pop_front(cb, tiles);
  }

 private:
  static constexpr uint32_t kAlignment = NOC_DRAM_WRITE_ALIGNMENT_BYTES;

  // As the packer would, but for NaN.
  static uint16_t narrowed(uint32_t word) {
    const uint32_t magnitude = word & 0x7fffffff;
    return magnitude > 0x7f800000 ? 0x7fc0 : magnitude < 0x00800000 ? 0 : (word + 0x8000) >> 16;
  }

  Rows stage(const Window& window, uint32_t block) const {
    const Rows rows = staged(window, kWriteStaging, kAlignment);
    const uint32_t columns = window.columns;
    uint32_t end = rows.address;
    for (uint32_t row = 0; row < window.rows; ++row) {
      const uint32_t to = rows.address + row * rows.pitch * element_bytes;
      if (is_widened) {
        const volatile uint32_t* from = in_l1<uint32_t>(block) + row * pitch;
        for (uint32_t i = 0; i < columns; ++i) in_l1<uint16_t>(to)[i] = narrowed(from[i]);
      } else {
        memcpy(in_l1<uint16_t>(to), in_l1<uint16_t>(block + row * pitch * element_bytes),
               columns * element_bytes);
      }
      end = to + columns * element_bytes;
    }
    ckernel::load_blocking(
        in_l1<volatile uint32_t>((end - 1) & ~3u));  // the stores land before the NoC reads
    return rows;
  }
};

}  // namespace anytile
