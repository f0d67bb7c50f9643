// Elementwise operations on segments whose regular pattern spares them a merge.
#pragma once

#include "avx2.hpp"
#include "segments.hpp"

namespace anytile::sparse {

// Closes the gaps left by entries of `segments` that came to zero. They start at `position`.
template <class Flat>
Index drop_zeros(const Flat out, Range segments, Index position) {
  for (Index segment = segments.first, from = position; segment < segments.last; ++segment) {
    for (const Index end = out.positions()[segment + 1]; from < end; ++from) {
      const auto entry = Entry<Flat>::load(out, from);
      entry.store(out, position);
      position += !is_zero(entry.value);
    }
    out.positions()[segment + 1] = static_cast<typename Flat::Position>(position);
  }
  return position;
}

// Whether both have entries in the same places, as matrices from one mesh or one graph do.
template <class Flat>
bool same_entries(const Flat& a, const Flat& b, Range segments) {
  const Index i = a.positions()[segments.first], j = b.positions()[segments.first];
  const Index count = a.positions()[segments.last] - i;
  if (b.positions()[segments.last] - j != count) return false;
  const Size bytes = count * sizeof(typename Flat::Coordinate);
  for (int depth = Flat::key_start; depth < Flat::rank; ++depth) {
    if (__builtin_memcmp(a.level[depth].coordinates + i, b.level[depth].coordinates + j, bytes)) return false;
  }
  for (Index segment = segments.first + 1; segment < segments.last; ++segment) {
    if (a.positions()[segment] - i != b.positions()[segment] - j) return false;
  }
  return true;
}

// Writes such segments from `position` on, without zeros, and returns where they end.
template <class Operation, class Flat>
Index pair_off(const Flat a, const Flat b, Range segments, const Flat out, Index position) {
  const Index i = a.positions()[segments.first], j = b.positions()[segments.first];
  const Index count = a.positions()[segments.last] - i;
  // With -fwrapv, a compiler would gather from `values[i + n]`, in case the sum wraps.
  const auto *x = a.values + i, *y = b.values + j;
  auto* results = out.values + position;
  unsigned has_zero = 0;
#pragma omp simd reduction(| : has_zero)
  for (Index n = 0; n < count; ++n) {
    results[n] = apply<Operation>(x[n], y[n]);
    has_zero |= is_zero(results[n]);
  }
  for (int depth = Flat::key_start; depth < Flat::rank; ++depth) {
    __builtin_memcpy(out.level[depth].coordinates + position, a.level[depth].coordinates + i,
                     count * sizeof(typename Flat::Coordinate));
  }
  for (Index segment = segments.first; segment < segments.last; ++segment) {
    out.positions()[segment + 1] =
        static_cast<typename Flat::Position>(a.positions()[segment + 1] - i + position);
  }
  return has_zero ? drop_zeros(out, segments, position) : position + count;
}

inline constexpr Index widest_band = 64;

// Whether each of `count` indices is `step` less than the one `gap` further on.
template <class Integer>
bool rises_by(const Integer* indices, Index gap, Size count, Index step) {
  const Integer* later = indices + gap;
  Integer differences = 0;
#pragma omp simd reduction(| : differences)
  for (Size n = 0; n < count; ++n) differences |= later[n] - indices[n] - static_cast<Integer>(step);
  return differences == 0;
}

// Whether each segment is the one before, moved along by one, as in a band or a stencil.
template <class Flat>
bool is_band(const Flat& a, Range segments) {
  const Index second = a.positions()[segments.first + 1], width = second - a.positions()[segments.first];
  const Index last = a.positions()[segments.last];
  if (Flat::key_start + 1 != Flat::rank || width > widest_band) return false;
  const Index rows = segments.last - segments.first;
  return rises_by(a.positions() + segments.first, 1, rows, width) &&
         rises_by(a.coordinates() + second - width, width, last - second, 1);
}

enum class Pattern { same, bands, irregular };

template <class Flat>
Pattern pattern_of(const Flat& a, const Flat& b, Range segments) {
  if (same_entries(a, b, segments)) return Pattern::same;
  return is_band(a, segments) && is_band(b, segments) ? Pattern::bands : Pattern::irregular;
}

// The first segments of two bands, merged. Each entry heads a diagonal of the result.
template <class Flat>
struct Diagonals {
  Range left, right;
  Index count = 0;
  typename Flat::Coordinate coordinates[2 * widest_band + 8] = {};
  bool in_a[2 * widest_band], in_b[2 * widest_band];

  Diagonals(const Flat& a, const Flat& b, Index segment)
      : left(a.entries_of(segment)), right(b.entries_of(segment)) {
    for (Index i = left.first, j = right.first; i < left.last || j < right.last; ++count) {
      in_a[count] = i < left.last && (j == right.last || a.coordinates()[i] <= b.coordinates()[j]);
      in_b[count] = j < right.last && (i == left.last || b.coordinates()[j] <= a.coordinates()[i]);
      coordinates[count] = in_a[count] ? a.coordinates()[i] : b.coordinates()[j];
      i += in_a[count];
      j += in_b[count];
    }
  }
};

// Writes `rows` segments of the result, a diagonal at a time, and says whether any entry came to zero.
template <class Operation, class Flat>
bool follow(const Diagonals<Flat>& diagonals, const Flat a, const Flat b, Index rows, const Flat out,
            Index position) {
  using Value = typename Flat::Value;
  static constexpr Value zero{};
  const Range left = diagonals.left, right = diagonals.right;
  const Index width = diagonals.count, end = position + rows * width;
  const Index a_width = left.last - left.first, b_width = right.last - right.first;
  bool has_zero = false;
  for (Index diagonal = 0, i = left.first, j = right.first; diagonal < width; ++diagonal) {
    // Each pass fetches its share of the memory that comes after these segments.
    for (Index n = diagonal * rows; n < (diagonal + 1) * rows; n += 64 / sizeof(Value)) {
      __builtin_prefetch(a.values + left.first + rows * a_width + n);
      __builtin_prefetch(b.values + right.first + rows * b_width + n);
      __builtin_prefetch(out.values + end + n);
      __builtin_prefetch(out.coordinates() + end + n);
    }
    const bool in_a = diagonals.in_a[diagonal], in_b = diagonals.in_b[diagonal];
    const Value *x = in_a ? a.values + i++ : &zero, *y = in_b ? b.values + j++ : &zero;
    auto coordinate = diagonals.coordinates[diagonal];
    for (Index n = position + diagonal; n < end; n += width, x += in_a * a_width, y += in_b * b_width) {
      out.values[n] = apply<Operation>(*x, *y);
      out.coordinates()[n] = coordinate++;
      has_zero |= is_zero(out.values[n]);
    }
  }
  return has_zero;
}

#ifdef __AVX2__
// A vector of diagonals at a time. The last goes first, since it spills into the next segment.
template <class Operation, avx2::Fits Flat>
bool follow(const Diagonals<Flat>& diagonals, const Flat a, const Flat b, Index rows, const Flat out,
            Index position) {
  using Value = typename Flat::Value;
  constexpr Index lanes = 32 / sizeof(Value);
  const Range left = diagonals.left, right = diagonals.right;
  const Index width = diagonals.count, a_width = left.last - left.first, b_width = right.last - right.first;
  unsigned zeros = 0;
  for (Index last = width, i = left.last, j = right.last; last > 0;) {
    const Index first = (last - 1) / lanes * lanes;
    unsigned of_a = 0, of_b = 0;
    for (; last > first; --last) {
      of_a = 2 * of_a + diagonals.in_a[last - 1];
      of_b = 2 * of_b + diagonals.in_b[last - 1];
    }
    i -= __builtin_popcount(of_a);
    j -= __builtin_popcount(of_b);
    auto coordinates = load<Vector<int, 4 * lanes>>(diagonals.coordinates + first);
    for (Index row = 0; row < rows; ++row, coordinates += 1) {
      const Index from_a = i + row * a_width, from_b = j + row * b_width, to = position + row * width + first;
      __builtin_prefetch(a.values + from_a + rows * a_width);
      __builtin_prefetch(b.values + from_b + rows * b_width);
      __builtin_prefetch(out.values + to + rows * width);
      __builtin_prefetch(out.coordinates() + to + rows * width);
      const auto results =
          Operation::of(avx2::expand(a.values + from_a, of_a), avx2::expand(b.values + from_b, of_b));
      zeros |= avx2::mask_of(results == 0) & (of_a | of_b);
      store(out.values + to, results);
      store(out.coordinates() + to, coordinates);
    }
  }
  return zeros;
}
#endif

// As `pair_off`, for two bands.
template <class Operation, class Flat>
Index merge_diagonals(const Flat& a, const Flat& b, Range segments, const Flat& out, Index position) {
  const Diagonals diagonals(a, b, segments.first);
  __builtin_prefetch(a.coordinates() + a.positions()[segments.last]);  // for the next block's diagonals
  __builtin_prefetch(b.coordinates() + b.positions()[segments.last]);
  const Index rows = segments.last - segments.first, width = diagonals.count;
  const bool has_zero = follow<Operation>(diagonals, a, b, rows, out, position);
  for (Index row = 1; row <= rows; ++row) {
    out.positions()[segments.first + row] = static_cast<typename Flat::Position>(position + row * width);
  }
  return has_zero ? drop_zeros(out, segments, position) : position + rows * width;
}

}  // namespace anytile::sparse
