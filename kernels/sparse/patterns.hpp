// Elementwise operations on segments whose regular pattern spares them a merge.
#pragma once

#include "tensor.hpp"

namespace anytile::sparse {

// An entry came to zero, so the pattern does not hold for the result.
inline constexpr Index needs_merging = -1;

// Whether both have entries in the same places, as matrices from one mesh or one graph do.
template <class Flat>
bool same_entries(const Flat& a, const Flat& b, Range segments) {
  const Index i = a.positions()[segments.first], j = b.positions()[segments.first];
  for (Index segment = segments.first; segment < segments.last; ++segment) {
    if (a.positions()[segment + 1] - i != b.positions()[segment + 1] - j) return false;
  }
  const Size bytes = (a.positions()[segments.last] - i) * sizeof(typename Flat::Coordinate);
  for (int depth = Flat::key_start; depth < Flat::rank; ++depth) {
    if (__builtin_memcmp(a.level[depth].coordinates + i, b.level[depth].coordinates + j, bytes)) return false;
  }
  return true;
}

// Writes such segments from `position` on, and returns where they end.
template <class Operation, class Flat>
Index pair_off(const Flat a, const Flat b, Range segments, const Flat out, Index position) {
  const Index i = a.positions()[segments.first], j = b.positions()[segments.first];
  const Index count = a.positions()[segments.last] - i;
  unsigned has_zero = 0;
#pragma omp simd reduction(| : has_zero)
  for (Index n = 0; n < count; ++n) {
    out.values[position + n] = apply<Operation>(a.values[i + n], b.values[j + n]);
    has_zero |= is_zero(out.values[position + n]);
  }
  if (has_zero) return needs_merging;
  for (int depth = Flat::key_start; depth < Flat::rank; ++depth) {
    __builtin_memcpy(out.level[depth].coordinates + position, a.level[depth].coordinates + i,
                     count * sizeof(typename Flat::Coordinate));
  }
  for (Index segment = segments.first; segment < segments.last; ++segment) {
    out.positions()[segment + 1] =
        static_cast<typename Flat::Position>(a.positions()[segment + 1] - i + position);
  }
  return position + count;
}

inline constexpr Index widest_band = 64;

// Whether each segment is the one before, moved along by one, as in a band or a stencil.
template <class Flat>
bool is_band(const Flat& a, Range segments) {
  const Index second = a.positions()[segments.first + 1], width = second - a.positions()[segments.first];
  const Index last = a.positions()[segments.last];
  if (Flat::key_start + 1 != Flat::rank || width > widest_band) return false;
  for (Index segment = segments.first; segment < segments.last; ++segment) {
    if (a.positions()[segment + 1] - a.positions()[segment] != width) return false;
  }
  const auto* coordinates = a.coordinates();
  typename Flat::Coordinate differences = 0;
#pragma omp simd reduction(| : differences)
  for (Index n = second; n < last; ++n) differences |= coordinates[n] - coordinates[n - width] - 1;
  return differences == 0;
}

// For two bands: merges their first segments, and follows each entry of those down its diagonal.
template <class Operation, class Flat>
Index merge_diagonals(const Flat a, const Flat b, Range segments, const Flat out, Index position) {
  using Value = typename Flat::Value;
  static constexpr Value zero{};
  struct Diagonal {
    const Value* values;
    Index step;
  } of_a[2 * widest_band], of_b[2 * widest_band];
  const Range left = a.entries_of(segments.first), right = b.entries_of(segments.first);
  Index width = 0;
  for (Index i = left.first, j = right.first; i < left.last || j < right.last; ++width) {
    const bool takes_a = i < left.last && (j == right.last || a.coordinates()[i] <= b.coordinates()[j]);
    const bool takes_b = j < right.last && (i == left.last || b.coordinates()[j] <= a.coordinates()[i]);
    out.coordinates()[position + width] = takes_a ? a.coordinates()[i] : b.coordinates()[j];
    of_a[width] = takes_a ? Diagonal{a.values + i++, left.last - left.first} : Diagonal{&zero, 0};
    of_b[width] = takes_b ? Diagonal{b.values + j++, right.last - right.first} : Diagonal{&zero, 0};
  }

  const Index rows = segments.last - segments.first, end = position + rows * width;
  for (Index diagonal = 0; diagonal < width; ++diagonal) {
    Diagonal x = of_a[diagonal], y = of_b[diagonal];
    auto coordinate = out.coordinates()[position + diagonal];
    // Each pass fetches its share of the memory that comes after these segments.
    for (Index n = diagonal * rows; n < (diagonal + 1) * rows; n += 64 / sizeof(Value)) {
      __builtin_prefetch(a.values + a.positions()[segments.last] + n);
      __builtin_prefetch(b.values + b.positions()[segments.last] + n);
      __builtin_prefetch(a.coordinates() + a.positions()[segments.last] + n);
      __builtin_prefetch(b.coordinates() + b.positions()[segments.last] + n);
      __builtin_prefetch(out.values + end + n);
      __builtin_prefetch(out.coordinates() + end + n);
    }
    for (Index n = position + diagonal; n < end; n += width, x.values += x.step, y.values += y.step) {
      out.values[n] = apply<Operation>(*x.values, *y.values);
      out.coordinates()[n] = coordinate++;
    }
  }
  unsigned has_zero = 0;
#pragma omp simd reduction(| : has_zero)
  for (Index n = position; n < end; ++n) has_zero |= is_zero(out.values[n]);
  for (Index row = 1; row <= rows; ++row) {
    out.positions()[segments.first + row] = static_cast<typename Flat::Position>(position + row * width);
  }
  return has_zero ? needs_merging : end;
}

}  // namespace anytile::sparse
