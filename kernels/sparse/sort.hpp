// Sorts the segments of a flat array, and sums their repeated entries.
#pragma once

#include "segments.hpp"

namespace anytile::sparse {

// A stable merge sort, so that repeated entries are summed in the order given. Returns whichever of the two
// runs of memory holds the result.
template <class Item>
Item* sort(Item* items, Item* spare, Index count) {
  constexpr Index run = 16;
  for (Index next = 1; next < count; ++next) {
    const Item item = items[next];
    Index place = next;
    for (; place % run > 0 && !(items[place - 1] <= item); --place) items[place] = items[place - 1];
    items[place] = item;
  }
  for (Index width = run; width < count; width *= 2) {
    for (Index first = 0; first < count; first += 2 * width) {
      const Index middle = first + width < count ? first + width : count;
      const Index last = middle + width < count ? middle + width : count;
      for (Index i = first, j = middle, place = first; place < last; ++place) {
        const bool takes_left = j == last || (i < middle && items[i] <= items[j]);
        spare[place] = items[takes_left ? i : j];
        i += takes_left;
        j += !takes_left;
      }
    }
    Item* sorted = spare;
    spare = items;
    items = sorted;
  }
  return items;
}

// Works in place, but for the new positions: `tidied` has its own, and shares `array`'s other buffers. A
// piece never grows, so it overwrites only entries that have been read.
template <class Flat>
Index tidy(const Pool& pool, Index workers, const Flat& array, const Flat& tidied) {
  using Item = Entry<Flat>;
  const auto* bounds = array.positions();
  const auto start = [&](Index segment) { return Index{bounds[segment]}; };
  const auto write = [&](Index, Range segments, const Flat out, Index position) {
    const Flat in = array;
    Index longest = 1;
    for (Index segment = segments.first; segment < segments.last; ++segment) {
      if (bounds[segment + 1] - bounds[segment] > longest) longest = bounds[segment + 1] - bounds[segment];
    }
    Item* scratch = static_cast<Item*>(__builtin_malloc(2 * longest * sizeof(Item)));
    if (!scratch) return out_of_memory;
    for (Index segment = segments.first; segment < segments.last; ++segment) {
      const Index count = bounds[segment + 1] - bounds[segment];
      for (Index n = 0; n < count; ++n) scratch[n] = Item::load(in, bounds[segment] + n);
      const Item* items = sort(scratch, scratch + longest, count);
      for (Index n = 0; n < count;) {
        Item entry = items[n++];
        auto sum = widen(entry.value);
        for (; n < count && items[n] <= entry; ++n) sum = sum + widen(items[n].value);
        entry.value = narrow<typename Flat::Value>(sum);
        entry.store(out, position++);
      }
      out.positions()[segment + 1] = static_cast<typename Flat::Position>(position);
    }
    __builtin_free(scratch);
    return position;
  };
  return write_segments(pool, workers, tidied, start(array.segments()), start, write);
}

}  // namespace anytile::sparse
