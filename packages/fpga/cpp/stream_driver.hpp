// Clocks a simulated kernel, and plays the DMA engines at its AXI-Stream ports.
#pragma once

#include <anytile_rtl/model.hpp>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace anytile::fpga {

// One loop of a walk over memory, in elements. Each word takes `step` places along it.
struct Axis {
  std::int64_t size, stride, step;
};

// A word is the block that the last two axes span, and a packet is one pass along the last.
struct Port {
  std::string name;
  std::uintptr_t address;
  int element_bytes;
  std::vector<Axis> axes;
};

struct Job {
  std::vector<Port> inputs, outputs;
  std::vector<std::pair<std::string, std::uint32_t>> scalars;
  std::vector<std::string> probes;
  std::int64_t patience;                    // the cycles without a transfer that mean a stall
  std::optional<std::uint64_t> stall_seed;  // makes every port pause at random
  bool tracing;
};

// What was seen on a probe. A port has one too, which is 1 when a word crosses it.
struct Activity {
  std::int64_t cycles = 0;  // on which it was not zero
  std::uint32_t highest = 0, last = 0;
  std::vector<std::pair<std::int64_t, std::int64_t>> spans;  // of those cycles, when tracing
};

struct Outcome {
  std::int64_t cycles = 0;  // up to the last transfer
  bool stalled = false;
  std::string violation;  // of the AXI-Stream rules, or of the framing that the host expects
  std::vector<std::pair<std::string, Activity>> activity;
};

Outcome drive(anytile_rtl::Model& model, const Job& job);

}  // namespace anytile::fpga
