// What a kernel has before it includes anything, as under AMD's compilers. Every compile forces it in.
#pragma once

// Tuned for most other CPUs, GCC copies a vector 16 bytes at a time, and the whole load that follows stalls.
#if defined(__AVX2__) && !defined(__AVX512F__) && !defined(__clang__) && __GNUC__ >= 12
#pragma GCC target("tune=icelake-server")
#endif

#include "addressing.hpp"
#include "blocks.hpp"
#include "checks.hpp"
#include "intrinsics.hpp"
#include "lookup.hpp"
#include "memory.hpp"
#include "mmul.hpp"
#include "signature.hpp"
#include "streams.hpp"

// The host's clang would refuse the pragmas that mlir-aie's own copy of this header has for Peano.
#ifdef __clang__
#include "../aie_kernel_utils.h"
#endif

#define __aie__ 1
#define __AIECC__ 1
#define __PEANO__ 1
#if __AIE_ARCH__ == 20
#define __AIE2__
#define __AIE_ARCH_NAME__ AIE2
#define __AIE_ARCH_NAME_STR__ "AIE2"
#define AIE_VECTOR_LDST_ALIGN 32
#else
#define __AIE2P__
#define __AIE_ARCH_NAME__ AIE2P
#define __AIE_ARCH_NAME_STR__ "AIE2P"
#define AIE_VECTOR_LDST_ALIGN 64
#endif

#define restrict __restrict
#define __aie_inline __attribute__((always_inline))
#define __aie_noinline __attribute__((noinline))

// Hints on scheduling and memory banks, which mean nothing to the host.
#define __aie_dm_resource_a
#define __aie_dm_resource_b
#define __aie_dm_resource_c
#define __aie_dm_resource_d
#define __aie_dm_resource_ab
#define __aie_dm_resource_ac
#define __aie_dm_resource_ad
#define __aie_dm_resource_bc
#define __aie_dm_resource_bd
#define __aie_dm_resource_cd
#define __aie_dm_resource_stack
#define chess_allocate(...)
#define chess_flatten_loop
#define chess_keep_sw_loop
#define chess_loop_count(...)
#define chess_loop_range(...)
#define chess_modulo_scheduling_budget_ratio(...)
#define chess_no_hw_loop
#define chess_no_unroll
#define chess_peel_pipelined_loop(...)
#define chess_prepare_for_pipelining
#define chess_require_pipelining(...)
#define chess_storage(...)
#define chess_unroll_loop(...)
#define chess_unroll_loop_assuming_multiple(...)
#define chess_unroll_loop_preamble
#define chess_memory_fence() ((void)0)
#define chess_separator() ((void)0)
#define chess_separator_scheduler(...) ((void)0)
#define chess_separator_scheduler_local() ((void)0)
#define chess_copy(value) (value)
#define chess_const(value) __builtin_constant_p(value)
#define chess_manifest(condition) (__builtin_constant_p(condition) && (condition))
