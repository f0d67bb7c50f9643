// Metalium's data-movement calls. Virtual channels tune a transfer without changing what it does, so they are
// taken and ignored.
#pragma once

#include "anytile/tensix/kernel.hpp"
#include "api/tensor/tensor_accessor.h"

#define NOC_INDEX ANYTILE_NOC
#define NOC_MAX_BURST_SIZE ANYTILE_NOC_PACKET
#define NOC_UNICAST_WRITE_VC 1
#define NOC_MULTICAST_WRITE_VC 4
#define NOC_L1_READ_ALIGNMENT_BYTES L1_ALIGNMENT
#define NOC_L1_WRITE_ALIGNMENT_BYTES L1_ALIGNMENT
#define NOC_DRAM_READ_ALIGNMENT_BYTES DRAM_ALIGNMENT
#define NOC_DRAM_WRITE_ALIGNMENT_BYTES L1_ALIGNMENT

enum class ProgrammableCoreType { TENSIX };
enum class InlineWriteDst { DEFAULT, L1, REG };

inline constexpr uint8_t DM_DEDICATED_NOC = 0, DM_DYNAMIC_NOC = 1, noc_mode = DM_DEDICATED_NOC;
inline constexpr uint8_t write_cmd_buf = 0, read_cmd_buf = 1, write_reg_cmd_buf = 2, write_at_cmd_buf = 3;

namespace anytile::tensix {

// What the `set_state` and `set_trid` calls leave in a NoC's command buffer.
struct Command {
  uint64_t address = 0;
  uint32_t bytes = 0;
  uint32_t transaction = 0;

  uint64_t at(uint32_t offset) const { return address >> 32 << 32 | offset; }
};

inline Command read_commands[2], write_commands[2];
inline struct {
  uint64_t address;
  uint32_t value;
  uint8_t byte_mask;
} word_commands[2][4];

inline Route read_route(uint8_t noc) { return {noc, read_commands[noc & 1].transaction}; }
inline Route write_route(uint8_t noc, bool posted) {
  return {noc, write_commands[noc & 1].transaction, posted};
}

// A call that is promised pages of at most a packet issues one command, and counts one reply.
template <uint32_t max_page_size = NOC_MAX_BURST_SIZE>
uint32_t checked_size(Site at, uint32_t bytes) {
  if (max_page_size <= NOC_MAX_BURST_SIZE && bytes > NOC_MAX_BURST_SIZE) {
    sim::fault(at,
               "moves %u bytes as one packet, which holds at most %u; use noc_async_read or noc_async_write, "
               "with no max_page_size",
               bytes, NOC_MAX_BURST_SIZE);
  }
  return bytes;
}

}  // namespace anytile::tensix

// ---- Addresses

inline uint64_t get_noc_addr(uint32_t x, uint32_t y, uint32_t address, uint8_t = noc_index) {
  return tensix::noc_address(x, y, address);
}
inline uint64_t get_noc_addr(uint32_t address, uint8_t = noc_index) {
  return tensix::noc_address(my_x[0], my_y[0], address);
}
template <tensix::Paged Pages>
uint64_t get_noc_addr(uint32_t page, const Pages& pages, uint32_t offset = 0, uint8_t = noc_index) {
  return pages.get_noc_addr(page, offset);
}
template <bool dram>
uint64_t get_noc_addr_from_bank_id(uint32_t bank, uint32_t address, uint8_t = noc_index, SourceLine at = {}) {
  return tensix::bank_address(at, dram, bank, address);
}
inline uint64_t get_noc_multicast_addr(uint32_t x_start, uint32_t y_start, uint32_t x_end, uint32_t y_end,
                                       uint32_t address, uint8_t = noc_index) {
  return tensix::noc_address(x_start, y_start, 0) << 2 * tensix::coordinate_bits |
         tensix::noc_address(x_end, y_end, address);
}

// ---- Reads

template <uint32_t max_page_size = ~0u, bool traced = true>
void noc_async_read(uint64_t from, uint32_t to, uint32_t bytes, uint8_t noc = noc_index, uint32_t = 0,
                    SourceLine at = {}) {
  tensix::read(at, from, to, tensix::checked_size<max_page_size>(at, bytes), tensix::read_route(noc));
}
template <bool traced = true>
void noc_async_read_one_packet(uint64_t from, uint32_t to, uint32_t bytes, uint8_t noc = noc_index,
                               uint32_t = 0, SourceLine at = {}) {
  noc_async_read<NOC_MAX_BURST_SIZE>(from, to, bytes, noc, 0, at);
}
template <typename Pages, bool traced = true>
void noc_async_read_page(uint32_t page, const Pages& pages, uint32_t to, uint32_t offset = 0,
                         uint8_t noc = noc_index, SourceLine at = {}) {
  noc_async_read(pages.get_noc_addr(page, offset), to, tensix::whole_page(pages), noc, 0, at);
}
template <typename Pages>
void noc_async_read_tile(uint32_t page, const Pages& pages, uint32_t to, uint32_t offset = 0,
                         uint8_t noc = noc_index, SourceLine at = {}) {
  noc_async_read_page(page, pages, to, offset, noc, at);
}

inline void noc_async_read_set_state(uint64_t from, uint8_t noc = noc_index) {
  tensix::read_commands[noc & 1].address = from;
}
template <bool counted = true, bool unchecked = false>
void noc_async_read_with_state(uint32_t from, uint32_t to, uint32_t bytes, uint8_t noc = noc_index,
                               SourceLine at = {}) {
  noc_async_read(tensix::read_commands[noc & 1].at(from), to, bytes, noc, 0, at);
}
template <bool uses_vc = false>
void noc_async_read_one_packet_set_state(uint64_t from, uint32_t bytes, uint32_t = 0,
                                         uint8_t noc = noc_index) {
  noc_async_read_set_state(from, noc);
  tensix::read_commands[noc & 1].bytes = bytes;
}
template <bool counted = true, bool uses_vc = false>
void noc_async_read_one_packet_with_state(uint32_t from, uint32_t to, uint32_t = 0, uint8_t noc = noc_index,
                                          SourceLine at = {}) {
  noc_async_read_with_state(from, to, tensix::checked_size(at, tensix::read_commands[noc & 1].bytes), noc,
                            at);
}
template <bool... unchecked>
void noc_async_read_one_packet_with_state_with_trid(uint32_t base, uint32_t offset, uint32_t to, uint32_t = 0,
                                                    uint8_t noc = noc_index, SourceLine at = {}) {
  noc_async_read_one_packet_with_state(base + offset, to, 0, noc, at);
}
inline void noc_async_read_inc_num_issued(uint32_t, uint8_t = noc_index) {}
inline void noc_async_read_set_trid(uint32_t transaction = 0, uint8_t noc = noc_index) {
  tensix::read_commands[noc & 1].transaction = transaction;
}

// ---- Writes

template <uint32_t max_page_size = ~0u, bool traced = true, bool posted = false>
void noc_async_write(uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc = noc_index, uint32_t = 0,
                     SourceLine at = {}) {
  tensix::write(at, from, to, tensix::checked_size<max_page_size>(at, bytes),
                tensix::write_route(noc, posted));
}
template <bool traced = true, bool posted = false>
void noc_async_write_one_packet(uint32_t from, uint64_t to, uint32_t bytes, uint8_t noc = noc_index,
                                uint32_t = 0, SourceLine at = {}) {
  noc_async_write<NOC_MAX_BURST_SIZE, traced, posted>(from, to, bytes, noc, 0, at);
}
template <typename Pages, bool traced = true, bool posted = false>
void noc_async_write_page(uint32_t page, const Pages& pages, uint32_t from, uint32_t bytes = 0,
                          uint32_t offset = 0, uint8_t noc = noc_index, SourceLine at = {}) {
  noc_async_write<~0u, traced, posted>(from, pages.get_noc_addr(page, offset),
                                       bytes ? bytes : tensix::whole_page(pages), noc, 0, at);
}
template <typename Pages>
void noc_async_write_tile(uint32_t page, const Pages& pages, uint32_t from, uint8_t noc = noc_index,
                          SourceLine at = {}) {
  noc_async_write_page(page, pages, from, 0, 0, noc, at);
}

template <bool posted = false>
void noc_async_write_one_packet_set_state(uint64_t to, uint32_t bytes, uint8_t noc = noc_index, uint8_t = 0) {
  tensix::write_commands[noc & 1].address = to;
  tensix::write_commands[noc & 1].bytes = bytes;
}
template <bool posted = false>
void noc_async_write_one_packet_with_state(uint32_t from, uint32_t to, uint8_t noc = noc_index,
                                           SourceLine at = {}) {
  const tensix::Command& command = tensix::write_commands[noc & 1];
  noc_async_write_one_packet<true, posted>(from, command.at(to), command.bytes, noc, 0, at);
}
inline void noc_async_write_set_trid(uint32_t transaction = 0, uint8_t noc = noc_index, SourceLine at = {}) {
  tensix::write_commands[noc & 1].transaction = transaction;
  tensix::tag_writes(at, {noc, transaction});
}

template <InlineWriteDst kind = InlineWriteDst::DEFAULT, bool posted = false, bool flush = true>
void noc_inline_dw_write(uint64_t to, uint32_t value, uint8_t byte_mask = 0xf, uint8_t noc = noc_index,
                         uint8_t = 0, uint32_t = 0, SourceLine at = {}) {
  tensix::write_word(at, to, value, byte_mask, {.noc = noc, .posted = posted});
}

template <bool posted = false, bool sets_value = false>
void noc_inline_dw_write_set_state(uint64_t to, uint32_t value = 0, uint8_t byte_mask = 0xf,
                                   uint8_t buffer = write_at_cmd_buf, uint8_t noc = noc_index, uint8_t = 0) {
  auto& command = tensix::word_commands[noc & 1][buffer & 3];
  command = {to, sets_value ? value : command.value, byte_mask};
}
template <bool sets_address = false, bool counted = true, bool posted = false, bool sets_core = false,
          bool sets_value = false, InlineWriteDst kind = InlineWriteDst::DEFAULT>
void noc_inline_dw_write_with_state(uint32_t value, uint32_t to = 0, uint8_t buffer = write_at_cmd_buf,
                                    uint8_t noc = noc_index, SourceLine at = {}) {
  if (sets_core) tensix::unsimulated("noc_inline_dw_write_with_state for another core");
  auto& command = tensix::word_commands[noc & 1][buffer & 3];
  if (sets_address) command.address = command.address >> 32 << 32 | to;
  if (sets_value) command.value = value;
  tensix::write_word(at, command.address, command.value, command.byte_mask, {.noc = noc, .posted = posted});
}

template <uint32_t max_page_size = ~0u>
void noc_async_write_multicast(uint32_t from, uint64_t to, uint32_t bytes, uint32_t count,
                               bool linked = false, uint8_t noc = noc_index, uint8_t = 0,
                               SourceLine at = {}) {
  tensix::multicast(at, from, to, tensix::checked_size<max_page_size>(at, bytes), count, false,
                    {.noc = noc, .linked = linked});
}
template <bool traced = true>
void noc_async_write_multicast_one_packet(uint32_t from, uint64_t to, uint32_t bytes, uint32_t count,
                                          bool linked = false, uint8_t noc = noc_index, SourceLine at = {}) {
  tensix::multicast(at, from, to, tensix::checked_size(at, bytes), count, false,
                    {.noc = noc, .linked = linked});
}
inline void noc_async_write_multicast_loopback_src(uint32_t from, uint64_t to, uint32_t bytes, uint32_t count,
                                                   bool linked = false, uint8_t noc = noc_index,
                                                   SourceLine at = {}) {
  tensix::multicast(at, from, to, bytes, count, true, {.noc = noc, .linked = linked});
}

// ---- Barriers

inline void noc_async_read_barrier(uint8_t noc = noc_index, SourceLine at = {}) {
  tensix::barrier(at, tensix::Barrier::reads, {noc, tensix::any_transaction});
}
inline void noc_async_write_barrier(uint8_t noc = noc_index, SourceLine at = {}) {
  tensix::barrier(at, tensix::Barrier::writes, {noc, tensix::any_transaction});
}
inline void noc_async_writes_flushed(uint8_t noc = noc_index, SourceLine at = {}) {
  tensix::barrier(at, tensix::Barrier::writes_flushed, {noc, tensix::any_transaction});
}
inline void noc_async_posted_writes_flushed(uint8_t noc = noc_index, SourceLine at = {}) {
  tensix::barrier(at, tensix::Barrier::writes_flushed,
                  {.noc = noc, .transaction = tensix::any_transaction, .posted = true});
}
inline void noc_async_atomic_barrier(uint8_t noc = noc_index, SourceLine at = {}) {
  tensix::barrier(at, tensix::Barrier::atomics, {noc, tensix::any_transaction});
}
inline void noc_async_full_barrier(uint8_t noc = noc_index, SourceLine at = {}) {
  noc_async_read_barrier(noc, at);
  noc_async_write_barrier(noc, at);
  noc_async_posted_writes_flushed(noc, at);
  noc_async_atomic_barrier(noc, at);
}
inline void noc_async_read_barrier_with_trid(uint32_t transaction, uint8_t noc = noc_index,
                                             SourceLine at = {}) {
  tensix::barrier(at, tensix::Barrier::reads, {noc, transaction});
}
// The answer is always yes, after as long as that takes.
inline bool ncrisc_noc_read_with_transaction_id_flushed(uint32_t noc, uint32_t transaction,
                                                        SourceLine at = {}) {
  noc_async_read_barrier_with_trid(transaction, noc, at);
  return true;
}
inline void noc_async_write_barrier_with_trid(uint32_t transaction, uint8_t noc = noc_index,
                                              SourceLine at = {}) {
  tensix::barrier(at, tensix::Barrier::writes, {noc, transaction});
}
inline void noc_async_write_flushed_with_trid(uint32_t transaction, uint8_t noc = noc_index,
                                              SourceLine at = {}) {
  tensix::barrier(at, tensix::Barrier::writes_flushed, {noc, transaction});
}

// ---- Semaphores

template <ProgrammableCoreType core = ProgrammableCoreType::TENSIX>
uint32_t get_semaphore(uint32_t id, SourceLine at = {}) {
  return tensix::semaphore_address(at, id);
}
inline void noc_semaphore_set(volatile uint32_t* word, uint32_t value, SourceLine at = {}) {
  tensix::semaphore_set(at, word, value);
}
inline void noc_semaphore_wait(volatile uint32_t* word, uint32_t value, SourceLine at = {}) {
  tensix::semaphore_wait(at, word, value, false);
}
inline void noc_semaphore_wait_min(volatile uint32_t* word, uint32_t value, SourceLine at = {}) {
  tensix::semaphore_wait(at, word, value, true);
}
template <bool posted = false>
void noc_semaphore_inc(uint64_t to, uint32_t amount, uint8_t noc = noc_index, uint8_t = 0,
                       SourceLine at = {}) {
  tensix::increment(at, to, amount, posted, {noc});
}
template <bool posted = false>
void noc_semaphore_inc_multicast(uint64_t to, uint32_t amount, uint32_t count, uint8_t noc = noc_index,
                                 uint8_t = 0, SourceLine at = {}) {
  tensix::increment_all(at, to, amount, count, posted, {noc});
}
inline void noc_semaphore_set_remote(uint32_t from, uint64_t to, uint8_t noc = noc_index,
                                     SourceLine at = {}) {
  tensix::write(at, from, to, sizeof(uint32_t), {noc});
}
inline void noc_semaphore_set_multicast(uint32_t from, uint64_t to, uint32_t count, bool linked = false,
                                        uint8_t noc = noc_index, uint8_t = 0, SourceLine at = {}) {
  tensix::multicast(at, from, to, sizeof(uint32_t), count, false, {.noc = noc, .linked = linked});
}
inline void noc_semaphore_set_multicast_loopback_src(uint32_t from, uint64_t to, uint32_t count,
                                                     bool linked = false, uint8_t noc = noc_index,
                                                     SourceLine at = {}) {
  tensix::multicast(at, from, to, sizeof(uint32_t), count, true, {.noc = noc, .linked = linked});
}
