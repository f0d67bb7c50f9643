// Moves contiguous floats between memory and float32 vectors, two vectors at a time.
#pragma once

#include "simd.hpp"

namespace anytile::cpu {

constexpr Size block_size = 2 * lanes;

// The first and the second half of a block. But bf16 elements come as the even and the odd ones: those widen
// and narrow with shifts, and no value leaves its lane.
template <class T>
struct PairOf {
  Vector<T> halves[2];

  ANYTILE_INLINE Vector<T>& operator[](int half) { return halves[half]; }
  ANYTILE_INLINE Vector<T> operator[](int half) const { return halves[half]; }
};

using Pair = PairOf<float>;

ANYTILE_INLINE Pair in_order(Pair x) { return {interleave_low(x[0], x[1]), interleave_high(x[0], x[1])}; }

ANYTILE_INLINE Pair widen(Words packed) { return {from_bits(packed << 16), from_bits(packed & 0xffff0000)}; }

// The lower sixteen bits of each lane of `low`, and the upper sixteen of `high`.
ANYTILE_INLINE Halves merge(Words low, Words high) {
#if defined(ANYTILE_AVX2)
  asm("vpblendw $0xaa, %2, %1, %0" : "=x"(low) : "x"(low), "x"(high));
  return Halves(low);
#else
  return Halves((low & 0xffff) | (high & 0xffff0000));
#endif
}

// Rounding needs no test for NaN, because every NaN here has sixteen low bits of zero: it came from a
// bf16 input, from the hardware or from `Launch::scalar`, and arithmetic keeps payloads.
ANYTILE_INLINE Words narrow(Pair pair) {
  const Words even = bits(pair[0]), odd = bits(pair[1]);
  const Halves kept = merge(even >> 16, odd);
  const Halves dropped = merge(even, odd << 16) | (kept & 1);  // the odd bit breaks a tie upwards
#if defined(ANYTILE_AVX512)
  return Words(dropped > 0x8000 ? kept + 1 : kept);
#else
  using Shorts = short __attribute__((vector_size(sizeof kept)));
  return Words(kept - Halves(Shorts(dropped ^ 0x8000) > 0));
#endif
}

// Rounds to bf16, with the same trust in NaN.
ANYTILE_INLINE Floats stage(Floats x) {
  return from_bits((bits(x) + 0x7fff + (bits(x) >> 16 & 1)) & 0xffff0000);
}

// A run of elements within a row: `block_size` of them, or fewer at its end.
struct Block {
  Size offset;
  Size count;
  bool partial;  // known where a loop's body is inlined, so whole blocks test nothing

  ANYTILE_INLINE Size index() const { return offset / block_size; }

  // What of it lies before `bound`.
  ANYTILE_INLINE Block within(Size bound) const {
    return {offset, smaller(count, larger(bound, offset) - offset), true};
  }

  // Starts this block of `array` on its way to the second-level cache, or the first.
  template <int level = 2, class Element>
  ANYTILE_INLINE void prefetch(const Element* array) const {
    __builtin_prefetch(array + offset, 0, 4 - level);
    if (block_size * sizeof(Element) > 64) __builtin_prefetch(array + offset + lanes, 0, 4 - level);
  }

  // For an array that is streamed. The hardware's own prefetching stops at the end of each page.
  template <class Element>
  ANYTILE_INLINE void prefetch_ahead(const Element* array) const {
    prefetch<1>(array + 2048 / sizeof(Element));
  }

  template <class Element>
  ANYTILE_INLINE Pair load(const Element* array) const {
    return load_at(array + offset);
  }

  ANYTILE_INLINE void store(BFloat16* array, Pair pair) const {
    if (partial) return write_part(array + offset, narrow(pair), 2 * count);
    write(array + offset, narrow(pair));
  }

  ANYTILE_INLINE void store(float* array, Pair pair) const {
    if (partial) {
      write_part(array + offset, bits(pair[0]), 4 * smaller(count, lanes));
      if (count > lanes) write_part(array + offset + lanes, bits(pair[1]), 4 * (count - lanes));
    } else {
      write(array + offset, pair[0]);
      write(array + offset + lanes, pair[1]);
    }
  }

  // Replaces what lies past the end of a partial block, whose lanes are in the order of `Element`.
  template <class Element, class T>
  ANYTILE_INLINE PairOf<T> pad(PairOf<T> pair, Vector<T> filler) const {
    if (!partial) return pair;
    constexpr bool interleaved = sizeof(Element) == sizeof(BFloat16);
    const Ints first = interleaved ? 2 * lane_numbers() : lane_numbers();
    const Ints second = first + int{interleaved ? 1 : lanes};
    using Choice = decltype(filler < filler);
    return {__builtin_convertvector(first < int(count), Choice) ? pair[0] : filler,
            __builtin_convertvector(second < int(count), Choice) ? pair[1] : filler};
  }

 private:
  ANYTILE_INLINE Pair load_at(const BFloat16* from) const {
    return widen(partial ? read_part(from, 2 * count) : read<Words>(from));
  }

  ANYTILE_INLINE Pair load_at(const float* from) const {
    if (!partial) return {read<Floats>(from), read<Floats>(from + lanes)};
    return {from_bits(read_part(from, 4 * smaller(count, lanes))),
            count > lanes ? from_bits(read_part(from + lanes, 4 * (count - lanes))) : Floats{}};
  }
};

// Calls `body(block)` on `count` elements that start at `offset`.
template <class Body>
ANYTILE_INLINE void for_each_block(Size offset, Size count, const Body& body) {
  const Size rest = count % block_size, whole = count - rest;
  for (Size done = 0; done < whole; done += block_size) body(Block{offset + done, block_size, false});
  if (rest) body(Block{offset + whole, rest, true});
}

}  // namespace anytile::cpu
