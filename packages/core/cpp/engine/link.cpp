// Shared bandwidth. A transfer may be booked long before it starts, so a link keeps a calendar: time is
// cut into windows, and a transfer books what is left of each until all its bytes have a place.
#include <algorithm>
#include <cmath>

#include "state.hpp"

namespace anytile::sim {
namespace {

constexpr double window_cycles = 256;
// Past this many windows, which bounds the calendar's memory, transfers no longer contend.
constexpr std::size_t max_windows = std::size_t{1} << 24;

}  // namespace

std::size_t LinkState::first_open(std::size_t window) {
  while (true) {
    while (windows.size() <= window + 1) windows.push_back({0, static_cast<std::uint32_t>(windows.size())});
    const std::size_t next = windows[window].next_open;
    if (next == window) return window;
    windows[window].next_open = windows[next].next_open;
    window = next;
  }
}

Cycles Link::book(Cycles start, std::uint64_t bytes, double port_rate) {
  if (!is_timed) return start;
  auto& self = *static_cast<LinkState*>(this);
  const double capacity = self.bytes_per_cycle * window_cycles;
  const double rate = std::min(port_rate, self.bytes_per_cycle);
  self.bytes += bytes;

  double time = static_cast<double>(std::max(start, active->origin) - active->origin),
         left = static_cast<double>(bytes);
  for (auto index = static_cast<std::size_t>(time / window_cycles); left > 0 && index < max_windows;
       ++index) {
    index = self.first_open(index);
    LinkState::Window& window = self.windows[index];
    const double opens = static_cast<double>(index) * window_cycles;
    const double vacant = capacity - window.bytes;
    time = std::max(time, opens);
    const double booked = std::min({left, vacant, std::max(0.0, opens + window_cycles - time) * rate});
    window.bytes += static_cast<float>(booked);
    if (booked >= vacant) window.next_open = static_cast<std::uint32_t>(index + 1);
    time = std::max(time + booked / rate, opens + window.bytes / self.bytes_per_cycle);
    left -= booked;
  }
  return active->origin + static_cast<Cycles>(std::ceil(time + left / rate - 1e-3));
}

Link& Engine::add_link(const char* name, double bytes_per_cycle) {
  LinkState& link = active->links.emplace_back();
  link.label = name;
  link.bytes_per_cycle = bytes_per_cycle;
  return link;
}

}  // namespace anytile::sim
