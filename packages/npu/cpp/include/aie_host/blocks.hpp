// Block floating point, which AIE2p has: eight values share one exponent, and keep 8 signed bits each.
#pragma once

#include "intrinsics.hpp"
#include "mmul.hpp"

#if __AIE_ARCH__ == 21

namespace aie {

// As it lies in memory: each block's exponent, biased as a float's is, and then its mantissas.
template <class T, unsigned N>
class block_vector {
  static_assert(std::is_same_v<T, bfp16ebs8>, "of the block types, only bfp16ebs8 is simulated");
  static_assert(N == 32 || N == 64 || N == 128 || N == 256, "a block vector has 32 to 256 values");

 public:
  block_vector() = default;

  // It rounds as the core's mode says.
  static block_vector of(const accum<accfloat, N>& values) {
    detail::count_move(values.bits());
    block_vector made;
    for (unsigned first = 0; first < N; first += 8) {
      float floats[8];
      for (unsigned i = 0; i < 8; ++i) floats[i] = values.lane(first + i);
      const detail::SharedExponent shared = detail::to_block(floats, 1);
      Block& block = made.blocks_[first / 8];
      block.exponent = shared.exponent;
      for (unsigned i = 0; i < 8; ++i) block.mantissas[i] = shared.mantissas[i];
    }
    return made;
  }

  operator accum<accfloat, N>() const {
    detail::count_move(32 * N);
    accum<accfloat, N> values;
    for (unsigned i = 0; i < N; ++i) values.set_lane(i, scaled(mantissa(i), unit(i / 8)));
    return values;
  }

  static constexpr unsigned size() { return N; }
  static constexpr unsigned memory_bytes() { return N / 8 * sizeof(Block); }

  int mantissa(unsigned lane) const { return blocks_[lane / 8].mantissas[lane % 8]; }
  // The power of two that a mantissa of 1 stands for.
  int unit(unsigned block) const { return blocks_[block].exponent - detail::block_bias; }
  static float scaled(int whole, int power) {
    const float value = __builtin_ldexpf(float(whole), power);
    return __builtin_fabsf(value) < 0x1p-126f ? 0 : value;
  }

 private:
  struct Block {
    uint8_t exponent;
    int8_t mantissas[8];
  };
  Block blocks_[N / 8] = {};
};

template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none>
class block_vector_input_buffer_stream {
 public:
  using vector_type = block_vector<T, N>;

  block_vector_input_buffer_stream(const T* start) : next_(reinterpret_cast<const vector_type*>(start)) {}

  void seek(int vectors) { next_ += vectors; }
  vector_type pop() {
    detail::count_load(8 * vector_type::memory_bytes());
    return *next_++;
  }
  vector_type pop_seek(int vectors) {
    const vector_type popped = pop();
    seek(vectors);
    return popped;
  }
  block_vector_input_buffer_stream& operator>>(vector_type& into) { return into = pop(), *this; }

 private:
  const vector_type* next_;
};

template <class T, unsigned N, aie_dm_resource = aie_dm_resource::none>
class block_vector_output_buffer_stream {
 public:
  using vector_type = block_vector<T, N>;

  block_vector_output_buffer_stream(T* start) : next_(reinterpret_cast<vector_type*>(start)) {}

  void seek(int vectors) { next_ += vectors; }
  void push(const vector_type& value) {
    detail::count_store(8 * vector_type::memory_bytes());
    *next_++ = value;
  }
  block_vector_output_buffer_stream& operator<<(const vector_type& value) { return push(value), *this; }

 private:
  vector_type* next_;
};

namespace detail {

// AMD's own kernels call this part of its headers.
template <class T, unsigned N>
struct transpose {
  static vector<T, N> run(const vector<T, N>& v, unsigned rows, unsigned columns) {
    return aie::transpose(v, rows, columns);
  }
};

}  // namespace detail
}  // namespace aie

using v64bfp16ebs8 = aie::block_vector<bfp16ebs8, 64>;
using v128bfp16ebs8 = aie::block_vector<bfp16ebs8, 128>;

// Each block is a row of `a`, or a column of the right operand. The sum over one is an exact integer.
template <class Blocks = v64bfp16ebs8, class Sums = aie::accum<accfloat, 64>>
Sums mac_8x8_8x8T(const std::type_identity_t<Blocks>& a, const std::type_identity_t<Blocks>& b,
                  std::type_identity_t<Sums> sums) {
  aie::detail::count_products<int8, int8>(8 * 8 * 8);
  for (unsigned row = 0; row < 8; ++row) {
    for (unsigned column = 0; column < 8; ++column) {
      int whole = 0;
      for (unsigned k = 0; k < 8; ++k) whole += a.mantissa(8 * row + k) * b.mantissa(8 * column + k);
      const unsigned lane = 8 * row + column;
      sums.set_lane(lane, sums.lane(lane) + Blocks::scaled(whole, a.unit(row) + b.unit(column)));
    }
  }
  return sums;
}

template <class Blocks>
auto mul_8x8_8x8T(const Blocks& a, const Blocks& b) {
  return mac_8x8_8x8T<Blocks>(a, b, {});
}

template <class V>
aie::accum<accfloat, 64> mul_elem_64(const V& a, const V& b) {
  return aie::mul(a, b);
}

#endif
