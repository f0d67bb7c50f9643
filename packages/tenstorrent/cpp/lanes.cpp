// The SFPU's instructions, one vector at a time, for functions that kernels write in SFPI.
#include <algorithm>
#include <cmath>

#include "compute.hpp"

namespace anytile::tensix {
namespace {

using std::int64_t;

constexpr uint32_t fraction_bits = 0x7fffff, vectors_in_a_tile = tile_elements / lane_count;

constexpr int exponent_field(uint32_t bits) { return bits >> 23 & 0xff; }
constexpr uint32_t flushed(uint32_t bits) { return bits & exponent_bits ? bits : 0; }
constexpr int64_t mantissa(uint32_t bits) {
  return exponent_field(bits) ? (bits & fraction_bits) | 0x800000 : 0;
}

// What is shifted out sets the lowest bit, unless nothing is left.
constexpr int64_t shift_sticky(int64_t value, int places) {
  const int64_t kept = places < 63 ? value >> places : 0;
  return kept ? kept | (kept << places != value) : 0;
}

// Only partly fused: the product keeps three bits below a float32's, and the sum is rounded once, to even.
uint32_t multiply_add(uint32_t x, uint32_t y, uint32_t z) {
  const int product_exponent = exponent_field(x) + exponent_field(y) - 127;
  if (std::max({exponent_field(x), exponent_field(y), exponent_field(z), product_exponent}) >= 255) {
    const float result = as_float(flushed(x)) * as_float(flushed(y)) + as_float(flushed(z));
    return result != result ? 0x7fc00001 : as_bits(result);
  }
  const int64_t product = shift_sticky(mantissa(x) * mantissa(y), 20);
  if (product == 0 || product_exponent < 0) return flushed(z);
  const int exponent = std::max(product_exponent, exponent_field(z));
  const int64_t first = shift_sticky(product, exponent - product_exponent);
  const int64_t second = shift_sticky(mantissa(z) << 3, exponent - exponent_field(z));
  int64_t sum = (x ^ y ^ z) & sign_bit ? first - second : first + second;
  if (sum >> 28 > 0) sum &= ~int64_t{2};  // a carry of two places loses this bit
  const double value = std::ldexp(double((x ^ y) & sign_bit ? -sum : sum), exponent - 127 - 26);
  return flushed(as_bits(float(value)));
}

// It is its own inverse.
constexpr uint32_t swap_sign_form(uint32_t word) { return word & sign_bit ? sign_bit | -word : word; }

uint32_t apply_to_lane(LaneOp operation, uint32_t a, uint32_t b, uint32_t c) {
  const auto places = static_cast<int32_t>(b);
  switch (operation) {
      // clang-format off
    case LaneOp::multiply_add: return multiply_add(a, b, c);
    case LaneOp::add: return a + b;
    case LaneOp::subtract: return a - b;
    case LaneOp::bitwise_and: return a & b;
    case LaneOp::bitwise_or: return a | b;
    case LaneOp::bitwise_xor: return a ^ b;
    case LaneOp::shift: return places >= 0 ? a << (b & 31) : a >> (-b & 31);
    case LaneOp::arithmetic_shift: return places >= 0 ? a << (b & 31) : int32_t(a) >> (-b & 31);
    case LaneOp::blend: return (a & ~c) | (b & c);
    case LaneOp::min: return rank(a) < rank(b) ? a : b;
    case LaneOp::max: return rank(a) < rank(b) ? b : a;
    case LaneOp::float_abs: return a > 0xff800000 ? a : a & ~sign_bit;
    case LaneOp::int_abs: return a & sign_bit ? -a : a;
    case LaneOp::leading_zeros: return std::countl_zero(a);
    case LaneOp::add_exponent: return exponent_field(a) == 255 ? a : (a & ~exponent_bits) | ((a + (b << 23)) & exponent_bits);
    case LaneOp::swap_sign_form: return swap_sign_form(a);
    case LaneOp::to_float: return (a & sign_bit) | as_bits(float(a & ~sign_bit));
    case LaneOp::to_bf16: return exponent_field(a) == 255 ? a & 0xff800000 : (flushed(a) + 0x8000) & bf16_bits;
    case LaneOp::gather: break;
    case LaneOp::to_integer: {  // up to `b`, with the sign bit that `c` lets through
      const uint32_t magnitude = std::fmin(std::round(std::fabs(as_float(a))), b);
      return magnitude ? (a & c) | magnitude : 0;
    }
      // clang-format on
  }
  return 0;
}

ComputeUnit& sfpu_unit(Site site = {}) {
  ComputeUnit* self = unit_on(math_thread | pack_thread, site);
  if (!self) fault(sim::current->site, "uses the SFPU from the unpack thread; put the call in MATH(...)");
  return *self;
}

constexpr uint32_t column_of(uint32_t lane) { return lane / 16 * face_side + lane % 8 * 2 + lane / 8 % 2; }

uint32_t stored(const ComputeUnit& self, uint32_t word) {
  return self.options.fp32_dst ? word : flushed(word) & bf16_bits;
}

constexpr uint32_t word_in_tile(uint32_t vector, uint32_t lane) {
  return vector % vectors_in_a_tile / 2 * 2 * lane_count + 2 * lane + vector % 2;
}

void check_width(const ComputeUnit& self, LaneFormat format) {
  if (format != LaneFormat::real && !self.options.fp32_dst)
    fault(sim::current->site, "moves 32-bit integers between dst_reg and a 16-bit Dst; pass fp32_dst=True");
}

void calculate(Cycles instructions) { running().compute->calculate(instructions); }

}  // namespace

Lanes apply(LaneOp operation, const Lanes& a, const Lanes& b, const Lanes& c) {
  Lanes result;
  for (uint32_t lane = 0; lane < lane_count; ++lane) {
    result.words[lane] = operation == LaneOp::gather
                             ? a.words[b.words[lane] % lane_count]
                             : apply_to_lane(operation, a.words[lane], b.words[lane], c.words[lane]);
  }
  calculate(1);
  return result;
}

Lanes fill_lanes(uint32_t first, uint32_t step) {
  Lanes result;
  for (uint32_t lane = 0; lane < lane_count; ++lane) result.words[lane] = first + lane * step;
  return result;
}

uint32_t test_lanes(LaneTest test, const Lanes& lanes) {
  uint32_t mask = 0;
  for (uint32_t lane = 0; lane < lane_count; ++lane)
    mask |= uint32_t{test == LaneTest::zero ? lanes.words[lane] == 0 : lanes.words[lane] >= sign_bit} << lane;
  calculate(1);
  return mask;
}

void assign_lanes(Lanes& to, const Lanes& from, uint32_t enabled) {
  for (uint32_t lane = 0; lane < lane_count; ++lane) {
    if (enabled >> lane & 1) to.words[lane] = from.words[lane];
  }
}

Lanes load_lanes(uint32_t vector, LaneFormat format) {
  ComputeUnit& self = sfpu_unit();
  check_width(self, format);
  const Tile& tile = self.read_dst(sim::current->site, vector / vectors_in_a_tile);
  self.sfpi_garbage = self.sfpi_garbage | tile.garbage.whole();
  Lanes result;
  for (uint32_t lane = 0; lane < lane_count; ++lane) {
    const uint32_t word = tile.words[word_in_tile(vector, lane)];
    result.words[lane] = format == LaneFormat::sign_magnitude && word & sign_bit ? -(word & ~sign_bit) : word;
  }
  calculate(1);
  return result;
}

void store_lanes(uint32_t vector, LaneFormat format, const Lanes& lanes, uint32_t enabled) {
  ComputeUnit& self = sfpu_unit();
  check_width(self, format);
  Tile& tile = self.update_dst(sim::current->site, vector / vectors_in_a_tile);
  tile.garbage = self.sfpi_garbage;
  for (uint32_t lane = 0; lane < lane_count; ++lane) {
    if (!(enabled >> lane & 1)) continue;
    const uint32_t word = lanes.words[lane];
    tile.words[word_in_tile(vector, lane)] =
        format == LaneFormat::sign_magnitude ? swap_sign_form(word) : stored(self, word);
  }
  calculate(1);
}

Lanes load_row(uint32_t dst, uint32_t row) {
  if (row >= tile_side) fault(sim::current->site, "reads row %u, which is out of range: a tile has 32", row);
  const Tile& tile = sfpu_unit().read_dst(sim::current->site, dst);
  Lanes result;
  for (uint32_t lane = 0; lane < lane_count; ++lane) result.words[lane] = tile.at(row, column_of(lane));
  calculate(2);
  return result;
}

void store_row(uint32_t dst, uint32_t row, const Lanes& lanes) {
  ComputeUnit& self = sfpu_unit();
  Tile& tile = self.update_dst(sim::current->site, dst);
  tile.garbage = {};
  for (uint32_t below = 0; below < 4; ++below) {
    for (uint32_t lane = 0; lane < lane_count; ++lane)
      tile.at((row + below) % tile_side, column_of(lane)) = below ? 0 : stored(self, lanes.words[lane]);
  }
  calculate(8);
}

Lanes apply_routine(const SfpuCall& call, const Lanes& lanes) {
  Tile values = {}, parameter;
  std::ranges::copy(lanes.words, values.words);
  std::ranges::fill(parameter.words, call.parameters[0]);
  apply_sfpu(call, sfpu_unit().options.fp32_dst, values, parameter, parameter, values);
  Lanes result;
  std::copy_n(values.words, lane_count, result.words);
  calculate(20);
  return result;
}

void begin_sfpi(Site site) {
  ComputeUnit& self = sfpu_unit(site);
  self.check_started(site, "an SFPI function");
  self.sfpi_garbage = {};
}

void overwrite_sfpu_constants() {
  ComputeUnit& self = sfpu_unit();
  self.sfpu_constants = Sfpu::identity;
  self.sfpu_loader = "an SFPI function";
}

}  // namespace anytile::tensix
