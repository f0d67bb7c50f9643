// What a kernel's compiled code calls for the options of anytile/_jit/kernels.py. The compiler's sanitizers
// put the calls in, and these take the place of their libraries.
#include <cstdlib>

#include "state.hpp"
#include "supervision.hpp"

namespace anytile::sim {

void (*on_access)(const void*, std::size_t, bool, const void*) = nullptr;

namespace {

[[noreturn]] void refuse(Site site, const char* cause) {
  if (!current) die(cause);  // in the constructor of a static object
  fault(site, "%s", cause);
}

inline void watch(const void* address, std::size_t bytes, bool is_store, const void* caller) {
  if (on_access && current) on_access(address, bytes, is_store, caller);
}

}  // namespace
}  // namespace anytile::sim

#define ANYTILE_WATCH(address, bytes, is_store) \
  anytile::sim::watch(address, bytes, is_store, __builtin_return_address(0))

#define ANYTILE_SCALAR_HOOKS(bytes)                                                          \
  void __tsan_read##bytes(void* address) { ANYTILE_WATCH(address, bytes, false); }           \
  void __tsan_write##bytes(void* address) { ANYTILE_WATCH(address, bytes, true); }           \
  void __tsan_unaligned_read##bytes(void* address) { ANYTILE_WATCH(address, bytes, false); } \
  void __tsan_unaligned_write##bytes(void* address) { ANYTILE_WATCH(address, bytes, true); }

// The linker sends a kernel's calls of the C library to the first prefix, and Clang sends them to the second.
#define ANYTILE_BLOCK_HOOKS(prefix)                                                  \
  void* prefix##memmove(void* to, void* from, std::size_t bytes) {                   \
    ANYTILE_WATCH(from, bytes, false);                                               \
    ANYTILE_WATCH(to, bytes, true);                                                  \
    return __builtin_memmove(to, from, bytes);                                       \
  }                                                                                  \
  [[gnu::alias(#prefix "memmove")]] void* prefix##memcpy(void*, void*, std::size_t); \
  void* prefix##memset(void* to, int value, std::size_t bytes) {                     \
    ANYTILE_WATCH(to, bytes, true);                                                  \
    return __builtin_memset(to, value, bytes);                                       \
  }

// A testbench's use of the C++ library brings these in. They are not watched.
#define ANYTILE_ATOMIC_HOOK(bits, operation, builtin)                                                     \
  std::uint##bits##_t __tsan_atomic##bits##_##operation(volatile void* word, std::uint##bits##_t operand, \
                                                        int) {                                            \
    return builtin(static_cast<volatile std::uint##bits##_t*>(word), operand, __ATOMIC_SEQ_CST);          \
  }
#define ANYTILE_ATOMIC_HOOKS(bits)                                                                    \
  ANYTILE_ATOMIC_HOOK(bits, exchange, __atomic_exchange_n)                                            \
  ANYTILE_ATOMIC_HOOK(bits, fetch_add, __atomic_fetch_add)                                            \
  ANYTILE_ATOMIC_HOOK(bits, fetch_sub, __atomic_fetch_sub)                                            \
  ANYTILE_ATOMIC_HOOK(bits, fetch_and, __atomic_fetch_and)                                            \
  ANYTILE_ATOMIC_HOOK(bits, fetch_or, __atomic_fetch_or)                                              \
  ANYTILE_ATOMIC_HOOK(bits, fetch_xor, __atomic_fetch_xor)                                            \
  std::uint##bits##_t __tsan_atomic##bits##_load(const volatile void* word, int) {                    \
    return __atomic_load_n(static_cast<const volatile std::uint##bits##_t*>(word), __ATOMIC_SEQ_CST); \
  }                                                                                                   \
  void __tsan_atomic##bits##_store(volatile void* word, std::uint##bits##_t value, int) {             \
    __atomic_store_n(static_cast<volatile std::uint##bits##_t*>(word), value, __ATOMIC_SEQ_CST);      \
  }                                                                                                   \
  bool __tsan_atomic##bits##_compare_exchange_strong(volatile void* word, void* expected,             \
                                                     std::uint##bits##_t value, int, int) {           \
    return __atomic_compare_exchange_n(static_cast<volatile std::uint##bits##_t*>(word),              \
                                       static_cast<std::uint##bits##_t*>(expected), value, false,     \
                                       __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);                           \
  }                                                                                                   \
  [[gnu::alias("__tsan_atomic" #bits "_compare_exchange_strong")]] bool                               \
  __tsan_atomic##bits##_compare_exchange_weak(volatile void*, void*, std::uint##bits##_t, int, int);

#define ANYTILE_HEAP_HOOK(symbol) [[gnu::alias("__wrap_malloc")]] void* __wrap_##symbol();

#pragma GCC visibility push(default)
extern "C" {
// clang-format off
ANYTILE_SCALAR_HOOKS(1) ANYTILE_SCALAR_HOOKS(2) ANYTILE_SCALAR_HOOKS(4) ANYTILE_SCALAR_HOOKS(8)
ANYTILE_SCALAR_HOOKS(16)
ANYTILE_BLOCK_HOOKS(__wrap_) ANYTILE_BLOCK_HOOKS(__tsan_)
ANYTILE_ATOMIC_HOOKS(8) ANYTILE_ATOMIC_HOOKS(16) ANYTILE_ATOMIC_HOOKS(32) ANYTILE_ATOMIC_HOOKS(64)

void* __wrap_malloc() {
  anytile::sim::refuse(anytile::sim::code_site(__builtin_return_address(0)),
                       "allocates from the heap, and this core has none; use an array of a fixed size, or a "
                       "buffer of the design");
}
ANYTILE_HEAP_HOOK(calloc) ANYTILE_HEAP_HOOK(realloc)
ANYTILE_HEAP_HOOK(aligned_alloc) ANYTILE_HEAP_HOOK(posix_memalign) ANYTILE_HEAP_HOOK(memalign)
ANYTILE_HEAP_HOOK(_Znwm) ANYTILE_HEAP_HOOK(_ZnwmSt11align_val_t) ANYTILE_HEAP_HOOK(_ZnwmRKSt9nothrow_t)
ANYTILE_HEAP_HOOK(_Znam) ANYTILE_HEAP_HOOK(_ZnamSt11align_val_t) ANYTILE_HEAP_HOOK(_ZnamRKSt9nothrow_t)

void __tsan_read_range(void* address, std::size_t bytes) { ANYTILE_WATCH(address, bytes, false); }
// clang-format on
void __tsan_write_range(void* address, std::size_t bytes) { ANYTILE_WATCH(address, bytes, true); }

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit(void*) {}
void __tsan_vptr_read(void**) {}
void __tsan_vptr_update(void**, void*) {}
void __tsan_atomic_thread_fence(int) {}
void __tsan_atomic_signal_fence(int) {}

// The sanitizer's record of the function starts as a `Site` does.
void __wrap___ubsan_handle_missing_return(const anytile::sim::Site* function) {
  anytile::sim::refuse(*function,
                       "falls off the end of a function that must return a value; add a return, or make the "
                       "function void");
}
}
#pragma GCC visibility pop
