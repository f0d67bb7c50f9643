// Buffer descriptors, and the tasks that chain them.
#pragma once

#include <limits>
#include <memory>
#include <vector>

#include "lock.hpp"
#include "memory.hpp"
#include "pattern.hpp"

namespace anytile::npu {

inline constexpr sim::Cycles never = std::numeric_limits<sim::Cycles>::max();

// The zeros, or other constant, that a memory tile's DMA sends around what it reads.
struct Padding {
  struct Level {
    std::int64_t size, stride_bytes, before, after;
  };
  std::vector<Level> levels;  // outermost first; none if there is no padding
  std::int64_t element_bytes = 0;

  void expand(const std::byte* from, std::int32_t word, std::vector<std::byte>& to,
              std::size_t level = 0) const;
};

struct Descriptor {
  const Object* array = nullptr;
  Pattern pattern;
  Padding padding;
  // Each time that it runs it moves on by `step` bytes, and it wraps after `iterations`.
  std::int64_t iterations = 1, step = 0, iteration = 0;

  Acquisition acquire;
  Lock* release = nullptr;
  std::int64_t release_value = 0;
  std::int64_t header = -1;  // a packet's type and id, where the header has them

  int number = -1;  // among its tile's, or -1 until it has one
  sim::Site site;
  sim::Site written_at;  // by the sequence. Hangs leave it out for FIFOs, so that like DMAs are listed as one
  // In a FIFO's chain: the bytes of the object that earlier descriptors move, and that all do.
  std::int64_t object_before = 0, object_bytes = 0;
  sim::Cycles overwritten = never;  // when the sequence wrote another over it
  std::shared_ptr<void> copy;       // owns `array`, once the host's own has gone
};

// The sequence runs ahead of the array on the host, so a task keeps the descriptors that it was started with.
// One that is overwritten too early, in modelled time, is a warning.
struct Task {
  std::vector<std::shared_ptr<Descriptor>> chain;
  int loops_to = -1;  // the link that follows the last, if the chain never ends
  std::int64_t runs = 1;
  bool issues_token = false;
  sim::Cycles started = 0;
  sim::Stamp after = {};  // what the sequence had done by then
};

}  // namespace anytile::npu
