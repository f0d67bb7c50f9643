// Row reductions. reduce_tile narrows float32 operands and has no NaN, so each reduction keeps a tile of
// running totals on the SFPU, and folds its 32 columns at the row's end.
#pragma once

#include "api/compute/cumsum.h"
#include "api/compute/reduce.h"
#include "tiles.hpp"

namespace anytile::op {

// Gives each element the sum of its row up to there.
ANYTILE_PRIMITIVE scan(uint32_t x) {
  transpose(x);
  cumsum_tile_init();
  cumsum_tile(x);
  transpose(x);
}

// This slot of the frame has each element's column, counted from 1.
constexpr uint32_t kColumnNumbers = 0;

[[gnu::cold]] ANYTILE_PRIMITIVE number_columns(const Frame& frame) {
  compute();
  fill(kOne, 0);
  scan(0);
  frame.keep(0, kColumnNumbers);
}

// Makes a condition that holds in the first `count` columns.
ANYTILE_PRIMITIVE first_columns(const Frame& frame, int32_t count, uint32_t spare, uint32_t to) {
  frame.load(kColumnNumbers, to);
  fill(word(count), spare);
  less_equal(to, spare, to);
}

// `mask` and `filler` are spare tiles.
ANYTILE_PRIMITIVE mask_padding(const Frame& frame, uint32_t x, uint32_t mask, uint32_t filler,
                               int32_t columns, uint32_t identity) {
  if (columns >= int32_t{kTileSide}) return;
  first_columns(frame, columns, filler, mask);
  fill(identity, filler);
  where(mask, x, filler, x);
}

// A plain sum's error grows with its length. So a sum runs for about this many terms in the slots of `runs`,
// and is then added to those of `totals`. What that addition rounds away starts the next run, as in Kahan's
// summation.
constexpr uint32_t kTermsPerRun = 32;

// Follows each round of a sum, which adds `terms` to each of its `tiles`. After the last, `runs` has the
// whole.
[[gnu::cold]] ANYTILE_PRIMITIVE carry(const Frame& frame, uint32_t runs, uint32_t totals, uint32_t tiles,
                                      uint32_t terms, uint32_t done, uint32_t rounds) {
  const uint32_t length = (kTermsPerRun + terms - 1) / terms;
  if (rounds <= length || (done < rounds && done % length != 0)) return;
  constexpr uint32_t total = 0, run = 1, x = 2, zero = 3;
  for (uint32_t tile = 0; tile < tiles; ++tile) {
    compute();
    done == length ? fill(0, x) : frame.load(totals + tile, x);
    frame.load(runs + tile, run);
    add(x, run, total);
    subtract(total, x, x);
    subtract(run, x, run);
    // Once the total is not finite, nothing is carried.
    is_finite(run, x);
    fill(0, zero);
    where(x, run, zero, run);
    pack();
    frame.open();
    frame.save(total, totals + tile);
    frame.save(done < rounds ? run : total, runs + tile);
    frame.close();
    release();
  }
}

template <auto kFold>
ANYTILE_PRIMITIVE fold(const Frame& frame, uint32_t first, uint32_t tiles) {
  for (uint32_t slot = first; slot < first + tiles; ++slot) {
    compute();
    frame.load(slot, 0);
    kFold(frame, 0, 1, 2);
    frame.keep(0, slot);
  }
}

ANYTILE_PRIMITIVE largest_in_rows(uint32_t x) {
  sfpu_reduce_init<PoolType::MAX, DataFormat::Float32>();
  sfpu_reduce<PoolType::MAX, DataFormat::Float32, ReduceDim::REDUCE_ROW>(x);
}

// The folds leave each row's total in column 0. All end in sfpu_reduce's maximum: wolfpine 2.2, which checks
// these kernels' binaries, miscomputes its sum and its minimum. A fold runs once for 32 rows, so that costs
// little.

ANYTILE_PRIMITIVE fold_maximum(const Frame&, uint32_t x, uint32_t spare, uint32_t other_spare) {
  canonicalise_nan(x, spare, other_spare);
  largest_in_rows(x);
}

ANYTILE_PRIMITIVE fold_minimum(const Frame& frame, uint32_t x, uint32_t spare, uint32_t other_spare) {
  negative(x);
  fold_maximum(frame, x, spare, other_spare);
  negative(x);
}

ANYTILE_PRIMITIVE fold_add(const Frame& frame, uint32_t x, uint32_t mask, uint32_t filler) {
  scan(x);
  first_columns(frame, kTileSide - 1, filler, mask);
  fill(kMinusInfinity, filler);
  where(mask, filler, x, x);
  fold_maximum(frame, x, mask, filler);
}

}  // namespace anytile::op
