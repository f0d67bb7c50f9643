#include "noc_timing.hpp"

namespace anytile::tensix {
namespace {

constexpr uint32_t largest_polled_read = 64;

Node node_of(Chip::Endpoint endpoint) {
  if (endpoint.core) return endpoint.core->node;
  const auto [x, y] = chip->model.dram_coordinates[endpoint.bank];
  return {x, y, endpoint.bank};
}

}  // namespace

void time_issue(Processor& self, Route route, bool reads, uint64_t address) {
  if (!chip->network) return;
  const NetworkModel& model = chip->network->model;
  const bool of_dram_page = address == self.last_page.address && self.last_page.in_dram;
  self.actor->now += of_dram_page ? model.dram_page_issue : reads ? model.read_issue : model.write_issue;
  Commands& commands = self.commands[route.noc];
  self.actor->stall_until(reads ? commands.oldest_read() : commands.write_left, "the NoC");
  self.take_turn();
}

Journey time_read(Processor& self, Route route, Chip::Endpoint from, uint64_t source, uint32_t bytes) {
  if (!chip->network) return {};
  Journey journey = chip->network->read(self.actor->now, route.noc, node_of(from), self.core.node, bytes);
  Commands& commands = self.commands[route.noc];
  commands.oldest_read() = journey.left;
  ++commands.reads;

  Flags& flags = from.core ? from.core->flags : chip->dram_flags[from.bank];
  const auto offset = static_cast<uint32_t>(source);
  if (std::exchange(commands.last_source, source) == source && bytes <= largest_polled_read)
    flags.add(offset, bytes);
  const Cycles reply = journey.landed - journey.left;
  journey.done = journey.landed = std::max(journey.left, flags.last_change(offset, bytes)) + reply;
  return journey;
}

Journey time_write(Processor& self, Route route, Chip::Endpoint to, uint32_t offset, uint32_t bytes) {
  if (!chip->network) return {};
  const Journey journey =
      chip->network->write(self.actor->now, route.noc, self.core.node, node_of(to), bytes);
  self.commands[route.noc].write_left = journey.left;
  if (!to.core) chip->dram_flags[to.bank].change(offset, bytes, journey.landed);
  return journey;
}

MulticastTimes::MulticastTimes(Processor& self, Route route, const Core& start, const Core& end,
                               uint32_t receivers, uint32_t bytes)
    : noc_(route.noc), from_(self.core.node) {
  if (!chip->network) return;
  Commands& commands = self.commands[noc_];
  cast_ = {start.node, end.node, receivers, std::exchange(commands.holds_path, route.linked)};
  static_cast<Journey&>(*this) = chip->network->multicast(self.actor->now, noc_, from_, cast_, bytes);
  commands.write_left = left;
}

Cycles MulticastTimes::landed_at(const Core& peer) const {
  return chip->network ? landed + chip->network->flight(noc_, from_, cast_, peer.node) : 0;
}

}  // namespace anytile::tensix
