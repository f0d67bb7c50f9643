// bf16 addition, correctly rounded: float32 has over twice the digits, so rounding twice does no harm.
#include "elementwise.hpp"

namespace anytile::cpu {

extern "C" void run(const Launch& launch) {
  const BFloat16* left = launch.array<BFloat16>(0);
  const BFloat16* right = launch.array<BFloat16>(1);
  BFloat16* result = launch.array<BFloat16>(2);
  for_each_element(launch, 1, [=](Block block) ANYTILE_BODY {
    block.prefetch_ahead(left);
    block.prefetch_ahead(right);
    block.prefetch_ahead(result);
    const Pair a = block.load(left), b = block.load(right);
    block.store(result, {a[0] + b[0], a[1] + b[1]});
  });
}

}  // namespace anytile::cpu
