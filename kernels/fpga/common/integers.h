// What is worked out on integers, with NumPy's meanings: their division and shifts, and float16.
#pragma once

#include "lanes.h"

static inline int clamped(Int64 value, int limit) {
  return value < 0 ? 0 : value < limit ? (int)value : limit;
}

// These work on integers, as the vendors' floating-point cores flush subnormals.
static inline float from_float16(unsigned bits) {
  const unsigned size = bits & 0x7fffu;
  const unsigned normal = (size << 13) + (size < 0x7c00u ? 0x38000000u : 0x70000000u);
  return from_bits((bits & 0x8000u) << 16 | (size < 0x400u ? to_bits((float)size / 16777216.0f) : normal));
}

static inline unsigned float16_bits(float value) {
  const unsigned bits = to_bits(value), size = bits & 0x7fffffffu;
  const bool is_normal = size >= 0x38800000u;
  const unsigned exact = is_normal ? size - 0x38000000u : (size & 0x7fffffu) | 0x800000u;
  const int dropped = is_normal ? 13 : clamped(126 - (Int64)(size >> 23), 25);
  const unsigned rounded = (exact + (1u << (dropped - 1)) - 1 + (exact >> dropped & 1)) >> dropped;
  return (bits >> 16 & 0x8000u) | (size > 0x7f800000u ? 0x7e00u : rounded < 0x7c00u ? rounded : 0x7c00u);
}

static inline float round_to_float16(float value) { return from_float16(float16_bits(value)); }

static inline Int64 floor_divide(Int64 a, Int64 b) {
  if (b == 0 || b == -1) return (Int64)((Bits64)a * (Bits64)b);  // both would trap
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static inline Int64 floor_remainder(Int64 a, Int64 b) {
  return b ? (Int64)((Bits64)a - (Bits64)floor_divide(a, b) * (Bits64)b) : 0;
}

// A negative count shifts everything out, as a large one does.
static inline Int64 left_shift(Int64 a, Int64 count) {
  return count >= 0 && count < 64 ? (Int64)((Bits64)a << count) : 0;
}

static inline Int64 right_shift(Int64 a, Int64 count) { return a >> (count >= 0 && count < 64 ? count : 63); }
