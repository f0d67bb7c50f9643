// Several accessors at once. A kernel gets this along with the standard headers, which it needs.
#pragma once

#include <array>
#include <tuple>
#include <utility>

#include "api/tensor/tensor_accessor.h"

template <uint32_t count, uint32_t first>
constexpr auto make_tensor_accessor_args_tuple() {
  return []<size_t... n>(std::index_sequence<n...>) {
    return std::make_tuple(
        TensorAccessorArgs<tensor_accessor::detail::get_tensor_accessor_args_cta_offset<n, first>()>()...);
  }(std::make_index_sequence<count>());
}

// Their addresses are the run-time arguments from `first` on.
template <typename... Args>
auto make_tensor_accessor_tuple(const std::tuple<Args...>& args, uint32_t first) {
  return [&]<size_t... n>(std::index_sequence<n...>) {
    return std::make_tuple(TensorAccessor(std::get<n>(args), get_arg_val<uint32_t>(first + n))...);
  }(std::index_sequence_for<Args...>());
}

template <typename... Tokens>
auto make_tensor_accessors(const std::tuple<Tokens...>& tokens) {
  return std::apply([](const auto&... token) { return std::make_tuple(TensorAccessor(token)...); }, tokens);
}

template <typename... Accessors>
auto make_abstract_tensor_accessor_wrappers(const std::tuple<Accessors...>& accessors) {
  return std::apply(
      [](const auto&... each) { return std::array<AbstractTensorAccessorWrapper, sizeof...(each)>{each...}; },
      accessors);
}
