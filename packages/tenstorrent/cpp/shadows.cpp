#include "shadows.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>

#include "circular_buffer.hpp"

namespace anytile::tensix {
namespace {

// Kernels also signal by polling plain memory, which looks like a race. An access this small may be that.
constexpr uint32_t largest_flag = 64;
constexpr uint32_t largest_scalar = 16, line_bytes = 64;
// ttnn does not say which bytes are padding, so only this much garbage in one piece is worth a warning.
constexpr uint32_t least_unknown_result = 1024;

sim::Strand& strand() { return *sim::current->strand; }

Watched& add_watched(const std::string& name, sim::Place place, std::size_t bytes) {
  return chip->watched.emplace_back(sim::engine().add_shadow(name.c_str(), place, bytes));
}

// A range of one object or buffer.
struct Span {
  Watched* memory = nullptr;
  std::size_t offset = 0;
  uint32_t bytes = 0;
  const Object* object = nullptr;

  explicit operator bool() const { return memory; }
  sim::Shadow& shadow() const { return memory->shadow; }
  bool is_garbage() const { return shadow().tainted_bytes(offset, bytes) == bytes; }
};

// Semaphores have rules of their own, and nothing changes the arguments or the zeros.
Span span_of(Core& core, uint32_t address, uint32_t bytes) {
  const Object& object = *core.find(address);
  if (object.kind < Object::circular_buffer) return {};
  if (!object.watched) {
    object.watched = &add_watched(object.name(), core.place, object.end - object.start);
    if (!object.starts_unwritten) object.watched->shadow.bless(0, object.end - object.start);
  }
  return {object.watched, address - object.start, std::min(bytes, object.end - address), &object};
}

bool may_be_flag(const Span& span) {
  if (span.bytes > largest_flag) return false;
  const Processor& self = running();
  if (!span.object || span.object->kind != Object::circular_buffer ||
      self.core.find(span.object->start) != span.object)
    return true;
  const CircularBuffer& cb = *self.core.circular_buffers[span.object->index];
  return cb.front.owner != &self && (cb.back.owner != &self || !cb.front.owner);
}

Span source_of(Core& core, uint32_t address, uint32_t bytes) {
  Span span = span_of(core, address, bytes);
  if (span && span.object->kind == Object::circular_buffer && &core == &running().core)
    span.bytes = bytes_to_watch(running(), span.object->index, address, span.bytes);
  return span.bytes ? span : Span{};
}

sim::Taint read(Site site, const Span& span) {
  if (!span) return 0;
  const bool flag = may_be_flag(span);
  span.memory->is_polled |= flag;
  span.shadow().races_are_warnings = flag || chip->has_raw_buffers;
  const sim::Taint taint = span.shadow().read(strand(), span.offset, span.bytes, site);
  if (flag) strand().acquire(span.memory->signals);
  if (!taint || (span.object && span.object->kind == Object::circular_buffer)) return taint;
  // Only a warning, as a program that is run for its timing has no need of inputs.
  if (!chip->has_raw_buffers && span.is_garbage()) sim::warn("an input is missing: %s", sim::explain(taint));
  return 0;
}

void writing(const Span& span, sim::Strand& by, auto access) {
  const bool flag = may_be_flag(span);
  if (flag) by.acquire(span.memory->polls);
  span.shadow().races_are_warnings = (flag && span.memory->is_polled) || chip->has_raw_buffers;
  access();
  if (flag) by.release_into(span.memory->signals);
}

void write(Site site, const Span& span, sim::Taint taint = 0) {
  if (span)
    writing(span, strand(), [&] { span.shadow().write(strand(), span.offset, span.bytes, site, taint); });
}

// `data` is on its way to a buffer of the host's, or is there.
void check_result(Site site, const Span& data, sim::Taint taint, const char* memory, uint32_t address) {
  if (!taint) return;
  const bool is_all = data.is_garbage();
  if (is_all && !chip->has_raw_buffers)
    fault(site, "writes garbage to the %s buffer at %#x: it comes from %s", memory, address,
          sim::explain(taint));
  if (chip->has_raw_buffers ? !is_all || data.bytes < least_unknown_result : data.memory->has_scalars) return;
  sim::warn(
      "%s, at %s, writes some garbage to the %s buffer at %#x, which is safe only in padding: it comes from "
      "%s",
      sim::current->name(), sim::spell(site), memory, address, sim::explain(taint));
}

void check_l1_result(Site site, const Span& data, sim::Taint taint, const Span& to) {
  if (to.object->kind == Object::l1_buffer) check_result(site, data, taint, "L1", to.object->start);
}

// Each byte keeps its own taint.
void copy(Site site, const Span& from, const Span& to) {
  const sim::Taint taint = read(site, from);
  write(site, to);
  if (!taint || !to) return;
  check_l1_result(site, from, taint, to);
  if (to.object->kind == Object::l1_buffer) return;
  to.shadow().copy(strand(), to.offset, from.shadow(), strand(), from.offset, std::min(from.bytes, to.bytes),
                   site);
}

// A store can wipe out a signal that it races with. Increments commute with one another, so in the shadow
// each kernel has a byte for its own, and a store covers them all. Byte 0 is for stores that change the
// value.
void watch_semaphore(Site site, Core& core, uint32_t address, Signal signal) {
  const Object& object = *core.find(address);
  if (object.kind != Object::semaphore || address != object.start) return;
  const std::size_t bytes = 1 + chip->cores.size() * 2;
  if (!object.watched) object.watched = &add_watched(object.name(), core.place, bytes);
  sim::Shadow& shadow = object.watched->shadow;
  shadow.races_are_warnings = true;
  const Processor& self = running();
  if (signal == Signal::increment)
    return shadow.write(strand(), 1 + (&self.core - chip->cores.data()) * 2 + self.lane % 2, 1, site);
  const std::size_t first = signal == Signal::same_value;
  if (signal == Signal::new_value || &core == &self.core) shadow.write(strand(), first, bytes - first, site);
}

}  // namespace

void watch_load(Processor& self, Site site, uint32_t address, uint32_t bytes) {
  const Span span = source_of(self.core, address, bytes);
  self.loaded.site = site, self.loaded.address = address;
  const sim::Taint taint = read(site, span);
  if (!taint || bytes > largest_scalar) return;
  // Registers are out of sight, so the next store is taken to be of what was loaded. A word with good data
  // beside it is more likely padding, which is loaded to be masked out.
  Span line = span;
  line.offset -= line.offset % line_bytes;
  line.bytes = std::min<std::size_t>(line_bytes, span.object->end - span.object->start - line.offset);
  if (line.is_garbage()) self.loaded.taint = taint;
}

void watch_store(Processor& self, Site site, uint32_t address, uint32_t bytes) {
  const auto loaded = std::exchange(self.loaded, {});
  const Span span = span_of(self.core, address, bytes);
  if (loaded.site.file == site.file)  // one call made both, so it is a memcpy
    return copy(site, source_of(self.core, loaded.address, bytes), span);
  if (!span) return;
  write(site, span, loaded.taint);
  span.memory->has_scalars = true;
  check_l1_result(site, span, loaded.taint, span);
}

void watch_poll(Processor& self, uint32_t address) {
  self.loaded = {};
  if (const Span span = span_of(self.core, address, 1)) {
    strand().acquire(span.memory->signals);
    strand().release_into(span.memory->polls);
  }
}

void watch_copy(Site site, Core& from, uint32_t source, Core& to, uint32_t destination, uint32_t bytes) {
  if (bytes == sizeof(uint32_t) && std::memcmp(from.host(source), to.host(destination), bytes) != 0)
    watch_semaphore(site, to, destination, Signal::new_value);
  // A multicast that loops back commonly leaves the sender's bytes where they are.
  const bool stays = &from == &to && source == destination;
  copy(site, source_of(from, source, bytes), stays ? Span{} : span_of(to, destination, bytes));
}

void watch_fill(Site site, Core& core, uint32_t address, uint32_t bytes) {
  write(site, span_of(core, address, bytes));
}

void watch_signal(Site site, Core& core, uint32_t address, Signal signal) {
  const Span span = span_of(core, address, sizeof(uint32_t));
  if (!span) return watch_semaphore(site, core, address, signal);
  span.shadow().bless(span.offset, span.bytes);
  strand().release_into(span.memory->signals);
}

void watch_wait(Core& core, uint32_t address) {
  if (const Span span = span_of(core, address, sizeof(uint32_t))) strand().acquire(span.memory->signals);
}

void watch_dram(Processor& self, Site site, Buffer& buffer, std::size_t offset, const std::byte* stored,
                uint32_t local, uint32_t bytes, bool outward) {
  const Span in_l1 = (outward ? source_of : span_of)(self.core, local, bytes);
  if (!buffer.writable) return write(site, in_l1);
  if (!buffer.watched) {
    char name[40];
    std::snprintf(name, sizeof name, "the DRAM buffer at %#x", buffer.address);
    const std::size_t banks = chip->model.dram_coordinates.size();
    buffer.watched =
        &add_watched(name, {}, buffer.bank_pitch ? banks * (buffer.end - buffer.address) : buffer.bytes);
  }
  const Span in_dram{buffer.watched, offset, bytes};
  if (!outward) {
    if (!buffer.starts_unwritten) in_dram.shadow().bless(offset, bytes);
    return copy(site, in_dram, in_l1);
  }
  check_result(site, in_l1, read(site, in_l1), "DRAM", buffer.address);
  // Nothing follows a write to DRAM until its barrier, not even a semaphore that the same kernel then sends.
  if (!self.dram_writes) {
    const std::string name = std::string(self.actor->name()) + "'s NoC";
    self.dram_writes = &sim::engine().add_strand(name.c_str(), self.core.place);
  }
  sim::Strand& by = *self.dram_writes;
  by.follow(strand());
  writing(in_dram, by, [&] {
    // Where it changes nothing, either order gives one result.
    in_dram.shadow().races_are_warnings |= std::memcmp(stored, self.core.host(local), bytes) == 0;
    in_dram.shadow().write(by, offset, bytes, site);
  });
}

Garbage watch_unpack(Site site, Core& core, uint32_t address, uint32_t bytes) {
  const Span span = span_of(core, address, bytes);
  Garbage garbage{read(site, span)};
  if (!garbage.taint) return {};
  if (span.is_garbage()) return Garbage::all(garbage.taint);
  const uint32_t row_bytes = span.bytes / Garbage::face_rows;
  for (uint32_t row = 0; row_bytes > 0 && row < Garbage::face_rows; ++row) {
    const Span part{span.memory, span.offset + row * row_bytes, row_bytes};
    garbage.rows |= uint64_t{part.is_garbage()} << row;
  }
  return garbage.rows ? garbage : Garbage{};
}

void watch_pack(Site site, Core& core, uint32_t address, uint32_t bytes, Garbage garbage, bool accumulates) {
  const Span span = span_of(core, address, bytes);
  if (const sim::Taint held = accumulates ? read(site, span) : 0; held && span.is_garbage())
    garbage = Garbage::all(held);
  write(site, span, garbage.whole().taint);
  if (garbage.rows && !garbage.whole().rows) {
    const uint32_t row_bytes = span.bytes / Garbage::face_rows;
    for (uint32_t row = 0; row < Garbage::face_rows; ++row) {
      if (garbage.rows >> row & 1)
        span.shadow().write(strand(), span.offset + row * row_bytes, row_bytes, site, garbage.taint);
    }
  }
  check_l1_result(site, span, garbage.taint, span);
}

}  // namespace anytile::tensix
