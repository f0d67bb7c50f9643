#include "network.hpp"

#include <cmath>

namespace anytile::tensix {
namespace {

// From Tenstorrent's description of the NoC.
constexpr Cycles hop = 9;
constexpr Cycles flits_in_a_router = 16;  // of one virtual channel

// Into and out of the NoC, and through L1. Fitted to a single transfer between cores.
constexpr Cycles endpoints = 33;

int step(int noc, int at, int size) {
  return noc == 0 ? (at + 1 == size ? 0 : at + 1) : (at ? at : size) - 1;
}

int distance(int noc, int from, int to, int size) {
  const int ahead = noc == 0 ? to - from : from - to;
  return ahead < 0 ? ahead + size : ahead;
}

}  // namespace

Network::Network(const NetworkModel& model, std::size_t banks)
    : model(model),
      routers_(2 * model.columns * model.rows),
      banks_(banks),
      dram_(sim::engine().add_link("DRAM", model.bank_bytes_per_cycle * static_cast<double>(banks))) {}

Cycles Network::hops(int noc, Node from, Node to) const {
  return distance(noc, from.x, to.x, model.columns) + distance(noc, from.y, to.y, model.rows);
}

Cycles Network::bank_cycles(uint32_t bytes) const {
  const uint32_t whole_flits = (flits(bytes) - 1) * model.flit_bytes;
  return std::lround(whole_flits / model.bank_bytes_per_cycle);
}

Node Network::follow_row(int noc, Node at, int x) {
  for (; at.x != x; at.x = step(noc, at.x, model.columns))
    path_.push_back(&router(noc, at.x, at.y).along_row);
  return at;
}

Node Network::follow_column(int noc, Node at, int y) {
  for (; at.y != y; at.y = step(noc, at.y, model.rows))
    path_.push_back(&router(noc, at.x, at.y).along_column);
  return at;
}

// NoC 0 goes right and then down, and NoC 1 up and then left.
void Network::follow(int noc, Node from, Node to) {
  path_.assign({&router(noc, from.x, from.y).in});
  noc == 0 ? follow_column(noc, follow_row(noc, from, to.x), to.y)
           : follow_row(noc, follow_column(noc, from, to.y), to.x);
}

Period Network::book(Calendar& calendar, Cycles earliest, Cycles cycles) const {
  calendar.forget_before(now_);
  const Period period = calendar.find(earliest, cycles);
  calendar.occupy(period);
  return period;
}

// One packet along `path_`. `ready` has the earliest times for its first flit and its last.
Journey Network::send(Period ready, uint32_t bytes, Calendar* bank) {
  const Cycles length = flits(bytes);
  passages_.clear();
  for (Calendar* link : path_) {
    link->forget_before(now_);
    const Period free = link->find(ready.start, length);
    passages_.push_back({free.start, std::max(free.end, ready.end)});
    ready = {free.start + hop, passages_.back().end + hop};
  }
  Cycles landed = passages_.back().end - hop;  // the way out of the last router is no hop
  if (bank) landed = std::max(landed, book(*bank, ready.start - 2 * hop, bank_cycles(bytes)).end);

  // What the routers ahead cannot take in stays on the links behind, and keeps others off them.
  Cycles cleared = landed + 2 * hop;
  for (std::size_t index = path_.size(); index-- > 0;) {
    Period& passage = passages_[index];
    cleared = std::max(passage.end + hop + flits_in_a_router, cleared) - hop - flits_in_a_router;
    path_[index]->occupy({passage.start, cleared});
  }
  return {cleared, landed + endpoints};
}

Journey Network::read(Cycles now, int noc, Node from, Node to, uint32_t bytes) {
  now_ = now;
  follow(noc, from, to);
  path_.push_back(&router(noc, to.x, to.y).out);
  const bool of_dram = from.bank >= 0;
  const Cycles asked = now + endpoints + hop * hops(noc, to, from) + (of_dram ? model.dram_read_latency : 0);
  if (of_dram) dram_.book(now, bytes, model.flit_bytes);
  Cycles& replies_left = router(noc, from.x, from.y).replies_left;
  Journey journey;
  for (uint32_t sent = 0; sent < bytes; sent += model.packet_bytes) {
    const uint32_t size = std::min(bytes - sent, model.packet_bytes);
    Cycles start = std::max(asked, replies_left);
    if (of_dram) {
      const Period fetched =
          book(banks_[from.bank], start, std::max(bank_cycles(size), model.dram_read_interval));
      start = std::max(fetched.start + flits(size), fetched.end) - flits(size);
    }
    journey = send({start, start}, size, nullptr);
    replies_left = journey.left;
  }
  journey.done = journey.landed;
  return journey;
}

Journey Network::write(Cycles now, int noc, Node from, Node to, uint32_t bytes) {
  now_ = now;
  follow(noc, from, to);
  path_.push_back(&router(noc, to.x, to.y).out);
  const bool to_dram = to.bank >= 0;
  if (to_dram) dram_.book(now, bytes, model.flit_bytes);
  Cycles& writes_left = router(noc, from.x, from.y).writes_left;
  Journey journey;
  for (uint32_t sent = 0; sent < bytes; sent += model.packet_bytes) {
    const Cycles start = std::max(now, writes_left);
    journey = send({start, start}, std::min(bytes - sent, model.packet_bytes),
                   to_dram ? &banks_[to.bank] : nullptr);
    writes_left = journey.left;
  }
  journey.done =
      journey.landed + (to_dram ? model.dram_write_latency : 0) + hop * hops(noc, to, from) + endpoints;
  return journey;
}

// It goes to the first corner, along that column, and from there along each row.
Journey Network::multicast(Cycles now, int noc, Node from, const Multicast& cast, uint32_t bytes) {
  now_ = now;
  follow(noc, from, cast.start);
  follow_column(noc, cast.start, cast.end.y);
  for (Node row = cast.start;; row.y = step(noc, row.y, model.rows)) {
    follow_row(noc, row, cast.end.x);
    for (int x = row.x;; x = step(noc, x, model.columns)) {
      if (x != from.x || row.y != from.y) path_.push_back(&router(noc, x, row.y).out);
      if (x == cast.end.x) break;
    }
    if (row.y == cast.end.y) break;
  }
  std::ranges::sort(path_);
  path_.erase(std::ranges::unique(path_).begin(), path_.end());

  // The farthest router must agree to a new path. On one that is held, only the acknowledgements take time.
  const Cycles farthest = flight(noc, from, cast, cast.end);
  Cycles& left = router(noc, from.x, from.y).writes_left;
  for (uint32_t sent = 0; sent < bytes; sent += model.packet_bytes) {
    const Cycles start = cast.has_path ? std::max(now, left + cast.receivers)
                                       : std::max(now, left) + model.path_setup + 2 * farthest;
    const Cycles length = flits(std::min(bytes - sent, model.packet_bytes));
    for (Calendar* link : path_) left = std::max(left, book(*link, start, length).end);
  }
  return {left, left + endpoints, left + 2 * endpoints + farthest + hop * hops(noc, cast.end, from)};
}

Cycles Network::flight(int noc, Node from, const Multicast& cast, Node to) const {
  return hop * (hops(noc, from, cast.start) + hops(noc, cast.start, to));
}

}  // namespace anytile::tensix
