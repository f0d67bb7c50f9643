// The words of one memory that kernels have been seen to poll, and when each last changed. A transfer's bytes
// move as it is issued, so without these a loop would get out before what it waits for had landed.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "anytile/sim.hpp"

namespace anytile::tensix {

class Flags {
 public:
  void add(uint32_t address, uint32_t bytes) {
    if (std::ranges::any_of(flags_, [&](const Flag& each) { return each.start == address; })) return;
    if (flags_.size() == most) flags_.erase(flags_.begin());
    flags_.push_back({address, address + bytes});
  }

  void change(uint32_t address, uint32_t bytes, sim::Cycles time) {
    for (Flag& each : flags_) {
      if (each.overlaps(address, bytes)) each.changed = std::max(each.changed, time);
    }
  }

  sim::Cycles last_change(uint32_t address, uint32_t bytes) const {
    sim::Cycles last = 0;
    for (const Flag& each : flags_) {
      if (each.overlaps(address, bytes)) last = std::max(last, each.changed);
    }
    return last;
  }

 private:
  static constexpr std::size_t most = 8;

  struct Flag {
    uint32_t start, end;
    sim::Cycles changed = 0;

    bool overlaps(uint32_t address, uint32_t bytes) const { return start < address + bytes && address < end; }
  };

  std::vector<Flag> flags_;
};

}  // namespace anytile::tensix
