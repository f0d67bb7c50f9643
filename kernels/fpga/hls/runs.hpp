// Moves the rows of blocks between 512-bit memory ports and a block kernel's streams.
//
// As in ports.hpp, `load_run` and `store_run` move whole beats in bursts, and `align_run` and `pack_run` turn
// those into words and back. A row whose elements are not side by side takes a beat for each.
#pragma once
// clang-format off: it would space the pragmas out

#include "ports.hpp"
#include "integers.h"

template <class Bits>
static Bits read_element(const Beat* memory, Int64 place) {
  return read_line<Line<Bits>>(memory, place / beat_lanes<Line<Bits>>).lane[place % beat_lanes<Line<Bits>>];
}

template <class Bits>
static void write_element(Beat* memory, Int64 place, Bits element) {
  Line<Bits> line = read_line<Line<Bits>>(memory, place / beat_lanes<Line<Bits>>);
  line.lane[place % beat_lanes<Line<Bits>>] = element;
  write_line(memory, place / beat_lanes<Line<Bits>>, line);
}

template <class Bits>
static void load_run(const Beat* memory, Run run, hls::stream<Line<Bits>>& lines) {
  constexpr int lanes = beat_lanes<Line<Bits>>;
  if (run.stride != 1) {
    for (int column = 0; column < run.count; ++column) {
#pragma HLS PIPELINE II=1 style=flp
      lines.write(read_line<Line<Bits>>(memory, (run.first + column * run.stride) / lanes));
    }
  } else if (run.count > 0) {
    for (Int64 index = run.first / lanes; index <= (run.first + run.count - 1) / lanes; ++index) {
#pragma HLS PIPELINE II=1 style=flp
      lines.write(read_line<Line<Bits>>(memory, index));
    }
  }
}

template <class Bits, class Word>
static void align_run(hls::stream<Line<Bits>>& lines, Run run, hls::stream<Word>& words) {
  constexpr int lanes = beat_lanes<Line<Bits>>;
  Word word = {};
  if (run.stride != 1) {
    for (int column = 0; column < run.width; ++column) {
#pragma HLS PIPELINE II=1 style=flp
      const Int64 place = run.first + column * run.stride;
      word.lane[column % LANES] = column < run.count ? lines.read().lane[place % lanes] : 0;
      if (column % LANES == LANES - 1 || column == run.width - 1) words.write(word);
    }
    return;
  }
  Line<Bits> held = {};
  if (run.count > 0) held = lines.read();
  int taken = run.count > 0 ? run.first % lanes : 0;
  for (int column = 0; column < run.width; column += LANES) {
#pragma HLS PIPELINE II=1 style=flp
    const int reach = taken + clamped(run.count - column, LANES);
    const bool spills = reach > lanes;
    const Line<Bits> next = spills ? lines.read() : held;
    words.write(shifted<Word>(held, next, taken));
    held = next;
    taken = spills ? reach - lanes : reach;
  }
}

template <class Bits, class Word>
static void pack_run(hls::stream<Word>& words, Run run, hls::stream<Line<Bits>>& lines) {
  constexpr int lanes = beat_lanes<Line<Bits>>;
  Word word = {};
  Line<Bits> line = {};
  if (run.stride != 1) {
    for (int column = 0; column < run.width; ++column) {
#pragma HLS PIPELINE II=1 style=flp
      if (column % LANES == 0) word = words.read();
      line.lane[0] = word.lane[column % LANES];
      if (column < run.count) lines.write(line);
    }
    return;
  }
  int filled = run.count > 0 ? run.first % lanes : 0;
  for (int column = 0; column < run.width; column += LANES) {
#pragma HLS PIPELINE II=1 style=flp
    word = words.read();
    const int used = clamped(run.count - column, LANES);
    // What does not fit comes round to the front, where the next line needs it.
    Line<Bits> rotated;
    for (int lane = 0; lane < lanes; ++lane) {
#pragma HLS UNROLL
      const int source = (lane + lanes - filled) % lanes;
      rotated.lane[lane] = source < used ? word.lane[source] : 0;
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

// A port writes whole beats, so those that the row fills only in part are read first.
template <class Bits>
static void store_run(Beat* memory, Run run, hls::stream<Line<Bits>>& lines) {
  constexpr int lanes = beat_lanes<Line<Bits>>;
  if (run.stride != 1) {
    for (int column = 0; column < run.count; ++column) {
#pragma HLS PIPELINE II=2 style=flp
      write_element(memory, run.first + column * run.stride, lines.read().lane[0]);
    }
  } else if (run.count > 0) {
    const Int64 end = run.first + run.count, last = (end - 1) / lanes;
    Line<Bits> head = {}, tail = {};
    if (run.first % lanes) head = read_line<Line<Bits>>(memory, run.first / lanes);
    if (end % lanes) tail = read_line<Line<Bits>>(memory, last);
    for (Int64 index = run.first / lanes; index <= last; ++index) {
#pragma HLS PIPELINE II=1 style=flp
      Line<Bits> line = lines.read();
      for (int lane = 0; lane < lanes; ++lane) {
#pragma HLS UNROLL
        if (index * lanes + lane < run.first) line.lane[lane] = head.lane[lane];
        if (index * lanes + lane >= end) line.lane[lane] = tail.lane[lane];
      }
      write_line(memory, index, line);
    }
  }
}
