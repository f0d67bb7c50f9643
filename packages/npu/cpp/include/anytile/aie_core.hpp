// What a simulated AIE core keeps between kernel calls. The simulator and compiled kernels share it.
#pragma once

#include <anytile/sim.hpp>
#include <cstdint>

namespace anytile::aie {

// A core's own streams. These block, and let other cores run meanwhile.
class Ports {
 public:
  enum class Kind { stream, cascade };

  // `last` ends a packet.
  virtual void put(Kind kind, const void* data, std::size_t bytes, bool last, sim::Site site) = 0;
  virtual void get(Kind kind, void* data, std::size_t bytes, sim::Site site) = 0;
};

struct CoreState {
  Ports* ports = nullptr;
  bool is_trial = false;  // a call that the simulator will take back

  // The two mode registers, as the chip encodes them. A core starts on floor, without saturation.
  std::uint32_t rounding = 0;
  std::uint32_t saturation = 0;

  // Instructions issued, by the VLIW slot that takes them.
  std::uint64_t loads = 0;
  std::uint64_t stores = 0;
  std::uint64_t vector_ops = 0;
  std::uint64_t moves = 0;
  std::uint64_t scalar_ops = 0;
  std::uint64_t stalls = 0;      // cycles in which it waits for a result, and issues nothing
  std::uint64_t arithmetic = 0;  // the vector instructions of all the cycles that have been taken

  // The modelled cycles since the last call: those of the busiest slot, and the stalls.
  std::uint64_t take_cycles() {
    std::uint64_t cycles = (loads + 1) / 2;  // a core has two load units
    if (stores > cycles) cycles = stores;
    if (vector_ops > cycles) cycles = vector_ops;
    if (moves > cycles) cycles = moves;
    if (scalar_ops > cycles) cycles = scalar_ops;
    cycles += stalls;
    arithmetic += vector_ops;
    loads = stores = vector_ops = moves = scalar_ops = stalls = 0;
    return cycles;
  }
};

}  // namespace anytile::aie

// Every kernel library exports this. The simulator copies a core's state in before a call, and asks for it
// after.
extern "C" __attribute__((visibility("default"))) anytile::aie::CoreState* anytile_aie_core();
