// The masked instructions of AVX-512, which no vector expression produces. They are assembly because
// <immintrin.h> takes longer to compile than a whole kernel, and compilers disagree on the builtins.
// A mask has a bit for each lane. Memory under a clear bit is not touched.
#pragma once

#include "values.hpp"

#if defined(__AVX512F__) && defined(__BMI2__)
#define ANYTILE_SPARSE_AVX512 1

namespace anytile::sparse::avx512 {

template <class Value>
using Lanes = Vector<Value, 64>;
using Unaligned [[gnu::aligned(4)]] = Lanes<unsigned>;
using Mask = unsigned short;

// What an instruction may read or write, for the compiler's sake.
struct [[gnu::may_alias]] Bytes {
  char bytes[64];
};

inline unsigned first_lanes(unsigned count) { return __builtin_ia32_bzhi_si(~0u, count); }

inline Lanes<unsigned> load(const int* from, Mask mask, Lanes<unsigned> others) {
  asm("vmovdqu32 %1, %0%{%2%}" : "+v"(others) : "m"(*reinterpret_cast<const Bytes*>(from)), "Yk"(mask));
  return others;
}

// Consecutive values into the marked lanes, and zero into the others.
template <class Value>
Lanes<Value> expand(const Value* from, Mask mask) {
  Lanes<Value> lanes;
  const auto& memory = *reinterpret_cast<const Bytes*>(from);
  if constexpr (sizeof(Value) == 4) {
    asm("vpexpandd %1, %0%{%2%}%{z%}" : "=v"(lanes) : "m"(memory), "Yk"(mask));
  } else {
    asm("vpexpandq %1, %0%{%2%}%{z%}" : "=v"(lanes) : "m"(memory), "Yk"(mask));
  }
  return lanes;
}

// The marked lanes, one after another. Some CPUs are far slower to pack straight into memory.
template <class Value>
void store_packed(Value* to, Mask mask, auto lanes) {
  auto& memory = *reinterpret_cast<Bytes*>(to);
  const Mask first = first_lanes(__builtin_popcount(mask));
  if constexpr (sizeof(Value) == 4) {
    asm("vpcompressd %0, %0%{%1%}" : "+v"(lanes) : "Yk"(mask));
    asm("vmovdqu32 %1, %0%{%2%}" : "+m"(memory) : "v"(lanes), "Yk"(first));
  } else {
    asm("vpcompressq %0, %0%{%1%}" : "+v"(lanes) : "Yk"(mask));
    asm("vmovdqu64 %1, %0%{%2%}" : "+m"(memory) : "v"(lanes), "Yk"(first));
  }
}

template <class Value>
unsigned equal(Lanes<Value> a, Lanes<Value> b) {
  Mask mask;
  if constexpr (__is_same(Value, float)) {
    asm("vcmpeqps %1, %2, %0" : "=k"(mask) : "v"(a), "v"(b));
  } else if constexpr (__is_same(Value, double)) {
    asm("vcmpeqpd %1, %2, %0" : "=k"(mask) : "v"(a), "v"(b));
  } else if constexpr (sizeof(Value) == 4) {
    asm("vpcmpeqd %1, %2, %0" : "=k"(mask) : "v"(a), "v"(b));
  } else {
    asm("vpcmpeqq %1, %2, %0" : "=k"(mask) : "v"(a), "v"(b));
  }
  return mask;
}

inline unsigned odd(Lanes<unsigned> lanes) {
  Mask mask;
  asm("vptestmd %1, %2, %0" : "=k"(mask) : "v"(lanes), "v"(Lanes<unsigned>{} + 1));
  return mask;
}

}  // namespace anytile::sparse::avx512

#endif
