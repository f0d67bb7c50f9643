// The indices of a row's first few elements in a stable order, or of all of them. NaN is the largest.
#pragma once

#include "routine.hpp"

namespace anytile::cpu {
namespace ordering {

using Key = unsigned long long;

struct Entry {
  Key key;
  Int64 index;
};

constexpr Size most_inserted = 48;

// Its order as an unsigned number is the element's.
template <class Element>
ANYTILE_INLINE Key key_of(const Element* element) {
  const auto value = value_of(element);
  if constexpr (__is_same(decltype(value), const float)) {
    const unsigned word = __builtin_bit_cast(unsigned, value + 0.0f);  // the two zeros are equal
    return value != value ? ~0u : word >> 31 ? ~word : word | 1u << 31;
  } else {
    return Key(value) + (Key{1} << (8 * sizeof value - 1));
  }
}

// Keeps the first `count` in order as it goes. Most elements of a long row fail the first comparison.
inline const Entry* select(const auto& key_at, Size length, Size count, Entry* kept, const Pool& pool) {
  for (Size index = 0; index < length; ++index) {
    if (index % (1 << 20) == (1 << 20) - 1 && pool.stopped()) return nullptr;
    const Key key = key_at(index);
    if (index >= count && key >= kept[count - 1].key) continue;
    Size place = smaller(index, count - 1);
    for (; place && key < kept[place - 1].key; --place) kept[place] = kept[place - 1];
    kept[place] = {key, Int64(index)};
  }
  return kept;
}

// A radix sort, of those bytes in which the keys differ.
inline const Entry* sort(const auto& key_at, Size length, Entry* entries, const Pool& pool) {
  Entry* spare = entries + length;
  Key differences = 0;
  for (Size index = 0; index < length; ++index) {
    entries[index] = {key_at(index), Int64(index)};
    differences |= entries[index].key ^ entries[0].key;
  }
  for (int shift = 0; shift < 64; shift += 8) {
    if (!(differences >> shift & 255)) continue;
    if (length > 1 << 16 && pool.stopped()) return nullptr;
    Size starts[257] = {};
    for (Size i = 0; i < length; ++i) ++starts[(entries[i].key >> shift & 255) + 1];
    for (Size digit = 1; digit < 256; ++digit) starts[digit] += starts[digit - 1];
    for (Size i = 0; i < length; ++i) spare[starts[entries[i].key >> shift & 255]++] = entries[i];
    Entry* const sorted = spare;
    spare = entries;
    entries = sorted;
  }
  return entries;
}

}  // namespace ordering

template <class Element, class Result, bool descends>
void order(const Launch& launch) {
  using namespace ordering;
  const Space<2> space(launch, 0);
  const Size rows = space.places(), length = space.size(0), count = space.size(1);
  const Size grain = divide_up(task_elements(64), length);
  const Int64 from_step = space.stride(0, 0), to_step = space.stride(1, 1);

  launch.pool->for_each(divide_up(rows, grain), [&](Size task) {
    const bool inserts = count <= most_inserted;
    const Scratch<Entry> scratch(launch, inserts ? count : 2 * length);
    if (!scratch.data()) return;
    for (Size row = task * grain; row < smaller(rows, (task + 1) * grain); ++row) {
      const Element* from = space.at<const Element>(0, row);
      const auto key_at = [=](Int64 index) { return key_of(from + index * from_step) ^ -Key{descends}; };
      const Entry* sorted = inserts ? select(key_at, length, count, scratch.data(), *launch.pool)
                                    : sort(key_at, length, scratch.data(), *launch.pool);
      Result* to = space.at<Result>(1, row);
      for (Int64 i = 0; sorted && i < Int64(count); ++i) store(to[i * to_step], sorted[i].index);
    }
  });
}

}  // namespace anytile::cpu
