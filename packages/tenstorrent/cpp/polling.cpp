// Loops that wait for another kernel without a call that blocks.
//
// Such a loop has to yield, and the engine takes endless yielding for a deadlock. But a long loop that merely
// reads one word looks the same from outside. The difference is that a stuck kernel's registers and stack
// stop changing. One whose state keeps changing yields ever less often, and so ends, or meets the time-out.
#include <algorithm>

#include "chip.hpp"

namespace anytile::tensix {
namespace {

constexpr uint32_t yields_before_doubt = 128;
constexpr uint32_t max_skipped_yields = 1 << 15;

[[gnu::noinline, gnu::no_sanitize_address]] uint64_t hash_stack(const void* top) {
  uint64_t hash = 0;
  for (auto* word = static_cast<const uint64_t*>(__builtin_frame_address(0)); word < top; ++word) {
    hash = (std::rotl(hash, 5) ^ *word) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

[[gnu::noinline]] uint64_t hash_state(const void* stack_top) {
  __builtin_unwind_init();  // puts the callers' registers on the stack
  const uint64_t hash = hash_stack(stack_top);
  asm volatile("" ::: "memory");  // and keeps them there, as a tail call would not
  return hash;
}

}  // namespace

void Processor::poll(Site site) {
  if (polling.to_skip > 0) return void(--polling.to_skip);
  if (++polling.yields > yields_before_doubt) {
    const uint64_t state = hash_state(stack_top);
    const bool stuck = std::ranges::find(polling.states, state) != polling.states.end();
    polling.states[polling.yields % polling.states.size()] = state;
    polling.to_skip = polling.skipped = stuck ? 0 : std::min(2 * polling.skipped + 1, max_skipped_yields);
  }
  end_turn();
  sim::poll(site);
}

}  // namespace anytile::tensix
