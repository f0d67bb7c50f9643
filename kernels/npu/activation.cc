// Activations and softmax in bfloat16, under mlir-aie's names. They compute in float32, and round once.
#include "primitives.h"

namespace kernels {
namespace {

constexpr int tile = 1024;

// x / (1 + e^-gate), which tends to zero as both tend to minus infinity.
Value gated(Value x, Value gate) {
  return divide(maximum(x, constant(-__FLT_MAX__)), add(constant(1), exp(negative(gate))));
}

}  // namespace

extern "C" {

void silu_bf16(const bfloat16* in, bfloat16* out) {
  const RoundToNearest rounding;
  PIPELINED for (int i = 0; i < tile; i += lanes) {
    const Value x = load(in + i);
    store(out + i, gated(x, x));
  }
}

// The tanh form, where (1 + tanh u) / 2 is the logistic function of 2u.
void gelu_bf16(const bfloat16* in, bfloat16* out) {
  constexpr float linear = 2 * 0.7978845608f, cubic = linear * 0.044715f;
  const RoundToNearest rounding;
  PIPELINED for (int i = 0; i < tile; i += lanes) {
    const Value x = load(in + i);
    store(out + i, gated(x, multiply(x, add(constant(linear), multiply(constant(cubic), multiply(x, x))))));
  }
}

// (x w1) silu(x w2)
void swiglu_bf16(const bfloat16* in, const bfloat16* w1, const bfloat16* w2, bfloat16* out) {
  const RoundToNearest rounding;
  PIPELINED for (int i = 0; i < tile; i += lanes) {
    const Value x = load(in + i);
    const Value gate = multiply(x, load(w2 + i));
    store(out + i, multiply(multiply(x, load(w1 + i)), gated(gate, gate)));
  }
}

// `count` is a multiple of 16.
void softmax_bf16(const bfloat16* in, bfloat16* out, int32_t count) {
  const RoundToNearest rounding;
  Value greatest = constant(-infinity);
  PIPELINED for (int i = 0; i < count; i += lanes) greatest = aie::max(greatest, load(in + i));
  greatest = constant(aie::reduce_max(greatest));

  Value sum = constant(0);
  PIPELINED for (int i = 0; i < count; i += lanes) sum = add(sum, exp(subtract(load(in + i), greatest)));
  const Value share = divide(constant(1), constant(aie::reduce_add(sum)));

  PIPELINED for (int i = 0; i < count; i += lanes)
      store(out + i, multiply(exp(subtract(load(in + i), greatest)), share));
}

}  // extern "C"
}  // namespace kernels
