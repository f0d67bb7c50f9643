// Compute calls that compile, since kernels name them in branches that they may not take, and fault if
// reached.
#pragma once

#include "anytile/tensix/kernel.hpp"

#define ANYTILE_UNSIMULATED(name) \
  template <auto...>              \
  void name(const auto&...) {     \
    tensix::unsimulated(#name);   \
  }

namespace ckernel {

// The chip's generator of random numbers
ANYTILE_UNSIMULATED(rand_tile_init)
ANYTILE_UNSIMULATED(rand_tile)
ANYTILE_UNSIMULATED(dropout_kernel_init)
ANYTILE_UNSIMULATED(dropout_tile)

}  // namespace ckernel
