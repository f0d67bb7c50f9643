// The float32 primitives that generated code calls. Vitis HLS maps those of math.h to its own cores.
// A traced function's tanh, erf and erfc are written out in terms of the others.
#pragma once

#include <math.h>

static inline float f32_absolute(float x) { return fabsf(x); }
static inline float f32_reciprocal(float x) { return 1.0f / x; }
static inline float f32_sqrt(float x) { return sqrtf(x); }
static inline float f32_exp(float x) { return expf(x); }
static inline float f32_log(float x) { return logf(x); }
static inline float f32_tanh(float x) { return tanhf(x); }
static inline float f32_erf(float x) { return erff(x); }
static inline float f32_erfc(float x) { return erfcf(x); }

// Unlike fminf and fmaxf, these pass NaN on.
static inline float f32_minimum(float a, float b) { return a != a ? a : a < b ? a : b; }
static inline float f32_maximum(float a, float b) { return a != a ? a : a > b ? a : b; }

static inline float f32_expit(float x) {
  const float small = expf(-fabsf(x));  // never overflows, so the lower tail survives
  return (x < 0.0f ? small : 1.0f) / (1.0f + small);
}
