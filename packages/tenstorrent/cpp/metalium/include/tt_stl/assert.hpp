#pragma once

#include <fmt/core.h>

namespace tt::detail {

[[noreturn]] void fail(const char* macro, const char* file, int line, const char* condition,
                       std::string_view pattern = "", const auto&... values) {
  throw std::runtime_error(
      fmt::format("{} @ {}:{}: {}\n{}", macro, file, line, condition, fmt::format(pattern, values...)));
}

}  // namespace tt::detail

#define TT_THROW(...) ::tt::detail::fail("TT_THROW", __FILE__, __LINE__, "" __VA_OPT__(, ) __VA_ARGS__)
#define TT_FATAL(condition, ...) \
  ((condition) ? void()          \
               : ::tt::detail::fail("TT_FATAL", __FILE__, __LINE__, #condition __VA_OPT__(, ) __VA_ARGS__))
#ifdef DEBUG
#define TT_ASSERT TT_FATAL
#else
#define TT_ASSERT(condition, ...) void(sizeof(!(condition)))
#endif
