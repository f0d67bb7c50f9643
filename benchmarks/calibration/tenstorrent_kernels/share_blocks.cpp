// One operand of a product, for a row or a column of cores: one of them has each block, and multicasts it.
// The right operand's kernel also writes the result, if that goes to DRAM.
#include "api/dataflow/dataflow_api.h"

#define NAMED(name) constexpr uint32_t name = get_named_compile_time_arg_val(#name)
NAMED(cb);
NAMED(is_sharded);
NAMED(writes);
NAMED(tiles);   // along any side of a matrix
NAMED(side);    // of a block of the result
NAMED(depth);   // of a step along the inner axis
NAMED(blocks);  // along a side of a core's share
NAMED(part_rows);
NAMED(part_columns);

enum Argument { kColumn, kRow, kLine };  // then the coordinates of the line's cores

constexpr uint32_t kLength = 8, kTileBytes = 2048, kShard = 2, kResult = 16;
constexpr bool is_left = cb == 0;

inline uint32_t argument(uint32_t index) { return get_arg_val<uint32_t>(index); }

inline uint64_t at(uint32_t core, uint32_t address) {
  return get_noc_addr(argument(kLine + 2 * core), argument(kLine + 2 * core + 1), address);
}

inline uint64_t at_all_from(uint32_t first, uint32_t address) {
  const uint32_t start = kLine + 2 * (noc_index ? kLength - 1 : first),
                 end = kLine + 2 * (noc_index ? first : kLength - 1);
  return get_noc_multicast_addr(argument(start), argument(start + 1), argument(end), argument(end + 1),
                                address);
}

inline void read_block(uint32_t top, uint32_t left, uint32_t to) {
  const InterleavedAddrGen<true> matrix{get_common_arg_val<uint32_t>(0), kTileBytes};
  for (uint32_t row = 0; row < (is_left ? side : depth); ++row) {
    for (uint32_t column = 0; column < (is_left ? depth : side); ++column, to += kTileBytes)
      noc_async_read_page((top + row) * tiles + left + column, matrix, to);
  }
  noc_async_read_barrier();
}

inline void write_block(uint32_t top, uint32_t left) {
  const InterleavedAddrGen<true> matrix{get_common_arg_val<uint32_t>(1), kTileBytes};
  for (uint32_t row = top; row < top + side; row += part_rows) {
    for (uint32_t column = left; column < left + side; column += part_columns) {
      cb_wait_front(kResult, part_rows * part_columns);
      for (uint32_t tile = 0; tile < part_rows * part_columns; ++tile) {
        noc_async_write_page((row + tile / part_columns) * tiles + column + tile % part_columns, matrix,
                             get_read_ptr(kResult) + tile * kTileBytes);
      }
      noc_async_write_barrier();
      cb_pop_front(kResult, part_rows * part_columns);
    }
  }
}

void kernel_main() {
  const uint32_t ready = get_semaphore(3 * cb), arrived = get_semaphore(3 * cb + 1),
                 one = get_semaphore(3 * cb + 2);
  const auto word = [](uint32_t address) { return reinterpret_cast<volatile uint32_t*>(address); };
  const uint32_t place = argument(is_left ? kColumn : kRow);
  constexpr uint32_t bytes = side * depth * kTileBytes;
  noc_semaphore_set(word(one), 1);

  for (uint32_t block = 0; block < blocks * blocks; ++block) {
    const uint32_t top = (argument(kRow) * blocks + block / blocks) * side;
    const uint32_t left = (argument(kColumn) * blocks + block % blocks) * side;
    for (uint32_t step = 0; step < tiles / depth; ++step) {
      const uint32_t sender = is_sharded ? step : 0;
      cb_reserve_back(cb, side * depth);
      const uint32_t pages = get_write_ptr(cb);
      noc_semaphore_set(word(arrived), 0);
      if (place != sender) {
        noc_semaphore_inc(at(sender, ready), 1);
      } else {
        if (!is_sharded) read_block(is_left ? top : step * depth, is_left ? step * depth : left, pages);
        noc_semaphore_wait(word(ready), kLength - 1);
        noc_semaphore_set(word(ready), 0);
        if (is_sharded) {
          noc_async_write_multicast_loopback_src(get_read_ptr(kShard), at_all_from(0, pages), bytes, kLength,
                                                 true);
          noc_semaphore_set_multicast_loopback_src(one, at_all_from(0, arrived), kLength);
        } else {
          noc_async_write_multicast(pages, at_all_from(1, pages), bytes, kLength - 1, true);
          noc_semaphore_set_multicast(one, at_all_from(1, arrived), kLength - 1);
          noc_async_writes_flushed();
        }
      }
      if (place != sender || is_sharded) noc_semaphore_wait(word(arrived), 1);
      cb_push_back(cb, side * depth);
    }
    if (writes) write_block(top, left);
  }
  noc_async_full_barrier();
}
