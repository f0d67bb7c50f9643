// Where L1 lives on the host.
#include "mapping.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <new>
#include <system_error>

#include "chip.hpp"

namespace anytile::tensix {
namespace {

constexpr uint32_t largest_l1 = 2 << 20;
constexpr std::size_t max_cores = 140;

void* map(uint32_t address, std::size_t bytes, int protection, int flags, int file, std::size_t offset) {
  void* start = mmap(reinterpret_cast<void*>(uintptr_t{address}), bytes, protection, flags, file, offset);
  if (start != MAP_FAILED) return start;
  if (errno == ENOMEM) throw std::bad_alloc();
  throw std::system_error(
      errno, std::generic_category(),
      errno == EPERM || errno == EACCES
          ? "cannot map a core's L1 at its own addresses (vm.mmap_min_addr must be at most 65536)"
          : "cannot map a core's L1 at its own addresses");
}

}  // namespace

CoreMemories::CoreMemories(std::size_t cores, uint32_t start, uint32_t bytes) : start_(start) {
  const std::size_t page = getpagesize();
  slot_ = (bytes + page - 1) / page * page;
  size_ = cores * slot_;
  try {
    file_ = memfd_create("anytile-l1", MFD_CLOEXEC);
    if (file_ < 0 || ftruncate(file_, size_) != 0) {
      throw std::system_error(errno, std::generic_category(), "cannot make the file that holds L1");
    }
    all_ = static_cast<std::byte*>(map(0, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0));
    window_ = map(start, slot_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE,
                  -1, 0);
  } catch (...) {
    release();
    throw;
  }
}

void CoreMemories::release() {
  if (window_) munmap(window_, slot_);
  if (all_) munmap(all_, size_);
  if (file_ >= 0) close(file_);
}

void CoreMemories::show(int core) const {
  map(start_, slot_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file_, core * slot_);
}

void CoreMemories::hide() const { mprotect(window_, slot_, PROT_NONE); }

const CoreMemories& l1_memories() {
  static const auto* only = new CoreMemories(max_cores, zeros_address, largest_l1 - zeros_address);
  return *only;
}

}  // namespace anytile::tensix
