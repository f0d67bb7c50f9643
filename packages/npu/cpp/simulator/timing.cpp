#include "timing.hpp"

#include <algorithm>

namespace anytile::npu::timing {

Interconnect::Interconnect(const Rates& rates)
    : rates_(rates),
      both_ways_(sim::engine().add_link("DRAM", rates.dram)),
      reads_(sim::engine().add_link("DRAM", rates.dram_each_way)),
      writes_(sim::engine().add_link("DRAM", rates.dram_each_way)) {}

sim::Cycles Interconnect::burst_cycles(std::int64_t bytes, std::int64_t run) const {
  const std::int64_t bursts_a_run = (run + rates_.burst_bytes - 1) / rates_.burst_bytes;
  return static_cast<sim::Cycles>(static_cast<double>(burst * bursts_a_run) * bytes / run);
}

sim::Cycles Interconnect::cross_dram(sim::Cycles start, std::int64_t bytes, std::int64_t run, bool is_write) {
  // However short a run is, it holds its path for as long as a longer one would.
  const double stretch = std::max(1.0, rates_.run_cycles * rates_.dram_each_way / run);
  const sim::Cycles end = both_ways_.transfer(start, bytes, rates_.stream);
  return std::max(end, (is_write ? writes_ : reads_).book(start, bytes * stretch, rates_.stream * stretch));
}

}  // namespace anytile::npu::timing
