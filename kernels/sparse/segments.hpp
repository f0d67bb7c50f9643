// Writes a flat array from several threads, when the length of a segment is known only once it is computed.
#pragma once

#include "tensor.hpp"

namespace anytile::sparse {

inline constexpr Index out_of_memory = -1;

// How many entries past its last a kernel may spoil, by storing a whole vector.
inline constexpr Index overrun = 8;

template <class Flat>
struct Entry {
  static constexpr int key_length = Flat::rank - Flat::key_start;

  typename Flat::Coordinate key[key_length];
  typename Flat::Value value;

  static Entry load(const Flat& array, Index position) {
    Entry entry;
#pragma GCC unroll 32
    for (int n = 0; n < key_length; ++n)
      entry.key[n] = array.level[Flat::key_start + n].coordinates[position];
    entry.value = array.values[position];
    return entry;
  }

  void store(const Flat& array, Index position) const {
#pragma GCC unroll 32
    for (int n = 0; n < key_length; ++n) array.level[Flat::key_start + n].coordinates[position] = key[n];
    array.values[position] = value;
  }

  // By key, and without a branch.
  bool operator<=(const Entry& other) const {
    bool result = key[key_length - 1] <= other.key[key_length - 1];
#pragma GCC unroll 32
    for (int n = key_length - 2; n >= 0; --n)
      result = (key[n] < other.key[n]) | ((key[n] == other.key[n]) & result);
    return result;
  }
};

// Memory for entries whose place in the result is not known yet.
template <class Flat>
struct Draft {
  char* memory;
  Index room;

  bool reserve(Index entries) {
    entries += overrun;
    if (memory && entries <= room) return true;
    __builtin_free(memory);
    room = (entries + entries / 8) / 16 * 16 + 16;  // a multiple of 16 keeps every buffer aligned
    memory = static_cast<char*>(__builtin_malloc(room * sizeof(Entry<Flat>)));
    return memory;
  }

  // `array`, with its values and coordinates here.
  Flat behind(Flat array) const {
    array.values = reinterpret_cast<typename Flat::Value*>(memory);
    auto* keys = reinterpret_cast<typename Flat::Coordinate*>(array.values + room);
    for (int depth = Flat::key_start; depth < Flat::rank; ++depth, keys += room) {
      array.level[depth].coordinates = keys;
    }
    return array;
  }
};

// The result is cut into pieces that fit in cache, which workers take in order. A piece's place is known once
// those before it are finished. Until then it waits in a draft while its worker goes on, so no thread waits
// for another, nothing is computed twice, and the result's memory is written once.
//
// `start(segment)` is the most entries that the segments before it can have. `write(worker, segments, into,
// position)` writes their entries from `position` on, and their ends, and returns the last end.
//
// Returns how many entries there are, or `out_of_memory`. Those past `capacity` are only counted.
template <class Flat, class Start, class Write>
Index write_segments(const Pool& pool, Index workers, const Flat& out, Index capacity, Start start,
                     Write write) {
  constexpr Index entries_per_piece = 1 << 14;
  struct Piece {
    Range segments;
    Index entries, worker, place;
    Draft<Flat> draft;
    bool finished;
  };
  const Index segments = out.segments(), count = (start(segments) + segments) / entries_per_piece + 1;
  auto* pieces = static_cast<Piece*>(__builtin_calloc(count, sizeof(Piece)));
  if (!pieces) return out_of_memory;

  // Moves a draft into place, and leaves its memory as the `spare`.
  const auto settle = [&](Piece& piece, Index place, Draft<Flat>& spare) {
    if (place + piece.entries <= capacity) {
      const Flat from = piece.draft.behind(out);
      __builtin_memcpy(out.values + place, from.values, piece.entries * sizeof *out.values);
      for (int depth = Flat::key_start; depth < Flat::rank; ++depth) {
        __builtin_memcpy(out.level[depth].coordinates + place, from.level[depth].coordinates,
                         piece.entries * sizeof(typename Flat::Coordinate));
      }
      for (Index segment = piece.segments.first; segment < piece.segments.last; ++segment) {
        out.positions()[segment + 1] += static_cast<typename Flat::Position>(place);
      }
    }
    __builtin_free(spare.memory);
    spare = piece.draft;
    piece.draft = {};
  };

  Index next = 0;
  bool failed = false;
  pool.for_each(workers, [&](Index worker) {
    Draft<Flat> spare{};
    Index placed = 0, place = 0;  // the first piece not seen to be finished, and where it goes
    for (;;) {
      const Index number = __atomic_fetch_add(&next, 1, __ATOMIC_RELAXED);
      for (; placed < count && __atomic_load_n(&pieces[placed].finished, __ATOMIC_ACQUIRE); ++placed) {
        if (pieces[placed].worker == worker && pieces[placed].draft.memory)
          settle(pieces[placed], place, spare);
        place += pieces[placed].entries;
      }
      if (number >= count) break;

      Piece& piece = pieces[number];
      piece.worker = worker;
      piece.segments = balanced_part(segments, start, number, count);
      const Index most = start(piece.segments.last) - start(piece.segments.first);
      const bool in_place = placed == number && place + most <= capacity;
      Index end = out_of_memory;
      if (in_place || spare.reserve(most)) {
        end = write(worker, piece.segments, in_place ? out : spare.behind(out), in_place ? place : 0);
      }
      if (end == out_of_memory) {
        __atomic_store_n(&failed, true, __ATOMIC_RELAXED);
        __atomic_store_n(&next, count, __ATOMIC_RELAXED);
        break;
      }
      piece.entries = in_place ? end - place : end;
      if (!in_place) piece.draft = spare, spare = {};
      __atomic_store_n(&piece.finished, true, __ATOMIC_RELEASE);
    }
    __builtin_free(spare.memory);
  });

  Index total = 0;
  for (Index number = 0; number < count; total += pieces[number++].entries) pieces[number].place = total;
  pool.for_each(workers, [&](Index worker) {
    Draft<Flat> spare{};
    for (Index number = worker; number < count; number += workers) {
      if (pieces[number].draft.memory) settle(pieces[number], pieces[number].place, spare);
    }
    __builtin_free(spare.memory);
  });
  __builtin_free(pieces);
  return failed ? out_of_memory : total;
}

}  // namespace anytile::sparse
