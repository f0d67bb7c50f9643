// What the readers and the writer share. Every array is interleaved over DRAM, 1,024 elements a page.
#pragma once

#include <cstdint>
#include <type_traits>

#include "api/dataflow/dataflow_api.h"
#include "launch.hpp"

namespace anytile {

constexpr auto kLayout = TensorAccessorArgs<0>();
constexpr uint32_t kPageBytes = get_compile_time_arg_val(kLayout.next_compile_time_args_offset());

// Data movement needs only an element's bits.
using Element = std::conditional_t<kPageBytes == 2 * kTileElements, uint16_t, uint32_t>;

inline auto dram_array(uint32_t address) { return TensorAccessor(kLayout, address, kPageBytes); }

template <typename T = Element>
inline volatile tt_l1_ptr T* in_l1(uint32_t address) {
  return reinterpret_cast<volatile tt_l1_ptr T*>(address);
}

// A tile is four faces of 16 x 16 elements.
template <typename T>
inline void fill_column(volatile tt_l1_ptr T* tile, uint32_t column, T value) {
  tile += column / 16 * 256 + column % 16;
  for (uint32_t row = 0; row < 16; ++row) {
    tile[16 * row] = value;
    tile[16 * row + 512] = value;
  }
}

// Feeds the inputs' circular buffers, a tile of each at a time.
class Inputs {
 public:
  Inputs() {
    for (uint32_t input = 0; input < kMaxInputs; ++input) {
      addresses_[input] = common(kInputs + input);
      bias_page_[input] = ~0u;
    }
    if (biases != 0) cb_reserve_back(kBiasPages, kMaxInputs);
  }

  const uint32_t full = common(kFullInputs);
  const uint32_t biases = common(kBiasInputs);
  const uint32_t columns = common(kColumns);

  void start_read(uint32_t input, uint32_t page, uint32_t destination) const {
    noc_async_read_page(page, dram_array(addresses_[input]), destination);
  }

  // Reserves a tile for each input of a set, and starts to read those that are not biases.
  void start(uint32_t set, uint32_t page) const {
    for_each_member(set, [&](uint32_t input) {
      cb_reserve_back(input, 1);
      if (full >> input & 1) start_read(input, page, get_write_ptr(input));
    });
  }

  void finish(uint32_t set) const {
    noc_async_read_barrier();
    for_each_member(set, [&](uint32_t input) { widens_ ? push_widened(input) : cb_push_back(input, 1); });
  }

  // A bias from a column to the end of that column's page.
  const volatile tt_l1_ptr Element* bias_from(uint32_t input, uint32_t column) {
    const uint32_t address = get_write_ptr(kBiasPages) + input * kPageBytes;
    if (const uint32_t page = column / kTileElements; page != bias_page_[input]) {
      start_read(input, page, address);
      noc_async_read_barrier();
      bias_page_[input] = page;
    }
    return in_l1(address) + column % kTileElements;
  }

  // `start`, for arrays that are stored as 32 x 32 tiles: every row of a bias's tile is the same.
  void start_tiled(uint32_t set, uint32_t page, uint32_t tile_column) {
    start(set, page);
    for_each_member(set & biases, [&](uint32_t input) {
      const auto* bias = bias_from(input, tile_column * kTileSide);
      auto* tile = in_l1(get_write_ptr(input));
      for (uint32_t column = 0; column < kTileSide; ++column)
        fill_column<Element>(tile, column, bias[column]);
    });
  }

 private:
  // The input's own buffer is then the reader's scratch page.
  static void push_widened(uint32_t input) {
    cb_reserve_back(kFirstWidened + input, 1);
    const auto* narrow = in_l1<uint16_t>(get_write_ptr(input));
    auto* wide = in_l1<uint32_t>(get_write_ptr(kFirstWidened + input));
    for (uint32_t i = 0; i < kTileElements; ++i) wide[i] = uint32_t{narrow[i]} << 16;
    cb_push_back(kFirstWidened + input, 1);
  }

  const bool widens_ = common(kHasNan);
  uint32_t addresses_[kMaxInputs];
  uint32_t bias_page_[kMaxInputs];
};

}  // namespace anytile
