// Guarded memory. An object has a margin of known bytes on each side, and read-only pages beyond those:
// a small overrun shows in the margin, a large one crashes, and a load past the end is harmless, as it is
// on the chips.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <new>
#include <utility>

#include "state.hpp"

namespace anytile::sim {
namespace {

constexpr std::size_t margin_bytes = 64;
constexpr std::size_t block_guard_bytes = std::size_t{1} << 16;
constexpr std::size_t max_spare_bytes = std::size_t{64} << 20;
constexpr std::byte canary{0xa5};

std::multimap<std::size_t, std::byte*> spare_pages;
std::size_t spare_bytes = 0;

std::size_t round_up(std::size_t value, std::size_t unit) { return (value + unit - 1) / unit * unit; }

std::byte* take_pages(std::size_t bytes) {
  if (auto spare = spare_pages.extract(bytes)) {
    spare_bytes -= bytes;
    return spare.mapped();
  }
  void* guard = mmap(nullptr, bytes + 2 * block_guard_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (guard == MAP_FAILED) throw std::bad_alloc();
  std::byte* pages = static_cast<std::byte*>(guard) + block_guard_bytes;
  if (mprotect(pages, bytes, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  return pages;
}

// Every byte is compared, with no early exit, so that the loop vectorises.
bool intact(const std::byte* first, const std::byte* last) {
  std::byte difference{};
  for (; first != last; ++first) difference |= *first ^ canary;
  return difference == std::byte{};
}

}  // namespace

BlockState::BlockState(const char* name, std::size_t bytes) : label(name) {
  const std::size_t padded = round_up(bytes, margin_bytes);
  page_bytes = round_up(padded + 2 * margin_bytes, static_cast<std::size_t>(getpagesize()));
  pages = take_pages(page_bytes);
  data = pages + page_bytes - margin_bytes - padded;
  size = bytes;
  std::fill(pages, data, canary);
  std::fill(data, data + size, poison);
  std::fill(data + size, pages + page_bytes, canary);
}

BlockState::~BlockState() {
  if (spare_bytes + page_bytes <= max_spare_bytes) {
    spare_pages.emplace(page_bytes, pages);
    spare_bytes += page_bytes;
  } else {
    munmap(pages - block_guard_bytes, page_bytes + 2 * block_guard_bytes);
  }
}

std::optional<std::ptrdiff_t> BlockState::trespass(std::size_t reach) const {
  const std::byte *start = data, *end = data + size;
  const std::byte* first = start - std::min<std::size_t>(reach, start - pages);
  const std::byte* last = end + std::min<std::size_t>(reach, pages + page_bytes - end);
  const auto changed = [](std::byte value) { return value != canary; };
  if (!intact(end, last)) return std::find_if(end, last, changed) - start;
  if (!intact(first, start)) return std::find_if(first, start, changed) - start;
  return std::nullopt;
}

bool BlockState::guards(const void* address) const {
  return reinterpret_cast<std::uintptr_t>(address) -
             reinterpret_cast<std::uintptr_t>(pages - block_guard_bytes) <
         page_bytes + 2 * block_guard_bytes;
}

void Block::check(Site site) const {
  const auto& self = *static_cast<const BlockState*>(this);
  if (auto offset = self.trespass(margin_bytes)) {
    fault(site, "wrote outside %s: at byte %td of its %zu", self.label.c_str(), *offset, size);
  }
}

FencedCopy::FencedCopy(const char* name, const void* original, std::size_t bytes) : label(name) {
  const std::size_t before_fence = block_guard_bytes + round_up(bytes, block_guard_bytes);
  void* mapped = mmap(nullptr, before_fence + block_guard_bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  pages = static_cast<std::byte*>(mapped);
  fence = pages + before_fence;
  data = fence - bytes;
  if (bytes > 0) std::memcpy(data, original, bytes);
  mprotect(pages, before_fence, PROT_READ);
  mprotect(fence, block_guard_bytes, PROT_NONE);
}

FencedCopy::~FencedCopy() { munmap(pages, fence - pages + block_guard_bytes); }

bool FencedCopy::gives_way(const void* address, const void* instruction) {
  if (address < fence || address >= fence + block_guard_bytes || !std::exchange(is_fenced, false))
    return false;
  const std::string line = spell_with_callers(code_site(static_cast<const char*>(instruction) + 1));
  warn("%s: %s reads outside %s: at byte %td of its %td", line.c_str(), current->name(), label.c_str(),
       static_cast<const std::byte*>(address) - data, fence - data);
  return mprotect(fence, block_guard_bytes, PROT_READ) == 0;
}

std::byte* Engine::add_fenced_copy(const char* name, const void* data, std::size_t bytes) {
  return active->copies.emplace_back(name, data, bytes).data;
}

Block& Engine::add_block(const char* name, std::size_t bytes) {
  return active->blocks.emplace_back(name, bytes);
}

void Engine::describe_memory(const void* start, std::size_t bytes, const char* description) {
  active->regions.push_back({static_cast<const std::byte*>(start), bytes, description});
}

}  // namespace anytile::sim
