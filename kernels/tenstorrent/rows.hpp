// Row reductions. reduce_tile narrows float32 operands and has no NaN, so each reduction keeps a tile of
// running totals on the SFPU, and folds its 32 columns at the row's end.
#pragma once

#include "api/compute/cumsum.h"
#include "api/compute/reduce.h"
#include "api/compute/transpose_dest.h"
#include "tiles.hpp"

namespace anytile::op {

constexpr uint32_t kMinusInfinity = 0xff800000;

ANYTILE_PRIMITIVE transpose(uint32_t x) {
  transpose_dest_init</*is_32bit=*/true>(kFrame);
  transpose_dest</*is_32bit=*/true>(x);
}

// Gives each element the sum of its row up to there.
ANYTILE_PRIMITIVE scan(uint32_t x) {
  transpose(x);
  cumsum_tile_init();
  cumsum_tile(x);
  transpose(x);
}

// This slot of the frame has each element's column, counted from 1.
constexpr uint32_t kColumnNumbers = 0;

ANYTILE_PRIMITIVE number_columns(const Frame& frame) {
  compute();
  fill(kOne, 0);
  scan(0);
  pack();
  frame.open();
  frame.save(0, kColumnNumbers);
  frame.close();
  release();
}

// Makes a condition that holds in the first `count` columns.
ANYTILE_PRIMITIVE first_columns(const Frame& frame, int32_t count, uint32_t spare, uint32_t to) {
  frame.load(kColumnNumbers, to);
  fill(__builtin_bit_cast(uint32_t, static_cast<float>(count)), spare);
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

// A plain sum's error grows with its length. So a sum runs for this many tiles in `run_slot`, and is then
// added to `total_slot`. What that addition rounds away starts the next run, as in Kahan's summation.
constexpr uint32_t kTilesPerRun = 32;

// Follows each block of a sum, whose `width` in tiles divides a run. After the last, `run_slot` has the
// whole.
ANYTILE_PRIMITIVE carry(const Frame& frame, uint32_t run_slot, uint32_t total_slot, uint32_t width,
                        uint32_t blocks_done, uint32_t blocks) {
  const uint32_t done = blocks_done * width, tiles = blocks * width;
  if (tiles <= kTilesPerRun || (done < tiles && done % kTilesPerRun != 0)) return;
  constexpr uint32_t total = 0, run = 1, x = 2, zero = 3;
  compute();
  frame.resume(total_slot, done == kTilesPerRun, 0, x);
  frame.load(run_slot, run);
  add(x, run, total);
  subtract(total, x, x);
  subtract(run, x, run);
  // Once the total is not finite, nothing is carried.
  subtract(run, run, x);
  equal(x, x, x);
  fill(0, zero);
  where(x, run, zero, run);
  pack();
  frame.open();
  frame.save(total, total_slot);
  frame.save(done < tiles ? run : total, run_slot);
  frame.close();
  release();
}

// The folds leave each row's total in column 0. All end in sfpu_reduce's maximum: wolfpine 2.2, which checks
// these kernels' binaries, miscomputes its sum and its minimum. A fold runs once for 32 rows, so that costs
// little.

ANYTILE_PRIMITIVE fold_maximum(const Frame&, uint32_t x, uint32_t spare, uint32_t other_spare) {
  canonicalise_nan(x, spare, other_spare);
  sfpu_reduce_init<PoolType::MAX, DataFormat::Float32>();
  sfpu_reduce<PoolType::MAX, DataFormat::Float32, ReduceDim::REDUCE_ROW>(x);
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
