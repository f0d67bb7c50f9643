// The matrix unit.
//
// It is not IEEE. It has no subnormals, no NaN and no minus zero, and reads exponent 255 as a
// large number. It adds in fixed point, at the largest exponent among the terms. Its multipliers take 5 bits
// of SrcA and 7 of SrcB, so a full product takes four phases, each of which is added to Dst on its own.
#include <algorithm>

#include "arithmetic.hpp"

namespace anytile::tensix {
namespace {

constexpr int32_t bias = 127;
constexpr int32_t no_exponent = -1000;  // of a zero, so that it is never the largest
constexpr int32_t guard_bits = 13;      // what Dst has below the 10 fraction bits of a source

constexpr int32_t exponent_of(uint32_t bits) { return bits >> 23 & 0xff; }
constexpr int32_t with_sign(int32_t magnitude, uint32_t bits) {
  return bits & sign_bit ? -magnitude : magnitude;
}

// Ties go up, so away from zero for a magnitude.
constexpr int32_t shift_rounding(int32_t value, int32_t places) {
  places = std::min(places, 30);
  return (value + (1 << places >> 1)) >> places;
}

// `value` times 2^(exponent - bias - 10).
struct Term {
  int32_t value = 0, exponent = 0;
};

constexpr Term product_term(int32_t value, int32_t exponent) {
  return {exponent > 0 ? value : 0, std::max(exponent, 0)};
}

// Encodes `value` times 2^(exponent - bias - 23), rounding ties away from zero.
template <bool fp32>
constexpr uint32_t encode(int32_t value, int32_t exponent) {
  int32_t magnitude = value < 0 ? -value : value;
  uint32_t rounded;
  if constexpr (fp32) {
    // Clearing the bit below the leading one keeps the conversion from rounding up to a power of two.
    const int32_t excess =
        std::max(exponent_of(as_bits(float(magnitude & ~(magnitude >> 1)))) - bias - 23, 0);
    rounded = as_bits(float(shift_rounding(magnitude, excess) << excess));
  } else {
    rounded = (as_bits(float(magnitude)) + 0x8000) & bf16_bits;
  }
  const int32_t biased = exponent_of(rounded) + exponent - bias - 23;
  const uint32_t finite = uint32_t(biased) << 23 | (rounded & 0x7fffff);
  const uint32_t result = (value & sign_bit) | (biased >= 255 ? exponent_bits : finite);
  return (value == 0) | (biased <= 0) ? 0 : result;
}

template <bool fp32>
constexpr uint32_t accumulate(uint32_t dst, Term first, Term second = {}) {
  const int32_t own = exponent_of(dst);
  const int32_t exponent = std::max(own, std::max(first.exponent, second.exponent));
  const auto aligned = [&](int32_t value, int32_t from) {
    value = shift_rounding(value, exponent - from);
    return fp32 ? value : shift_rounding(value, guard_bits) << guard_bits;
  };
  const int32_t held = with_sign(aligned(own ? (dst & 0x7fffff) | 0x800000 : 0, own), dst);
  return encode<fp32>(held + aligned(first.value << guard_bits, first.exponent) +
                          aligned(second.value << guard_bits, second.exponent),
                      exponent);
}

// The 11 bits that a source register holds, the implicit one included.
constexpr int32_t significand(uint32_t bits) {
  return exponent_of(bits) ? (bits >> guard_bits & 0x3ff) | 0x400 : 0;
}

constexpr Term sum_term(uint32_t a, uint32_t b) {
  const int32_t exponent = std::max(exponent_of(a), exponent_of(b));
  const auto aligned = [&](uint32_t bits) {
    return with_sign(shift_rounding(significand(bits), exponent - exponent_of(bits)), bits);
  };
  return {aligned(a) + aligned(b), exponent};
}

enum class Source { a, b };

// The bits of an operand that a multiplier takes, signed: the leading ones, or the rest.
constexpr int32_t multiplier_bits(uint32_t bits, Source source, bool rest) {
  const int32_t all = significand(bits);
  if (source == Source::a) return with_sign(rest ? all >> 1 & 31 : all >> 6, bits);
  return with_sign(rest ? (all & 15) << 3 : all >> 4, bits);
}

constexpr bool takes_rest(int phase, Source source) { return phase & (source == Source::a ? 1 : 2); }
constexpr int32_t phase_exponent(int phase) { return -bias - (phase & 1 ? 5 : 0) - (phase & 2 ? 7 : 0); }
constexpr int32_t factor_exponent(uint32_t bits) {
  return exponent_of(bits) ? exponent_of(bits) : no_exponent;
}

template <bool fp32>
void add_words(const Tile& a, const Tile& b, uint32_t flip, bool accumulates, Tile& __restrict dst) {
  if (accumulates) {
    for (uint32_t i = 0; i < tile_elements; ++i) {
      dst.words[i] = accumulate<fp32>(dst.words[i], sum_term(a.words[i], b.words[i] ^ flip));
    }
  } else {
    for (uint32_t i = 0; i < tile_elements; ++i) {
      const Term sum = sum_term(a.words[i], b.words[i] ^ flip);
      dst.words[i] = encode<fp32>(sum.value << guard_bits, sum.exponent);
    }
  }
}

template <bool fp32>
void multiply_words(const Tile& a, const Tile& b, int phase, Tile& __restrict dst) {
  for (uint32_t i = 0; i < tile_elements; ++i) {
    const int32_t product = multiplier_bits(a.words[i], Source::a, takes_rest(phase, Source::a)) *
                            multiplier_bits(b.words[i], Source::b, takes_rest(phase, Source::b));
    const int32_t exponent =
        factor_exponent(a.words[i]) + factor_exponent(b.words[i]) + phase_exponent(phase);
    dst.words[i] = accumulate<fp32>(dst.words[i], product_term(product, exponent));
  }
}

// Thirty-two factors, split once for all the products that they take part in.
struct alignas(64) Factors {
  float parts[2][tile_side];
  int32_t exponents[tile_side];
};

void split(const Row& row, Source source, Factors& __restrict out) {
  for (uint32_t i = 0; i < tile_side; ++i) {
    out.parts[0][i] = float(multiplier_bits(row[i], source, false));
    out.parts[1][i] = float(multiplier_bits(row[i], source, true));
    out.exponents[i] = factor_exponent(row[i]);
  }
}

void split_row(const Tile& tile, uint32_t index, Source source, Factors& out) {
  Row row;
  get_row(tile, index, row);
  split(row, source, out);
}

// For each of 32 lanes, the sum of eight products, by which part of each factor was taken.
struct alignas(64) Sums {
  int32_t values[2][2][tile_side];  // by the scalar's part, then the lane's
  int32_t exponents[tile_side];
};

constexpr uint32_t group_size = 8;

// The hardware rounds each product, ties away, to a whole unit of the group's largest. Here a float adder
// does that: a total near 1.5 * 2^23 has no fraction, and a nudge too small to change any other rounding of a
// 12-bit product breaks the ties.
void sum_group(const Factors& scalars, uint32_t first, const Factors* lanes, Sums& __restrict out) {
  constexpr float origin = 0x1.8p23f;
  constexpr uint32_t nudged_one = as_bits(1 + 0x1p-13f);
  for (uint32_t lane = 0; lane < tile_side; ++lane) {
    int32_t largest = 2 * no_exponent;
#pragma GCC unroll 8
    for (uint32_t k = 0; k < group_size; ++k) {
      largest = std::max(largest, scalars.exponents[first + k] + lanes[k].exponents[lane]);
    }
    float totals[2][2] = {{origin, origin}, {origin, origin}};
#pragma GCC unroll 8
    for (uint32_t k = 0; k < group_size; ++k) {
      const int32_t below = std::min(largest - (scalars.exponents[first + k] + lanes[k].exponents[lane]), 30);
      const float scale = as_float(nudged_one - (below << 23));
      for (int part = 0; part < 2; ++part) {
        const float scaled = lanes[k].parts[part][lane] * scale;
        totals[0][part] = __builtin_fmaf(scalars.parts[0][first + k], scaled, totals[0][part]);
        totals[1][part] = __builtin_fmaf(scalars.parts[1][first + k], scaled, totals[1][part]);
      }
    }
    for (int i = 0; i < 4; ++i)
      out.values[i / 2][i % 2][lane] = as_bits(totals[i / 2][i % 2]) - as_bits(origin);
    out.exponents[lane] = largest;
  }
}

template <bool fp32>
void add_groups(const Sums* pair, int phase, Source scalars, Row& __restrict dst) {
  const bool scalar_part = takes_rest(phase, scalars);
  const bool lane_part = takes_rest(phase, scalars == Source::a ? Source::b : Source::a);
  for (uint32_t lane = 0; lane < tile_side; ++lane) {
    const auto term = [&](const Sums& sums) {
      return product_term(sums.values[scalar_part][lane_part][lane],
                          sums.exponents[lane] + phase_exponent(phase));
    };
    dst[lane] = accumulate<fp32>(dst[lane], term(pair[0]), term(pair[1]));
  }
}

// Adds to each lane its dot product with `count` scalars. One instruction adds 16 products of one phase.
ANYTILE_VECTORISED void dot(const Factors& scalars, Source source, const Factors* lanes, uint32_t count,
                            Precision precision, Row& dst) {
  Sums sums[tile_side / group_size];
  for (uint32_t first = 0; first < count; first += group_size) {
    sum_group(scalars, first, lanes + first, sums[first / group_size]);
  }
  for (int phase = 0; phase < precision.phases; ++phase) {
    for (uint32_t group = 0; group < count / group_size; group += 2) {
      (precision.fp32_dst ? add_groups<true>(sums + group, phase, source, dst)
                          : add_groups<false>(sums + group, phase, source, dst));
    }
  }
}

// The same bits as `dot` gives in a float32 Dst, in half the time, for the numbers that most matrices hold:
// those so near 1 that nothing is flushed, nothing overflows, and float32 holds every step at its true scale.
namespace moderate {

constexpr int32_t widest_factor = 38;                   // exponent, either way
constexpr int32_t widest_sum = 2 * widest_factor + 12;  // which is that of the last phase

// The least and the greatest magnitude that it has been shown, but for zeros.
struct Extremes {
  uint32_t least = ~0u, most = 0;

  void take(uint32_t word) {
    least = std::min(least, (word << 1) - 1);  // which zero wraps round
    most = std::max(most, word << 1);
  }
  bool are_within(uint32_t widest) const {
    return least >= ((bias - widest) << 24) - 1 && most < (bias + widest + 1) << 24;
  }
};

// Of its first `height` rows.
bool holds(const Tile& tile, uint32_t height, uint32_t widest) {
  Extremes found;
  const uint32_t count = height > face_side ? tile_elements / 2 : height * face_side;
  const uint32_t* const others = tile.words + std::max(count, face_elements);
  for (uint32_t i = 0; i < count; ++i) found.take(tile.words[i]), found.take(others[i]);
  return found.are_within(widest);
}

// A zero's exponent needs no care: with any other's, it adds up to less than `-widest_sum`.
static_assert(widest_factor - bias < -widest_sum);

// The parts of SrcA that `multiplier_bits` takes, at their true scale. They lie as a tile's words do.
struct alignas(64) Lanes {
  float parts[2][tile_elements];
  int16_t exponents[tile_elements];
};

// Returns whether the tile is moderate.
bool split(const Tile& tile, Lanes& __restrict out) {
  Extremes found;
  for (uint32_t i = 0; i < tile_elements; ++i) {
    const uint32_t word = tile.words[i];
    found.take(word);
    out.parts[0][i] = as_float(word & ~0u << 19);
    out.parts[1][i] = as_float(word & ~0u << 14) - as_float(word & ~0u << 19);
    out.exponents[i] = int16_t(word << 1 >> 24);
  }
  return found.are_within(widest_factor);
}

// A row of SrcB, by phase. It carries both sides' scales and biases, and the nudge of `sum_group`.
struct alignas(64) Scalars {
  float parts[4][tile_side];
  int16_t exponents[tile_side];
};

void split(const Row& row, Scalars& __restrict out) {
  constexpr float nudge = 1 + 0x1p-13f;
  for (uint32_t i = 0; i < tile_side; ++i) {
    const float lead = as_float(row[i] & ~0u << 17), rest = as_float(row[i] & ~0u << 13) - lead;
    out.parts[0][i] = lead * (0x1p10f * nudge);
    out.parts[1][i] = lead * (0x1p15f * nudge);
    out.parts[2][i] = rest * (0x1p17f * nudge);
    out.parts[3][i] = rest * (0x1p22f * nudge);
    out.exponents[i] = int16_t(exponent_of(row[i]) - 2 * bias);
  }
}

struct alignas(64) Sums {
  float values[4][tile_side];  // by phase
  int32_t powers[tile_side];   // the bits of 2 to the largest exponent
};

// Here the origin moves to the products, instead of each product to the origin.
void sum_group(const Scalars& scalars, uint32_t first, const Lanes& lanes, Sums& __restrict out) {
  for (std::size_t half = 0; half < tile_side; half += face_side) {
    const std::size_t corner = Tile::index(first, half);
    int16_t largest[face_side];
#pragma GCC unroll 1  // or it would be unrolled before it could be vectorised
    for (std::size_t lane = 0; lane < face_side; ++lane) {
      int16_t most = -widest_sum;
#pragma GCC unroll 8
      for (std::size_t k = 0; k < group_size; ++k) {
        most = std::max(
            most, int16_t(scalars.exponents[first + k] + lanes.exponents[corner + k * face_side + lane]));
      }
      largest[lane] = most;
    }
#pragma GCC unroll 1
    for (std::size_t lane = 0; lane < face_side; ++lane) {
      out.powers[half + lane] = (largest[lane] + bias) << 23;
      const float origin = as_float(out.powers[half + lane]) * 0x1.8p23f;
#pragma GCC unroll 4
      for (int phase = 0; phase < 4; ++phase) {
        float total = origin;
#pragma GCC unroll 8
        for (std::size_t k = 0; k < group_size; ++k) {
          total = __builtin_fmaf(scalars.parts[phase][first + k],
                                 lanes.parts[phase % 2][corner + k * face_side + lane], total);
        }
        out.values[phase][half + lane] = total - origin;
      }
    }
  }
}

void add_groups(const Sums* pair, int phase, Row& __restrict dst) {
  const int32_t lower = (phase_exponent(phase) + bias) << 23;
  for (uint32_t lane = 0; lane < tile_side; ++lane) {
    const int32_t terms = std::max(pair[0].powers[lane], pair[1].powers[lane]) + lower;
    const uint32_t unit = std::max<int32_t>(dst[lane] & exponent_bits, terms) - (23 << 23);
    const uint32_t per_unit = (2 * bias << 23) - unit;
    const auto units = [&](const Sums& sums) {
      const float scale = as_float(per_unit + lower - (10 << 23));
      return int32_t(__builtin_floorf(__builtin_fmaf(sums.values[phase][lane], scale, 0.5f)));
    };
    const float under_half = as_float((dst[lane] & sign_bit) | as_bits(0x1.fffffep-2f));
    const auto held = int32_t(__builtin_fmaf(as_float(dst[lane]), as_float(per_unit), under_half));
    const int32_t sum = held + units(pair[0]) + units(pair[1]);
    // What the conversion dropped is added again, with a nudge that sends ties away from zero.
    const auto near = float(sum);
    dst[lane] = as_bits((near + __builtin_fmaf(near, 0x1p-32f, float(sum - int32_t(near)))) * as_float(unit));
  }
}

void dot(const Row& left, const Lanes& lanes, int phases, Row& dst) {
  Scalars scalars;
  Sums sums[tile_side / group_size];
  split(left, scalars);
  for (uint32_t first = 0; first < tile_side; first += group_size) {
    sum_group(scalars, first, lanes, sums[first / group_size]);
  }
  for (int step = 0; step < 2 * phases; ++step) add_groups(sums + step % 2 * 2, step / 2, dst);
}

}  // namespace moderate

// A power of two, past which every row is zero.
uint32_t used_rows(const Tile& tile) {
  const auto any = [&](std::size_t first, std::size_t count) {
    uint32_t found = 0;
    for (std::size_t i = 0; i < count; ++i)
      found |= tile.words[first + i] | tile.words[first + face_elements + i];
    return found != 0;
  };
  uint32_t rows = tile_side;
  while (rows > 1 && !any(Tile::index(rows / 2, 0), rows / 2 * face_side)) rows /= 2;
  return rows;
}

// Adds up the 16 rows of a face into the first 16 lanes, weighted by the top row of a face of `scaler`.
void pool_face(const uint32_t* face, const uint32_t* weights, Precision precision, Row& dst) {
  Factors scalars, lanes[face_side];
  Row row = {};
  for (uint32_t k = 0; k < face_side; ++k) {
    std::copy_n(face + k * face_side, face_side, row);
    split(row, Source::a, lanes[k]);
  }
  std::copy_n(weights, face_side, row);
  split(row, Source::b, scalars);
  dot(scalars, Source::b, lanes, face_side, precision, dst);
}

void sum_rows(const Tile& source, const Tile& scaler, Precision precision, Tile& dst) {
  Tile columns = source;
  transpose(columns, true, true);
  Factors scalars, lanes[tile_side];
  Row totals;
  split_row(scaler, 0, Source::a, scalars);
  for (uint32_t k = 0; k < tile_side; ++k) {
    split_row(columns, k, Source::b, lanes[k]);
    totals[k] = dst.at(k, 0);
  }
  dot(scalars, Source::a, lanes, tile_side, precision, totals);
  for (uint32_t row = 0; row < tile_side; ++row) dst.at(row, 0) = totals[row];
}

void sum_columns(const Tile& source, const Tile& scaler, Precision precision, Tile& dst) {
  for (uint32_t face = 0; face < 4; ++face) {
    uint32_t* held = dst.words + face % 2 * face_elements;
    Row totals = {};
    std::copy_n(held, face_side, totals);
    pool_face(source.words + face * face_elements, scaler.words + face * face_elements, precision, totals);
    std::copy_n(totals, face_side, held);
  }
}

// The columns' sums go through a source register to be summed again, so the scaler counts twice.
void sum_all(const Tile& source, const Tile& scaler, DataFormat format, Precision precision, Tile& dst) {
  Row partial = {}, total = {dst.words[0]};
  for (uint32_t first = 0; first < tile_elements; first += face_elements) {
    pool_face(source.words + first, scaler.words + first, precision, partial);
  }
  uint32_t column[face_elements] = {};
  const uint32_t kept = format == DataFormat::Float16_b ? bf16_bits : ~0u;
  for (uint32_t k = 0; k < face_side; ++k) column[k * face_side] = partial[k] & kept;
  pool_face(column, scaler.words + 3 * face_elements, precision, total);
  dst.words[0] = total[0];
}

}  // namespace

ANYTILE_VECTORISED void flush_and_saturate(Tile& tile) {
  for (uint32_t& word : tile.words) {
    word = exponent_of(word) ? (word & sign_bit) | std::min(word & ~sign_bit, exponent_bits) : 0;
  }
}

ANYTILE_VECTORISED void add(const Tile& a, const Tile& b, bool subtract, bool accumulate, Precision precision,
                            Tile& dst) {
  const uint32_t flip = subtract ? sign_bit : 0;
  precision.fp32_dst ? add_words<true>(a, b, flip, accumulate, dst)
                     : add_words<false>(a, b, flip, accumulate, dst);
}

ANYTILE_VECTORISED void multiply(const Tile& a, const Tile& b, Precision precision, Tile& dst) {
  for (int phase = 0; phase < precision.phases; ++phase) {
    precision.fp32_dst ? multiply_words<true>(a, b, phase, dst) : multiply_words<false>(a, b, phase, dst);
  }
}

ANYTILE_VECTORISED void multiply_matrices(const Tile& left, const Tile& right, Precision precision,
                                          Tile& dst) {
  // Zeros added to zeros stay so, whatever they multiply, and most rows of a short matrix's tiles are
  // padding.
  const uint32_t height = std::max(used_rows(left), used_rows(dst));
  static moderate::Lanes moderate_lanes;  // on each core's own stack, they would miss the host's cache
  const bool is_moderate = precision.fp32_dst && moderate::holds(dst, height, moderate::widest_sum) &&
                           moderate::holds(left, height, moderate::widest_factor) &&
                           moderate::split(right, moderate_lanes);
  Factors scalars, lanes[tile_side];
  for (uint32_t k = 0; k < tile_side && !is_moderate; ++k) split_row(right, k, Source::a, lanes[k]);
  for (uint32_t index = 0; index < height; ++index) {
    Row factors, row;
    get_row(left, index, factors);
    get_row(dst, index, row);
    if (is_moderate) {
      moderate::dot(factors, moderate_lanes, precision.phases, row);
    } else {
      split(factors, Source::b, scalars);
      dot(scalars, Source::b, lanes, tile_side, precision, row);
    }
    set_row(dst, index, row);
  }
}

ANYTILE_VECTORISED void reduce_sum(const Tile& source, const Tile& scaler, ReduceDim dimension,
                                   DataFormat format, Precision precision, Tile& dst) {
  if (dimension == ReduceDim::REDUCE_ROW) return sum_rows(source, scaler, precision, dst);
  if (dimension == ReduceDim::REDUCE_COL) return sum_columns(source, scaler, precision, dst);
  sum_all(source, scaler, format, precision, dst);
}

// Only the scaler's exponent counts. Nothing that is held yet is less than any number.
ANYTILE_VECTORISED void reduce_max(const Tile& source, const Tile& scaler, ReduceDim dimension, bool first,
                                   Tile& dst) {
  const float scale = as_float(scaler.words[0] & exponent_bits);
  Tile lanes = source;
  if (dimension == ReduceDim::REDUCE_ROW) transpose(lanes, true, true);
  int32_t ranks[tile_side];
  std::fill_n(ranks, tile_side, rank(~0u));
  for (uint32_t index = 0; index < tile_side; ++index) {
    Row row;
    get_row(lanes, index, row);
    for (uint32_t i = 0; i < tile_side; ++i)
      ranks[i] = std::max(ranks[i], rank(exponent_of(row[i]) ? row[i] : 0));
  }
  const bool whole = dimension == ReduceDim::REDUCE_SCALAR;
  if (whole) ranks[0] = *std::max_element(ranks, ranks + tile_side);
  for (uint32_t i = 0; i < (whole ? 1 : tile_side); ++i) {
    uint32_t& held = dimension == ReduceDim::REDUCE_ROW ? dst.at(i, 0) : dst.at(0, i);
    uint32_t largest = rank(ranks[i]);
    if (scale != 1) largest = as_bits(as_float(largest) * (whole ? scale * scale : scale));
    if (first || rank(largest) > rank(held)) held = largest;
  }
}

}  // namespace anytile::tensix
