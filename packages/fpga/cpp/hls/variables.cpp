#include <algorithm>
#include <cstring>

#include "state.hpp"

namespace anytile::hls {
namespace {

// An argument has at least this much of nobody's memory on each side.
constexpr std::size_t argument_margin = 4096;

// What -fsanitize=bounds tells its handler of a subscript.
struct Subscript {
  struct Type {
    std::uint16_t kind, is_signed : 1, log2_bits : 15;
    char name[1];
  };

  const char* file;
  std::uint32_t line, column;
  const Type *array, *index;
};

[[noreturn]] void refuse(sim::Site site, bool is_store, const char* name, std::ptrdiff_t offset,
                         std::size_t bytes) {
  sim::fault(site, "%s outside %s: at byte %td of its %zu", is_store ? "writes" : "reads", name, offset,
             bytes);
}

}  // namespace

void Variables::add(Kind kind, const char* name, const void* start, std::size_t bytes) {
  sim::Shadow*& shadow = shadows_[{start, name, bytes}];
  if (!shadow) shadow = &sim::engine().add_shadow(name, {}, bytes);
  if (kind == uninitialised) shadow->forget(0, bytes);
  live_.insert_or_assign(static_cast<const std::byte*>(start), Variable{kind, name, bytes, shadow});
}

void Variables::remove(const void* start) { live_.erase(static_cast<const std::byte*>(start)); }

void Variables::add_fence(const char* name, const void* start, std::size_t bytes) {
  fenced_.insert_or_assign(static_cast<const std::byte*>(start), Fenced{name, bytes});
}

void Variables::remove_fence(const void* start) { fenced_.erase(static_cast<const std::byte*>(start)); }

void Variables::check_fences(const std::byte* first, std::size_t bytes, bool is_store, sim::Site site) const {
  const auto next = fenced_.upper_bound(first + Fence::margin_bytes);
  if (next == fenced_.begin()) return;
  const auto& [start, array] = *std::prev(next);
  const std::byte* end = start + array.bytes;
  if (first < start || (first + bytes > end && first < end + Fence::margin_bytes))
    refuse(site, is_store, array.name, first - start, array.bytes);
}

void Variables::end_call() {
  std::erase_if(live_, [](const auto& entry) {
    const auto& [start, variable] = entry;
    if (variable.kind != testbenchs) return false;
    for (std::size_t at = 0, written; at < variable.stored; at += written) {
      at += variable.shadow->tainted_bytes(at, variable.stored - at);
      written = variable.shadow->good_bytes(at, variable.stored - at);
      state.results.add_to_digest(start + at, written);
    }
    variable.shadow->forget(0, variable.stored);
    return true;
  });
}

void Variables::access(const void* address, std::size_t bytes, bool is_store, sim::Site site) {
  const auto* first = static_cast<const std::byte*>(address);
  const auto refuse_if_near = [&](const auto& entry) {
    const auto& [start, variable] = entry;
    const std::ptrdiff_t offset = first - start;
    if (variable.kind != argument || offset + argument_margin >= variable.bytes + 2 * argument_margin) return;
    refuse(site, is_store, variable.name, offset, variable.bytes);
  };
  check_fences(first, bytes, is_store, site);
  const auto next = live_.upper_bound(first);
  if (next != live_.begin()) {
    auto& [start, variable] = *std::prev(next);
    if (const std::size_t offset = first - start; offset + bytes <= variable.bytes) {
      sim::Strand& strand = *sim::current->strand;
      if (is_store) {
        variable.stored = std::max(variable.stored, offset + bytes);
        return variable.shadow->write(strand, offset, bytes, site);
      }
      const sim::Taint taint = variable.shadow->read(strand, offset, bytes, site);
      if (taint && variable.kind == uninitialised && !std::exchange(variable.is_noted, true)) {
        state.results.unwritten.try_emplace(variable.name, sim::explain(taint));
      }
      return;
    }
    refuse_if_near(*std::prev(next));
  }
  if (next != live_.end()) refuse_if_near(*next);
}

Unwritten::Unwritten(const char* name, const void* start, std::size_t bytes) {
  if (bytes == 0 || !sim::current || running().design_depth == 0) return;
  state.variables.add(Variables::uninitialised, name, start_ = start, bytes);
}

Unwritten::~Unwritten() {
  if (start_) state.variables.remove(start_);
}

double Unwritten::filler(const char* name) {
  if (!sim::current || running().design_depth == 0) return 0;  // or the design is blamed for its testbench
  const auto& fillers = state.launch.fillers;
  const auto found = fillers.contains(name) ? fillers.find(name) : fillers.find("");
  return found == fillers.end() ? 0 : found->second;
}

void Fence::move(const char* name, std::size_t bytes, char* room) {
  if (!sim::current) return;
  char* start = room + margin_bytes;
  start += -reinterpret_cast<std::uintptr_t>(start) % alignment;
  array_ = std::memcpy(start, array_, bytes);
  state.variables.add_fence(name, array_, bytes);
}

Fence::~Fence() { state.variables.remove_fence(array_); }

void allocates(Site site) {
  if (!sim::current || running().design_depth == 0) return;
  warn(site,
       "the design allocates from the heap, which Vitis cannot synthesize; use an array of a fixed size");
}

}  // namespace anytile::hls

// Hardware does not trap, and working designs read past an array, so by default the run goes on.
extern "C" [[gnu::visibility("default")]] void __wrap___ubsan_handle_out_of_bounds(void* data,
                                                                                   std::uintptr_t bits) {
  using namespace anytile;
  auto& subscript = *static_cast<hls::Subscript*>(data);
  if (!sim::current || hls::running().design_depth == 0 || subscript.column == ~0u) return;
  const int unused = subscript.index->log2_bits < 6 ? 64 - (1 << subscript.index->log2_bits) : 0;
  const long index = subscript.index->is_signed ? static_cast<long>(bits << unused) >> unused : bits;
  const sim::Site site = sim::code_site(__builtin_return_address(0));
  if (sim::checks_all)
    sim::fault(site, "indexes outside an array: at %ld of a %s", index, subscript.array->name);
  subscript.column = ~0u;  // as the sanitizer's own handler marks one that it has reported
  sim::warn("%s: %s indexes outside an array: at %ld of a %s", sim::spell(site), sim::current->name(), index,
            subscript.array->name);
}
