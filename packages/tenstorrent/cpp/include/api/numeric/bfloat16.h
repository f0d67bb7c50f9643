// bfloat16 on the RISC-V cores, which have no floating point of their own.
#pragma once

#include <stdint.h>

inline constexpr uint16_t NEG_INF_BFLOAT16 = 0xff80, POS_INF_BFLOAT16 = 0x7f80, NAN_BFLOAT16 = 0x7fff;
inline constexpr uint16_t BFLOAT16_SIGN_MASK = 0x8000, BFLOAT16_EXPONENT_MASK = 0x7f80,
                          BFLOAT16_MANTISSA_MASK = 0x7f, BFLOAT16_MAGNITUDE_MASK = 0x7fff;

inline float bf16_to_fp32(uint16_t bits) { return __builtin_bit_cast(float, uint32_t{bits} << 16); }
inline uint16_t fp32_to_bf16_truncate(float value) { return __builtin_bit_cast(uint32_t, value) >> 16; }

inline uint16_t fp32_to_bf16(float value) {
  const auto bits = __builtin_bit_cast(uint32_t, value);
  return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline bool bfloat16_greater(uint16_t a, uint16_t b) { return bf16_to_fp32(a) > bf16_to_fp32(b); }
