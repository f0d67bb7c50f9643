// An operand of a product that a whole row of cores needs, or a whole column. One of them, the leader, reads
// each block from DRAM and multicasts it. They all go in step, so a block has one address on all of them.
#pragma once

#include "reader.hpp"

namespace anytile {

// A core's own arguments for one operand. Coordinates are the NoC's.
struct Line {
  enum Field : uint32_t { kReceivers, kLeads, kLeaderX, kLeaderY, kFirstX, kFirstY, kLastX, kLastY, kFields };

  uint32_t operator[](Field field) const { return get_arg_val<uint32_t>(position + field); }

  uint64_t at_leader(uint32_t address) const {
    return get_noc_addr((*this)[kLeaderX], (*this)[kLeaderY], address);
  }
  uint64_t at_all(uint32_t address) const {
    return get_noc_multicast_addr((*this)[kFirstX], (*this)[kFirstY], (*this)[kLastX], (*this)[kLastY],
                                  address);
  }

  uint32_t position;
};

class SharedInput : public Input</*kHasStacks=*/false> {
 public:
  // `side` is 0 for the left operand, and 1 for the right. With no receivers, a core reads for itself.
  SharedInput(const Input& input, uint32_t first_argument, uint32_t side)
      : Input(input),
        line_{first_argument + side * Line::kFields},
        receivers_(line_[Line::kReceivers]),
        leads_(line_[Line::kLeads]),
        ready_(get_semaphore(2 * side)),
        arrived_(get_semaphore(2 * side + 1)) {
    if (leads_) noc_semaphore_set(in_l1<volatile uint32_t>(arrived_), 1);  // which is what it multicasts
  }

  ~SharedInput() {
    noc_async_write_barrier();
    noc_async_atomic_barrier();
  }

  __attribute__((noinline)) void start() {
    Input::start();
    if (leads_) return;
    noc_semaphore_set(in_l1<volatile uint32_t>(arrived_), 0);
    noc_semaphore_inc(line_.at_leader(ready_), 1);
  }

  template <typename T>
  void fill(T value, Int64 rows, Int64 columns) const {
    if (leads_) Input::fill(value, rows, columns);
  }

  void read(const Window& window) {
    if (leads_) Input::read(window);
  }

  // It comes before the `finish` of either operand, so that neither's leader waits for the other's block.
  __attribute__((noinline)) void send() const {
    if (!leads_ || receivers_ == 0) return;
    noc_async_write_barrier();  // the last block has looped back before its pages are read into again
    noc_async_read_barrier();
    noc_semaphore_wait(in_l1<volatile uint32_t>(ready_), receivers_);
    noc_semaphore_set(in_l1<volatile uint32_t>(ready_), 0);
    ckernel::load_blocking(in_l1<volatile uint32_t>(ready_));  // any stores land before the NoC reads
    // It loops back, as wolfpine 2.2, which checks these kernels' binaries, cannot leave the sender out.
    const uint32_t block = get_write_ptr(cb);
    noc_async_write_multicast_loopback_src(block, line_.at_all(block), tiles * get_tile_size(cb),
                                           receivers_ + 1,
                                           /*linked=*/true);
    noc_async_writes_flushed();  // on a Blackhole, the signal could overtake it
    noc_semaphore_set_multicast_loopback_src(arrived_, line_.at_all(arrived_), receivers_ + 1);
  }

  __attribute__((noinline)) void finish() const {
    if (!leads_) noc_semaphore_wait(in_l1<volatile uint32_t>(arrived_), 1);
    Input::finish();
  }

 private:
  const Line line_;
  const uint32_t receivers_, leads_, ready_, arrived_;
};

}  // namespace anytile
