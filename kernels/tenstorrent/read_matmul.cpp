// Reads a block's operands, a column of the left one and a row of the right at a time, then the inputs of
// the elementwise work that follows.
#include "dataflow.hpp"

namespace anytile {

constexpr uint32_t kLeft = get_named_compile_time_arg_val("left");
constexpr uint32_t kRight = get_named_compile_time_arg_val("right");
constexpr bool kTransposed = get_named_compile_time_arg_val("transposed");

inline void start_strip(const Inputs& inputs, uint32_t input, uint32_t first, uint32_t stride,
                        uint32_t tiles) {
  cb_reserve_back(input, tiles);
  const uint32_t destination = get_write_ptr(input);
  for (uint32_t tile = 0; tile < tiles; ++tile) {
    inputs.start_read(input, first + tile * stride, destination + tile * kPageBytes);
  }
}

// What the reader makes of an operand's elements, for the products that matmul.hpp describes.
enum View { kValue, kOnes, kIsNotFinite, kSign, kSignOfInfinity };
constexpr View kViews[][2] = {{kValue, kValue},
                              {kIsNotFinite, kOnes},
                              {kOnes, kIsNotFinite},
                              {kSignOfInfinity, kSign},
                              {kSign, kSignOfInfinity}};

inline uint16_t seen_as(View view, uint16_t bits) {
  constexpr uint16_t one = 0x3f80, infinity = 0x7f80;
  const uint16_t size = bits & 0x7fff, sign = (bits & 0x8000) | one;
  if (view == kSign) return size != 0 && size <= infinity ? sign : 0;
  if (view == kSignOfInfinity) return size == infinity ? sign : 0;
  return view == kOnes || size >= infinity ? one : 0;
}

inline void push_strip(uint32_t input, uint32_t tiles, View view) {
  if (view != kValue) {
    auto* pairs = in_l1<uint32_t>(get_write_ptr(input));
    for (uint32_t i = 0; i < tiles * kTileElements / 2; ++i) {
      const uint32_t pair = pairs[i];
      pairs[i] = uint32_t{seen_as(view, pair >> 16)} << 16 | seen_as(view, pair & 0xffff);
    }
  }
  cb_push_back(input, tiles);
}

}  // namespace anytile

void kernel_main() {
  using namespace anytile;
  Inputs inputs;
  const Blocks blocks;
  const uint32_t inner = common(kInnerTiles);
  const uint32_t column_stride = kTransposed ? inner : 1;
  const uint32_t inner_stride = kTransposed ? 1 : blocks.tile_columns;
  const uint32_t others = inputs.full | inputs.biases;

  for (uint32_t block = first_block(); block < first_block() + block_count(); ++block) {
    const uint32_t matrix = blocks.top(block) / common(kTileRows);
    const uint32_t left = blocks.top(block) * inner;
    const uint32_t right = matrix * inner * blocks.tile_columns + blocks.left(block) * column_stride;
    for (const auto& views : kViews) {
      for (uint32_t step = 0; step < inner; ++step) {
        start_strip(inputs, kLeft, left + step, inner, blocks.rows);
        start_strip(inputs, kRight, right + step * inner_stride, column_stride, blocks.columns);
        noc_async_read_barrier();
        push_strip(kLeft, blocks.rows, views[0]);
        push_strip(kRight, blocks.columns, views[1]);
      }
      if (!common(kNotFinite)) break;
    }
    if (others == 0) continue;
    blocks.for_each_tile(block, [&](uint32_t page, uint32_t tile_column) {
      inputs.start_tiled(others, page, tile_column);
      inputs.finish(others);
    });
  }
}
