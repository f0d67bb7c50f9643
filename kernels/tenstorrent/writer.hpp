// Empties a stream's circular buffer.
#pragma once

#include "ckernel.h"
#include "stream.hpp"

namespace anytile {

// Only a kernel's one output can hold columns back in the staging buffer. Others are spared the code.
template <bool kHoldsColumns>
class Output : public Stream {
 public:
  explicit Output(const Stream& stream) : Stream(stream) {}

  void start() const { cb_wait_front(cb, tiles); }
  void finish() const { cb_pop_front(cb, tiles); }

  __attribute__((noinline)) void write(const Window& window) {
    if (window.is_empty()) return;
    if constexpr (kHoldsColumns) {
      if (is_short_column(window)) return hold(window);
      flush();
    }
    if (lines_up(window, kAlignment)) return send(window, {place(window.first_row, 0), pitch});
    for_each_forward(window, kScatterBytes / (2 * kAlignment), [&](const Window& piece, uint32_t column) {
      const Window sent = piece.has_runs() ? piece : piece.upright();
      send(sent, stage(sent, {place(piece.first_row, column), piece.has_runs() ? pitch : 1}));
    });
  }

  void write(const Window& first, const Stack& stack) {
    stack.for_each(first, [&](const Window& each) { write(each); });
  }

  __attribute__((noinline)) void flush() {
    if (held_.is_empty()) return;
    ckernel::load_blocking(
        in_l1<volatile uint32_t>(last_held_ & ~3u));  // the stores land before the NoC reads
    send(held_, held_rows());
    held_.columns = 0;
  }

 private:
  static constexpr uint32_t kAlignment = NOC_DRAM_WRITE_ALIGNMENT_BYTES, kShortRow = 8;

  // To nearest even. Like the packer, it flushes what is subnormal.
  static uint16_t narrowed(uint32_t word) {
    const uint32_t magnitude = word & 0x7fffffff;
    if (magnitude > 0x7f800000) return 0x7fc0;
    return magnitude < 0x00800000 ? 0 : (word + 0x7fff + (word >> 16 & 1)) >> 16;
  }

  uint32_t place(uint32_t row, uint32_t column) const {
    return get_read_ptr(cb) + (row * pitch + column) * (is_widened ? sizeof(float) : element_bytes);
  }

  bool is_short_column(const Window& window) const {
    return window.rows == 1 && !window.has_runs() && window.step > 1 && window.step <= kShortRow &&
           window.columns * window.step * element_bytes <= kScatterBytes;
  }

  // They lie as they will in the array.
  Rows held_rows() const {
    return {staged(held_, kWriteStaging, kAlignment).address, static_cast<uint32_t>(held_.stride)};
  }

  // A transfer for each element is slow. So a column waits for those to its right, until its rows are whole.
  __attribute__((noinline, cold)) void hold(const Window& column) {
    if (column.offset != held_.offset + held_.columns || column.step != held_.stride ||
        column.columns != held_.rows) {
      flush();
    }
    if (held_.is_empty()) held_ = {column.offset, column.step, 1, column.columns, 0};
    const uint32_t from = place(column.first_row, 0), size = element_bytes, gap = column.step * size;
    const bool narrows = is_widened;
    uint32_t to = held_rows().address + held_.columns * size;
    for (uint32_t i = 0, count = column.columns; i < count; ++i, to += gap) {
      if (size == sizeof(uint32_t)) {
        *in_l1<volatile uint32_t>(to) = in_l1<volatile uint32_t>(from)[i];
      } else {
        *in_l1<volatile uint16_t>(to) =
            narrows ? narrowed(in_l1<volatile uint32_t>(from)[i]) : in_l1<volatile uint16_t>(from)[i];
      }
    }
    last_held_ = to - gap;
    if (++held_.columns == held_.stride) flush();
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

  Window held_{0, 0, 0, 0, 0};
  uint32_t last_held_ = 0;
};

}  // namespace anytile
