// The checks on a kernel's use of L1.
#include <algorithm>
#include <cstdio>

#include "circular_buffer.hpp"
#include "shadows.hpp"

namespace anytile::tensix {
namespace {

constexpr uintptr_t null_page = 4096;

// A kernel that loads the same word, or semaphores, this often with no store between may be polling. So may
// one that does nothing but load and store for much longer.
constexpr uint32_t loads_before_yield = 32, accesses_before_yield = 1 << 16;

constexpr bool touches_word(uint32_t word, uint32_t address, uint32_t bytes) {
  return word < uint64_t{address} + bytes && address < word + sizeof(uint32_t);
}

// For a message that ends the run, when its fiber is dropped with whatever it owns.
const char* lasting(std::string text) {
  static std::string kept;
  return (kept = std::move(text)).c_str();
}

// A store may set a flag, unless it is to a page that its kernel holds, or of something just loaded. A turn
// at the latter could come in the first round of a loop that polls, before the checks can know it for one.
void time_store(Processor& self, uint32_t address, uint32_t bytes) {
  const bool is_computed = std::exchange(self.has_loaded, false);
  const Object& object = *self.core.find(address);
  const auto is_an_end = [&](const CircularBuffer& cb) {
    return cb.back.owner == &self || cb.front.owner == &self;
  };
  if (object.kind == Object::circular_buffer && is_an_end(*self.core.circular_buffers[object.index])) return;
  if (!is_computed || object.kind == Object::semaphore) self.take_turn();
  if (self.compute) self.end_turn();  // its threads meet in many calls
  self.core.flags.change(address, bytes, self.actor->now);
}

[[gnu::noinline]] void on_l1_access(uint32_t address, uint32_t bytes, bool store, Site site) {
  // The hooks of a struct's assignment both come before it, so a store may still be to come at the next load.
  const auto pending = running().stored;
  Processor& self = enter({});
  self.actor->now += cost::l1_access(bytes, store);
  bool yields = ++self.accesses % accesses_before_yield == 0;
  if (store) {
    self.check_store(site, "stores through a pointer to", address, bytes, false);
    self.idle_loads = 0;
  } else {
    self.check_load(site, "loads through a pointer from", address, bytes);
    const bool semaphore = address >= semaphore_base && address < arguments_base;
    if (semaphore) self.heard_from_peer();
    self.has_loaded = !semaphore;
    if (std::exchange(self.last_load, address) == address || semaphore)
      yields |= ++self.idle_loads % loads_before_yield == 0;
    if (pending.bytes > sizeof(uint32_t) && bytes == pending.bytes) self.stored = pending;
  }
  const bool is_watched = watches();
  if (yields) {
    if (is_watched) watch_poll(self, address);
    if (sim::is_timed && !store) self.core.flags.add(address, bytes);
    self.poll(sim::current->site);
    if (is_watched) watch_poll(self, address);
  }
  if (sim::is_timed && store) time_store(self, address, bytes);
  if (is_watched) (store ? watch_store : watch_load)(self, site, address, bytes);
  if (!store && !is_watched && !sim::is_timed) return;
  for (const Watch& watch : self.core.watches) {
    if (!touches_word(watch.address, address, bytes)) continue;
    store ? void(self.stored = {address, bytes}) : watch.semaphore->observe();
  }
  if (!store) self.actor->stall_until(self.core.flags.last_change(address, bytes), "polling");
}

}  // namespace

// A kernel's stack and statics lie far above L1, and a null pointer is left to crash as it would anywhere.
void on_access(const void* pointer, std::size_t bytes, bool store, const void* caller) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (address >> 32 || address < null_page || bytes == 0) return;
  on_l1_access(address, std::min<std::size_t>(bytes, ~0u), store, sim::code_site(caller));
}

std::string Object::name() const {
  switch (kind) {
    case zeros:
      return "the block of zeros";
    case semaphore:
      return "semaphore " + std::to_string(index);
    case arguments:
      return "the run-time arguments";
    case circular_buffer:
      return "cb" + std::to_string(index);
    default:
      char text[40];
      std::snprintf(text, sizeof text, "the L1 buffer at %#x", start);
      return text;
  }
}

const Object* Core::find(uint32_t address) const {
  for (const Object& object : objects) {
    if (address >= object.start && address < object.end) return &object;
  }
  return nullptr;
}

const Object& Core::check(Site site, const char* action, uint32_t address, uint32_t bytes) const {
  const Object* object = find(address);
  if (object && bytes <= object->end - address) [[likely]]
    return *object;
  if (object) {
    fault(site, "%s L1 out of range: %u bytes from byte %u of %s on core (%d, %d), which has %u", action,
          bytes, address - object->start, lasting(object->name()), place.col, place.row,
          object->end - object->start);
  }
  for (const Object& before : objects) {
    if (before.kind < Object::circular_buffer || address - before.end >= before.end - before.start) continue;
    fault(site, "%s L1 out of range: at byte %u of %s on core (%d, %d), which has %u", action,
          address - before.start, lasting(before.name()), place.col, place.row, before.end - before.start);
  }
  if (address >= chip->model.l1_size) {
    fault(site, "%s L1 out of range: address %#x is past the end of a core's %#x bytes", action, address,
          chip->model.l1_size);
  }
  fault(site,
        "%s L1 out of range: address %#x on core (%d, %d) is outside every circular buffer, L1 buffer and "
        "semaphore; for scratch memory, declare a circular buffer there",
        action, address, place.col, place.row);
}

sim::Semaphore& Core::watch(uint32_t address) {
  for (const Watch& known : watches) {
    if (known.address == address) return *known.semaphore;
  }
  const Object& object = *find(address);
  const std::string name = (object.kind == Object::semaphore ? "" : "a word of ") + object.name();
  const auto* word = reinterpret_cast<const uint32_t*>(host(address));
  return *watches.emplace_back(Watch{address, &sim::engine().add_semaphore(name.c_str(), place, word)})
              .semaphore;
}

void Core::changed(uint32_t address, uint32_t bytes, Cycles time) {
  flags.change(address, bytes, time);
  for (const Watch& watch : watches) {
    if (touches_word(watch.address, address, bytes)) watch.semaphore->changed(time);
  }
}

void InFlight::add(const Transfer& next) {
  low_ = std::min(low_, next.start);
  high_ = std::max(high_, next.end);
  // Merging runs keeps the list short for a kernel that seldom waits.
  if (!transfers_.empty()) {
    Transfer& last = transfers_.back();
    if (next.start >= last.start && next.start <= last.end && next.site.line == last.site.line &&
        next.route == last.route && next.to_l1 == last.to_l1) {
      last.end = std::max(last.end, next.end);
      last.left = next.left;
      last.done = std::max(last.done, next.done);
      return;
    }
  }
  transfers_.push_back(next);
}

const Transfer* InFlight::search(uint32_t start, uint32_t end) const {
  for (const Transfer& transfer : transfers_) {
    if (start < transfer.end && transfer.start < end) return &transfer;
  }
  return nullptr;
}

const Transfer* InFlight::unlinked(uint32_t start, uint32_t end) const {
  for (const Transfer& transfer : transfers_) {
    if (!transfer.route.linked && start < transfer.end && transfer.start < end) return &transfer;
  }
  return nullptr;
}

void Processor::check_arrived(Site site, const char* action, uint32_t address, uint32_t bytes) const {
  if (const Transfer* read = reads.overlapping(address, address + bytes)) {
    fault(site,
          "%s %s before its read barrier: the read from %s:%d may not have arrived; call "
          "noc_async_read_barrier() first",
          action, lasting(core.find(address)->name()), read->site.file, read->site.line);
  }
}

void Processor::check_departed(Site site, const char* action, uint32_t address, uint32_t bytes) const {
  if (const Transfer* write = writes.overlapping(address, address + bytes)) {
    if (const Transfer* other = writes.unlinked(address, address + bytes)) {
      write = other;
    } else if (has_synchronised && !open_link[write->route.noc].file &&
               core.find(address)->kind == Object::circular_buffer) {
      // ttnn's convolutions end the link, and then rely on the NoC to be quicker than their next block.
      return sim::warn(
          "%s reuses %s with no flush since its linked multicast at %s:%d, which is safe only if the NoC is "
          "quicker; call noc_async_writes_flushed() first",
          actor->name(), lasting(core.find(address)->name()), write->site.file, write->site.line);
    }
    fault(site,
          "%s %s before the write from %s:%d has left it, so it is reused too soon; call "
          "%s first",
          action, lasting(core.find(address)->name()), write->site.file, write->site.line,
          write->route.posted ? "noc_async_posted_writes_flushed()"
                              : "noc_async_writes_flushed() or noc_async_write_barrier()");
  }
}

void Processor::check_load(Site site, const char* action, uint32_t address, uint32_t bytes) const {
  const Object& object = core.check(site, action, address, bytes);
  object.was_read = true;
  check_arrived(site, action, address, bytes);
  if (object.kind == Object::circular_buffer)
    check_held(*this, site, action, object.index, address, bytes, false);
}

void Processor::check_store(Site site, const char* action, uint32_t address, uint32_t bytes,
                            bool by_noc) const {
  const Object& object = core.check(site, action, address, bytes);
  if (object.kind == Object::circular_buffer && !(located >> object.index & 1)) {
    fault(site,
          "%s L1 out of range: byte %u of cb%u, whose address it never asked for; it has run outside its own "
          "buffer",
          action, address - object.start, object.index);
  }
  if (object.kind == Object::zeros) fault(site, "%s the block of zeros, which other kernels rely on", action);
  if (!by_noc) check_arrived(site, action, address, bytes);
  check_departed(site, action, address, bytes);
  if (object.kind == Object::circular_buffer)
    check_held(*this, site, action, object.index, address, bytes, true);
}

void Processor::publish_store() { core.changed(stored.address, std::exchange(stored.bytes, 0), actor->now); }

// A handshake stands in for a barrier: a peer that answers is taken to have received what was sent before.
void Processor::heard_from_peer() {
  has_synchronised = true;
  writes.retire([](const Transfer& write) { return write.to_l1; });
  increments.retire([](const Transfer&) { return true; });
}

}  // namespace anytile::tensix
