// What every kernel here starts with.
#pragma once

// Spares the simulator's headers the standard library. AMD's do not know the name.
#define ANYTILE_AIE_LEAN

#include <stdint.h>

#include <aie_api/aie.hpp>

// Stands before a loop. Peano pipelines what it can unasked, and Chess and the cycle model go by a hint.
#ifdef __chess__
#define PIPELINED [[chess::prepare_for_pipelining]]
#else
#define PIPELINED
#endif

namespace kernels {

// A core rounds down until told otherwise, and keeps the mode for the next kernel, which may count on it.
class RoundToNearest {
 public:
  RoundToNearest() : previous_(aie::swap_rounding(aie::rounding_mode::conv_even)) {}
  ~RoundToNearest() { aie::set_rounding(previous_); }

 private:
  aie::rounding_mode previous_;
};

}  // namespace kernels
