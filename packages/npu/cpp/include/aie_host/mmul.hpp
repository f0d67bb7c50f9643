// aie::mmul: the product of two small row-major matrices.
#pragma once

#include "multiply.hpp"

namespace aie {
namespace detail {

#ifdef AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16
inline constexpr bool multiplies_in_blocks = is_aie2p;
#else
inline constexpr bool multiplies_in_blocks = false;
#endif

// Block floating point: eight values share the largest exponent and keep 8 signed bits.
struct SharedExponent {
  int exponent;  // as a float has it
  Simd<int32_t, 8> mantissas;
};
inline constexpr int block_bias = 127 + 6;

inline double two_to_the(int power) { return __builtin_bit_cast(double, uint64_t(1023 + power) << 52); }

inline SharedExponent to_block(const float* values, unsigned stride) {
  constexpr int guard_bits = 16;
  Simd<float, 8> block;
  int exponent = 0;
  for (unsigned i = 0; i < 8; ++i) {
    const int own = __builtin_bit_cast(uint32_t, values[i * stride]) >> 23 & 255;
    block[i] = own == 0 || own == 255 ? 0 : values[i * stride];
    exponent = own > exponent ? own : exponent;
  }
  for (unsigned i = 0; i < 8; ++i) block[i] = block[i] * two_to_the(guard_bits + block_bias - exponent);
  return {exponent, clamp_lanes(shift_round(convert<int32_t>(block), guard_bits), -128, 127)};
}

// Rounds eight values, `stride` apart, as a block would hold them.
inline void share_exponent(float* values, unsigned stride) {
  const SharedExponent block = to_block(values, stride);
  for (unsigned i = 0; i < 8 && block.exponent < 255; ++i) {
    values[i * stride] = block.mantissas[i] * two_to_the(block.exponent - block_bias);
  }
}

// Set where a factor is neither zero nor from 2^-63 to 2^63. The others need no flush, and their products are
// exact.
template <unsigned N>
AIE_HOST_INLINE auto extremes(const vector<bfloat16, N>& v) {
  constexpr int16_t least = (127 - 63) << 7, most = (127 + 63) << 7;
  using Halves = SimdOf<int16_t, 2 * host_lanes>;
  typename Halves::type found = {};
#pragma GCC unroll 8
  for (unsigned i = 0; i < N / (2 * host_lanes); ++i) {
    const auto size = reinterpret_cast<const typename Halves::unaligned*>(&v)[i] & INT16_MAX;
    found |= ((size < least) & (size != 0)) | (size > most);
  }
  return found;
}

template <unsigned N>
AIE_HOST_INLINE Lanes<float, N> widened(const vector<bfloat16, N>& v) {
  return lanewise<Lanes<float, N>>([](auto x) AIE_HOST_LAMBDA { return x; }, v);
}

// AMD's headers have these shapes for bfloat16.
constexpr bool is_bfloat16_shape(unsigned m, unsigned k, unsigned n) {
  if (k == 8) return (m == 4 || m == 8) && (n == 4 || n == 8);
  if (k == 16) return !is_aie2p && m == 4 && (n == 4 || n == 8);
  return m == 8 && k == 1 && n == 8;
}

}  // namespace detail

template <unsigned Rows, unsigned Inner, unsigned Columns, class TypeA, class TypeB = TypeA,
          class Tag = accauto>
class mmul {
  static_assert(!std::is_same_v<TypeA, bfloat16> || !std::is_same_v<TypeB, bfloat16> ||
                    detail::is_bfloat16_shape(Rows, Inner, Columns),
                "AMD's aie::mmul has no such shape for bfloat16; 4 x 8 x 4 and 4 x 8 x 8 suit both chips");

 public:
  static constexpr unsigned M = Rows, K = Inner, N = Columns;
  static constexpr unsigned size_A = M * K, size_B = K * N, size_C = M * N;

  using vector_A_type = vector<TypeA, size_A>;
  using vector_B_type = vector<TypeB, size_B>;
  using accum_type = accum<detail::tag_for<Tag, TypeA, TypeB>, size_C>;

  mmul() = default;
  AIE_HOST_INLINE mmul(const accum_type& sums) : sums_(sums) {}
  template <class T>
  AIE_HOST_INLINE mmul(const vector<T, size_C>& v, int shift = 0) : sums_(v, shift) {}

  static constexpr unsigned size() { return size_C; }

  AIE_HOST_INLINE accum_type to_accum() const { return sums_; }
  AIE_HOST_INLINE operator accum_type() const { return sums_; }

  // Out of line, like `mac`: kernels unroll these many times over, and the host would compile each copy.
  template <class T>
  __attribute__((noinline)) vector<T, size_C> to_vector(int shift = 0) const {
    return sums_.template to_vector<T>(shift);
  }

  AIE_HOST_INLINE mmul& mul(const vector_A_type& a, const vector_B_type& b) {
    sums_ = {};
    return mac(a, b);
  }

  __attribute__((noinline)) mmul& mac(const vector_A_type& a, const vector_B_type& b) {
    if constexpr (std::is_same_v<TypeA, bfloat16> && std::is_same_v<TypeB, bfloat16> && K > 1 &&
                  !detail::multiplies_in_blocks) {
      if (!detail::any_lane(detail::extremes(a) | detail::extremes(b))) [[likely]] {
        count();
        return add_products<true>(detail::widened(a), detail::widened(b));
      }
    }
    auto left = detail::factors<Lane>(a);
    auto right = detail::factors<Lane>(b);
    if constexpr (detail::multiplies_in_blocks && std::is_same_v<TypeA, bfloat16> && K == 8) {
      for (unsigned i = 0; i < M; ++i) detail::share_exponent(reinterpret_cast<float*>(&left) + i * K, 1);
      for (unsigned j = 0; j < N; ++j) detail::share_exponent(reinterpret_cast<float*>(&right) + j, N);
    }
    count();
    return add_products<false>(left, right);
  }

 private:
  using Lane = typename accum_type::value_type::lane;

  // Where AMD's headers emulate a shape, each factor is prepared once for two products, as in AMD's kernels.
  static AIE_HOST_INLINE void count() {
    if constexpr (!std::is_same_v<TypeA, bfloat16> || K != 8) {
      detail::count_products<TypeA, TypeB>(M * K * N);
    } else if constexpr (detail::multiplies_in_blocks) {
      detail::count_products<int8, int8>(M * K * N);
      detail::core.moves += 3;  // both factors become blocks, and the right one is transposed
    } else if constexpr (detail::is_aie2p) {
      // For each 32 sums, eight lane-wise products, of factors that 25 shuffles and broadcasts spread.
      detail::core.vector_ops += K * detail::units(M * N, 32);
      detail::core.moves += 13 * detail::units(M * N, 32);
    } else {
      detail::count_products<TypeA, TypeB>(M * K * N);
      detail::core.moves += N / 8;  // the right factor is cut in two
    }
  }

  template <bool AreExact>
  AIE_HOST_INLINE mmul& add_products(const detail::Lanes<Lane, size_A>& left,
                                     const detail::Lanes<Lane, size_B>& right) {
    using Row = typename detail::SimdOf<Lane, N>::unaligned;
    const Row* right_rows = reinterpret_cast<const Row*>(&right);
    Row* sum_rows = reinterpret_cast<Row*>(&sums_);
    for (unsigned i = 0; i < M; ++i) {
      detail::Simd<Lane, N> products = {};
#pragma GCC unroll 8
      for (unsigned k = 0; k < K; ++k) {
        const auto factor = detail::splat<decltype(products)>(left.lane(i * K + k));
        const decltype(products) row = right_rows[k];
        products = AreExact ? detail::add_product(products, factor, row) : products + factor * row;
      }
      sum_rows[i] = detail::flush(products + sum_rows[i]);
    }
    return *this;
  }

  accum_type sums_;
};

}  // namespace aie
