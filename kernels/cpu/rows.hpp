// Spreads a kernel with row reductions over the pool.
//
// A row is read in passes, one for each reduction and one for the results, while it stays in cache. Passes
// go in chunks of a fixed size, so a sum does not depend on the number of threads, and a long one loses
// little to rounding.
#pragma once

#include "block.hpp"
#include "primitives.hpp"

namespace anytile::cpu {

struct Sum {
  static constexpr float identity = 0.0f;
  ANYTILE_INLINE static Floats combine(Floats total, Floats x) { return total + x; }
  static double join(double total, double x) { return total + x; }
};

struct Max {
  static constexpr float identity = -infinity;
  ANYTILE_INLINE static Floats combine(Floats total, Floats x) { return maximum(total, x); }
  static double join(double total, double x) { return x > total || x != x ? x : total; }
};

struct Min {
  static constexpr float identity = infinity;
  ANYTILE_INLINE static Floats combine(Floats total, Floats x) { return minimum(total, x); }
  static double join(double total, double x) { return x < total || x != x ? x : total; }
};

template <class Element>
class Row {
 public:
  // A sum's error grows with the additions in each lane, so their number is the same for any width.
  static constexpr Size chunk_size = 128 * block_size;

  // The scratch for a row: the values that it keeps between passes, then a float for each chunk.
  static Size scratch_pairs(Size columns, Size kept) {
    return kept * divide_up(columns, block_size) + divide_up(columns, chunk_size * block_size);
  }

  // If it `is_split`, the chunks of each pass are shared among the pool's threads.
  Row(Size index, Size columns, Pair* scratch, const Pool& pool, bool is_split)
      : index_(index),
        columns_(columns),
        chunks_(divide_up(columns, chunk_size)),
        scratch_(scratch),
        pool_(pool),
        is_split_(is_split) {}

  // Room for a value that a later pass needs, indexed by `Block::index`.
  Pair* kept(Size number) const {
    return scratch_ + divide_up(chunks_, block_size) + number * divide_up(columns_, block_size);
  }

  // Reduces the Pairs that `body(block)` returns, and gives the outcome in every lane.
  template <class Reduction, class Body>
  ANYTILE_INLINE Floats reduce(const Body& body) const {
    const Pass pass = [](const void* context, Size offset, Size column, Size count) {
      const Body local = *static_cast<const Body*>(context);
      const Floats identity = splat(Reduction::identity);
      Floats total = identity;
      for_each_block(offset, column, count, [&](Block block) ANYTILE_BODY {
        const Pair x = block.pad<Element>(local(block), identity);
        total = Reduction::combine(total, Reduction::combine(x[0], x[1]));
      });
      return across_lanes<Reduction::combine>(total)[0];
    };
    return splat(run(pass, &body, Reduction::join));
  }

  template <class Body>
  ANYTILE_INLINE void for_each(const Body& body) const {
    const Pass pass = [](const void* context, Size offset, Size column, Size count) {
      const Body local = *static_cast<const Body*>(context);
      for_each_block(offset, column, count, local);
      return 0.0f;
    };
    run(pass, &body, Sum::join);
  }

  void store(float* per_row, Floats value) const { per_row[index_] = value[0]; }
  void store(BFloat16* per_row, Floats value) const { per_row[index_] = BFloat16::nearest(value[0]); }

 private:
  using Pass = float (*)(const void* body, Size offset, Size column, Size count);

  [[gnu::noinline]] float run(Pass pass, const void* body, double join(double, double)) const {
    const auto run_chunk = [&](Size chunk) {
      const Size column = chunk * chunk_size;
      return pass(body, index_ * columns_ + column, column, smaller(chunk_size, columns_ - column));
    };
    if (chunks_ == 1) return run_chunk(0);
    float* parts = reinterpret_cast<float*>(scratch_);
    if (is_split_) {
      pool_.for_each(chunks_, [&](Size chunk) { parts[chunk] = run_chunk(chunk); });
    } else {
      for (Size chunk = 0; chunk < chunks_; ++chunk) {
        if (chunk % 64 == 63 && pool_.stopped()) return 0;
        parts[chunk] = run_chunk(chunk);
      }
    }
    double total = parts[0];
    for (Size chunk = 1; chunk < chunks_; ++chunk) total = join(total, parts[chunk]);
    return total;
  }

  Size index_, columns_, chunks_;
  Pair* scratch_;
  const Pool& pool_;
  bool is_split_;
};

// Calls `body(row)` on every row. It keeps `kept` values between passes. For `cost`, see `task_elements`.
template <class Element, class Body>
void for_each_row(const Launch& launch, Size cost, Size kept, const Body& body) {
  const Size rows = launch.rows, columns = launch.columns;
  const bool split_rows = columns >= 1 << 16 && rows < 4 * launch.pool->threads();
  const Size grain = split_rows ? rows : divide_up(task_elements(cost), round_up(columns, block_size));
  launch.pool->for_each(divide_up(rows, grain), [&](Size task) {
    const Scratch<Pair> scratch(launch, Row<Element>::scratch_pairs(columns, kept));
    if (!scratch.data()) return;
    for (Size row = task * grain; row < smaller(rows, (task + 1) * grain); ++row) {
      body(Row<Element>(row, columns, scratch.data(), *launch.pool, split_rows));
    }
  });
}

}  // namespace anytile::cpu
