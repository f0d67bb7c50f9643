// A block in a core's memory. Its sizes are run-time values, so one object file serves every design.
#pragma once

#include "integers.h"

namespace kernels {

using Flag = uint32;  // a bool in memory

// What a core computes on, for each type that memory holds.
inline Value loaded(const aie::vector<bfloat16, lanes>& v) { return widen(v); }
inline Value loaded(Value v) { return v; }
inline Bits loaded(Bits v) { return v; }
inline Condition loaded(const aie::vector<Flag, lanes>& v) { return aie::neq(v, Flag{0}); }

inline auto stored(const bfloat16*, Value v) { return narrow(v); }
inline auto stored(const float*, Value v) { return v; }
inline auto stored(const int32*, Bits v) { return v; }
inline auto stored(const Flag*, Condition v) { return as_integer(v).cast_to<Flag>(); }

// Each row starts on a vector, or they follow each other as a DMA wrote them. A column is always dense.
enum class Rows { padded, dense };

template <class T, Rows layout = Rows::padded>
struct Block {
  T* data;
  int32 rows = 1, columns = 1;
  int32 pitch = 0;  // which it is if one row serves for all

  // One scalar.
  explicit Block(void* cell) : data(static_cast<T*>(cell)) {}
  // The numbers are its offset in bytes, and then its fields.
  Block(void* memory, const int32* numbers)
      : data(reinterpret_cast<T*>(static_cast<char*>(memory) + numbers[0])),
        rows(numbers[1]),
        columns(numbers[2]),
        pitch(numbers[3]) {}

  T* at(int row, int column) const { return data + row * pitch + column; }
  int32 index() const { return *reinterpret_cast<const int32*>(data); }

  Block moved(int bytes) const {
    Block other = *this;
    other.data += bytes / sizeof(T);
    return other;
  }
  Block matrix(int number, int32 height) const {
    Block one = *this;
    one.data = at(number * height, 0), one.rows = height;
    return one;
  }
  Block within(int32 row_bound, int32 column_bound) const {
    Block part = *this;
    if (row_bound < rows) part.rows = row_bound;
    if (column_bound < columns) part.columns = column_bound;
    return part;
  }

  auto load(int row, int column) const {
    if constexpr (layout == Rows::dense) return loaded(aie::load_unaligned_v<lanes>(at(row, column)));
    return loaded(aie::load_v<lanes>(at(row, column)));
  }

  // It may run on into the next row, but not out of the block. An unaligned store writes the memory round it
  // back as it was, which would race with the DMA that fills the next object.
  void store(int row, int column, const auto& value) const {
    const auto v = stored(data, value);
    const int index = row * pitch + column, left = (rows - 1) * pitch + columns - index;
    if (layout == Rows::padded || index % lanes == 0) {
      aie::store_v(data + index, v);
    } else if (left * sizeof(T) >= 128) {
      aie::store_unaligned_v(data + index, v);
    } else {
      for (int lane = 0; lane < lanes && lane < left; ++lane) data[index + lane] = v.get(lane);
    }
  }

  // One element, in every lane.
  auto load_one(int row, int column) const { return loaded(aie::broadcast<T, lanes>(*at(row, column))); }
  void store_one(int row, int column, const auto& value) const {
    *at(row, column) = stored(data, value).get(0);
  }

  // A lane for each row.
  auto load_down(int row, int column) const {
    auto v = aie::zeros<T, lanes>();
    for (int lane = 0; lane < lanes && row + lane < rows; ++lane) v.set(*at(row + lane, column), lane);
    return loaded(v);
  }
  void store_down(int row, int column, const auto& value) const {
    const auto v = stored(data, value);
    for (int lane = 0; lane < lanes && row + lane < rows; ++lane) *at(row + lane, column) = v.get(lane);
  }
};

alignas(aie::vector_decl_align) inline constexpr int32 lane_numbers[lanes] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                                              8, 9, 10, 11, 12, 13, 14, 15};
inline Bits counting_from(int32 first) { return add(aie::load_v<lanes>(lane_numbers), integer(first)); }

inline void transpose(const auto& to, const auto& from) {
  for (int row = 0; row < to.rows; ++row) {
    for (int column = 0; column < to.columns; ++column) to.store_one(row, column, from.load_one(column, row));
  }
}

inline void reshape(const auto& to, const auto& from) {
  for (int row = 0, from_row = 0, from_column = 0; row < to.rows; ++row) {
    for (int column = 0; column < to.columns; ++column) {
      to.store_one(row, column, from.load_one(from_row, from_column));
      if (++from_column == from.columns) from_column = 0, ++from_row;
    }
  }
}

// A core's programs along one axis of the grid. One past the grid's end repeats the last, on filler.
struct Axis {
  int32 round, rounds, first, step, last;

  int32 id() const { return first + round * step < last ? first + round * step : last; }
};

// After the last, it is ready for the next launch.
inline void next_program(Axis* axes, int rank) {
  while (rank-- != 0 && ++axes[rank].round == axes[rank].rounds) axes[rank].round = 0;
}

// A packet that is longer than an object has `once` bytes for every lane of cores, and then `own` bytes for
// each in turn. This takes one lane's part of object `number`.
extern "C" void gather_packet(const int32* __restrict object, int32* __restrict to, int32 bytes, int32 number,
                              int32 once, int32 own, int32 lane) {
  const int start = once + lane * own;
  for (int i = 0, position = number * bytes; i < bytes; i += sizeof(Bits), position += sizeof(Bits)) {
    if (position >= once && (position < start || position >= start + own)) continue;
    const int place = position < once ? position : position - lane * own;
    aie::store_v(to + place / sizeof(int32), aie::load_v<lanes>(object + i / sizeof(int32)));
  }
}

}  // namespace kernels
