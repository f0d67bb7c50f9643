#pragma once

#include <cstdio>

namespace hls {

inline void print(const char* text) { std::printf("HLS_PRINT: %s", text); }

template <class Value>
void print(const char* format, Value value) {
  print("");
  std::printf(format, value);
}

}  // namespace hls
