// An elementwise operation on the segments of two flat arrays, by merging their sorted entries.
#pragma once

#include "avx2.hpp"
#include "segments.hpp"

namespace anytile::sparse {

// Writes `segments` of `out` from `position` on, without zeros, and returns where they end.
template <class Operation, class Flat>
Index merge_by_entries(const Flat a, const Flat b, Range segments, const Flat out, Index position) {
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

// The same, but it may spoil `overrun` entries past the end.
template <class Operation, class Flat>
Index merge_segments(const Flat a, const Flat b, Range segments, const Flat out, Index position) {
  return merge_by_entries<Operation>(a, b, segments, out, position);
}

#ifdef __AVX2__
namespace avx2 {

using Keys = Lanes<unsigned>;

inline void order(Keys& low, Keys& high) {
  const Keys x = low, y = high;
  low = x < y ? x : y;
  high = x < y ? y : x;
}

inline void swap_halves(Keys& low, Keys& high) {
  const Keys x = low, y = high;
  low = __builtin_shufflevector(x, y, 0, 1, 2, 3, 8, 9, 10, 11);
  high = __builtin_shufflevector(x, y, 4, 5, 6, 7, 12, 13, 14, 15);
}

// Stores 16 keys that rise and then fall, in order.
inline void sort_bitonic(Keys low, Keys high, unsigned* to) {
  order(low, high);
  swap_halves(low, high);
#pragma GCC unroll 3
  for (int round = 0; round < 3; ++round) {
    Keys less = low, more = high;
    order(less, more);
    low = __builtin_shufflevector(less, more, 0, 8, 1, 9, 4, 12, 5, 13);
    high = __builtin_shufflevector(less, more, 2, 10, 3, 11, 6, 14, 7, 15);
  }
  swap_halves(low, high);
  store(to, low);
  store(to + 8, high);
}

// Twice each of the first `count` coordinates, plus `side`. The other lanes are larger than any such key.
inline Keys keys_of(const int* coordinates, Index count, unsigned side) {
  const Words wanted = first_lanes<int>(count);
  return (reinterpret_cast<Keys>(load_where(coordinates, wanted)) * 2 + side) |
         reinterpret_cast<Keys>(~wanted);
}

// Cuts both counts to 16 or fewer, at one coordinate.
inline void shorten(const int* a, Index& from_a, const int* b, Index& from_b) {
  constexpr int largest = 0x7ffffffe;
  const int a_limit = from_a > 16 ? a[15] : largest, b_limit = from_b > 16 ? b[15] : largest;
  const Keys limit = Keys{} + 2u * (a_limit < b_limit ? a_limit : b_limit);
  const auto within = [&](const int* coordinates, Index count) {
    count = count < 16 ? count : 16;
    return __builtin_popcount(mask_of(keys_of(coordinates, count, 0) <= limit)) +
           __builtin_popcount(mask_of(keys_of(coordinates + 8, count - 8, 0) <= limit));
  };
  from_a = within(a, from_a);
  from_b = within(b, from_b);
}

// A run of the entries of both sides, in merged order. It is made and used in separate short loops, whose
// iterations overlap; one loop over segments would wait for each result's length.
struct Batch {
  static constexpr int room = 1024, vectors = room / 8 + 8;

  unsigned keys[8 * vectors];           // twice the coordinate, plus 1 for an entry of the right side
  unsigned short starts[vectors] = {};  // masks of the keys that cannot pair with the one before
  unsigned short kept[vectors];         // and of those that gave an entry of the result
  Index places[vectors];                // where each vector's entries went

  // Merges up to 16 coordinates of each side, after the first `size` keys.
  [[gnu::always_inline]] void add(const int* a, Index from_a, const int* b, Index from_b, Size size) {
    const auto reversed = [](Keys x) { return __builtin_shufflevector(x, x, 7, 6, 5, 4, 3, 2, 1, 0); };
    Keys low[] = {keys_of(a, from_a, 0), keys_of(a + 8, from_a - 8, 0)};
    Keys high[] = {reversed(keys_of(b + 8, from_b - 8, 1)), reversed(keys_of(b, from_b, 1))};
    order(low[0], high[0]);
    order(low[1], high[1]);
    sort_bitonic(low[0], low[1], keys + size);
    sort_bitonic(high[0], high[1], keys + size + 16);
    starts[size / 8] |= 1 << size % 8;
  }

  // Spreads each side's values to its keys' lanes, but both of a pair to the first. The second lane then
  // comes to zero, and is dropped like any other.
  template <class Operation, class Value>
  Index write(unsigned size, const Value* a, const Value* b, int* coordinates, Value* values,
              Index position) {
    starts[size / 8] |= 1 << size % 8;
    store(keys + size + 1, Keys{});  // so that the last vector reads nothing unset
    unsigned carry = 0;
    for (unsigned n = 0, first = 0; first <= size; ++n, first += 8) {
      const Keys here = load<Keys>(keys + first), next = load<Keys>(keys + first + 1);
      const unsigned valid = size - first < 8 ? (1 << (size - first)) - 1 : 255, is_b = mask_of(here << 31);
      const unsigned has_a = ~is_b & valid;
      const unsigned paired = mask_of(here + 1 == next) & has_a & ~(starts[n] >> 1 | starts[n + 1] << 7);
      const unsigned has_b = (is_b & valid & ~(paired << 1 | carry)) | paired;
      carry = paired >> 7;

      prefetch_stream(coordinates + position);
      const Index place = places[n] = position;
      unsigned nonzero = 0;
#pragma GCC unroll 2
      for (int lane = 0, width = 32 / sizeof(Value); lane < 8; lane += width) {
        const unsigned lanes = (1 << width) - 1, of_a = has_a >> lane & lanes, of_b = has_b >> lane & lanes;
        const Lanes<Value> results = Operation::of(expand(a, of_a), expand(b, of_b));
        const unsigned keep = mask_of(results != 0);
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
    return places[count / 8] + __builtin_popcount(kept[count / 8] & ((1 << count % 8) - 1));
  }
};

}  // namespace avx2

template <class Operation, avx2::Fits Flat>
Index merge_segments(const Flat a, const Flat b, Range segments, const Flat out, Index position) {
  Index i = a.positions()[segments.first], j = b.positions()[segments.first];
  for (Index segment = segments.first; segment < segments.last;) {
    avx2::Batch batch;
    const Index a_start = i, b_start = j, first_segment = segment;
    Size size = 0;
    while (segment < segments.last && size < batch.room) {
      Index from_a = a.positions()[segment + 1] - i, from_b = b.positions()[segment + 1] - j;
      if (from_a > 16 || from_b > 16) [[unlikely]] {
        avx2::shorten(a.coordinates() + i, from_a, b.coordinates() + j, from_b);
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

}  // namespace anytile::sparse
