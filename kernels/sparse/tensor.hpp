// An array in a level format. The format is in the type, and the sizes are not.
#pragma once

#include "anytile/pool.hpp"
#include "values.hpp"

namespace anytile::sparse {

using Index = long long;

enum Kind { dense, compressed, singleton };

struct Level {
  Kind kind;
  int axis;
};

template <int rank>
struct Point {
  Index along[rank];
};

struct Range {
  Index first, last;

  Range part(Index number, Index parts) const {
    const auto cut = [&](Index n) { return first + static_cast<Index>(__int128{last - first} * n / parts); };
    return {cut(number), cut(number + 1)};
  }
};

inline constexpr Index max_parts = 1024;

// For memory that is used in order. The hardware's own prefetcher stops at every page, and lags.
inline void prefetch_stream(const void* here) { __builtin_prefetch(static_cast<const char*>(here) + 1024); }

// One of `parts` runs of segments that are about equal work. `start(segment)` counts the entries before it.
template <class Start>
Range balanced_part(Index segments, Start start, Index number, Index parts) {
  const auto segment_at = [&](Index work) {
    Index low = 0, high = segments;
    while (low < high) {
      const Index middle = low + (high - low) / 2;
      start(middle) + middle < work ? low = middle + 1 : high = middle;
    }
    return low;
  };
  const Range work = Range{0, start(segments) + segments}.part(number, parts);
  return {segment_at(work.first), segment_at(work.last)};
}

// Calls `visit(rows)` for parts of a CSR matrix that are about equal work.
template <class Csr, class Visit>
void for_rows(const Pool& pool, Index parts, const Csr& matrix, Visit visit) {
  const auto start = [&](Index row) { return Index{matrix.positions()[row]}; };
  pool.for_each(parts, [&](Index part) { visit(balanced_part(matrix.segments(), start, part, parts)); });
}

// Python lays these out as words: the values' address, and then three for each level.
template <class PositionType, class CoordinateType, class ValueType, Level... format>
struct Tensor {
  using Position = PositionType;
  using Coordinate = CoordinateType;
  using Value = ValueType;

  static constexpr int rank = sizeof...(format);
  static constexpr Level levels[] = {format...};

  Value* values;
  struct {
    Index size;
    Position* positions;
    Coordinate* coordinates;
  } level[rank];

  // Calls `visit(point, position)` for each entry of one part of the array, in storage order. The zeros of
  // a dense last level are not entries.
  template <class Visit>
  [[gnu::always_inline]] void walk(Index part, Index parts, Visit visit) const {
    Point<rank> point;
    descend<0>(0, children<0>(0).part(part, parts), point, visit);
  }

  Point<rank> shape() const {
    Point<rank> sizes;
    for (int depth = 0; depth < rank; ++depth) sizes.along[levels[depth].axis] = level[depth].size;
    return sizes;
  }

  // The rest is for flat formats, which are dense levels, at most one compressed, and then singletons.
  // The dense levels number the segments, and the others' coordinates make up an entry's key.
  static constexpr int key_start = ((format.kind == dense) + ...);

  Index segments() const {
    Index count = 1;
    for (int depth = 0; depth < key_start; ++depth) count *= level[depth].size;
    return count;
  }

  Index segment_of(const Point<rank>& point) const {
    Index segment = 0;
#pragma GCC unroll 32
    for (int depth = 0; depth < key_start; ++depth) {
      segment = segment * level[depth].size + point.along[levels[depth].axis];
    }
    return segment;
  }

  Position* positions() const { return level[key_start].positions; }

  Coordinate* coordinates() const { return level[key_start].coordinates; }

  Range entries_of(Index segment) const { return {positions()[segment], positions()[segment + 1]}; }

  void store_key(Index position, const Point<rank>& point) const {
#pragma GCC unroll 32
    for (int depth = key_start; depth < rank; ++depth) {
      level[depth].coordinates[position] = static_cast<Coordinate>(point.along[levels[depth].axis]);
    }
  }

 private:
  template <int depth>
  Range children(Index parent) const {
    const auto& here = level[depth];
    if constexpr (levels[depth].kind == dense) return {parent * here.size, (parent + 1) * here.size};
    if constexpr (levels[depth].kind == compressed)
      return {here.positions[parent], here.positions[parent + 1]};
    return {parent, parent + 1};
  }

  template <int depth, class Visit>
  [[gnu::always_inline]] void descend(Index parent, Range range, Point<rank>& point, Visit& visit) const {
    constexpr Level here = levels[depth];
    for (Index position = range.first; position < range.last; ++position) {
      point.along[here.axis] =
          here.kind == dense ? position - parent * level[depth].size : level[depth].coordinates[position];
      if constexpr (depth + 1 < rank) {
        descend<depth + 1>(position, children<depth + 1>(position), point, visit);
      } else if (here.kind != dense || !is_zero(values[position])) {
        visit(point, position);
      }
    }
  }
};

}  // namespace anytile::sparse
