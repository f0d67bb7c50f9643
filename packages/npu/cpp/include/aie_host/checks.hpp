// Checks on plain C++. The simulator puts the calls of the first two into a kernel's text as it compiles it.
#pragma once

#include <type_traits>

#include "core.hpp"

namespace aie::detail {

// Counts the rounds of a loop that has promised AMD's compiler a number of them.
class PromisedLoop {
 public:
  constexpr explicit PromisedLoop(Site site = Site::here()) : site_(site) {}

  constexpr PromisedLoop at_least(long rounds) { return between(rounds, most_); }
  constexpr PromisedLoop at_most(long rounds) { return between(least_, rounds); }
  constexpr PromisedLoop between(long least, long most = __LONG_MAX__) {
    least_ = least;
    most_ = most;
    return *this;
  }

  constexpr PromisedLoop tested_after_each() {
    rounds_ = 1;
    return *this;
  }

  AIE_HOST_INLINE constexpr bool starts() { return ++starts_ == 1; }

  AIE_HOST_INLINE constexpr bool goes_on(bool condition) {
    if (condition) {
      ++rounds_;
    } else if ((rounds_ < least_ || rounds_ > most_) && !std::is_constant_evaluated()) [[unlikely]] {
      aie::detail::warn(
          "%s:%d: the loop's iteration count is %ld, but it promises at %s %ld; AMD's compiler relies on "
          "that, so a card may hang or give wrong results. Correct the promise, or change the sizes",
          site_.file, site_.line, rounds_, rounds_ < least_ ? "least" : "most",
          rounds_ < least_ ? least_ : most_);
    }
    return condition;
  }

 private:
  Site site_;
  long least_ = 0, most_ = __LONG_MAX__, rounds_ = 0;
  int starts_ = 0;
};

// `1 << n` becomes `1 << aie_host_shift << n`. A core has one shift instruction, whose count has a sign, and
// AMD's own kernels count on `1 << -1` being 0. The host would give 2^31.
struct ShiftMark {};

template <class T>
struct Shifted {
  T value;
};

template <class T>
AIE_HOST_INLINE constexpr decltype(auto) operator<<(T&& left, ShiftMark) {
  if constexpr (std::is_integral_v<std::remove_cvref_t<T>>) {
    return Shifted<decltype(+left)>{left};
  } else {
    return static_cast<T&&>(left);
  }
}

template <class T, class Count>
AIE_HOST_INLINE constexpr T operator<<(Shifted<T> left, Count given) {
  const auto count = static_cast<long>(given);
  if (count >= 0 && count < long(8 * sizeof(T))) [[likely]] {
    return left.value << count;
  }
  aie::detail::warn("a kernel shifts %lld left by %ld, which C++ leaves undefined; it is taken as %s",
                    static_cast<long long>(left.value), count, count < 0 ? "a shift to the right" : "zero");
  return count < 0 && -count < long(8 * sizeof(T)) ? T(std::make_unsigned_t<T>(left.value) >> -count) : 0;
}

// What -fsanitize=shift-exponent tells its handler of a shift.
struct ShiftReport {
  struct Type {
    uint16_t kind;
    uint16_t is_signed : 1, log2_bits : 15;
  };

  const char* file;
  uint32_t line, column;
  const Type *value_type, *count_type;
};

}  // namespace aie::detail

inline constexpr aie::detail::ShiftMark aie_host_shift;

// Any other shift whose count is out of range. The host goes on with the count modulo the width.
extern "C" __attribute__((weak, visibility("hidden"))) void __ubsan_handle_shift_out_of_bounds(void* data,
                                                                                               void*,
                                                                                               void* bits) {
  const auto& report = *static_cast<const aie::detail::ShiftReport*>(data);
  const int width = 1 << report.value_type->log2_bits;
  const int unused = report.count_type->log2_bits < 6 ? 64 - (1 << report.count_type->log2_bits) : 0;
  const long count = long(reinterpret_cast<uintptr_t>(bits) << unused) >> unused;
  if (count < 0) {
    aie::detail::fault({report.file, int(report.line)},
                       "shifts by %ld, which C++ leaves undefined, and the host cannot do as a core does; "
                       "shift the other way when the count is negative",
                       count);
  }
  aie::detail::warn(
      "%s:%u: a shift of %d bits by %ld is undefined in C++, and a card may give another result", report.file,
      report.line, width, count);
}
