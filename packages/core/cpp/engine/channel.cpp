// Channels and semaphores: the two things that an actor can block on.
#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "state.hpp"

namespace anytile::sim {
namespace {

// A waiter that is further behind than this is ordered after more changes than it need be.
constexpr std::size_t max_remembered_changes = 256;

ChannelState& state(Channel* channel) { return *static_cast<ChannelState*>(channel); }

bool satisfied(Wait::Kind kind, std::uint32_t word, std::uint32_t wanted) {
  return kind == Wait::equal ? word == wanted : word >= wanted;
}

void block_on(ChannelState& channel, ActorState*& seat, Wait::Kind kind, std::uint32_t slots) {
  if (seat) {
    fault(current->site, "waits at the same end of %s as %s; a channel has one producer and one consumer",
          channel.name(), seat->name());
  }
  seat = &running();
  active->block({.kind = kind, .wanted = slots, .channel = &channel});
}

void wake_if(ActorState*& seat, std::uint32_t available) {
  if (seat && seat->wait.wanted <= available) active->make_ready(*std::exchange(seat, nullptr));
}

// A waiter looks at the last slot that it needs, which may be any of these.
void stamp_slots(std::vector<Stamp>& ring, std::uint64_t mask, std::uint64_t first, std::uint32_t slots) {
  if (!current || slots == 0) return;
  ring.resize(mask + 1);
  current->strand->release(ring[first & mask]);
  for (std::uint32_t slot = 1; slot < slots; ++slot) ring[(first + slot) & mask] = ring[first & mask];
}

void acquire_slot(const std::vector<Stamp>& ring, std::uint64_t position) {
  if (!ring.empty()) current->strand->acquire(ring[position]);
}

}  // namespace

ChannelState::ChannelState(Named named, std::uint32_t depth, std::size_t slot_bytes, const char* unit)
    : Named(std::move(named)),
      slot_bytes(slot_bytes),
      unit(unit),
      until_filled(label + " empty"),
      until_free(label + " full"),
      mask(std::bit_ceil(std::uint64_t{depth}) - 1),
      push_times(mask + 1),
      pop_times(mask + 1) {
  depth_ = depth;
}

// The high-water mark is in modelled time, not in the order that the host ran things. It rises when slot
// `i` is pushed before slot `i - high_water` is popped; whichever of the two the host runs second looks.
void ChannelState::fill(std::uint32_t slots, Cycles time) {
  last_push = time = std::max(time, last_push);
  for (const std::uint64_t end = pushed_ + slots; pushed_ < end; ++pushed_) {
    push_times[pushed_ & mask] = time;
    while (high_water < depth_ && pushed_ >= high_water && pushed_ - high_water < popped_ &&
           pop_times[(pushed_ - high_water) & mask] > time) {
      ++high_water;
    }
  }
}

void ChannelState::drain(std::uint32_t slots, Cycles time) {
  last_pop = time = std::max(time, last_pop);
  high_water = std::max(high_water, slots);
  for (const std::uint64_t end = popped_ + slots; popped_ < end; ++popped_) {
    pop_times[popped_ & mask] = time;
    while (popped_ + high_water < pushed_ && push_times[(popped_ + high_water) & mask] < time) ++high_water;
  }
}

void Channel::reserve(std::uint32_t slots, Site site) {
  ChannelState& self = state(this);
  current->site = site;
  if (!self.producer) self.producer = &running();
  self.reserve_site = site;
  active->shuffle();
  while (room() < slots) block_on(self, self.blocked_producer, Wait::room, slots);
  self.reserved = pushed_ + slots;
  if (slots > 0 && self.reserved > depth_) {
    const std::uint64_t last = (self.reserved - 1 - depth_) & self.mask;
    current->stall_until(self.pop_times[last], self.until_free.c_str());
    acquire_slot(self.pop_stamps, last);
  }
}

void Channel::wait(std::uint32_t slots, Site site) {
  ChannelState& self = state(this);
  current->site = site;
  if (!self.consumer) self.consumer = &running();
  self.wait_site = site;
  active->shuffle();
  while (filled() < slots) block_on(self, self.blocked_consumer, Wait::filled, slots);
  self.awaited = popped_ + slots;
  if (slots > 0) {
    const std::uint64_t last = (self.awaited - 1) & self.mask;
    current->stall_until(self.push_times[last], self.until_filled.c_str());
    acquire_slot(self.push_stamps, last);
  }
}

void Channel::push_at(std::uint32_t slots, Cycles time) {
  ChannelState& self = state(this);
  if (slots > room()) fault({}, "pushes %u into %s, which has room for %u", slots, name(), room());
  if (tracks_order) [[unlikely]]
    stamp_slots(self.push_stamps, self.mask, pushed_, slots);
  self.fill(slots, time);
  tick();
  wake_if(self.blocked_consumer, filled());
  active->shuffle();
}

void Channel::pop_at(std::uint32_t slots, Cycles time) {
  ChannelState& self = state(this);
  if (slots > filled()) fault({}, "pops %u from %s, which holds %u", slots, name(), filled());
  if (tracks_order) [[unlikely]]
    stamp_slots(self.pop_stamps, self.mask, popped_, slots);
  self.drain(slots, time);
  tick();
  wake_if(self.blocked_producer, room());
  active->shuffle();
}

const char* Channel::name() const { return static_cast<const ChannelState*>(this)->label.c_str(); }

void Channel::connect(Actor* producer, Actor* consumer) {
  if (producer) state(this).producer = static_cast<ActorState*>(producer);
  if (consumer) state(this).consumer = static_cast<ActorState*>(consumer);
}

void Channel::preload(std::uint32_t slots) {
  if (slots > room()) throw std::invalid_argument(state(this).label + " is preloaded beyond its depth");
  state(this).fill(slots, 0);
  state(this).preloaded += slots;
}

void Channel::allow_leftovers() { state(this).reports_leftovers = false; }

void SemaphoreState::acquire(auto satisfied) {
  auto first = changes.end() - 1;
  while (first != changes.begin() && satisfied(first->value) && satisfied(first[-1].value)) --first;
  current->stall_until(first->time, label.c_str());
  if (tracks_order) current->strand->acquire(first->stamp);
}

void Semaphore::observe() {
  auto& self = *static_cast<SemaphoreState*>(this);
  take_turn();
  self.acquire([&](std::uint32_t word) { return word == *self.word; });
}

void Semaphore::wait(Until until, std::uint32_t value, Site site) {
  auto& self = *static_cast<SemaphoreState*>(this);
  const Wait::Kind kind = until == Until::equal ? Wait::equal : Wait::at_least;
  current->site = site;
  active->shuffle();
  take_turn();
  while (!satisfied(kind, *self.word, value)) {
    self.waiters.push_back(&running());
    active->block({.kind = kind, .wanted = value, .semaphore = &self});
  }
  self.acquire([&](std::uint32_t word) { return satisfied(kind, word, value); });
}

void Semaphore::changed(Cycles time) {
  auto& self = *static_cast<SemaphoreState*>(this);
  if (current) expect(*current);
  if ((tracks_order || is_timed) && current) {
    Stamp& stamp = self.changes.emplace_back(self.changes.back()).stamp;
    if (tracks_order) current->strand->release_into(stamp);
    if (self.changes.size() > max_remembered_changes) self.changes.pop_front();
  }
  SemaphoreState::Change& change = self.changes.back();
  change.value = *self.word;
  change.time = std::max(change.time, time);
  tick();
  std::erase_if(self.waiters, [&](ActorState* waiter) {
    const bool wakes = satisfied(waiter->wait.kind, *self.word, waiter->wait.wanted);
    if (wakes) active->make_ready(*waiter);
    return wakes;
  });
}

void Semaphore::expect(Actor& signaller) {
  auto& known = static_cast<SemaphoreState*>(this)->signallers;
  auto* actor = static_cast<ActorState*>(&signaller);
  if (std::ranges::find(known, actor) == known.end()) known.push_back(actor);
}

Channel& Engine::add_channel(const char* name, Place place, std::uint32_t depth, std::size_t slot_bytes,
                             const char* unit) {
  return active->channels.emplace_back(Named{name, place}, depth, slot_bytes, unit);
}

Semaphore& Engine::add_semaphore(const char* name, Place place, const volatile std::uint32_t* word) {
  SemaphoreState& semaphore = active->semaphores.emplace_back();
  semaphore.label = name;
  semaphore.where = place;
  semaphore.word = word;
  semaphore.changes.push_back({*word, 0, {}});
  return semaphore;
}

}  // namespace anytile::sim
