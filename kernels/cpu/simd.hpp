// The widest vectors of the target: AVX-512, AVX2, NEON, or four lanes of whatever else it has.
//
// These are the compiler's vector extensions and a few single instructions, because parsing
// <immintrin.h> takes several times as long as compiling a kernel.
#pragma once

#include "launch.hpp"

#if defined(__AVX512BW__) && defined(__AVX512DQ__)
#define ANYTILE_AVX512
#elif defined(__AVX2__) && defined(__FMA__)
#define ANYTILE_AVX2
#elif defined(__aarch64__)
#define ANYTILE_NEON
#else
#define ANYTILE_UNFUSED
#endif

namespace anytile::cpu {

#if defined(ANYTILE_AVX512)
constexpr Size lanes = 16, registers = 32;
#elif defined(ANYTILE_AVX2)
constexpr Size lanes = 8, registers = 16;
#elif defined(ANYTILE_NEON)
constexpr Size lanes = 4, registers = 32;
#else
constexpr Size lanes = 4, registers = 16;
#endif

using Floats = float __attribute__((vector_size(4 * lanes)));
using Ints = int __attribute__((vector_size(4 * lanes)));
using Words = unsigned __attribute__((vector_size(4 * lanes)));
using Halves = unsigned short __attribute__((vector_size(4 * lanes)));
using Mask = Ints;  // what a comparison gives: all ones in a lane where it holds

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * lanes)));
};

template <>
struct VectorOf<bool> {
  using type = Mask;
};

template <class T>
using Vector = typename VectorOf<T>::type;

ANYTILE_INLINE Words bits(Floats x) { return __builtin_bit_cast(Words, x); }
ANYTILE_INLINE Floats from_bits(Words x) { return __builtin_bit_cast(Floats, x); }
ANYTILE_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
ANYTILE_INLINE Floats splat(float x) { return from_bits(Words{} + __builtin_bit_cast(unsigned, x)); }

template <class T>
ANYTILE_INLINE T read(const void* from) {
  T vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class T>
ANYTILE_INLINE void write(void* to, T vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

// The first `bytes` of a vector, an even number, and then zeros. Memory past them is not touched.
#if defined(ANYTILE_AVX512)
ANYTILE_INLINE unsigned first_halves(Size bytes) { return (1ull << bytes / 2) - 1; }

ANYTILE_INLINE Words read_part(const void* from, Size bytes) {
  Words vector;
  asm("vmovdqu16 (%1), %0%{%2%}%{z%}" : "=v"(vector) : "r"(from), "Yk"(first_halves(bytes)) : "memory");
  return vector;
}

ANYTILE_INLINE void write_part(void* to, Words vector, Size bytes) {
  asm volatile("vmovdqu16 %1, (%0)%{%2%}" : : "r"(to), "v"(vector), "Yk"(first_halves(bytes)) : "memory");
}
#elif defined(ANYTILE_AVX2)
constexpr Ints places = {0, 1, 2, 3, 4, 5, 6, 7};

// The masked moves take whole words, so a last bf16 goes by itself.
ANYTILE_INLINE Words read_part(const void* from, Size bytes) {
  const int words = bytes / 4;
  Words vector;
  asm("vpmaskmovd (%1), %2, %0" : "=x"(vector) : "r"(from), "x"(places < words) : "memory");
  if (bytes % 4 == 0) return vector;
  const unsigned last = read<unsigned short>(static_cast<const char*>(from) + bytes - 2);
  return places == words ? Words{} + last : vector;
}

ANYTILE_INLINE void write_part(void* to, Words vector, Size bytes) {
  const int words = bytes / 4;
  asm volatile("vpmaskmovd %1, %2, (%0)" : : "r"(to), "x"(vector), "x"(places < words) : "memory");
  if (bytes % 4) write(static_cast<char*>(to) + bytes - 2, static_cast<unsigned short>(vector[words]));
}
#else
[[gnu::noinline]] inline Words read_part(const void* from, Size bytes) {
  Words vector{};
  __builtin_memcpy(&vector, from, bytes);
  return vector;
}

[[gnu::noinline]] inline void write_part(void* to, Words vector, Size bytes) {
  __builtin_memcpy(to, &vector, bytes);
}
#endif

// a * b + c, rounded once where the target can. Nothing else is fused: see -ffp-contract=off.
ANYTILE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) {
#if defined(ANYTILE_UNFUSED)
  return a * b + c;
#elif defined(__clang__)
#pragma clang fp contract(on)
  return a * b + c;
#elif defined(ANYTILE_AVX512)
  return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#elif defined(ANYTILE_AVX2)
  return __builtin_ia32_vfmaddps256(a, b, c);
#else
  asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
  return c;
#endif
}

ANYTILE_INLINE Floats square_root(Floats x) {
#if defined(ANYTILE_NEON)
  asm("fsqrt %0.4s, %1.4s" : "=w"(x) : "w"(x));
#elif defined(__AVX__)
  asm("vsqrtps %1, %0" : "=v"(x) : "v"(x));
#else
  for (Size lane = 0; lane < lanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
#endif
  return x;
}

ANYTILE_INLINE bool all(Mask mask) {
#if defined(ANYTILE_AVX2)
  return __builtin_ia32_movmskps256(Floats(mask)) == 0xff;
#elif defined(ANYTILE_UNFUSED) && defined(__SSE__)
  return __builtin_ia32_movmskps(Floats(mask)) == 0xf;
#else
  using Longs = long long __attribute__((vector_size(sizeof mask)));
  long long every = -1;
  for (Size part = 0; part < lanes / 2; ++part) every &= Longs(mask)[part];
  return every == -1;
#endif
}

// Where either is NaN.
ANYTILE_INLINE Mask unordered(Floats a, Floats b) {
#if defined(ANYTILE_AVX2)
  return Mask(__builtin_ia32_cmpps256(a, b, 3));
#else
  return (a != a) | (b != b);
#endif
}

// `x` limited by a bound that is not NaN. A NaN in `x` stays.
ANYTILE_INLINE Floats at_least(Floats x, Floats bound) {
#if defined(ANYTILE_NEON)
  asm("fmax %0.4s, %1.4s, %2.4s" : "=w"(x) : "w"(x), "w"(bound));
#elif defined(__AVX__)
  asm("vmaxps %1, %2, %0" : "=v"(x) : "v"(x), "v"(bound));
#else
  x = bound > x ? bound : x;
#endif
  return x;
}

ANYTILE_INLINE Floats at_most(Floats x, Floats bound) {
#if defined(ANYTILE_NEON)
  asm("fmin %0.4s, %1.4s, %2.4s" : "=w"(x) : "w"(x), "w"(bound));
#elif defined(__AVX__)
  asm("vminps %1, %2, %0" : "=v"(x) : "v"(x), "v"(bound));
#else
  x = bound < x ? bound : x;
#endif
  return x;
}

// Adding this rounds a small float to a whole number, and leaves that in the sum's low bits.
constexpr float whole_number_shift = 0x1.8p23f;

// x * 2^n, for a whole n within 250 of zero. Subnormal results are rounded once.
ANYTILE_INLINE Floats scale(Floats x, Floats n) {
#if defined(ANYTILE_AVX512)
  asm("vscalefps %2, %1, %0" : "=v"(x) : "v"(x), "v"(n));
  return x;
#else
  // Two factors, as 2^n itself may be out of range.
  const Words exponents = bits(n + (whole_number_shift + 2 * 127));
  const Words half = exponents >> 1;
  return x * from_bits(half << 23) * from_bits((exponents - half) << 23);
#endif
}

// The lanes of `a` then `b`, picked by constant indices.
#if defined(__clang__)
#define ANYTILE_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define ANYTILE_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Words{__VA_ARGS__})
#endif

#if defined(ANYTILE_AVX512)
#define ANYTILE_LANES(f) \
  f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#elif defined(ANYTILE_AVX2)
#define ANYTILE_LANES(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#else
#define ANYTILE_LANES(f) f(0), f(1), f(2), f(3)
#endif

ANYTILE_INLINE Ints lane_numbers() { return Ints{ANYTILE_LANES(int)}; }

// a[0], b[0], a[1], b[1] and so on, from the lower or the upper halves.
constexpr unsigned low_source(unsigned lane) { return lane / 2 + lane % 2 * lanes; }
constexpr unsigned high_source(unsigned lane) { return low_source(lane) + lanes / 2; }
ANYTILE_INLINE Floats interleave_low(Floats a, Floats b) {
  return ANYTILE_SHUFFLE(a, b, ANYTILE_LANES(low_source));
}
ANYTILE_INLINE Floats interleave_high(Floats a, Floats b) {
  return ANYTILE_SHUFFLE(a, b, ANYTILE_LANES(high_source));
}

// Combines all lanes pairwise, and leaves the outcome in every lane.
template <class Combiner, unsigned distance = lanes / 2>
ANYTILE_INLINE auto across_lanes(auto x) -> decltype(x) {
  x = Combiner::combine(x, ANYTILE_SHUFFLE(x, x, ANYTILE_LANES(distance ^ unsigned)));
  if constexpr (distance > 1) x = across_lanes<Combiner, distance / 2>(x);
  return x;
}

struct Add {
  static constexpr bool is_sum = true;
  ANYTILE_INLINE static auto combine(auto a, auto b) -> decltype(a) { return a + b; }
};

}  // namespace anytile::cpu
