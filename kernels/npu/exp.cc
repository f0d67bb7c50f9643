// e^x in bfloat16, correctly rounded, by table.
//
// Below 2^-9 the result is 1, and from 128 it is 0 or infinity. That leaves 16 exponents of either sign, or
// 4,096 inputs: few enough to list. So no arithmetic is done, and the core's modes do not matter.
//
// The table is read a lane at a time. aie::parallel_lookup would need it four times over, in two memory
// banks, and aiecc gives static data only the largest gap between buffers, which is usually less than one
// bank.
#include "common.h"

namespace {

constexpr int lanes = 16;
constexpr uint16_t smallest = 0x3b00;  // 2^-9
constexpr uint16_t largest = 0x42ff;   // 127.5
constexpr uint16_t infinity = 0x7f80;
constexpr uint16_t inputs_per_sign = largest - smallest + 1;

// The bfloat16 nearest to a positive value. Like the chip, it has no subnormal results.
constexpr uint16_t nearest(double value) {
  const int64_t rebiased = __builtin_bit_cast(int64_t, value) - (int64_t{1023 - 127} << 52);
  const int64_t bits = (rebiased + (int64_t{1} << 44)) >> 45;  // e^x is never a tie
  return bits < 0x80 ? 0 : bits > infinity ? infinity : static_cast<uint16_t>(bits);
}

constexpr double exp_series(double x) {
  double sum = 1, term = 1;
  for (int n = 1; n < 18; ++n) sum += term *= x / n;
  return sum;
}

constexpr uint16_t nan_index = 2 * inputs_per_sign;

struct Table {
  uint16_t entries[nan_index + 1];
};

constexpr Table make_table() {
  Table table{};
  int i = 0;
  for (int sign = 1; sign >= -1; sign -= 2) {
    // Within one exponent, inputs are 128 equal steps, and so results are 128 equal ratios.
    for (double step = sign * 0x1p-16; sign * step < 1; step *= 2) {
      const double ratio = exp_series(step);
      double result = ratio;
      for (int doubling = 0; doubling < 7; ++doubling) result *= result;
      for (const int end = i + 128; i < end; ++i, result *= ratio) table.entries[i] = nearest(result);
    }
  }
  table.entries[nan_index] = 0x7fc0;
  return table;
}

constexpr Table table = make_table();

}  // namespace

extern "C" void exp_bf16_1024(const bfloat16* __restrict in, bfloat16* __restrict out) {
  PIPELINED for (int i = 0; i < 1024; i += lanes) {
    const auto x = aie::load_v<lanes>(in + i).cast_to<uint16>();
    const auto magnitude = aie::bit_and(uint16_t{0x7fff}, x);
    const auto position = aie::sub(aie::clamp(magnitude, smallest, largest), smallest);
    const auto of_number = aie::select(position, aie::add(position, inputs_per_sign), aie::neq(x, magnitude));
    const auto index = aie::select(of_number, nan_index, aie::gt(magnitude, infinity));
    aie::vector<uint16, lanes> result;
#pragma GCC unroll 16
    for (int lane = 0; lane < lanes; ++lane) result.set(table.entries[index.get(lane)], lane);
    aie::store_v(out + i, result.cast_to<bfloat16>());
  }
}
