// Convolution as a product whose right operand is never laid out.
//
// A task widens a band of the image once, with its padding. Read as one long row, the band shifted by a tap's
// place is that tap's row of the right operand. The few sums that fall in the padding are thrown away. With
// a stride, each phase of the image is a band of its own.
#pragma once

#include "panels.hpp"
#include "routine.hpp"

namespace anytile::cpu {
namespace convolving {

enum { image_array, weight_array, result_array };
enum { filter_axis, tap_axis, channel_axis, row_axis, column_axis, result_row_axis, result_column_axis };

constexpr Size slice_depth = 288, strip_stride = slice_depth + 16, third = strip_rows / 3;

struct Axis {
  Size window, step, padding;

  constexpr Size phases() const { return smaller(window, step); }
  constexpr Size reach() const { return (window - 1) / step; }
};

struct Shifted {
  const float* band;
  const Int64* shifts;
};

ANYTILE_INLINE Pair step_of(Shifted panel, Size k) {
  const float* first = panel.band + panel.shifts[k];
  return {read<Floats>(first), read<Floats>(first + lanes)};
}

template <Size rows>
[[gnu::noinline]] void accumulate(const float* strip, Shifted panel, Size depth, Pair* sums, Size stride) {
  multiply_strip<rows>(strip, strip_stride, 1, panel, depth, [&](Size row, Pair slice) ANYTILE_BODY {
    sums[row * stride] = {sums[row * stride][0] + slice[0], sums[row * stride][1] + slice[1]};
  });
}

template <class Element, class Result, Axis down, Axis across>
struct Task {
  const Launch& launch;
  const Space<7>& space;
  Size place, first_row, rows, first_filter, end_filter;
  Size pitch = space.size(result_column_axis) + across.reach(), plane = (rows + down.reach()) * pitch;
  Size blocks = divide_up(rows * pitch - across.reach(), block_size);

  void run() const {
    const Size taps = space.size(tap_axis),
               planes = space.size(channel_axis) * down.phases() * across.phases();
    const Size band_pairs = divide_up(planes * plane, block_size) + 2, sum_pairs = strip_rows * blocks;
    const Scratch<Pair> scratch(launch,
                                sum_pairs + band_pairs + divide_up(taps * sizeof(Int64), sizeof(Pair)));
    if (!scratch.data()) return;
    Pair* const sums = scratch.data();
    float* const band = reinterpret_cast<float*>(sums + sum_pairs);
    Int64* const shifts = reinterpret_cast<Int64*>(sums + sum_pairs + band_pairs);
    __builtin_memset(band, 0, band_pairs * sizeof(Pair));
    for (Size number = 0; number < planes; ++number) widen_plane(number, band + number * plane);
    for (Size tap = 0; tap < taps; ++tap) {
      const Size x = tap % across.window, y = tap / across.window % down.window;
      const Size number =
          (tap / (across.window * down.window) * down.phases() + y % down.step) * across.phases() +
          x % across.step;
      shifts[tap] = number * plane + y / down.step * pitch + x / across.step;
    }

    alignas(64) float strip[strip_rows * strip_stride] = {};
    const Element* const weights = space.at<const Element>(weight_array, place);
    const Int64 filter_stride = space.stride(weight_array, filter_axis),
                tap_stride = space.stride(weight_array, tap_axis);
    for (Size filter = first_filter; filter < end_filter && !launch.pool->stopped(); filter += strip_rows) {
      const Size filters = smaller(strip_rows, end_filter - filter);
      __builtin_memset(sums, 0, filters * blocks * sizeof(Pair));
      for (Size tap = 0; tap < taps; tap += slice_depth) {
        const Size depth = smaller(slice_depth, taps - tap);
        for (Size row = 0; row < filters; ++row) {
          copy(weights + Int64(filter + row) * filter_stride + Int64(tap) * tap_stride, tap_stride,
               strip + row * strip_stride, 1, depth);
        }
        for (Size block = 0; block < blocks; ++block) {
          const auto multiply = filters > 2 * third ? accumulate<strip_rows>
                                : filters > third   ? accumulate<2 * third>
                                                    : accumulate<third>;
          multiply(strip, {band + block * block_size, shifts + tap}, depth, sums + block, blocks);
        }
      }
      for (Size row = 0; row < filters; ++row)
        store_plane(filter + row, reinterpret_cast<float*>(sums + row * blocks));
    }
  }

  void widen_plane(Size number, float* to) const {
    const Int64 left = Int64(number % across.phases()) - Int64(across.padding), step = across.step;
    const Int64 top =
        Int64(first_row * down.step + number / across.phases() % down.phases()) - Int64(down.padding);
    const Int64 begin = left < 0 ? (step - 1 - left) / step : 0;
    const Int64 end =
        minimum(Int64(pitch), floor_divide(Int64(space.size(column_axis)) - left + step - 1, step));
    const Int64 channel = number / (across.phases() * down.phases()),
                stride = space.stride(image_array, column_axis);
    const Element* const image =
        space.at<const Element>(image_array, place) + channel * space.stride(image_array, channel_axis);
    for (Size row = 0; row < rows + down.reach() && begin < end; ++row) {
      if (const Int64 y = top + Int64(row * down.step); y >= 0 && y < Int64(space.size(row_axis))) {
        const Element* from =
            image + y * space.stride(image_array, row_axis) + (left + begin * step) * stride;
        copy(from, step * stride, to + row * pitch + begin, 1, end - begin);
      }
    }
  }

  void store_plane(Size filter, const float* sums) const {
    Result* const to =
        space.at<Result>(result_array, place) + Int64(filter) * space.stride(result_array, filter_axis);
    for (Size row = 0; row < rows; ++row) {
      copy(sums + row * pitch, 1, to + Int64(first_row + row) * space.stride(result_array, result_row_axis),
           space.stride(result_array, result_column_axis), space.size(result_column_axis));
    }
  }
};

}  // namespace convolving

template <class Element, class Result, Size height, Size down, Size above, Size width, Size across,
          Size beside>
void convolution(const Launch& launch) {
  using namespace convolving;
  const Space<7> space(launch, 0);
  const Size places = space.places(), rows = space.size(result_row_axis), filters = space.size(filter_axis);
  // Bands as tall as the cache holds. If they are too few for the threads, the filters are shared out too.
  const Size row_bytes =
      space.size(channel_axis) * down * (space.size(column_axis) + 2 * beside) * sizeof(float);
  const Size band = divide_up(rows, divide_up(rows * row_bytes, launch.cache_bytes / 2)),
             bands = divide_up(rows, band);
  const Size threads = launch.pool->threads(), whole = places * bands;
  const Size share =
      whole % threads == 0 || whole >= 4 * threads ? filters : round_up(divide_up(filters, threads), third);
  const Size shares = divide_up(filters, share);
  launch.pool->for_each(whole * shares, [&](Size task) {
    const Size row = task / shares % bands * band, filter = task % shares * share;
    Task<Element, Result, Axis{height, down, above}, Axis{width, across, beside}>{
        launch,
        space,
        task / (shares * bands),
        row,
        smaller(band, rows - row),
        filter,
        smaller(filters, filter + share)}
        .run();
  });
}

}  // namespace anytile::cpu
