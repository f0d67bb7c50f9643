// Races, and values that nothing wrote: the engine's shadows, laid over L1, DRAM and Dst.
//
// A kernel may move garbage about, as padding is. It is reported only where it reaches a buffer of the
// host's. Each function here stands for one access, after its bounds have been checked. Call it only if
// `watches()`.
#pragma once

#include "chip.hpp"

namespace anytile::tensix {

// Counts an access against those that the launch has left to watch.
inline bool watches() {
  if (chip->accesses_to_watch == 0) return false;
  if (--chip->accesses_to_watch == 0) sim::tracks_order = false;
  return sim::tracks_order;
}

void watch_load(Processor&, Site, uint32_t address, uint32_t bytes);
void watch_store(Processor&, Site, uint32_t address, uint32_t bytes);
// Around the yield of a kernel that polls L1.
void watch_poll(Processor&, uint32_t address);

void watch_copy(Site, Core& from, uint32_t source, Core& to, uint32_t destination, uint32_t bytes);
void watch_fill(Site, Core&, uint32_t address, uint32_t bytes);
// Any word of L1 may serve as a semaphore.
enum class Signal { increment, same_value, new_value };
void watch_signal(Site, Core&, uint32_t address, Signal);
void watch_wait(Core&, uint32_t address);

// Of one run of a transfer's bytes. `offset` counts in the host's copy of the buffer.
void watch_dram(Processor&, Site, Buffer&, std::size_t offset, const std::byte* stored, uint32_t local,
                uint32_t bytes, bool outward);

Garbage watch_unpack(Site, Core&, uint32_t address, uint32_t bytes);
// Only a plain tile has its face rows in order. For anything else, `garbage` must be all or nothing.
void watch_pack(Site, Core&, uint32_t address, uint32_t bytes, Garbage, bool accumulates);

}  // namespace anytile::tensix
