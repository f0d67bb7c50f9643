// Feeds an array's circular buffer. Several arrays may be between `start` and `finish` at once.
#pragma once

#include "stream.hpp"

namespace anytile {

class Input : Stream {
 public:
  // In a kernel that needs true tiles, the reader makes those of float32: see `tiles.hpp`.
  Input(const Stream& stream, bool needs_tiles)
      : Stream(stream), gathers_faces_(needs_tiles && (element_bytes == sizeof(float) || is_widened)) {}

  __attribute__((noinline)) void start(const Window& window) {
    cb_reserve_back(cb, tiles);
    read(window);
  }

  // For a block that often is the one before, such as a bias. It need not be read into a page that has it.
  __attribute__((noinline)) void start_repeated(const Window& window, uint32_t depth) {
    cb_reserve_back(cb, tiles);
    if (window.offset != last_offset_ || window.columns != last_columns_) copies_ = 0;
    last_offset_ = window.offset, last_columns_ = window.columns;
    if (copies_ == depth) return;
    ++copies_;
    read(window);
  }

  // What is outside the window is zero.
  __attribute__((noinline)) void start_padded(const Window& window) {
    cb_reserve_back(cb, tiles);
    if (window.rows * window.columns < tiles * kTileElements) {
      const uint32_t block = get_write_ptr(cb);
      const uint32_t whole_rows = window.columns == pitch ? window.rows : 0;
      const uint32_t begin = whole_rows * pitch * element_bytes / MEM_ZEROS_SIZE * MEM_ZEROS_SIZE;
      const uint64_t zeros = get_noc_addr(MEM_ZEROS_BASE);
      for (uint32_t at = begin; at < tiles * kTileElements * element_bytes; at += MEM_ZEROS_SIZE) {
        noc_async_read(zeros, block + at, MEM_ZEROS_SIZE);
      }
      noc_async_read_barrier();
    }
    is_in_tiles(cb) ? read_tiles(window) : read(window);
  }

  __attribute__((noinline)) void finish(View view = kValue) {
    noc_async_read_barrier();
    if (view != kValue) {
      volatile uint32_t* pairs = in_l1<uint32_t>(get_write_ptr(cb));
      for (uint32_t i = 0, count = tiles * kTileElements / 2; i < count; ++i) {
        const uint32_t pair = pairs[i];
        pairs[i] = seen_as(view, pair >> 16) << 16 | seen_as(view, pair & 0xffff);
      }
    }
    cb_push_back(cb, tiles);
  }

 private:
  static uint32_t seen_as(View view, uint32_t bits) {
    constexpr uint32_t one = 0x3f80, infinity = 0x7f80;
    const uint32_t size = bits & 0x7fff, sign = (bits & 0x8000) | one;
    if (view == kSign) return size != 0 && size <= infinity ? sign : 0;
    if (view == kSignOfInfinity) return size == infinity ? sign : 0;
    return view == kOnes || size >= infinity ? one : 0;
  }

  __attribute__((noinline)) void read(const Window& window) const {
    constexpr uint32_t alignment = NOC_DRAM_READ_ALIGNMENT_BYTES;
    if (lines_up(window, alignment)) {
      return for_each_part(window, [&](uint32_t row, uint32_t column, Window part, Rows to) {
        part.offset += row * window.stride + column;
        fetch(part, to);
      });
    }
    const Rows from = staged(window, kReadStaging, alignment);
    fetch(window, from);
    noc_async_read_barrier();
    for_each_part(window, [&](uint32_t row, uint32_t column, Window part, Rows to) {
      copy(part, {from.address + (row * from.pitch + column) * element_bytes, from.pitch}, to);
    });
  }

  void read_tiles(const Window& window) const {
    const uint32_t width = window.stride, start = window.offset, tile_bytes = kTileElements * element_bytes;
    const uint32_t corner = start / width * width / kTileElements + start % width / kTileSide;
    for (uint32_t row = 0; row < window.rows / kTileSide; ++row) {
      const Int64 page = corner + row * (width / kTileSide);
      const uint32_t to = get_write_ptr(cb) + row * (pitch / kTileSide) * tile_bytes;
      fetch({page * kTileElements, 0, 1, window.columns * kTileSide}, {to, 0});
    }
  }

  // Calls visit(first row, first column, part, where it goes) for the whole window, or for each face.
  template <typename Visit>
  void for_each_part(const Window& window, Visit visit) const {
    const uint32_t block = get_write_ptr(cb), rows = window.rows, columns = window.columns;
    if (!gathers_faces_) return visit(0, 0, window, {block, pitch});
    constexpr uint32_t side = kTileSide / 2, face_bytes = side * side * sizeof(float);
    for (uint32_t row = 0; row < rows; row += side) {
      for (uint32_t column = 0; column < columns; column += side) {
        const uint32_t tile = row / kTileSide * (pitch / kTileSide) + column / kTileSide;
        const uint32_t face = 4 * tile + row / side % 2 * 2 + column / side % 2;
        const Window part{window.offset, window.stride, minimum(rows - row, side),
                          minimum(columns - column, side)};
        visit(row, column, part, {block + face * face_bytes, side});
      }
    }
  }

  __attribute__((noinline)) void fetch(const Window& window, Rows rows) const {
    for_each_piece(window, rows,
                   [](uint64_t from, uint32_t to, uint32_t bytes) { noc_async_read(from, to, bytes); });
  }

  __attribute__((noinline)) void copy(const Window& window, Rows from, Rows to) const {
    const uint32_t size = element_bytes;
    for (uint32_t row = 0, rows = window.rows, columns = window.columns; row < rows; ++row) {
      const auto* source = in_l1<uint16_t>(from.address + row * from.pitch * size);
      if (is_widened) {
        volatile uint32_t* wide = in_l1<uint32_t>(to.address) + row * to.pitch;
        for (uint32_t i = 0; i < columns; ++i) wide[i] = uint32_t{source[i]} << 16;
      } else {
        memcpy(in_l1<uint16_t>(to.address + row * to.pitch * size), source, columns * size);
      }
    }
  }

  const bool gathers_faces_;
  Int64 last_offset_ = 0, last_columns_ = 0;
  uint32_t copies_ = 0;
};

}  // namespace anytile
