// What a profiled run keeps of each actor's time: its stalls, and the zones and events that it marked.
#include <algorithm>

#include "state.hpp"

namespace anytile::sim {
namespace {

// Of stalls, and of marks. Each actor may have the second number, however many the others have.
constexpr std::size_t max_traced = 200'000, min_traced_per_actor = 500;

void trace_stall(ActorState& actor, Cycles until, const char* why) {
  const auto total = std::ranges::find(actor.waits, why, &std::pair<const char*, Cycles>::first);
  (total == actor.waits.end() ? actor.waits.emplace_back(why, 0) : *total).second += until - actor.now;
  if (actor.traced_until) return;
  std::vector<Stall>& stalls = actor.stalls;
  if (!stalls.empty() && stalls.back().end == actor.now && stalls.back().why == why) {
    stalls.back().end = until;
  } else if (++active->traced_stalls <= max_traced || stalls.size() < min_traced_per_actor) {
    stalls.push_back({actor.now, until, why});
  } else {
    actor.traced_until = actor.now;
  }
}

void trace_mark(const char* name, std::optional<Cycles> end) {
  ActorState& actor = running();
  if (++active->traced_marks <= max_traced || actor.marks.size() < min_traced_per_actor) {
    actor.marks.push_back({actor.now, end, name});
  } else if (!actor.traced_until) {
    actor.traced_until = actor.now;
  }
}

}  // namespace

void Actor::stall_until(Cycles time, const char* why) {
  if (time <= now) return;
  auto& self = *static_cast<ActorState*>(this);
  self.stalled += time - now;
  if (is_timed) trace_stall(self, time, why);
  now = time;
}

void begin_zone(const char* name) {
  if (!current || !is_timed) return;
  running().open_zones.push_back(running().marks.size());
  trace_mark(name, Mark::open);
}

void end_zone() {
  if (!current || running().open_zones.empty()) return;
  ActorState& actor = running();
  if (actor.open_zones.back() < actor.marks.size()) actor.marks[actor.open_zones.back()].end = actor.now;
  actor.open_zones.pop_back();
}

void event(const char* name) {
  if (current && is_timed) trace_mark(name, std::nullopt);
}

}  // namespace anytile::sim
