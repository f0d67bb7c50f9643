// Strips and panels with two steps of int16 in each lane, which x86 multiplies twice as fast as one float.
//
// For bf16 times int8. Each slice of a row is scaled by a power of two so that its largest element just fits.
// Those down to 1/128 of that stay exact, and the rest err by 1/128 of what rounding it to bf16 did.
#pragma once

#include "patches.hpp"

namespace anytile::cpu::patches {

#if defined(ANYTILE_AVX2) || defined(ANYTILE_AVX512)
constexpr bool has_int16_pairs = true;
#else
constexpr bool has_int16_pairs = false;
#endif

struct InInt16Pairs {
  static constexpr Size most_steps = 2 * slice_depth;  // no more fit an int32's sum

  // A row's scale follows its elements.
  static void widen_strip(const BFloat16* left, Int64 stride, Size rows, Size depth, float* strip) {
    for (Size row = 0; row < rows; ++row, left += stride, strip += strip_stride) {
      Ints largest{};
      for_each_block(0, depth, [&](Block block) ANYTILE_BODY {
        const Pair x = block.load(left);
        block.prefetch(left + strip_rows * stride);
        largest = maximum(largest, maximum(Ints(bits(x[0]) & 0x7f800000), Ints(bits(x[1]) & 0x7f800000)));
      });
      // The scale is no subnormal, and is infinite if an element is not finite.
      const Floats power = from_bits(Words(maximum(across_lanes<Larger>(largest), Ints{} + (15 << 23))));
      const Floats scale = power * 0x1p-14f, inverse = 1 / scale;
      for_each_block(0, depth, [&](Block block) ANYTILE_BODY {
        const Pair x = block.load(left);
        const auto rounded = [&](Floats y) {
          return bits(multiply_add(y, inverse, splat(whole_number_shift)));
        };
        write(strip + block.offset / 2, merge(rounded(x[0]), rounded(x[1]) << 16));
      });
      strip[slice_depth] = power[0] == infinity ? not_a_number : scale[0];
    }
    for (; rows % short_rows; ++rows, strip += strip_stride)
      __builtin_memset(strip, 0, strip_stride * sizeof(float));
  }

  // Transposes while a lane holds four steps.
  static void widen_panels(const Int8* right, Int64 stride, Size columns, Size depth, Pair* panels) {
    constexpr Size steps = 4 * lanes;
    for (Size first = 0; first < columns; first += block_size, panels += panel_stride) {
      for (Size k = 0; k < depth; k += steps) {
        for (int half = 0; half < 2; ++half) {
          Floats square[lanes];
#pragma GCC unroll 16
          for (Size j = 0; j < lanes; ++j) {
            const Int8* from = right + Int64(smaller(first + half * lanes + j, columns - 1)) * stride + k;
            __builtin_prefetch(from + block_size * stride, 0, 2);
            square[j] = k + steps <= depth ? read<Floats>(from) : read_last(from, depth - k);
          }
          transpose(square);
#pragma GCC unroll 16
          for (Size i = 0; i < lanes; ++i) {
            const Words even = Words(Shorts(square[i]) << 8 >> 8), odd = Words(Shorts(square[i]) >> 8);
            panels[k / 2 + 2 * i][half] = Floats(merge(even, odd << 16));
            panels[k / 2 + 2 * i + 1][half] = Floats(merge(even >> 16, odd));
          }
        }
      }
    }
  }

  template <Size rows>
  [[gnu::noinline]] static void accumulate(const float* strip, const Pair* panel, Size depth, bool is_first,
                                           Pair* sums) {
    Ints first[rows] = {}, second[rows] = {};
    for (Size k = 0; k < divide_up(depth, 2); ++k) {  // unrolled, its sums would spill out of the registers
      const Pair b = step_of(panel, k);
#pragma GCC unroll 16
      for (Size row = 0; row < rows; ++row) {
        const Floats a = splat(strip[row * strip_stride + k]);
        add_products(first[row], a, b[0]);
        add_products(second[row], a, b[1]);
      }
    }
#pragma GCC unroll 16
    for (Size row = 0; row < rows; ++row) {
      const Floats scale = splat(strip[row * strip_stride + slice_depth]);
      const Pair before = is_first ? Pair{} : sums[row];
      sums[row] = {multiply_add(to_floats(first[row]), scale, before[0]),
                   multiply_add(to_floats(second[row]), scale, before[1])};
    }
  }

  // The products of one row of a strip with `count` columns, lane by lane.
  template <Size count>
  ANYTILE_INLINE static void add_dots(const float* strip, const Int8* const* columns, Size depth,
                                      Floats* dots) {
    Ints sums[count] = {};
    for_each_block(0, depth, [&](Block block) ANYTILE_BODY {
      const Floats a = read<Floats>(strip + block.offset / 2);
#pragma GCC unroll 16
      for (Size j = 0; j < count; ++j) {
        const Int8* const from = columns[j] + block.offset;
        const Floats last = block.partial ? read_last(from, block.count) : Floats{};
        const Floats b = to_shorts(read<Bytes>(block.partial ? static_cast<const void*>(&last) : from));
        add_products(sums[j], a, b);
      }
    });
#pragma GCC unroll 16
    for (Size j = 0; j < count; ++j)
      dots[j] = multiply_add(to_floats(sums[j]), splat(strip[slice_depth]), dots[j]);
  }

 private:
  using Bytes = Int8 __attribute__((vector_size(block_size)));
  using Shorts = short __attribute__((vector_size(sizeof(Floats))));

  struct Larger {
    ANYTILE_INLINE static Ints combine(Ints a, Ints b) { return maximum(a, b); }
  };

  [[gnu::noinline]] static Floats read_last(const Int8* from, Size bytes) {
    Floats vector{};
    __builtin_memcpy(&vector, from, bytes);
    return vector;
  }

  ANYTILE_INLINE static Floats to_shorts(Bytes x) {
#if defined(__AVX2__) && !defined(__clang__)
    Floats wide;  // GCC would take two halves
    asm("vpmovsxbw %1, %0" : "=v"(wide) : "vm"(x));
    return wide;
#else
    return Floats(__builtin_convertvector(x, Shorts));
#endif
  }

  ANYTILE_INLINE static void add_products(Ints& sum, Floats a, Floats b) {
#if defined(ANYTILE_AVX512) && defined(__AVX512VNNI__)
    asm("vpdpwssd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(ANYTILE_AVX2) || defined(ANYTILE_AVX512)
    Ints products;  // in one statement, or the compiler would part the two and run out of registers
    asm("vpmaddwd %2, %3, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(a), "v"(b));
#else
    sum += (Ints(a) << 16 >> 16) * (Ints(b) << 16 >> 16) + (Ints(a) >> 16) * (Ints(b) >> 16);
#endif
  }
};

}  // namespace anytile::cpu::patches
