// C += A B on one tile, under mlir-aie's names and with its flags: DIM_M, DIM_K and DIM_N for the sizes,
// B_COL_MAJ and C_COL_MAJ for transposed operands, and <in>_<out>_ONLY to build one pair of types.
//
// The scalar kernels take plain matrices. The vector kernels take them cut into blocks, as aie::mmul does:
// r x s for A, s x t for B and r x t for C.
#include "common.h"

#ifndef DIM_M
#define DIM_M 64
#endif
#ifndef DIM_K
#define DIM_K 64
#endif
#ifndef DIM_N
#define DIM_N 64
#endif

namespace {

#ifdef B_COL_MAJ
constexpr bool b_transposed = true;
#else
constexpr bool b_transposed = false;
#endif
#ifdef C_COL_MAJ
constexpr bool c_transposed = true;
#else
constexpr bool c_transposed = false;
#endif

struct Block {
  unsigned r, s, t;
};

#if __AIE_ARCH__ == 20
[[maybe_unused]] constexpr Block i8_block{4, 8, 8}, i16_block{4, 4, 4}, bf16_block{4, 8, 4};
#elif defined(AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16)
[[maybe_unused]] constexpr Block i8_block{8, 8, 8}, i16_block{4, 4, 8}, bf16_block{8, 8, 8};
#else
[[maybe_unused]] constexpr Block i8_block{8, 8, 8}, i16_block{4, 4, 8}, bf16_block{4, 8, 8};
#endif

template <bool Transposed>
constexpr unsigned position(unsigned row, unsigned column, unsigned rows, unsigned columns) {
  return Transposed ? column * rows + row : row * columns + column;
}

template <bool Transposed, class V>
V oriented(V block, unsigned rows, unsigned columns) {
  if constexpr (Transposed && V::bits() <= 1024) {
    return aie::transpose(block, rows, columns);
  } else if constexpr (Transposed) {
    // aie::transpose takes no more. Each perfect shuffle moves one bit of the row's number to the column's.
    constexpr unsigned half = V::size() / 2;
    PIPELINED for (; rows > 1; rows /= 2) {
      const auto [low, high] =
          aie::interleave_zip(block.template extract<half>(0), block.template extract<half>(1), 1);
      block = aie::concat(low, high);
    }
  }
  return block;
}

template <class Sum, class In, class Out>
void multiply_scalars(const In* a, const In* b, Out* c) {
  const kernels::RoundToNearest rounding;
  for (unsigned i = 0; i < DIM_M; ++i) {
    for (unsigned j = 0; j < DIM_N; ++j) {
      Out& result = c[position<c_transposed>(i, j, DIM_M, DIM_N)];
      Sum sum = static_cast<Sum>(result);
      for (unsigned k = 0; k < DIM_K; ++k) {
        sum += static_cast<Sum>(a[i * DIM_K + k]) *
               static_cast<Sum>(b[position<b_transposed>(k, j, DIM_K, DIM_N)]);
      }
      result = static_cast<Out>(sum);
    }
  }
}

template <Block Shape, class In, class Out>
void multiply_blocks(const In* __restrict a, const In* __restrict b, Out* __restrict c) {
  constexpr unsigned r = Shape.r, s = Shape.s, t = Shape.t;
  static_assert(DIM_M % r == 0 && DIM_K % s == 0 && DIM_N % t == 0,
                "DIM_M, DIM_K and DIM_N must be whole blocks");
  constexpr unsigned rows = DIM_M / r, inner = DIM_K / s, columns = DIM_N / t;
  const kernels::RoundToNearest rounding;
  PIPELINED for (unsigned i = 0; i < rows; ++i) {
    for (unsigned j = 0; j < columns; ++j) {
      Out* result = c + position<c_transposed>(i, j, rows, columns) * r * t;
      aie::mmul<r, s, t, In, In> sums(oriented<c_transposed>(aie::load_v<r * t>(result), t, r));
      for (unsigned k = 0; k < inner; ++k) {
        const auto right = aie::load_v<s * t>(b + position<b_transposed>(k, j, inner, columns) * s * t);
        sums.mac(aie::load_v<r * s>(a + (i * inner + k) * r * s), oriented<b_transposed>(right, t, s));
      }
      aie::store_v(result, oriented<c_transposed>(sums.template to_vector<Out>(), r, t));
    }
  }
}

template <class T>
void zero(T* c) {
  constexpr unsigned lanes = 16;
  PIPELINED for (unsigned i = 0; i < DIM_M * DIM_N; i += lanes) aie::store_v(c + i, aie::zeros<T, lanes>());
}

}  // namespace

#define MATMUL(in, out, In, Out, Sum)                                                                  \
  void matmul_##in##_##out(const In* a, const In* b, Out* c) { multiply_blocks<in##_block>(a, b, c); } \
  void matmul_scalar_##in##_##out(const In* a, const In* b, Out* c) { multiply_scalars<Sum>(a, b, c); }

#define ZERO(out, Out)                                     \
  void zero_##out(Out* c) { zero(c); }                     \
  void zero_scalar_##out(Out* c) {                         \
    for (unsigned i = 0; i < DIM_M * DIM_N; ++i) c[i] = 0; \
  }

#if !(defined(i8_i8_ONLY) || defined(i8_i16_ONLY) || defined(i8_i32_ONLY) || defined(i16_i16_ONLY) || \
      defined(i16_i32_ONLY) || defined(bf16_bf16_ONLY) || defined(bf16_f32_ONLY))
#define EVERY_PAIR
#endif

extern "C" {

#if defined(EVERY_PAIR) || defined(i8_i8_ONLY)
MATMUL(i8, i8, int8, int8, uint32)
#endif
#if defined(EVERY_PAIR) || defined(i8_i16_ONLY)
MATMUL(i8, i16, int8, int16, uint32)
#endif
#if defined(EVERY_PAIR) || defined(i8_i32_ONLY)
MATMUL(i8, i32, int8, int32, uint32)
#endif
#if defined(EVERY_PAIR) || defined(i16_i16_ONLY)
MATMUL(i16, i16, int16, int16, uint32)
#endif
#if defined(EVERY_PAIR) || defined(i16_i32_ONLY)
MATMUL(i16, i32, int16, int32, uint32)
#endif
#if defined(EVERY_PAIR) || defined(bf16_bf16_ONLY)
MATMUL(bf16, bf16, bfloat16, bfloat16, float)
#endif
#if defined(EVERY_PAIR) || defined(bf16_f32_ONLY)
MATMUL(bf16, f32, bfloat16, float, float)
#endif

ZERO(i8, int8)
ZERO(i16, int16)
ZERO(i32, int32)
ZERO(bf16, bfloat16)
ZERO(f32, float)

}  // extern "C"
