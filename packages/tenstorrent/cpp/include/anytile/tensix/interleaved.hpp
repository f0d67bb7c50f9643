// From a page of an interleaved buffer to its NoC address: the generators that came before TensorAccessor.
#pragma once

#include "anytile/tensix/kernel.hpp"

inline constexpr uint8_t noc_index = ANYTILE_NOC;

namespace anytile::tensix {

constexpr uint32_t page_stride(bool dram, uint32_t page_size) {
  return align_power_of_2(page_size, dram ? DRAM_ALIGNMENT : L1_ALIGNMENT);
}

template <typename T>
concept Paged = requires(const T& pages) { pages.get_aligned_page_size(); };

}  // namespace anytile::tensix

template <typename T>
inline constexpr bool has_get_aligned_page_size_v = tensix::Paged<T>;

template <bool dram>
struct InterleavedAddrGen {
  static constexpr bool is_dram = dram;

  uint32_t bank_base_address;
  uint32_t page_size;
  uint32_t aligned_page_size = tensix::page_stride(dram, page_size);

  uint32_t get_aligned_page_size() const { return tensix::page_stride(dram, page_size); }
  uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
    return tensix::page_address(dram, bank_base_address, get_aligned_page_size(), page, offset);
  }
  void noc_async_read_page(uint32_t page, uint32_t to, uint32_t offset = 0, uint8_t noc = noc_index,
                           SourceLine at = {}) const {
    tensix::read(at, get_noc_addr(page, offset), to, page_size, {noc});
  }
};

// This one steps by the size of a tile of `data_format`, whatever `page_size` says.
template <bool dram, uint32_t tile_hw = 1024>
struct InterleavedAddrGenFast {
  static constexpr bool is_dram = dram;

  uint32_t bank_base_address;
  uint32_t page_size;
  DataFormat data_format;

  uint32_t get_aligned_page_size() const { return tensix::tile_bytes(data_format, {tile_hw / 16, 16}); }
  uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
    return tensix::page_address(dram, bank_base_address, get_aligned_page_size(), page, offset);
  }
  void noc_async_read_tile(uint32_t page, uint32_t to, uint32_t offset = 0, uint8_t noc = noc_index,
                           SourceLine at = {}) const {
    tensix::read(at, get_noc_addr(page, offset), to, page_size, {noc});
  }
  void noc_async_write_tile(uint32_t page, uint32_t from, uint8_t noc = noc_index, SourceLine at = {}) const {
    tensix::write(at, from, get_noc_addr(page), page_size, {noc});
  }
};

template <bool dram>
struct InterleavedPow2AddrGen {
  static constexpr bool is_dram = dram;

  uint32_t bank_base_address;
  uint32_t log_base_2_of_page_size;

  uint32_t get_aligned_page_size() const { return tensix::page_stride(dram, 1u << log_base_2_of_page_size); }
  uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
    return tensix::page_address(dram, bank_base_address, get_aligned_page_size(), page, offset);
  }
};

template <bool dram>
using InterleavedPow2AddrGenFast = InterleavedPow2AddrGen<dram>;

namespace anytile::tensix {

// The bytes that a call moves when it is given a page and no size.
template <Paged T>
uint32_t whole_page(const T& pages) {
  if constexpr (requires { typename T::DSpec; }) {
    return pages.get_aligned_page_size();
  } else if constexpr (requires { pages.page_size; }) {
    return pages.page_size;
  } else {
    return 1u << pages.log_base_2_of_page_size;
  }
}

}  // namespace anytile::tensix
