// Sums, products and ReLU of 1,024 bfloat16 values, under mlir-aie's names.
#include "common.h"

namespace {

constexpr int count = 1024;
constexpr int lanes = 32;

}  // namespace

extern "C" {

void eltwise_add_bf16_scalar(const bfloat16* a, const bfloat16* b, bfloat16* c) {
  const kernels::RoundToNearest rounding;
  for (int i = 0; i < count; ++i) c[i] = a[i] + b[i];
}

void eltwise_add_bf16_vector(const bfloat16* a, const bfloat16* b, bfloat16* c) {
  const kernels::RoundToNearest rounding;
  PIPELINED for (int i = 0; i < count; i += lanes) {
    aie::store_v(c + i, aie::add(aie::load_v<lanes>(a + i), aie::load_v<lanes>(b + i)));
  }
}

void eltwise_mul_bf16_scalar(const bfloat16* a, const bfloat16* b, bfloat16* c) {
  const kernels::RoundToNearest rounding;
  for (int i = 0; i < count; ++i) c[i] = a[i] * b[i];
}

void eltwise_mul_bf16_vector(const bfloat16* a, const bfloat16* b, bfloat16* c) {
  const kernels::RoundToNearest rounding;
  PIPELINED for (int i = 0; i < count; i += lanes) {
    aie::store_v(c + i, aie::mul(aie::load_v<lanes>(a + i), aie::load_v<lanes>(b + i)).to_vector<bfloat16>());
  }
}

void eltwise_mul_add_bf16_scalar(const bfloat16* a, const bfloat16* b, bfloat16* c, int32_t multiplies) {
  (multiplies ? eltwise_mul_bf16_scalar : eltwise_add_bf16_scalar)(a, b, c);
}

void eltwise_mul_add_bf16_vector(const bfloat16* a, const bfloat16* b, bfloat16* c, int32_t multiplies) {
  (multiplies ? eltwise_mul_bf16_vector : eltwise_add_bf16_vector)(a, b, c);
}

void bf16_relu(const bfloat16* in, bfloat16* out) {
  PIPELINED for (int i = 0; i < count; i += lanes) {
    aie::store_v(out + i, aie::max(aie::load_v<lanes>(in + i), aie::zeros<bfloat16, lanes>()));
  }
}

}  // extern "C"
