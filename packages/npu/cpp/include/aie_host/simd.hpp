// The chip's arithmetic on one host register: flush to zero, the ten rounding modes, and saturation.
#pragma once

#include <type_traits>

#include "core.hpp"

namespace aie::detail {

// The 32-bit lanes of a host register. GCC compares wider vectors one lane at a time, so none is used.
#if defined(__AVX512BW__)
inline constexpr unsigned host_lanes = 16;
#elif defined(__AVX2__)
inline constexpr unsigned host_lanes = 8;
#else
inline constexpr unsigned host_lanes = 4;
#endif

template <class Lane, unsigned Width>
struct SimdOf {
  typedef Lane type __attribute__((vector_size(Width * sizeof(Lane))));
  typedef Lane unaligned __attribute__((vector_size(Width * sizeof(Lane)), aligned(1)));
};
template <class Lane, unsigned Width>
using Simd = typename SimdOf<Lane, Width>::type;

template <class V>
using lane_of = std::remove_cvref_t<decltype(V{}[0])>;
template <class V>
inline constexpr unsigned width_of = sizeof(V) / sizeof(lane_of<V>);
template <class Lane, class V>
using Like = Simd<Lane, width_of<V>>;

template <class Lane, class V>
AIE_HOST_INLINE Like<Lane, V> reinterpret(V v) {
  return (Like<Lane, V>)v;
}

template <class Lane, class V>
AIE_HOST_INLINE Like<Lane, V> convert(V v) {
  // GCC has no vector code for a step from 8 bits to 32, or back.
  if constexpr (sizeof(Lane) * sizeof(lane_of<V>) == 4 && sizeof(Lane) != 2) {
    return convert<Lane>(convert<int16_t>(v));
  } else {
    return __builtin_convertvector(v, Like<Lane, V>);
  }
}

// Widens the bit patterns of bfloat16 values. GCC takes four instructions for this unless it is told of one.
template <class V>
AIE_HOST_INLINE Like<uint32_t, V> widen_halves(V v) {
#if defined(__AVX2__) && !defined(__clang__)
  if constexpr (width_of<V> == 8) return (Like<uint32_t, V>)__builtin_ia32_pmovzxwd256((Simd<int16_t, 8>)v);
#endif
#if defined(__AVX512BW__) && !defined(__clang__)
  if constexpr (width_of<V> == 16) {
    return (Like<uint32_t, V>)__builtin_ia32_pmovzxwd512_mask((Simd<int16_t, 16>)v, Simd<int32_t, 16>{},
                                                              0xffff);
  }
#endif
  return convert<uint32_t>(v);
}

// Whether a comparison held anywhere.
template <class V>
AIE_HOST_INLINE bool any_lane(V holds) {
#if defined(__AVX__)
  if constexpr (sizeof holds == 32)
    return !__builtin_ia32_ptestz256((Simd<long long, 4>)holds, (Simd<long long, 4>)holds);
#endif
  constexpr V none{};
  return __builtin_memcmp(&holds, &none, sizeof holds) != 0;
}

// Whether `add_product` rounds once.
template <class V>
inline constexpr bool fuses =
#if defined(__AVX512F__) && !defined(__clang__)
    std::is_same_v<V, Simd<float, 16>> ||
#endif
#if defined(__FMA__) && !defined(__clang__)
    std::is_same_v<V, Simd<float, 8>> ||
#endif
    false;

// Unless it `fuses`, this is for a product that needs no rounding.
template <class V>
AIE_HOST_INLINE V add_product(V sum, V a, V b) {
#if defined(__AVX512F__) && !defined(__clang__)
  constexpr int current_rounding = 4;
  if constexpr (std::is_same_v<V, Simd<float, 16>>)
    return __builtin_ia32_vfmaddps512_mask(a, b, sum, -1, current_rounding);
#endif
#if defined(__FMA__) && !defined(__clang__)
  if constexpr (std::is_same_v<V, Simd<float, 8>>) return __builtin_ia32_vfmaddps256(a, b, sum);
#endif
  return sum + a * b;
}

// Subtracting keeps the sign of -0.0, where adding would not.
template <class V>
AIE_HOST_INLINE V splat(lane_of<V> value) {
  return value - V{};
}

// Turns subnormal numbers into zeros of their sign. Integers pass unchanged.
template <class V>
AIE_HOST_INLINE V flush(V v) {
  if constexpr (std::is_same_v<lane_of<V>, float>) {
    const auto bits = reinterpret<uint32_t>(v);
    return (V)((bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits);
  } else {
    return v;
  }
}

// What to add to `shift` low bits so that cutting them off rounds in `mode`. `negative` and `odd` are 0 or 1.
template <class U>
AIE_HOST_INLINE U rounding_bias(unsigned mode, unsigned shift, U negative, U odd) {
  using Lane = lane_of<U>;
  const U up = Lane(mode & 1) ^ (negative & Lane(mode >> 1 & 1)) ^ (odd & Lane(mode >> 2 & 1));
  const Lane all = (Lane(1) << shift) - 1;
  const bool nearest = mode & 8;
  return (-up & (nearest ? Lane(1) : all)) + (nearest ? Lane(all >> 1) : Lane(0));
}

// Rounds float32 lanes to the values that bfloat16 has.
template <class V>
AIE_HOST_INLINE V round_to_bfloat16(V v, unsigned mode) {
  const auto bits = reinterpret<uint32_t>(flush(v));
  // A float is a sign and a magnitude, so the modes that mirror are those that do not for an integer.
  const unsigned magnitude_mode = mode & 4 ? mode : mode ^ 2;
  const auto rounded = bits + rounding_bias(magnitude_mode, 16, bits >> 31, bits >> 16 & 1);
  return (V)((v != v ? bits | 0x00400000 : rounded) & 0xffff0000);
}

// Divides by 2^shift in the core's rounding mode. A negative shift multiplies.
template <class V>
AIE_HOST_INLINE V shift_round(V v, int shift) {
  if (shift <= 0) return v << -shift;
  using Unsigned = std::make_unsigned_t<lane_of<V>>;
  constexpr int bits = 8 * sizeof(Unsigned);
  for (; shift >= bits; --shift) v = v >> 1 | (v & 1);  // the host cannot shift that far at once
  const V kept = v >> shift;
  const auto negative =
      std::is_signed_v<lane_of<V>> ? reinterpret<Unsigned>(v) >> (bits - 1) : Like<Unsigned, V>{};
  const auto lost = reinterpret<Unsigned>(v) & ((Unsigned(1) << shift) - 1);
  return kept + (V)((lost + rounding_bias(core.rounding, shift, negative, reinterpret<Unsigned>(kept) & 1)) >>
                    shift);
}

template <class V>
AIE_HOST_INLINE V clamp_lanes(V v, lane_of<V> low, lane_of<V> high) {
  v = v < low ? splat<V>(low) : v;
  return v > high ? splat<V>(high) : v;
}

// Limits signed lanes to an integer type of `Bits`, if the core saturates.
template <unsigned Bits, bool Signed, class V>
AIE_HOST_INLINE V saturate(V v) {
  if (core.saturation == 0) return v;
  using Lane = lane_of<V>;
  constexpr unsigned room = 8 * sizeof(Lane) - 1;
  constexpr Lane high = Lane((uint64_t(1) << (Bits - Signed < room ? Bits - Signed : room)) - 1);
  const bool symmetric = core.saturation == unsigned(saturation_mode::symmetric);
  return clamp_lanes(v, Signed ? -high - !symmetric : 0, high);
}

}  // namespace aie::detail
