// A product with weights of four bits. A byte has those of two outputs, and a block's bytes for one input
// are neighbours, so that a vector of them decodes to two vectors of outputs.
#pragma once

#include "patches.hpp"
#include "routine.hpp"

namespace anytile::cpu {

template <class Element, class Scale, class Result>
class Int4Product {
 public:
  explicit Int4Product(const Launch& launch) : launch_(launch), space_(launch, 0) {}

  void run() const {
    const Size panels = space_.size(block_axis) * panels_a_block_;
    if (rows_ > matvec::most_rows) {
      return patches::for_each_patch(launch_, 1, rows_, panels * block_size, inner_,
                                     [&](const patches::Patch& patch) { multiply(patch); });
    }
    const Size share =
        matvec::streamed_columns(launch_, panels * block_size, divide_up(inner_, 2)) / block_size;
    launch_.pool->for_each(divide_up(panels, share), [&](Size task) {
      sum_panels(task * share, smaller(share, panels - task * share));
    });
  }

 private:
  enum { left_array, code_array, scale_array, zero_array, result_array };
  enum { row_axis, block_axis, nibble_axis, byte_axis, inner_axis, group_axis };

  // The outputs of up to a vector of bytes: the low nibbles', and then the high ones'.
  struct Panel {
    Int64 block, first_byte, bytes;
  };

  Panel panel(Size number) const {
    const Size first = number % panels_a_block_ * lanes;
    return {Int64(number / panels_a_block_), Int64(first),
            Int64(smaller(lanes, space_.size(byte_axis) - first))};
  }

  template <class T>
  T* start(int array, const Panel& panel) const {
    return launch_.array<T>(array) + panel.block * space_.stride(array, block_axis) +
           panel.first_byte * space_.stride(array, byte_axis);
  }

  ANYTILE_INLINE static Pair nibbles(const UInt8* codes, Size bytes) {
    Vector<UInt8> packed{};
    if (bytes == lanes) {
      packed = read<Vector<UInt8>>(codes);
    } else {
      __builtin_memcpy(&packed, codes, bytes);
    }
    const Ints wide = resize<Int32, UInt8>(packed);
    return {to_floats(wide & 15), to_floats(wide >> 4)};
  }

  ANYTILE_INLINE Pair of_group(int array, const Panel& panel, Int64 group) const {
    using Format = Stored<Scale>;
    const Scale* const first = start<const Scale>(array, panel) + group * space_.stride(array, group_axis);
    const Int64 step = space_.stride(array, byte_axis);
    Pair found;
    for (int half = 0; half < 2; ++half) {
      const Scale* const from = first + half * space_.stride(array, nibble_axis);
      // Scales and zeros alternate, so every other bf16 is the low or the high half of a word.
      if constexpr (__is_same(Scale, BFloat16)) {
        if (step == 2 && panel.bytes == lanes && are_paired_) {
          const bool is_zero = array == zero_array;
          found[half] = widen(read<Words>(from - is_zero))[is_zero];
          continue;
        }
      }
      Vector<typename Format::Bits> elements{};
      for (Int64 i = 0; i < panel.bytes; ++i) elements[i] = read<typename Format::Bits>(from + i * step);
      found[half] = Format::widen(elements);
    }
    return found;
  }

  void finish(Int64 row, const Panel& panel, Pair sums) const {
    Result* const first = start<Result>(result_array, panel) + row * space_.stride(result_array, row_axis);
    for (int half = 0; half < 2; ++half) {
      copy(reinterpret_cast<const float*>(&sums[half]), 1,
           first + half * space_.stride(result_array, nibble_axis), space_.stride(result_array, byte_axis),
           panel.bytes);
    }
  }

  void sum_panels(Size first, Size count) const {
    const Scratch<float> scratch(launch_, rows_ * (inner_ + groups_));
    if (!scratch.data()) return;
    float *const left = scratch.data(), *const group_sums = left + rows_ * inner_;
    for (Size row = 0; row < rows_; ++row)
      copy(left_ + Int64(row) * left_stride_, 1, left + row * inner_, 1, inner_);
    for (Size group = 0; group < rows_ * groups_; ++group) {
      Floats sum{};
      for_each_block(0, size_, [&](Block block) ANYTILE_BODY {
        const Pair x = block.load(left + group * size_);
        sum += x[0] + x[1];
      });
      group_sums[group] = across_lanes<Add>(sum)[0];
    }
    for (Size number = first; number < first + count; ++number) {
      const Panel each = panel(number);
      for (Size row = 0; row < rows_; ++row) {
        const float *x = left + row * inner_, *sums = group_sums + row * groups_;
        finish(row, each, each.bytes == lanes ? weigh<true>(each, x, sums) : weigh<false>(each, x, sums));
      }
    }
  }

  // A group's scale and zero are applied once, to its sums.
  template <bool is_whole>
  Pair weigh(const Panel& panel, const float* x, const float* group_sums) const {
    constexpr Size chains = 4;
    const UInt8* codes = start<const UInt8>(code_array, panel);
    const Int64 stride = space_.stride(code_array, inner_axis);
    Pair total{};
    for (Size group = 0; group < groups_; ++group) {
      Pair sums[chains] = {};
      const auto add = [&](Pair& sum) ANYTILE_BODY {
        const Pair w = nibbles(codes, is_whole ? lanes : panel.bytes);
        const Floats a = splat(*x++);
        sum = {multiply_add(a, w[0], sum[0]), multiply_add(a, w[1], sum[1])};
        codes += stride;
      };
      for (Size k = 0; k < size_ / chains; ++k) {
        __builtin_prefetch(codes + 128 * stride);
#pragma GCC unroll 16
        for (Size chain = 0; chain < chains; ++chain) add(sums[chain]);
      }
      for (Size k = 0; k < size_ % chains; ++k) add(sums[0]);
      const Pair scale = of_group(scale_array, panel, group), zero = of_group(zero_array, panel, group);
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const Floats sum = sums[0][half] + sums[1][half] + sums[2][half] + sums[3][half];
        total[half] += multiply_add(sum - 8 * group_sums[group], scale[half], zero[half] * group_sums[group]);
      }
    }
    return total;
  }

  void decode(const Panel& panel, Size first, Size depth, Pair* weights) const {
    const UInt8* const codes = start<const UInt8>(code_array, panel);
    const Int64 stride = space_.stride(code_array, inner_axis);
    for (Size k = first, last = first + depth; k < last;) {
      const Size group = k / size_, end = smaller(last, (group + 1) * size_);
      const Pair scale = of_group(scale_array, panel, group), zero = of_group(zero_array, panel, group);
      for (; k < end; ++k) {
        const Pair w = nibbles(codes + Int64(k) * stride, panel.bytes);
        *weights++ = {multiply_add(w[0] - 8, scale[0], zero[0]), multiply_add(w[1] - 8, scale[1], zero[1])};
      }
    }
  }

  void multiply(const patches::Patch& patch) const {
    using namespace patches;
    const Size first = patch.column / block_size, count = patch.columns / block_size;
    const auto widen = [&](Size k, Size depth, Pair* panels) {
      for (Size j = 0; j < count; ++j) decode(panel(first + j), k, depth, panels + j * panel_stride);
    };
    multiply_patch(launch_, patch, inner_, left_, left_stride_, widen, [&](Size row, const Pair* sums) {
      for (Size j = 0; j < count; ++j) finish(row, panel(first + j), sums[j * strip_rows]);
    });
  }

  const Launch& launch_;
  const Space<6> space_;
  const Size rows_ = space_.size(row_axis), panels_a_block_ = divide_up(space_.size(byte_axis), lanes);
  const Size inner_ = space_.size(inner_axis), groups_ = space_.size(group_axis), size_ = inner_ / groups_;
  const Element* const left_ = launch_.array<const Element>(left_array);
  const Int64 left_stride_ = space_.stride(left_array, row_axis);
  const bool are_paired_ = launch_.array<Scale>(zero_array) == launch_.array<Scale>(scale_array) + 1;
};

template <class Element, class Scale, class Result>
void int4_product(const Launch& launch) {
  Int4Product<Element, Scale, Result>(launch).run();
}

}  // namespace anytile::cpu
