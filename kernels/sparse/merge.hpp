// An elementwise operation on two flat arrays of one format, in which a missing entry counts as zero.
#pragma once

#include "avx512.hpp"
#include "patterns.hpp"
#include "segments.hpp"

namespace anytile::sparse {

// Writes `segments` of `out` from `position` on, without zeros, and returns where they end.
template <class Operation, class Flat>
Index merge_segments(const Flat a, const Flat b, Range segments, const Flat out, Index position) {
  using Item = Entry<Flat>;
  using Value = typename Flat::Value;
  const auto append = [&](Item entry, Value x, Value y) {
    entry.value = apply<Operation>(x, y);
    entry.store(out, position);
    position += !is_zero(entry.value);
  };
  Index i = a.positions()[segments.first], j = b.positions()[segments.first];
  for (Index segment = segments.first; segment < segments.last; ++segment) {
    const Index a_end = a.positions()[segment + 1], b_end = b.positions()[segment + 1];
    // Which side comes next is a coin toss, so nothing here branches on it.
    while ((i < a_end) & (j < b_end)) {
      Item x = Item::load(a, i);
      const Item y = Item::load(b, j);
      const bool takes_a = x <= y, takes_b = y <= x;
      for (int n = 0; n < x.key_length; ++n) x.key[n] = y.key[n] ^ zero_unless(takes_a, x.key[n] ^ y.key[n]);
      append(x, zero_unless(takes_a, x.value), zero_unless(takes_b, y.value));
      i += takes_a;
      j += takes_b;
    }
    for (; i < a_end; ++i) append(Item::load(a, i), a.values[i], Value{});
    for (; j < b_end; ++j) append(Item::load(b, j), Value{}, b.values[j]);
    out.positions()[segment + 1] = static_cast<typename Flat::Position>(position);
  }
  return position;
}

#ifdef ANYTILE_SPARSE_AVX512
namespace avx512 {

// Sorts the 32 lanes of two sorted vectors: a bitonic merge, wired as five perfect shuffles.
inline void merge_sorted(Lanes<unsigned>& low, Lanes<unsigned>& high) {
  high = __builtin_shufflevector(high, high, 15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
#pragma GCC unroll 5
  for (int round = 0; round < 5; ++round) {
    const Lanes<unsigned> x = low, y = high, less = x < y ? x : y, more = x < y ? y : x;
    low = __builtin_shufflevector(less, more, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    high = __builtin_shufflevector(less, more, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
  }
}

inline constexpr int beyond = 0x7fffffff;  // no coordinate is so large
inline Lanes<unsigned> padding() { return Lanes<unsigned>{} + beyond; }

// Cuts both counts to 16 or fewer, at one coordinate.
inline void shorten(const int* a, Index& from_a, const int* b, Index& from_b) {
  const int a_limit = from_a > 16 ? a[15] : beyond - 1, b_limit = from_b > 16 ? b[15] : beyond - 1;
  const Lanes<unsigned> limit = Lanes<unsigned>{} + (a_limit < b_limit ? a_limit : b_limit);
  const auto within = [&](const int* coordinates, Index count) {
    const Lanes<unsigned> lanes = load(coordinates, first_lanes(count < 16 ? count : 16), padding());
    return __builtin_popcount(equal<unsigned>(lanes, lanes < limit ? lanes : limit));
  };
  from_a = within(a, from_a);
  from_b = within(b, from_b);
}

// A run of the entries of both sides, in merged order. It is made and used in separate short loops, whose
// iterations overlap; one loop over segments would wait for each result's length.
struct Batch {
  static constexpr int room = 1024, vectors = room / 16 + 4;

  unsigned keys[16 * vectors];  // twice the coordinate, plus 1 for an entry of the right side
  Mask starts[vectors] = {};    // the keys that cannot pair with the one before
  Mask kept[vectors];           // those that gave an entry of the result
  Index places[vectors];        // where each vector's entries went

  // Adds up to 16 coordinates of each side after the first `size` keys.
  [[gnu::always_inline]] void add(const int* a, Index from_a, const int* b, Index from_b, Size size) {
    Lanes<unsigned> low = load(a, first_lanes(from_a), padding()) * 2;
    Lanes<unsigned> high = load(b, first_lanes(from_b), padding()) * 2 + 1;
    merge_sorted(low, high);
    *reinterpret_cast<Unaligned*>(keys + size) = low;
    *reinterpret_cast<Unaligned*>(keys + size + 16) = high;
    starts[size / 16] |= 1 << size % 16;
  }

  // Spreads each side's values to its keys' lanes, but both of a pair to the first. The second lane then
  // comes to zero, and is dropped like any other.
  template <class Operation, class Value>
  Index write(unsigned size, const Value* a, const Value* b, int* coordinates, Value* values,
              Index position) {
    starts[size / 16] |= 1 << size % 16;
    unsigned carry = 0;
    for (unsigned n = 0, first = 0; first <= size; ++n, first += 16) {
      const Lanes<unsigned> here = *reinterpret_cast<Unaligned*>(keys + first);
      const Lanes<unsigned> next = *reinterpret_cast<Unaligned*>(keys + first + 1);
      const unsigned valid = first_lanes(size - first < 16 ? size - first : 16), is_b = odd(here);
      const unsigned paired =
          equal<unsigned>(here + 1, next) & ~is_b & ~(starts[n] >> 1 | starts[n + 1] << 15) & valid;
      const unsigned has_a = ~is_b & valid, has_b = (is_b & valid & ~(paired << 1 | carry)) | paired;
      carry = paired >> 15;

      prefetch_stream(coordinates + position);
      const Index place = places[n] = position;
      unsigned nonzero = 0;
#pragma GCC unroll 2
      for (int lane = 0, width = 64 / sizeof(Value); lane < 16; lane += width) {
        const unsigned lanes = (1 << width) - 1, of_a = has_a >> lane & lanes, of_b = has_b >> lane & lanes;
        const Lanes<Value> results = Operation::of(expand(a, of_a), expand(b, of_b));
        const unsigned keep = ~equal<Value>(results, Lanes<Value>{}) & lanes;
        prefetch_stream(values + position);
        prefetch_stream(a);
        prefetch_stream(b);
        store_packed(values + position, keep, results);
        a += __builtin_popcount(of_a);
        b += __builtin_popcount(of_b);
        position += __builtin_popcount(keep);
        nonzero |= keep << lane;
      }
      store_packed(coordinates + place, nonzero, here >> 1);
      kept[n] = nonzero;
    }
    return position;
  }

  // Where the entries from the first `count` keys ended.
  Index end_of(unsigned count) const {
    return places[count / 16] + __builtin_popcount(kept[count / 16] & first_lanes(count % 16));
  }
};

}  // namespace avx512

template <class Flat>
concept MergesInVectors = Entry<Flat>::key_length == 1 && sizeof(typename Flat::Coordinate) == 4 &&
                          sizeof(typename Flat::Value) >= 4 && !__is_class(typename Flat::Value);

template <class Operation, MergesInVectors Flat>
Index merge_segments(const Flat a, const Flat b, Range segments, const Flat out, Index position) {
  Index i = a.positions()[segments.first], j = b.positions()[segments.first];
  for (Index segment = segments.first; segment < segments.last;) {
    avx512::Batch batch;
    const Index a_start = i, b_start = j, first_segment = segment;
    Size size = 0;
    while (segment < segments.last && size < batch.room) {
      Index from_a = a.positions()[segment + 1] - i, from_b = b.positions()[segment + 1] - j;
      if (from_a > 16 || from_b > 16) [[unlikely]] {
        avx512::shorten(a.coordinates() + i, from_a, b.coordinates() + j, from_b);
      } else {
        ++segment;
      }
      prefetch_stream(a.coordinates() + i);
      prefetch_stream(b.coordinates() + j);
      batch.add(a.coordinates() + i, from_a, b.coordinates() + j, from_b, size);
      size += from_a + from_b;
      i += from_a;
      j += from_b;
    }
    position = batch.write<Operation>(size, a.values + a_start, b.values + b_start, out.coordinates(),
                                      out.values, position);
    for (Index n = first_segment + 1; n <= segment; ++n) {
      const Index end = batch.end_of((a.positions()[n] - a_start) + (b.positions()[n] - b_start));
      out.positions()[n] = static_cast<typename Flat::Position>(end);
    }
  }
  return position;
}
#endif

// `result` has room for the entries of both. Returns how many it has, without those that came to zero.
template <class Operation, class Flat>
Index merge(const Pool& pool, Index workers, const Flat& left, const Flat& right, const Flat& result) {
  const auto start = [&](Index segment) {
    return Index{left.positions()[segment]} + right.positions()[segment];
  };
  const auto write = [&](Index, Range segments, const Flat& out, Index position) {
    constexpr Index block = 64;
    while (segments.first < segments.last) {
      const Range some{segments.first,
                       segments.last - segments.first > block ? segments.first + block : segments.last};
      Index end = needs_merging;
      if (same_entries(left, right, some)) {
        end = pair_off<Operation>(left, right, some, out, position);
      } else if (is_band(left, some) && is_band(right, some)) {
        end = merge_diagonals<Operation>(left, right, some, out, position);
      }
      position = end == needs_merging ? merge_segments<Operation>(left, right, some, out, position) : end;
      segments.first = some.last;
    }
    return position;
  };
  return write_segments(pool, workers, result, start(result.segments()), start, write);
}

}  // namespace anytile::sparse
