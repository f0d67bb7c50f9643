// The types and functions that AMD's compilers put in the global namespace, below the aie:: API.
#pragma once

#include "elementary.hpp"
#include "reshape.hpp"

// The types v<lanes><element>, from 128 to 2048 bits, each with the functions that are named after it.
#define AIE_HOST_NATIVE_TYPE(Family, element, lanes)      \
  using v##lanes##element = aie::Family<element, lanes>;  \
  template <class V = v##lanes##element>                  \
  V undef_v##lanes##element() {                           \
    return {};                                            \
  }                                                       \
  template <class V = v##lanes##element>                  \
  V broadcast_zero_to_v##lanes##element() {               \
    return {};                                            \
  }                                                       \
  template <class V = v##lanes##element>                  \
  V broadcast_one_to_v##lanes##element() {                \
    return aie::detail::filled<V>(1);                     \
  }                                                       \
  template <class T>                                      \
  auto broadcast_to_v##lanes##element(T value) {          \
    return aie::detail::filled<v##lanes##element>(value); \
  }                                                       \
  template <class V>                                      \
  auto extract_v##lanes##element(const V& v, int index) { \
    return v.template extract<lanes>(index);              \
  }                                                       \
  template <class V>                                      \
  auto set_v##lanes##element(int index, const V& piece) { \
    return piece.template grow<lanes>(index);             \
  }
#define AIE_HOST_NATIVE_TYPES(Family, element, a, b, c, d, e) \
  AIE_HOST_NATIVE_TYPE(Family, element, a)                    \
  AIE_HOST_NATIVE_TYPE(Family, element, b)                    \
  AIE_HOST_NATIVE_TYPE(Family, element, c)                    \
  AIE_HOST_NATIVE_TYPE(Family, element, d)                    \
  AIE_HOST_NATIVE_TYPE(Family, element, e)

namespace aie::detail {

template <class V, class T>
V filled(T value) {
  if constexpr (Vector<V>) {
    return spread<V>(value);
  } else {
    return widen<V>(value);
  }
}

}  // namespace aie::detail

AIE_HOST_NATIVE_TYPES(vector, int4, 32, 64, 128, 256, 512)
AIE_HOST_NATIVE_TYPES(vector, uint4, 32, 64, 128, 256, 512)
AIE_HOST_NATIVE_TYPES(vector, int8, 16, 32, 64, 128, 256)
AIE_HOST_NATIVE_TYPES(vector, uint8, 16, 32, 64, 128, 256)
AIE_HOST_NATIVE_TYPES(vector, int16, 8, 16, 32, 64, 128)
AIE_HOST_NATIVE_TYPES(vector, uint16, 8, 16, 32, 64, 128)
AIE_HOST_NATIVE_TYPES(vector, bfloat16, 8, 16, 32, 64, 128)
AIE_HOST_NATIVE_TYPES(vector, int32, 4, 8, 16, 32, 64)
AIE_HOST_NATIVE_TYPES(vector, uint32, 4, 8, 16, 32, 64)
AIE_HOST_NATIVE_TYPES(vector, float, 4, 8, 16, 32, 64)
AIE_HOST_NATIVE_TYPES(accum, acc32, 4, 8, 16, 32, 64)
AIE_HOST_NATIVE_TYPES(accum, accfloat, 4, 8, 16, 32, 64)
AIE_HOST_NATIVE_TYPES(accum, acc64, 2, 4, 8, 16, 32)
#undef AIE_HOST_NATIVE_TYPES
#undef AIE_HOST_NATIVE_TYPE

#define AIE_HOST_BROADCAST(suffix, T)                                \
  template <class U = T>                                             \
  aie::vector<U> broadcast_##suffix(std::type_identity_t<U> value) { \
    return aie::broadcast<U>(value);                                 \
  }                                                                  \
  template <class U = T>                                             \
  aie::vector<U> broadcast_zero_##suffix() {                         \
    return {};                                                       \
  }                                                                  \
  template <class U = T>                                             \
  aie::vector<U> broadcast_one_##suffix() {                          \
    return aie::broadcast<U>(1);                                     \
  }
AIE_HOST_BROADCAST(s8, int8)
AIE_HOST_BROADCAST(s16, int16)
AIE_HOST_BROADCAST(s32, int32)
AIE_HOST_BROADCAST(u8, uint8)
AIE_HOST_BROADCAST(u16, uint16)
AIE_HOST_BROADCAST(u32, uint32)
AIE_HOST_BROADCAST(bfloat16, bfloat16)
AIE_HOST_BROADCAST(float, float)
#undef AIE_HOST_BROADCAST

// These mean what the aie:: functions of their name do. Being the same functions, they stay unambiguous
// after `using namespace aie`.
using aie::add;
using aie::concat;
using aie::max;
using aie::maxdiff;
using aie::min;
using aie::neg;
using aie::pack;
using aie::sub;
using aie::unpack;

inline float invsqrt(float x) { return aie::invsqrt(x); }
inline float inv(float x) { return aie::inv(x); }

#define AIE_HOST_BITWISE(name, function)                                                 \
  template <aie::Vector V>                                                               \
  V name(const V& a, const V& b) {                                                       \
    return V(aie::function(a.template cast_to<uint32>(), b.template cast_to<uint32>())); \
  }
AIE_HOST_BITWISE(band, bit_and)
AIE_HOST_BITWISE(bor, bit_or)
AIE_HOST_BITWISE(bxor, bit_xor)
#undef AIE_HOST_BITWISE

template <aie::Vector V>
V bneg(const V& v) {
  return V(aie::bit_not(v.template cast_to<uint32>()));
}

template <aie::Vector V>
V sel(const V& a, const V& b, uint64_t chosen) {
  return aie::select(a, b, aie::mask<V::size()>::from_uint64(chosen));
}

template <aie::Vector V, unsigned N>
V sel(const V& a, const V& b, const aie::mask<N>& chosen) {
  return aie::select(a, b, chosen);
}

template <aie::Vector V>
auto extract_elem(const V& v, unsigned i, aie::detail::Site site = aie::detail::Site::here()) {
  return v.get(i, site);
}

template <aie::Vector V>
auto ext_elem(const V& v, unsigned i, aie::detail::Site site = aie::detail::Site::here()) {
  return v.get(i, site);
}

template <aie::Vector V>
V upd_elem(V v, unsigned i, typename V::value_type value,
           aie::detail::Site site = aie::detail::Site::here()) {
  v.set(value, i, site);
  return v;
}

template <class V, class Piece>
  requires aie::Vector<V> || aie::Accum<V>
V insert(V v, unsigned index, const Piece& piece, aie::detail::Site site = aie::detail::Site::here()) {
  if constexpr (aie::Elem<Piece>) {
    return upd_elem(v, index, piece, site);
  } else {
    return v.insert(index, piece, site);
  }
}

template <class V>
  requires aie::Vector<V> || aie::Accum<V>
V shift_bytes(const V& low, const V& high, unsigned bytes,
              aie::detail::Site site = aie::detail::Site::here()) {
  using aie::vector_cast;
  return aie::detail::copy_bits<V>(
      aie::shuffle_down_fill(vector_cast<uint8>(low), vector_cast<uint8>(high), bytes, site));
}

template <class V>
  requires aie::Vector<V> || aie::Accum<V>
V shift(const V& low, const V& high, unsigned lanes, aie::detail::Site site = aie::detail::Site::here()) {
  return shift_bytes(low, high, lanes * V::bytes() / V::size(), site);
}

// T<bits>_<rows>x<columns> transposes that matrix. Where it takes both operands, _lo and _hi are the halves.
// clang-format off
enum : unsigned {
  T8_64x2_lo, T8_64x2_hi, T16_32x2_lo, T16_32x2_hi, T32_16x2_lo, T32_16x2_hi, T64_8x2_lo, T64_8x2_hi,
  T128_4x2_lo, T128_4x2_hi, T256_2x2_lo, T256_2x2_hi, T128_2x4_lo, T128_2x4_hi, T64_2x8_lo, T64_2x8_hi,
  T32_2x16_lo, T32_2x16_hi, T16_2x32_lo, T16_2x32_hi, T8_2x64_lo, T8_2x64_hi, T512_1x2_lo, T512_1x2_hi,
  T16_16x4_lo, T16_16x4_hi, T16_4x16_lo, T16_4x16_hi, T16_8x4, T16_4x8, T32_8x4_lo, T32_8x4_hi,
  T32_4x8_lo, T32_4x8_hi, T32_4x4, T8_8x8, T8_16x4, T8_4x16, T16_1x2_flip, T16_4x4,
  T16_4x2, T16_2x4, T16_8x2, T16_2x8, T16_16x2, T16_2x16, T8_8x4, T8_4x8,
  T32_8x2, T32_2x8, T64_4x2, T64_2x4, T16_8x8_lo, T16_8x8_hi,

  INTLV_lo_8o16 = T8_2x64_lo, INTLV_hi_8o16, DINTLV_lo_8o16 = T8_64x2_lo, DINTLV_hi_8o16,
  INTLV_lo_16o32 = T16_2x32_lo, INTLV_hi_16o32, DINTLV_lo_16o32 = T16_32x2_lo, DINTLV_hi_16o32,
  INTLV_lo_32o64 = T32_2x16_lo, INTLV_hi_32o64, DINTLV_lo_32o64 = T32_16x2_lo, DINTLV_hi_32o64,
  INTLV_lo_64o128 = T64_2x8_lo, INTLV_hi_64o128, DINTLV_lo_64o128 = T64_8x2_lo, DINTLV_hi_64o128,
  INTLV_lo_128o256 = T128_2x4_lo, INTLV_hi_128o256, DINTLV_lo_128o256 = T128_4x2_lo, DINTLV_hi_128o256,
  INTLV_lo_256o512 = T256_2x2_lo, INTLV_hi_256o512, DINTLV_lo_256o512 = T256_2x2_lo, DINTLV_hi_256o512,
};

namespace aie::detail {

struct Transposition {
  uint8_t bytes, rows, columns, half;
};

// By mode. A matrix smaller than a register is repeated along it.
inline constexpr Transposition transpositions[] = {
    {1, 64, 2, 0}, {1, 64, 2, 1}, {2, 32, 2, 0}, {2, 32, 2, 1}, {4, 16, 2, 0}, {4, 16, 2, 1}, {8, 8, 2, 0}, {8, 8, 2, 1},
    {16, 4, 2, 0}, {16, 4, 2, 1}, {32, 2, 2, 0}, {32, 2, 2, 1}, {16, 2, 4, 0}, {16, 2, 4, 1}, {8, 2, 8, 0}, {8, 2, 8, 1},
    {4, 2, 16, 0}, {4, 2, 16, 1}, {2, 2, 32, 0}, {2, 2, 32, 1}, {1, 2, 64, 0}, {1, 2, 64, 1}, {64, 1, 2, 0}, {64, 1, 2, 1},
    {2, 16, 4, 0}, {2, 16, 4, 1}, {2, 4, 16, 0}, {2, 4, 16, 1}, {2, 8, 4, 0}, {2, 4, 8, 0}, {4, 8, 4, 0}, {4, 8, 4, 1},
    {4, 4, 8, 0}, {4, 4, 8, 1}, {4, 4, 4, 0}, {1, 8, 8, 0}, {1, 16, 4, 0}, {1, 4, 16, 0}, {2, 1, 2, 0}, {2, 4, 4, 0},
    {2, 4, 2, 0}, {2, 2, 4, 0}, {2, 8, 2, 0}, {2, 2, 8, 0}, {2, 16, 2, 0}, {2, 2, 16, 0}, {1, 8, 4, 0}, {1, 4, 8, 0},
    {4, 8, 2, 0}, {4, 2, 8, 0}, {8, 4, 2, 0}, {8, 2, 4, 0}, {2, 8, 8, 0}, {2, 8, 8, 1},
};
// clang-format on

}  // namespace aie::detail

template <aie::Vector V>
V shuffle(const V& a, const V& b, unsigned mode, aie::detail::Site site = aie::detail::Site::here()) {
  using namespace aie::detail;
  static_assert(V::bits() == register_bits, "shuffle() takes 512-bit vectors");
  require(mode <= (is_aie2p ? T16_8x8_hi : T8_4x8), "shuffle: the mode must be one that this core has", mode,
          site);
  const auto [bytes, rows, columns, half] = transpositions[mode];
  const auto both = aie::concat(a, b).template cast_to<uint8>();
  aie::vector<uint8, V::bytes()> result;
  for (unsigned i = 0; i < V::bytes(); ++i) {
    const unsigned element = (half * V::bytes() + i) / bytes;
    const unsigned within = element % (rows * columns);
    const unsigned source =
        mode == T16_1x2_flip ? element ^ 1 : element - within + within % rows * columns + within / rows;
    result.set_lane(i, both.lane(source * bytes + i % bytes));
  }
  count_move(register_bits);
  return V(result);
}

template <aie::Vector V>
V shuffle(const V& v, unsigned mode, aie::detail::Site site = aie::detail::Site::here()) {
  return shuffle(v, V(), mode, site);
}

#define AIE_HOST_NARROWING(name, T)                          \
  template <aie::Accum Acc>                                  \
  AIE_HOST_INLINE auto name(const Acc& acc, int shift = 0) { \
    return acc.template to_vector<T>(shift);                 \
  }
AIE_HOST_NARROWING(to_v16bfloat16, bfloat16)
AIE_HOST_NARROWING(to_v32bfloat16, bfloat16)
AIE_HOST_NARROWING(srs_to_v32int8, int8)
AIE_HOST_NARROWING(srs_to_v32uint8, uint8)
AIE_HOST_NARROWING(srs_to_v16int16, int16)
AIE_HOST_NARROWING(srs_to_v32int16, int16)
AIE_HOST_NARROWING(srs_to_v16int32, int32)
AIE_HOST_NARROWING(srs_to_v32int32, int32)
#undef AIE_HOST_NARROWING

// To lanes a half (long) or a quarter (short) as wide. `is_signed` says which range they saturate to.
#define AIE_HOST_SHIFT_ROUND_SATURATE(name, divisor, gives_signed)                    \
  template <aie::Accum Acc>                                                           \
  auto name(const Acc& acc, int shift, bool is_signed = gives_signed) {               \
    constexpr unsigned bits = Acc::accum_bits() / divisor;                            \
    using aie::detail::integer_t;                                                     \
    using Result = aie::vector<integer_t<bits, gives_signed>, Acc::size()>;           \
    return is_signed ? Result(acc.template to_vector<integer_t<bits, true>>(shift))   \
                     : Result(acc.template to_vector<integer_t<bits, false>>(shift)); \
  }
AIE_HOST_SHIFT_ROUND_SATURATE(lsrs, 2, true)
AIE_HOST_SHIFT_ROUND_SATURATE(ulsrs, 2, false)
AIE_HOST_SHIFT_ROUND_SATURATE(ssrs, 4, true)
AIE_HOST_SHIFT_ROUND_SATURATE(ussrs, 4, false)
#undef AIE_HOST_SHIFT_ROUND_SATURATE

#define AIE_HOST_WIDENING(name, Tag)                     \
  template <aie::Vector V>                               \
  AIE_HOST_INLINE auto name(const V& v, int shift = 0) { \
    return aie::from_vector<Tag>(v, shift);              \
  }
AIE_HOST_WIDENING(ups, accfloat)
AIE_HOST_WIDENING(sups, acc32)
AIE_HOST_WIDENING(lups, acc64)
AIE_HOST_WIDENING(ups_to_v16accfloat, accfloat)
AIE_HOST_WIDENING(ups_to_v32accfloat, accfloat)
AIE_HOST_WIDENING(ups_to_v16acc32, acc32)
AIE_HOST_WIDENING(ups_to_v32acc32, acc32)
AIE_HOST_WIDENING(ups_to_v16acc64, acc64)
#undef AIE_HOST_WIDENING

template <unsigned N>
AIE_HOST_INLINE aie::vector<int32, N> bfloat16_to_int(const aie::vector<bfloat16, N>& v, int shift) {
  return aie::to_fixed_floor(v, shift);
}

// Sixteen sums of two products, the second from the upper halves of the operands.
template <aie::Vector V, aie::Accum Acc>
Acc mac_elem_16_2(const V& a, const V& b, const Acc& acc) {
  const Acc low = aie::mac(acc, a.template extract<16>(0), b.template extract<16>(0));
  return aie::mac(low, a.template extract<16>(1), b.template extract<16>(1));
}

template <aie::Vector V, aie::Accum Acc>
Acc msc_elem_16_2(const V& a, const V& b, const Acc& acc) {
  return mac_elem_16_2(aie::neg(a), b, acc);
}

template <aie::Vector V>
auto mul_elem_16_2(const V& a, const V& b) {
  return mac_elem_16_2(a, b, aie::accum<std::conditional_t<V::is_floating_point(), accfloat, acc64>, 16>());
}

// The emulated float32 products.
template <class V = v16float>
v16accfloat mul_elem_16(const V& a, const V& b) {
  return aie::mul(a, b);
}

template <class V = v16float>
v16accfloat negmul_elem_16(const V& a, const V& b) {
  return aie::negmul(a, b);
}

template <class V = v16float>
v16accfloat mac_elem_16(const V& a, const V& b, const v16accfloat& acc) {
  return aie::mac(acc, a, b);
}

template <class V = v16float>
v16accfloat msc_elem_16(const V& a, const V& b, const v16accfloat& acc) {
  return aie::msc(acc, a, b);
}

enum : unsigned {
  rnd_floor = 0,
  rnd_ceil = 1,
  rnd_sym_floor = 2,
  rnd_sym_ceil = 3,
  rnd_neg_inf = 8,
  rnd_pos_inf = 9,
  rnd_sym_zero = 10,
  rnd_sym_inf = 11,
  rnd_conv_even = 12,
  rnd_conv_odd = 13,
};

inline void set_rnd(unsigned mode) { aie::set_rounding(aie::rounding_mode(mode)); }
inline unsigned get_rnd() { return unsigned(aie::get_rounding()); }
inline void set_satmode(unsigned mode) { aie::set_saturation(aie::saturation_mode(mode)); }
inline unsigned get_satmode() { return unsigned(aie::get_saturation()); }
inline unsigned get_sat() { return get_satmode(); }
inline void set_sat() { aie::set_saturation(aie::saturation_mode::saturate); }
inline void set_symsat() { aie::set_saturation(aie::saturation_mode::symmetric); }
inline void clr_sat() { aie::set_saturation(aie::saturation_mode::none); }

inline uint64_t get_cycles() { return aie::tile::current().cycles(); }
inline int get_coreid() {
  const aie::tile_id id = aie::tile::current().global_id();
  return id.col << 16 | id.row;
}

// Marks for the chip's trace unit, which go on the core's timeline.
inline void event0() { aie::detail::mark("event0"); }
inline void event1() { aie::detail::mark("event1"); }
