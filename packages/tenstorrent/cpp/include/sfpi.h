// SFPI, the language of the SFPU's vectors. A kernel runs every branch of a `v_if`, and an assignment changes
// only the lanes that are enabled.
#pragma once

#include "anytile/tensix/kernel.hpp"

#define sfpi_inline inline

namespace sfpi {
namespace impl_ {

using tensix::LaneFormat;
using tensix::LaneOp;
using tensix::Lanes;
using tensix::LaneTest;

inline constexpr uint32_t sign_bit = 0x80000000, exponent_bits = 0x7f800000, fraction_bits = 0x7fffff;
inline uint32_t enabled = ~0u, first_vector = 0;

inline Lanes all(uint32_t word) { return tensix::fill_lanes(word); }
inline Lanes apply(LaneOp operation, const Lanes& a, const Lanes& b = {}, const Lanes& c = {}) {
  return tensix::apply(operation, a, b, c);
}
inline Lanes blend(const Lanes& a, const Lanes& b, uint32_t from_b) {
  return tensix::apply(LaneOp::blend, a, b, all(from_b));
}

struct vVal {
  Lanes lanes = all(~0u);
  bool is_assigned = false;  // since it was made

  vVal() = default;
  vVal(const vVal&) = default;
  explicit vVal(const Lanes& given) : lanes(given) {}
  vVal& operator=(const vVal& other) {
    tensix::assign_lanes(lanes, other.lanes, enabled);
    is_assigned = true;
    return *this;
  }
};

}  // namespace impl_

enum class DataLayout { Default, F32, I32, U32, SM32 };
enum class ExponentMode { Unbiased, Biased };
enum class MantissaMode { FractionOnly, WithUnitBit, ImplicitOne = WithUnitBit };
enum class ShiftMode { Logical, Arithmetic };
enum class RoundMode { NearestAway, Nearest = NearestAway };

struct sFloat16b {
  uint32_t bits;

  explicit sFloat16b(float value) : bits(__builtin_bit_cast(uint32_t, value) >> 16) {}
  explicit sFloat16b(uint32_t given) : bits(given) {}
  explicit sFloat16b(int given) : bits(given) {}
};

struct vFloat : impl_::vVal {
  using vVal::vVal;
  vFloat(float value) : vVal(impl_::all(__builtin_bit_cast(uint32_t, value))) {}
  vFloat(sFloat16b value) : vVal(impl_::all(value.bits << 16)) {}
};

struct vInt : impl_::vVal {
  using vVal::vVal;
  vInt(int value) : vVal(impl_::all(value)) {}
  vInt(unsigned value) : vVal(impl_::all(value)) {}
  explicit vInt(const vVal& bits) : vVal(bits) {}
};

struct vUInt : impl_::vVal {
  using vVal::vVal;
  vUInt(int value) : vVal(impl_::all(value)) {}
  vUInt(unsigned value) : vVal(impl_::all(value)) {}
  explicit vUInt(const vVal& bits) : vVal(bits) {}
};

// An integer as a sign and a magnitude.
struct vSMag : impl_::vVal {
  using vVal::vVal;
};

// An integer that is not negative, so serves as either kind.
struct vMag : vUInt {
  using vUInt::vUInt;
  operator vInt() const { return vInt(lanes); }
};

struct vUInt16 : vMag {
  using vMag::vMag;
};
struct vSMag16 : vSMag {
  using vSMag::vSMag;
};
struct vFloat16b : vFloat {
  using vFloat::vFloat;
};

template <typename To>
To as(const impl_::vVal& bits) {
  return To(bits.lanes);
}
template <typename To>
To reinterpret(const impl_::vVal& bits) {
  return To(bits.lanes);
}

// ---- Floats. There is one instruction, a multiply-add.

inline vFloat multiply_add(const vFloat& a, const vFloat& b, const vFloat& c) {
  return vFloat(impl_::apply(impl_::LaneOp::multiply_add, a.lanes, b.lanes, c.lanes));
}
inline vFloat operator-(const vFloat& a) {
  return vFloat(impl_::apply(impl_::LaneOp::bitwise_xor, a.lanes, impl_::all(impl_::sign_bit)));
}
inline vFloat operator+(const vFloat& a) { return a; }

// Tenstorrent's compiler fuses a product with the sum that takes it.
struct Product : vFloat {
  vFloat left, right;

  Product(const vFloat& a, const vFloat& b) : vFloat(multiply_add(a, b, 0.f)), left(a), right(b) {}
  using vFloat::operator=;
  Product& operator=(const Product& other) { return vFloat::operator=(other), *this; }

  // A variable that was declared `auto` has this type, and may have been changed since.
  vFloat plus(const vFloat& c) const {
    return is_assigned ? multiply_add(*this, 1.f, c) : multiply_add(left, right, c);
  }
  vFloat taken_from(const vFloat& c) const {
    return is_assigned ? multiply_add(*this, -1.f, c) : multiply_add(-left, right, c);
  }
};

inline Product operator*(const vFloat& a, const vFloat& b) { return {a, b}; }
inline vFloat operator+(const vFloat& a, const vFloat& b) { return multiply_add(a, 1.f, b); }
inline vFloat operator+(Product&& a, const vFloat& b) { return a.plus(b); }
inline vFloat operator+(const vFloat& a, Product&& b) { return b.plus(a); }
inline vFloat operator+(Product&& a, Product&& b) { return a.plus(b); }
inline vFloat operator-(const vFloat& a, const vFloat& b) { return a + -b; }
inline vFloat operator-(Product&& a, const vFloat& b) { return a.plus(-b); }
inline vFloat operator-(const vFloat& a, Product&& b) { return b.taken_from(a); }
inline vFloat operator-(Product&& a, Product&& b) { return a.plus(-b); }
inline vFloat& operator+=(vFloat& a, const vFloat& b) { return a = a + b; }
inline vFloat& operator-=(vFloat& a, const vFloat& b) { return a = a - b; }
inline vFloat& operator+=(vFloat& a, Product&& b) { return a = b.plus(a); }
inline vFloat& operator-=(vFloat& a, Product&& b) { return a = b.taken_from(a); }
inline vFloat& operator*=(vFloat& a, const vFloat& b) { return a = a * b; }

// ---- Integers

#define ANYTILE_OPERATOR(Type, symbol, operation)                          \
  inline Type operator symbol(const Type& a, const Type& b) {              \
    return Type(impl_::apply(impl_::LaneOp::operation, a.lanes, b.lanes)); \
  }                                                                        \
  inline Type& operator symbol## = (Type & a, const Type& b) { return a = a symbol b; }

#define ANYTILE_INTEGERS(Type)                                                                            \
  ANYTILE_OPERATOR(Type, +, add)                                                                          \
  ANYTILE_OPERATOR(Type, -, subtract)                                                                     \
  ANYTILE_OPERATOR(Type, &, bitwise_and)                                                                  \
  ANYTILE_OPERATOR(Type, |, bitwise_or)                                                                   \
  ANYTILE_OPERATOR(Type, ^, bitwise_xor)                                                                  \
  inline Type operator~(const Type& a) { return a ^ Type(-1); }                                           \
  inline Type operator-(const Type& a) { return Type(0) - a; }                                            \
  inline Type& operator++(Type& a) { return a += Type(1); }                                               \
  inline Type& operator--(Type& a) { return a -= Type(1); }                                               \
  inline Type shft(const Type& a, const vInt& left, ShiftMode mode = ShiftMode::Logical) {                \
    return Type(                                                                                          \
        impl_::apply(mode == ShiftMode::Logical ? impl_::LaneOp::shift : impl_::LaneOp::arithmetic_shift, \
                     a.lanes, left.lanes));                                                               \
  }                                                                                                       \
  inline Type operator<<(const Type& a, const vUInt& places) { return shft(a, vInt(places)); }            \
  inline Type& operator<<=(Type& a, const vUInt& places) { return a = a << places; }

ANYTILE_INTEGERS(vInt)
ANYTILE_INTEGERS(vUInt)

inline vUInt operator>>(const vUInt& a, const vUInt& places) { return shft(a, -vInt(places)); }
inline vUInt& operator>>=(vUInt& a, const vUInt& places) { return a = a >> places; }
#ifdef ARCH_BLACKHOLE
inline vInt operator>>(const vInt& a, const vUInt& places) {
  return shft(a, -vInt(places), ShiftMode::Arithmetic);
}
inline vInt& operator>>=(vInt& a, const vUInt& places) { return a = a >> places; }
#endif

// ---- Conditions. A comparison looks at the sign bit of a difference, or at whether that is all zeros.

struct vBool {
  uint32_t mask;

  explicit vBool(uint32_t lanes) : mask(lanes) {}
  vBool(impl_::LaneTest test, const impl_::vVal& value) : mask(tensix::test_lanes(test, value.lanes)) {}
  vBool(const vInt& value) : vBool(!vBool(impl_::LaneTest::zero, value)) {}
  vBool(const vUInt& value) : vBool(vInt(value)) {}

  vBool operator!() const { return vBool(~mask); }
  vBool operator&&(vBool other) const { return vBool(mask & other.mask); }
  vBool operator||(vBool other) const { return vBool(mask | other.mask); }
};

namespace impl_ {

inline vVal difference(const vFloat& a, const vFloat& b) {
  return vBool(LaneTest::zero, b).mask == ~0u ? a : a - b;  // a zero is not subtracted, so -0 is below it
}
inline vVal difference(const vInt& a, const vInt& b) { return a - b; }
inline vVal difference(const vUInt& a, const vUInt& b) { return a - b; }

// One `v_if` and its branches, or a `v_block`.
class Branches {
 public:
  ~Branches() { enabled = outer_; }

  void take(vBool condition) { enabled &= condition.mask, taken_ |= enabled; }
  void otherwise() { enabled = outer_ & ~taken_; }

 private:
  uint32_t outer_ = enabled, taken_ = 0;
};

}  // namespace impl_

#define ANYTILE_COMPARISONS(Type)                                                   \
  inline vBool operator==(const Type& a, const Type& b) {                           \
    return {impl_::LaneTest::zero, impl_::difference(a, b)};                        \
  }                                                                                 \
  inline vBool operator<(const Type& a, const Type& b) {                            \
    return {impl_::LaneTest::negative, impl_::difference(a, b)};                    \
  }                                                                                 \
  inline vBool operator!=(const Type& a, const Type& b) { return !(a == b); }       \
  inline vBool operator>=(const Type& a, const Type& b) { return !(a < b); }        \
  inline vBool operator<=(const Type& a, const Type& b) { return a < b || a == b; } \
  inline vBool operator>(const Type& a, const Type& b) { return !(a <= b); }

ANYTILE_COMPARISONS(vFloat)
ANYTILE_COMPARISONS(vInt)
ANYTILE_COMPARISONS(vUInt)

#undef ANYTILE_OPERATOR
#undef ANYTILE_INTEGERS
#undef ANYTILE_COMPARISONS

// clang-format off
#define v_block { ::sfpi::impl_::Branches anytile_branches; {
#define v_and(...) anytile_branches.take(__VA_ARGS__)
#define v_endblock } }
#define v_if(...) v_block v_and(__VA_ARGS__);
#define v_else } anytile_branches.otherwise(); {
#define v_elseif(...) v_else v_and(__VA_ARGS__);
#define v_endif v_endblock
// clang-format on

// ---- The library

inline vFloat abs(const vFloat& a) { return vFloat(impl_::apply(impl_::LaneOp::float_abs, a.lanes)); }
inline vMag abs(const vInt& a) { return vMag(impl_::apply(impl_::LaneOp::int_abs, a.lanes)); }
inline vMag lz(const impl_::vVal& a) { return vMag(impl_::apply(impl_::LaneOp::leading_zeros, a.lanes)); }
inline vFloat min(const vFloat& a, const vFloat& b) {
  return vFloat(impl_::apply(impl_::LaneOp::min, a.lanes, b.lanes));
}
inline vFloat max(const vFloat& a, const vFloat& b) {
  return vFloat(impl_::apply(impl_::LaneOp::max, a.lanes, b.lanes));
}
inline vFloat clamp(const vFloat& a, const vFloat& low, const vFloat& high) { return min(max(a, low), high); }
inline void vec_min_max(vFloat& low, vFloat& high) {
  const vFloat smaller = min(low, high);
  high = max(low, high);
  low = smaller;
}

inline vInt exexp(const vFloat& a, ExponentMode mode = ExponentMode::Unbiased) {
  return vInt(as<vUInt>(a) << 1 >> 24) - vInt(mode == ExponentMode::Unbiased ? 127 : 0);
}
inline vMag exman(const vFloat& a, MantissaMode mode = MantissaMode::FractionOnly) {
  return vMag(impl_::blend(impl_::all(mode == MantissaMode::FractionOnly ? 0 : 0x800000), a.lanes,
                           impl_::fraction_bits));
}
inline vFloat copyexp(const vFloat& a, const vFloat& from) {
  return vFloat(impl_::blend(a.lanes, from.lanes, impl_::exponent_bits));
}
inline vFloat setexp(const vFloat& a, const vInt& biased) { return copyexp(a, as<vFloat>(biased << 23)); }
inline vFloat addexp(const vFloat& a, int more) {
  return vFloat(impl_::apply(impl_::LaneOp::add_exponent, a.lanes, impl_::all(more)));
}
inline vFloat setman(const vFloat& a, const impl_::vVal& from) {
  return vFloat(impl_::blend(a.lanes, from.lanes, impl_::fraction_bits));
}
inline vFloat copyman(const vFloat& a, const vFloat& from) { return setman(a, from); }
inline vFloat copysgn(const vFloat& a, const impl_::vVal& from) {
  return vFloat(impl_::blend(a.lanes, from.lanes, impl_::sign_bit));
}
inline vFloat setsgn(const vFloat& a, int negative) { return copysgn(a, vInt(-(negative & 1))); }
inline vFloat symmetric_clamp(const vFloat& a, float bound) { return copysgn(min(abs(a), bound), a); }

inline vBool is_finite(const vFloat& a) { return exexp(a, ExponentMode::Biased) != 255; }
inline vBool is_inf(const vFloat& a) { return !is_finite(a) && vInt(exman(a)) == 0; }
inline vBool is_nan(const vFloat& a) { return !is_finite(a) && vInt(exman(a)) != 0; }

// From the constant term up.
inline vFloat polynomial(const vFloat& x, const vFloat& constant, const auto&... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant;
  } else {
    return polynomial(x, higher...) * x + constant;
  }
}

// The default on the chip rounds at random, which is not simulated, so the mode has to be given.
template <typename To, typename From>
To convert(const From& from, RoundMode) {
  using impl_::LaneOp;
  constexpr bool is_real = __is_base_of(vFloat, From);
  if constexpr (is_real && __is_same(To, vFloat16b)) {
    return To(impl_::apply(LaneOp::to_bf16, from.lanes));
  } else if constexpr (is_real && __is_same(To, vUInt16)) {
    return To(impl_::apply(LaneOp::to_integer, from.lanes, impl_::all(0xffff)));
  } else if constexpr (is_real && __is_same(To, vSMag16)) {
    return To(impl_::apply(LaneOp::to_integer, from.lanes, impl_::all(0x7fff), impl_::all(impl_::sign_bit)));
  } else {
    static_assert(!is_real && __is_same(To, vFloat), "the simulator's SFPI lacks this conversion");
    return To(impl_::apply(LaneOp::to_float, __is_same(From, vInt)
                                                 ? impl_::apply(LaneOp::swap_sign_form, from.lanes)
                                                 : from.lanes));
  }
}

// ---- Registers

namespace impl_ {

template <DataLayout layout = DataLayout::Default>
struct DstVector {
#ifdef ARCH_WORMHOLE
  static constexpr bool has_sign_magnitude = layout == DataLayout::SM32 || layout == DataLayout::Default;
#else
  static constexpr bool has_sign_magnitude = layout == DataLayout::SM32;
#endif
  static constexpr LaneFormat of_ints = has_sign_magnitude ? LaneFormat::sign_magnitude : LaneFormat::words;

  uint32_t vector;

  template <DataLayout other>
  DstVector<other> mode() const {
    return {vector};
  }

  operator vFloat() const { return vFloat(tensix::load_lanes(vector, LaneFormat::real)); }
  operator vInt() const { return vInt(tensix::load_lanes(vector, of_ints)); }
  operator vUInt() const { return vUInt(tensix::load_lanes(vector, LaneFormat::words)); }

  void operator=(const vFloat& value) const {
    tensix::store_lanes(vector, LaneFormat::real, value.lanes, enabled);
  }
  void operator=(const vInt& value) const { tensix::store_lanes(vector, of_ints, value.lanes, enabled); }
  void operator=(const vUInt& value) const {
    tensix::store_lanes(vector, LaneFormat::words, value.lanes, enabled);
  }
  void operator=(float value) const { *this = vFloat(value); }
  void operator=(const DstVector& other) const { *this = other.operator vFloat(); }
};

struct Dst {
  DstVector<> operator[](int vector) const { return {first_vector + vector}; }
  void operator+=(int vectors) const { first_vector += vectors; }
  void operator++() const { *this += 1; }
  void operator++(int) const { *this += 1; }
};

inline uint32_t programmed[3];

// Metalium's own routines keep their constants in these too.
template <typename Vector, typename Scalar>
struct Programmable {
  uint32_t index;

  operator Vector() const { return Vector(all(programmed[index])); }
  void operator=(Scalar value) const {
    tensix::overwrite_sfpu_constants();
    programmed[index] = __builtin_bit_cast(uint32_t, value);
  }
};

struct TileId {
  operator vInt() const { return vInt(tensix::fill_lanes(0, 2)); }
};

}  // namespace impl_

// So that an operator finds its overloads here when its operands are all registers.
namespace impl_ {
using sfpi::operator+, sfpi::operator-, sfpi::operator*;
}

inline constexpr impl_::Dst dst_reg;
inline constexpr impl_::TileId vConstTileId;
inline constexpr impl_::Programmable<vFloat, float> vConstFloatPrgm0{0}, vConstFloatPrgm1{1},
    vConstFloatPrgm2{2};
inline constexpr impl_::Programmable<vInt, int> vConstIntPrgm0{0}, vConstIntPrgm1{1}, vConstIntPrgm2{2};
inline constexpr float vConst0 = 0, vConst1 = 1, vConstNeg1 = -1;

}  // namespace sfpi
