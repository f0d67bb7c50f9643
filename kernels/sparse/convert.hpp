// Moves the entries of an array of any format, through a map, into a flat or a dense one.
#pragma once

#include "maps.hpp"

namespace anytile::sparse {

// Calls `visit(target point, source position)` for one part. Its arguments are copies, which lets the
// compiler keep them in registers across stores.
template <template <int, int> class Map, class Source, class Target, class Visit>
[[gnu::always_inline]] inline void walk_mapped(const Source source, const Target& target, Index part,
                                               Index parts, Visit visit) {
  const Map<Source::rank, Target::rank> map(source.shape(), target.shape());
  source.walk(part, parts, [&](const auto& point, Index position) {
    map(point, [&](const auto& place) { visit(place, position); });
  });
}

// For entries that are in the target's order already: each keeps its position, and so its value. The
// target's positions start as zeros. Its coordinates are left alone if it shares the source's.
template <template <int, int> class Map, bool shares_keys, class Source, class Target>
Index relabel(const Pool& pool, Index parts, const Source& source, const Target& target) {
  using Position = typename Target::Position;
  struct End {
    Index segment, position;
  } ends[max_parts];

  pool.for_each(parts, [&](Index part) {
    const Target into = target;
    End end{-1, 0};
    walk_mapped<Map>(source, into, part, parts, [&](const auto& point, Index position) {
      if constexpr (!shares_keys) into.store_key(position, point);
      const Index segment = into.segment_of(point);
      if (segment != end.segment && end.segment >= 0) into.positions()[end.segment + 1] = position;
      end = {segment, position + 1};
    });
    ends[part] = end;
  });

  // A part cannot tell whether its last segment goes on in the next. An empty one ends where it starts.
  Position* positions = target.positions();
  for (Index part = 0; part < parts; ++part) {
    Position& end = positions[ends[part].segment + 1];
    if (end < ends[part].position) end = static_cast<Position>(ends[part].position);
  }
  Position reached = 0;
  for (Index segment = 1, last = target.segments(); segment <= last; ++segment) {
    positions[segment] = reached = positions[segment] > reached ? positions[segment] : reached;
  }
  return reached;
}

// A counting sort by segment, within which entries keep the source's order. `cursors` are zeros: a
// row for each part. Returns how many entries there are.
template <template <int, int> class Map, class Source, class Target>
Index scatter(const Pool& pool, Index parts, const Source& source, const Target& target,
              typename Target::Position* cursors) {
  const Index segments = target.segments();
  pool.for_each(parts, [&](Index part) {
    const Target into = target;
    auto* counts = cursors + part * segments;
    walk_mapped<Map>(source, into, part, parts,
                     [&](const auto& point, Index) { ++counts[into.segment_of(point)]; });
  });

  typename Target::Position total = 0;
  for (Index segment = 0; segment < segments; ++segment) {
    for (Index part = 0; part < parts; ++part) {
      auto& cursor = cursors[part * segments + segment];
      const auto entries = cursor;
      cursor = total;
      total += entries;
    }
    target.positions()[segment + 1] = total;
  }

  pool.for_each(parts, [&](Index part) {
    const Target into = target;
    const auto* values = source.values;
    auto* next = cursors + part * segments;
    walk_mapped<Map>(source, into, part, parts, [&](const auto& point, Index position) {
      const Index place = next[into.segment_of(point)]++;
      into.store_key(place, point);
      into.values[place] = values[position];
    });
  });
  return total;
}

// Into a dense target: entries replace what is there or, with `adds`, are added to it. The target is first
// copied from `initial`, if that is given.
template <template <int, int> class Map, bool adds, class Source, class Target>
Index densify(const Pool& pool, Index parts, const Source& source, const Target& target,
              const void* initial) {
  const auto* start = static_cast<const typename Target::Value*>(initial);
  const auto copy = [&](Index part) {
    const auto [first, last] = Range{0, target.level[0].size}.part(part, parts);
    const Index slab = last > first ? target.segments() / target.level[0].size : 0;
    if (start)
      __builtin_memcpy(target.values + first * slab, start + first * slab,
                       (last - first) * slab * sizeof *start);
  };
  // Where a part of the source falls in the same part of the target, it is added while that is in cache.
  constexpr bool parts_align = __is_same(Map<1, 1>, Same<1, 1>) && Source::levels[0].kind == dense &&
                               Source::levels[0].axis == Target::levels[0].axis;
  if constexpr (!parts_align) pool.for_each(parts, copy);
  pool.for_each(parts, [&](Index part) {
    if constexpr (parts_align) copy(part);
    const Target into = target;
    const auto* values = source.values;
    walk_mapped<Map>(source, into, part, parts, [&](const auto& point, Index position) {
      auto& element = into.values[into.segment_of(point)];
      element = adds ? apply<Add>(element, values[position]) : values[position];
    });
  });
  return 0;
}

}  // namespace anytile::sparse
