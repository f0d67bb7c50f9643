// Named bindings. The host generates a constant of one of these types for each `args::`, `dfb::`, `sem::`,
// `tensor::` and `scratch::` name.
#pragma once

#include "api/tensor/tensor_accessor_args.h"

#define TT_KERNEL static FORCE_INLINE

namespace experimental {

template <typename T>
struct RtaArg {
  uint32_t byte_offset;
};
template <typename T>
struct CrtaArg {
  uint32_t byte_offset;
};
template <typename T>
struct CtaVal {
  T value;
};

template <typename T>
T get_arg(RtaArg<T> argument, SourceLine at = {}) {
  return get_arg_val<T>(argument.byte_offset / sizeof(uint32_t), at);
}
template <typename T>
T get_arg(CrtaArg<T> argument, SourceLine at = {}) {
  return get_common_arg_val<T>(argument.byte_offset / sizeof(uint32_t), at);
}
template <typename T>
constexpr T get_arg(CtaVal<T> argument) {
  return argument.value;
}

}  // namespace experimental

namespace internal {

template <size_t length>
struct TemplateString {
  char text[length];

  constexpr TemplateString(const char (&given)[length]) {
    for (size_t i = 0; i < length; ++i) text[i] = given[i];
  }
  constexpr bool operator==(const char* other) const { return tensix::same_text(text, other); }
};

}  // namespace internal

namespace binding_details {

struct LLKMetadata {
  uint8_t format = 0xff, face_r_dim = 16, face_c_dim = 16, num_faces_r_dim = 2, num_faces_c_dim = 2;
};

}  // namespace binding_details

namespace dfb {
enum AccessPattern : uint8_t { STRIDED, ALL, BLOCKED, UNKNOWN };
}

template <dfb::AccessPattern producer = dfb::UNKNOWN, dfb::AccessPattern consumer = dfb::UNKNOWN>
struct DFBBindingToken {
  uint16_t id;

  constexpr explicit DFBBindingToken(uint16_t index, binding_details::LLKMetadata = {}) : id(index) {}
  constexpr operator uint32_t() const { return id; }
};

enum class SemScope : uint8_t { LOCAL_NONATOMIC, DM_LOCAL_CACHED, EXTERNAL, COMPUTE_ATOMIC };

struct SemaphoreBindingToken {
  uint32_t id;
  SemScope scope;
};

struct ScratchpadBindingToken {
  uint32_t address_argument, bytes;
  binding_details::LLKMetadata metadata;

  constexpr explicit ScratchpadBindingToken(uint32_t argument, uint32_t size,
                                            binding_details::LLKMetadata llk = {})
      : address_argument(argument), bytes(size), metadata(llk) {}
};

namespace tensor_accessor {

// Its address is a common argument, and any others of the buffer's follow that.
template <uint32_t offset, uint32_t address_byte>
struct TensorBindingToken {
  using args_t = TensorAccessorArgs<offset>;
  static constexpr args_t args{};
  static constexpr uint32_t addr_crta_offset = address_byte;

  constexpr explicit TensorBindingToken(binding_details::LLKMetadata = {}) {}
};

// What `get_token_if_present` points to when there is none.
struct NullTensorBindingToken {
  NullTensorBindingToken() = delete;
};

}  // namespace tensor_accessor
