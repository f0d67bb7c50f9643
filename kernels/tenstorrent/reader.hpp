// Feeds a stream's circular buffer. Several streams may be between `start` and `finish` at once.
#pragma once

#include "ckernel.h"
#include "stream.hpp"

namespace anytile {

template <bool kHasStacks>
class Input : public Stream {
 public:
  // In a kernel that needs true tiles, the reader makes those of 32 bits: see `tiles.hpp`.
  Input(const Stream& stream, uint32_t depth, bool needs_tiles)
      : Stream(stream),
        depth_(depth),
        held_bytes_(is_widened ? sizeof(float) : element_bytes),
        gathers_faces_(needs_tiles && held_bytes_ == sizeof(float)) {}

  __attribute__((noinline)) void start() {
    cb_reserve_back(cb, tiles);
    block_ = get_write_ptr(cb);
  }

  __attribute__((noinline)) void finish() const {
    noc_async_read_barrier();
    cb_push_back(cb, tiles);
  }

  // Fills what the first rows and columns, which are read next, leave of the block.
  template <typename T>
  void fill(T value, Int64 rows, Int64 columns) const {
    if (rows * columns >= tiles * kTileElements) return;
    const bool is_narrow = element_bytes < sizeof(float);
    uint32_t word =
        std::is_same_v<T, float> ? bits_of(is_narrow ? convert<BFloat16>(value) : value) : Int32(value);
    if (held_bytes_ < sizeof word) word |= word >> 16;
    fill_from(columns == pitch && rows > 0 ? rows / kTileSide * kTileSide * pitch * held_bytes_ : 0, word);
  }

  __attribute__((noinline)) void read(const Window& window) {
    copies_ = 0;
    if (window.is_empty()) return;
    if (is_in_tiles(cb)) return read_tiles(window);
    if (is_shifted() || !lines_up(window, kAlignment)) return read_staged(window);
    if (!gathers_faces_) return fetch(window, {block_ + window.first_row * pitch * held_bytes_, pitch});
    for_each_part(window, 0, [&](uint32_t, uint32_t, const Window& part, Rows to) { fetch(part, to); });
  }

  // Matrices that are near each other come together, as each would otherwise wait for DRAM in turn.
  __attribute__((noinline, cold)) void read(const Window& first, const Stack& stack) {
    stack_ = stack, copies_ = 0;
    if (first.is_empty() || stack.count <= 0) return;
    const Int64 length = (stack.count - 1) * stack.jump + (first.rows - 1) * first.stride +
                         (first.columns - 1) * first.step + 1;
    const bool are_near = minimum(minimum(stack.jump, first.stride), first.step) >= 0 &&
                          length * element_bytes <= kScatterBytes;
    if (!are_near || (stack.is_one_window(first) && first.has_runs()))
      return stack.for_each(first, [&](const Window& each) { read(each); });
    const uint32_t staging = fetch_staged({first.offset, 0, 1, 1, length}).address;
    stack.for_each(first, [&](const Window& each) {
      const uint32_t start = staging + (each.offset - first.offset) * element_bytes;
      unstage(each, 0, {start, static_cast<uint32_t>(each.stride)}, each.step);
    });
  }

  // Reads a block that often is the one before, such as a bias, unless its page already has it.
  __attribute__((noinline)) void repeat(const Window& window) {
    const bool is_same = window.offset == last_.offset && window.step == last_.step &&
                         window.columns == last_.columns && window.rows == last_.rows;
    const uint32_t copies = is_same ? copies_ : 0;
    if (copies == depth_) return;
    read(last_ = window);
    copies_ = copies + 1;
  }

 private:
  static constexpr uint32_t kAlignment = NOC_DRAM_READ_ALIGNMENT_BYTES;

  bool is_shifted() const { return kHasStacks && stack_.shift; }

  __attribute__((noinline)) uint32_t place(uint32_t row, uint32_t column) const {
    const uint32_t element =
        gathers_faces_ ? place_in_tiles(row, column, pitch / kTileSide) : row * pitch + column;
    return block_ + element * held_bytes_;
  }

  // The NoC repeats a first piece, or the zeros that every core has.
  __attribute__((noinline, cold)) void fill_from(uint32_t begin, uint32_t word) const {
    uint32_t at = block_ + begin / MEM_ZEROS_SIZE * MEM_ZEROS_SIZE;
    const uint32_t end = block_ + tiles * kTileElements * held_bytes_;
    const uint64_t piece = get_noc_addr(word ? at : MEM_ZEROS_BASE);
    if (word) {
      for (uint32_t i = 0; i < MEM_ZEROS_SIZE / sizeof word; ++i) in_l1<volatile uint32_t>(at)[i] = word;
      at += MEM_ZEROS_SIZE;
      ckernel::load_blocking(
          in_l1<volatile uint32_t>(at - sizeof word));  // the stores land before the NoC reads
    }
    for (; at < end; at += MEM_ZEROS_SIZE) noc_async_read(piece, at, MEM_ZEROS_SIZE);
    noc_async_read_barrier();
  }

  // Elements that are near each other come with all that lies between them.
  __attribute__((noinline, cold)) void read_staged(const Window& window) const {
    const int32_t gap = minimum(absolute(window.step) * element_bytes, kLargestAlignment + element_bytes);
    for_each_forward(
        window, kScatterBytes / maximum(gap, 1), [&](const Window& piece, uint32_t first_column) {
          const bool is_near = gap <= kLargestAlignment;
          const Window span{piece.offset, 0, 1, 1, (piece.columns - 1) * piece.step + 1};
          const Window& fetched = piece.has_runs() ? piece : is_near ? span : piece.upright();
          const Rows from = fetch_staged(fetched);
          unstage(piece, first_column, from, piece.has_runs() ? 1 : is_near ? piece.step : from.pitch);
        });
  }

  Rows fetch_staged(const Window& window) const {
    const Rows rows = staged(window, kReadStaging, kAlignment);
    fetch(window, rows);
    noc_async_read_barrier();
    return rows;
  }

  __attribute__((noinline, cold)) void unstage(const Window& window, uint32_t first_column, Rows from,
                                               uint32_t step) const {
    for_each_part(window, first_column, [&](uint32_t row, uint32_t column, const Window& part, Rows to) {
      const uint32_t start = from.address + (row * from.pitch + column * step) * element_bytes;
      copy(part.rows, part.columns, step, {start, from.pitch}, to);
    });
  }

  __attribute__((noinline, cold)) void read_tiles(const Window& window) const {
    const uint32_t width = window.stride, start = window.offset, tile_bytes = kTileElements * element_bytes;
    const uint32_t corner = start / width * width / kTileElements + start % width / kTileSide;
    for (uint32_t row = 0; row < window.rows / kTileSide; ++row) {
      const Int64 page = corner + row * (width / kTileSide);
      const uint32_t to = block_ + row * (pitch / kTileSide) * tile_bytes;
      fetch({page * kTileElements, 0, 1, 1, window.columns * kTileSide}, {to, 0});
    }
  }

  // Calls visit(first row, first column, part, where it goes) for the whole window, or for each face and each
  // matrix that is shifted. The window starts at the block's column `start`.
  template <typename Visit>
  void for_each_part(const Window& window, uint32_t start, Visit visit) const {
    const uint32_t top = window.first_row, rows = window.rows, columns = window.columns;
    const bool by_faces = gathers_faces_;
    Window part = window;
    for (uint32_t row = 0; row < rows; row += part.rows) {
      part.rows = by_faces ? minimum(rows - row, kFaceSide - (top + row) % kFaceSide) : rows - row;
      uint32_t left = start;
      if (is_shifted()) {
        part.rows = minimum(part.rows, Int32(stack_.height - (top + row) % stack_.height));
        left += (top + row) / stack_.height * stack_.shift;
      }
      for (uint32_t column = 0; column < columns; column += part.columns) {
        part.columns =
            by_faces ? minimum(columns - column, kFaceSide - (left + column) % kFaceSide) : columns;
        part.offset = window.offset + row * window.stride + column;
        visit(row, column, part, {place(top + row, left + column), by_faces ? kFaceSide : pitch});
      }
    }
  }

  __attribute__((noinline, cold)) void copy(uint32_t rows, uint32_t columns, uint32_t step, Rows from,
                                            Rows to) const {
    const uint32_t size = element_bytes, held = held_bytes_;
    for (; rows > 0; --rows, from.address += from.pitch * size, to.address += to.pitch * held) {
      if (held > size) {
        copy_each<uint16_t, uint32_t>(from.address, step, to.address, columns);
      } else if (step == 1) {
        memcpy(in_l1<uint16_t>(to.address), in_l1<uint16_t>(from.address), columns * size);
      } else if (size == sizeof(uint16_t)) {
        copy_pairs(from.address, step, to.address, columns);
      } else {
        copy_each<uint32_t, uint32_t>(from.address, step, to.address, columns);
      }
    }
  }

  // A store to L1 takes as long for half a word as for a whole one.
  static void copy_pairs(uint32_t from, uint32_t step, uint32_t to, uint32_t count) {
    const uint32_t pairs = to % sizeof(uint32_t) ? 0 : count / 2;
    const volatile uint16_t* next = in_l1<uint16_t>(from);
    for (uint32_t i = 0; i < pairs; ++i, next += 2 * step) {
      const uint32_t low = next[0];
      in_l1<volatile uint32_t>(to)[i] = low | uint32_t{next[step]} << 16;
    }
    copy_each<uint16_t, uint16_t>(from + 4 * pairs * step, step, to + 4 * pairs, count - 2 * pairs);
  }

  template <typename From, typename To>
  static void copy_each(uint32_t from, uint32_t step, uint32_t to, uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      in_l1<volatile To>(to)[i] = To{in_l1<volatile From>(from)[i * step]} << 8 * (sizeof(To) - sizeof(From));
    }
  }

  const uint32_t depth_, held_bytes_;
  const bool gathers_faces_;
  uint32_t block_ = 0, copies_ = 0;
  Window last_{0, 0, 0, 0, 0};
  Stack stack_{1, 0, 1, 0};
};

}  // namespace anytile
