// Vectors of every element type, and the general way to move them: any stride, with the lanes in order.
// A kernel on contiguous bf16 arrays alone takes the faster way in block.hpp.
#pragma once

#include "block.hpp"
#include "primitives.hpp"

namespace anytile::cpu {

template <class T>
ANYTILE_INLINE Vector<T> splat(Number auto value) {
  if constexpr (__is_same(T, float)) {
    return splat(float(value));
  } else if constexpr (__is_same(T, bool)) {
    return Mask{} - int(bool(value));
  } else {
    return Vector<T>{} + T(value);
  }
}

// Integers of another width. GCC goes a lane at a time unless the width just doubles or halves, and on
// AVX2 it takes several instructions even then.
template <class To, class From>
ANYTILE_INLINE Vector<To> resize(Vector<From> x) {
  [[maybe_unused]] Vector<To> y;
#if defined(ANYTILE_AVX2) && !defined(__clang__)
#define ANYTILE_WIDEN(Narrow, bytes, instruction)                 \
  if constexpr (__is_same(From, Narrow) && sizeof(To) == bytes) { \
    asm(instruction " %x1, %0" : "=x"(y) : "x"(x));               \
    return y;                                                     \
  }
  ANYTILE_WIDEN(Int8, 2, "vpmovsxbw")
  ANYTILE_WIDEN(UInt8, 2, "vpmovzxbw")
  ANYTILE_WIDEN(Int8, 4, "vpmovsxbd")
  ANYTILE_WIDEN(UInt8, 4, "vpmovzxbd")
  ANYTILE_WIDEN(Int16, 4, "vpmovsxwd")
  ANYTILE_WIDEN(unsigned short, 4, "vpmovzxwd")
  if constexpr (sizeof(From) == 2 && sizeof(To) == 1) {
    asm("vpackuswb %1, %1, %x0" : "=x"(y) : "x"(x & 255));
    return y;
  }
#endif
  if constexpr (sizeof(To) > 2 * sizeof(From) || sizeof(From) > 2 * sizeof(To)) {
    if constexpr (sizeof(To) == 8 || sizeof(From) == 8)
      return resize<To, Int32>(resize<Int32, From>(x));
    else
      return resize<To, Int16>(resize<Int16, From>(x));
  } else {
    return __builtin_convertvector(x, Vector<To>);
  }
}

// A comparison's lanes are as wide as its operands'.
ANYTILE_INLINE Mask mask(auto comparison) {
  auto lane = comparison[0];
  return resize<Int32, decltype(lane)>(comparison);
}

template <class To, class From>
ANYTILE_INLINE auto convert(Vector<From> x) {
  if constexpr (__is_same(To, BFloat16)) {
    const Floats real = convert<float, From>(x);
    return real == real ? stage(real) : splat(not_a_number);
  } else if constexpr (__is_same(To, Float16)) {
    return Float16::widen<Floats>(Float16::narrow<Words>(convert<float, From>(x)));
  } else if constexpr (__is_same(To, bool)) {
    return mask(x != 0);
  } else if constexpr (__is_same(From, bool) && __is_same(To, float)) {
    return x ? splat(1.0f) : Floats{};
  } else if constexpr (__is_same(From, bool)) {
    return resize<To, Int32>(-x);
  } else if constexpr (!__is_same(From, float) && !__is_same(To, float)) {
    return resize<To, From>(x);
  } else if constexpr (sizeof(From) < 4) {
    return to_floats(resize<Int32, From>(x));
  } else if constexpr (sizeof(To) < 4) {
    return resize<To, Int32>(__builtin_convertvector(x, Ints));
  } else {
    return __builtin_convertvector(x, Vector<To>);
  }
}

template <class V>
concept Integers = !Number<V> && requires(V x) { x % x; };

template <Integers V>
ANYTILE_INLINE V where(Mask condition, V a, V b) {
  auto lane = a[0];
  return resize<decltype(lane), Int32>(condition) ? a : b;
}

template <Integers V>
ANYTILE_INLINE V minimum(V a, V b) {
  return a < b ? a : b;
}

template <Integers V>
ANYTILE_INLINE V maximum(V a, V b) {
  return a > b ? a : b;
}

ANYTILE_INLINE auto absolute(Integers auto x) { return x < 0 ? -x : x; }
ANYTILE_INLINE auto invert(Integers auto x) { return ~x; }

template <Integers V>
ANYTILE_INLINE V left_shift(V a, V count) {
  constexpr int width = 8 * sizeof a[0];
  return (count & (width - 1)) == count ? a << (count & (width - 1)) : V{};
}

template <Integers V>
ANYTILE_INLINE V right_shift(V a, V count) {
  constexpr int width = 8 * sizeof a[0];
  return (count & (width - 1)) == count ? a >> (count & (width - 1)) : a < 0 ? ~V{} : V{};
}

template <Integers V>
ANYTILE_INLINE V floor_divide(V a, V b) {
  for (Size lane = 0; lane < lanes; ++lane) a[lane] = anytile::floor_divide(a[lane], b[lane]);
  return a;
}

template <Integers V>
ANYTILE_INLINE V remainder(V a, V b) {
  return b == 0 ? V{} : a - floor_divide(a, b) * b;
}

using anytile::absolute, anytile::convert, anytile::floor_divide, anytile::invert, anytile::left_shift,
    anytile::maximum, anytile::minimum, anytile::remainder, anytile::right_shift, anytile::store,
    anytile::where;

// How memory holds an element: a narrow float as its bits, and a bool as a byte.
template <class Element>
struct Stored {
  using Bits = Element;
  using Computed = Element;
  ANYTILE_INLINE static Vector<Element> widen(Vector<Element> x) { return x; }
  ANYTILE_INLINE static Vector<Element> narrow(Vector<Element> x) { return x; }
};

template <>
struct Stored<bool> {
  using Bits = UInt8;
  using Computed = bool;
  ANYTILE_INLINE static Mask widen(Vector<Bits> x) { return resize<Int32, Bits>(x) != 0; }
  ANYTILE_INLINE static Vector<Bits> narrow(Mask x) { return resize<Bits, Int32>(-x); }
};

template <NarrowFloat Element>
struct Stored<Element> {
  using Bits = unsigned short;
  using Computed = float;
  static constexpr bool is_bfloat16 = __is_same(Element, BFloat16);

  ANYTILE_INLINE static Floats widen(Vector<Bits> x) {
    const Words words = resize<unsigned, Bits>(x);
    return is_bfloat16 ? from_bits(words << 16) : Float16::widen<Floats>(words);
  }
  ANYTILE_INLINE static Vector<Bits> narrow(Floats x) {
    const Words words = is_bfloat16 ? bits(convert<BFloat16, float>(x)) >> 16 : Float16::narrow<Words>(x);
    return __builtin_convertvector(words, Vector<Bits>);
  }
};

// Lanes past the end of the block are zero.
template <class Element, class Format = Stored<Element>>
ANYTILE_INLINE PairOf<typename Format::Computed> load(Block block, const Element* row, Int64 stride) {
  using Bits = typename Format::Bits;
  const Element* first = row + Int64(block.offset) * stride;
  if (stride == 1 && block.count == block_size) {
    return {Format::widen(read<Vector<Bits>>(first)), Format::widen(read<Vector<Bits>>(first + lanes))};
  }
  Bits elements[block_size] = {};
  if (stride == 1) {
    __builtin_memcpy(elements, first, block.count * sizeof(Bits));
  } else {
    for (Int64 i = 0; i < Int64(block.count); ++i) elements[i] = read<Bits>(first + i * stride);
  }
  return {Format::widen(read<Vector<Bits>>(elements)), Format::widen(read<Vector<Bits>>(elements + lanes))};
}

template <class Element, class Format = Stored<Element>>
ANYTILE_INLINE void store(Block block, Element* row, Int64 stride, PairOf<typename Format::Computed> pair) {
  const auto low = Format::narrow(pair[0]), high = Format::narrow(pair[1]);
  Element* first = row + Int64(block.offset) * stride;
  if (stride == 1 && block.count == block_size) {
    write(first, low);
    return write(first + lanes, high);
  }
  typename Format::Bits elements[block_size];
  write(elements, low);
  write(elements + lanes, high);
  if (stride == 1) {
    __builtin_memcpy(first, elements, block.count * sizeof(Element));
  } else {
    for (Int64 i = 0; i < Int64(block.count); ++i) write(first + i * stride, elements[i]);
  }
}

// Half a block, with an offset of its own added to each element's place.
template <class Element, class Format = Stored<Element>>
ANYTILE_INLINE auto gather(Block block, int half, const Element* row, Int64 stride, Vector<Int64> offsets) {
  Vector<typename Format::Bits> elements{};
  for (Size lane = 0; lane < lanes && half * lanes + lane < block.count; ++lane) {
    const Int64 place = Int64(block.offset + half * lanes + lane) * stride + offsets[lane];
    elements[lane] = read<typename Format::Bits>(row + place);
  }
  return Format::widen(elements);
}

// One row of a left block times the columns of a right one, which is `width` wide.
template <class Sum, class T>
ANYTILE_INLINE PairOf<Sum> dot(Block block, const T* left, const T* right, Int64 inner, Int64 width) {
  PairOf<Sum> sums{};
  for (Int64 k = 0; k < inner; ++k) {
    const PairOf<T> row = load(block, right + k * width, 1);
    for (int half = 0; half < 2; ++half) sums[half] += splat<Sum>(left[k]) * convert<Sum, T>(row[half]);
  }
  return sums;
}

}  // namespace anytile::cpu
