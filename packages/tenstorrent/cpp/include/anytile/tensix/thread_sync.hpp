// How a compute kernel's threads wait for one another by hand.
//
// Each call has ended when it returns, so a wait for one of the thread's own units has nothing to do.
#pragma once

#include "api/compute/common.h"

namespace ckernel {

struct p_stall {
  enum : uint32_t {
    NONE = 0,
    THCON = 1,
    UNPACK0 = 2,
    UNPACK1 = 4,
    UNPACK = 6,
    PACK = 0x78,
    MATH = 0x80,
    TRISC_CFG = 0x2000,
    SFPU1 = 0x4000,
    WAIT_SFPU = 0x4000
  };
  enum : uint32_t {
    STALL_TDMA = 1,
    STALL_SYNC = 2,
    STALL_PACK = 4,
    STALL_UNPACK = 8,
    STALL_THCON = 0x20,
    STALL_MATH = 0x40,
    STALL_CFG = 0x80,
    STALL_SFPU = 0x100,
    STALL_THREAD = 0x1ff
  };
  enum : uint32_t { STALL_ON_ZERO = 1, STALL_ON_MAX = 2 };
};

inline void TTI_STALLWAIT(uint32_t, uint32_t) {}
inline void tensix_sync() {}

struct semaphore {
  enum : uint8_t {
    FPU_SFPU,
    MATH_PACK,
    UNPACK_TO_DEST,
    UNPACK_OPERAND_SYNC,
    PACK_DONE,
    UNPACK_SYNC,
    UNPACK_MATH_DONE,
    MATH_DONE
  };

  static constexpr uint16_t t6_sem(uint8_t index) { return 1 << index; }
};

inline void t6_semaphore_init(uint8_t index, uint8_t value, uint8_t max, SourceLine at = {}) {
  tensix::init_thread_semaphore(at, index, value, max);
}

// MATH_PACK is the one by which the threads pass Dst.
#define ANYTILE_SEMAPHORE(step)                                                                    \
  template <uint32_t stalled = p_stall::NONE>                                                      \
  void t6_semaphore_##step(uint8_t index, SourceLine at = {}) {                                    \
    if (index == semaphore::MATH_PACK) tensix::unsimulated("t6_semaphore_" #step " on MATH_PACK"); \
    tensix::step_thread_semaphore(at, index, tensix::SemaphoreStep::step);                         \
  }
ANYTILE_SEMAPHORE(post)
ANYTILE_SEMAPHORE(get)
ANYTILE_SEMAPHORE(wait_on_zero)
ANYTILE_SEMAPHORE(wait_on_max)
#undef ANYTILE_SEMAPHORE

// A pack thread that is to run the SFPU waits for Dst like this, and then aims the SFPU at its own part.
inline void TTI_SEMWAIT(uint32_t, uint32_t semaphores, uint32_t until, SourceLine at = {}) {
  if (semaphores != semaphore::t6_sem(semaphore::MATH_PACK) || until != p_stall::STALL_ON_ZERO)
    tensix::unsimulated("TTI_SEMWAIT for anything but the packer's turn at Dst");
  tile_regs_wait(at);
}

enum ConfigRegister { DEST_TARGET_REG_CFG_MATH_Offset_ADDR32 };

namespace packer {
struct Offset {};
inline Offset get_packer_dest_offset() { return {}; }
}  // namespace packer

inline void TT_SETC16(ConfigRegister, packer::Offset) {}

}  // namespace ckernel
