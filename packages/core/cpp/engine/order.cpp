// Vector clocks. They are sparse, as most of a chip's hundreds of strands never hear of one another.
#include <algorithm>

#include "state.hpp"

namespace anytile::sim {

bool checks_all = false;
bool tracks_order = false;

bool Stamp::covers(std::uint32_t strand, std::uint32_t tick) const {
  const auto found = std::ranges::lower_bound(latest_, strand, {}, &Event::strand);
  return found != latest_.end() && found->strand == strand && found->tick >= tick;
}

void Stamp::merge(const Stamp& other) {
  const std::size_t known = latest_.size();
  std::size_t mine = 0;
  for (const Event& event : other.latest_) {
    while (mine < known && latest_[mine].strand < event.strand) ++mine;
    if (mine < known && latest_[mine].strand == event.strand) {
      latest_[mine].tick = std::max(latest_[mine].tick, event.tick);
    } else {
      latest_.push_back(event);
    }
  }
  if (latest_.size() > known)
    std::ranges::inplace_merge(latest_, latest_.begin() + known, {}, &Event::strand);
}

// A strand always knows of its own latest tick.
void Strand::advance() {
  auto& events = known_.latest_;
  auto own = std::ranges::lower_bound(events, number_, {}, &Stamp::Event::strand);
  if (own == events.end() || own->strand != number_) own = events.insert(own, {number_, 0});
  own->tick = ++tick_;
}

void Strand::release(Stamp& stamp) {
  if (!tracks_order) return;
  stamp = known_;
  advance();
}

void Strand::release_into(Stamp& stamp) {
  if (!tracks_order) return;
  stamp.merge(known_);
  advance();
}

void Strand::acquire(const Stamp& stamp) {
  if (tracks_order) known_.merge(stamp);
}

void Strand::follow(Strand& other) {
  if (&other != this) other.release_into(known_);
}

Strand& EngineState::new_strand(const Named& named) {
  if (strands_used_ == strands_.size()) strands_.emplace_back().number_ = strands_used_;
  Strand& strand = strands_[strands_used_++];
  strand.name_ = interned(named.with_place());
  strand.advance();
  strand.acquire(earlier_launches_);
  if (current) strand.follow(*current->strand);
  return strand;
}

Strand& Engine::add_strand(const char* name, Place place) { return active->new_strand({name, place}); }

}  // namespace anytile::sim
