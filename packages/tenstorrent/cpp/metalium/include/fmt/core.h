// The part of {fmt} that hosts count on Metalium to bring: `format`, `print` and `println`.
//
// A field is `{index:[[fill]align][+][#][0][width][.precision][type]}`. Numbers are written as {fmt} writes
// them, and anything else through its `<<`.
#pragma once

#include <concepts>
#include <cstdio>
#include <functional>
#include <initializer_list>
#include <ostream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>

namespace fmt {

struct format_error : std::runtime_error {
  using runtime_error::runtime_error;
};

namespace detail {

using Writer = std::function<void(std::ostream&)>;
using Argument = std::variant<long long, unsigned long long, float, double, Writer>;

template <typename T>
Argument argument(const T& value) {
  if constexpr (std::floating_point<T>) {
    return std::conditional_t<std::same_as<T, float>, float, double>(value);
  } else if constexpr (std::integral<T> && !std::same_as<T, bool> && !std::same_as<T, char>) {
    return std::conditional_t<std::is_signed_v<T>, long long, unsigned long long>(value);
  } else {
    return Writer([&value](std::ostream& out) { out << std::boolalpha << value; });
  }
}

std::string format(std::string_view pattern, std::initializer_list<Argument>);

}  // namespace detail

std::string format(std::string_view pattern, const auto&... values) {
  return detail::format(pattern, {detail::argument(values)...});
}

void print(std::FILE* file, std::string_view pattern, const auto&... values) {
  const std::string text = fmt::format(pattern, values...);
  std::fwrite(text.data(), 1, text.size(), file);
}
void print(std::ostream& out, std::string_view pattern, const auto&... values) {
  out << fmt::format(pattern, values...);
}
void print(std::string_view pattern, const auto&... values) { fmt::print(stdout, pattern, values...); }
void println(std::FILE* file, std::string_view pattern, const auto&... values) {
  fmt::print(file, "{}\n", fmt::format(pattern, values...));
}
void println(std::string_view pattern, const auto&... values) { fmt::println(stdout, pattern, values...); }

}  // namespace fmt
