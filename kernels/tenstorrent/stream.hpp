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

// The part of a block that is inside its array, in elements.
struct Window {
  Int64 offset, stride, rows, columns;
};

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
        first(common_index(position + 1)) {}

  uint32_t remainder(Int64 elements, uint32_t alignment) const {
    return static_cast<uint32_t>(elements) * element_bytes % alignment;
  }

  // A block starts on a page of its circular buffer, which is aligned.
  bool lines_up(const Window& window, uint32_t alignment) const {
    return !is_widened && remainder(first + window.offset, alignment) == 0 &&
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
