// CSR times CSR, by Gustavson's method: a row of the result is a sum of rows of the right operand, gathered
// in a dense row of sums. Its columns come out in order with no sort, from a tree of bits.
#pragma once

#include "segments.hpp"

namespace anytile::sparse {

using Word = unsigned long long;

// A set of columns. Level 0 has a bit for each, and every other level a bit for each word of the one below.
template <int depth>
class ColumnSet {
 public:
  // `words` are zeros, and are so again after `drain`.
  ColumnSet(Word* words, Index columns) {
    for (Word*& level : levels_) {
      level = words;
      words += columns = columns / 64 + 1;
    }
  }

  void insert(Word column) const {
#pragma GCC unroll 8
    for (int level = 0; level < depth; ++level, column /= 64)
      levels_[level][column / 64] |= Word{1} << column % 64;
  }

  // Lists the members, which are within `span`, in order. Both lists have room for them all and two more.
  Index drain(Range span, Index* members, Index* spare) const {
    Index* parents = depth % 2 ? spare : members;
    Index* children = depth % 2 ? members : spare;
    Index count = 0;
    for (Index word = span.first >> 6 * depth; word <= (span.last - 1) >> 6 * depth; ++word) {
      parents[count] = word;
      count += levels_[depth - 1][word] != 0;
    }
#pragma GCC unroll 8
    for (int level = depth - 1; level >= 0; --level) {
      Index found = 0;
      for (Index n = 0; n < count; ++n) {
        const Index base = parents[n] * 64;
        Word bits = levels_[level][parents[n]];
        levels_[level][parents[n]] = 0;
        // Most words have one bit or two, which then take no branch.
        Index* next = children + found;
        found += __builtin_popcountll(bits);
        do {
          *next++ = base + __builtin_ctzll(bits);
          bits &= bits - 1;
          *next++ = base + __builtin_ctzll(bits | Word{1} << 63);
          bits &= bits - 1;
        } while (bits);
      }
      Index* const listed = children;
      children = parents;
      parents = listed;
      count = found;
    }
    return count;
  }

 private:
  Word* levels_[depth];
};

// `starts[row]` is the most entries that the rows before it can have. Each worker has a row of `all_sums` and
// of `all_words`, which are zeros. Returns as `write_segments` does. Sums that come to zero are dropped.
template <int depth, class Left, class Right, class Result, class Sum>
Index times_sparse(const Pool& pool, Index workers, const Left& left, const Right& right,
                   const Result& result, Index capacity, const auto* starts, Sum* all_sums, auto* all_words,
                   Index words_each) {
  const auto start = [&](Index row) { return Index{starts[row]}; };
  const auto write = [&](Index worker, Range rows, const Result out, Index position) {
    const Left a = left;
    const Right b = right;
    const Index columns = b.level[1].size, last_entry = a.positions()[a.segments()] - 1;
    Sum* const sums = all_sums + worker * columns;
    const ColumnSet<depth> touched(reinterpret_cast<Word*>(all_words) + worker * words_each, columns);

    Index longest = 0;
    for (Index row = rows.first; row < rows.last; ++row) {
      if (start(row + 1) - start(row) > longest) longest = start(row + 1) - start(row);
    }
    auto* members = static_cast<Index*>(__builtin_malloc(2 * (longest + 2) * sizeof(Index)));
    if (!members) return out_of_memory;

    const auto column_ahead = [&](Index n) { return a.coordinates()[n < last_entry ? n : last_entry]; };
    const auto add_products = [&](Range entries, auto note) {
      for (Index n = entries.first; n < entries.last; ++n) {
        const Sum value = promote<Sum>(a.values[n]);
        const auto [first, last] = b.entries_of(a.coordinates()[n]);
        for (Index m = first; m < last; ++m) {
          const Index column = b.coordinates()[m];
          sums[column] = sums[column] + value * promote<Sum>(b.values[m]);
          note(column);
        }
      }
    };
    const auto append = [&](Index column) {
      const auto value = narrow<typename Result::Value>(sums[column]);
      sums[column] = Sum{};
      out.coordinates()[position] = static_cast<typename Result::Coordinate>(column);
      out.values[position] = value;
      position += !is_zero(value);
    };

    for (Index row = rows.first; row < rows.last; ++row) {
      const Range entries = a.entries_of(row);
      Range span{columns, 0};
      for (Index n = entries.first; n < entries.last; ++n) {
        // The rows of `b` come in no order that the hardware could foresee.
        __builtin_prefetch(b.positions() + column_ahead(n + 32));
        const Range later = b.entries_of(column_ahead(n + 16));
        __builtin_prefetch(b.coordinates() + later.first);
        __builtin_prefetch(b.coordinates() + later.last);
        __builtin_prefetch(b.values + later.first);
        __builtin_prefetch(b.values + later.last);

        const auto [first, last] = b.entries_of(a.coordinates()[n]);
        if (first == last) continue;
        const Index low = b.coordinates()[first], high = b.coordinates()[last - 1] + Index{1};
        span = {low < span.first ? low : span.first, high > span.last ? high : span.last};
      }
      // Where the products crowd into few columns, looking at every one of those is quicker.
      if (span.last - span.first <= 4 * (start(row + 1) - start(row))) {
        add_products(entries, [](Index) {});
        for (Index column = span.first; column < span.last; ++column) append(column);
      } else {
        add_products(entries, [&](Index column) { touched.insert(column); });
        const Index count = touched.drain(span, members, members + longest + 2);
        for (Index n = 0; n < count; ++n) append(members[n]);
      }
      out.positions()[row + 1] = static_cast<typename Result::Position>(position);
    }
    __builtin_free(members);
    return position;
  };
  return write_segments(pool, workers, result, capacity, start, write);
}

// Writes the most entries that each row of the product can have. Returns the fewest that all can have
// together, if nothing cancels.
template <class Left, class Right>
Index bound_rows(const Pool& pool, Index parts, const Left& a, const Right& b, auto* most) {
  Index fewest = 0;
  pool.for_each(parts, [&](Index part) {
    const auto start = [&](Index row) { return Index{a.positions()[row]}; };
    const Range rows = balanced_part(a.segments(), start, part, parts);
    Index in_part = 0;
    for (Index row = rows.first; row < rows.last; ++row) {
      Index products = 0, longest = 0;
      for (auto [n, end] = a.entries_of(row); n < end; ++n) {
        const auto [first, last] = b.entries_of(a.coordinates()[n]);
        products += last - first;
        longest = last - first > longest ? last - first : longest;
      }
      most[row] = products < b.level[1].size ? products : b.level[1].size;
      in_part += longest;
    }
    __atomic_fetch_add(&fewest, in_part, __ATOMIC_RELAXED);
  });
  return fewest;
}

}  // namespace anytile::sparse
