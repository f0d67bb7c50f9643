// When a link or a DRAM bank is busy. A transfer is booked as it is issued, which may be long before it
// moves.
#pragma once

#include <algorithm>
#include <vector>

#include "anytile/sim.hpp"

namespace anytile::tensix {

struct Period {
  sim::Cycles start, end;
};

class Calendar {
 public:
  // The first free cycles from `earliest` on. They need not be consecutive, as packets interleave.
  Period find(sim::Cycles earliest, sim::Cycles cycles) {
    auto next = first_to_reach(earliest);
    if (next != busy_.end() && next->start <= earliest) earliest = next++->end;
    Period taken{earliest, earliest + cycles};
    for (; next != busy_.end() && next->start < taken.end; ++next) taken.end += next->end - next->start;
    return taken;
  }

  void occupy(Period period) {
    const auto first = first_to_reach(period.start);
    auto last = first;
    for (; last != busy_.end() && last->start <= period.end; ++last)
      period = {std::min(period.start, last->start), std::max(period.end, last->end)};
    if (first == last) return void(busy_.insert(first, period));
    *first = period;
    busy_.erase(first + 1, last);
  }

  // Keeps it short.
  void forget_before(sim::Cycles time) {
    if (busy_.size() > 64 && busy_[32].end < time) busy_.erase(busy_.begin(), busy_.begin() + 32);
  }

 private:
  std::vector<Period>::iterator first_to_reach(sim::Cycles time) {
    auto found = busy_.end();  // most bookings are near the end
    while (found != busy_.begin() && found[-1].end >= time) --found;
    return found;
  }

  std::vector<Period> busy_;  // in order, and none touches the next
};

}  // namespace anytile::tensix
