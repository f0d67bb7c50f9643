#pragma once

#include <cstddef>
#include <cstdint>

namespace anytile::tensix {

// A range of addresses that every core has its own memory for. Kernels cast addresses to pointers, so the
// running core's is also mapped at those very addresses. Throws std::bad_alloc if address space runs out.
class CoreMemories {
 public:
  CoreMemories(std::size_t cores, std::uint32_t start, std::uint32_t bytes);
  CoreMemories(const CoreMemories&) = delete;
  ~CoreMemories() { release(); }

  std::byte* of(int core) const { return all_ + core * slot_; }
  void show(int core) const;
  void hide() const;
  bool shows(const void* address) const { return reinterpret_cast<std::uintptr_t>(address) - start_ < slot_; }

 private:
  void release();

  std::uint32_t start_;
  std::size_t slot_, size_;
  int file_ = -1;
  std::byte* all_ = nullptr;
  void* window_ = nullptr;
};

// L1 from `zeros_address` up, kept for the life of the process.
const CoreMemories& l1_memories();

}  // namespace anytile::tensix
