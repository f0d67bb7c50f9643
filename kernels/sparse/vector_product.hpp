// CSR times a dense vector. `x` and the result `y` have the type that sums are taken in.
#pragma once

#include "avx2.hpp"
#include "tensor.hpp"

namespace anytile::sparse {

template <class Csr, class Sum>
void rows_by_entries(const Csr a, Range rows, const Sum* x, Sum* y) {
  Index n = a.positions()[rows.first];
  for (Index row = rows.first; row < rows.last; ++row) {
    const Index last = a.positions()[row + 1];
    Sum sum{};
    for (; n < last; ++n) sum = sum + promote<Sum>(a.values[n]) * x[a.coordinates()[n]];
    y[row] = sum;
  }
}

// The width is the same on every CPU, so that the order of the additions is too.
template <class Sum>
using Terms = Vector<Sum, 32>;
inline constexpr Index terms_per_step = 16;

// For each count of terms in a step, all ones in that many lanes.
template <class Sum>
struct StepMasks {
  static constexpr int words_per_term = sizeof(Sum) / 4;
  alignas(64) int words[terms_per_step + 1][terms_per_step * words_per_term] = {};

  constexpr StepMasks() {
    for (int count = 0; count <= terms_per_step; ++count) {
      for (int n = 0; n < count * words_per_term; ++n) words[count][n] = -1;
    }
  }
};
template <class Sum>
static constexpr StepMasks<Sum> step_masks;

// Sums `count` terms into the lanes of a vector. `terms(n)` gives a vector of them from the nth on, and may
// be asked for a step too many.
template <class Sum>
[[gnu::always_inline]] inline Terms<Sum> partial_sums(Index count, auto terms) {
  constexpr Index width = sizeof(Terms<Sum>) / sizeof(Sum);
  const auto step = [&](Index first, Index wanted) __attribute__((always_inline)) {
    Terms<Sum> sums;
#pragma GCC unroll 4
    for (Index n = 0; n < terms_per_step; n += width) {
      const auto mask = load<Words>(step_masks<Sum>.words[wanted] + n * sizeof(Sum) / 4);
      const auto masked = reinterpret_cast<Terms<Sum>>(reinterpret_cast<Words>(terms(first + n)) & mask);
      sums = n ? sums + masked : masked;
    }
    return sums;
  };
  if (count <= terms_per_step) [[likely]]
    return step(0, count);
  Terms<Sum> sums{};
  Index first = 0;
  for (; count - first > terms_per_step; first += terms_per_step) sums += step(first, terms_per_step);
  return sums + step(first, count - first);
}

// The sum of each vector's lanes. Four at once take hardly more shuffles than one.
template <class Lanes>
[[gnu::always_inline]] inline auto totals(Lanes a, Lanes b, Lanes c, Lanes d) {
  if constexpr (sizeof a[0] == 8) {
    const auto pairs = [](Lanes x, Lanes y) {
      return __builtin_shufflevector(x, y, 0, 4, 2, 6) + __builtin_shufflevector(x, y, 1, 5, 3, 7);
    };
    const Lanes ab = pairs(a, b), cd = pairs(c, d);
    return __builtin_shufflevector(ab, cd, 0, 1, 4, 5) + __builtin_shufflevector(ab, cd, 2, 3, 6, 7);
  } else {
    const auto pairs = [](Lanes x, Lanes y) {
      return __builtin_shufflevector(x, y, 0, 2, 8, 10, 4, 6, 12, 14) +
             __builtin_shufflevector(x, y, 1, 3, 9, 11, 5, 7, 13, 15);
    };
    const Lanes all = pairs(pairs(a, b), pairs(c, d));
    return __builtin_shufflevector(all, all, 0, 1, 2, 3) + __builtin_shufflevector(all, all, 4, 5, 6, 7);
  }
}

auto total(auto lanes) { return totals(lanes, lanes, lanes, lanes)[0]; }

// `sums_of(row)` gives a row's partial sums, and is called in order.
template <class Sum>
[[gnu::always_inline]] inline void total_rows(Range rows, Sum* y, auto sums_of) {
  Index row = rows.first;
  for (; row + 4 <= rows.last; row += 4) {
    const Terms<Sum> a = sums_of(row), b = sums_of(row + 1), c = sums_of(row + 2), d = sums_of(row + 3);
    store(y + row, totals(a, b, c, d));
  }
  for (; row < rows.last; ++row) y[row] = total(sums_of(row));
}

// The products of a run of entries with their elements of `x`, formed from the front as they are needed.
template <class Csr, class Sum>
class Products {
 public:
  static constexpr Index room = 4096, step = 8;

  Products(const Csr& a, Range entries, const Sum* x, Sum* memory)
      : values_(a.values + entries.first),
        columns_(a.coordinates() + entries.first),
        x_(x),
        products_(memory),
        end_((entries.last - entries.first) / step * step) {
    for (Index n = end_; n < entries.last - entries.first; ++n) products_[n] = value(n) * factor(n);
  }

  [[gnu::always_inline]] void form_step() {
    if (formed_ >= end_) return;
    prefetch_stream(values_ + formed_);
    prefetch_stream(columns_ + formed_);
    form_at(formed_);
    formed_ += step;
  }

  [[gnu::always_inline]] void form_until(Index count) {
    while (formed_ < count && formed_ < end_) form_step();
  }

  // Of products that have been formed.
  [[gnu::always_inline]] Terms<Sum> sum(Index first, Index last) const {
    return partial_sums<Sum>(last - first, [&](Index n) { return load<Terms<Sum>>(products_ + first + n); });
  }

 private:
  Sum value(Index n) const { return promote<Sum>(values_[n]); }
  Sum factor(Index n) const { return x_[columns_[n]]; }

  // Lane by lane, since a gather instruction is slower on most CPUs.
  [[gnu::always_inline]] void form_at(Index first) const {
#ifdef __AVX2__
    if constexpr (__is_same(typename Csr::Value, float) && __is_same(Sum, float)) {
      return store(products_ + first, load<Terms<Sum>>(values_ + first) * avx2::gather(x_, columns_ + first));
    }
#endif
    using Four = Vector<Sum, 4 * sizeof(Sum)>;
#pragma GCC unroll 2
    for (Index n = first; n < first + step; n += 4) {
      const Four factors{factor(n), factor(n + 1), factor(n + 2), factor(n + 3)};
      store(products_ + n, Four{value(n), value(n + 1), value(n + 2), value(n + 3)} * factors);
    }
  }

  const typename Csr::Value* values_;
  const typename Csr::Coordinate* columns_;
  const Sum* x_;
  Sum* products_;
  Index end_, formed_ = 0;
};

// Whether a row's columns are consecutive, as in a band, and vectors of it stay within both operands.
template <class Csr>
[[gnu::always_inline]] inline bool is_unbroken(const Csr& a, Range entries, Index all_entries) {
  const auto [first, last] = entries;
  if (first == last || last > all_entries - terms_per_step) return false;
  const Index low = a.coordinates()[first], high = a.coordinates()[last - 1];
  return high - low == last - first - 1 && high < a.level[1].size - terms_per_step;
}

// For a matrix whose rows are nearly all unbroken, so that they meet whole vectors of `x`.
template <class Csr, class Sum>
void rows_of_band(const Csr a, Range rows, const Sum* x, Sum* y) {
  const Index all_entries = a.positions()[a.segments()];
  total_rows(rows, y, [&](Index row) __attribute__((always_inline)) {
    const auto [first, last] = a.entries_of(row);
    const Sum* values = a.values + first;
    prefetch_stream(values);
    prefetch_stream(a.coordinates() + first);
    if (!is_unbroken(a, {first, last}, all_entries)) [[unlikely]] {
      Sum sum{};
      for (Index n = first; n < last; ++n) sum += a.values[n] * x[a.coordinates()[n]];
      return Terms<Sum>{sum};
    }
    const Sum* factors = x + a.coordinates()[first];
    return partial_sums<Sum>(last - first, [&](Index n) __attribute__((always_inline)) {
      return load<Terms<Sum>>(values + n) * load<Terms<Sum>>(factors + n);
    });
  });
}

// Forms the products of a block of rows, and sums each row's under a mask.
template <class Csr, class Sum>
void rows_by_vectors(const Csr a, Range part, const Sum* x, Sum* y) {
  using Block = Products<Csr, Sum>;
  constexpr Index rows_per_block = 256, room = Block::room;
  // Where `x` outgrows the L2 cache, sums between its loads would leave fewer misses in flight.
  const Index lead = a.level[1].size * sizeof(Sum) <= 512 << 10 ? 128 : room;
  alignas(64) Sum memory[room + terms_per_step] = {};

  for (Range rows{part.first, part.first}; (rows.first = rows.last) < part.last;) {
    const Index start = a.positions()[rows.first];
    Index count = part.last - rows.first < rows_per_block ? part.last - rows.first : rows_per_block;
    while (count > 1 && a.positions()[rows.first + count] - start > room) count /= 2;
    rows.last += count;
    const Index end = a.positions()[rows.last];

    if (end - start > room) {  // one long row
      Terms<Sum> sums{};
      for (Index first = start; first < end; first += room) {
        const Index some = end - first < room ? end - first : room;
        Block products(a, {first, first + some}, x, memory);
        products.form_until(some);
        sums += products.sum(0, some);
      }
      y[rows.first] = total(sums);
    } else {
      // Forming waits for the cache and summing does not, so they take turns: a step, and then a row.
      // Forming starts far enough ahead to keep its lead at every row.
      const auto* ends = a.positions() + rows.first + 1;
      int shortfall = 0;
#pragma omp simd reduction(max : shortfall)
      for (int n = 0; n < static_cast<int>(count); ++n) {
        const int missing = static_cast<int>(ends[n] - start - n * Block::step);
        shortfall = missing > shortfall ? missing : shortfall;
      }
      Block products(a, {start, end}, x, memory);
      products.form_until(shortfall + lead);
      total_rows(rows, y, [&](Index row) __attribute__((always_inline)) {
        const auto [first, last] = a.entries_of(row);
        products.form_step();
        return products.sum(first - start, last - start);
      });
    }
  }
}

// Vectors pay for short rows whose ends a branch predictor would miss, and for wide bands. The choice is made
// from a sample of the whole matrix, so that it does not depend on the number of threads.
template <class Sum, class Csr>
auto choose_kernel(const Csr& a) {
  constexpr Index samples = 64;
  const Index rows = a.segments(), entries = a.positions()[rows], mean_length = entries / rows;
  if constexpr (__is_same(Sum, float) || __is_same(Sum, double)) {
    Index uneven = 0, unbroken = 0;
    for (Index n = 0; n < samples && rows >= 2 * samples; ++n) {
      const Index row = n * (rows / samples);
      const Range here = a.entries_of(row), next = a.entries_of(row + 1);
      uneven += here.last - here.first != next.last - next.first;
      unbroken += is_unbroken(a, here, entries);
    }
    if constexpr (__is_same(typename Csr::Value, Sum)) {
      if (unbroken > samples * 7 / 8 && mean_length >= 8) return &rows_of_band<Csr, Sum>;
    }
    if (uneven > samples / 4 && mean_length * sizeof(Sum) <= 64) return &rows_by_vectors<Csr, Sum>;
  }
  return &rows_by_entries<Csr, Sum>;
}

template <class Csr, class Sum>
Index times_vector(const Pool& pool, Index parts, const Csr& a, const Sum* x, Sum* y) {
  const auto multiply = choose_kernel<Sum>(a);
  for_rows(pool, parts, a, [&](Range rows) { multiply(a, rows, x, y); });
  return 0;
}

}  // namespace anytile::sparse
