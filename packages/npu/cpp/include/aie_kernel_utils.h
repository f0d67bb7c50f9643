// mlir-aie's loop hints. They guide AMD's schedulers. For the promised counts, see aie_host/checks.hpp.
#ifndef _AIE_KERNEL_UTILS_
#define _AIE_KERNEL_UTILS_

#define AIE_ALLOCATE(...)
#define AIE_KEEP_FREE_FOR_PIPELINING(...)
#define AIE_KEEP_SW_LOOP
#define AIE_LOOP_FLATTEN
#define AIE_LOOP_GPR_REALLOC
#define AIE_LOOP_HINT(...)
#define AIE_LOOP_MAX_ITERATION_COUNT(...)
#define AIE_LOOP_MIN_ITERATION_COUNT(...)
#define AIE_LOOP_NO_UNROLL
#define AIE_LOOP_RANGE(...)
#define AIE_LOOP_UNROLL(...)
#define AIE_LOOP_UNROLL_FULL
#define AIE_MODULO_SCHEDULING_BUDGET_RATIO(...)
#define AIE_NO_HW_LOOP
#define AIE_NO_PREPARE_FOR_PIPELINING
#define AIE_PEEL_PIPELINED_LOOP(...)
#define AIE_PREPARE_FOR_PIPELINING
#define AIE_PREPARE_FOR_POSTPIPELINING
#define AIE_TRY_INITIATION_INTERVAL(...)

// On the chip, this picks a pipelined loop when there are enough rounds for one.
#define VERSIONED_LOOP(least_rounds, rounds, body, ...)                        \
  do {                                                                         \
    for (int round_left_ = (rounds); round_left_ > 0; --round_left_) (body)(); \
  } while (false)

#endif
