// Where float32 tiles wait while Dst is cleared: blocks, spilled values, running totals and values of a row.
//
// A frame is a circular buffer that is always pushed and popped whole, so that a slot keeps its address and,
// until it is saved to again, its contents. Between an `open` and a `close` it is the packer's.
#pragma once

#include "primitives.hpp"

namespace anytile {

struct Frame {
  Frame(uint32_t cb, uint32_t slots) : cb(cb), slots(slots) {
    cb_reserve_back(cb, slots);
    cb_push_back(cb, slots);
  }

  ~Frame() {
    wait();
    cb_pop_front(cb, slots);
  }

  void wait() const { cb_wait_front(cb, slots); }

  __attribute__((noinline)) void load(uint32_t slot, uint32_t to) const {
    wait();
    op::load(cb, slot, to);
  }

  // Loads a value that the slot has only in its first row, column or element.
  template <BroadcastType kKind>
  __attribute__((noinline)) void spread(uint32_t slot, uint32_t to) const {
    wait();
    op::spread<kKind>(cb, slot, to);
  }

  // Loads a running total, which at the start of a row is `identity`.
  void resume(uint32_t slot, bool starting, uint32_t identity, uint32_t to) const {
    starting ? op::fill(identity, to) : load(slot, to);
  }

  __attribute__((noinline)) void open() const {
    wait();
    cb_pop_front(cb, slots);
    cb_reserve_back(cb, slots);
    pack_reconfig_data_format(cb);
  }

  __attribute__((noinline)) void save(uint32_t from, uint32_t slot) const { pack_tile<true>(from, cb, slot); }

  __attribute__((noinline)) void close() const { cb_push_back(cb, slots); }

  const uint32_t cb, slots;
};

}  // namespace anytile
