// Row reductions. reduce_tile narrows float32 operands and has no NaN, so each reduction keeps a tile of
// running totals on the SFPU, and folds its 32 columns at the row's end.
#pragma once

#include "api/compute/bcast.h"
#include "api/compute/cumsum.h"
#include "api/compute/reduce.h"
#include "api/compute/transpose_dest.h"
#include "frame.hpp"

namespace anytile::op {

constexpr uint32_t kMinusInfinity = 0xff800000;

// Holds the reader's constant tiles for as long as it lives.
struct RowConstants {
  RowConstants() { cb_wait_front(kMasks, kMaskCount); }
  ~RowConstants() { cb_pop_front(kMasks, kMaskCount); }
};

// Puts `others` in the columns outside a mask. `mask` and `filler` are spare tiles.
ANYTILE_PRIMITIVE keep_columns(uint32_t x, Mask columns, uint32_t others, uint32_t mask, uint32_t filler) {
  load(kMasks, columns, mask);
  fill(others, filler);
  where(mask, x, filler, x);
}

ANYTILE_PRIMITIVE mask_padding(uint32_t x, uint32_t mask, uint32_t filler, bool last_tile,
                               uint32_t identity) {
  if (last_tile && common(kColumns) % kTileSide != 0) keep_columns(x, kDataColumns, identity, mask, filler);
}

// A plain sum's error grows with its length. So a sum runs for this many tiles in `run_slot`, and is then
// added to `total_slot`. What that addition rounds away starts the next run, as in Kahan's summation.
constexpr uint32_t kTilesPerRun = 32;

// Follows each tile of a sum. After the last, `run_slot` has the whole.
template <typename Frame>
ANYTILE_PRIMITIVE carry(const Frame& frame, uint32_t run_slot, uint32_t total_slot, uint32_t done,
                        uint32_t tiles) {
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

ANYTILE_PRIMITIVE fold_maximum(uint32_t x, uint32_t spare, uint32_t other_spare) {
  canonicalise_nan(x, spare, other_spare);
  sfpu_reduce_init<PoolType::MAX, DataFormat::Float32>();
  sfpu_reduce<PoolType::MAX, DataFormat::Float32, ReduceDim::REDUCE_ROW>(x);
}

ANYTILE_PRIMITIVE fold_minimum(uint32_t x, uint32_t spare, uint32_t other_spare) {
  negative(x);
  fold_maximum(x, spare, other_spare);
  negative(x);
}

ANYTILE_PRIMITIVE transpose(uint32_t x) {
  transpose_dest_init</*is_32bit=*/true>(kFrame);
  transpose_dest</*is_32bit=*/true>(x);
}

ANYTILE_PRIMITIVE fold_add(uint32_t x, uint32_t mask, uint32_t filler) {
  transpose(x);
  cumsum_tile_init();
  cumsum_tile(x);
  transpose(x);
  keep_columns(x, kLastColumn, kMinusInfinity, mask, filler);
  fold_maximum(x, mask, filler);
}

// Loads a value of the whole row, which the frame has in column 0, into every column.
template <typename Frame>
ANYTILE_PRIMITIVE spread(const Frame& frame, uint32_t slot, uint32_t to) {
  frame.wait();
  reconfig_data_format(kFrame, kFrame);
  unary_bcast_init<BroadcastType::COL>(kFrame);
  unary_bcast<BroadcastType::COL>(kFrame, slot, to);
  unary_bcast_uninit<BroadcastType::COL>(kFrame);
}

}  // namespace anytile::op
