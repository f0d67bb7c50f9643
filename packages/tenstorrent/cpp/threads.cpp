#include "threads.hpp"

#include <cstring>

#include "compute.hpp"

namespace anytile::tensix {
namespace {

sim::Channel& connect(const char* name, uint32_t depth, const char* unit, Processor& from, Processor& to) {
  sim::Channel& channel = sim::engine().add_channel(name, from.core.place, depth, 0, unit);
  channel.connect(from.actor, to.actor);
  return channel;
}

Mailbox& mailbox(Core& core, ThreadId from, ThreadId to) {
  static constexpr const char* names[] = {"BRISC", "unpack", "math", "pack"};
  constexpr uint32_t depth = 4;
  Mailbox& found = core.mailboxes[{from, to}];
  if (!found.channel) {
    const std::string name = std::string("mailbox from ") + names[from & 3] + " to " + names[to & 3];
    found.channel = &sim::engine().add_channel(name.c_str(), core.place, depth, sizeof(uint32_t), "word");
  }
  return found;
}

constexpr uint32_t semaphore_limit = 15;

auto& thread_semaphore(Processor& self, Site site, uint32_t index) {
  if (!self.compute || !self.compute->split)
    fault(site,
          "uses a semaphore of the compute threads on all of them; put the call in UNPACK, MATH or PACK");
  auto& all = self.compute->split->semaphores;
  if (index >= std::size(all)) fault(site, "uses semaphore %u of the compute threads, which have 8", index);
  if (!all[index].count) {
    const std::string name = "thread semaphore " + std::to_string(index);
    all[index].count = &sim::engine().add_channel(name.c_str(), self.core.place, semaphore_limit, 0, "post");
    all[index].count->allow_leftovers();
  }
  return all[index];
}

}  // namespace

void init_thread_semaphore(Site site, uint32_t index, uint32_t value, uint32_t max) {
  auto& semaphore = thread_semaphore(enter(site), site, index);
  semaphore.max = max & semaphore_limit;
  while (semaphore.count->filled() != (value & semaphore_limit)) {
    const bool is_low = semaphore.count->filled() < (value & semaphore_limit);
    step_thread_semaphore(site, index, is_low ? SemaphoreStep::post : SemaphoreStep::get);
  }
}

void step_thread_semaphore(Site site, uint32_t index, SemaphoreStep step) {
  Processor& self = enter(site);
  const auto& [count, max] = thread_semaphore(self, site, index);
  const bool gives = step == SemaphoreStep::post || step == SemaphoreStep::wait_on_max;
  count->connect(gives ? self.actor : nullptr, gives ? nullptr : self.actor);
  self.actor->now += cost::call;
  if (step == SemaphoreStep::post && count->room() > 0) count->push(1);
  if (step == SemaphoreStep::get && count->filled() > 0) count->pop(1);
  if (step == SemaphoreStep::wait_on_max) count->reserve(semaphore_limit + 1 - max, site);
  if (step == SemaphoreStep::wait_on_zero) {
    count->wait(1, site);
    self.has_synchronised = true;
  }
}

void post(Site site, ThreadId from, ThreadId to, uint32_t word) {
  Processor& self = enter(site);
  self.end_turn();
  Mailbox& box = mailbox(self.core, from, to);
  box.channel->connect(self.actor, nullptr);
  box.channel->reserve(1, site);
  box.words.push_back(word);
  box.channel->push(1);
}

uint32_t collect(Site site, ThreadId from, ThreadId to) {
  Processor& self = enter(site);
  self.end_turn();
  Mailbox& box = mailbox(self.core, from, to);
  box.channel->connect(nullptr, self.actor);
  box.channel->wait(1, site);
  const uint32_t word = box.words.front();
  box.words.erase(box.words.begin());
  box.channel->pop(1);
  self.has_synchronised = true;
  return word;
}

SplitThreads::SplitThreads(Processor& unpack, Processor& math, Processor& pack, uint32_t dst_sections)
    : partners{{{&math, &connect("the calls that math shares with unpack", 1, "call", math, unpack)},
                {&pack, &connect("the calls that pack shares with unpack", 1, "call", pack, unpack)}}},
      dst(connect("Dst", dst_sections, "section", math, pack)) {
  dst.allow_leftovers();
}

void SharedCall::meet(const char* call) {
  const Site site = self_.actor->site;
  for (SplitThreads::Partner& partner : self_.compute->split->partners) {
    if (!(partner.processor->threads & needed_)) continue;
    if (partner.processor == &self_) {
      partner.call = call;
      partner.calls->push(1);
      partner.calls->reserve(1, site);
    } else if (*this) {
      partner.calls->wait(1, site);
      if (std::strcmp(partner.call, call) == 0) continue;
      const sim::Actor& other = *partner.processor->actor;
      fault(site,
            "reaches %s, while %s reaches %s (%s:%d); the two threads must make such calls together, so take "
            "the call out of its TRISC_ guard, or its UNPACK, MATH or PACK",
            call, other.name(), partner.call, other.site.file ? other.site.file : "", other.site.line);
    }
  }
}

void SharedCall::dismiss() {
  for (SplitThreads::Partner& partner : self_.compute->split->partners) {
    if (partner.processor->threads & needed_) partner.calls->pop(1);
  }
}

uint32_t from_unpack_thread(Site site, uint32_t value) {
  ComputeUnit* unit = enter(site).compute.get();
  if (!unit || !unit->split) return value;
  if (SharedCall call{site, "a look at a tile", all_threads}) unit->split->mailbox = value;
  return unit->split->mailbox;
}

}  // namespace anytile::tensix
