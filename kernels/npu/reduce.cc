// The sum, least and greatest of an array, under mlir-aie's names. Each writes one element.
#include "common.h"

namespace {

struct Add {
  static int32_t of(int32_t a, int32_t b) { return static_cast<int32_t>(uint32_t(a) + uint32_t(b)); }
  static auto lanewise(const auto& a, const auto& b) { return aie::add(a, b); }
  static auto across(const auto& v) { return aie::reduce_add(v); }
};

struct Min {
  static auto of(auto a, auto b) { return b < a ? b : a; }
  static auto lanewise(const auto& a, const auto& b) { return aie::min(a, b); }
  static auto across(const auto& v) { return aie::reduce_min(v); }
};

struct Max {
  static auto of(auto a, auto b) { return a < b ? b : a; }
  static auto lanewise(const auto& a, const auto& b) { return aie::max(a, b); }
  static auto across(const auto& v) { return aie::reduce_max(v); }
};

template <class Combine, class T>
T fold_scalars(const T* in, int count, T total) {
  for (int i = 0; i < count; ++i) total = Combine::of(total, in[i]);
  return total;
}

template <class Combine, class T>
T fold_vectors(const T* in, int count, T identity) {
  constexpr int lanes = 64 / sizeof(T);
  auto totals = aie::broadcast<T, lanes>(identity);
  int i = 0;
  PIPELINED for (; i + lanes <= count; i += lanes) totals =
      Combine::lanewise(totals, aie::load_v<lanes>(in + i));
  return fold_scalars<Combine, T>(in + i, count - i, Combine::across(totals));
}

}  // namespace

#define REDUCTION(name, suffix, T, Combine, identity)                       \
  void reduce_##name##_scalar##suffix(const T* in, T* out, int32_t count) { \
    *out = fold_scalars<Combine, T>(in, count, identity);                   \
  }                                                                         \
  void reduce_##name##_vector##suffix(const T* in, T* out, int32_t count) { \
    *out = fold_vectors<Combine, T>(in, count, identity);                   \
  }

extern "C" {

REDUCTION(add, , int32_t, Add, 0)
REDUCTION(min, , int32_t, Min, INT32_MAX)
REDUCTION(max, , int32_t, Max, INT32_MIN)
REDUCTION(max, _bfloat16, bfloat16, Max, bfloat16(-__builtin_inff()))

void compute_max(const int32_t* a, const int32_t* b, int32_t* out) { *out = Max::of(*a, *b); }
void compute_max_bfloat16(const bfloat16* a, const bfloat16* b, bfloat16* out) { *out = Max::of(*a, *b); }

}  // extern "C"
