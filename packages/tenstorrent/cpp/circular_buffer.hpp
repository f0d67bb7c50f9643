// The parts of a circular buffer's protocol that the rest of the simulator needs. A compute kernel's packer
// may take its steps later than its source says, so they are apart from the calls that kernels make.
#pragma once

#include "chip.hpp"

namespace anytile::tensix {

void reserve_pages(Processor&, Site, CircularBuffer&, uint32_t pages);
void push_pages(Processor&, Site, CircularBuffer&, uint32_t pages, Cycles time);

// The L1 address of `bytes` that start `page` pages into what the kernel has waited for, or has reserved.
uint32_t granted_address(Processor&, Site, CircularBuffer&, bool at_back, uint32_t page, uint32_t bytes);

// Faults if a producer stores to, or a consumer uses, a page that may be in the other's hands.
void check_held(const Processor&, Site, const char* action, uint32_t index, uint32_t address, uint32_t bytes,
                bool store);

// How many bytes of a load that has passed `check_held` are left for the shadows to judge.
uint32_t bytes_to_watch(const Processor&, uint32_t index, uint32_t address, uint32_t bytes);

void check_at_end(const CircularBuffer&);

}  // namespace anytile::tensix
