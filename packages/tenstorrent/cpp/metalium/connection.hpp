// The line to the simulator, which is a Python process that this one starts. See _sdk/server.py.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace anytile::metalium {

// A value, as JSON text.
struct Json {
  std::string text = "null";

  Json() = default;
  Json(std::integral auto number) : text(std::to_string(number)) {}
  Json(std::string_view);
  Json(const char* string) : Json(std::string_view(string)) {}
  Json(const std::string& string) : Json(std::string_view(string)) {}
  template <typename T>
  Json(const std::optional<T>& value) : Json(value ? Json(*value) : Json()) {}

  static Json list(std::initializer_list<Json> items) { return each(items); }
  static Json object(std::initializer_list<std::pair<const char*, Json>>);
  static Json each(const auto& items) {
    return each(items, [](const auto& item) { return Json(item); });
  }
  static Json each(const auto& items, auto convert) {
    Json all;
    all.text = "[";
    for (const auto& item : items) all.text += (all.text.size() > 1 ? "," : "") + Json(convert(item)).text;
    all.text += ']';
    return all;
  }
};

[[noreturn]] void end_process(std::string_view message);

// Calls a method of the server's, with `sent` after its arguments, and returns the numbers of its answer. The
// answer's bytes fill `received`. Throws what the server refuses, and ends the process at a hang or a fault.
std::vector<uint32_t> call(const char* method, const Json& arguments, std::span<const std::byte> sent = {},
                           std::span<std::byte> received = {});

}  // namespace anytile::metalium
