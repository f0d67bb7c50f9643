// The cycle model. docs/cycles.md states these assumptions; no hardware has checked them.
#pragma once

#include <anytile/sim.hpp>

namespace anytile::npu::timing {

inline constexpr std::size_t stream_bytes_per_cycle = 4;
inline constexpr sim::Cycles descriptor = 4;  // a DMA takes a lock and loads its next descriptor
inline constexpr sim::Cycles lock = 6;        // a core acquires or releases
inline constexpr sim::Cycles call = 24;       // a kernel is entered, and its loop's pipeline fills
inline constexpr sim::Cycles command = 40;    // the sequence writes a descriptor or a register
inline constexpr sim::Cycles dram_latency = 150;

}  // namespace anytile::npu::timing
