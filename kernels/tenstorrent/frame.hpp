// Where tiles wait while Dst is cleared: blocks, spilled values, running totals and values of a row.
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

  // The first element of a slot, for all three of the cores that run a compute kernel.
  template <typename T>
  T first(uint32_t slot) const {
    wait();
    invalidate_l1_cache();
    const uint32_t word = read_tile_value(cb, slot, 0);
    return std::is_same_v<T, float> ? T(__builtin_bit_cast(float, word)) : T(Int32(word));
  }

  __attribute__((noinline)) void open() const {
    wait();
    cb_pop_front(cb, slots);
    cb_reserve_back(cb, slots);
    pack_reconfig_data_format(cb);
  }

  __attribute__((noinline)) void save(uint32_t from, uint32_t slot) const { pack_tile<true>(from, cb, slot); }

  __attribute__((noinline)) void close() const { cb_push_back(cb, slots); }

  // Ends a section of Dst that has one result.
  __attribute__((noinline)) void keep(uint32_t from, uint32_t slot) const {
    op::pack();
    open();
    save(from, slot);
    close();
    op::release();
  }

  const uint32_t cb, slots;
};

}  // namespace anytile
