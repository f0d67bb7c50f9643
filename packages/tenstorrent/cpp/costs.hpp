// What a core's own work costs, in cycles. docs/cycles.md gives the sources, and network.hpp has the NoC.
#pragma once

#include <algorithm>
#include <cstdint>

#include "anytile/sim.hpp"

namespace anytile::tensix::cost {

using sim::Cycles;

// ---- From Tenstorrent's description of the Wormhole's instruction set.

inline constexpr Cycles l1_load = 2;   // with four in flight, as a loop has them
inline constexpr Cycles l1_store = 5;  // a narrow store reads, changes and writes 128 bits

inline constexpr Cycles matrix_phase = 16;      // a product of tiles, in steps of 8 x 16 by 16 x 16
inline constexpr Cycles elementwise_phase = 8;  // a tile, at 8 x 16 a cycle
inline constexpr Cycles reduction_phase = 4;    // a tile, at a face a cycle
inline constexpr Cycles sfpu_instruction = 32;  // a tile, at 32 lanes a cycle

// The two unpackers share 64 bytes a cycle, and an operand first waits for its address.
constexpr Cycles unpack(uint32_t bytes) { return 2 + bytes / 64; }

// Four packers each write 16 bytes a cycle, or add them to what is there in two.
constexpr Cycles pack(uint32_t bytes, bool accumulates) { return bytes / 64 << accumulates; }

// ---- Estimates.

inline constexpr Cycles call = 8;  // of a circular buffer, a barrier or a semaphore
inline constexpr Cycles init = 40;
inline constexpr Cycles simple_sfpu = 5 * sfpu_instruction, iterative_sfpu = 20 * sfpu_instruction;

// A loop of loads and stores, a word at a time: memcpy, or the assignment of a struct.
constexpr Cycles l1_access(uint32_t bytes, bool store) {
  return Cycles{std::max(bytes / 4, 1u)} * (store ? l1_store : l1_load);
}

}  // namespace anytile::tensix::cost
