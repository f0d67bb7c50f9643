// What holds data: the host's arrays, and the buffers of the tiles.
#pragma once

#include <anytile/sim.hpp>
#include <string>

namespace anytile::npu {

struct Object {
  std::string name;
  std::byte* data = nullptr;
  std::int64_t size = 0;
  const sim::Block* guard = nullptr;  // none for a host array
  bool held = true;                   // false while a FIFO's object is no core's to touch
  bool misaligned = false;            // on a card, for the widest vectors
  sim::Place place = {};
  std::int64_t address = -1;  // in its tile's memory, where that is known

  sim::Shadow* shadow = nullptr;     // none for an array that is only read, or once tracking has ended
  bool is_exclusive = false;         // to one core, or to whoever has its FIFO's lock: it cannot race
  sim::Site released_at = {};        // by a core, last
  mutable bool has_garbage = false;  // for a result: whether this launch has said so

  bool has(const void* address) const {
    return std::uintptr_t(address) - std::uintptr_t(data) < std::uintptr_t(size);
  }
};

inline std::string spell(sim::Place place) {
  const char* kind = place.row == 0 ? "shim (" : place.row == 1 ? "memory tile (" : "core (";
  return kind + std::to_string(place.col) + ", " + std::to_string(place.row) + ")";
}

}  // namespace anytile::npu
