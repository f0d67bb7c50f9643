// Circular buffers and L1 pointers as objects, for kernels of both kinds.
#pragma once

#include "anytile/tensix/kernel.hpp"

class CircularBuffer {
 public:
  enum class AddrSelector { WRITE_PTR, READ_PTR };

  constexpr explicit CircularBuffer(uint32_t cb) : cb_(cb) {}

  constexpr uint32_t get_cb_id() const { return cb_; }
  constexpr uint32_t get_tile_size() const { return ::get_tile_size(cb_); }
  constexpr uint32_t get_tile_hw() const { return ::get_tile_hw(cb_); }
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

  uint32_t get_write_ptr(SourceLine at = {}) const { return tensix::ring(at, cb_).back; }
  uint32_t get_read_ptr(SourceLine at = {}) const { return tensix::ring(at, cb_).front; }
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

  constexpr uint16_t get_id() const { return get_cb_id(); }
  uint32_t get_entry_size(SourceLine at = {}) const { return tensix::ring(at, get_id()).page_size; }
  uint32_t get_stride_size(SourceLine at = {}) const { return get_entry_size(at); }
  uint32_t get_total_num_entries(SourceLine at = {}) const { return tensix::ring(at, get_id()).pages; }
  uint32_t get_total_size_bytes(SourceLine at = {}) const {
    return get_entry_size(at) * get_total_num_entries(at);
  }
  void finish() const {}
};

template <CircularBuffer::AddrSelector end>
struct CircularBufferView {
  const CircularBuffer& cb;
};

template <CircularBuffer::AddrSelector end>
constexpr CircularBufferView<end> use(const CircularBuffer& cb) {
  return {cb};
}

template <typename T, typename Address = uintptr_t>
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

// These classes began in a namespace of this name.
namespace experimental {
using ::CircularBuffer;
using ::CoreLocalMem;
using ::DataflowBuffer;
using ::use;
}  // namespace experimental
