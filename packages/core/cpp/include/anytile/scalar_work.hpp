// The count of a kernel's scalar work. anytile/_jit/scalar_work.py puts the calls of `anytile_spend` in its
// text. The count is static data, so each actor that is attached to the library has its own.
#pragma once

#include <cstdint>

#pragma GCC visibility push(hidden)
namespace anytile::sim {

struct ScalarWork {
  std::uint64_t issued = 0;   // instructions that may run beside those of other units
  std::uint64_t stalled = 0;  // cycles in which nothing else runs
};

namespace scalar_work {

struct File {
  void (*take)(ScalarWork& total);
  const File* next;
};
inline const File* files = nullptr;

// No pointer can reach these, so the compiler keeps them in registers, and often sums a loop's in one step.
static std::uint64_t issued, stalled;

static void take(ScalarWork& total) {
  total.issued += issued, total.stalled += stalled;
  issued = stalled = 0;
}
static const File this_file{take, files};
[[maybe_unused]] static const bool is_listed = (files = &this_file);

}  // namespace scalar_work

// What all the library's files have counted since the last call.
inline ScalarWork take_scalar_work() {
  ScalarWork total;
  for (const auto* file = scalar_work::files; file; file = file->next) file->take(total);
  return total;
}

}  // namespace anytile::sim
#pragma GCC visibility pop

[[gnu::always_inline, gnu::artificial]] static constexpr inline void anytile_spend(unsigned issued,
                                                                                   unsigned stalled) {
  if (__builtin_is_constant_evaluated()) return;
  anytile::sim::scalar_work::issued += issued;
  anytile::sim::scalar_work::stalled += stalled;
}
