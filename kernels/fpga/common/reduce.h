// Reduces rows that arrive a word a clock.
//
// A floating-point adder takes several clocks, so a single running total could not keep up. Words go in turn
// to INTERLEAVE totals, which circle through a shift register and are folded when the row ends. The totals
// are doubles: in float, a sum's error would grow with the length of its row.
#pragma once

#include "lanes.h"

#ifdef __clang__  // as both vendors' compilers are
#define UNROLLED _Pragma("unroll")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

#define INTERLEAVE 16
#define MAX_FOLD (LANES > INTERLEAVE ? LANES : INTERLEAVE)

typedef enum { ROW_SUM, ROW_MAX, ROW_MIN } Reduction;

typedef struct {
  double newest_first[INTERLEAVE];
} Totals;

static inline float neutral(Reduction how) {
  return how == ROW_SUM ? 0.0f : from_bits(how == ROW_MAX ? 0xff800000u : 0x7f800000u);
}

static inline float combine(Reduction how, float a, float b) {
  return how == ROW_SUM ? a + b : how == ROW_MAX ? f32_maximum(a, b) : f32_minimum(a, b);
}

// A balanced tree over `width` values, a constant, of which the first `used` count.
static inline float fold(Reduction how, const float* values, int width, Count used) {
  float tree[2 * MAX_FOLD];
  UNROLLED
  for (int leaf = 0; leaf < width; ++leaf) tree[leaf] = (Count)leaf < used ? values[leaf] : neutral(how);
  UNROLLED
  for (int pair = 0; pair < width - 1; ++pair) {
    tree[width + pair] = combine(how, tree[2 * pair], tree[2 * pair + 1]);
  }
  return tree[2 * width - 2];
}

static inline void accumulate(Reduction how, Totals* totals, Floats word, Cursor at, Shape shape) {
  const double oldest = at.word < INTERLEAVE ? neutral(how) : totals->newest_first[INTERLEAVE - 1];
  const float newest = fold(how, word.lane, LANES, lanes_used(at, shape));
  UNROLLED
  for (int age = INTERLEAVE - 1; age > 0; --age) totals->newest_first[age] = totals->newest_first[age - 1];
  totals->newest_first[0] = how == ROW_SUM ? oldest + newest : combine(how, (float)oldest, newest);
}

// The result of the row whose last word, at `at`, has just been accumulated.
static inline float row_total(Reduction how, const Totals* totals, Cursor at) {
  float rounded[INTERLEAVE];
  UNROLLED
  for (int age = 0; age < INTERLEAVE; ++age) rounded[age] = (float)totals->newest_first[age];
  return fold(how, rounded, INTERLEAVE, at.word + 1);
}
