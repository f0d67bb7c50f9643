// Kernel libraries. On a chip every core has its own copy of a kernel's static data. Here the library is
// loaded once, and its writable segment is swapped when another actor comes to run it.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <stdexcept>

#include "state.hpp"

namespace anytile::sim {
namespace {

struct Segment {
  ElfW(Addr) base;
  ElfW(Addr) start = 0, end = 0;
};

// Narrows `segment` to what stays writable, once relocated, in the object loaded at its base.
int find_statics(dl_phdr_info* object, std::size_t, void* found) {
  Segment& segment = *static_cast<Segment*>(found);
  if (object->dlpi_addr != segment.base) return 0;
  ElfW(Addr) read_only_end = 0;
  for (int index = 0; index < object->dlpi_phnum; ++index) {
    const ElfW(Phdr) & header = object->dlpi_phdr[index];
    if (header.p_type == PT_GNU_RELRO) read_only_end = header.p_vaddr + header.p_memsz;
    if (header.p_type == PT_LOAD && (header.p_flags & PF_W)) {
      segment.start = header.p_vaddr;
      segment.end = header.p_vaddr + header.p_memsz;
    }
  }
  segment.start = std::clamp(read_only_end, segment.start, segment.end);
  return 1;
}

}  // namespace

Library& Library::open(const char* path) {
  static std::map<std::string, LibraryState> loaded;
  if (auto known = loaded.find(path); known != loaded.end()) return known->second;

  void* handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  link_map* object = nullptr;
  if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0) throw std::runtime_error(dlerror());
  Segment segment{object->l_addr};
  dl_iterate_phdr(find_statics, &segment);

  LibraryState& library = loaded[path];
  library.handle = handle;
  library.statics_ = reinterpret_cast<std::byte*>(segment.base + segment.start);
  library.static_bytes_ = segment.end - segment.start;
  library.pristine.assign(library.statics_, library.statics_ + library.static_bytes_);
  return library;
}

void* Library::find(const char* symbol) const {
  return dlsym(static_cast<const LibraryState*>(this)->handle, symbol);
}

void Actor::attach(Library& library) {
  auto& copies = static_cast<ActorState*>(this)->statics;
  auto* state = static_cast<LibraryState*>(&library);
  if (state->pristine.empty() || std::ranges::count(copies, state, &StaticsCopy::library) > 0) return;
  copies.push_back({state, state->pristine});
  if (this == current) copies.back().swap_in();
}

void StaticsCopy::drop() {
  if (library->resident == bytes.data()) library->resident = nullptr;
}

void StaticsCopy::swap_in() {
  if (library->resident == bytes.data()) return;
  if (library->resident) std::memcpy(library->resident, library->statics(), bytes.size());
  std::memcpy(library->statics(), bytes.data(), bytes.size());
  library->resident = bytes.data();
}

}  // namespace anytile::sim
