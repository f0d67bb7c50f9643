// The network on chip. Bytes move when a transfer is issued; the checks in l1.cpp make sure that no kernel
// can tell, and the clock says when they would have.
#include <algorithm>
#include <cstring>

#include "chip.hpp"

namespace anytile::tensix {
namespace {

// In a paced run a kernel lets the other cores have a turn after this much DRAM traffic.
constexpr uint32_t bytes_per_turn = 8 << 10;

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

const Buffer& find_buffer(const Processor& self, Site site, const char* action, uint64_t address) {
  const auto offset = static_cast<uint32_t>(address);
  // An accessor's address is held to the accessor's buffer, even if it lands in the next one.
  const bool from_accessor = address == self.last_page;
  const uint32_t key = from_accessor ? self.last_page_base : offset;
  const auto& buffers = chip->dram_buffers;
  const auto after = std::ranges::upper_bound(buffers, key, {}, &Buffer::address);
  if (after == buffers.begin() || key >= after[-1].end) {
    fault(site,
          "%s DRAM out of range: no buffer is at address %#x; pass a buffer's .address, and keep the buffer "
          "alive",
          action, key);
  }
  if (offset < after[-1].address) {
    fault(site, "%s DRAM out of range: page %u of the buffer at %#x, which has %zu", action,
          self.last_page_id, after[-1].address, after[-1].pages());
  }
  return after[-1];
}

// Shards are padded to one size. What is written to the padding is dropped, and it reads as poison.
void move_shard(const Buffer& buffer, Site site, const char* action, int bank, uint32_t offset,
                std::byte* local, uint32_t bytes, bool outward) {
  const PageMap& map = *buffer.shards;
  const std::size_t position = std::ranges::find(map.banks, uint32_t(bank)) - map.banks.begin();
  if (position == map.banks.size() || uint64_t{offset} + bytes > buffer.end - buffer.address) {
    fault(
        site,
        "%s DRAM out of range: %u bytes from byte %u in bank %d lie outside the shards of the buffer at %#x",
        action, bytes, offset, bank, buffer.address);
  }
  if (!outward) std::memset(local, static_cast<int>(sim::poison), bytes);
  for (uint32_t done = 0, step; done < bytes; done += step) {
    const uint32_t skip = (offset + done) % buffer.stride;
    step = std::min(bytes - done, buffer.stride - skip);
    const auto page = map.page_at(position, (offset + done) / buffer.stride);
    if (!page || *page >= buffer.pages() || skip >= buffer.page_size) continue;
    std::byte* stored = buffer.data + *page * buffer.page_size + skip;
    std::memcpy(outward ? stored : local + done, outward ? local + done : stored,
                std::min(step, buffer.page_size - skip));
  }
}

// Its page size is not known, only that an accessor's stride is that size rounded up.
void move_raw(const Processor& self, const Buffer& buffer, Site site, const char* action, uint64_t address,
              int bank, std::byte* local, uint32_t bytes, bool outward) {
  const auto offset = static_cast<uint32_t>(address);
  const uint64_t least_page = self.last_page_stride - chip->model.dram_alignment + 1;
  if (address == self.last_page && self.last_page_id * least_page >= buffer.bytes) {
    fault(site, "%s DRAM out of range: page %u of the buffer at %#x, which has %zu bytes", action,
          self.last_page_id, buffer.address, buffer.bytes);
  }
  if (uint64_t{offset} + bytes > buffer.end) {
    fault(site,
          "%s DRAM out of range: %u bytes from byte %u of the buffer at %#x run past its end in bank %d",
          action, bytes, offset - buffer.address, buffer.address, bank);
  }
  std::byte* stored = buffer.data + bank * buffer.bank_pitch + (offset - buffer.address);
  std::memcpy(outward ? stored : local, outward ? local : stored, bytes);
}

// A bank holds every so many pages of a buffer, one after another, and a transfer may run across them.
void move_dram(const Processor& self, Site site, uint64_t address, int bank, std::byte* local, uint32_t bytes,
               bool outward) {
  const char* action = outward ? "writes to" : "reads from";
  const Buffer& buffer = find_buffer(self, site, action, address);
  if (outward && !buffer.writable)
    fault(site, "writes to the buffer at %#x, which is an input", buffer.address);
  const std::size_t banks = chip->model.dram_coordinates.size();
  const uint32_t offset = static_cast<uint32_t>(address) - buffer.address;
  if (buffer.bank_pitch) [[unlikely]]
    return move_raw(self, buffer, site, action, address, bank, local, bytes, outward);
  if (buffer.shards) [[unlikely]]
    return move_shard(buffer, site, action, bank, offset, local, bytes, outward);
  std::size_t page = offset / buffer.stride * banks + bank;
  for (uint32_t skip = offset % buffer.stride; bytes > 0; skip = 0, page += banks) {
    const std::size_t start = page * buffer.page_size;
    if (start >= buffer.bytes) {
      fault(site, "%s DRAM out of range: page %zu of the buffer at %#x, which has %zu of %u bytes", action,
            page, buffer.address, buffer.pages(), buffer.page_size);
    }
    const uint32_t step = std::min(bytes, buffer.stride - skip);
    const std::size_t filled = std::min<std::size_t>(buffer.page_size, buffer.bytes - start);
    const std::size_t kept = filled > skip ? std::min<std::size_t>(step, filled - skip) : 0;
    if (outward) {
      std::memcpy(buffer.data + start + skip, local, kept);
    } else {
      std::memcpy(local, buffer.data + start + skip, kept);
      if (kept < step) std::memset(local + kept, 0, step - kept);
    }
    // Kernels mostly go through pages in order, and the host's prefetcher stops at each of its own.
    const std::size_t ahead = start + skip + step;
    for (std::size_t next = ahead; next < std::min(ahead + step, buffer.bytes); next += cache_line) {
      __builtin_prefetch(buffer.data + next, 0, 2);
    }
    local += step;
    bytes -= step;
  }
}

Cycles one_way(const Processor& self, const Core* peer) {
  if (!peer) return cost::dram_one_way;
  const sim::Place here = self.core.place;
  return cost::noc_entry +
         cost::noc_hop * (std::abs(here.col - peer->place.col) + std::abs(here.row - peer->place.row));
}

// Books the core's port, and DRAM if there is no peer. Returns when the last byte has gone through.
Cycles book(Processor& self, Cycles& port_free, Cycles earliest, uint32_t bytes, const Core* peer) {
  if (!chip->timed) return earliest;
  const Cycles start = std::max(earliest, port_free);
  const double rate = chip->model.noc_bytes_per_cycle;
  port_free = peer ? start + static_cast<Cycles>(bytes / rate) + 1 : chip->dram.transfer(start, bytes, rate);
  if (!peer) self.bytes_since_yield += bytes;
  return port_free;
}

enum class Cast { one, many };

Processor& issue(Site site, Route route, Cast cast = Cast::one) {
  Processor& self = enter(site);
  check_route(site, route);
  Site& link = self.open_link[route.noc];
  if (link.file && cast == Cast::one) {
    fault(site,
          "uses NoC %u for one destination while the linked multicast from %s:%d holds its path, which hangs "
          "the chip; pass linked=false to the last multicast before this",
          route.noc, link.file, link.line);
  }
  link = route.linked ? site : Site{};
  self.actor->now += cost::noc_command;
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

void deliver(Site site, Core& peer, uint32_t address, const void* data, uint32_t bytes, Cycles time) {
  if (peer.check(site, "writes to", address, bytes).kind == Object::zeros)
    fault(site, "writes to the block of zeros, which other kernels rely on");
  running().made_progress();
  std::memmove(peer.host(address), data, bytes);
  peer.changed(address, bytes, time);
}

void sent(Processor& self, const Transfer& transfer) {
  self.writes.add(transfer);
  self.writes_acknowledged = std::max(self.writes_acknowledged, transfer.done);
}

// Calls `visit` on each worker that a multicast reaches, once its corners and count are found to be right.
template <typename Visit>
void for_each_target(Processor& self, Site site, uint64_t rectangle, uint32_t count, bool loopback,
                     Route route, Visit visit) {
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
  // An idle core that merely lies in the rectangle has nothing to be overwritten.
  each_target([&](Core& core) {
    core.poison_once();
    if (!core.processors.empty() || core.find(static_cast<uint32_t>(rectangle))) visit(core);
  });
}

void add_to_word(Processor& self, Site site, Core& peer, uint32_t address, uint32_t amount, bool posted,
                 Route route) {
  if (address % sizeof(uint32_t))
    fault(site, "increments a misaligned word at %#x; its alignment must be 4 bytes", address);
  peer.check(site, "increments", address, sizeof(uint32_t));
  const uint32_t sum = *reinterpret_cast<uint32_t*>(peer.host(address)) + amount;
  const Cycles now = self.actor->now, flight = one_way(self, &peer);
  const Cycles landed = std::max(now, self.write_port_free) + flight;
  deliver(site, peer, address, &sum, sizeof sum, landed);
  if (!posted) self.increments.add({0, 0, route, true, now, landed + flight, site});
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

uint64_t bank_address(Site site, bool dram, uint32_t bank, uint32_t offset) {
  const auto& banks = dram ? chip->model.dram_coordinates : chip->model.l1_bank_coordinates;
  if (bank >= banks.size()) {
    fault(site, "asks for %s bank %u, which is out of range: the chip has %zu", dram ? "DRAM" : "L1", bank,
          banks.size());
  }
  return noc_address(banks[bank].first, banks[bank].second, offset);
}

uint64_t page_address(bool dram, uint32_t base, uint32_t stride, uint32_t page, uint32_t offset) {
  const auto banks =
      static_cast<uint32_t>((dram ? chip->model.dram_coordinates : chip->model.l1_bank_coordinates).size());
  Processor& self = enter({});
  self.last_page_base = base;
  self.last_page_id = page;
  self.last_page_stride = stride;
  return self.last_page = bank_address({}, dram, page % banks, base + page / banks * stride + offset);
}

void read(Site site, uint64_t source, uint32_t destination, uint32_t bytes, Route route) {
  Processor& self = issue(site, route);
  if (is_empty(bytes)) return;
  note_progress(self.last_read, source);
  const Remote from = resolve(site, "reads from", source);
  check_alignment(site, from.core ? "L1 read" : "DRAM read", from.offset, destination,
                  from.core ? l1_alignment : chip->model.dram_alignment);
  self.check_store(site, "reads into", destination, bytes, true);
  if (from.core) {
    from.core->check(site, "reads from", from.offset, bytes);
    if (from.core == &self.core) self.check_load(site, "reads from", from.offset, bytes);
    std::memmove(self.core.host(destination), from.core->host(from.offset), bytes);
  } else {
    move_dram(self, site, source, from.bank, self.core.host(destination), bytes, false);
  }
  const Cycles flight = one_way(self, from.core);
  const Cycles done = book(self, self.read_port_free, self.actor->now + flight, bytes, from.core) + flight;
  self.core.changed(destination, bytes, done);
  self.reads.add({destination, destination + bytes, route, true, done, done, site});
}

void write(Site site, uint32_t source, uint64_t destination, uint32_t bytes, Route route) {
  Processor& self = issue(site, route);
  if (is_empty(bytes)) return;
  note_progress(self.last_written, destination);
  const Remote to = resolve(site, "writes to", destination);
  check_alignment(site, "write", source, to.offset, l1_alignment);
  self.check_load(site, "writes from", source, bytes);
  const Cycles left = book(self, self.write_port_free, self.actor->now, bytes, to.core),
               flight = one_way(self, to.core);
  if (to.core) {
    deliver(site, *to.core, to.offset, self.core.host(source), bytes, left + flight);
  } else {
    move_dram(self, site, destination, to.bank, self.core.host(source), bytes, true);
  }
  sent(self, {source, source + bytes, route, to.core != nullptr, left, left + 2 * flight, site});
}

void multicast(Site site, uint32_t source, uint64_t rectangle, uint32_t bytes, uint32_t count, bool loopback,
               Route route) {
  Processor& self = issue(site, route, Cast::many);
  if (is_empty(bytes)) return;
  const auto offset = static_cast<uint32_t>(rectangle);
  check_alignment(site, "multicast", source, offset, l1_alignment);
  self.check_load(site, "multicasts from", source, bytes);
  const Cycles left = book(self, self.write_port_free, self.actor->now, bytes, &self.core);
  Cycles farthest = 0;
  for_each_target(self, site, rectangle, count, loopback, route, [&](Core& peer) {
    farthest = std::max(farthest, one_way(self, &peer));
    deliver(site, peer, offset, self.core.host(source), bytes, left + one_way(self, &peer));
  });
  sent(self, {source, source + bytes, route, true, left, left + 2 * farthest, site});
}

void write_word(Site site, uint64_t destination, uint32_t value, uint8_t byte_mask, Route route) {
  Processor& self = issue(site, route);
  Core& peer = worker_at(site, "writes a word inline to", destination);
  const auto address = static_cast<uint32_t>(destination);
  if (address % sizeof value)
    fault(site, "writes a misaligned word at %#x; its alignment must be 4 bytes", address);
  peer.check(site, "writes to", address, sizeof value);
  uint32_t mask = 0;
  for (uint32_t byte = 0; byte < sizeof value; ++byte) mask |= (byte_mask >> byte & 1) * (0xffu << 8 * byte);
  value = (value & mask) | (*reinterpret_cast<uint32_t*>(peer.host(address)) & ~mask);
  const Cycles left = book(self, self.write_port_free, self.actor->now, sizeof value, &peer);
  const Cycles flight = one_way(self, &peer);
  deliver(site, peer, address, &value, sizeof value, left + flight);
  sent(self, {0, 0, route, true, left, left + 2 * flight, site});
}

void write_zeros(Site site, uint32_t destination, uint32_t bytes) {
  Processor& self = issue(site, {});
  if (bytes == 0) return;
  self.check_store(site, "writes zeros to", destination, bytes, true);
  std::memset(self.core.host(destination), 0, bytes);
  self.actor->now = book(self, self.read_port_free, self.actor->now, bytes, &self.core);
  self.core.changed(destination, bytes, self.actor->now);
}

void tag_writes(Site site, Route route) {
  check_route(site, route);
  enter(site).write_tag[route.noc] = route.transaction ? site : Site{};
}

void increment(Site site, uint64_t destination, uint32_t amount, bool posted, Route route) {
  Processor& self = issue(site, route);
  add_to_word(self, site, worker_at(site, "increments", destination), destination, amount, posted, route);
}

void increment_all(Site site, uint64_t rectangle, uint32_t amount, uint32_t count, bool posted, Route route) {
  Processor& self = issue(site, route, Cast::many);
  for_each_target(self, site, rectangle, count, false, route,
                  [&](Core& peer) { add_to_word(self, site, peer, rectangle, amount, posted, route); });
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
  static constexpr const char* names[] = {"read barrier", "write flush", "write barrier", "atomic barrier"};
  self.actor->now += cost::call;
  self.actor->stall_until(until, names[static_cast<int>(kind)]);

  if (chip->paced && self.bytes_since_yield >= bytes_per_turn) {
    self.bytes_since_yield = 0;
    sim::poll(site);
  }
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
  self.actor->now += cost::l1_access;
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
  self.core.watch(word_address(self, site, word))
      .wait(at_least ? Until::at_least : Until::equal, value, site);
  self.heard_from_peer();
}

}  // namespace anytile::tensix
