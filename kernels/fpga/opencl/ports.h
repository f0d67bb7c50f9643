// Moves words between global memory and a kernel. aoc merges each unrolled loop into one wide access.
#pragma once

#include "lanes.h"

#pragma OPENCL EXTENSION cl_intel_channels : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

// A kernel that is one pipeline, with no hardware for work-item ids.
#define SINGLE_WORK_ITEM __kernel __attribute__((max_global_work_dim(0), uses_global_work_offset(0)))

// A load reads every lane, as a condition would split the access. So a buffer ends in 64 spare bytes.
// clang-format off
#define PORT(bits)                                                                                   \
  static inline Word##bits load##bits(__global const Bits##bits* restrict memory) {                  \
    Word##bits word;                                                                                 \
    _Pragma("unroll") for (int lane = 0; lane < LANES; ++lane) word.lane[lane] = memory[lane];       \
    return word;                                                                                     \
  }                                                                                                  \
  static inline void store##bits(__global Bits##bits* restrict memory, Word##bits word, int used) {  \
    _Pragma("unroll") for (int lane = 0; lane < LANES; ++lane) {                                     \
      if (lane < used) memory[lane] = word.lane[lane];                                               \
    }                                                                                                \
  }

PORT(8) PORT(16) PORT(32) PORT(64)
