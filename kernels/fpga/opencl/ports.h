// Moves words between global memory and a kernel. aoc merges each unrolled loop into one wide access.
#pragma once

#include "lanes.h"

#pragma OPENCL EXTENSION cl_intel_channels : enable
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL FP_CONTRACT OFF

// A kernel that is one pipeline, with no hardware for work-item ids.
#define SINGLE_WORK_ITEM __kernel __attribute__((max_global_work_dim(0), uses_global_work_offset(0)))

// Reads every lane, as a condition would split the access. So a buffer ends in 64 spare bytes.
static inline Elements load(__global const Element* restrict memory) {
  Elements word;
#pragma unroll
  for (int lane = 0; lane < LANES; ++lane) word.lane[lane] = memory[lane];
  return word;
}

static inline void store(__global Element* restrict memory, Elements word, int used) {
#pragma unroll
  for (int lane = 0; lane < LANES; ++lane) {
    if (lane < used) memory[lane] = word.lane[lane];
  }
}
