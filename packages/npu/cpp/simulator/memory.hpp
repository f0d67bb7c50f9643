// What holds data: host arrays, buffers, and the rings of objects behind FIFOs.
#pragma once

#include <anytile/sim.hpp>
#include <string>
#include <vector>

namespace anytile::npu {

struct Object {
  std::string name;
  std::byte* data = nullptr;
  std::int64_t size = 0;
  const sim::Block* guard = nullptr;  // none for a host array
  bool held = true;                   // false while a FIFO's object is no core's to touch
  bool misaligned = false;            // on a card, for the widest vectors
};

// The objects `first` to `first + depth`. Each has the same segments, and a channel counts each segment.
struct Pool {
  std::size_t first = 0;
  std::size_t depth = 0;
  std::size_t preloaded = 0;
  bool synchronized = true;
  std::vector<sim::Channel*> segments;
};

struct Lock {
  std::string name;
  std::uint32_t value = 0;
  sim::Semaphore* semaphore = nullptr;
};

}  // namespace anytile::npu
