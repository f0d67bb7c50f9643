// The vector unit: float32 lanes that read subnormals as zero, and a store to a bf16 Dst that truncates
// unless the routine rounds first.
//
// exp, erf and the approximate gelu evaluate the approximations that Metalium's routines do, since their
// errors show. The other functions, which those routines get nearly right, are the host's.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "arithmetic.hpp"

namespace anytile::tensix {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr uint32_t quiet_nan = 0x7fc00000;
constexpr float log2_e = std::numbers::log2e_v<float>;

// A mask costs a vector less than a choice does.
constexpr float read_lane(uint32_t bits) {
  return as_float(bits & ~(-uint32_t((bits & exponent_bits) == 0) >> 1));
}

// The sign of a NaN that the host makes is its own affair, and the packer would turn it into an infinity's.
constexpr uint32_t write_lane(float value) {
  return value != value ? quiet_nan : as_bits(read_lane(as_bits(value)));
}

constexpr uint32_t to_nearest_even(uint32_t bits) { return (bits + 0x7fff + (bits >> 16 & 1)) & bf16_bits; }
constexpr uint32_t larger(uint32_t a, uint32_t b) { return rank(std::max(rank(a), rank(b))); }
constexpr uint32_t smaller(uint32_t a, uint32_t b) { return rank(std::min(rank(a), rank(b))); }

template <typename... Rest>
float horner(float x, float highest, float next, Rest... rest) {
  const float partial = __builtin_fmaf(highest, x, next);
  if constexpr (sizeof...(rest) == 0) {
    return partial;
  } else {
    return horner(x, partial, rest...);
  }
}

// In the order of `rank`, so a NaN becomes the bound on its side.
float bounded(float x, float low, float high) {
  return as_float(smaller(larger(as_bits(x), as_bits(low)), as_bits(high)));
}

// For a bf16 Dst: the base-2 logarithm in fixed point gives the exponent, and a parabola the rest.
float exp_for_bf16(float x) {
  const auto fixed = static_cast<int32_t>(bounded(__builtin_fmaf(x, log2_e, 127), 0, 255) * 0x1p23f);
  const float fraction =
      horner(float(fixed & 0x7fffff), 4.791750143340323e-15f, 7.839635491371155e-08f, 1.001953125f);
  return as_float((fixed & exponent_bits) | (as_bits(fraction) & 0x7fffff));
}

float exp_for_fp32(float x) {
  constexpr float rounder = 0x1.8p23f;
  const float below = x < 100 ? x : 100, inside = below > -100 ? below : -100;
  const float shifted = inside * log2_e + rounder, whole = shifted - rounder;
  const float rest = __builtin_fmaf(whole, -1.42860677e-6f, __builtin_fmaf(whole, -6.93145752e-1f, inside));
  const uint32_t near_one = as_bits(
      horner(rest, 1.37805939e-3f, 8.37312452e-3f, 4.16695364e-2f, 1.66664720e-1f, 4.99999851e-1f, 1.f, 1.f));
  const auto exponent = static_cast<int32_t>((near_one >> 23) + as_bits(shifted) - as_bits(rounder));
  const uint32_t fraction = uint32_t(exponent - 1) < 254 ? near_one & 0x7fffff : 0;
  return as_float(std::min(std::max(exponent, 0), 255) << 23 | fraction | (x != x ? quiet_nan : 0));
}

// The same logarithm, to eight places, taken as the bits of the result.
float exp_approximately(float x) {
  const float scaled = __builtin_fmaf(bounded(x, -88.5f, 100), 256 * log2_e, 32500.818359375f);
  return as_float(uint32_t(std::min(int32_t(std::fabs(scaled) + 0.5f), 0xff00)) << 15);
}

// With no clamp, it stops short of 2, and is negative below -88.
float exp_unclamped(float x, float scale) {
  const float scaled = __builtin_fmaf(x, 256 * log2_e * scale, 32500.818359375f);
  return as_float((as_bits(scaled) & sign_bit) | uint32_t(bounded(std::fabs(scaled), 0, 32767) + 0.5f) << 15);
}

float erf_rationally(float x) {
  x = bounded(x, -10, 10);
  const float square = x * x;
  const float above = x * horner(square, 7.4481184425e-4f, 4.5400281738e-2f, 2.7609212279e-1f, 1.1280932447f);
  const float below =
      horner(square, 2.4813862145e-5f, 8.2844606784e-3f, 1.3675764810e-1f, 5.7439188334e-1f, 1.f);
  return bounded(above / below, -1, 1);
}

// Six straight pieces, whose slopes and intercepts are float16.
float gelu_approximately(float x) {
  static constexpr struct {
    float below, slope, intercept;
  } pieces[] = {{0.5f, 0.19274902f, -0.00010442734f},
                {1, 0.49389648f, -0.16040039f},
                {1.5f, 0.61865234f, -0.27954102f},
                {2, 0.60986328f, -0.26342773f},
                {3, 0.54003906f, -0.11938477f}};
  const float size = std::fabs(x);
  for (const auto& piece : pieces) {
    if (size < piece.below) return x / 2 + __builtin_fmaf(piece.slope, size, piece.intercept);
  }
  return x / 2 + size / 2;
}

// Rounding to nearest on this unit sends ties away from zero.
enum class Store { truncated, nearest, nearest_even };

struct Operands {
  const Tile &a, &b, &c;
  Tile& out;

  template <typename Function>
  void map_words(Function function) const {
#pragma GCC ivdep
    for (uint32_t i = 0; i < tile_elements; ++i) out.words[i] = function(a.words[i], b.words[i], c.words[i]);
  }
};

struct FloatOperands : Operands {
  uint32_t kept, half, parity;

  FloatOperands(const Operands& operands, bool fp32_dst, Store store)
      : Operands(operands),
        kept(fp32_dst ? ~0u : bf16_bits),
        half(fp32_dst || store == Store::truncated ? 0
             : store == Store::nearest             ? 0x8000
                                                   : 0x7fff),
        parity(half == 0x7fff) {}

  template <typename Function>
  void map(Function function) const {
    if (kept == ~0u) {
      return map_words([function](uint32_t x, uint32_t y, uint32_t z) {
        return write_lane(function(read_lane(x), read_lane(y), read_lane(z)));
      });
    }
    map_words([function, kept = kept, half = half, parity = parity](uint32_t x, uint32_t y, uint32_t z) {
      const uint32_t bits = write_lane(function(read_lane(x), read_lane(y), read_lane(z)));
      return (bits + half + (bits >> 16 & parity)) & kept;
    });
  }
};

#define OF_FLOATS(...)                                                                         \
  [=]([[maybe_unused]] float x, [[maybe_unused]] float y, [[maybe_unused]] float z) -> float { \
    return __VA_ARGS__;                                                                        \
  }
#define OF_WORDS(...)                                                                                      \
  [=]([[maybe_unused]] uint32_t x, [[maybe_unused]] uint32_t y, [[maybe_unused]] uint32_t z) -> uint32_t { \
    return __VA_ARGS__;                                                                                    \
  }

// What nearly every kernel spends its time in. Returns false for any other operation.
ANYTILE_VECTORISED bool apply_common(const SfpuCall& call, bool fp32_dst, const Operands& operands) {
  const FloatOperands plain(operands, fp32_dst, call.nearest_even ? Store::nearest_even : Store::truncated);
  const FloatOperands rounded(operands, fp32_dst, Store::nearest);
  const uint32_t kept = plain.kept;
  const float p = as_float(call.parameters[0]);
  switch (call.operation) {
      // clang-format off
    case Sfpu::identity: operands.map_words(OF_WORDS(x)); break;
    case Sfpu::fill: operands.map_words(OF_WORDS(y & kept)); break;
    case Sfpu::abs: operands.map_words(OF_WORDS(as_float(x) != as_float(x) ? x : x & ~sign_bit)); break;
    case Sfpu::negative: operands.map_words(OF_WORDS(x ^ sign_bit)); break;
    case Sfpu::max: operands.map_words(OF_WORDS(larger(x, y) & kept)); break;
    case Sfpu::min: operands.map_words(OF_WORDS(smaller(x, y) & kept)); break;
    case Sfpu::where: operands.map_words(OF_WORDS(x != 0 ? y : z)); break;
    case Sfpu::add: plain.map(OF_FLOATS(x + y)); break;
    case Sfpu::sub: plain.map(OF_FLOATS(x - y)); break;
    case Sfpu::rsub: plain.map(OF_FLOATS(y - x)); break;
    case Sfpu::mul: plain.map(OF_FLOATS(x * y)); break;
    case Sfpu::div: plain.map(OF_FLOATS(x / y)); break;
    case Sfpu::eq: plain.map(OF_FLOATS(x == y ? 1.f : 0.f)); break;
    case Sfpu::lt: plain.map(OF_FLOATS(x < y ? 1.f : 0.f)); break;
    case Sfpu::le: plain.map(OF_FLOATS(x <= y ? 1.f : 0.f)); break;
    case Sfpu::recip: rounded.map(OF_FLOATS(1 / x)); break;
    case Sfpu::sqrt: rounded.map(OF_FLOATS(std::sqrt(x))); break;
    case Sfpu::exp_approx: call.parameters[1] ? plain.map(OF_FLOATS(exp_unclamped(x, p))) : plain.map(OF_FLOATS(exp_approximately(x * p))); break;
    // clang-format on
    case Sfpu::exp:
      if (fp32_dst) {
        operands.map_words(OF_WORDS(as_bits(exp_for_fp32(read_lane(x) * p))));
      } else {
        rounded.map(OF_FLOATS(exp_for_bf16(x * p)));
      }
      break;
    case Sfpu::typecast:
      if (!is_float(DataFormat(call.parameters[0])) ||
          DataFormat(call.parameters[1]) != DataFormat::Float16_b) {
        return false;
      }
      operands.map_words(OF_WORDS(to_nearest_even(x)));
      break;
    default:
      return false;
  }
  return true;
}

uint32_t convert(uint32_t word, DataFormat from, DataFormat to) {
  if (from == DataFormat::UInt16) word &= 0xffff;
  const bool real = !(from == DataFormat::Int32 || from == DataFormat::UInt32 || from == DataFormat::UInt16 ||
                      from == DataFormat::UInt8);
  double value = real ? read_lane(word) : from == DataFormat::Int32 ? double(int32_t(word)) : double(word);
  if (to == DataFormat::Float32) return as_bits(float(value));
  if (real && is_block_float(to)) return word;  // the packer does it
  if (is_float(to)) return (as_bits(float(value)) + 0x8000) & bf16_bits;
  if (!real && to != DataFormat::UInt16) return word;
  if (value != value) value = word & sign_bit ? -infinity : infinity;
  if (to == DataFormat::UInt16) return uint32_t(std::round(std::clamp(value, 0., 65535.)));
  if (to == DataFormat::UInt32) return uint32_t(std::clamp(value, 0., 0x1p32 - 1));
  return int32_t(std::clamp(value, -0x1p31, 0x1p31 - 1));
}

// What the chip's routines give for a zero divisor is unspecified. Here it is all ones.
uint32_t divide(Sfpu operation, std::int64_t x, std::int64_t y) {
  if (y == 0) return ~0u;
  const bool floors = operation == Sfpu::floor_div_int || operation == Sfpu::remainder_int;
  const std::int64_t quotient = x / y - (floors && x % y != 0 && (x < 0) != (y < 0));
  return operation == Sfpu::floor_div_int || operation == Sfpu::trunc_div_int ? quotient : x - quotient * y;
}

bool apply_integer(const SfpuCall& call, bool fp32_dst, const Operands& operands) {
  const uint32_t width = call.format == DataFormat::UInt16 ? 0xffff : ~0u;
  const uint32_t flip = call.format == DataFormat::Int32 ? sign_bit : 0;  // makes unsigned order signed
  const auto from = DataFormat(call.parameters[0]), to = DataFormat(call.parameters[1]);
  const uint32_t for_packer = fp32_dst && to == DataFormat::UInt16 ? 16 : 0;
  switch (call.operation) {
      // clang-format off
    case Sfpu::typecast: operands.map_words(OF_WORDS(convert(x, from, to) << for_packer)); break;
    case Sfpu::add_int: operands.map_words(OF_WORDS((x + y) & width)); break;
    case Sfpu::sub_int: operands.map_words(OF_WORDS((x - y) & width)); break;
    case Sfpu::rsub_int: operands.map_words(OF_WORDS((y - x) & width)); break;
    case Sfpu::mul_int: operands.map_words(OF_WORDS((x * y) & width)); break;
    case Sfpu::max_int: operands.map_words(OF_WORDS((x ^ flip) > (y ^ flip) ? x : y)); break;
    case Sfpu::min_int: operands.map_words(OF_WORDS((x ^ flip) < (y ^ flip) ? x : y)); break;
    case Sfpu::eq_int: operands.map_words(OF_WORDS(x == y)); break;
    case Sfpu::ne_int: operands.map_words(OF_WORDS(x != y)); break;
    case Sfpu::lt_int: operands.map_words(OF_WORDS((x ^ flip) < (y ^ flip))); break;
    case Sfpu::le_int: operands.map_words(OF_WORDS((x ^ flip) <= (y ^ flip))); break;
    case Sfpu::gt_int: operands.map_words(OF_WORDS((x ^ flip) > (y ^ flip))); break;
    case Sfpu::ge_int: operands.map_words(OF_WORDS((x ^ flip) >= (y ^ flip))); break;
    case Sfpu::bitwise_and: operands.map_words(OF_WORDS(x & y)); break;
    case Sfpu::bitwise_or: operands.map_words(OF_WORDS(x | y)); break;
    case Sfpu::bitwise_xor: operands.map_words(OF_WORDS((x ^ y) & width)); break;
    case Sfpu::left_shift: operands.map_words(OF_WORDS(y < 32 ? (x << y) & width : 0)); break;
    case Sfpu::logical_right_shift: operands.map_words(OF_WORDS(y < 32 ? x >> y : 0)); break;
    case Sfpu::right_shift: operands.map_words(OF_WORDS(y >= 32 ? 0 : flip ? int32_t(x) >> y : x >> y)); break;
    case Sfpu::floor_div_int: case Sfpu::trunc_div_int: case Sfpu::remainder_int: case Sfpu::fmod_int:
      operands.map_words(OF_WORDS(divide(call.operation, int32_t(x), int32_t(y)))); break;
    default: return false;
      // clang-format on
  }
  return true;
}

struct Routine {
  Store store;
  double (*function)(double x, double y, double z, const uint32_t* parameters);
};

#define OF_DOUBLES(...)                                                               \
  []([[maybe_unused]] double x, [[maybe_unused]] double y, [[maybe_unused]] double z, \
     [[maybe_unused]] const uint32_t* p) -> double { return __VA_ARGS__; }

// The rest, a lane at a time. An operation of one value has its first parameter in `y`.
Routine routine(Sfpu operation) {
  using enum Store;
  using namespace std;
  constexpr double root_half = numbers::sqrt2 / 2, gelu_slope = numbers::sqrt2 * numbers::inv_sqrtpi;
  switch (operation) {
      // clang-format off
    case Sfpu::sign: return {truncated, OF_DOUBLES(x == 0 ? 0 : copysign(1, x))};
    case Sfpu::signbit: return {truncated, OF_DOUBLES(signbit(x))};
    case Sfpu::square: return {nearest, OF_DOUBLES(x * x)};
    case Sfpu::rsqrt: return {nearest, OF_DOUBLES(1 / sqrt(x))};
    case Sfpu::cbrt: return {nearest, OF_DOUBLES(cbrt(x))};
    case Sfpu::exp2: return {nearest, OF_DOUBLES(exp2(x))};
    case Sfpu::expm1: return {nearest, OF_DOUBLES(expm1(x))};
    case Sfpu::log: return {nearest, OF_DOUBLES(log(x))};
    case Sfpu::log1p: return {nearest, OF_DOUBLES(log1p(x))};
    case Sfpu::log_with_base: return {nearest, OF_DOUBLES(log(x) * y)};
    case Sfpu::tanh: return {nearest, OF_DOUBLES(tanh(x))};
    case Sfpu::sigmoid: return {nearest, OF_DOUBLES(1 / (1 + exp(-x)))};
    case Sfpu::silu: return {nearest, OF_DOUBLES(x / (1 + exp(-x)))};
    case Sfpu::gelu: return {nearest, OF_DOUBLES(x * erfc(-x * root_half) / 2)};
    case Sfpu::gelu_approx: return {truncated, OF_DOUBLES(gelu_approximately(x))};
    case Sfpu::gelu_tanh: return {nearest, OF_DOUBLES(x / (1 + exp(-2 * gelu_slope * (x + 0.044715 * x * x * x))))};
    case Sfpu::erf: return {truncated, OF_DOUBLES(erf_rationally(x))};
    case Sfpu::erfc: return {truncated, OF_DOUBLES(erfc(x))};
    case Sfpu::sin: return {nearest, OF_DOUBLES(sin(x))};
    case Sfpu::cos: return {nearest, OF_DOUBLES(cos(x))};
    case Sfpu::tan: return {nearest, OF_DOUBLES(tan(x))};
    case Sfpu::asin: return {nearest, OF_DOUBLES(asin(x))};
    case Sfpu::acos: return {nearest, OF_DOUBLES(acos(x))};
    case Sfpu::atan: return {nearest, OF_DOUBLES(atan(x))};
    case Sfpu::sinh: return {nearest, OF_DOUBLES(sinh(x))};
    case Sfpu::cosh: return {nearest, OF_DOUBLES(cosh(x))};
    case Sfpu::asinh: return {nearest, OF_DOUBLES(asinh(x))};
    case Sfpu::acosh: return {nearest, OF_DOUBLES(acosh(x))};
    case Sfpu::atanh: return {nearest, OF_DOUBLES(atanh(x))};
    case Sfpu::floor: return {truncated, OF_DOUBLES(floor(x))};
    case Sfpu::ceil: return {truncated, OF_DOUBLES(ceil(x))};
    case Sfpu::trunc: return {truncated, OF_DOUBLES(trunc(x))};
    case Sfpu::frac: return {truncated, OF_DOUBLES(x - trunc(x))};
    case Sfpu::round: return {truncated, OF_DOUBLES(nearbyint(x * pow(10, int32_t(*p))) / pow(10, int32_t(*p)))};
    case Sfpu::isinf: return {truncated, OF_DOUBLES(isinf(x))};
    case Sfpu::isposinf: return {truncated, OF_DOUBLES(x == infinity)};
    case Sfpu::isneginf: return {truncated, OF_DOUBLES(x == -infinity)};
    case Sfpu::isnan: return {truncated, OF_DOUBLES(isnan(x))};
    case Sfpu::isfinite: return {truncated, OF_DOUBLES(isfinite(x))};
    case Sfpu::relu_min: return {truncated, OF_DOUBLES(max(x, y))};
    case Sfpu::relu_max: return {truncated, OF_DOUBLES(max(min(x, y), 0.))};
    case Sfpu::leaky_relu: return {truncated, OF_DOUBLES(x < 0 ? x * y : x)};
    case Sfpu::clamp: return {truncated, OF_DOUBLES(bounded(x, y, as_float(p[1])))};
    case Sfpu::elu: return {nearest, OF_DOUBLES(x < 0 ? y * expm1(x) : x)};
    case Sfpu::selu: return {nearest, OF_DOUBLES(y * (x < 0 ? as_float(p[1]) * expm1(x) : x))};
    case Sfpu::celu: return {nearest, OF_DOUBLES(x < 0 ? y * expm1(x * as_float(p[1])) : x)};
    case Sfpu::softplus: return {nearest, OF_DOUBLES(x * y > as_float(p[2]) ? x : log1p(exp(x * y)) * as_float(p[1]))};
    case Sfpu::softsign: return {truncated, OF_DOUBLES(x / (1 + fabs(x)))};
    case Sfpu::hardsigmoid: return {truncated, OF_DOUBLES(clamp(x / 6 + 0.5, 0., 1.))};
    case Sfpu::heaviside: return {truncated, OF_DOUBLES(x == 0 ? y : x > 0)};
    case Sfpu::threshold: return {truncated, OF_DOUBLES(x <= y ? as_float(p[1]) : x)};
    case Sfpu::tanh_derivative: return {nearest, OF_DOUBLES(pow(cosh(x), -2))};
    case Sfpu::gelu_derivative: return {nearest, OF_DOUBLES((erfc(-x * root_half) + x * gelu_slope * exp(-x * x / 2)) / 2)};
    case Sfpu::mish: return {nearest, OF_DOUBLES(x * tanh(log1p(exp(x))))};
    case Sfpu::tanhshrink: return {nearest, OF_DOUBLES(x - tanh(x))};
    case Sfpu::softshrink: return {truncated, OF_DOUBLES(fabs(x) <= y ? 0 : x - copysign(y, x))};
    case Sfpu::hardshrink: return {truncated, OF_DOUBLES(fabs(x) <= y ? 0 : x)};
    case Sfpu::rpow: return {nearest, OF_DOUBLES(pow(y, x))};
    case Sfpu::xlogy: return {truncated, OF_DOUBLES(x * log(y))};
    case Sfpu::logaddexp: return {nearest, OF_DOUBLES(x == y ? x + numbers::ln2 : max(x, y) + log1p(exp(-fabs(x - y))))};
    case Sfpu::logaddexp2: return {nearest, OF_DOUBLES(x == y ? x + 1 : max(x, y) + log2(1 + exp2(-fabs(x - y))))};
    case Sfpu::fmod: return {nearest, OF_DOUBLES(fmod(x, y))};
    case Sfpu::remainder: return {nearest, OF_DOUBLES(x - y * floor(x / y))};
    case Sfpu::normalize: return {truncated, OF_DOUBLES(float(x - y) * z)};
    case Sfpu::rdiv: return {nearest, OF_DOUBLES(y / x)};
    case Sfpu::power: return {nearest, OF_DOUBLES(pow(x, y))};
    case Sfpu::atan2: return {nearest, OF_DOUBLES(atan2(x, y))};
    case Sfpu::ne: return {truncated, OF_DOUBLES(x != y)};
    case Sfpu::gt: return {truncated, OF_DOUBLES(x > y)};
    case Sfpu::ge: return {truncated, OF_DOUBLES(x >= y)};
    case Sfpu::mask: return {truncated, OF_DOUBLES(y == 0 ? 0 : x)};
    case Sfpu::mask_posinf: return {truncated, OF_DOUBLES(y == 0 ? infinity : x)};
    case Sfpu::lerp: return {nearest_even, OF_DOUBLES(x + z * (y - x))};
    case Sfpu::addcmul: return {nearest_even, OF_DOUBLES(x + as_float(*p) * y * z)};
    case Sfpu::addcdiv: return {nearest_even, OF_DOUBLES(x + as_float(*p) * y / z)};
    default: sim::fault({}, "uses SFPU operation %d, which this build of the simulator lacks", int(operation));
      // clang-format on
  }
}

}  // namespace

void apply_sfpu(const SfpuCall& call, bool fp32_dst, const Tile& a, const Tile& b, const Tile& c, Tile& out) {
  const Operands operands{a, b, c, out};
  if (apply_common(call, fp32_dst, operands) || apply_integer(call, fp32_dst, operands)) return;
  const Routine found = routine(call.operation);
  FloatOperands(operands, fp32_dst, found.store).map(OF_FLOATS(found.function(x, y, z, call.parameters)));
}

ANYTILE_VECTORISED void sum_down(bool fp32_dst, float (&totals)[tile_side], Tile& tile) {
  for (uint32_t row = 0; row < tile_side; ++row) {
    for (uint32_t first : {0u, face_side}) {
      uint32_t* words = &tile.at(row, first);
      for (uint32_t i = 0; i < face_side; ++i) {
        const uint32_t sum = write_lane(totals[first + i] + read_lane(words[i]));
        totals[first + i] = as_float(sum);
        words[i] = fp32_dst ? sum : sum & bf16_bits;
      }
    }
  }
}

// Leaves the results in the first tile's first column or row. A sum is taken pairwise.
void reduce_on_sfpu(PoolType pool, ReduceDim dimension, DataFormat format, bool fp32_dst, Tile* tiles,
                    uint32_t count) {
  const bool real = is_float(format);
  const uint32_t flip = format == DataFormat::Int32 ? sign_bit : 0;
  const auto combine = [=](uint32_t a, uint32_t b) {
    if (!real)
      return pool == PoolType::SUM ? a + b : ((a ^ flip) > (b ^ flip)) == (pool == PoolType::MAX) ? a : b;
    if (pool == PoolType::MAX) return larger(a, b);
    return pool == PoolType::MIN ? smaller(a, b) : write_lane(read_lane(a) + read_lane(b));
  };
  const bool rows = dimension == ReduceDim::REDUCE_ROW;
  for (uint32_t line = 0; line < tile_side; ++line) {
    uint32_t total = 0;
    for (uint32_t tile = 0; tile < count; ++tile) {
      uint32_t values[tile_side];
      for (uint32_t i = 0; i < tile_side; ++i)
        values[i] = rows ? tiles[tile].at(line, i) : tiles[tile].at(i, line);
      for (uint32_t half = tile_side / 2; half > 0; half /= 2) {
        for (uint32_t i = 0; i < half; ++i) values[i] = combine(values[i], values[i + half]);
      }
      total = tile == 0 ? values[0] : combine(total, values[0]);
    }
    if (pool == PoolType::AVG) total = write_lane(as_float(total) / tile_side);
    (rows ? tiles->at(line, 0) : tiles->at(0, line)) = fp32_dst || !real ? total : total & bf16_bits;
  }
}

}  // namespace anytile::tensix
