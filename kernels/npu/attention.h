// A step of attention's running softmax. Its weights become bfloat16, so a short exp serves for them.
#pragma once

#include "matmul.h"

namespace kernels {

// Within a relative 1.1e-4, for an x that is not above zero. It is exact at zero.
__attribute__((noinline, flatten)) inline Value rough_exp(Value x) {
  constexpr float power_of_two[] = {1, 0.69328293f, 0.24221097f, 0.05500893f};
  const Value t = product(x, constant(1.44269504f));
  const Bits power = aie::to_fixed<int32>(t);
  const Value rest = polynomial(subtract(t, aie::to_float<float>(power)), power_of_two);
  const Value result = from_bits(aie::add(bits(rest), aie::upshift(power, 23)));
  return where(is_nan(x), x,
               where(aie::gt(x.cast_to<uint32>(), __builtin_bit_cast(uint32, -87.0f)), constant(0), result));
}

// A row has `seen + slope * row` scores, which are scaled in place. Its peak soon stops rising, and its sums
// are faded only when it does rise.
__attribute__((noinline)) inline void weigh(const Block<float> peaks, const Block<float> totals,
                                            const Block<float> sums, const Block<bfloat16> weights,
                                            const Block<float> scores, Value scale, int32 seen, int32 slope) {
  const bool is_scaled = bits(scale).get(0) == one_bits;
  for (int row = 0; row < scores.rows; ++row, seen += slope) {
    const int32 count = seen < scores.columns ? seen : scores.columns;
    const Value before = peaks.load_one(row, 0);
    RowMax highest;
    highest.include(before, lanes);
    for (int column = 0; column < count; column += lanes) {
      if (!is_scaled) scores.store(row, column, multiply(scores.load(row, column), scale));
      highest.include(scores.load(row, column), count - column);
    }
    peaks.store_one(row, 0, highest.finish(lanes));

    const Value peak = peaks.load_one(row, 0);
    Value total = totals.load_one(row, 0), added = constant(0);
    if (bits(peak).get(0) != bits(before).get(0)) {
      const Value fade = exp(subtract(before, peak));
      total = multiply(total, fade);
      for (int column = 0; column < sums.columns; column += lanes) {
        sums.store(row, column, multiply(sums.load(row, column), fade));
      }
    }
    for (int column = 0; column < scores.columns; column += lanes) {
      Value weight = constant(0);
      if (column < count) {
        weight = without_padding(rough_exp(subtract(scores.load(row, column), peak)), count - column, weight);
      }
      weights.store(row, column, weight);
      added = add(added, weight);
    }
    totals.store_one(row, 0, add(total, across_lanes<Value, add>(added, lanes)));
  }
}

}  // namespace kernels
