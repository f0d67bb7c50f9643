// A step of attention's running softmax, for 32 queries. Loading a tile costs nearly as much as an operation
// on it, and an init a quarter of one, so the peaks and totals stay in Dst while several tiles of scores
// pass.
#pragma once

#include "matmul.hpp"

namespace anytile::op {

// These follow their init. Inlined in a loop over Dst, they crash Tenstorrent's compiler.
ANYTILE_PRIMITIVE raise_again(uint32_t highest, uint32_t x) { binary_max_tile(highest, x, highest); }
ANYTILE_PRIMITIVE scale_again(uint32_t x, uint32_t bits) { mul_unary_tile(x, bits); }
ANYTILE_PRIMITIVE subtract_again(uint32_t x, uint32_t term) { sub_binary_tile(x, term, x); }
ANYTILE_PRIMITIVE exp_again(uint32_t x) { exp_tile(x); }
ANYTILE_PRIMITIVE add_again(uint32_t total, uint32_t x) { add_binary_tile(total, x, total); }

// A row of tiles in the frame.
struct Strip {
  uint32_t first, count;
};

struct Softmax {
  const Frame& frame;
  Strip scores, sums;
  uint32_t peak, total;
  uint32_t fade, run = fade + 1;  // two spare slots

  // Row r has `seen + slope * r` scores. The weights are left where a `Dot` has its left operand.
  __attribute__((noinline)) void weigh(float scale, Int64 seen, int32_t slope) const {
    const int32_t side = kTileSide, width = scores.count * side,
                  first = anytile::minimum(anytile::maximum(seen, -side), width);
    const uint32_t used = anytile::minimum(
        anytile::maximum(first + slope * (side - 1) + side - 1, 0) / kTileSide, scores.count);
    // A positive scale keeps the scores' order, and so can wait.
    const bool waits = word(scale) - 1 < kInfinity - 1;
    for (uint32_t tile = waits ? anytile::maximum(first, 0) / side : 0; tile < used; ++tile) {
      prepare(scores.first + tile, waits ? kOne : word(scale), first - int32_t(tile) * side, slope);
    }
    raise_peak(used, waits ? word(scale) : kOne);
    exponentiate(used, waits ? word(scale) : kOne);
    update(used);
  }

 private:
  static constexpr uint32_t kDstTiles = 8;

  __attribute__((noinline, cold)) void prepare(uint32_t slot, uint32_t scale, int32_t seen,
                                               int32_t slope) const {
    constexpr uint32_t x = 0, ahead = 1, other = 2;
    compute();
    frame.load(slot, x);
    if (scale != kOne) multiply_scalar(x, scale);
    frame.load(kColumnNumbers, ahead);
    if (slope) {
      copy(ahead, other);
      transpose(other);
      subtract(ahead, other, ahead);
    }
    fill(word(seen - slope), other);
    less_equal(ahead, other, ahead);
    fill(kMinusInfinity, other);
    where(ahead, x, other, x);
    frame.keep(x, slot);
  }

  void start_loading() const {
    frame.wait();
    reconfig_data_format_srca(frame.cb);
    copy_init(frame.cb);
  }

  // It may pass a NaN by, which then shows in the weights and the total.
  __attribute__((noinline)) void raise_peak(uint32_t used, uint32_t scale) const {
    constexpr uint32_t highest = 0, x = 1;
    compute();
    fill(kMinusInfinity, highest);
    start_loading();
    binary_max_tile_init();
    for (uint32_t tile = 0; tile < used; ++tile) {
      copy_tile(frame.cb, scores.first + tile, x);
      raise_again(highest, x);
    }
    largest_in_rows(highest);
    multiply_scalar(highest, scale);
    frame.load(peak, x);
    higher(highest, x, highest);
    subtract(x, highest, x);
    exp(x);
    pack();
    frame.open();
    frame.save(highest, peak);
    frame.save(x, fade);
    frame.close();
    release();
  }

  // The packer rounds the weights.
  __attribute__((noinline)) void exponentiate(uint32_t used, uint32_t scale) const {
    constexpr uint32_t highest = 0, added = 1, first = 2;
    const Frame weights(kOperands, common(kOperandSlots));
    weights.open();
    for (uint32_t done = 0; done < used; done += kDstTiles - first) {
      const uint32_t end = anytile::minimum(first + used - done, kDstTiles);
      compute();
      frame.spread<BroadcastType::COL>(peak, highest);
      start_loading();
      if (done) copy_tile(frame.cb, run, added);
      for (uint32_t x = first; x < end; ++x) copy_tile(frame.cb, scores.first + done + x - first, x);
      binop_with_scalar_tile_init();
      for (uint32_t x = first; x < end && scale != kOne; ++x) scale_again(x, scale);
      sub_binary_tile_init();
      for (uint32_t x = first; x < end; ++x) subtract_again(x, highest);
      exp_tile_init();
      for (uint32_t x = first; x < end; ++x) exp_again(x);
      if (!done) fill(0, added);
      add_binary_tile_init();
      for (uint32_t x = first; x < end; ++x) add_again(added, x);
      pack();
      frame.open();
      frame.save(added, run);
      frame.close();
      pack_reconfig_data_format(weights.cb);
      for (uint32_t x = first; x < end; ++x) weights.save(x, done + x - first);
      release();
    }
    if (used < scores.count) {
      compute();
      fill(0, 0);
      pack();
      for (uint32_t tile = used; tile < scores.count; ++tile) weights.save(0, tile);
      release();
    }
    weights.close();
  }

  __attribute__((noinline)) void update(uint32_t used) const {
    constexpr uint32_t x = 0, factor = 1, added = 2;
    if (!used) return;
    compute();
    // No weight is negative, so a row's sum is the largest of its running sums.
    frame.load(run, added);
    scan(added);
    fold_maximum(frame, added, x, factor);
    frame.load(total, x);
    frame.load(fade, factor);
    multiply(x, factor, x);
    add(x, added, x);
    frame.keep(x, total);
    for (uint32_t slot = sums.first; slot < sums.first + sums.count; ++slot) {
      compute();
      frame.load(slot, x);
      frame.spread<BroadcastType::COL>(fade, factor);
      multiply(x, factor, x);
      frame.keep(x, slot);
    }
  }
};

}  // namespace anytile::op
