// What the reader and the writer share. An array is row-major, and interleaved over DRAM at 1,024 elements a
// page. As a rule, a block is row-major in its circular buffer too.
//
// The NoC moves bytes only between addresses that leave the same remainder. Rows that do not line up go
// through a staging buffer, where they lie so that they do, and the core copies them the rest of the way.
#pragma once

#include <cstdint>
#include <cstring>

#include "api/dataflow/dataflow_api.h"
#include "launch.hpp"

namespace anytile {

template <typename T>
inline T* in_l1(uint32_t address) {
  return reinterpret_cast<T*>(address);
}

// Those of a block's rows from `first_row` on that are inside its array, in elements.
struct Window {
  Window(Int64 offset, Int64 stride, Int64 step, Int64 rows, Int64 columns, Int64 first_row = 0)
      : offset(offset), stride(stride), step(step), rows(rows), columns(columns), first_row(first_row) {}

  bool is_empty() const { return rows <= 0 || columns <= 0; }
  bool has_runs() const { return step == 1 || columns == 1; }

  // The elements of its first row, each as a row.
  Window upright() const { return {offset, step, 1, columns, 1}; }

  Int64 offset, stride, step;
  int32_t rows, columns, first_row;
};

// Windows that are `jump` elements apart in the array. In the block, each is `height` rows below the one
// before, and `shift` columns to the right of it.
struct Stack {
  bool is_one_window(const Window& first) const {
    return first.rows == height && jump == height * first.stride;
  }

  // Calls visit(window) for each, or once if they follow each other.
  template <typename Visit>
  void for_each(Window window, Visit visit) const {
    const bool are_one = is_one_window(window);
    if (are_one) window.rows *= count;
    for (Int64 left = are_one ? 1 : count; left > 0;
         --left, window.offset += jump, window.first_row += height) {
      visit(window);
    }
  }

  Int64 count, jump;
  int32_t height, shift;
};

// A staging buffer has room for this, and for its alignment, if any block is a stack, or its elements may be
// apart.
constexpr int32_t kScatterBytes = 16384, kLargestAlignment = 64;

// Rows in L1. The pitch is in elements.
struct Rows {
  uint32_t address, pitch;
};

struct Stream {
  // The common arguments from `position` on are the array's address, and the offset of its first element.
  Stream(uint32_t cb, uint32_t position, uint32_t element_bytes, uint32_t pitch, uint32_t tiles)
      : cb(cb),
        element_bytes(element_bytes),
        pitch(pitch),
        tiles(tiles),
        is_widened(static_cast<uint32_t>(get_tile_size(cb)) > kTileElements * element_bytes),
        address(common(position)),
        first(argument<Int64>(position + 1)) {}

  // An element of int32, on which an address or a bound depends.
  __attribute__((noinline, cold)) Int32 look_up(Int64 offset, uint32_t staging) const {
    const uint32_t local = get_write_ptr(staging) + remainder(first + offset, NOC_DRAM_READ_ALIGNMENT_BYTES);
    fetch({offset, 0, 1, 1, 1}, {local, 0});
    noc_async_read_barrier();
    return *in_l1<volatile Int32>(local);
  }

  __attribute__((noinline)) void fetch(const Window& window, Rows rows) const {
    for_each_piece(window, rows,
                   [](uint64_t from, uint32_t to, uint32_t bytes) { noc_async_read(from, to, bytes); });
  }

  uint32_t remainder(Int64 elements, uint32_t alignment) const {
    return static_cast<uint32_t>(elements) * element_bytes % alignment;
  }

  // A block starts on a page of its circular buffer, which is aligned.
  bool lines_up(const Window& window, uint32_t alignment) const {
    return !is_widened && window.has_runs() && (window.stride >= 0 || window.rows == 1) &&
           remainder(first + window.offset - window.first_row * pitch, alignment) == 0 &&
           (window.rows == 1 || remainder(window.stride - pitch, alignment) == 0);
  }

  // Rows that touch or overlap in the array do so here too.
  Rows staged(const Window& window, uint32_t staging, uint32_t alignment) const {
    const Int64 gap = window.stride - window.columns;
    const Int64 spacing =
        gap <= 0 ? window.stride : window.columns + remainder(gap, alignment) / element_bytes;
    return {get_write_ptr(staging) + remainder(first + window.offset, alignment),
            static_cast<uint32_t>(spacing)};
  }

  // Calls visit(part, first column) for pieces that run forwards, and have at most `most` of a row's elements
  // if those are apart.
  template <typename Visit>
  static void for_each_forward(const Window& window, int32_t most, Visit visit) {
    const int32_t height = window.has_runs() && window.stride >= 0 ? window.rows : 1;
    const int32_t width = window.has_runs() ? window.columns : window.step < 0 ? 1 : most;
    Window piece = window;
    piece.rows = height, piece.stride = height > 1 ? window.stride : 0;
    for (int32_t row = 0; row < window.rows; row += height, piece.first_row += height) {
      for (int32_t column = 0; column < window.columns; column += width) {
        piece.offset = window.offset + row * window.stride + column * window.step;
        piece.columns = minimum(window.columns - column, width);
        visit(piece, column);
      }
    }
  }

  // Calls transfer(NoC address, L1 address, bytes) for each piece that is consecutive in both.
  template <typename Transfer>
  void for_each_piece(const Window& window, Rows local, Transfer transfer) const {
    const uint32_t size = element_bytes;
    const auto dram = TensorAccessor(TensorAccessorArgs<0>(), address, kTileElements * size);
    const Int64 stride = window.stride;
    const bool is_one_run = local.pitch == stride && stride <= window.columns;
    const uint32_t length = window.columns + (is_one_run ? (window.rows - 1) * stride : 0);
    uint64_t start = first + window.offset;
    for (uint32_t runs = is_one_run ? 1 : window.rows; runs > 0; --runs) {
      uint32_t page = start / kTileElements, skipped = start % kTileElements;
      for (uint32_t done = 0; done < length; ++page, skipped = 0) {
        const uint32_t count = minimum(length - done, kTileElements - skipped);
        transfer(dram.get_noc_addr(page, skipped * size), local.address + done * size, count * size);
        done += count;
      }
      start += stride;
      local.address += local.pitch * size;
    }
  }

  const uint32_t cb, element_bytes, pitch, tiles;
  // The unpacker and the packer turn a bf16 NaN into infinity. So if there may be one, the host makes the
  // circular buffers of bf16 arrays float32, and the reader and the writer convert.
  const bool is_widened;
  const uint32_t address;
  const Int64 first;
};

}  // namespace anytile
