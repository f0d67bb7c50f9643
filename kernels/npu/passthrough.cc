// Copies, under mlir-aie's names. -DBIT_WIDTH gives the element's size: 8, 16 or 32.
#include "common.h"

#ifndef BIT_WIDTH
#define BIT_WIDTH 32
#endif

extern "C" {

void passThroughLine(const uint8_t* __restrict in, uint8_t* __restrict out, int32_t count) {
  constexpr int lanes = 64;
  const int bytes = count * (BIT_WIDTH / 8);
  int i = 0;
  PIPELINED for (; i + lanes <= bytes; i += lanes) aie::store_v(out + i, aie::load_v<lanes>(in + i));
  for (; i < bytes; ++i) out[i] = in[i];
}

void passThroughTile(const uint8_t* in, uint8_t* out, int32_t height, int32_t width) {
  passThroughLine(in, out, height * width);
}

}  // extern "C"
