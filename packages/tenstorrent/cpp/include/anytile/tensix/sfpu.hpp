// Metalium's SFPU calls, which work from Dst to Dst. Float parameters are passed as their bits.
//
// `auto...` takes template arguments that choose among the chip's routines for one function. Where the
// simulator models more than one of them, the call is written out.
#pragma once

#include "api/compute/common.h"

#define ANYTILE_INIT(name, op)                         \
  template <auto...>                                   \
  void name(SourceLine at = {}) {                      \
    tensix::init_sfpu(at, __func__, tensix::Sfpu::op); \
  }

// A function of one tile, the last arguments being the rest of its SfpuCall.
#define ANYTILE_CALL(name, op, extra, ...)                                                          \
  template <auto...>                                                                                \
  void name(uint32_t dst, ANYTILE_LIST extra SourceLine at = {}) {                                  \
    tensix::sfpu(at, {.caller = __func__, .operation = tensix::Sfpu::op, .out = dst, __VA_ARGS__}); \
  }
#define ANYTILE_LIST(...) __VA_ARGS__ __VA_OPT__(, )

#define ANYTILE_UNARY(name, op, extra, ...) \
  ANYTILE_INIT(name##_tile_init, op) ANYTILE_CALL(name##_tile, op, extra, __VA_ARGS__)

#define ANYTILE_PLAIN(name) ANYTILE_UNARY(name, name, ())
#define ANYTILE_WITH_ONE(name, op) ANYTILE_UNARY(name, op, (uint32_t p), .parameters = {p})
#define ANYTILE_WITH_TWO(name, op) ANYTILE_UNARY(name, op, (uint32_t p, uint32_t q), .parameters = {p, q})

#define ANYTILE_BINARY(name, op, even)                                  \
  template <auto...>                                                    \
  void name(uint32_t a, uint32_t b, uint32_t out, SourceLine at = {}) { \
    tensix::sfpu(at, {.caller = __func__,                               \
                      .operation = tensix::Sfpu::op,                    \
                      .out = out,                                       \
                      .a = a,                                           \
                      .b = b,                                           \
                      .nearest_even = even});                           \
  }

#define ANYTILE_OF_TWO(op) ANYTILE_INIT(op##_binary_tile_init, op) ANYTILE_BINARY(op##_binary_tile, op, false)

#define ANYTILE_ROUNDED(op)                                                         \
  ANYTILE_INIT(op##_binary_tile_init, op)                                           \
  template <DstRoundingMode mode = DstRoundingMode::Default, bool fp32 = false>     \
  void op##_binary_tile(uint32_t a, uint32_t b, uint32_t out, SourceLine at = {}) { \
    tensix::sfpu(at, {.caller = __func__,                                           \
                      .operation = tensix::Sfpu::op,                                \
                      .out = out,                                                   \
                      .a = a,                                                       \
                      .b = b,                                                       \
                      .nearest_even = mode == DstRoundingMode::NearestEven});       \
  }

#define ANYTILE_INTEGER(name, op)                                                                           \
  template <DataFormat format = DataFormat::Int32>                                                          \
  void name(uint32_t a, uint32_t b, uint32_t out, SourceLine at = {}) {                                     \
    tensix::sfpu(                                                                                           \
        at,                                                                                                 \
        {.caller = __func__, .operation = tensix::Sfpu::op, .out = out, .a = a, .b = b, .format = format}); \
  }

#define ANYTILE_DIVISION(name, op) ANYTILE_INIT(name##_tile_init, op) ANYTILE_INTEGER(name##_tile, op)

#define ANYTILE_INTEGER_SCALAR(name, op)                    \
  ANYTILE_INIT(name##_init, op)                             \
  template <DataFormat format = DataFormat::Int32>          \
  void name(uint32_t dst, uint32_t p, SourceLine at = {}) { \
    tensix::sfpu(at, {.caller = __func__,                   \
                      .operation = tensix::Sfpu::op,        \
                      .out = dst,                           \
                      .parameters = {p},                    \
                      .format = format});                   \
  }

#define ANYTILE_COMPARISON(op)                              \
  ANYTILE_UNARY(op##z, op, ())                              \
  ANYTILE_CALL(op##z_tile_int32, op##_int, ())              \
  ANYTILE_WITH_ONE(unary_##op, op)                          \
  ANYTILE_INTEGER_SCALAR(unary_##op##_tile_int32, op##_int) \
  ANYTILE_INIT(op##_binary_tile_init, op)                   \
  ANYTILE_BINARY(op##_binary_tile, op, false)               \
  ANYTILE_INIT(op##_int_tile_init, op##_int)                \
  ANYTILE_INTEGER(op##_int_tile, op##_int)

#define ANYTILE_EXTREME(op)                                                                               \
  ANYTILE_WITH_ONE(unary_##op, op)                                                                        \
  ANYTILE_INTEGER_SCALAR(unary_##op##_int32_tile, op##_int)                                               \
  ANYTILE_INIT(binary_##op##_int32_tile_init, op##_int)                                                   \
  ANYTILE_INTEGER(binary_##op##_int32_tile, op##_int)                                                     \
  ANYTILE_INIT(binary_##op##_tile_init, op)                                                               \
  inline void binary_##op##_tile(uint32_t a, uint32_t b, uint32_t out, VectorMode faces = VectorMode::RC, \
                                 SourceLine at = {}) {                                                    \
    tensix::sfpu(                                                                                         \
        at,                                                                                               \
        {.caller = __func__, .operation = tensix::Sfpu::op, .out = out, .a = a, .b = b, .faces = faces}); \
  }

#define ANYTILE_TERNARY(op, extra, ...)                                                                     \
  ANYTILE_INIT(op##_tile_init, op)                                                                          \
  template <auto...>                                                                                        \
  void op##_tile(uint32_t a, uint32_t b, uint32_t c, uint32_t out, ANYTILE_LIST extra SourceLine at = {}) { \
    tensix::sfpu(at, {__func__, tensix::Sfpu::op, out, a, b, c, __VA_ARGS__});                              \
  }

#define ANYTILE_SFPU_BROADCAST(op, direction, kind)      \
  ANYTILE_INIT(sfpu_##op##_bcast_##direction##_init, op) \
  ANYTILE_CALL(sfpu_##op##_bcast_##direction, op, (uint32_t b), .b = b, .broadcast = BroadcastType::kind)

#define ANYTILE_NORMALIZE(direction, kind)                                                              \
  ANYTILE_CALL(sfpu_normalize_bcast_##direction, normalize, (uint32_t mean, uint32_t scale), .b = mean, \
               .c = scale, .broadcast = BroadcastType::kind)

// The same function, run by the pack thread on the part of Dst that it holds.
#define ANYTILE_FOR_PACKER(init, call, name)     \
  template <auto... options>                     \
  void init(SourceLine at = {}) {                \
    const tensix::PackersSfpu packers;           \
    name##_tile_init<options...>(at);            \
  }                                              \
  template <auto... options>                     \
  void call(uint32_t dst, auto... parameters) {  \
    const tensix::PackersSfpu packers;           \
    name##_tile<options...>(dst, parameters...); \
  }
#define ANYTILE_PACK(name) ANYTILE_FOR_PACKER(name##_tile_init_pack, name##_tile_pack, name)

namespace anytile::tensix {

struct PackersSfpu {
  PackersSfpu() { give_sfpu_to_packer(true); }
  ~PackersSfpu() { give_sfpu_to_packer(false); }
};

// A routine's `iterations`, which is the only integer among its later template arguments.
constexpr uint32_t vectors_among(auto... options) {
  uint32_t vectors = 8;
  ((vectors = __is_same(decltype(options), int) || __is_same(decltype(options), uint32_t) ? uint32_t(options)
                                                                                          : vectors),
   ...);
  return vectors;
}

}  // namespace anytile::tensix

namespace ckernel {

enum class InputClamping : uint8_t { None, ClampToNegative };
enum class ReciprocalDestAcc { BF16, FP32 };
enum class ReciprocalApproxMode { Default, Precise, Approximate };
enum class RsqrtMode { Default, Fast };
enum { ADD_UNARY, SUB_UNARY, MUL_UNARY, DIV_UNARY, RSUB_UNARY };

namespace p_sfpu {
inline constexpr uint16_t kCONST_1_FP16B = 0x3f80;
}

// clang-format off
ANYTILE_PLAIN(identity) ANYTILE_PLAIN(abs) ANYTILE_PLAIN(negative) ANYTILE_PLAIN(sign) ANYTILE_PLAIN(signbit)
ANYTILE_PLAIN(square) ANYTILE_PLAIN(sqrt) ANYTILE_PLAIN(rsqrt) ANYTILE_PLAIN(cbrt)
ANYTILE_PLAIN(exp2) ANYTILE_PLAIN(expm1) ANYTILE_PLAIN(log) ANYTILE_PLAIN(log1p) ANYTILE_PLAIN(tanh)
ANYTILE_PLAIN(sigmoid) ANYTILE_PLAIN(silu) ANYTILE_PLAIN(gelu_tanh) ANYTILE_PLAIN(erf) ANYTILE_PLAIN(erfc)
ANYTILE_PLAIN(sin) ANYTILE_PLAIN(cos) ANYTILE_PLAIN(tan) ANYTILE_PLAIN(asin) ANYTILE_PLAIN(acos)
ANYTILE_PLAIN(atan) ANYTILE_PLAIN(sinh) ANYTILE_PLAIN(cosh) ANYTILE_PLAIN(asinh) ANYTILE_PLAIN(acosh)
ANYTILE_PLAIN(atanh) ANYTILE_PLAIN(softsign) ANYTILE_PLAIN(hardsigmoid)
ANYTILE_PLAIN(tanh_derivative) ANYTILE_PLAIN(gelu_derivative) ANYTILE_PLAIN(mish) ANYTILE_PLAIN(tanhshrink)
ANYTILE_PLAIN(floor) ANYTILE_PLAIN(ceil) ANYTILE_PLAIN(trunc) ANYTILE_PLAIN(frac)
ANYTILE_PLAIN(isinf) ANYTILE_PLAIN(isposinf) ANYTILE_PLAIN(isneginf) ANYTILE_PLAIN(isnan) ANYTILE_PLAIN(isfinite)

ANYTILE_INIT(rounding_op_tile_init, round)
ANYTILE_WITH_ONE(round, round) ANYTILE_WITH_ONE(log_with_base, log_with_base) ANYTILE_WITH_ONE(power, power)
ANYTILE_WITH_ONE(relu_min, relu_min) ANYTILE_WITH_ONE(relu_max, relu_max) ANYTILE_WITH_ONE(elu, elu)
ANYTILE_WITH_ONE(leaky_relu, leaky_relu) ANYTILE_WITH_ONE(prelu, leaky_relu) ANYTILE_WITH_ONE(rdiv, rdiv)
ANYTILE_WITH_ONE(heaviside, heaviside) ANYTILE_WITH_ONE(rpow, rpow)
ANYTILE_WITH_ONE(softshrink, softshrink) ANYTILE_WITH_ONE(hardshrink, hardshrink)
ANYTILE_WITH_TWO(clamp, clamp) ANYTILE_WITH_TWO(hardtanh, clamp) ANYTILE_WITH_TWO(selu, selu)
ANYTILE_WITH_TWO(celu, celu) ANYTILE_WITH_TWO(threshold, threshold)
ANYTILE_UNARY(relu, relu_min, ())
ANYTILE_UNARY(softplus, softplus, (uint32_t p, uint32_t q, uint32_t r), .parameters = {p, q, r})
ANYTILE_UNARY(recip, recip, (VectorMode faces = VectorMode::RC), .faces = faces)
ANYTILE_UNARY(power_iterative, power, (uint32_t p), .parameters = {__builtin_bit_cast(uint32_t, float(p))})
ANYTILE_UNARY(bitwise_not, bitwise_xor, (), .parameters = {~0u})

ANYTILE_UNARY(fill, fill, (float value), .parameters = {__builtin_bit_cast(uint32_t, value)})
ANYTILE_CALL(fill_tile_bitcast, fill, (uint32_t p), .parameters = {p})
ANYTILE_CALL(fill_tile_int, bitwise_or, (uint32_t p), .a = tensix::SfpuCall::unused, .parameters = {p})

// The host gives `div_unary_tile` the divisor's reciprocal.
ANYTILE_INIT(binop_with_scalar_tile_init, add)
ANYTILE_CALL(add_unary_tile, add, (uint32_t p), .parameters = {p})
ANYTILE_CALL(sub_unary_tile, sub, (uint32_t p), .parameters = {p})
ANYTILE_CALL(mul_unary_tile, mul, (uint32_t p), .parameters = {p})
ANYTILE_CALL(div_unary_tile, mul, (uint32_t p), .parameters = {p})
ANYTILE_CALL(rsub_unary_tile, rsub, (uint32_t p), .parameters = {p}, .nearest_even = true)
ANYTILE_UNARY(rsub, rsub, (uint32_t p), .parameters = {p}, .nearest_even = true)
ANYTILE_INTEGER_SCALAR(add_unary_tile_int32, add_int) ANYTILE_INTEGER_SCALAR(sub_unary_tile_int32, sub_int)

ANYTILE_ROUNDED(add) ANYTILE_ROUNDED(sub) ANYTILE_ROUNDED(rsub)
ANYTILE_INIT(mul_binary_tile_init, mul) ANYTILE_BINARY(mul_binary_tile, mul, true)
ANYTILE_INIT(div_binary_tile_init, div) ANYTILE_BINARY(div_binary_tile, div, true)
ANYTILE_OF_TWO(power) ANYTILE_OF_TWO(atan2) ANYTILE_OF_TWO(xlogy) ANYTILE_OF_TWO(logaddexp)
ANYTILE_OF_TWO(logaddexp2) ANYTILE_OF_TWO(fmod) ANYTILE_OF_TWO(remainder)
ANYTILE_EXTREME(max) ANYTILE_EXTREME(min)
ANYTILE_COMPARISON(eq) ANYTILE_COMPARISON(ne) ANYTILE_COMPARISON(lt)
ANYTILE_COMPARISON(le) ANYTILE_COMPARISON(gt) ANYTILE_COMPARISON(ge)

ANYTILE_INIT(add_int_tile_init, add_int) ANYTILE_INTEGER(add_int_tile, add_int)
ANYTILE_INIT(sub_int_tile_init, sub_int) ANYTILE_INTEGER(sub_int_tile, sub_int)
ANYTILE_INIT(rsub_int_tile_init, rsub_int) ANYTILE_INTEGER(rsub_int_tile, rsub_int)
ANYTILE_INIT(mul_int_tile_init, mul_int) ANYTILE_INTEGER(mul_int_tile, mul_int)
ANYTILE_DIVISION(div_int32_floor, floor_div_int) ANYTILE_DIVISION(div_int32_trunc, trunc_div_int)
ANYTILE_DIVISION(remainder_int32, remainder_int) ANYTILE_DIVISION(fmod_int32, fmod_int)
ANYTILE_CALL(negative_tile_int32, rsub_int, ()) ANYTILE_CALL(identity_tile_uint32, identity, ())
ANYTILE_CALL(relu_tile_int32, max_int, ())
ANYTILE_CALL(eqz_tile_uint16, eq_int, ()) ANYTILE_CALL(eqz_tile_uint32, eq_int, ())
ANYTILE_CALL(nez_tile_uint16, ne_int, ()) ANYTILE_CALL(nez_tile_uint32, ne_int, ())
ANYTILE_INIT(binary_bitwise_tile_init, bitwise_and)
ANYTILE_INTEGER(bitwise_and_binary_tile, bitwise_and) ANYTILE_INTEGER_SCALAR(bitwise_and_tile, bitwise_and)
ANYTILE_INTEGER(bitwise_or_binary_tile, bitwise_or) ANYTILE_INTEGER_SCALAR(bitwise_or_tile, bitwise_or)
ANYTILE_INTEGER(bitwise_xor_binary_tile, bitwise_xor) ANYTILE_INTEGER_SCALAR(bitwise_xor_tile, bitwise_xor)
ANYTILE_INIT(binary_shift_tile_init, left_shift)
ANYTILE_INTEGER(binary_left_shift_tile, left_shift) ANYTILE_INTEGER_SCALAR(left_shift_tile, left_shift)
ANYTILE_INTEGER(binary_right_shift_tile, right_shift) ANYTILE_INTEGER_SCALAR(right_shift_tile, right_shift)
ANYTILE_INTEGER(binary_logical_right_shift_tile, logical_right_shift)

ANYTILE_TERNARY(where, ()) ANYTILE_TERNARY(lerp, ())
ANYTILE_TERNARY(addcmul, (uint32_t p), {p}) ANYTILE_TERNARY(addcdiv, (uint32_t p), {p})

ANYTILE_INIT(sfpu_bcast_col_init, add) ANYTILE_INIT(sfpu_bcast_row_init, add)
ANYTILE_SFPU_BROADCAST(add, col, COL) ANYTILE_SFPU_BROADCAST(sub, col, COL) ANYTILE_SFPU_BROADCAST(mul, col, COL)
ANYTILE_SFPU_BROADCAST(add, row, ROW) ANYTILE_SFPU_BROADCAST(sub, row, ROW) ANYTILE_SFPU_BROADCAST(mul, row, ROW)

ANYTILE_INIT(sfpu_normalize_bcast_scalar_init, normalize) ANYTILE_NORMALIZE(col, COL) ANYTILE_NORMALIZE(scalar, SCALAR)

ANYTILE_INIT(mask_tile_init, mask)
ANYTILE_CALL(mask_tile, mask, (uint32_t mask, DataFormat = DataFormat::Float16_b), .b = mask)
ANYTILE_CALL(mask_posinf_tile, mask_posinf, (uint32_t mask), .b = mask)

ANYTILE_INIT(logical_not_tile_init, eq) ANYTILE_INIT(copy_dest_values_init, identity)
ANYTILE_INIT(typecast_tile_init, typecast) ANYTILE_INIT(sfpu_reduce_init, reduce)
ANYTILE_INIT(cumsum_tile_init, cumsum)

template <DataFormat format = DataFormat::Float16_b>
void logical_not_tile(uint32_t dst, SourceLine at = {}) {
  // clang-format on
  constexpr bool real = format == DataFormat::Float16_b || format == DataFormat::Float32;
  tensix::sfpu(at, {__func__, real ? tensix::Sfpu::eq : tensix::Sfpu::eq_int, dst});
}

template <auto...>
void copy_dest_values(uint32_t from, uint32_t to, SourceLine at = {}) {
  tensix::sfpu(at, {__func__, tensix::Sfpu::identity, to, from});
}

template <uint32_t from, uint32_t to, bool fp32 = false>
void typecast_tile(uint32_t dst, SourceLine at = {}) {
  tensix::sfpu(
      at, {.caller = __func__, .operation = tensix::Sfpu::typecast, .out = dst, .parameters = {from, to}});
}

inline void sfpu_normalize_bcast_col_two_tiles(uint32_t first, uint32_t second, uint32_t mean, uint32_t scale,
                                               SourceLine at = {}) {
  for (uint32_t dst : {first, second}) sfpu_normalize_bcast_col(dst, mean, scale, at);
}

inline void sfpu_residual_normalize_bcast_col(uint32_t dst, uint32_t residual, uint32_t mean, uint32_t scale,
                                              SourceLine at = {}) {
  add_binary_tile(dst, residual, dst, at);
  sfpu_normalize_bcast_col(dst, mean, scale, at);
}

inline void cumsum_tile(uint32_t dst, bool first = true, SourceLine at = {}) {
  tensix::sfpu_cumsum(at, dst, first);
}

template <PoolType pool, DataFormat format, ReduceDim dimension = ReduceDim::REDUCE_COL, bool fp32 = false>
void sfpu_reduce(uint32_t dst, uint32_t columns = 1, uint32_t rows = 1, SourceLine at = {}) {
  static_assert(format == DataFormat::Float32 || format == DataFormat::Float16_b || pool != PoolType::AVG,
                "the simulator has no sfpu_reduce that takes the mean of integers");
  static_assert(
      dimension == ReduceDim::REDUCE_COL || (dimension == ReduceDim::REDUCE_ROW && pool != PoolType::AVG),
      "sfpu_reduce takes REDUCE_COL, or REDUCE_ROW with SUM, MAX or MIN");
  tensix::sfpu_reduce(at, pool, dimension, format, dst, columns, rows);
}

template <bool approx = true, bool fp32 = false>
void gelu_tile_init(SourceLine at = {}) {
  tensix::init_sfpu(at, __func__, approx ? tensix::Sfpu::gelu_approx : tensix::Sfpu::gelu);
}
template <bool approx = true, bool fp32 = false>
void gelu_tile(uint32_t dst, SourceLine at = {}) {
  tensix::sfpu(at, {__func__, approx ? tensix::Sfpu::gelu_approx : tensix::Sfpu::gelu, dst});
}

constexpr bool is_unclamped(auto) { return false; }
constexpr bool is_unclamped(InputClamping clamping) { return clamping == InputClamping::None; }

// The approximate routine takes its scale from the init, and the accurate one from the call.
template <bool approx = false, uint32_t scale = 0x3f800000, auto...>
void exp_tile_init(SourceLine at = {}) {
  // Older releases have a flag where the scale is.
  tensix::init_sfpu(at, __func__, approx ? tensix::Sfpu::exp_approx : tensix::Sfpu::exp,
                    scale > 1 ? scale : 0x3f800000);
}
template <bool approx = false, bool scaled = false, auto... more>
void exp_tile(uint32_t dst, VectorMode faces = VectorMode::RC, uint16_t scale = p_sfpu::kCONST_1_FP16B,
              SourceLine at = {}) {
  tensix::sfpu(at, {.caller = __func__,
                    .operation = approx ? tensix::Sfpu::exp_approx : tensix::Sfpu::exp,
                    .out = dst,
                    .parameters = {uint32_t{scaled ? scale : p_sfpu::kCONST_1_FP16B} << 16,
                                   (is_unclamped(more) || ...)},
                    .faces = faces,
                    .vectors = tensix::vectors_among(more...)});
}

// clang-format off
ANYTILE_FOR_PACKER(exp_packthread_tile_init, exp_packthread_tile, exp)
ANYTILE_PACK(gelu) ANYTILE_PACK(gelu_tanh) ANYTILE_PACK(hardsigmoid) ANYTILE_PACK(hardtanh) ANYTILE_PACK(relu_max)
ANYTILE_PACK(selu) ANYTILE_PACK(sigmoid) ANYTILE_PACK(silu) ANYTILE_PACK(softplus) ANYTILE_PACK(tanh)
// clang-format on

}  // namespace ckernel
