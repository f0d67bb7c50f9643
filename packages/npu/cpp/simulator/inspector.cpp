#include "inspector.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <ranges>

namespace anytile::npu {
namespace {

using std::int64_t;

// An access this near to an object is taken to be meant for it.
constexpr int64_t neighbourhood_bytes = 1 << 15;
constexpr std::size_t most_keys = 16;
constexpr std::size_t local_bytes = 1 << 14;
constexpr std::byte stale_local{0xfe};  // not the poison, or a copy of it would look like no write at all
constexpr int64_t bytes_a_step = 32;

void invert(std::byte* first, int64_t bytes) {
  for (std::byte& each : std::span(first, bytes)) each = ~each;
}

// Fills the stack that the caller's next call will have its variables in.
[[gnu::noinline]] void fill_locals(std::byte value) {
  std::byte locals[local_bytes];
  std::ranges::fill(locals, value);
  asm volatile("" : : "r"(locals) : "memory");
}

// While one exists a kernel prints nothing, and if garbage makes it crash, control goes to `escape`.
class Sandbox {
 public:
  static inline sigjmp_buf escape;
  static inline const std::byte* volatile touched;  // by the access that crashed

  Sandbox() {
    static std::FILE* const nowhere = fopencookie(nullptr, "w", {});
    stdout = stderr = nowhere;
    struct sigaction action{};
    action.sa_sigaction = [](int, siginfo_t* crash, void*) {
      touched = static_cast<const std::byte*>(crash->si_addr);
      siglongjmp(escape, 1);
    };
    action.sa_flags = SA_NODEFER | SA_SIGINFO;
    for (auto& [signal, usual] : handlers_) sigaction(signal, &action, &usual);
  }
  ~Sandbox() {
    stdout = out_;
    stderr = errors_;
    for (auto& [signal, usual] : handlers_) sigaction(signal, &usual, nullptr);
  }

 private:
  std::FILE *out_ = stdout, *errors_ = stderr;
  std::pair<int, struct sigaction> handlers_[5] = {
      {SIGSEGV, {}}, {SIGFPE, {}}, {SIGABRT, {}}, {SIGILL, {}}, {SIGTRAP, {}}};
};

// Calls `visit(offset, length, value)` for each run of equal values.
void each_run(int64_t size, auto value_at, auto visit) {
  for (int64_t start = 0, end = 0; start < size; start = end) {
    const auto value = value_at(start);
    while (++end < size && value_at(end) == value) {
    }
    visit(start, end - start, value);
  }
}

}  // namespace

void Inspector::run(const Call& call, std::span<const Object* const> objects, bool is_first) {
  call_ = call;
  prepare(objects);
  const bool has_shared = note_key(),
             is_new = has_shared && !sim::checks_all && !reads_.contains(key_) && reads_.size() < most_keys;
  const bool may_try = fabric_.may_repeat_calls && (is_first || is_new || sim::checks_all ||
                                                    std::ranges::any_of(known_, &Known::has_garbage));
  if (may_try || has_shared) save(&Known::given, statics_given_);
  if (may_try) fill_locals(stale_local);
  call.function->trampoline(call.function->address, call.arguments.data(), call.result);
  for (const Object* object : objects) object->guard->check(call.site);
  if (!sim::tracks_order) return;  // it ended while the kernel waited for a stream

  list_suspects(is_first);
  bool is_conclusive = false;
  sim::Taint taint = 0;
  if (may_try && !has_streamed_) {
    save(&Known::left, statics_left_);
    if ((is_conclusive = attempt(suspects_))) find_fates();
    if (is_conclusive && any_is_computed()) taint = blame();
    if (is_conclusive && is_new) find_reads();
    restore(&Known::left, statics_left_);
  }
  if (const auto known = reads_.find(key_); known != reads_.end()) {
    for (const auto& [object, offset] : known->second)
      object->shadow->read(*sim::current->strand, offset, 1, call.site);
  }
  is_conclusive ? record(taint) : record_blindly();
}

// Returns whether any argument is a buffer that others may use.
bool Inspector::note_key() {
  key_.assign(1, reinterpret_cast<int64_t>(call_.function));
  bool has_shared = false;
  for (const Word& argument : call_.arguments) {
    const auto holder =
        std::ranges::find_if(known_, [&](const Known& each) { return each.object->has(argument.pointer); });
    const bool is_object = holder != known_.end();
    if (!is_object || !holder->object->is_exclusive) key_.push_back(argument.integer);
    has_shared |= is_object && !holder->object->is_exclusive;
  }
  return has_shared;
}

// Tries the call with each shared buffer's pages closed, to see which of its bytes it touches first. Changing
// a byte would not do: it may be a loop's count, and send a sound kernel astray.
void Inspector::find_reads() {
  std::vector<Byte>& found = reads_[key_];
  for (const Known& known : known_ | std::views::filter(&Known::is_argument)) {
    const Object& object = *known.object;
    if (object.is_exclusive) continue;
    restore(&Known::given, statics_given_);
    std::byte* pages = object.data - reinterpret_cast<std::uintptr_t>(object.data) % getpagesize();
    const std::size_t bytes = object.data + object.size - pages;
    mprotect(pages, bytes, PROT_NONE);
    Sandbox::touched = nullptr;
    call_in_sandbox(stale_local);
    mprotect(pages, bytes, PROT_READ | PROT_WRITE);
    if (const int64_t offset = Sandbox::touched - object.data; offset >= 0 && offset < object.size)
      found.push_back({&object, offset});
  }
}

void Inspector::prepare(std::span<const Object* const> objects) {
  has_streamed_ = false;
  for (const Object* object : objects) {
    if (std::ranges::count(known_, object, &Known::object) == 0) known_.push_back({object});
  }
  for (Known& known : known_) {
    known.is_argument = std::ranges::count(objects, known.object) > 0;
    known.has_garbage = false;
    known.taint = 0;
    known.read_at = {};
    if (!known.is_argument) continue;
    const sim::Shadow& shadow = *known.object->shadow;
    const int64_t size = known.object->size;
    known.garbage.assign(size, false);
    for (int64_t at = 0; (at += shadow.good_bytes(at, size - at)) < size;) {
      const int64_t garbage = shadow.tainted_bytes(at, size - at);
      std::fill_n(known.garbage.begin() + at, garbage, true);
      known.has_garbage = true;
      at += garbage;
    }
    allowance.spend(1 + size / (8 * bytes_a_step));
  }
}

void Inspector::observe(const void* address, std::size_t count, bool is_store, sim::Site site) {
  if (is_trying_) return;
  for (Known& known : known_) {
    const Object& object = *known.object;
    const int64_t start = static_cast<const std::byte*>(address) - object.data, end = start + count;
    if (start < -neighbourhood_bytes || start >= object.size + neighbourhood_bytes || count == 0) continue;
    const auto note = [&](Source source) {
      if (!known.read_at[source].file) known.read_at[source] = site;
    };
    if (start < 0 || end > object.size) [[unlikely]] {
      if (is_store) {
        sim::fault(site, "wrote outside %s: at byte %td of its %td", object.name.c_str(),
                   start < 0 ? start : std::max(start, object.size), object.size);
      }
      const Source side = start < 0 ? before : after;
      note(side);
      // No trial can change what lies so far out, and nothing reads there but by mistake.
      if (end <= -margin_bytes || start >= object.size + margin_bytes) report_trespass(known, side);
    }
    const int64_t first = std::max<int64_t>(start, 0), bytes = std::min(end, object.size) - first;
    if (bytes <= 0 || (object.is_exclusive && known.is_argument && !known.has_garbage))
      return;  // nothing to learn
    if (is_store) return object.shadow->write(*sim::current->strand, first, bytes, site);
    if (const sim::Taint taint = object.shadow->read(*sim::current->strand, first, bytes, site)) {
      if (!known.taint) known.taint = taint;
      note(contents);
    }
    return;
  }
}

void Inspector::save(std::vector<std::byte> Known::* objects, std::vector<std::byte>& statics) {
  for (Known& known : known_) {
    const std::byte *start = known.object->data, *end = start + known.object->size;
    (known.*objects).assign(start, end);
    std::copy_n(start - margin_bytes, margin_bytes, known.below.begin());
    std::copy_n(end, margin_bytes, known.above.begin());
  }
  const sim::Library& library = *call_.function->library;
  statics.assign(library.statics(), library.statics() + library.static_bytes());
}

void Inspector::restore(std::vector<std::byte> Known::* objects, const std::vector<std::byte>& statics) {
  for (const Known& known : known_) {
    std::ranges::copy(known.below, known.object->data - margin_bytes);
    std::ranges::copy(known.*objects, known.object->data);
    std::ranges::copy(known.above, known.object->data + known.object->size);
  }
  std::ranges::copy(statics, call_.function->library->statics());
}

void Inspector::list_suspects(bool is_first) {
  suspects_.clear();
  for (Known& known : known_ | std::views::filter(&Known::is_argument)) {
    suspects_.insert(suspects_.end(), {{&known, before}, {&known, after}});
    if (known.has_garbage) suspects_.push_back({&known, contents});
  }
  if (is_first) suspects_.push_back({nullptr, stack});
}

// Leaves the objects as the trial did.
bool Inspector::attempt(std::span<const Suspect> inverted) {
  restore(&Known::given, statics_given_);
  std::byte locals = stale_local;
  for (const auto& [known, source] : inverted) {
    if (source == stack) locals = ~locals;
    if (source == before) invert(known->object->data - margin_bytes, margin_bytes);
    if (source == after) invert(known->object->data + known->object->size, margin_bytes);
    if (source == after) allowance.spend(known->object->size / (2 * bytes_a_step));
    for (int64_t at = 0; source == contents && at < known->object->size; ++at) {
      if (known->garbage[at]) invert(known->object->data + at, 1);
    }
  }
  return call_in_sandbox(locals);
}

// Returns false if it crashed, faulted, or took another way to a stream.
bool Inspector::call_in_sandbox(std::byte locals) {
  call_.function->state->is_trial = is_trying_ = true;
  volatile bool has_returned = false;
  if (const Sandbox sandbox; sigsetjmp(Sandbox::escape, 0) == 0) {
    Word result;
    fill_locals(locals);
    call_.function->trampoline(call_.function->address, call_.arguments.data(), &result);
    has_returned = true;
  }
  is_trying_ = false;
  return !std::exchange(has_streamed_, false) && has_returned;
}

// After a trial: whether a byte came out differently, other than by being inverted and then left alone.
bool Inspector::is_computed(const Known& known, int64_t at) const {
  const std::byte tried = known.object->data[at], left = known.left[at];
  if (tried == left) [[likely]]
    return false;
  const bool looks_untouched = known.garbage[at] && left == known.given[at] && tried == ~left;
  return !looks_untouched || (sim::checks_all && known.object->shadow->good_bytes(at, 1) == 1);
}

bool Inspector::any_is_computed() const {
  for (const Known& known : known_ | std::views::filter(&Known::is_argument)) {
    if (std::memcmp(known.object->data, known.left.data(), known.object->size) == 0) continue;
    for (int64_t at = 0; at < known.object->size; ++at) {
      if (is_computed(known, at)) return true;
    }
  }
  return false;
}

// After a trial of all the suspects.
void Inspector::find_fates() {
  for (Known& known : known_ | std::views::filter(&Known::is_argument)) {
    const Object& object = *known.object;
    known.fates.clear();
    const bool is_unwatched = !object.is_exclusive && !sim::checks_all;  // and so its writes may race unseen
    if (!is_unwatched && !known.has_garbage && std::memcmp(object.data, known.left.data(), object.size) == 0)
      continue;
    known.fates.resize(object.size);
    for (int64_t at = 0; at < object.size; ++at) {
      const bool is_written = known.garbage[at] ? object.data[at] == known.left[at]
                                                : is_unwatched && known.left[at] != known.given[at];
      known.fates[at] = is_computed(known, at) ? Fate::computed
                        : is_written           ? Fate::written
                                               : Fate::unchanged;
    }
  }
}

// Reports each read outside an object that mattered, and gives the taint of any other garbage that did.
sim::Taint Inspector::blame() {
  const auto matters = [&](std::span<const Suspect> some) { return attempt(some) && any_is_computed(); };
  if (matters({})) return 0;  // it never gives the same twice
  sim::Strand& strand = *sim::current->strand;
  sim::Taint taint = 0;
  for (const Suspect& suspect : suspects_) {
    const auto& [known, source] = suspect;
    const bool is_outside = source == before || source == after;
    if ((taint && !is_outside) || !matters({&suspect, 1})) continue;
    if (is_outside) {
      report_trespass(*known, source);
    } else if (source == stack) {
      taint = sim::unwritten(("a local variable of " + call_.function->name).c_str(), strand, call_.site);
    } else {
      const int64_t first = std::ranges::find(known->garbage, true) - known->garbage.begin();
      taint = known->taint ? known->taint : known->object->shadow->read(strand, first, 1, call_.site);
    }
  }
  if (taint) allowance.extend();
  return taint;
}

void Inspector::report_trespass(const Known& known, Source side) {
  const Object& object = *known.object;
  // The cores that share a program, and the objects of a FIFO, share their mistakes.
  if (!fabric_.trespasses.emplace(call_.site.file, call_.site.line, side).second) return;
  const sim::Site exact = known.read_at[side];
  object_to(exact.file ? exact : call_.site,
            "reads %s of %s, which has %td bytes, in %s; a card would find other data there",
            side == before ? "before the start" : "past the end", object.name.c_str(), object.size,
            call_.function->name.c_str());
}

void Inspector::record(sim::Taint taint) {
  for (const Known& known : known_ | std::views::filter(&Known::is_argument)) {
    const auto fate_at = [&](int64_t at) { return known.fates[at]; };
    each_run(std::ssize(known.fates), fate_at, [&](int64_t at, int64_t bytes, Fate fate) {
      allowance.spend(1);
      if (fate == Fate::unchanged) return;
      known.object->shadow->write(*sim::current->strand, at, bytes, call_.site,
                                  fate == Fate::written ? 0 : taint);
    });
  }
}

// With no trial, all that is certain is that it wrote what has changed.
void Inspector::record_blindly() {
  for (const Known& known : known_ | std::views::filter(&Known::is_argument)) {
    const Object& object = *known.object;
    if (known.has_garbage) object.shadow->bless(0, object.size);
    if (object.is_exclusive || has_streamed_ || sim::checks_all) continue;
    const auto has_changed = [&](int64_t at) { return object.data[at] != known.given[at]; };
    allowance.spend(object.size / bytes_a_step);
    each_run(object.size, has_changed, [&](int64_t at, int64_t bytes, bool is_written) {
      allowance.spend(1);
      if (is_written) object.shadow->write(*sim::current->strand, at, bytes, call_.site);
    });
  }
}

}  // namespace anytile::npu
