// CSR times a dense vector. `x` and the result `y` have the type that sums are taken in.
#pragma once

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

// The sum of `count` terms. `terms(n)` gives a vector of them from the nth on, and may be asked for a step
// too many.
template <class Sum>
[[gnu::always_inline]] inline Sum sum_terms(Index count, auto terms) {
  constexpr Index width = sizeof(Terms<Sum>) / sizeof(Sum);
  Terms<Sum> sums{};
  Index first = 0;
  for (; count - first > terms_per_step; first += terms_per_step) [[unlikely]] {
    Terms<Sum> step = terms(first);
#pragma GCC unroll 4
    for (Index n = width; n < terms_per_step; n += width) step += terms(first + n);
    sums += step;
  }
#pragma GCC unroll 4
  for (Index n = 0; n < terms_per_step; n += width) {
    const auto wanted = first_lanes<Sum>(count - first - n);
    sums += reinterpret_cast<Terms<Sum>>(reinterpret_cast<Words>(terms(first + n)) & wanted);
  }
  if constexpr (width == 4) {
    return (sums[0] + sums[2]) + (sums[1] + sums[3]);
  } else {
    auto half =
        __builtin_shufflevector(sums, sums, 0, 1, 2, 3) + __builtin_shufflevector(sums, sums, 4, 5, 6, 7);
    half += __builtin_shufflevector(half, half, 2, 3, 2, 3);
    return half[0] + half[1];
  }
}

// Lane by lane, since a gather instruction is slower on most CPUs.
template <class Csr, class Sum>
[[gnu::always_inline]] inline void form_products(const Csr& a, Index first, Index count, const Sum* x,
                                                 Sum* products) {
  using Four = Vector<Sum, 4 * sizeof(Sum)>;
  const auto* columns = a.coordinates() + first;
  const auto value = [&](Index n) { return promote<Sum>(a.values[first + n]); };
  Index n = 0;
  for (; n + 8 <= count; n += 8) {
    prefetch_stream(a.values + first + n);
    prefetch_stream(columns + n);
#pragma GCC unroll 2
    for (Index m = n; m < n + 8; m += 4) {
      const Four factors{x[columns[m]], x[columns[m + 1]], x[columns[m + 2]], x[columns[m + 3]]};
      store(products + m, Four{value(m), value(m + 1), value(m + 2), value(m + 3)} * factors);
    }
  }
  for (; n < count; ++n) products[n] = value(n) * x[columns[n]];
}

// Whether each row's columns are consecutive, as in a band, and vectors of it stay within both operands.
template <class Csr>
bool has_unbroken_rows(const Csr& a, Range rows) {
  if (a.positions()[rows.last] + terms_per_step > a.positions()[a.segments()]) return false;
  for (Index row = rows.first; row < rows.last; ++row) {
    const auto [first, last] = a.entries_of(row);
    if (first == last) return false;
    const Index low = a.coordinates()[first], high = a.coordinates()[last - 1];
    if (high - low != last - first - 1 || high >= a.level[1].size - terms_per_step) return false;
  }
  return true;
}

// Forms the products of a block of rows, and then sums each row's under a mask.
template <class Csr, class Sum>
void rows_by_vectors(const Csr a, Range part, const Sum* x, Sum* y) {
  constexpr Index rows_per_block = 128, room = 2048;
  Sum products[room + terms_per_step] = {};
  const auto sum_products = [&](Index first, Index count) {
    return sum_terms<Sum>(count, [&](Index n) { return load<Terms<Sum>>(products + first + n); });
  };

  for (Range rows{part.first, part.first}; (rows.first = rows.last) < part.last;) {
    const Index start = a.positions()[rows.first];
    Index count = part.last - rows.first < rows_per_block ? part.last - rows.first : rows_per_block;
    while (count > 1 && a.positions()[rows.first + count] - start > room) count /= 2;
    rows.last += count;
    const Index end = a.positions()[rows.last];

    if (end - start > room) {  // one long row
      Sum sum{};
      for (Index first = start; first < end; first += room) {
        const Index some = end - first < room ? end - first : room;
        form_products(a, first, some, x, products);
        sum += sum_products(0, some);
      }
      y[rows.first] = sum;
    } else if (__is_same(typename Csr::Value, Sum) && has_unbroken_rows(a, rows)) {
      for (Index row = rows.first; row < rows.last; ++row) {
        const auto [first, last] = a.entries_of(row);
        const auto* values = a.values + first;
        const Sum* factors = x + a.coordinates()[first];
        prefetch_stream(values);
        __builtin_prefetch(a.coordinates() + first + (end - start));  // for the next block's check
        y[row] = sum_terms<Sum>(last - first, [&](Index n) {
          return load<Terms<Sum>>(values + n) * load<Terms<Sum>>(factors + n);
        });
      }
    } else {
      form_products(a, start, end - start, x, products);
      for (Index row = rows.first; row < rows.last; ++row) {
        const auto [first, last] = a.entries_of(row);
        y[row] = sum_products(first - start, last - first);
      }
    }
  }
}

// Vectors pay for short rows whose ends a branch predictor would miss, and for wide bands. The choice is made
// from a sample of the whole matrix, so that it does not depend on the number of threads.
template <class Sum, class Csr>
bool suits_vectors(const Csr& a) {
  constexpr Index samples = 64;
  const Index rows = a.segments(), mean_length = a.positions()[rows] / rows;
  if (rows < 2 * samples) return false;
  Index uneven = 0, unbroken = 0;
  for (Index n = 0; n < samples; ++n) {
    const Index row = n * (rows / samples);
    const Range here = a.entries_of(row), next = a.entries_of(row + 1);
    uneven += here.last - here.first != next.last - next.first;
    unbroken += has_unbroken_rows(a, {row, row + 1});
  }
  const bool is_wide_band =
      __is_same(typename Csr::Value, Sum) && unbroken > samples * 7 / 8 && mean_length >= 8;
  return is_wide_band || (uneven > samples / 4 && mean_length * sizeof(Sum) <= 64);
}

template <class Csr, class Sum>
Index times_vector(const Pool& pool, Index parts, const Csr& a, const Sum* x, Sum* y) {
  auto* multiply = rows_by_entries<Csr, Sum>;
  if constexpr (__is_same(Sum, float) || __is_same(Sum, double)) {
    if (suits_vectors<Sum>(a)) multiply = rows_by_vectors<Csr, Sum>;
  }
  for_rows(pool, parts, a, [&](Range rows) { multiply(a, rows, x, y); });
  return 0;
}

}  // namespace anytile::sparse
