// Integers of one or two bytes, a whole block to a vector. Half a block of them would leave lanes idle.
#pragma once

#include "types.hpp"

namespace anytile::cpu {

template <class T>
struct WholeOf {
  typedef T type __attribute__((vector_size(sizeof(T) * block_size)));
};

template <class T>
using Whole = typename WholeOf<T>::type;

template <class T>
ANYTILE_INLINE Whole<T> load_whole(Block block, const T* row) {
  if (block.count == block_size) return read<Whole<T>>(row + block.offset);
  T parts[2 * block_size] = {};
  if (block.offset && block.count) {  // a vector that ends where the row does is quicker than a call
    write(parts, read<Whole<T>>(row + block.offset + block.count - block_size));
    return read<Whole<T>>(parts + block_size - block.count);
  }
  __builtin_memcpy(parts, row + block.offset, block.count * sizeof(T));
  return read<Whole<T>>(parts);
}

template <class T>
ANYTILE_INLINE void store_whole(Block block, T* row, Whole<T> x) {
  if (block.count == block_size) return write(row + block.offset, x);
  __builtin_memcpy(row + block.offset, &x, block.count * sizeof(T));
}

template <class To, class From>
ANYTILE_INLINE Whole<To> convert_whole(Whole<From> x) {
#if (defined(ANYTILE_AVX2) || defined(ANYTILE_AVX512)) && !defined(__clang__)
  // GCC widens each half apart, and never straight from memory.
  if constexpr (sizeof(From) < sizeof(To)) {
    Whole<To> y;
    if constexpr (__is_same(From, UInt8)) asm("vpmovzxbw %1, %0" : "=v"(y) : "vm"(x));
    if constexpr (__is_same(From, Int8)) asm("vpmovsxbw %1, %0" : "=v"(y) : "vm"(x));
    return y;
  }
#endif
  return __builtin_convertvector(x, Whole<To>);
}

template <class T>
ANYTILE_INLINE PairOf<T> halves(Whole<T> x) {
  return __builtin_bit_cast(PairOf<T>, x);
}

}  // namespace anytile::cpu
