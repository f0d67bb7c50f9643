#include "circular_buffer.hpp"

#include <algorithm>
#include <utility>

#include "compute.hpp"

namespace anytile::tensix {
namespace {

constexpr uint64_t max_surveyed_pages = 1 << 14;

const char* plural(uint64_t count) { return count == 1 ? "" : "s"; }

void claim(Processor& self, Site site, CircularBuffer& cb, CircularBuffer::End& end) {
  if (end.owner == &self) [[likely]]
    return;
  const bool back = &end == &cb.back;
  if (end.owner) {
    const char* role = back ? "producer" : "consumer";
    fault(site,
          "gives cb%u two %ss: %s is already its %s, and a circular buffer has only one; give each its own "
          "buffer",
          cb.index, role, end.owner->actor->name(), role);
  }
  if (!back && cb.added_after_push.file && self.compute != cb.back.owner->compute) {
    fault(site,
          "takes pages of cb%u, which %s adds to after its push, at %s:%d; there, call cb_reserve_back first",
          cb.index, cb.back.owner->actor->name(), cb.added_after_push.file, cb.added_after_push.line);
  }
  end.owner = &self;
  cb.channel->connect(back ? self.actor : nullptr, back ? nullptr : self.actor);
}

void check_pointer(Site site, const CircularBuffer& cb, const CircularBuffer::End& end) {
  if (!end.stray) [[likely]]
    return;
  fault(
      site,
      "has moved the %s pointer of cb%u to byte %d, but the simulator needs it at the start of one of the %u "
      "pages of %u bytes",
      &end == &cb.back ? "write" : "read", cb.index, static_cast<int>(*end.stray - cb.address), cb.pages,
      cb.page_size);
}

void note_joined(const CircularBuffer& cb, bool at_back, uint64_t pages) {
  if (chip->joined_pages.empty()) [[likely]]
    return;
  const uint64_t first = at_back ? cb.channel->pushed() : cb.channel->popped();
  std::vector<bool>& joined = chip->joined_pages[cb.index];
  joined.resize(max_surveyed_pages);
  for (uint64_t page = first + 1; page < std::min(first + pages, max_surveyed_pages); ++page)
    joined[page] = true;
}

const Handover& last_handover(const CircularBuffer& cb, const CircularBuffer::End& end, uint32_t pages) {
  const uint32_t page = end.page + pages - 1;
  return cb.handovers[page < cb.pages ? page : page - cb.pages];
}

// After a reserve or a wait, the kernel also knows all that the other end knew when it gave the pages up.
void grant(const Processor& self, CircularBuffer& cb, CircularBuffer::End& end, uint32_t pages) {
  if (pages == 0) return;
  end.granted = std::max(end.granted, pages);
  const Clock theirs = last_handover(cb, end, pages).clock;
  Clock merged = self.clock();
  for (std::size_t lane = 0; lane < merged.size(); ++lane)
    merged[lane] = std::max(merged[lane], theirs[lane]);
  self.clock() = merged;
}

bool knows_of(const Processor& self, const Handover& handover) {
  return handover.clock[handover.lane] <= self.clock()[handover.lane];
}

// Whether that many pages at an end are the kernel's. It need not have asked for them, if it cannot have got
// here before the other end gave them up: a buffer starts empty, and one push may bring many pages.
bool holds(const Processor& self, CircularBuffer& cb, CircularBuffer::End& end, uint64_t pages) {
  if (pages <= end.granted) return true;
  const bool back = &end == &cb.back;
  if (pages > (back ? cb.channel->room() : cb.channel->filled())) return false;
  if (!knows_of(self, last_handover(cb, end, pages))) {
    if (!self.has_synchronised) return false;
    warn_near("uses pages of cb" + std::to_string(cb.index) + " without " +
              (back ? "cb_reserve_back" : "cb_wait_front") +
              ", which is a race unless its semaphores order them");
  }
  grant(self, cb, end, pages);
  return true;
}

// A compute kernel that has filled a buffer for itself may update the pages in place, as sorting does.
// Attention adds to them before its first wait, and only that wait shows whose they are.
bool is_own_input(const Processor& self, Site site, CircularBuffer& cb) {
  if (!self.compute || cb.channel->room() > 0) return false;
  if (cb.front.owner) return cb.front.owner->compute == self.compute;
  if (self.compute->packer.accumulates) cb.added_after_push = site;
  return self.compute->packer.accumulates;
}

// Once a kernel has moved a pointer, its counts no longer say which pages it holds. Another kernel's still
// do.
bool steers(const Processor& self, const CircularBuffer& cb) {
  const auto moved = [&](const CircularBuffer::End& end) {
    return end.steered && (end.owner == &self || (self.compute && end.owner->compute == self.compute));
  };
  return moved(cb.back) || moved(cb.front);
}

// A load may run over by a DRAM read's alignment, which is commonly padding. ttnn's may by up to a page.
uint32_t padding_after(const CircularBuffer& cb) {
  return std::max(chip->model.dram_alignment, chip->has_raw_buffers ? cb.page_size - 1 : 0);
}

const char* trespass_remedy(bool by_producer) {
  return by_producer ? "call cb_reserve_back first, and cb_push_back only once the page is complete"
                     : "call cb_wait_front first, and cb_pop_front only once the page has been used";
}

void refuse_wrong_pointer(Site site, const Processor& by, const CircularBuffer& cb, bool by_producer) {
  const bool is_own = &by == &running();
  fault(site, "%s%s%s the %s pointer of cb%u for %s, and so misses the page that it has %s; call get_%s_ptr",
        is_own ? "" : "finds that ", is_own ? "" : by.actor->name(), is_own ? "uses" : " uses",
        by_producer ? "read" : "write", cb.index, by_producer ? "writing" : "reading",
        by_producer ? "reserved" : "waited for", by_producer ? "write" : "read");
}

// For a kernel that takes or fills pages at its end.
void check_trespass(const Processor& self, CircularBuffer& cb, const CircularBuffer::End& end,
                    uint32_t pages) {
  if (cb.trespass->by == &self) return;
  const auto [by, page, site, last_call, may_be_ordered, wrong_pointer] = *cb.trespass;
  if ((page + cb.pages - end.page) % cb.pages >= pages) return;
  const bool back = &end == &cb.back;
  if (wrong_pointer.file) refuse_wrong_pointer(wrong_pointer, *by, cb, !back);
  if (may_be_ordered) {
    cb.trespass.reset();
    return sim::warn(
        "%s, near %s:%d, uses a page of cb%u that it does not hold, which is a race unless its semaphores "
        "order them; %s",
        by->actor->name(), last_call.file, last_call.line, cb.index, trespass_remedy(!back));
  }
  fault(site, "%s page %u of cb%u, which %s %s; there, %s", back ? "fills" : "takes", page, cb.index,
        by->actor->name(), back ? "uses after its pop, or before its wait" : "changes after its push",
        trespass_remedy(!back));
}

// A kernel with neither end may use a buffer as scratch space. Only a later wait shows that it is the
// consumer.
void note_early_use(const Processor& self, Site site, CircularBuffer& cb, uint32_t page, bool store) {
  if (cb.back.steered) return;
  if (store) cb.scratch_user = &self;
  if (cb.scratch_user == &self || cb.front.owner || cb.early_load || self.has_synchronised) return;
  if (page >= cb.channel->filled() || !knows_of(self, cb.handovers[page]))
    cb.early_load = {&self, page, site, self.actor->site, false};
}

void check_early_load(const Processor& self, CircularBuffer& cb) {
  const CircularBuffer::Trespass load = *std::exchange(cb.early_load, std::nullopt);
  if (load.by != &self || !cb.back.owner || cb.back.owner == &self) return;
  fault(load.site, "uses page %u of cb%u, which it has not waited for, so %s may be writing it; %s",
        load.page, cb.index, cb.back.owner->actor->name(), trespass_remedy(false));
}

// Gives up pages at one end.
void advance(Processor& self, Site site, CircularBuffer& cb, CircularBuffer::End& end, uint32_t pages) {
  const bool back = &end == &cb.back;
  const char* verb = back ? "pushes" : "pops";
  check_pointer(site, cb, end);
  if (pages > end.granted && !holds(self, cb, end, pages)) {
    fault(site, "%s %u page%s of cb%u without a %s: it has %s %u; call %s(%u, %u) first", verb, pages,
          plural(pages), cb.index, back ? "reserve" : "wait", back ? "reserved" : "waited for", end.granted,
          back ? "cb_reserve_back" : "cb_wait_front", cb.index, pages);
  }
  note_joined(cb, back, pages);
  if (pages > cb.pages - end.page) {
    fault(site,
          "%s %u pages of cb%u from page %u, which straddles the end of its %u; make the buffer a multiple "
          "of %u pages",
          verb, pages, cb.index, end.page, cb.pages, pages);
  }
  if (cb.trespass) check_trespass(self, cb, end, pages);
  self.made_progress();
  // Ticked in a copy, as loading a clock just after a store to one of its lanes stalls the host.
  const uint8_t lane = back && self.compute ? packer_lane : self.lane;
  Clock clock = self.clock();
  const uint32_t tick = ++self.core.ticks;
  for (std::size_t each = 0; each < clock.size(); ++each) clock[each] = each == lane ? tick : clock[each];
  if (lane != packer_lane) self.clock() = clock;
  std::fill_n(cb.handovers.begin() + end.page, pages, Handover{clock, lane});
  end.granted -= pages;
  end.page = end.page + pages == cb.pages ? 0 : end.page + pages;
}

CircularBuffer& begin_step(Processor& self, Site site, uint32_t index, bool back) {
  CircularBuffer& cb = find_circular_buffer(self, site, index);
  claim(self, site, cb, back ? cb.back : cb.front);
  self.actor->now += cost::call;
  self.end_turn();
  return cb;
}

}  // namespace

CircularBuffer& find_circular_buffer(const Processor& self, Site site, uint32_t index) {
  CircularBuffer* cb = index < max_circular_buffers ? self.core.circular_buffers[index] : nullptr;
  if (!cb) {
    fault(site,
          "uses cb%u, which this core does not have; add it with program.circular_buffer((%d, %d), %u, ...)",
          index, self.core.place.col, self.core.place.row, index);
  }
  return *cb;
}

void reserve_pages(Processor& self, Site site, CircularBuffer& cb, uint32_t pages) {
  cb.channel->reserve(pages, site);
  grant(self, cb, cb.back, pages);
}

void push_pages(Processor& self, Site site, CircularBuffer& cb, uint32_t pages, Cycles time) {
  const uint32_t address = cb.address_of(cb.back);
  advance(self, site, cb, cb.back, pages);
  self.check_arrived(site, "pushes a page of", address, pages * cb.page_size);
  cb.packed = 0;
  cb.channel->push_at(pages, time);
}

uint32_t granted_address(Processor& self, Site site, CircularBuffer& cb, bool at_back, uint32_t page,
                         uint32_t bytes) {
  CircularBuffer::End& end = at_back ? cb.back : cb.front;
  claim(self, site, cb, end);
  check_pointer(site, cb, end);
  const uint64_t needed = uint64_t{page} + (bytes <= cb.page_size ? 1 : (bytes - 1) / cb.page_size + 1);
  const char* verb = at_back ? "packs into" : "reads";
  const uint32_t granted = end.granted;
  const bool held = needed <= granted || cb.on_buffer || steers(self, cb) || holds(self, cb, end, needed) ||
                    (at_back && is_own_input(self, site, cb));
  if (!held && bytes > cb.page_size && page < granted) {
    fault(site,
          "%s %u bytes at page %u of cb%u, but has %s %u page%s of %u bytes; check the buffer's page_size "
          "and dtype",
          verb, bytes, page, cb.index, at_back ? "reserved" : "waited for", granted, plural(granted),
          cb.page_size);
  }
  if (!held) {
    fault(site, "%s page %u of cb%u, but has %s %u; call %s(%u, %llu) first", verb, page, cb.index,
          at_back ? "reserved" : "waited for", granted, at_back ? "cb_reserve_back" : "cb_wait_front",
          cb.index, static_cast<unsigned long long>(needed));
  }
  note_joined(cb, at_back, needed);
  if (end.page + needed > cb.pages) {
    // Pooling packs both faces of a row that has only one.
    const uint64_t excess = (uint64_t{end.page} + page - cb.pages) * cb.page_size + bytes;
    if (at_back && cb.on_buffer && cb.tile.shape.rows == 1 && cb.tile.shape.columns > face_side &&
        excess == cb.tile.bytes() / 2) {
      warn_near("packs half a row past the end of cb" + std::to_string(cb.index) +
                ", over whatever follows its buffer in L1");
      return cb.address_of(end) + page * cb.page_size;
    }
    fault(site,
          "%s page %u from page %u of cb%u, which straddles the end of its %u; an index does not wrap round",
          verb, page, end.page, cb.index, cb.pages);
  }
  return cb.address_of(end) + page * cb.page_size;
}

void check_held(const Processor& self, Site site, const char* action, uint32_t index, uint32_t address,
                uint32_t bytes, bool store) {
  CircularBuffer& cb = *self.core.circular_buffers[index];
  const bool producer = cb.back.owner == &self, consumer = cb.front.owner == &self;
  if (cb.aliased || steers(self, cb) || (producer && (consumer || !store))) return;
  if (!producer && !consumer) return note_early_use(self, site, cb, cb.page_at(address), store);
  CircularBuffer::End& end = producer ? cb.back : cb.front;
  if (!store) bytes -= std::min(bytes - 1, padding_after(cb));
  if (uint64_t{address - cb.address_of(end)} + bytes <= end.granted * cb.page_size) [[likely]]
    return;

  const auto ahead = [&](uint32_t at) { return (cb.page_at(at) + cb.pages - end.page) % cb.pages; };
  const uint32_t last = ahead(address + bytes - 1), needed = ahead(address) <= last ? last + 1 : cb.pages;
  if (holds(self, cb, end, needed)) return;
  const uint32_t page = (end.page + needed - 1) % cb.pages;
  const char* state = producer ? "pushed and not reserved again" : "popped, or not waited for";
  const Processor* other = (producer ? cb.front : cb.back).owner;
  const Site wrong_pointer = end.granted > 0 ? end.wrong_pointer : Site{};
  if (other && wrong_pointer.file) refuse_wrong_pointer(wrong_pointer, self, cb, producer);
  if (other && self.has_synchronised) {
    warn_near(std::string(action) + " a page of cb" + std::to_string(index) + " that it has " + state +
              ", which is a race unless its semaphores order them");
  } else if (other && (producer || needed <= cb.channel->filled())) {
    fault(site, "%s page %u of cb%u, which it has %s, so %s may be %s it; %s", action, page, index, state,
          other->actor->name(), producer ? "reading" : "writing", trespass_remedy(producer));
  } else if (!cb.trespass) {
    cb.trespass = {&self, page, site, self.actor->site, self.has_synchronised, wrong_pointer};
  }
}

uint32_t bytes_to_watch(const Processor& self, uint32_t index, uint32_t address, uint32_t bytes) {
  const CircularBuffer& cb = *self.core.circular_buffers[index];
  if (cb.front.owner != &self || cb.back.owner == &self) return bytes;
  // That has a better message to come, if it does any harm.
  if (cb.trespass && cb.trespass->by == &self && !cb.trespass->may_be_ordered) return 0;
  const uint32_t held_end = cb.address_of(cb.front) + cb.front.granted * cb.page_size;
  if (address + bytes - held_end > padding_after(cb)) return bytes;
  return held_end - std::min(address, held_end);
}

void check_at_end(const CircularBuffer& cb) {
  // A constant, such as a reduction's scaler, is waited for once and never popped.
  if (cb.channel->filled() <= cb.front.granted || cb.on_buffer) cb.channel->allow_leftovers();
  if (!cb.trespass || cb.trespass->by == cb.back.owner || !cb.back.owner) return;
  sim::warn(
      "%s, near %s:%d, uses a page of cb%u that it has popped, which is safe only while no more pages are "
      "pushed; %s",
      cb.trespass->by->actor->name(), cb.trespass->last_call.file, cb.trespass->last_call.line, cb.index,
      trespass_remedy(false));
}

void reserve(Site site, uint32_t index, uint32_t pages) {
  Processor& self = enter(site);
  if (!(self.threads & pack_thread)) return;
  CircularBuffer& cb = begin_step(self, site, index, true);
  self.compute ? self.compute->packer.reserve(site, cb, pages) : reserve_pages(self, site, cb, pages);
}

void push(Site site, uint32_t index, uint32_t pages) {
  Processor& self = enter(site);
  if (!(self.threads & pack_thread)) return;
  CircularBuffer& cb = begin_step(self, site, index, true);
  self.compute ? self.compute->packer.push(site, cb, pages)
               : push_pages(self, site, cb, pages, self.actor->now);
}

void wait(Site site, uint32_t index, uint32_t pages) {
  Processor& self = enter(site);
  if (!(self.threads & unpack_thread)) return;
  CircularBuffer& cb = begin_step(self, site, index, false);
  if (self.compute && cb.back.owner == &self && cb.channel->filled() < pages) self.compute->packer.catch_up();
  cb.channel->wait(pages, site);
  if (cb.early_load) check_early_load(self, cb);
  if (cb.trespass) check_trespass(self, cb, cb.front, pages);
  grant(self, cb, cb.front, pages);
}

void pop(Site site, uint32_t index, uint32_t pages) {
  Processor& self = enter(site);
  if (!(self.threads & unpack_thread)) return;
  CircularBuffer& cb = begin_step(self, site, index, false);
  const uint32_t address = cb.address_of(cb.front);
  if (cb.on_buffer && cb.channel->pushed() == 0) [[unlikely]] {  // it only steps through the buffer
    cb.front.page = (cb.front.page + pages) % cb.pages;
    return;
  }
  advance(self, site, cb, cb.front, pages);
  self.check_departed(site, "pops a page of", address, pages * cb.page_size);
  cb.last_pop = site;
  cb.channel->pop(pages);
  if (self.compute) self.compute->packer.resume();
}

bool try_reserve(Site site, uint32_t index, uint32_t pages) {
  const sim::Channel& channel = *begin_step(enter(site), site, index, true).channel;
  sim::take_turn();
  if (channel.room() < pages) running().poll(site);
  if (channel.room() < pages) return false;
  reserve(site, index, pages);
  return true;
}

bool try_wait(Site site, uint32_t index, uint32_t pages) {
  const sim::Channel& channel = *begin_step(enter(site), site, index, false).channel;
  sim::take_turn();
  if (channel.filled() < pages) running().poll(site);
  if (channel.filled() < pages) return false;
  wait(site, index, pages);
  return true;
}

Ring ring(Site site, uint32_t index) {
  Processor& self = enter(site);
  const CircularBuffer& cb = find_circular_buffer(self, site, index);
  self.located |= uint64_t{1} << cb.object;
  // Each processor has its own pointers, which only its own pushes and pops move.
  const auto pointer = [&](const CircularBuffer::End& end) {
    return end.owner == &self ? cb.address_of(end) : cb.address;
  };
  return {cb.address, cb.pages, cb.page_size, pointer(cb.front), pointer(cb.back)};
}

uint32_t pointer(Site site, uint32_t index, bool back) {
  const Ring found = ring(site, index);
  CircularBuffer& cb = *running().core.circular_buffers[index];
  const bool produces = cb.back.owner == &running(), consumes = cb.front.owner == &running();
  if (produces != consumes) (produces ? cb.back : cb.front).wrong_pointer = back == produces ? Site{} : site;
  return back ? found.back : found.front;
}

void move_pointer(Site site, uint32_t index, bool back, uint32_t address) {
  Processor& self = enter(site);
  if (!(self.threads & (back ? pack_thread : unpack_thread))) return;  // no call reads this thread's copy
  CircularBuffer& cb = begin_step(self, site, index, back);
  if (back && self.compute) self.compute->packer.catch_up();
  CircularBuffer::End& end = back ? cb.back : cb.front;
  const uint32_t page = cb.page_at(address);
  end.stray = address;
  if (page < cb.pages && address == cb.address + page * cb.page_size) end.page = page, end.stray.reset();
  end.steered = true;
}

void rewind_packer(Site site, uint32_t index, uint32_t tiles_packed) {
  ComputeUnit* self = unit_on(pack_thread, site);
  if (!self) return;
  self->packer.catch_up();
  find_circular_buffer(self->owner, site, index).packed = tiles_packed;
}

}  // namespace anytile::tensix
