// An engine that outlives a launch, as a configured chip does.
#include <algorithm>
#include <tuple>
#include <utility>

#include "state.hpp"

namespace anytile::sim {
namespace {

void truncate(auto& things, std::size_t count) {
  while (things.size() > count) things.pop_back();
}

}  // namespace

void EngineState::make_resident() {
  resident_ = {actors.size(), channels.size(), semaphores.size(), links.size(),  blocks.size(),
               copies.size(), shadows.size(),  strands_used_,     regions.size()};
}

void EngineState::begin_launch(bool timed) {
  for (const ActorState& actor : actors) {
    origin = std::max(origin, actor.now);
    if (actor.done) actor.strand->release_into(earlier_launches_);
  }
  strands_used_ = resident_.strands;
  for (const Turn& turn : std::exchange(turns_, {})) {
    if (turn.actor->number < resident_.actors) queue_turn({origin, turn.actor->number, turn.actor});
  }
  for (; actors.size() > resident_.actors; actors.pop_back()) forget(actors.back());
  truncate(channels, resident_.channels);
  truncate(semaphores, resident_.semaphores);
  truncate(links, resident_.links);
  truncate(blocks, resident_.blocks);
  truncate(copies, resident_.copies);
  truncate(shadows, resident_.shadows);
  truncate(regions, resident_.regions);

  for (ActorState& actor : actors) {
    actor.now = origin;
    actor.stalled = actor.arithmetic = 0;
    actor.stalls.clear();
    actor.waits.clear();
    actor.marks.clear();
    actor.open_zones.clear();
    actor.traced_until.reset();
  }
  for (ChannelState& channel : channels) {
    channel.popped_earlier = channel.popped();
    channel.high_water = 0;
  }
  for (LinkState& link : links) {
    link.bytes = 0;
    link.windows.clear();
  }
  is_timed = timed;
  traced_stalls = traced_marks = idle_polls_ = turns_since_poll_ = 0;
  warnings.clear();
}

void EngineState::set_aside() {
  set_aside_ = {tracks_order, on_access};
  active = nullptr;
}

void EngineState::take_up() {
  std::tie(tracks_order, on_access) = set_aside_;
  active = this;
}

void EngineState::forget(ActorState& actor) {
  for (StaticsCopy& copy : actor.statics) copy.drop();
  for (ChannelState& channel : channels) {
    for (ActorState** end :
         {&channel.producer, &channel.consumer, &channel.blocked_producer, &channel.blocked_consumer}) {
      if (*end == &actor) *end = nullptr;
    }
  }
  for (SemaphoreState& semaphore : semaphores) {
    std::erase(semaphore.waiters, &actor);
    std::erase(semaphore.signallers, &actor);
  }
  for (Group& group : groups_) ready_count_ -= std::erase(group.ready, &actor);
  std::erase(arrivals, &actor);
  std::erase(pollers, &actor);
}

}  // namespace anytile::sim
