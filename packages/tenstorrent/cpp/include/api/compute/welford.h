// Means and variances of a tile's columns: by Welford's method, or in two passes about an anchor.
//
// The running values stay in the SFPU's registers, a column to a lane. The multiply-adds are those of
// Metalium's routines, in their order.
#pragma once

#include <array>

#include "api/compute/common.h"

namespace anytile::tensix::statistics {

// `sum` ends as M2. A call that is `dual` adds the odd rows to `odd_sum`.
inline Lanes mean, sum, odd_sum, anchor;

inline Lanes all(float value) { return fill_lanes(__builtin_bit_cast(uint32_t, value)); }
inline Lanes mad(const Lanes& a, const Lanes& b, const Lanes& c = {}) {
  return apply(LaneOp::multiply_add, a, b, c);
}
inline Lanes plus(const Lanes& a, const Lanes& b) { return mad(a, all(1), b); }
inline Lanes minus(const Lanes& a, const Lanes& b) { return mad(all(-1), b, a); }

// A group's values take one vector of a tile: the even columns of four rows, or the odd ones beside them.
inline Lanes load(uint32_t dst, uint32_t group = 0) {
  return load_lanes(dst * 32 + 2 * group, LaneFormat::real);
}
inline void store(const Lanes& lanes, uint32_t dst, uint32_t group = 0, bool odd = false) {
  store_lanes(dst * 32 + 2 * group + odd, LaneFormat::real, lanes, ~0u);
}

// Whether this is the thread that has the SFPU.
inline bool begin([[maybe_unused]] Site at) {
#ifdef TRISC_MATH
  begin_sfpi(at);
  return true;
#else
  return false;
#endif
}

template <size_t size>
Lanes reciprocal(Site at, uint32_t index, const std::array<uint32_t, size>& table) {
  if constexpr (size == 0) {
    return all(1.f / float(index + 1));
  } else {
    if (index >= size) sim::fault(at, "reads entry %u of a table of %zu reciprocals", index, size);
    return fill_lanes(table[index]);
  }
}

template <bool dual>
void join_sums() {
  if (dual) sum = plus(sum, odd_sum);
  odd_sum = {};
}

// In every lane: pairwise within each eight, and then eight after eight.
inline Lanes total(Lanes lanes) {
  for (uint32_t distance : {4, 2, 1})
    lanes = plus(lanes, apply(LaneOp::gather, lanes,
                              apply(LaneOp::bitwise_xor, fill_lanes(0, 1), fill_lanes(distance), {}), {}));
  Lanes result = apply(LaneOp::gather, lanes, {}, {});
  for (uint32_t first : {8, 16, 24})
    result = plus(result, apply(LaneOp::gather, lanes, fill_lanes(first), {}));
  return result;
}

}  // namespace anytile::tensix::statistics

#define ANYTILE_STATISTICS                       \
  using namespace ::anytile::tensix::statistics; \
  if (!::anytile::tensix::statistics::begin(at)) return

namespace ckernel {

// ---- Welford's method

enum class WelfordInitMode : uint8_t { ClearStats, PreserveStats };

inline void welford_clear(SourceLine at = {}) {
  ANYTILE_STATISTICS;
  mean = sum = {};
}
template <WelfordInitMode mode = WelfordInitMode::ClearStats>
void welford_init(SourceLine at = {}) {
  if (mode == WelfordInitMode::ClearStats) welford_clear(at);
}
template <bool fp32 = false>
void welford_reinit(uint32_t, CallLine at = {}) {
  tensix::init(at, {tensix::Mode::copy});
}

template <uint32_t size>
void welford_update_rows(uint32_t dst, uint32_t seen, uint32_t first, uint32_t rows,
                         const std::array<uint32_t, size>& reciprocals, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  for (uint32_t step = 0; step < rows; ++step) {
    const tensix::Lanes x = tensix::load_row(dst, first + step), before = minus(x, mean);
    mean = mad(before, reciprocal(at, seen + step, reciprocals), mean);
    sum = mad(before, minus(x, mean), sum);
  }
}
template <uint32_t size>
void welford_update(uint32_t dst, uint32_t seen, const std::array<uint32_t, size>& reciprocals,
                    SourceLine at = {}) {
  welford_update_rows<size>(dst, seen, 0, TILE_HEIGHT, reciprocals, at);
}

inline void welford_save_state(uint32_t dst, uint32_t group = 0, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  store(mean, dst, group);
  store(sum, dst + 1, group);
}
inline void welford_restore_state(uint32_t dst, uint32_t group = 0, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  mean = load(dst, group);
  sum = load(dst + 1, group);
}

template <size_t size>
void welford_finalize_to_row(uint32_t dst, uint32_t last, const std::array<uint32_t, size>& reciprocals,
                             SourceLine at = {}) {
  ANYTILE_STATISTICS;
  tensix::store_row(dst, 0, mean);
  tensix::store_row(dst + 1, 0, mad(reciprocal(at, last, reciprocals), sum));
}
template <size_t size>
void welford_finalize_to_face(uint32_t dst, uint32_t group, uint32_t last,
                              const std::array<uint32_t, size>& reciprocals, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  sum = mad(reciprocal(at, last, reciprocals), sum);
  welford_save_state(dst, group, at);
}
template <size_t size>
void welford_finalize_to_face(uint32_t dst, uint32_t last, const std::array<uint32_t, size>& reciprocals,
                              SourceLine at = {}) {
  welford_finalize_to_face(dst, 0, last, reciprocals, at);
}

// ---- Two passes. In the first, `mean` is the anchor. `scale` is the bits of one over the count.

enum class TwoPassAccumulation : uint8_t { ShiftedSum, CentredM2 };
enum class TwoPassAnchor : uint8_t { Reuse, Initialise };

inline void two_pass_stats_init_shifted(SourceLine at = {}) { tensix::statistics::begin(at); }
inline void two_pass_stats_clear(SourceLine at = {}) {
  ANYTILE_STATISTICS;
  mean = sum = odd_sum = {};
}

template <TwoPassAccumulation pass, TwoPassAnchor start = TwoPassAnchor::Reuse, bool dual = true>
void two_pass_stats_update_shifted_rows(uint32_t dst, uint32_t first, uint32_t rows, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  constexpr bool squares = pass == TwoPassAccumulation::CentredM2;
  if (!squares && start == TwoPassAnchor::Initialise && rows > 0) {
    mean = tensix::load_row(dst, first);
    sum = odd_sum = {};
  }
  for (uint32_t row = first; row < first + rows; ++row) {
    const tensix::Lanes shifted = minus(tensix::load_row(dst, row), mean);
    tensix::Lanes& into = dual && row % 2 ? odd_sum : sum;
    into = squares ? mad(shifted, shifted, into) : plus(into, shifted);
  }
}
template <bool dual = true>
void two_pass_stats_update_rows(uint32_t dst, uint32_t first, uint32_t rows, SourceLine at = {}) {
  two_pass_stats_update_shifted_rows<TwoPassAccumulation::CentredM2, TwoPassAnchor::Reuse, dual>(dst, first,
                                                                                                 rows, at);
}
template <bool dual = true, bool keeps_anchor = false>
void two_pass_stats_finish_shifted_mean(uint32_t scale, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  if (keeps_anchor) anchor = mean;
  join_sums<dual>();
  mean = mad(sum, tensix::fill_lanes(scale), mean);
  sum = {};
}

template <bool dual = true>
void two_pass_stats_save_state(uint32_t dst, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  join_sums<dual>();
  welford_save_state(dst, 0, at);
}
template <bool dual>
void two_pass_stats_switch_group(uint32_t dst, uint32_t from, uint32_t to, SourceLine at = {}) {
  static_assert(!dual, "a group's state has no room for a second sum");
  welford_save_state(dst, from, at);
  welford_restore_state(dst, to, at);
}
inline void two_pass_stats_save_anchor(uint32_t dst, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  store(anchor, dst);
}
inline void two_pass_stats_restore_anchor(uint32_t dst, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  anchor = load(dst);
}
inline void two_pass_stats_save_anchor_to_state(uint32_t dst, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  store(anchor, dst, 1);
}
inline void two_pass_stats_restore_anchor_from_state(uint32_t dst, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  anchor = load(dst, 1);
}

// Chan's formula, for the saved state and a block of `count` more values. `scale` is for them all.
template <bool dual = true>
void two_pass_stats_combine_block(uint32_t dst, uint32_t scale, uint32_t count, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  join_sums<dual>();
  const tensix::Lanes block = tensix::fill_lanes(count), share = mad(tensix::fill_lanes(scale), block);
  const tensix::Lanes weight = mad(share, tensix::fill_lanes(count ^ 0x80000000), block);
  const tensix::Lanes saved = load(dst), gap = minus(mean, saved);
  mean = mad(gap, share, saved);
  sum = plus(plus(load(dst + 1), sum), mad(mad(gap, gap), weight));
  welford_save_state(dst, 0, at);
}

template <bool dual = true, bool stores_mean = true>
void two_pass_stats_finalize_to_row(uint32_t dst, uint32_t scale, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  join_sums<dual>();
  if (stores_mean) tensix::store_row(dst, 0, mean);
  tensix::store_row(dst + 1, 0, mad(sum, tensix::fill_lanes(scale)));
}
// The mean is row 0 less row 16.
template <bool dual = true>
void two_pass_stats_finalize_split_mean_to_row(uint32_t dst, uint32_t scale, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  tensix::store_row(dst, 0, anchor);
  tensix::store_row(dst, FACE_HEIGHT, minus(anchor, mean));
  two_pass_stats_finalize_to_row<dual, false>(dst, scale, at);
}
template <bool dual = true>
void two_pass_stats_finalize_to_face(uint32_t dst, uint32_t group, uint32_t scale, SourceLine at = {}) {
  ANYTILE_STATISTICS;
  join_sums<dual>();
  sum = mad(sum, tensix::fill_lanes(scale));
  welford_save_state(dst, group, at);
}
// For all 32 columns as one population. The third tile is scratch space.
template <bool dual = true, bool averages = true>
void two_pass_stats_finalize_and_combine_to_face(uint32_t dst, uint32_t group, uint32_t scale,
                                                 SourceLine at = {}) {
  ANYTILE_STATISTICS;
  join_sums<dual>();
  const tensix::Lanes first = tensix::apply(tensix::LaneOp::gather, mean, {}, {}),
                      offsets = minus(mean, first);
  store(offsets, dst + 2);
  store(first, dst + 2, 1);
  const tensix::Lanes centre = mad(total(offsets), all(1.f / 32)), gaps = minus(load(dst + 2), centre);
  const tensix::Lanes spread = plus(total(mad(gaps, gaps)), total(mad(sum, tensix::fill_lanes(scale))));
  sum = {};
  tensix::assign_lanes(sum, averages ? mad(spread, all(1.f / 32)) : spread, 0xff);
  for (bool odd : {false, true}) {
    store(plus(centre, load(dst + 2, 1)), dst, group, odd);
    store(sum, dst + 1, group, odd);
  }
}

}  // namespace ckernel

#undef ANYTILE_STATISTICS
