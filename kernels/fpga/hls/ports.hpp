// The processes between 512-bit memory ports and a kernel's streams.
//
// `load` and `store` touch memory in order and unconditionally, so that Vitis infers bursts. They move whole
// beats, so a buffer is padded to a multiple of 64 bytes. Where a stream's words are not the beats as they
// lie in memory, because rows end inside one or there are fewer lanes, `align` and `pack` go between.
#pragma once
// clang-format off: it would space the pragmas out

#include <ap_int.h>
#include <hls_stream.h>

#include "lanes.h"

typedef ap_uint<512> Beat;

// A beat's elements. A stream's word serves as one if it is as wide.
template <class Bits>
struct Line {
  Bits lane[64 / sizeof(Bits)];
};

template <class Word>
constexpr int lane_bits = 8 * sizeof(Word{}.lane[0]);
template <class Word>
constexpr int beat_lanes = 512 / lane_bits<Word>;

template <class Word>
static inline Word read_line(const Beat* memory, Count index) {
  constexpr int bits = lane_bits<Word>;
  Beat beat = memory[index];
  Word line;
#pragma GCC unroll 64  // for a C simulation's speed
  for (int lane = 0; lane < beat_lanes<Word>; ++lane) {
#pragma HLS UNROLL
    line.lane[lane] = beat.range(bits * (lane + 1) - 1, bits * lane).to_uint64();
  }
  return line;
}

template <class Word>
static inline void write_line(Beat* memory, Count index, const Word& line) {
  constexpr int bits = lane_bits<Word>;
  Beat beat = 0;
#pragma GCC unroll 64
  for (int lane = 0; lane < beat_lanes<Word>; ++lane) {
#pragma HLS UNROLL
    beat.range(bits * (lane + 1) - 1, bits * lane) = (unsigned long long)line.lane[lane];
  }
  memory[index] = beat;
}

// Matrices that follow each other in memory. Each is read `repeats` times before the next.
struct Layout {
  Count matrices, repeats;
  Shape shape;
};

static inline Count beats_for(Count elements, int lanes) { return (elements + lanes - 1) / lanes; }

template <class Word>
static void broadcast(const Word&) {}

template <class Word, class... Streams>
static void broadcast(const Word& word, hls::stream<Word>& first, Streams&... others) {
  first.write(word);
  broadcast(word, others...);
}

template <class Word, class... Streams>
static void load(const Beat* memory, Layout layout, hls::stream<Word>& output, Streams&... others) {
  constexpr int lanes = beat_lanes<Word>;
  const Count size = layout.shape.rows * layout.shape.columns;
  for (Count matrix = 0, begin = 0; matrix < layout.matrices; ++matrix, begin += size) {
    for (Count repeat = 0; repeat < layout.repeats; ++repeat) {
      for (Count index = begin / lanes; index < beats_for(begin + size, lanes); ++index) {
#pragma HLS PIPELINE II=1 style=flp
        broadcast(read_line<Word>(memory, index), output, others...);
      }
    }
  }
}

// The word that starts `skipped` lanes into two lines.
template <class Word, class Bits>
static inline Word shifted(const Line<Bits>& first, const Line<Bits>& second, int skipped) {
  constexpr int lanes = beat_lanes<Line<Bits>>;
  Bits both[2 * lanes];
#pragma HLS ARRAY_PARTITION variable=both complete
  for (int lane = 0; lane < lanes; ++lane) {
#pragma HLS UNROLL
    both[lane] = first.lane[lane];
    both[lanes + lane] = second.lane[lane];
  }
  Word word;
  for (int lane = 0; lane < LANES; ++lane) {
#pragma HLS UNROLL
    word.lane[lane] = both[skipped + lane];
  }
  return word;
}

template <class Bits, class Word, class... Streams>
static void align(hls::stream<Line<Bits>>& lines, Layout layout, hls::stream<Word>& output, Streams&... others) {
  constexpr int lanes = beat_lanes<Line<Bits>>;
  const Shape shape = layout.shape;
  for (Count matrix = 0, begin = 0; matrix < layout.matrices; ++matrix, begin += shape.rows * shape.columns) {
    for (Count repeat = 0; repeat < layout.repeats; ++repeat) {
      Line<Bits> held = lines.read();
      int taken = begin % lanes;
      for (Cursor at = start(); at.row < shape.rows; at = advance(at, shape)) {
#pragma HLS PIPELINE II=1 style=flp
        const int reach = taken + lanes_used(at, shape);
        const bool spills = reach > lanes;
        const Line<Bits> next = spills ? lines.read() : held;
        broadcast(shifted<Word>(held, next, taken), output, others...);
        held = next;
        taken = spills ? reach - lanes : reach;
      }
    }
  }
}

template <class Bits, class Word>
static inline auto lane_of(const Word& word, int lane) -> decltype(Bits(word.lane[lane])) { return word.lane[lane]; }
template <class Bits>
static inline Bits lane_of(Bits one_a_row, int) { return one_a_row; }

template <class Bits, class Word>
static void pack(hls::stream<Word>& words, Shape shape, hls::stream<Line<Bits>>& lines) {
  constexpr int lanes = beat_lanes<Line<Bits>>;
  Line<Bits> line = {};
  int filled = 0;
  for (Cursor at = start(); at.row < shape.rows; at = advance(at, shape)) {
#pragma HLS PIPELINE II=1 style=flp
    const Word word = words.read();
    const int used = lanes_used(at, shape);
    // What does not fit comes round to the front, where the next line needs it.
    Line<Bits> rotated;
    for (int lane = 0; lane < lanes; ++lane) {
#pragma HLS UNROLL
      const int source = (lane + lanes - filled) % lanes;
      rotated.lane[lane] = source < used ? lane_of<Bits>(word, source) : 0;
      if (lane >= filled) line.lane[lane] = rotated.lane[lane];
    }
    if (filled + used >= lanes) {
      lines.write(line);
      line = rotated;
    }
    filled = (filled + used) % lanes;
  }
  if (filled > 0) lines.write(line);
}

template <class Word>
static void store(Beat* memory, Shape shape, hls::stream<Word>& lines) {
  constexpr int lanes = beat_lanes<Word>;
  for (Count index = 0; index < beats_for(shape.rows * shape.columns, lanes); ++index) {
#pragma HLS PIPELINE II=1 style=flp
    write_line(memory, index, lines.read());
  }
}
