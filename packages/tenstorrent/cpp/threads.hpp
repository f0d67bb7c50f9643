// The three threads of a compute kernel.
//
// The chip builds the kernel once for each, and a call of the API acts only on the threads that have a part
// in it. A source that cannot tell them apart is built once here, and runs as one Processor that is all
// three. Any other runs as three, which meet at the calls that they share and pass Dst between them.
#pragma once

#include "chip.hpp"

namespace anytile::tensix {

struct SplitThreads {
  // The math or the pack thread, as the unpack thread sees it.
  struct Partner {
    Processor* processor;
    sim::Channel* calls;
    const char* call = nullptr;
  };

  SplitThreads(Processor& unpack, Processor& math, Processor& pack, uint32_t dst_sections);

  std::array<Partner, 2> partners;
  sim::Channel& dst;
  uint32_t mailbox = 0;
  struct {
    sim::Channel* count = nullptr;
    uint32_t max = 0;
  } semaphores[8];
};

// A call that the unpack thread shares with others. It is true on the one that carries the call out, and the
// rest wait for as long as it lasts.
class SharedCall {
 public:
  SharedCall(Site site, const char* call, Threads needed = unpack_thread | math_thread)
      : self_(enter(site)), needed_(needed) {
    if (self_.threads != all_threads) [[unlikely]]
      meet(call);
  }
  ~SharedCall() {
    if (self_.threads == unpack_thread) [[unlikely]]
      dismiss();
  }

  explicit operator bool() const { return self_.threads & unpack_thread; }
  ComputeUnit& unit() const { return *self_.compute; }

 private:
  void meet(const char* call);
  void dismiss();

  Processor& self_;
  Threads needed_;
};

// The compute unit, if the running thread is the one that a call acts on.
inline ComputeUnit* unit_on(Threads thread, Site site) {
  const Processor& self = enter(site);
  return self.threads & thread ? self.compute.get() : nullptr;
}

}  // namespace anytile::tensix
