// Empties a stream's circular buffer.
#pragma once

#include "ckernel.h"
#include "stream.hpp"

namespace anytile {

class Output : public Stream {
 public:
  explicit Output(const Stream& stream) : Stream(stream) {}

  void start() const { cb_wait_front(cb, tiles); }
  void finish() const { cb_pop_front(cb, tiles); }

  __attribute__((noinline)) void write(const Window& window) const {
    if (window.is_empty()) return;
    if (lines_up(window, kAlignment)) return send(window, {place(window.first_row, 0), pitch});
    for_each_forward(window, kScatterBytes / (2 * kAlignment), [&](const Window& piece, uint32_t column) {
      const Window sent = piece.has_runs() ? piece : piece.upright();
      send(sent, stage(sent, {place(piece.first_row, column), piece.has_runs() ? pitch : 1}));
    });
  }

 private:
  static constexpr uint32_t kAlignment = NOC_DRAM_WRITE_ALIGNMENT_BYTES;

  // To nearest even. Like the packer, it flushes what is subnormal.
  static uint16_t narrowed(uint32_t word) {
    const uint32_t magnitude = word & 0x7fffffff;
    if (magnitude > 0x7f800000) return 0x7fc0;
    return magnitude < 0x00800000 ? 0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }

  uint32_t place(uint32_t row, uint32_t column) const {
    return get_read_ptr(cb) + (row * pitch + column) * (is_widened ? sizeof(float) : element_bytes);
  }

  // L1 is free once the data has left. Acknowledgements can wait until the end.
  __attribute__((noinline)) void send(const Window& window, Rows rows) const {
    for_each_piece(window, rows,
                   [](uint64_t to, uint32_t from, uint32_t bytes) { noc_async_write(from, to, bytes); });
    noc_async_writes_flushed();
  }

  __attribute__((noinline, cold)) Rows stage(const Window& window, Rows block) const {
    const Rows rows = staged(window, kWriteStaging, kAlignment);
    const uint32_t columns = window.columns, size = element_bytes;
    const bool narrows = is_widened;
    uint32_t end = rows.address;
    for (uint32_t row = 0, count = window.rows; row < count; ++row) {
      const uint32_t to = rows.address + row * rows.pitch * size;
      if (narrows) {
        const volatile uint32_t* from = in_l1<uint32_t>(block.address) + row * block.pitch;
        for (uint32_t i = 0; i < columns; ++i) in_l1<uint16_t>(to)[i] = narrowed(from[i]);
      } else {
        memcpy(in_l1<uint16_t>(to), in_l1<uint16_t>(block.address + row * block.pitch * size),
               columns * size);
      }
      end = to + columns * size;
    }
    // The stores land before the NoC reads.
    ckernel::load_blocking(in_l1<volatile uint32_t>((end - 1) & ~3u));
    return rows;
  }
};

}  // namespace anytile
