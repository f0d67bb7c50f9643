// An array times a factor, under mlir-aie's names. -DBIT_WIDTH gives the element's size: 16 or 32.
#include "common.h"

#if BIT_WIDTH == 16
using Element = int16_t;
#else
using Element = int32_t;
#endif

extern "C" {

void vector_scalar_mul_scalar(const Element* in, Element* out, const int32_t* factor, int32_t count) {
  for (int i = 0; i < count; ++i) out[i] = static_cast<Element>(uint32_t(in[i]) * uint32_t(*factor));
}

void vector_scalar_mul_vector(const Element* __restrict in, Element* __restrict out, const int32_t* factor,
                              int32_t count) {
  constexpr int lanes = 64 / sizeof(Element);
  const auto by = static_cast<Element>(*factor);
  int i = 0;
  PIPELINED for (; i + lanes <= count; i += lanes) {
    aie::store_v(out + i, aie::mul(aie::load_v<lanes>(in + i), by).to_vector<Element>());
  }
  vector_scalar_mul_scalar(in + i, out + i, factor, count - i);
}

}  // extern "C"
