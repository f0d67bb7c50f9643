// What the host says of a buffer. Each part is among the compile-time arguments or, if a flag says so, among
// the common run-time ones.
#pragma once

#include "anytile/tensix/kernel.hpp"

namespace tensor_accessor {

inline constexpr size_t UNKNOWN = ~size_t{0};
inline constexpr uint32_t MAX_RANK = 8;

// A list of sizes or of packed coordinates.
template <uint32_t capacity>
struct Words {
  uint32_t values[capacity] = {}, count = 0;

  constexpr uint32_t size() const { return count; }
  constexpr const uint32_t& operator[](size_t index) const { return values[index]; }
  constexpr const uint32_t* begin() const { return values; }
  constexpr const uint32_t* end() const { return values + count; }
  constexpr uint32_t volume() const {
    uint32_t product = 1;
    for (uint32_t size : *this) product *= size;
    return product;
  }
};

}  // namespace tensor_accessor

template <size_t offset, size_t common_offset = tensor_accessor::UNKNOWN>
struct TensorAccessorArgs {
  static constexpr uint32_t flags = get_ct_arg<offset>();
  static constexpr bool is_sharded = flags & 1, is_dram = flags & 2;
  static_assert(
      flags < 256 && (is_sharded || (flags & 0x7c) == 0),
      "the offset given to TensorAccessorArgs is not that of a buffer's accessor_args in compile_args");

  // In the order of the arguments. An interleaved buffer has only the first.
  enum Part { page_size, rank, banks, tensor_shape, shard_shape, coordinates, parts };

  constexpr TensorAccessorArgs() = default;
  constexpr explicit TensorAccessorArgs(uint32_t first_common) : first_common_(first_common) {}

  static constexpr bool at_run_time(int part) { return flags >> (part == page_size ? 7 : part + 1) & 1; }

  constexpr uint32_t word(Part part, uint32_t index = 0) const {
    if (at_run_time(part))
      return get_common_arg_val<uint32_t>(crta_offset() + words_before(part, true) + index);
    return tensix::compile_arguments[offset + 1 + words_before(part, false) + index];
  }

  static constexpr uint32_t AlignedPageSize = flags & 128 ? 0 : get_ct_arg<offset + !(flags & 128)>();

  constexpr uint32_t crta_offset() const { return first_common_; }
  constexpr uint32_t get_aligned_page_size() const { return word(page_size); }
  constexpr uint32_t get_rank() const { return is_sharded ? word(rank) : 0; }
  constexpr uint32_t get_num_banks() const { return is_sharded ? word(banks) & ~contiguous_bit : 0; }
  constexpr bool resolve_shard_contiguous() const { return is_sharded && word(banks) & contiguous_bit; }

  static constexpr uint32_t num_compile_time_args() {
    return 1 + TensorAccessorArgs().words_before(parts, false);
  }
  static constexpr uint32_t next_compile_time_args_offset() { return offset + num_compile_time_args(); }
  constexpr uint32_t num_common_runtime_args() const { return words_before(parts, true); }
  constexpr uint32_t next_common_runtime_args_offset() const {
    return crta_offset() + num_common_runtime_args();
  }

 private:
  static constexpr uint32_t contiguous_bit = 1u << 31;

  constexpr uint32_t words_before(int end, bool common) const {
    uint32_t words = 0;
    for (int part = page_size; part < end && (is_sharded || part == page_size); ++part) {
      if (at_run_time(part) != common) continue;
      words += part <= banks ? 1 : part == coordinates ? (get_num_banks() + 1) / 2 : get_rank();
    }
    return words;
  }

  uint32_t first_common_ = common_offset == tensor_accessor::UNKNOWN ? 0 : common_offset;
};

namespace tensor_accessor::detail {

template <uint32_t index, uint32_t first>
constexpr uint32_t get_tensor_accessor_args_cta_offset() {
  if constexpr (index == 0) {
    return first;
  } else {
    return get_tensor_accessor_args_cta_offset<index - 1,
                                               TensorAccessorArgs<first>::next_compile_time_args_offset()>();
  }
}

}  // namespace tensor_accessor::detail
