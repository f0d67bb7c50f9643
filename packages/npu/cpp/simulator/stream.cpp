#include "stream.hpp"

namespace anytile::npu {
namespace {

constexpr std::uint32_t packet_id_mask = 31;
constexpr std::int64_t steps_a_hop = 4;

}  // namespace

void Sink::wake_senders() {
  for (sim::Actor* sender : waiting_) sender->wake();
  waiting_.clear();
}

void Outlet::send(Cursor& data, sim::Site site, const Descriptor* source) {
  while (routes.empty()) await(nullptr, site);
  if (routes[0].packet < 0) return deliver(data, routes[0].stops, site, source);
  if (!route_) begin_packet(data, site);
  deliver(data, route_->stops, site, source);
}

void Outlet::begin_packet(Cursor& data, sim::Site site) {
  std::uint32_t header = 0;
  data.gather(reinterpret_cast<std::byte*>(&header), sizeof header);
  const int id = header & packet_id_mask;
  const auto found = std::ranges::find(routes, id, &Route::packet);
  if (found == routes.end()) {
    sim::fault(site,
               "sends a packet with the id %d, and no packet flow takes that from here; give the transfer "
               "the packet= of a flow, or add one",
               id);
  }
  route_ = &*found;
  const auto is_busy = [](const Route::Stop& stop) { return stop.sink->owner_ != nullptr; };
  sim::take_turn();
  for (auto& stops = route_->stops; std::ranges::any_of(stops, is_busy); sim::take_turn()) {
    await(std::ranges::find_if(stops, is_busy)->sink, site);
  }
  keeping_header_.clear();
  for (const Route::Stop& stop : route_->stops) {
    stop.sink->owner_ = this;
    if (stop.keeps_header) keeping_header_.push_back(stop);
  }
  Cursor word(reinterpret_cast<std::byte*>(&header), Pattern(0, sizeof header));
  if (!keeping_header_.empty()) deliver(word, keeping_header_, site, nullptr);
}

void Outlet::end_packet() {
  if (!route_) return;
  for (const Route::Stop& stop : route_->stops) {
    stop.sink->owner_ = nullptr;
    stop.sink->ready_at = std::max(stop.sink->ready_at, sim::current->now);
    stop.sink->wake_senders();
  }
  route_ = nullptr;
}

void Outlet::await(Sink* sink, sim::Site site) {
  if ((awaited_ = sink)) sink->waiting_.push_back(sim::current);
  sim::suspend(*this, site);
}

void Outlet::deliver(Cursor& data, const std::vector<Route::Stop>& stops, sim::Site site,
                     const Descriptor* source) {
  sim::Actor& actor = *sim::current;
  while (data.remaining() > 0) {
    std::int64_t bytes = data.remaining();
    bool loads_descriptor = !is_a_cores;
    for (const auto& [sink, _] : stops) {
      while (sink->cursor.remaining() == 0) await(sink, site);
      actor.stall_until(sink->ready_at, sink->stall);
      bytes = std::min(bytes, sink->cursor.remaining());
      loads_descriptor &= !sink->is_a_cores;
    }
    if (allowance.lasts()) track(data, stops, bytes, source);
    copy(data, stops, bytes);
    bytes_sent += bytes;

    if (loads_descriptor) actor.now += timing::descriptor;
    spend_cycles(data, stops, bytes);
    for (const auto& [sink, _] : stops) sink->received(bytes);
  }
}

void Outlet::spend_cycles(const Cursor& data, const std::vector<Route::Stop>& stops, std::int64_t bytes) {
  sim::Actor& actor = *sim::current;
  if (!sim::is_timed) return void(actor.now += interconnect->stream_cycles(bytes));
  sim::Cycles bursts = 0, crossed = 0;
  const auto cross_dram = [&](const Cursor& in_dram, bool is_write) {
    bursts = std::max(bursts, interconnect->burst_cycles(bytes, in_dram.run()));
    crossed = std::max(crossed, interconnect->cross_dram(actor.now, bytes, in_dram.run(), is_write));
  };
  if (is_host) cross_dram(data, false);
  for (const auto& [sink, _] : stops) {
    if (sink->is_host) cross_dram(sink->cursor, true);
  }
  actor.now += interconnect->stream_cycles(bytes) + bursts;
  actor.stall_until(crossed, "DRAM");
}

void Outlet::track(const Cursor& data, const std::vector<Route::Stop>& stops, std::int64_t bytes,
                   const Descriptor* source) {
  stretches_.assign(1, {bytes, 0});
  if (source) track_read(*source, *sender_.strand, data, bytes, stretches_);
  for (const auto& [sink, _] : stops) {
    sim::Strand& strand = *sink->agent().strand;
    strand.follow(*sender_.strand);
    allowance.spend(steps_a_hop);
    if (const Descriptor* filled = sink->descriptor()) track_write(*filled, strand, sink->cursor, stretches_);
  }
}

void Outlet::copy(Cursor& data, const std::vector<Route::Stop>& stops, std::int64_t bytes) {
  std::byte* start;
  if (data.is_contiguous()) {
    start = data.take(bytes);
  } else if (stops.size() == 1 && stops[0].sink->cursor.is_contiguous()) {
    return data.gather(stops[0].sink->cursor.take(bytes), bytes);
  } else {
    in_flight_.resize(bytes);
    data.gather(start = in_flight_.data(), bytes);
  }
  for (const auto& [sink, _] : stops) sink->cursor.scatter(start, bytes);
}

void Outlet::explain(Report& report) const {
  if (!awaited_) return report.wish("has data to send, and no flow begins at its port");
  const std::string packet = route_ ? "holds packet " + std::to_string(route_->packet) + ", and " : "";
  const Outlet* owner = awaited_->owner_;
  if (!owner || owner == this) return report.wish((packet + awaited_->refusal(report)).c_str());
  owner->sender_.blame(report);
  report.wish((packet + "waits for " + awaited_->agent().name + ", which is in the middle of packet " +
               std::to_string(owner->route_->packet))
                  .c_str());
}

Inlet::Inlet(Agent& core) : core_(core) {
  is_a_cores = true;
  stall = "a core's stream";
  make_room();
}

void Inlet::make_room() {
  if (words_.size() == depth || cursor.remaining() > 0) return;
  ready_at = freed_at_[(words_read_ + words_.size()) % depth];
  cursor = {reinterpret_cast<std::byte*>(&arriving_), Pattern(0, sizeof arriving_)};
  wake_senders();
}

void Inlet::received(std::int64_t) {
  words_.push_back({arriving_, sim::current->now});
  sim::progress();
  if (core_waits_) core_.actor->wake();
  make_room();
}

std::uint32_t Inlet::get(sim::Site site) {
  for (core_waits_ = true; words_.empty();) sim::suspend(*this, site);
  core_waits_ = false;
  if (sim::tracks_order) core_.strand->follow(*port_.strand);
  const Word word = words_.front();
  sim::current->stall_until(word.time, "its stream");
  freed_at_[words_read_++ % depth] = sim::current->now;
  words_.pop_front();
  make_room();
  return word.value;
}

std::string Inlet::refusal(Report& report) const {
  core_.blame(report);
  return "waits for " + core_.name + " to read its stream";
}

void Inlet::explain(Report& report) const {
  report.wish(port_.blame(report) ? "waits for a word from its stream"
                                  : "waits for a word from its stream, and no flow leads there");
}

void Cascade::put(const std::byte* data, std::size_t bytes, sim::Site site) {
  for (std::size_t done = 0; done < bytes; done += word_bytes) {
    words_.reserve(1, site);
    std::memcpy(ring_[words_.pushed() % depth].data(), data + done, std::min(word_bytes, bytes - done));
    words_.push(1);
  }
}

void Cascade::get(std::byte* data, std::size_t bytes, sim::Site site) {
  for (std::size_t done = 0; done < bytes; done += word_bytes) {
    words_.wait(1, site);
    std::memcpy(data + done, ring_[words_.popped() % depth].data(), std::min(word_bytes, bytes - done));
    words_.pop(1);
  }
}

}  // namespace anytile::npu
