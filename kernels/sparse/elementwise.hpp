// An elementwise operation on two flat arrays of one format, in which a missing entry counts as zero.
#pragma once

#include "merge.hpp"
#include "patterns.hpp"

namespace anytile::sparse {

inline constexpr Index segments_per_block = 64;

inline Range block_at(Index first, Index limit) {
  return {first, limit - first > segments_per_block ? first + segments_per_block : limit};
}

// Writes `segments` of `out` from `position` on, without zeros, and returns where they end.
template <class Operation, class Flat>
Index write_block(Pattern pattern, const Flat& a, const Flat& b, Range segments, const Flat& out,
                  Index position) {
  if (pattern == Pattern::same) return pair_off<Operation>(a, b, segments, out, position);
  if (pattern == Pattern::bands) return merge_diagonals<Operation>(a, b, segments, out, position);
  return merge_segments<Operation>(a, b, segments, out, position);
}

// How many places in `segments` have an entry of either array.
template <class Flat>
Index count_places(Pattern pattern, const Flat& a, const Flat& b, Range segments) {
  Index i = a.positions()[segments.first], j = b.positions()[segments.first], count = 0;
  if (pattern == Pattern::same) return a.positions()[segments.last] - i;
  const Index counted = pattern == Pattern::bands ? 1 : segments.last - segments.first;
  for (Index segment = segments.first; segment < segments.first + counted; ++segment) {
    const Index a_end = a.positions()[segment + 1], b_end = b.positions()[segment + 1];
    for (; i < a_end && j < b_end; ++count) {
      const auto x = Entry<Flat>::load(a, i), y = Entry<Flat>::load(b, j);
      i += x <= y;
      j += y <= x;
    }
    count += (a_end - i) + (b_end - j);
    i = a_end, j = b_end;
  }
  return pattern == Pattern::bands ? count * (segments.last - segments.first) : count;
}

inline constexpr Index not_counted = -1;

// Regular patterns are cheap to count, and then each thread can write a long run of the result in place, with
// no draft to copy. Returns `not_counted` if the patterns are mostly irregular, or an entry comes to zero.
template <class Operation, class Flat, class Start>
Index combine_counted(const Pool& pool, Index parts, const Flat& a, const Flat& b, const Flat& out,
                      Start start) {
  struct Block {
    Pattern pattern;
    Index end;  // at first, its number of entries
  };
  const Index segments = out.segments(), count = (segments - 1) / segments_per_block + 1;
  auto* blocks = static_cast<Block*>(__builtin_malloc(count * sizeof(Block)));
  if (!blocks) return not_counted;
  const auto segments_of = [&](Index block) { return block_at(block * segments_per_block, segments); };
  const auto work = [&](Index block) { return start(block < count ? block * segments_per_block : segments); };

  bool failed = false;
  const auto has_failed = [&] { return __atomic_load_n(&failed, __ATOMIC_RELAXED); };
  const auto fail = [&] { __atomic_store_n(&failed, true, __ATOMIC_RELAXED); };
  pool.for_each(parts, [&](Index part) {
    const auto [first, last] = balanced_part(count, work, part, parts);
    for (Index n = first, irregular = 0; n < last && !has_failed(); ++n) {
      const Pattern pattern = pattern_of(a, b, segments_of(n));
      if (pattern == Pattern::irregular) irregular += work(n + 1) - work(n);
      if (irregular > 4096 + (work(n) - work(first)) / 8) return fail();
      blocks[n] = {pattern, count_places(pattern, a, b, segments_of(n))};
    }
  });

  Index total = 0;
  if (!failed) {
    for (Index n = 0; n < count; ++n) blocks[n].end = total += blocks[n].end;
    pool.for_each(parts, [&](Index part) {
      const auto [first, last] = balanced_part(count, work, part, parts);
      for (Index n = first; n < last && !has_failed(); ++n) {
        const Index position = n ? blocks[n - 1].end : 0;
        const bool may_overrun = blocks[n].end + overrun <= blocks[last - 1].end;  // not into another part
        const Index end = may_overrun
                              ? write_block<Operation>(blocks[n].pattern, a, b, segments_of(n), out, position)
                              : merge_by_entries<Operation>(a, b, segments_of(n), out, position);
        if (end != blocks[n].end) fail();
      }
    });
  }
  __builtin_free(blocks);
  return failed ? not_counted : total;
}

// `result` has room for the entries of both, and `overrun` more. Returns how many it has, without those that
// came to zero.
template <class Operation, class Flat>
Index combine(const Pool& pool, Index workers, const Flat& a, const Flat& b, const Flat& result) {
  const auto start = [&](Index segment) { return Index{a.positions()[segment]} + b.positions()[segment]; };
  if (const Index parts = 4 * workers; result.segments() >= 8 * segments_per_block * parts) {
    const Index entries = combine_counted<Operation>(pool, parts, a, b, result, start);
    if (entries != not_counted) return entries;
  }
  const auto write = [&](Index, Range segments, const Flat& out, Index position) {
    for (Index first = segments.first; first < segments.last; first += segments_per_block) {
      const Range block = block_at(first, segments.last);
      position = write_block<Operation>(pattern_of(a, b, block), a, b, block, out, position);
    }
    return position;
  };
  return write_segments(pool, workers, result, start(result.segments()), start, write);
}

}  // namespace anytile::sparse
