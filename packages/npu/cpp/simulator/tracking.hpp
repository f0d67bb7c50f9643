// Follows a design's bytes through core's shadows, which find races and values that nothing wrote.
//
// That takes several times as long as the run itself. So, unless check="all" asks for more, it is done only
// while a design is young: its FIFOs are rings, and what goes wrong mostly does so the first time round.
#pragma once

#include <anytile/checks.hpp>
#include <span>
#include <utility>

#include "descriptor.hpp"

namespace anytile::npu {

// What is left for tracking, in steps. One is about an access to a shadow.
class Allowance {
 public:
  void renew() { *this = {}; }
  void spend(std::int64_t steps) { left_ -= steps; }
  // For a design that has computed with garbage, which is worth following to where it goes.
  void extend() { left_ += std::exchange(reserve_, 0); }

  // Ask before each event. It ends the tracking between two of them, and never inside one.
  bool lasts() {
    if (!sim::tracks_order) [[likely]]
      return false;
    return sim::tracks_order = left_ > 0 || sim::checks_all;
  }

 private:
  std::int64_t left_ = 100'000, reserve_ = 1'000'000;
};

inline Allowance allowance;

// For a mistake that a card lets pass: a warning, or under check="all" a fault. Its subject is the running
// actor.
void object_to(sim::Site site, const char* format, ...) __attribute__((format(printf, 2, 3)));

// A part of a stream whose bytes are alike.
struct Stretch {
  std::int64_t bytes;
  sim::Taint taint;
};

// A DMA's accesses to the next bytes of a descriptor. `found` starts as one good stretch of `bytes`.
void track_read(const Descriptor& descriptor, sim::Strand& by, Cursor at, std::int64_t bytes,
                std::vector<Stretch>& found);
void track_write(const Descriptor& descriptor, sim::Strand& by, Cursor at, std::span<const Stretch> stream);

}  // namespace anytile::npu
