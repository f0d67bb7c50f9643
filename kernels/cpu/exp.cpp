// bf16 exp, correctly rounded for every input.
#include "elementwise.hpp"
#include "primitives.hpp"

namespace anytile::cpu {

// Nearly 2^f, for f from 0 to 1. The coefficients solve a linear program: for every bf16 x, the result
// must lie among the numbers that round as e^x does, even though x * log2(e) was rounded to float32.
// The narrowest margin is 1.8e-6, far more than evaluating it loses, with or without fused operations.
ANYTILE_INLINE Floats power_of_two(Floats f) {
  return polynomial(f, 1.0000069f, 0.69294655f, 0.24153845f, 0.05205602f, 0.013449288f);
}

ANYTILE_INLINE Floats exp_for_bf16(Floats x) {
#if defined(ANYTILE_AVX512)
  // Both instructions round `t` down, and both know what to do with infinities.
  const Floats t = x * log2_e;
  Floats fraction;
  asm("vreduceps $9, %1, %0" : "=v"(fraction) : "v"(t));
  return scale(power_of_two(fraction), t);
#else
  const Floats t = at_most(at_least(x * log2_e, splat(-200.0f)), splat(200.0f));
  const Floats whole = (t - 0.5f + whole_number_shift) - whole_number_shift;
  return scale(power_of_two(t - whole), whole);
#endif
}

#if defined(ANYTILE_AVX2)
// For results that are normal. None is a tie, so rounding is one addition, made along with the scaling.
ANYTILE_INLINE Words rounded_exp(Floats x) {
  const Floats t = x * log2_e, whole = __builtin_ia32_roundps256(t, 9);
  return bits(power_of_two(t - whole)) + (bits(whole + (whole_number_shift / 256 + 0x1p-8f)) << 15);
}
#endif

extern "C" void run(const Launch& launch) {
  const BFloat16* input = launch.array<BFloat16>(0);
  BFloat16* result = launch.array<BFloat16>(1);
  for_each_element(launch, 8, [=](Block block) ANYTILE_BODY {
    block.prefetch_ahead(input);
    block.prefetch_ahead(result);
    const Pair x = block.load(input);
#if defined(ANYTILE_AVX2)
    if (!block.partial) {
      using Shorts = short __attribute__((vector_size(sizeof(Halves))));
      const Shorts magnitudes = read<Shorts>(input + block.offset) & 0x7fff;
      if (all(Mask(magnitudes < 0x42ac) == -1)) [[likely]] {  // 86
        return write(result + block.offset, merge(rounded_exp(x[0]) >> 16, rounded_exp(x[1])));
      }
    }
#endif
    block.store(result, {exp_for_bf16(x[0]), exp_for_bf16(x[1])});
  });
}

}  // namespace anytile::cpu
