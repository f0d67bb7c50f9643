// Leaves each kernel's C++ signature in its library, as text. _simulator/signatures.py reads it from the
// file.
#pragma once

#include <type_traits>

#include "scalar.hpp"

namespace aie::detail {

struct Absent {};

// A letter of Python's `struct`, with `e` for bfloat16 and `v` for void. A pointer's is a capital.
template <class Given>
constexpr char type_letter() {
  using T = std::remove_cv_t<Given>;
  if constexpr (std::is_pointer_v<T> || std::is_reference_v<T>) {
    using Element =
        std::conditional_t<std::is_pointer_v<T>, std::remove_pointer_t<T>, std::remove_reference_t<T>>;
    const char element = type_letter<std::remove_all_extents_t<Element>>();
    return element >= 'a' ? element - 'a' + 'A' : 'V';
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    return sizeof(T) == 1 ? 'b' : sizeof(T) == 2 ? 'h' : sizeof(T) == 4 ? 'i' : 'q';
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? 'f' : 'd';
  } else {
    return std::is_void_v<T>             ? 'v'
           : std::is_same_v<T, bfloat16> ? 'e'
           : std::is_same_v<T, Absent>   ? '!'
                                         : '?';
  }
}

template <unsigned N, class Result, class... Parameters>
constexpr auto signature(int, const char (&heading)[N], Result (*)(Parameters...)) {
  struct {
    char heading[N - 1], letters[sizeof...(Parameters) + 2];
  } text{{}, {type_letter<Result>(), type_letter<Parameters>()...}};
  for (unsigned i = 0; i < N - 1; ++i) text.heading[i] = heading[i];
  return text;
}

}  // namespace aie::detail

// `::name` finds the stand-in only if the file has no such name. An overloaded one leaves no signature.
#define AIE_HOST_SIGNATURE(name)                                                       \
  namespace aie_host_absent {                                                          \
  void name(::aie::detail::Absent);                                                    \
  }                                                                                    \
  using namespace aie_host_absent;                                                     \
  [[gnu::used]] static constexpr auto aie_host_signature_##name = [](auto dependent) { \
    if constexpr (requires { ::aie::detail::signature(dependent, " ", &::name); }) {   \
      return ::aie::detail::signature(dependent, "\1signature " #name " ", &::name);   \
    } else {                                                                           \
      return 0;                                                                        \
    }                                                                                  \
  }(0);
