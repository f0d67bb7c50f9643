#include "core.hpp"

#include <span>
#include <utility>

#include "timing.hpp"

namespace anytile::npu {
namespace {

constexpr std::int64_t widest_vector_bytes = 64;
constexpr std::uint64_t most_idle_rounds = 1000;

}  // namespace

Core::Core(Fabric& fabric) : Script(fabric) {
  state_.ports = this;
  outlet.is_a_cores = is_starting_up_ = true;
}

void Core::add_window(Window window) {
  if (window.released) window.released->expect(*this);
  for (std::size_t index = 0; index < window.depth; ++index)
    fabric_.objects[window.first + index].is_exclusive = window.released;
  windows_.push_back(std::move(window));
}

void Core::finish_launch() {
  for (const Window& window : windows_) {
    if (!window.acquired || !window.acquired->ledger.counts_filled) continue;
    sim::Channel& objects = *window.acquired->ledger.objects;
    if (window.held > 0 && std::cmp_less_equal(objects.filled(), window.held)) objects.allow_leftovers();
    if (window.repeats > 0 && std::cmp_greater(objects.filled(), window.held)) {
      object_to(site(*window.acquired_at),
                "has ended with a release missing: %s has acquired the same object of %s again and again, "
                "while newer ones wait",
                name.c_str(), window.fifo.c_str());
    }
  }
}

std::string Core::overdue(const Lock& lock) const {
  const auto window = std::ranges::find(windows_, &lock, &Window::released);
  if (window == windows_.end() || !window->acquired_at) return "";
  // A core that has not been round its loop, or to its end, may still come to the release.
  if (window->repeats == 0 && !has_ended_ && last_acquire_ >= window->acquired_at) return "";
  return std::string("; no release has followed the acquire at ") + sim::spell(site(*window->acquired_at));
}

void Core::interact(const Instruction& i) {
  is_starting_up_ = false;
  switch (i.opcode) {
    case Opcode::call:
      return call(i);
    case Opcode::acquire:
      return acquire(i);
    case Opcode::release:
      return release(i);
    case Opcode::put_word:
      return put(Kind::stream, &registers[i.a], sizeof(std::uint32_t), false, site(i));
    case Opcode::get_word:
      return get(Kind::stream, &(registers[i.to] = {}), sizeof(std::uint32_t), site(i));
    case Opcode::event:
      return sim::event(i.a ? "event1" : "event0");
    case Opcode::give_lock:
      sim::current->now += timing::lock;
      if (Lock& lock = fabric_.locks[i.a]; !lock.release(lock_value(i), *this)) {
        sim::warn("%s releases %s past the 0 to 63 that a lock holds, so the release is lost (%s:%d)",
                  name.c_str(), lock.name.c_str(), site(i).file, site(i).line);
      }
      return sim::shuffle();
    default:
      return take({&fabric_.locks[i.a], std::uint32_t(lock_value(i)), i.opcode == Opcode::wait_for_lock}, 0,
                  site(i));
  }
}

// The list is: the most elements in any argument, the number of arguments, and two registers for each, of
// which the second is an offset into an object, or -1 for a scalar.
void Core::call(const Instruction& i) {
  const Function& function = fabric_.functions[i.a];
  const std::span pairs(lists.data() + i.b + 2, 2 * lists[i.b + 1]);
  arguments_.clear();
  objects_.clear();
  for (std::size_t at = 0; at < pairs.size(); at += 2) {
    Word& argument = arguments_.emplace_back(registers[pairs[at]]);
    if (pairs[at + 1] < 0) continue;
    objects_.push_back(&fabric_.objects[argument.integer]);
    argument.pointer = address(i, argument.integer, registers[pairs[at + 1]].integer, 0);
  }

  sim::current->site = site(i);
  *function.state = state_;
  if (allowance.lasts()) {
    inspector.run({&function, arguments_, &registers[i.to], site(i)}, objects_, inspected_.insert(&i).second);
  } else {
    function.trampoline(function.address, arguments_.data(), &registers[i.to]);
  }
  state_ = *function.counted_state();
  const bool uses_vectors = state_.loads || state_.stores || state_.vector_ops || state_.moves;
  // Code that counts nothing, such as a macro or memcpy, is charged by the element.
  const sim::Cycles counted = state_.take_cycles();
  sim::current->now += timing::call + (counted ? counted : lists[i.b]);
  sim::current->arithmetic += std::exchange(state_.arithmetic, 0);

  for (const Object* object : objects_) {
    object->guard->check(site(i));
    if (object->misaligned && uses_vectors && object->size >= widest_vector_bytes) [[unlikely]] {
      sim::warn(
          "%s gives %s to a kernel that uses vectors, and aiecc may not align it for them, so a card may "
          "read or write the wrong bytes; make the stack and each buffer of this core a multiple of 64 bytes",
          name.c_str(), object->name.c_str());
    }
  }
}

void Core::take(Acquisition wanted, std::uint32_t held, sim::Site where) {
  Lock& lock = *wanted.lock;
  actor->site = where;
  sim::shuffle();
  if (lock.is_contended()) sim::take_turn();
  const bool waits = !lock.allows(wanted);
  while (!lock.allows(wanted)) {
    awaited_ = wanted;
    held_while_waiting_ = held;
    lock.enlist(*this);
    sim::suspend(*this, where);
    if (lock.is_contended()) sim::take_turn();
  }
  actor->stall_until(lock.take(wanted, *this, where), lock.stall.c_str());
  actor->now += timing::lock;
  if (waits) last_wait_ = actor->now;
}

bool Core::can_signal() const {
  const auto releases = [](const Instruction& i) {
    return i.opcode == Opcode::release || i.opcode == Opcode::give_lock;
  };
  return std::ranges::any_of(code, releases) || !outlet.routes.empty() || inlet.has_senders() || cascade_in ||
         cascade_out;
}

void Core::explain(Report& report) const {
  if (!awaited_.lock) return report.wish("goes round its loop with the same objects, and never releases any");
  report.wish(("waits for " + awaited_.lock->explain(awaited_, held_while_waiting_, report)).c_str());
}

void Core::acquire(const Instruction& i) {
  Window& window = windows_[i.a];
  last_acquire_ = &i;
  if (i.b <= window.held) {
    window.repeats += window.acquired_at == &i;
    if (!window.acquired_at) window.acquired_at = &i;
    // Nothing can tell that such a core has stopped, and a hang is then found at once, not by its time-out.
    if (window.repeats == most_idle_rounds && !can_signal()) {
      for (awaited_ = {};;) sim::suspend(*this, site(i));
    }
    return;
  }
  if (window.acquired) {
    take({window.acquired, (i.b - window.held) * window.per_object}, window.held, site(i));
  } else if (std::cmp_greater(i.b, window.depth)) {
    sim::fault(site(i), "acquires %d of %s, which has %zu", i.b, window.fifo.c_str(), window.depth);
  }
  for (; window.held < i.b; ++window.held) fabric_.objects[window.object(window.held)].held = true;
  window.acquired_at = &i;
}

void Core::release(const Instruction& i) {
  Window& window = windows_[i.a];
  if (i.b > window.held) {
    sim::fault(site(i), "releases %d of %s, but holds %d; acquire an object before releasing it", i.b,
               window.fifo.c_str(), window.held);
  }
  for (int index = 0; index < i.b; ++index) {
    Object& object = fabric_.objects[window.object(index)];
    object.held = !window.released;
    object.released_at = site(i);
  }
  window.acquired_at = nullptr;
  window.repeats = 0;
  window.oldest = window.object(i.b) - window.first;
  window.held -= i.b;
  if (!window.released) return;
  actor->now += timing::lock;
  window.released->release(i.b * window.per_object, *this);
}

void Core::put(Kind kind, const void* data, std::size_t bytes, bool last, sim::Site where) {
  if (!inspector.allows_streams()) return;
  last_wait_ = actor->now;
  if (kind == Kind::cascade) {
    if (!cascade_out) sim::fault(where, "writes to its cascade, and no cascade flow begins here");
    return cascade_out->put(static_cast<const std::byte*>(data), bytes, where);
  }
  Cursor words(static_cast<std::byte*>(const_cast<void*>(data)), Pattern(0, bytes));
  outlet.send(words, where);
  if (last) outlet.end_packet();
}

void Core::get(Kind kind, void* data, std::size_t bytes, sim::Site where) {
  if (!inspector.allows_streams()) return;
  last_wait_ = actor->now;
  if (kind == Kind::cascade) {
    if (!cascade_in) sim::fault(where, "reads from its cascade, and no cascade flow ends here");
    return cascade_in->get(static_cast<std::byte*>(data), bytes, where);
  }
  for (std::size_t done = 0; done < bytes; done += sizeof(std::uint32_t)) {
    const std::uint32_t word = inlet.get(where);
    std::memcpy(static_cast<std::byte*>(data) + done, &word, sizeof word);
  }
}

}  // namespace anytile::npu
