// Circular buffers and L1 pointers as objects, for kernels of both kinds.
#pragma once

#include "anytile/tensix/bindings.hpp"

template <typename T, typename Address = uintptr_t>
class CoreLocalMem;

// Metalium's locks only tell its debugger what a kernel is using.
template <typename T>
struct ScopedLock {
  uint32_t address;

  CoreLocalMem<T> get_ptr() const { return address; }
  template <typename U>
  CoreLocalMem<U> get_ptr() const {
    return address;
  }
};

class CircularBuffer {
 public:
  enum class AddrSelector { WRITE_PTR, READ_PTR };

  constexpr explicit CircularBuffer(uint32_t cb) : cb_(cb) {}

  constexpr uint32_t get_cb_id() const { return cb_; }
  constexpr uint32_t get_tile_size() const { return ::get_tile_size(cb_); }
  constexpr uint32_t get_tile_hw() const { return ::get_tile_hw(cb_); }
  constexpr uint32_t get_tile_r_dim() const { return unpack_tile_r_dim[cb_]; }
  constexpr uint32_t get_tile_c_dim() const { return unpack_tile_c_dim[cb_]; }
  constexpr uint32_t get_face_r_dim() const { return unpack_tile_face_r_dim[cb_]; }
  constexpr uint32_t get_tile_num_faces() const { return ::get_tile_num_faces(cb_); }
  constexpr DataFormat get_dataformat() const { return ::get_dataformat(cb_); }

  void reserve_back(uint32_t pages, SourceLine at = {}) const { tensix::reserve(at, cb_, pages); }
  void push_back(uint32_t pages, SourceLine at = {}) const { tensix::push(at, cb_, pages); }
  void wait_front(uint32_t pages, SourceLine at = {}) const { tensix::wait(at, cb_, pages); }
  void pop_front(uint32_t pages, SourceLine at = {}) const { tensix::pop(at, cb_, pages); }
  bool pages_reservable_at_back(uint32_t pages, SourceLine at = {}) const {
    return tensix::try_reserve(at, cb_, pages);
  }
  bool pages_available_at_front(uint32_t pages, SourceLine at = {}) const {
    return tensix::try_wait(at, cb_, pages);
  }

  uint32_t get_write_ptr(SourceLine at = {}) const { return tensix::pointer(at, cb_, true); }
  uint32_t get_read_ptr(SourceLine at = {}) const { return tensix::pointer(at, cb_, false); }
  uint32_t get_tile_address(uint32_t tile, SourceLine at = {}) const {
    const tensix::Ring ring = tensix::ring(at, cb_);
    return tensix::from_unpack_thread(at, ring.front + tile * ring.page_size);
  }
  template <typename T = uint32_t>
  T read_tile_value(uint32_t tile, uint32_t element, SourceLine at = {}) const {
    [[maybe_unused]] const uintptr_t address = get_tile_address(tile, at);
    union {
      uint32_t word = 0;
      T value;
    } read;
    static_assert(sizeof read == sizeof(uint32_t), "read_tile_value reads at most 32 bits");
#if !defined(COMPILE_FOR_TRISC) || defined(TRISC_UNPACK)
    read.value = reinterpret_cast<volatile T*>(address)[element];
#endif
    read.word = tensix::from_unpack_thread(at, read.word);
    return read.value;
  }

 private:
  uint32_t cb_;
};

// On Wormhole and Blackhole a dataflow buffer is a circular buffer.
class DataflowBuffer : public CircularBuffer {
 public:
  constexpr DataflowBuffer(uint32_t id) : CircularBuffer(id) {}
  template <auto... patterns>
  constexpr DataflowBuffer(DFBBindingToken<patterns...> token) : CircularBuffer(token) {}

  constexpr uint16_t get_id() const { return get_cb_id(); }
  uint32_t get_entry_size(SourceLine at = {}) const { return tensix::ring(at, get_id()).page_size; }
  uint32_t get_stride_size(SourceLine at = {}) const { return get_entry_size(at); }
  uint32_t get_total_num_entries(SourceLine at = {}) const { return tensix::ring(at, get_id()).pages; }
  uint32_t get_total_size_bytes(SourceLine at = {}) const {
    return get_entry_size(at) * get_total_num_entries(at);
  }
  ScopedLock<volatile uint32_t> scoped_write_lock(uint32_t = 1, SourceLine at = {}) const {
    return {get_write_ptr(at)};
  }
  ScopedLock<const volatile uint32_t> scoped_read_lock(uint32_t = 1, SourceLine at = {}) const {
    return {get_read_ptr(at)};
  }
  void evil_set_write_ptr(uint32_t to, SourceLine at = {}) const {
    tensix::move_pointer(at, get_id(), true, to << cb_addr_shift);
  }
  void evil_set_read_ptr(uint32_t to, SourceLine at = {}) const {
    tensix::move_pointer(at, get_id(), false, to << cb_addr_shift);
  }
  void finish() const {}
};

using DataflowBufferAnyPattern = DataflowBuffer;

template <typename T>
inline constexpr bool is_dataflow_buffer_v = __is_same(T, DataflowBuffer);

template <CircularBuffer::AddrSelector end>
struct CircularBufferView {
  const CircularBuffer& cb;
};

template <CircularBuffer::AddrSelector end>
constexpr CircularBufferView<end> use(const CircularBuffer& cb) {
  return {cb};
}

template <typename T, typename Address>
class CoreLocalMem {
 public:
  CoreLocalMem(Address address) : address_(address) {}
  template <typename U>
  CoreLocalMem(U* pointer) : address_(reinterpret_cast<uintptr_t>(static_cast<T*>(pointer))) {}

  T* get_unsafe_ptr() const { return reinterpret_cast<T*>(address_); }
  uint32_t get_address() const { return address_; }
  T& operator[](uint32_t index) const { return get_unsafe_ptr()[index]; }
  T& operator*() const { return *get_unsafe_ptr(); }
  T* operator->() const { return get_unsafe_ptr(); }
  ScopedLock<T> scoped_lock(uint32_t) const { return {get_address()}; }
  explicit operator bool() const { return address_ != 0; }

  CoreLocalMem operator+(ptrdiff_t count) const { return get_unsafe_ptr() + count; }
  CoreLocalMem operator-(ptrdiff_t count) const { return get_unsafe_ptr() - count; }
  ptrdiff_t operator-(const CoreLocalMem& other) const { return get_unsafe_ptr() - other.get_unsafe_ptr(); }
  CoreLocalMem& operator+=(ptrdiff_t count) { return *this = *this + count; }
  CoreLocalMem& operator-=(ptrdiff_t count) { return *this = *this - count; }
  CoreLocalMem& operator++() { return *this += 1; }
  CoreLocalMem& operator--() { return *this -= 1; }
  CoreLocalMem operator++(int) { return ++*this - 1; }
  CoreLocalMem operator--(int) { return --*this + 1; }

  bool operator==(const CoreLocalMem&) const = default;
  bool operator<(const CoreLocalMem& other) const { return address_ < other.address_; }
  bool operator>(const CoreLocalMem& other) const { return other < *this; }
  bool operator<=(const CoreLocalMem& other) const { return !(other < *this); }
  bool operator>=(const CoreLocalMem& other) const { return !(*this < other); }

 private:
  uintptr_t address_;
};

// A stretch of L1 that the host sets aside for one kernel.
template <typename T>
class Scratchpad {
 public:
  explicit Scratchpad(const ScratchpadBindingToken& token, SourceLine at = {})
      : start_(get_common_arg_val<uint32_t>(token.address_argument, at)), token_(token) {}

  T& operator[](uint32_t index) const { return start_[index]; }
  uint32_t size() const { return token_.bytes / sizeof(T); }
  uint32_t size_in_bytes() const { return token_.bytes; }
  DataFormat get_dataformat() const { return DataFormat{token_.metadata.format}; }
  uint32_t get_base_address() const { return start_.get_address(); }
  CoreLocalMem<T> local_mem() const { return start_; }
  CoreLocalMem<T> begin() const { return start_; }
  CoreLocalMem<T> end() const { return start_ + size(); }
  auto scoped_lock(uint32_t first, uint32_t count) const { return (start_ + first).scoped_lock(count); }

 private:
  CoreLocalMem<T> start_;
  ScratchpadBindingToken token_;
};

// This core's part of a buffer in L1.
template <typename T>
class LocalTensorAccessor {
 public:
  template <uint32_t offset, uint32_t address_byte>
  explicit LocalTensorAccessor(tensor_accessor::TensorBindingToken<offset, address_byte>, SourceLine at = {})
      : start_(get_common_arg_val<uint32_t>(address_byte / 4, at)) {}
  explicit LocalTensorAccessor(const tensor_accessor::NullTensorBindingToken&) : start_(uintptr_t{0}) {}
  explicit LocalTensorAccessor(uint32_t address) : start_(address) {}

  T& operator[](uint32_t index) const { return start_[index]; }
  uint32_t get_bank_base_address() const { return start_.get_address(); }
  CoreLocalMem<T> local_mem() const { return start_; }
  auto scoped_lock(uint32_t first, uint32_t count) const { return (start_ + first).scoped_lock(count); }

 private:
  CoreLocalMem<T> start_;
};

// These classes began in a namespace of this name.
namespace experimental {
using ::CircularBuffer;
using ::CoreLocalMem;
using ::DataflowBuffer;
using ::use;
}  // namespace experimental
