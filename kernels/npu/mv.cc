// c += A b on one tile of DIM_M rows and DIM_K columns, under mlir-aie's names.
#include "common.h"

#ifndef DIM_M
#define DIM_M 32
#endif
#ifndef DIM_K
#define DIM_K 32
#endif

namespace {

constexpr int lanes = 16;

}  // namespace

extern "C" {

void matvec_scalar_i16_i32(const int16* a, const int16* b, int32* c) {
  for (int row = 0; row < DIM_M; ++row) {
    auto sum = static_cast<uint32>(c[row]);
    for (int k = 0; k < DIM_K; ++k) sum += static_cast<uint32>(a[row * DIM_K + k] * b[k]);
    c[row] = static_cast<int32>(sum);
  }
}

void zero_scalar_i32(int32* c) {
  for (int row = 0; row < DIM_M; ++row) c[row] = 0;
}

#if DIM_M % 16 == 0 && DIM_K % 2 == 0

// A DMA transposes 32-bit words, so A comes as pairs of columns, with the rows of each pair in order.
void matvec_vectorized_i16_i32(const int16* __restrict a, const int16* __restrict b, int32* __restrict c) {
  PIPELINED for (int row = 0; row < DIM_M; row += lanes) {
    aie::accum<acc32, lanes> sums(aie::load_v<lanes>(c + row));
    for (int k = 0; k < DIM_K; k += 2) {
      const auto pairs = aie::load_v<2 * lanes>(a + k * DIM_M + 2 * row);
      sums = aie::mac(aie::mac(sums, aie::filter_even(pairs), b[k]), aie::filter_odd(pairs), b[k + 1]);
    }
    aie::store_v(c + row, sums.to_vector<int32>());
  }
}

void zero_vectorized_i32(int32* c) {
  PIPELINED for (int row = 0; row < DIM_M; row += lanes) aie::store_v(c + row, aie::zeros<int32, lanes>());
}

#endif

}  // extern "C"
