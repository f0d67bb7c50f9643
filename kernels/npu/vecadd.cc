// The sum of two bfloat16 arrays, correctly rounded.
#include "common.h"

extern "C" void vecadd_bf16_1024(const bfloat16* __restrict a, const bfloat16* __restrict b,
                                 bfloat16* __restrict c) {
  constexpr int lanes = 32;
  const kernels::RoundToNearest rounding;
  // The sum is formed in float32, whose 24 bits are enough that rounding twice changes nothing.
  PIPELINED for (int i = 0; i < 1024; i += lanes) {
    aie::store_v(c + i, aie::add(aie::load_v<lanes>(a + i), aie::load_v<lanes>(b + i)));
  }
}

// So little work an element wants larger objects, over which the cost of each lock and descriptor is spread.
extern "C" void vecadd_bf16_4096(const bfloat16* __restrict a, const bfloat16* __restrict b,
                                 bfloat16* __restrict c) {
  for (int i = 0; i < 4096; i += 1024) vecadd_bf16_1024(a + i, b + i, c + i);
}
