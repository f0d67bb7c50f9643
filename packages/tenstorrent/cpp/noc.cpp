// The network on chip. Bytes move when a transfer is issued; the checks in l1.cpp make sure that no kernel
// can tell, and the clock says when they would have.
#include <algorithm>
#include <cstring>

#include "accessors.hpp"
#include "noc_timing.hpp"
#include "shadows.hpp"

namespace anytile::tensix {
namespace {

constexpr std::size_t cache_line = 64;

struct Corner {
  uint32_t x, y;
};

constexpr Corner corner(uint64_t address, int which) {
  constexpr uint32_t mask = (1 << coordinate_bits) - 1;
  const auto bits = static_cast<uint32_t>(address >> (offset_bits + 2 * coordinate_bits * which));
  return {bits & mask, bits >> coordinate_bits & mask};
}

struct Remote : Chip::Endpoint {
  uint32_t offset;
};

Remote resolve(Site site, const char* action, uint64_t address) {
  const auto [x, y] = corner(address, 0);
  const Chip::Endpoint endpoint = chip->endpoint(x, y);
  if (address >> (offset_bits + 2 * coordinate_bits)) {
    fault(site, "%s a multicast address; use noc_async_write_multicast, or get_noc_addr for one core",
          action);
  }
  if (!endpoint.core && endpoint.bank < 0) {
    fault(
        site,
        "%s NoC coordinates (%u, %u), which are out of range: no worker or DRAM bank is there; kernels take "
        "device.noc_coords(core), not logical coordinates",
        action, x, y);
  }
  if (endpoint.core) endpoint.core->poison_once();
  return {endpoint, static_cast<uint32_t>(address)};
}

void check_route(Site site, Route route) {
  if (route.noc > 1) fault(site, "uses NoC %u, but the chip has NoC 0 and NoC 1", route.noc);
  if (route.transaction > max_transaction && route.transaction != any_transaction) {
    fault(site, "uses transaction id %u, which is out of range: they run from 0 to %u", route.transaction,
          max_transaction);
  }
}

void check_alignment(Site site, const char* what, uint32_t from, uint32_t to, uint32_t alignment) {
  if ((from - to) % alignment == 0) return;
  fault(
      site,
      "issues a misaligned %s: source %#x and destination %#x must leave the same remainder by the alignment "
      "of %u bytes, but leave %u and %u; the chip would move the wrong bytes and say nothing",
      what, from, to, alignment, from % alignment, to % alignment);
}

Buffer& find_buffer(const Processor& self, Site site, const char* action, uint64_t address) {
  const auto offset = static_cast<uint32_t>(address);
  // An accessor's address is held to the accessor's buffer, even if it lands in the next one.
  const uint32_t key = address == self.last_page.address ? self.last_page.base : offset;
  Buffer* buffer = chip->buffer_around(true, key);
  if (!buffer) {
    fault(site,
          "%s DRAM out of range: no buffer is at address %#x; pass a buffer's .address, and keep the buffer "
          "alive",
          action, key);
  }
  if (offset < buffer->address) {
    fault(site, "%s DRAM out of range: page %u of the buffer at %#x, which has %zu", action,
          self.last_page.id, buffer->address, buffer->pages());
  }
  return *buffer;
}

// Between a buffer and the running core's L1.
struct DramTransfer {
  Site site;
  Buffer& buffer;
  int bank;
  uint32_t offset;  // from the buffer's start in that bank
  uint32_t local, bytes;
  bool outward;

  const char* action() const { return outward ? "writes to" : "reads from"; }

  // `count` of its bytes, from `done` on, are those at `position` in the host's copy of the buffer.
  void move(uint32_t done, std::byte* stored, std::size_t position, uint32_t count) const {
    Processor& self = running();
    if (count > 0 && watches())
      watch_dram(self, site, buffer, position, stored, local + done, count, outward);
    std::byte* held = self.core.host(local + done);
    std::memcpy(outward ? stored : held, outward ? held : stored, count);
  }
  // What is written to padding is dropped.
  void pad(uint32_t done, uint32_t count, std::byte value) const {
    if (outward || count == 0) return;
    if (watches()) watch_fill(site, running().core, local + done, count);
    std::fill_n(running().core.host(local + done), count, value);
  }
};

// Shards are padded to one size.
void move_shard(const DramTransfer& transfer) {
  const auto& [site, buffer, bank, offset, local, bytes, outward] = transfer;
  const PageMap& map = *buffer.shards;
  const std::size_t position = std::ranges::find(map.banks, uint32_t(bank)) - map.banks.begin();
  if (position == map.banks.size() || uint64_t{offset} + bytes > buffer.end - buffer.address) {
    fault(
        site,
        "%s DRAM out of range: %u bytes from byte %u in bank %d lie outside the shards of the buffer at %#x",
        transfer.action(), bytes, offset, bank, buffer.address);
  }
  for (uint32_t done = 0, step; done < bytes; done += step) {
    const uint32_t skip = (offset + done) % buffer.stride;
    step = std::min(bytes - done, buffer.stride - skip);
    const auto page = map.page_at(position, (offset + done) / buffer.stride);
    uint32_t kept = 0;
    if (page && *page < buffer.pages() && skip < buffer.page_size) {
      const std::size_t start = *page * buffer.page_size + skip;
      transfer.move(done, buffer.data + start, start, kept = std::min(step, buffer.page_size - skip));
    }
    transfer.pad(done + kept, step - kept, sim::poison);
  }
}

// Its page size is not known, only that an accessor's stride is that size rounded up.
void move_raw(const DramTransfer& transfer, const AccessedPage* page) {
  const auto& [site, buffer, bank, offset, local, bytes, outward] = transfer;
  if (page && uint64_t{page->id} * (page->stride - chip->model.dram_alignment + 1) >= buffer.bytes) {
    fault(site, "%s DRAM out of range: page %u of the buffer at %#x, which has %zu bytes", transfer.action(),
          page->id, buffer.address, buffer.bytes);
  }
  const std::size_t in_a_bank = buffer.end - buffer.address;
  if (uint64_t{offset} + bytes > in_a_bank) {
    fault(site,
          "%s DRAM out of range: %u bytes from byte %u of the buffer at %#x run past its end in bank %d",
          transfer.action(), bytes, offset, buffer.address, bank);
  }
  transfer.move(0, buffer.data + bank * buffer.bank_pitch + offset, bank * in_a_bank + offset, bytes);
}

// A bank holds every so many pages of a buffer, one after another, and a transfer may run across them.
void move_interleaved(const DramTransfer& transfer) {
  const auto& [site, buffer, bank, offset, local, bytes, outward] = transfer;
  const std::size_t banks = chip->model.dram_coordinates.size();
  std::size_t page = offset / buffer.stride * banks + bank;
  for (uint32_t done = 0, skip = offset % buffer.stride; done < bytes; skip = 0, page += banks) {
    const std::size_t start = page * buffer.page_size;
    if (start >= buffer.bytes) {
      fault(site, "%s DRAM out of range: page %zu of the buffer at %#x, which has %zu of %u bytes",
            transfer.action(), page, buffer.address, buffer.pages(), buffer.page_size);
    }
    const uint32_t step = std::min(bytes - done, buffer.stride - skip);
    const std::size_t filled = std::min<std::size_t>(buffer.page_size, buffer.bytes - start);
    const uint32_t kept = filled > skip ? std::min<std::size_t>(step, filled - skip) : 0;
    transfer.move(done, buffer.data + start + skip, start + skip, kept);
    transfer.pad(done + kept, step - kept, std::byte{0});
    // Kernels mostly go through pages in order, and the host's prefetcher stops at each of its own.
    const std::size_t ahead = start + skip + step;
    for (std::size_t next = ahead; next < std::min(ahead + step, buffer.bytes); next += cache_line) {
      __builtin_prefetch(buffer.data + next, 0, 2);
    }
    done += step;
  }
}

void move_dram(const Processor& self, Site site, uint64_t address, int bank, uint32_t local, uint32_t bytes,
               bool outward) {
  Buffer& buffer = find_buffer(self, site, outward ? "writes to" : "reads from", address);
  if (outward && !buffer.writable)
    fault(site, "writes to the buffer at %#x, which is an input", buffer.address);
  buffer.was_written |= outward;
  const DramTransfer transfer{site,  buffer, bank,   static_cast<uint32_t>(address) - buffer.address,
                              local, bytes,  outward};
  if (buffer.bank_pitch)
    return move_raw(transfer, address == self.last_page.address ? &self.last_page : nullptr);
  buffer.shards ? move_shard(transfer) : move_interleaved(transfer);
}

enum class Command { read, write, multicast };

Processor& issue(Site site, Route route, Command command, uint64_t address) {
  Processor& self = enter(site);
  check_route(site, route);
  Site& link = self.open_link[route.noc];
  if (link.file && command != Command::multicast) {
    fault(site,
          "uses NoC %u for one destination while the linked multicast from %s:%d holds its path, which hangs "
          "the chip; pass linked=false to the last multicast before this",
          route.noc, link.file, link.line);
  }
  link = route.linked ? site : Site{};
  time_issue(self, route, command == Command::read, address);
  return self;
}

bool is_empty(uint32_t bytes) {
  if (bytes == 0) warn_near("transfers 0 bytes, at which Metalium's watcher stops; skip the call");
  return bytes == 0;
}

// A kernel that moves new data is getting on. One that keeps reading the same flag is not.
void note_progress(uint64_t& last_address, uint64_t address) {
  if (std::exchange(last_address, address) != address) sim::progress();
}

void check_destination(Site site, const Core& peer, uint32_t address, uint32_t bytes) {
  if (peer.check(site, "writes to", address, bytes).kind == Object::zeros)
    fault(site, "writes to the block of zeros, which other kernels rely on");
  running().made_progress();
}

void deliver(Site site, uint32_t source, Core& peer, uint32_t address, uint32_t bytes, Cycles time) {
  check_destination(site, peer, address, bytes);
  Core& own = running().core;
  if (watches()) watch_copy(site, own, source, peer, address, bytes);
  std::memmove(peer.host(address), own.host(source), bytes);
  peer.changed(address, bytes, time);
}

Signal store_of(uint32_t word, uint32_t held) {
  return word == held ? Signal::same_value : Signal::new_value;
}

void deliver_word(Site site, Signal signal, uint32_t word, Core& peer, uint32_t address, Cycles time) {
  check_destination(site, peer, address, sizeof word);
  if (watches()) watch_signal(site, peer, address, signal);
  std::memcpy(peer.host(address), &word, sizeof word);
  peer.changed(address, sizeof word, time);
}

void sent(Processor& self, const Transfer& transfer) {
  self.writes.add(transfer);
  self.writes_acknowledged = std::max(self.writes_acknowledged, transfer.done);
}

// Calls visit(worker, when it lands there) for each that a multicast reaches, once its corners and count are
// found to be right.
template <typename Visit>
Journey for_each_target(Processor& self, Site site, uint64_t rectangle, uint32_t bytes, uint32_t count,
                        bool loopback, Route route, Visit visit) {
  const Corner start = corner(rectangle, 1), end = corner(rectangle, 0);
  for (const Corner& each : {start, end}) {
    if (chip->endpoint(each.x, each.y).core) continue;
    fault(site,
          "multicasts to a corner at NoC coordinates (%u, %u), which are out of range: no worker is there; "
          "give get_noc_multicast_addr the device.noc_coords(core) of two corners",
          each.x, each.y);
  }
  const Corner low = route.noc == 0 ? start : end, high = route.noc == 0 ? end : start;
  // The NoC is a torus, so corners in the other order give a rectangle that wraps round its edge.
  const auto within = [](uint32_t first, uint32_t at, uint32_t last) { return at - first <= last - first; };
  const auto each_target = [&](auto action) {
    for (Core& core : chip->cores) {
      const auto [x, y] = core.coordinates;
      if (within(low.x, x, high.x) && within(low.y, y, high.y) && (loopback || &core != &self.core))
        action(core);
    }
  };
  uint32_t found = 0;
  each_target([&](Core&) { ++found; });
  if (low.x > high.x || low.y > high.y) {
    if (found != count) {
      fault(
          site,
          "multicasts from corner (%u, %u) to (%u, %u) on NoC %u, where the %s corner comes first; swap them",
          start.x, start.y, end.x, end.y, route.noc, route.noc == 0 ? "low" : "high");
    }
    warn_near(
        "multicasts round the edge of the chip, where a card may have cores that this grid leaves out; if "
        "that was not meant, swap the corners");
  }
  if (found != count || count == 0) {
    fault(site,
          "multicasts with num_dests = %u, but the rectangle reaches %u cores%s; the chip hangs unless they "
          "are equal and above 0",
          count, found, loopback ? "" : ", not counting the sender");
  }
  const MulticastTimes times(self, route, *chip->endpoint(start.x, start.y).core,
                             *chip->endpoint(end.x, end.y).core, count, bytes);
  // An idle core that merely lies in the rectangle has nothing to be overwritten.
  each_target([&](Core& core) {
    core.poison_once();
    if (!core.processors.empty() || core.find(static_cast<uint32_t>(rectangle)))
      visit(core, times.landed_at(core));
  });
  return times;
}

void add_to_word(Site site, Core& peer, uint32_t address, uint32_t amount, Cycles landed) {
  if (address % sizeof(uint32_t))
    fault(site, "increments a misaligned word at %#x; its alignment must be 4 bytes", address);
  peer.check(site, "increments", address, sizeof(uint32_t));
  const uint32_t sum = *reinterpret_cast<uint32_t*>(peer.host(address)) + amount;
  deliver_word(site, Signal::increment, sum, peer, address, landed);
}

Core& worker_at(Site site, const char* action, uint64_t address) {
  const Remote remote = resolve(site, action, address);
  if (!remote.core) fault(site, "%s DRAM, but only a core's L1 takes that", action);
  return *remote.core;
}

uint32_t word_address(const Processor& self, Site site, const volatile void* word) {
  const auto address = reinterpret_cast<uintptr_t>(word);
  if (address >> 32 || address % sizeof(uint32_t)) {
    fault(site, "uses a semaphore that is not an aligned word of L1; cast get_semaphore(id) to a pointer");
  }
  self.core.check(site, "uses a semaphore in", address, sizeof(uint32_t));
  return address;
}

}  // namespace

void read(Site site, uint64_t source, uint32_t destination, uint32_t bytes, Route route) {
  Processor& self = issue(site, route, Command::read, source);
  if (is_empty(bytes)) return;
  note_progress(self.last_read, source);
  const Remote from = resolve(site, "reads from", source);
  if (source == self.last_page.address) check_accessor(self.last_page, site, from, bytes);
  check_alignment(site, from.core ? "L1 read" : "DRAM read", from.offset, destination,
                  from.core ? l1_alignment : chip->model.dram_alignment);
  self.check_store(site, "reads into", destination, bytes, true);
  if (from.core) {
    from.core->check(site, "reads from", from.offset, bytes).was_read = true;
    if (from.core == &self.core) self.check_load(site, "reads from", from.offset, bytes);
    if (watches()) watch_copy(site, *from.core, from.offset, self.core, destination, bytes);
    std::memmove(self.core.host(destination), from.core->host(from.offset), bytes);
  } else {
    move_dram(self, site, source, from.bank, destination, bytes, false);
  }
  const Cycles done = time_read(self, route, from, source, bytes).done;
  self.core.changed(destination, bytes, done);
  self.reads.add({destination, destination + bytes, route, true, done, done, site});
}

void write(Site site, uint32_t source, uint64_t destination, uint32_t bytes, Route route) {
  Processor& self = issue(site, route, Command::write, destination);
  if (is_empty(bytes)) return;
  note_progress(self.last_written, destination);
  const Remote to = resolve(site, "writes to", destination);
  if (destination == self.last_page.address) check_accessor(self.last_page, site, to, bytes);
  check_alignment(site, "write", source, to.offset, l1_alignment);
  self.check_load(site, "writes from", source, bytes);
  const auto [left, landed, done] = time_write(self, route, to, to.offset, bytes);
  if (to.core) {
    deliver(site, source, *to.core, to.offset, bytes, landed);
  } else {
    move_dram(self, site, destination, to.bank, source, bytes, true);
  }
  sent(self, {source, source + bytes, route, to.core != nullptr, left, done, site});
}

void multicast(Site site, uint32_t source, uint64_t rectangle, uint32_t bytes, uint32_t count, bool loopback,
               Route route) {
  Processor& self = issue(site, route, Command::multicast, rectangle);
  if (is_empty(bytes)) return;
  const auto offset = static_cast<uint32_t>(rectangle);
  check_alignment(site, "multicast", source, offset, l1_alignment);
  self.check_load(site, "multicasts from", source, bytes);
  const auto copy = [&](Core& peer, Cycles landed) { deliver(site, source, peer, offset, bytes, landed); };
  const Journey journey = for_each_target(self, site, rectangle, bytes, count, loopback, route, copy);
  sent(self, {source, source + bytes, route, true, journey.left, journey.done, site});
}

void write_word(Site site, uint64_t destination, uint32_t value, uint8_t byte_mask, Route route) {
  Processor& self = issue(site, route, Command::write, destination);
  Core& peer = worker_at(site, "writes a word inline to", destination);
  const auto address = static_cast<uint32_t>(destination);
  if (address % sizeof value)
    fault(site, "writes a misaligned word at %#x; its alignment must be 4 bytes", address);
  peer.check(site, "writes to", address, sizeof value);
  uint32_t mask = 0;
  for (uint32_t byte = 0; byte < sizeof value; ++byte) mask |= (byte_mask >> byte & 1) * (0xffu << 8 * byte);
  const uint32_t held = *reinterpret_cast<uint32_t*>(peer.host(address));
  value = (value & mask) | (held & ~mask);
  const auto [left, landed, done] = time_write(self, route, {&peer}, address, sizeof value);
  deliver_word(site, store_of(value, held), value, peer, address, landed);
  sent(self, {0, 0, route, true, left, done, site});
}

void write_zeros(Site site, uint32_t destination, uint32_t bytes) {
  Processor& self = issue(site, {}, Command::read, 0);
  if (bytes == 0) return;
  self.check_store(site, "writes zeros to", destination, bytes, true);
  if (watches()) watch_fill(site, self.core, destination, bytes);
  std::memset(self.core.host(destination), 0, bytes);
  self.actor->stall_until(time_read(self, {}, {&self.core}, zeros_address, bytes).done, "read barrier");
  self.core.changed(destination, bytes, self.actor->now);
}

void tag_writes(Site site, Route route) {
  check_route(site, route);
  enter(site).write_tag[route.noc] = route.transaction ? site : Site{};
}

void increment(Site site, uint64_t destination, uint32_t amount, bool posted, Route route) {
  Processor& self = issue(site, route, Command::write, destination);
  Core& peer = worker_at(site, "increments", destination);
  const auto [left, landed, done] = time_write(self, route, {&peer}, destination, sizeof amount);
  add_to_word(site, peer, destination, amount, landed);
  if (!posted) self.increments.add({0, 0, route, true, left, done, site});
}

void increment_all(Site site, uint64_t rectangle, uint32_t amount, uint32_t count, bool posted, Route route) {
  Processor& self = issue(site, route, Command::multicast, rectangle);
  const auto add = [&](Core& peer, Cycles landed) { add_to_word(site, peer, rectangle, amount, landed); };
  const Journey journey = for_each_target(self, site, rectangle, sizeof amount, count, false, route, add);
  if (!posted) self.increments.add({0, 0, route, true, journey.left, journey.done, site});
}

void barrier(Site site, Barrier kind, Route route) {
  Processor& self = enter(site);
  check_route(site, route);
  InFlight& transfers = kind == Barrier::reads     ? self.reads
                        : kind == Barrier::atomics ? self.increments
                                                   : self.writes;
  const bool all = route.transaction == any_transaction;
  Cycles until = kind == Barrier::writes && all ? self.writes_acknowledged : 0;
  transfers.retire([&](const Transfer& each) {
    const bool covered = each.route.noc == route.noc && each.route.posted == route.posted &&
                         (all || each.route.transaction == route.transaction);
    if (covered) until = std::max(until, kind == Barrier::writes_flushed ? each.left : each.done);
    return covered;
  });
  if (kind == Barrier::writes && self.dram_writes) self.actor->strand->follow(*self.dram_writes);
  static constexpr const char* names[] = {"read barrier", "write flush", "write barrier", "atomic barrier"};
  self.actor->now += cost::call;
  self.actor->stall_until(until, names[static_cast<int>(kind)]);
}

uint32_t semaphore_address(Site site, uint32_t id) {
  if (id >= max_semaphores) {
    fault(site, "asks for semaphore %u, but a core has %u; pass the id that program.semaphore() returned", id,
          max_semaphores);
  }
  return semaphore_base + id * l1_alignment;
}

void semaphore_set(Site site, const volatile void* word, uint32_t value) {
  Processor& self = enter(site);
  const uint32_t address = word_address(self, site, word);
  auto& held = *reinterpret_cast<uint32_t*>(self.core.host(address));
  self.actor->now += cost::l1_store;
  self.take_turn();
  if (watches()) watch_signal(site, self.core, address, store_of(value, held));
  if (held == value) return;
  self.check_departed(site, "sets", address, sizeof held);
  held = value;
  self.made_progress();
  self.core.changed(address, sizeof held, self.actor->now);
}

void semaphore_wait(Site site, const volatile void* word, uint32_t value, bool at_least) {
  using Until = sim::Semaphore::Until;
  Processor& self = enter(site);
  self.actor->now += cost::call;
  const uint32_t address = word_address(self, site, word);
  self.end_turn();
  self.core.watch(address).wait(at_least ? Until::at_least : Until::equal, value, site);
  if (watches()) watch_wait(self.core, address);
  self.heard_from_peer();
}

}  // namespace anytile::tensix
