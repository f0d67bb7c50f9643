// The primitives that generated code calls, on float32 vectors.
//
// Each handles subnormals, signed zeros, infinities and NaN as IEEE 754 asks. Polynomials are minimax
// fits for relative error, lowest power first.
#pragma once

#include "simd.hpp"

// A kernel that calls many of the long primitives defines this as `[[gnu::noinline]] inline`.
#ifndef ANYTILE_LONG
#define ANYTILE_LONG ANYTILE_INLINE
#endif

namespace anytile::cpu {

constexpr float log2_e = 1.442695f, ln2 = 0.6931472f;
constexpr float ln2_high = 0.693359375f, ln2_low = -2.1219444e-4f;  // the first times an exponent is exact

template <class... Rest>
ANYTILE_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return multiply_add(polynomial(x, rest...), x, splat(first));
  }
}

ANYTILE_INLINE Floats where(Mask condition, Floats a, Floats b) { return condition ? a : b; }
ANYTILE_INLINE Floats absolute(Floats x) { return from_bits(bits(x) & 0x7fffffff); }
ANYTILE_INLINE Floats reciprocal(Floats x) { return 1.0f / x; }
ANYTILE_INLINE Floats sqrt(Floats x) { return square_root(x); }
ANYTILE_INLINE Floats maximum(Floats a, Floats b) { return b == b ? at_least(a, b) : b; }
ANYTILE_INLINE Floats minimum(Floats a, Floats b) { return b == b ? at_most(a, b) : b; }

ANYTILE_INLINE Floats with_sign_of(Floats magnitude, Floats sign) {
  return from_bits(bits(magnitude) | (bits(sign) & 0x80000000));
}

// e^x = 2^power * (1 + remainder * slope)
struct Exponential {
  static constexpr float c2 = 0.4999923f, c3 = 0.16667114f, c4 = 0.041890148f, c5 = 0.0083125215f;

  Floats power, remainder;
  Words exponent_field;  // adding it to a float's bits multiplies that by 2^power

  // `bias` is added to the exponent field.
  ANYTILE_INLINE explicit Exponential(Floats x, float bias = 0) {
    const Floats shifted = multiply_add(x, splat(log2_e), splat(whole_number_shift + bias));
    power = shifted - (whole_number_shift + bias);
    exponent_field = bits(shifted) << 23;
#if defined(ANYTILE_UNFUSED)
    remainder = x - power * ln2_high - power * ln2_low;
#else
    remainder = multiply_add(power, splat(-ln2), x);
#endif
  }

  ANYTILE_INLINE Floats slope() const { return polynomial(remainder, 1.0f, c2, c3, c4, c5); }

  // 1 + remainder * slope, by Estrin's scheme: narrow vectors wait on latency, and this chain is shorter.
  ANYTILE_INLINE Floats mantissa() const {
    const Floats square = remainder * remainder;
    const Floats curve = multiply_add(polynomial(remainder, c4, c5), square, polynomial(remainder, c2, c3));
    return multiply_add(curve, square, remainder + 1.0f);
  }
};

// Underflow is very slow on x86, and masked softmax rows are full of it. So lanes that vanish are kept out
// of the scaling.
template <bool may_be_positive = true>
ANYTILE_INLINE Floats exponential(Floats x) {
  const Floats vanishes = splat(-104.0f), overflows = splat(89.0f);
#if defined(ANYTILE_AVX512)
  const Exponential e(may_be_positive ? at_most(x, overflows) : x);
  unsigned short alive;
  Floats result;
  asm("vcmpnltps %2, %1, %0" : "=Yk"(alive) : "v"(x), "v"(vanishes));
  asm("vscalefps %2, %1, %0%{%3%}%{z%}"
      : "=v"(result)
      : "v"(multiply_add(e.remainder, e.slope(), splat(1.0f))), "v"(e.power), "Yk"(alive));
  return result;
#else
  const Exponential e(x);
  const Floats mantissa = e.mantissa();
  const Mask stays_normal = may_be_positive ? absolute(x) < 86.0f : x > -86.0f;
  if (all(stays_normal)) [[likely]]
    return from_bits(bits(mantissa) + e.exponent_field);
  const Mask beyond = (x < vanishes) | (x > overflows);
  return beyond ? (x < 0.0f ? Floats{} : splat(infinity))
                : scale(beyond ? Floats{} : mantissa, beyond ? Floats{} : e.power);
#endif
}

ANYTILE_LONG Floats exp(Floats x) { return exponential(x); }

// With no overflow to allow for, one factor reaches through the subnormals, so there is no branch. At the
// limit that factor is zero, and so a masked lane does not underflow.
ANYTILE_LONG Floats exp_nonpositive(Floats x) {
#if defined(ANYTILE_AVX512)
  return exponential<false>(x);
#else
  constexpr float bias = 127 + 32, s = 0x1p-32f;
  const Exponential e(at_least(x, splat(-bias * ln2)), bias);
  return polynomial(e.remainder, s, s, s * e.c2, s * e.c3, s * e.c4, s * e.c5) * from_bits(e.exponent_field);
#endif
}

ANYTILE_LONG Floats log(Floats x) {
  const Mask subnormal = x < 0x1p-126f;
  const Words normal = bits(subnormal ? x * 0x1p23f : x);
  // x = 2^exponent * (1 + f), with 1 + f between the square roots of a half and of two.
  const Ints shift = Ints(normal - 0x3f3504f3) >> 23;
  const Floats f = from_bits(normal - (Words(shift) << 23)) - 1.0f;
  const Floats exponent = to_floats(subnormal ? shift - 23 : shift);
  const Floats curve = polynomial(f, -0.4999999f, 0.3333395f, -0.25001755f, 0.19962072f, -0.16570508f,
                                  0.14917974f, -0.14307521f, 0.08734841f);
  const Floats small = multiply_add(exponent, splat(ln2_low), multiply_add(f * f, curve, f));
  const Floats finite = x < infinity ? multiply_add(exponent, splat(ln2_high), small) : x;
  return x > 0.0f ? finite : x == 0.0f ? splat(-infinity) : splat(not_a_number);
}

ANYTILE_LONG Floats tanh(Floats x) {
  // With m = e^2x - 1 formed without cancellation, m / (m + 2) is accurate near zero too.
  const Exponential e(at_most(absolute(x + x), splat(20.0f)));
  const Floats power = from_bits(bits(splat(1.0f)) + e.exponent_field);
  const Floats m = multiply_add(e.remainder * e.slope(), power, power - 1.0f);
  return with_sign_of(m / (m + 2.0f), x);
}

ANYTILE_INLINE Floats expit_anywhere(Floats x) {
  // e^-|x| cannot overflow, so the lower tail goes all the way down through the subnormals.
  const Floats e = exponential<false>(-absolute(x));
  return (x < 0.0f ? e : splat(1.0f)) / (1.0f + e);
}

ANYTILE_LONG Floats expit(Floats x) {
#if defined(ANYTILE_AVX512)
  return expit_anywhere(x);
#else
  const Exponential e(-x);
  const Floats power = from_bits(bits(splat(1.0f)) + e.exponent_field);
  const Floats usual = 1.0f / multiply_add(e.mantissa(), power, splat(1.0f));
  const Mask is_usual = absolute(x) < 48.0f;  // further out, the reciprocal's rounding would be one too many
  if (all(is_usual)) [[likely]]
    return usual;
  return is_usual ? usual : expit_anywhere(x);
#endif
}

ANYTILE_LONG Floats erfc(Floats x) {
  const Floats a = at_most(absolute(x), splat(10.25f));
  const Floats t = 3.0f / (3.0f + a);
  const Floats scaled = t * polynomial(t - 0.5f, 0.35800233f, 0.5889297f, 0.7869579f, 0.8278984f, 0.6380715f,
                                       0.28629577f, -0.034752827f, -0.12509829f);
  // The exponential magnifies the rounding error of a^2 a hundredfold, so that error is put back.
  const Floats square = a * a, lost = multiply_add(-a, a, square);
  const Floats tail = exponential<false>(-square) * multiply_add(scaled, lost, scaled);
  return x < 0.0f ? 2.0f - tail : tail;
}

ANYTILE_LONG Floats erf(Floats x) {
  const Floats a = absolute(x);
  const Floats near = a * polynomial(a * a, 1.1283791f, -0.37612325f, 0.112801805f, -0.026711319f,
                                     0.0049175597f, -0.00056314515f);
  return with_sign_of(a < 1.0f ? near : 1.0f - erfc(at_most(a, splat(4.0f))), x);
}

ANYTILE_INLINE Floats copysign(Floats x, Floats sign) { return with_sign_of(absolute(x), sign); }

// The C library's, a lane at a time. Its NaN is replaced by one that block.hpp can round.
template <class... Vectors>
[[gnu::noinline]] Floats by_lanes(auto function, Vectors... operands) {
  Floats result;
  for (Size lane = 0; lane < lanes; ++lane) result[lane] = function(operands[lane]...);
  return result == result ? result : splat(not_a_number);
}

ANYTILE_INLINE Floats power(Floats x, Floats y) {
  return by_lanes([](float a, float b) { return __builtin_powf(a, b); }, x, y);
}

ANYTILE_INLINE Floats fmod(Floats x, Floats y) {
  return by_lanes([](float a, float b) { return __builtin_fmodf(a, b); }, x, y);
}

template <bool is_cosine>
ANYTILE_INLINE Floats sinusoid(Floats x) {
  const auto anywhere = [](float a) { return is_cosine ? __builtin_cosf(a) : __builtin_sinf(a); };
#if defined(ANYTILE_UNFUSED)
  return by_lanes(anywhere, x);
#else
  constexpr float pi[] = {3.1415927f, -8.742278e-08f, -3.430249e-15f}, lead = is_cosine ? 0.5f : 0.0f;
  const Floats shifted = multiply_add(absolute(x), splat(1 / pi[0]), splat(lead)) + whole_number_shift;
  const Floats half_turns = shifted - whole_number_shift - lead;
  Floats angle = absolute(x);
#pragma GCC unroll 3
  for (const float part : pi) angle = multiply_add(half_turns, splat(-part), angle);
  const Floats square = angle * angle;
  const Floats curve = polynomial(square, -1 / 6.0f, 1 / 120.0f, -1 / 5040.0f, 1 / 362880.0f,
                                  -1 / 39916800.0f, 1 / 6227020800.0f);
  const Words sign = bits(shifted) << 31 ^ (is_cosine ? Words{} : bits(x) & 0x80000000);
  const Floats usual = from_bits(bits(multiply_add(curve * square, angle, angle)) ^ sign);
  const Mask is_usual = absolute(x) < 0x1p17f;
  if (all(is_usual)) [[likely]]
    return usual;
  return is_usual ? usual : by_lanes(anywhere, x);
#endif
}

ANYTILE_LONG Floats sin(Floats x) { return sinusoid<false>(x); }
ANYTILE_LONG Floats cos(Floats x) { return sinusoid<true>(x); }

// A value that is the same along a row has the bits that it would have in a vector.
ANYTILE_INLINE float reciprocal(float x) { return 1 / x; }
ANYTILE_INLINE float sqrt(float x) { return __builtin_sqrtf(x); }
ANYTILE_INLINE float exp(float x) { return exp(splat(x))[0]; }
ANYTILE_INLINE float exp_nonpositive(float x) { return exp_nonpositive(splat(x))[0]; }
ANYTILE_INLINE float log(float x) { return log(splat(x))[0]; }
ANYTILE_INLINE float tanh(float x) { return tanh(splat(x))[0]; }
ANYTILE_INLINE float expit(float x) { return expit(splat(x))[0]; }
ANYTILE_INLINE float erfc(float x) { return erfc(splat(x))[0]; }
ANYTILE_INLINE float erf(float x) { return erf(splat(x))[0]; }
ANYTILE_INLINE float sin(float x) { return sin(splat(x))[0]; }
ANYTILE_INLINE float cos(float x) { return cos(splat(x))[0]; }
ANYTILE_INLINE float power(float x, float y) { return power(splat(x), splat(y))[0]; }
ANYTILE_INLINE float fmod(float x, float y) { return fmod(splat(x), splat(y))[0]; }
ANYTILE_INLINE float copysign(float x, float sign) { return __builtin_copysignf(x, sign); }

}  // namespace anytile::cpu
