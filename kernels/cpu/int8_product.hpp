// A product with weights of int8, which are decoded in registers or, for many rows, into panels.
#pragma once

#include "int16_pairs.hpp"
#include "routine.hpp"

namespace anytile::cpu {

template <class Element, class Scale, class Result, bool has_zeros>
class Int8Product {
 public:
  explicit Int8Product(const Launch& launch) : launch_(launch), space_(launch, 0) {}

  void run() const {
    if (rows_ > matvec::most_rows) {
      return patches::for_each_patch(launch_, 1, rows_, columns_, inner_,
                                     [&](const patches::Patch& patch) { multiply(patch); });
    }
    const Size width = matvec::streamed_columns(launch_, columns_, inner_);
    launch_.pool->for_each(divide_up(columns_, width), [&](Size task) {
      const Size first = task * width, count = smaller(width, columns_ - first);
      if constexpr (takes_pairs) {
        dot_in_pairs(first, count);
      } else {
        dot_columns(first, count);
      }
    });
  }

 private:
  static constexpr bool has_scales = !__is_same(Scale, void);
  static constexpr bool takes_pairs = patches::has_int16_pairs && __is_same(Element, BFloat16) && !has_scales;
  enum { left_array, code_array, scale_array, zero_array, result_array = 2 + has_scales + has_zeros };
  enum { row_axis, column_axis, inner_axis, group_axis };

  // Of one output, over one group of inputs.
  struct Group {
    const Int8* codes;
    float scale, zero;

    ANYTILE_INLINE Pair decode(Block block) const {
      const PairOf<Int8> x = load(block, codes, 1);
      const Pair wide{convert<float, Int8>(x[0]), convert<float, Int8>(x[1])};
      return has_zeros ? Pair{wide[0] - zero, wide[1] - zero} : wide;
    }
  };

  template <class T>
  ANYTILE_INLINE const T* at(int array, Int64 column, Int64 group) const {
    return launch_.array<const T>(array) + column * space_.stride(array, column_axis) +
           group * space_.stride(array, group_axis);
  }

  ANYTILE_INLINE Group group_of(Size column, Size group) const {
    Group found{at<Int8>(code_array, column, 0) + group * size_, 1, 0};
    if constexpr (has_scales) found.scale = float(*at<Scale>(scale_array, column, group));
    if constexpr (has_zeros) found.zero = *at<Int8>(zero_array, column, group);
    return found;
  }

  Result* result(Int64 row, Int64 column) const {
    return launch_.array<Result>(result_array) + row * space_.stride(result_array, row_axis) +
           column * space_.stride(result_array, column_axis);
  }

  void dot_columns(Size first, Size count) const {
    constexpr Size streams = matvec::streams;
    const Scratch<float> left(launch_, rows_ * inner_);
    if (!left.data()) return;
    for (Size row = 0; row < rows_; ++row) {
      copy(left_ + Int64(row) * left_stride_, 1, left.data() + row * inner_, 1, inner_);
    }
    matvec::in_streams(count, [&](const Size* columns) ANYTILE_BODY {
      for (Size row = 0; row < rows_; ++row) {
        Floats totals[streams] = {};
        for (Size number = 0; number < groups_; ++number) {
          Group groups[streams];
          Floats dots[streams] = {};
#pragma GCC unroll 16
          for (Size j = 0; j < streams; ++j) groups[j] = group_of(first + columns[j], number);
          for_each_block(0, size_, [&](Block block) ANYTILE_BODY {
            const Pair a = block.load(left.data() + row * inner_ + number * size_);
#pragma GCC unroll 16
            for (Size j = 0; j < streams; ++j) {
              const Pair b = groups[j].decode(block);
              dots[j] = multiply_add(a[1], b[1], multiply_add(a[0], b[0], dots[j]));
            }
          });
#pragma GCC unroll 16
          for (Size j = 0; j < streams; ++j)
            totals[j] = multiply_add(dots[j], splat(groups[j].scale), totals[j]);
        }
#pragma GCC unroll 16
        for (Size j = 0; j < streams; ++j)
          store(*result(row, first + columns[j]), across_lanes<Add>(totals[j])[0]);
      }
    });
  }

  void dot_in_pairs(Size first, Size count) const {
    using namespace patches;
    constexpr Size streams = matvec::streams, steps = InInt16Pairs::most_steps,
                   pitch = strip_rows * strip_stride;
    const Scratch<float> strips(launch_, divide_up(inner_, steps) * pitch);
    if (!strips.data()) return;
    for (Size k = 0; k < inner_; k += steps) {
      InInt16Pairs::widen_strip(left_ + k, left_stride_, rows_, smaller(steps, inner_ - k),
                                strips.data() + k / steps * pitch);
    }
    matvec::in_streams(count, [&](const Size* columns) ANYTILE_BODY {
      for (Size row = 0; row < rows_; ++row) {
        Floats dots[streams] = {};
        for (Size k = 0; k < inner_; k += steps) {
          const Int8* codes[streams];
#pragma GCC unroll 16
          for (Size j = 0; j < streams; ++j) codes[j] = at<Int8>(code_array, first + columns[j], 0) + k;
          InInt16Pairs::add_dots<streams>(strips.data() + k / steps * pitch + row * strip_stride, codes,
                                          smaller(steps, inner_ - k), dots);
        }
#pragma GCC unroll 16
        for (Size j = 0; j < streams; ++j)
          store(*result(row, first + columns[j]), across_lanes<Add>(dots[j])[0]);
      }
    });
  }

  // A slice of one column.
  void decode(Size column, Size first, Size depth, float* weights) const {
    for (Size k = first; k < first + depth;) {
      const Size offset = k % size_, count = smaller(size_ - offset, first + depth - k);
      Group group = group_of(column, k / size_);
      group.codes += offset;
      for_each_block(0, count, [&](Block block) ANYTILE_BODY {
        block.prefetch(group.codes + block_size * space_.stride(code_array, column_axis));
        const Pair x = group.decode(block);
        block.store(weights + (k - first), has_scales ? Pair{x[0] * group.scale, x[1] * group.scale} : x);
      });
      k += count;
    }
  }

  void multiply(const patches::Patch& patch) const {
    using namespace patches;
    const auto widen = [&](Size k, Size depth, Pair* panels) {
      for (Size first = 0; first < patch.columns; first += block_size, panels += panel_stride) {
        alignas(64) float weights[block_size * strip_stride];
        const Size count = smaller(block_size, patch.columns - first);
        for (Size j = 0; j < count; ++j)
          decode(patch.column + first + j, k, depth, weights + j * strip_stride);
        transpose_into_panel(weights, strip_stride, count, depth, panels);
      }
    };
    const auto finish = [&](Size row, const Pair* sums) {
      for_each_block(0, patch.columns, [&](Block block) ANYTILE_BODY {
        store(block, result(row, patch.column), space_.stride(result_array, column_axis),
              sums[block.index() * strip_rows]);
      });
    };
    if constexpr (takes_pairs) {
      const auto pair_up = [&](Size k, Size depth, Pair* panels) {
        InInt16Pairs::widen_panels(at<Int8>(code_array, patch.column, 0) + k,
                                   space_.stride(code_array, column_axis), patch.columns, depth, panels);
      };
      return multiply_patch<InInt16Pairs>(launch_, patch, inner_, left_, left_stride_, pair_up, finish);
    }
    multiply_patch(launch_, patch, inner_, left_, left_stride_, widen, finish);
  }

  const Launch& launch_;
  const Space<4> space_;
  const Size rows_ = space_.size(row_axis), columns_ = space_.size(column_axis);
  const Size inner_ = space_.size(inner_axis), groups_ = space_.size(group_axis), size_ = inner_ / groups_;
  const Element* const left_ = launch_.array<const Element>(left_array);
  const Int64 left_stride_ = space_.stride(left_array, row_axis);
};

template <class Element, class Scale, class Result, bool has_zeros>
void int8_product(const Launch& launch) {
  Int8Product<Element, Scale, Result, has_zeros>(launch).run();
}

}  // namespace anytile::cpu
