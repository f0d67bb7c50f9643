// aie::vector, aie::accum and aie::mask.
#pragma once

#include "lanes.hpp"

// What a pointer to block floating-point values points at. Only a stream reads them.
struct bfp16ebs8 {};

namespace aie {

template <class T, unsigned N>
class block_vector;
template <class T, unsigned N = native_vector_length_v<T>>
class vector;
template <class Tag, unsigned N = native_vector_length_v<Tag>>
class accum;

template <class V>
concept Vector = std::is_same_v<V, vector<typename V::value_type, V::size()>>;
template <class A>
concept Accum = std::is_same_v<A, accum<typename A::value_type, A::size()>>;

template <class T, unsigned N>
inline constexpr unsigned vector_ldst_align_v =
    detail::least(detail::type_bits_v<T> * N, detail::bus_bits) / 8;

namespace detail {

// The chip drops the low bits of a misaligned address, and so reads or writes the wrong place in silence.
template <class T, unsigned N>
AIE_HOST_INLINE void check_alignment(const void* address, const char* access, Site site) {
  constexpr unsigned alignment = vector_ldst_align_v<T, N>;
  if (const unsigned past = reinterpret_cast<uintptr_t>(address) % alignment) [[unlikely]] {
    fault(site,
          "a %u-bit vector %s needs an address that is a multiple of %u bytes, but this one is %u past that. "
          "Use aie::%s_unaligned_v, or declare the array alignas(aie::vector_decl_align)",
          type_bits_v<T> * N, access, alignment, past, access);
  }
}

// Unlike GCC's own memcpy, this is seen by the checks on memory.
template <size_t Size>
AIE_HOST_INLINE void copy_unaligned(void* to, const void* from) {
  struct [[gnu::may_alias]] Bytes {
    unsigned char each[Size];
  };
  *static_cast<Bytes*>(to) = *static_cast<const Bytes*>(from);
}

// Narrows the lanes of an accumulator to T under the core's modes.
template <class T, class V>
AIE_HOST_INLINE V narrow(V lanes, int shift = 0) {
  if constexpr (std::is_same_v<T, bfloat16>) {
    return round_to_bfloat16(lanes, core.rounding);
  } else if constexpr (std::is_same_v<T, float>) {
    return lanes;
  } else {
    return saturate<type_bits_v<T>, is_signed_v<T>>(shift_round(lanes, shift));
  }
}

}  // namespace detail

template <class T, unsigned N>
class vector : public detail::Pieces<vector, T, T, N> {
  using Site = detail::Site;

 public:
  // Undefined on the chip, and zero here.
  vector() = default;

  // Sets the first lanes.
  template <Elem... Rest>
    requires(sizeof...(Rest) < N)
  AIE_HOST_INLINE explicit(sizeof...(Rest) == 0) vector(T first, Rest... rest) {
    unsigned i = 0;
    this->set_lane(i++, first);
    (this->set_lane(i++, T(rest)), ...);
  }

  // The compiler's own types, such as v16int32, are vectors here; a cast between them keeps the bits.
  template <class U, unsigned M>
    requires(detail::type_bits_v<U> * M == detail::type_bits_v<T> * N)
  AIE_HOST_INLINE explicit vector(const vector<U, M>& other) : vector(other.template cast_to<T>()) {}

  static constexpr unsigned type_bits() { return detail::type_bits_v<T>; }
  static constexpr bool is_signed() { return detail::is_signed_v<T>; }
  static constexpr bool is_floating_point() { return detail::is_floating_point_v<T>; }
  static constexpr bool is_integral() { return !is_floating_point(); }
  static constexpr bool is_real() { return true; }
  static constexpr bool is_complex() { return false; }

  AIE_HOST_INLINE vector to_native() const { return *this; }

  AIE_HOST_INLINE T get(unsigned i, Site site = Site::here()) const {
    detail::require(i < N, "get: the index must be a lane of the vector", i, site);
    ++detail::core.moves;
    return this->lane(i);
  }
  AIE_HOST_INLINE void set(T value, unsigned i, Site site = Site::here()) {
    detail::require(i < N, "set: the index must be a lane of the vector", i, site);
    ++detail::core.moves;
    this->set_lane(i, value);
  }

  // A subscript can take no default argument, so the index brings the caller's line with it.
  struct Index {
    template <detail::Number I>
    AIE_HOST_INLINE Index(I i, Site site = Site::here()) : lane(unsigned(i)) {
      detail::require(lane < N, "a vector's subscript must be one of its lanes", long(i), site);
    }
    unsigned lane;
  };
  AIE_HOST_INLINE T operator[](Index i) const { return this->lane(i.lane); }
  AIE_HOST_INLINE T& operator[](Index i)
    requires(!detail::is_nibble_v<T>)
  {
    return reinterpret_cast<T*>(this)[i.lane];
  }
  AIE_HOST_INLINE decltype(auto) elem_ref(Index i) { return (*this)[i]; }
  AIE_HOST_INLINE T elem_const_ref(Index i) const { return (*this)[i]; }

  // Moves every lane up by one, and puts the value in lane 0.
  AIE_HOST_INLINE vector& push(T value) {
    detail::count_move(this->bits());
    return *this = detail::gather<vector>([&](unsigned i) { return i ? this->lane(i - 1) : value; });
  }

  template <class U>
  AIE_HOST_INLINE auto cast_to() const {
    return detail::copy_bits<vector<U, vector::bits() / detail::type_bits_v<U>>>(*this);
  }

  template <class U = detail::integer_t<2 * detail::type_bits_v<T>, detail::is_signed_v<T>>>
  AIE_HOST_INLINE vector<U, N> unpack() const {
    detail::count_move(2 * this->bits());
    return detail::lanewise<vector<U, N>>([](auto x) AIE_HOST_LAMBDA { return x; }, *this);
  }

  template <class U = detail::integer_t<detail::type_bits_v<T> / 2, detail::is_signed_v<T>>>
  AIE_HOST_INLINE vector<U, N> pack() const {
    using Wide = std::conditional_t<std::is_same_v<T, uint32>, int64_t, int32_t>;
    detail::count_move(this->bits());
    return detail::lanewise<vector<U, N>>(
        [](auto x) AIE_HOST_LAMBDA { return detail::narrow<U>(detail::convert<Wide>(x)); }, *this);
  }

  template <aie_dm_resource = aie_dm_resource::none>
  AIE_HOST_INLINE void load(const T* from, Site site = Site::here()) {
    detail::check_alignment<T, N>(from, "load", site);
    detail::count_load(this->bits());
    *this = *reinterpret_cast<const vector*>(from);
  }

  template <aie_dm_resource = aie_dm_resource::none>
  AIE_HOST_INLINE void store(T* to, Site site = Site::here()) const {
    detail::check_alignment<T, N>(to, "store", site);
    detail::count_store(this->bits());
    // Part by part, so that the value need not pass through the stack.
    auto& memory = *reinterpret_cast<vector*>(to);
#pragma GCC unroll 16
    for (unsigned p = 0; p < this->part_count; ++p) memory.parts[p] = this->parts[p];
  }

  // The chip does these with the aligned accesses on either side, and a shift.
  template <aie_dm_resource = aie_dm_resource::none>
  AIE_HOST_INLINE void load_unaligned(const T* from, unsigned /*aligned_elems*/ = 1) {
    detail::count_load(this->bits() + detail::bus_bits);
    detail::count_move(this->bits());
    detail::copy_unaligned<sizeof *this>(this, from);
  }

  template <aie_dm_resource = aie_dm_resource::none>
  AIE_HOST_INLINE void store_unaligned(T* to, unsigned /*aligned_elems*/ = 1) const {
    detail::count_load(this->bits() + detail::bus_bits);
    detail::count_store(this->bits() + detail::bus_bits);
    detail::copy_unaligned<sizeof *this>(to, this);
  }
};

template <class Tag, unsigned N>
class accum : public detail::Pieces<accum, Tag, typename Tag::lane, N> {
  using Lane = typename Tag::lane;

  template <class T>
  static constexpr bool holds = detail::is_floating_point_v<T> == std::is_same_v<Lane, float>;

  // float32 goes in and out of any 32-bit accumulator as its bits.
  template <class T>
  static constexpr bool holds_bits_of = std::is_same_v<T, float> && std::is_same_v<Lane, int32_t>;

 public:
  // Undefined on the chip, and zero here.
  accum() = default;

  template <class Other>
    requires std::is_same_v<typename Other::lane, Lane>
  AIE_HOST_INLINE accum(const accum<Other, N>& other) : accum(other.template cast_to<Tag>()) {}

  template <class T>
    requires holds<T>
  AIE_HOST_INLINE explicit accum(const vector<T, N>& v, int shift = 0) {
    from_vector(v, shift);
  }

  // A cast from one of the compiler's own types keeps the bits.
  template <class T, unsigned M>
    requires(!(holds<T> && M == N) && detail::type_bits_v<T> * M == 8 * sizeof(Lane) * N)
  AIE_HOST_INLINE explicit accum(const vector<T, M>& v) : accum(detail::copy_bits<accum>(v)) {}

  static constexpr unsigned accum_bits() { return 8 * sizeof(Lane); }
  static constexpr bool is_floating_point() { return std::is_same_v<Lane, float>; }

  AIE_HOST_INLINE accum to_native() const { return *this; }

  // AMD's headers lack this for AIE2.
  template <class T>
    requires detail::is_aie2p
  AIE_HOST_INLINE accum& operator=(const vector<T, N>& v) {
    from_vector(v);
    return *this;
  }

  template <class T>
  AIE_HOST_INLINE void from_vector(const vector<T, N>& v, int shift = 0) {
    static_assert(holds<T> || holds_bits_of<T>,
                  "from_vector() cannot mix integers and floats; use aie::to_float or aie::to_fixed");
    if constexpr (std::is_same_v<T, float>) {
      *this = detail::lanewise<accum>([](auto x) AIE_HOST_LAMBDA { return detail::reinterpret<Lane>(x); }, v);
    } else {
      detail::count_move(this->bits());
      *this = detail::lanewise<accum>(
          [&](auto x) AIE_HOST_LAMBDA {
            if constexpr (is_floating_point()) {
              return x;
            } else {
              return detail::shift_round(detail::convert<Lane>(x), -shift);
            }
          },
          v);
    }
  }

  template <class T>
    requires std::is_same_v<T, bfp16ebs8>
  block_vector<T, N> to_vector() const {
    return block_vector<T, N>::of(*this);
  }

  template <class T = std::conditional_t<std::is_same_v<Lane, float>, float, int32>>
    requires(!std::is_same_v<T, bfp16ebs8>)
  AIE_HOST_INLINE vector<T, N> to_vector(int shift = 0) const {
    static_assert(holds<T> || holds_bits_of<T>,
                  "to_vector() cannot mix integers and floats; use aie::to_float or aie::to_fixed");
    if constexpr (std::is_same_v<T, float>) {
      return detail::lanewise<vector<T, N>>(
          [](auto x) AIE_HOST_LAMBDA { return detail::reinterpret<float>(x); }, *this);
    } else {
      detail::count_move(this->bits());
      return detail::lanewise<vector<T, N>>(
          [&](auto x) AIE_HOST_LAMBDA { return detail::narrow<T>(x, shift); }, *this);
    }
  }

  template <class T>
    requires holds<T>
  AIE_HOST_INLINE operator vector<T, N>() const {
    return to_vector<T>();
  }

  template <class T, unsigned M>
    requires(!(holds<T> && M == N) && detail::type_bits_v<T> * M == 8 * sizeof(Lane) * N)
  AIE_HOST_INLINE explicit operator vector<T, M>() const {
    return detail::copy_bits<vector<T, M>>(*this);
  }

  template <class Other>
  AIE_HOST_INLINE auto cast_to() const {
    return detail::copy_bits<accum<Other, N * sizeof(Lane) / sizeof(typename Other::lane)>>(*this);
  }
};

// One bit for each lane. It is kept as the host's comparisons give it: a lane of ones or of zeros.
template <unsigned N>
class mask : public detail::Lanes<int32_t, N> {
  using Site = detail::Site;

 public:
  mask() = default;
  AIE_HOST_INLINE mask(bool all) {
    for (unsigned p = 0; p < this->part_count; ++p) this->set_part(p, typename mask::Part{} - all);
  }

  // The first word has lanes 0 to 31, lowest bit first.
  template <class... Words>
  static mask from_uint32(Words... words) {
    const uint32_t given[detail::units(N, 32)] = {uint32_t(words)...};
    return detail::gather<mask>([&](unsigned i) { return -int32_t(given[i / 32] >> i % 32 & 1); });
  }
  template <class... Words>
  static mask from_uint64(Words... words) {
    const uint64_t given[detail::units(N, 64)] = {uint64_t(words)...};
    return detail::gather<mask>([&](unsigned i) { return -int32_t(given[i / 64] >> i % 64 & 1); });
  }

  uint32_t to_uint32(unsigned word = 0) const { return uint32_t(to_uint64(word / 2) >> word % 2 * 32); }
  uint64_t to_uint64(unsigned word = 0) const {
    uint64_t packed = 0;
    for (unsigned i = 64 * word; i < detail::least(N, 64 * word + 64); ++i)
      packed |= uint64_t(test(i)) << i % 64;
    return packed;
  }

  AIE_HOST_INLINE bool test(unsigned i, Site site = Site::here()) const {
    return this->lane(checked(i, site));
  }
  AIE_HOST_INLINE void set(unsigned i, Site site = Site::here()) { this->set_lane(checked(i, site), -1); }
  AIE_HOST_INLINE void clear(unsigned i, Site site = Site::here()) { this->set_lane(checked(i, site), 0); }

  unsigned count() const {
    unsigned total = 0;
    for (unsigned i = 0; i < N; ++i) total -= this->lane(i);
    return total;
  }
  bool empty() const { return count() == 0; }
  bool full() const { return count() == N; }
  unsigned clz() const {
    unsigned zeros = 0;
    while (zeros < N && !this->lane(N - 1 - zeros)) ++zeros;
    return zeros;
  }

  template <unsigned M>
  mask<M> get_submask(unsigned index, Site site = Site::here()) const {
    return detail::copy_bits<mask<M>>(*this, checked(index * M, site) * sizeof(int32_t));
  }

  AIE_HOST_INLINE mask operator~() const {
    return detail::lanewise<mask>([](auto x) AIE_HOST_LAMBDA { return ~x; }, *this);
  }
  AIE_HOST_INLINE mask operator&(const mask& other) const {
    return detail::lanewise<mask>([](auto x, auto y) AIE_HOST_LAMBDA { return x & y; }, *this, other);
  }
  AIE_HOST_INLINE mask operator|(const mask& other) const { return ~(~*this & ~other); }
  AIE_HOST_INLINE mask operator^(const mask& other) const { return (*this | other) & ~(*this & other); }
  mask operator<<(unsigned n) const {
    return detail::gather<mask>([&](unsigned i) { return i >= n ? this->lane(i - n) : 0; });
  }
  mask operator>>(unsigned n) const {
    return detail::gather<mask>([&](unsigned i) { return n < N - i ? this->lane(i + n) : 0; });
  }
  mask& operator&=(const mask& other) { return *this = *this & other; }
  mask& operator|=(const mask& other) { return *this = *this | other; }
  mask& operator<<=(unsigned n) { return *this = *this << n; }
  mask& operator>>=(unsigned n) { return *this = *this >> n; }
  bool operator==(const mask& other) const { return (*this ^ other).empty(); }

 private:
  AIE_HOST_INLINE static unsigned checked(unsigned i, Site site) {
    detail::require(i < N, "a mask's index must be one of its lanes", i, site);
    return i;
  }
};

template <Elem T, unsigned N = native_vector_length_v<T>>
AIE_HOST_INLINE vector<T, N> zeros() {
  return {};
}

template <AccumElemBaseType Tag, unsigned N = native_vector_length_v<Tag>>
AIE_HOST_INLINE accum<Tag, N> zeros() {
  return {};
}

template <Elem T, unsigned N = native_vector_length_v<T>>
AIE_HOST_INLINE vector<T, N> broadcast(T value) {
  using Part = typename vector<T, N>::Part;
  return detail::lanewise<vector<T, N>>([&]() AIE_HOST_LAMBDA { return detail::splat<Part>(value); });
}

namespace detail {

// Two vectors of one type, or a vector and a scalar in either order.
template <class A, class B>
concept Operands = (Vector<A> && (std::is_same_v<A, B> || Elem<B>)) || (Elem<A> && Vector<B>);
template <class A, class B>
using vector_among = std::conditional_t<Vector<A>, A, B>;

template <Vector V, class Operand>
AIE_HOST_INLINE V spread(const Operand& operand) {
  if constexpr (Vector<Operand>) {
    return operand;
  } else {
    return broadcast<typename V::value_type, V::size()>(operand);
  }
}

// One vector instruction on two operands. Its result is a vector like them, unless `Result` says otherwise.
template <class Result = void, class Operation, class A, class B>
AIE_HOST_INLINE auto binary(Operation operation, const A& a, const B& b) {
  using V = vector_among<A, B>;
  count_op(V::bits());
  return lanewise<std::conditional_t<std::is_void_v<Result>, V, Result>>(operation, unwidened(spread<V>(a)),
                                                                         unwidened(spread<V>(b)));
}

}  // namespace detail

template <class To, class From>
  requires Vector<From> || Accum<From>
AIE_HOST_INLINE auto vector_cast(const From& from) {
  if constexpr (AccumElemBaseType<To>) {
    return detail::copy_bits<accum<To, From::bytes() / sizeof(typename To::lane)>>(from);
  } else {
    return detail::copy_bits<vector<To, From::bits() / detail::type_bits_v<To>>>(from);
  }
}

template <Vector V>
AIE_HOST_INLINE auto unpack(const V& v) {
  return v.unpack();
}

template <Vector V>
AIE_HOST_INLINE auto pack(const V& v) {
  return v.pack();
}

template <class T, class Source>
AIE_HOST_INLINE auto to_vector(const Source& source, int shift = 0) {
  return source.template to_vector<T>(shift);
}

template <AccumElemBaseType Tag, Vector V>
AIE_HOST_INLINE accum<Tag, V::size()> from_vector(const V& v, int shift = 0) {
  return accum<Tag, V::size()>(v, shift);
}

}  // namespace aie
