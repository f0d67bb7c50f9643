// The cycle model. docs/cycles.md has the source of each figure, and the error of the whole.
#pragma once

#include <anytile/sim.hpp>

namespace anytile::npu::timing {

inline constexpr sim::Cycles descriptor = 4;  // a DMA takes a lock and loads its next descriptor
inline constexpr sim::Cycles burst = 4;       // a shim asks DRAM for its next burst
inline constexpr sim::Cycles lock = 6;        // a core acquires or releases
inline constexpr sim::Cycles call = 24;       // a kernel is entered and left
inline constexpr sim::Cycles command = 40;    // the sequence writes a descriptor or a register
inline constexpr sim::Cycles dram_latency = 150;

// As image.py's `Rates`.
struct Rates {
  std::int64_t stream, burst_bytes;
  double dram, dram_each_way, run_cycles;
};

// What all streams have in common: their width, and the way to DRAM, on which reads and writes have a path
// each.
class Interconnect {
 public:
  explicit Interconnect(const Rates& rates);

  sim::Cycles stream_cycles(std::int64_t bytes) const { return (bytes + rates_.stream - 1) / rates_.stream; }
  // What a shim adds to those, for bytes that lie in runs of `run`.
  sim::Cycles burst_cycles(std::int64_t bytes, std::int64_t run) const;
  // Returns the time at which the last of them has crossed.
  sim::Cycles cross_dram(sim::Cycles start, std::int64_t bytes, std::int64_t run, bool is_write);

 private:
  const Rates rates_;
  sim::Link &both_ways_, &reads_, &writes_;
};

}  // namespace anytile::npu::timing
