#include <aie_api/aie.hpp>

static int calls = 0;

extern "C" void scale(const bfloat16* in, bfloat16* out, int gain) {
  bfloat16 factor = gain * ++calls;
  aie::vector<bfloat16, 16> values = aie::load_v<16>(in);
  auto products = aie::mul(values, factor);
  aie::mask<16> small = aie::lt(values, bfloat16(1));
  aie::store_v(out, products.to_vector<bfloat16>());          // the breakpoint
  if (gain == 0) *(volatile int*)(long)gain = small.count();  // the crash
  for (volatile int left = gain; left < 0;) continue;         // the endless loop
}
