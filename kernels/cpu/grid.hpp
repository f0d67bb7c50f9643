// Spreads a generated kernel's programs over the pool, or the rounds of their folds if those are long.
#pragma once

#include "types.hpp"

namespace anytile::cpu {

ANYTILE_INLINE bool same_bits(float a, float b) { return read<unsigned>(&a) == read<unsigned>(&b); }

struct Maximum {
  static constexpr bool is_sum = false;
  ANYTILE_INLINE static auto combine(auto a, auto b) -> decltype(a) { return maximum(a, b); }
  ANYTILE_INLINE static Floats of_numbers(Floats a, Floats b) { return at_least(a, b); }
};

struct Minimum {
  static constexpr bool is_sum = false;
  ANYTILE_INLINE static auto combine(auto a, auto b) -> decltype(a) { return minimum(a, b); }
  ANYTILE_INLINE static Floats of_numbers(Floats a, Floats b) { return at_most(a, b); }
};

// The running total of a row of blocks.
template <class Combiner, class T>
class Total {
 public:
  ANYTILE_INLINE explicit Total(T identity)
      : identity_(splat<T>(identity)), recent_(identity_), older_(identity_) {}

  template <class Element = float>
  ANYTILE_INLINE void add(Block block, PairOf<T> terms) {
    terms = block.pad<Element>(terms, identity_);
    if constexpr (!Combiner::is_sum && __is_same(T, float)) {
      recent_ = Combiner::of_numbers(recent_, Combiner::of_numbers(terms[0], terms[1]));
      has_nan_ |= unordered(terms[0], terms[1]);
    } else {
      recent_ = Combiner::combine(recent_, Combiner::combine(terms[0], terms[1]));
    }
    // A sum's error grows with the additions in each lane, so their number is the same for any width.
    if (Combiner::is_sum && block.index() % 64 == 63) {
      older_ += recent_;
      recent_ = identity_;
    }
  }

  ANYTILE_INLINE T result() const {
    if constexpr (!Combiner::is_sum && __is_same(T, float)) {
      if (!all(~has_nan_)) return not_a_number;
    }
    if constexpr (sizeof(T) == sizeof(float)) {
      return across_lanes<Combiner>(Combiner::is_sum ? older_ + recent_ : recent_)[0];
    }
    T total = identity_[0];
    for (Size lane = 0; lane < lanes; ++lane) {
      total = Combiner::combine(total, Combiner::combine(older_[lane], recent_[lane]));
    }
    return total;
  }

 private:
  Vector<T> identity_, recent_, older_;
  Mask has_nan_{};
};

// The running totals of blocks of `size` elements, element by element.
template <class Combiner, class T, Size size>
class Totals {
 public:
  explicit Totals(T identity) {
    for (auto& each : recent_) each = splat<T>(identity);
  }

  ANYTILE_INLINE void add(const Held<T, size>& terms) {
    for (Size part = 0; part < size / lanes; ++part) {
      recent_[part] = Combiner::combine(recent_[part], read<Vector<T>>(&terms[part * lanes]));
    }
    if (is_rounded && ++count_ % 64 == 0) carry();
  }

  Held<T, size> result() {
    if (is_rounded) carry();
    Held<T, size> totals;
    for (Size i = 0; i < size; ++i) totals[i] = is_rounded ? T(older_[i]) : recent_[i / lanes][i % lanes];
    return totals;
  }

 private:
  static constexpr bool is_rounded = Combiner::is_sum && __is_same(T, float);

  void carry() {
    for (Size i = 0; i < size; ++i) older_[i] += recent_[i / lanes][i % lanes];
    for (auto& each : recent_) each = Vector<T>{};
  }

  Vector<T> recent_[size / lanes];
  double older_[size] = {};
  Size count_ = 0;
};

class Program {
 public:
  Program(const Pool& pool, bool shares_folds, char* scratch)
      : pool_(pool), shares_folds_(shares_folds), scratch_(scratch) {}

  template <class T>
  PairOf<T>* scratch(Size offset) const {
    return reinterpret_cast<PairOf<T>*>(scratch_ + offset);
  }

  // Combines what `body(round)` returns. The order is fixed, so the number of threads changes no bit.
  template <class Combiner, class Wide, class Body>
  ANYTILE_INLINE Wide fold(Size count, const Body& body) const {
    const Round<Wide> round = [](const void* context, Size index) -> Wide {
      const Body local = *static_cast<const Body*>(context);  // see for_each_program
      return local(index);
    };
    return run<Combiner>(count, round, &body);
  }

  template <class Body>
  ANYTILE_INLINE void for_each(Size count, const Body& body) const {
    fold<Add, double>(count, [=](Size index) ANYTILE_BODY {
      body(index);
      return 0;
    });
  }

 private:
  template <class Wide>
  using Round = Wide (*)(const void* body, Size index);

  template <class Combiner, class Wide>
  [[gnu::noinline]] Wide run(Size count, Round<Wide> round, const void* body) const {
    if (count == 1) return round(body, 0);
    constexpr Size batch = 512;
    Wide parts[batch], total{};
    for (Size first = 0; first < count && !(first && pool_.stopped()); first += batch) {
      const Size rounds = smaller(batch, count - first);
      const auto one = [&](Size index) { parts[index] = round(body, first + index); };
      if (shares_folds_) {
        pool_.for_each(rounds, one);
      } else {
        for (Size index = 0; index < rounds; ++index) one(index);
      }
      for (Size index = 0; index < rounds; ++index) {
        total = first + index ? Combiner::combine(total, parts[index]) : parts[index];
      }
    }
    return total;
  }

  const Pool& pool_;
  bool shares_folds_;
  char* scratch_;
};

// Calls `body(id, program)` for each place on the grid. For `cost`, see `task_elements`.
template <int rank, class Body>
void for_each_program(const Launch& launch, Size cost, Size scratch_bytes, const Body& body) {
  Size programs = 1;
  for (int axis = 0; axis < rank; ++axis) programs *= launch.grid[axis];
  const Size each = round_up(divide_up(launch.elements, programs), block_size);
  const bool shares_folds = each >= 1 << 16 && programs < 4 * launch.pool->threads();
  const Size grain = shares_folds ? programs : divide_up(task_elements(cost), each);

  launch.pool->for_each(divide_up(programs, grain), [&](Size task) {
    const Body local = body;  // no store can alias a copy, so its pointers stay in registers
    const Scratch<char> scratch(launch, scratch_bytes);
    if (scratch_bytes && !scratch.data()) return;
    const Program program(*launch.pool, shares_folds, scratch.data());
    Int64 id[rank];
    launch.place(task * grain, rank, id);
    for (Size left = smaller(grain, programs - task * grain); left; --left) {
      local(id, program);
      for (int axis = rank - 1; Size(++id[axis]) == launch.grid[axis] && axis > 0; --axis) id[axis] = 0;
    }
  });
}

}  // namespace anytile::cpu
