#include "dma.hpp"

#include <bit>
#include <cinttypes>
#include <map>
#include <span>

#include "timing.hpp"

namespace anytile::npu {
namespace {

// Behind the task that is running. A channel drops any more.
constexpr std::size_t queued_tasks = 4;
// A channel that has run so many descriptors without a wait lets the others run.
constexpr int longest_turn = 1 << 16;

// The sender's place goes above the type and id, and the top bit makes the parity odd.
std::uint32_t header_word(std::int64_t type_and_id, sim::Place from) {
  const auto word = static_cast<std::uint32_t>(type_and_id | from.row << 16 | from.col << 21);
  return word | std::uint32_t{std::popcount(word) % 2 == 0} << 31;
}

}  // namespace

void Padding::expand(const std::byte* from, std::int32_t word, std::vector<std::byte>& to,
                     std::size_t level) const {
  if (level == levels.size()) return void(to.insert(to.end(), from, from + element_bytes));
  std::int64_t inner_elements = 1;
  for (const Level& inner : std::span(levels).subspan(level + 1)) {
    inner_elements *= inner.before + inner.size + inner.after;
  }
  const auto pad = [&](std::int64_t steps) {
    const auto* bytes = reinterpret_cast<const std::byte*>(&word);
    for (auto left = steps * inner_elements * element_bytes; left > 0; --left)
      to.push_back(bytes[to.size() % sizeof word]);
  };
  const Level& loop = levels[level];
  pad(loop.before);
  for (std::int64_t index = 0; index < loop.size; ++index)
    expand(from + index * loop.stride_bytes, word, to, level + 1);
  pad(loop.after);
}

Dma::Dma(std::string name, std::string subject, sim::Place place, bool sends, int channel, Agent& sequence)
    : subject(std::move(subject)), place(place), sends(sends), channel(channel), sequence_(sequence) {
  this->name = std::move(name);
  is_host = outlet.is_host = place.row == 0;
}

void Dma::start(const Task& task) {
  for (const auto& each : task.chain) contends_ |= each->acquire.lock && each->acquire.lock->is_contended();
  if (contends_ && sim::current) sim::take_turn();
  queue_.emplace_back(task).started = sim::current ? sim::current->now : 0;
  if (sim::current) sim::current->strand->release(queue_.back().after);
  for (const auto& descriptor : task.chain) {
    bytes_started_ += task.runs * descriptor->pattern.length();
    if (descriptor->release) descriptor->release->expect(*this);
  }
  ++tasks_started_;
  if (state_ == State::idle) load();
}

void Dma::reset(sim::Site site) {
  sim::poll(site);  // what can finish has
  if (state_ == State::running && (sends || cursor.remaining() != cursor.length())) {
    sim::fault(site, "resets %s in the middle of a transfer, which leaves unknown data in its stream",
               name.c_str());
  }
  queue_.clear();
  cursor = {};
  link_ = run_ = 0;
  state_ = State::idle;
  when_stopped = "was reset, and has been given no task since";
}

void Dma::load() {
  state_ = queue_.empty() ? State::idle : State::locking;
  if (queue_.empty()) return;
  const Task& task = queue_.front();
  descriptor_ = task.chain[link_].get();
  if (sim::tracks_order) strand->acquire(task.after);
  if (descriptor_->overwritten < std::max(idle_since_, task.started)) {
    sim::warn(
        "a %s of %s was still in flight when its descriptor, number %d of %s, went to another transfer, so a "
        "card may move the wrong data; await it before it is freed or its id is used again",
        transfer(), subject.c_str(), descriptor_->number, spell(place).c_str());
  }
  ready_at = std::max(idle_since_, task.started + (is_host ? timing::dram_latency : 0));
  stall = "the sequence";
  retry();
}

void Dma::retry() {
  if (state_ != State::locking) return;
  Descriptor& now = *descriptor_;
  Lock* lock = now.acquire.lock;
  if (lock && !lock->allows(now.acquire)) return lock->enlist(*this);
  state_ = State::running;
  if (const sim::Cycles time = lock ? lock->take(now.acquire, *this, now.site) : 0; time > ready_at) {
    ready_at = time;
    stall = lock->stall.c_str();
  }

  const std::int64_t shift = now.iteration * now.step, start = now.pattern.offset() + shift;
  if (start > now.array->size - now.pattern.reach()) {
    sim::fault(now.site,
               "descriptor %d of %s reaches the bytes %" PRId64 " to %" PRId64 " of %s, which has %" PRId64,
               now.number, spell(place).c_str(), start, start + now.pattern.reach(), now.array->name.c_str(),
               now.array->size);
  }
  if (++now.iteration >= now.iterations) now.iteration = 0;
  cursor = {now.array->data + shift, now.pattern};
  sends ? actor->wake() : wake_senders();
}

void Dma::run() {
  for (int turn = 0;; ++turn) {
    for (; state_ != State::running; turn = 0) {
      sim::suspend(*this, state_ == State::locking ? descriptor_->site : sim::Site{});
    }
    if (turn % longest_turn == longest_turn - 1) sim::poll({});
    const Descriptor& now = *descriptor_;
    actor->stall_until(ready_at, stall);
    const bool pads = !now.padding.levels.empty();
    if (pads) {
      padded_.clear();
      now.padding.expand(cursor.position(), pad_word, padded_);
      cursor = {padded_.data(), Pattern(0, std::ssize(padded_))};
    }
    if (now.header >= 0) {
      std::uint32_t header = header_word(now.header, place);
      Cursor word(reinterpret_cast<std::byte*>(&header), Pattern(0, sizeof header));
      const std::uint64_t before = outlet.bytes_sent;
      outlet.send(word, now.site);
      header_bytes_ += outlet.bytes_sent - before;
    }
    outlet.send(cursor, now.site, pads ? nullptr : &now);
    outlet.end_packet();
    finish_descriptor();
  }
}

void Dma::received(std::int64_t bytes) {
  bytes_received_ += bytes;
  if (cursor.remaining() == 0) finish_descriptor();
}

void Dma::finish_descriptor() {
  if (contends_) sim::take_turn();
  const Descriptor& done = *descriptor_;
  if (done.release && !done.release->release(done.release_value, *this)) {
    sim::warn("%s releases %s past the 0 to 63 that a lock holds, so the release is lost (%s:%d)",
              name.c_str(), done.release->name.c_str(), done.site.file, done.site.line);
  }
  idle_since_ = sim::current->now;
  const Task& task = queue_.front();
  if (++link_ == task.chain.size()) {
    link_ = std::max(task.loops_to, 0);
    if (task.loops_to < 0 && ++run_ == task.runs) finish_task();
  }
  load();
}

void Dma::finish_task() {
  run_ = 0;
  last_finish_ = sim::current->now;
  sim::progress();
  if (queue_.size() > queued_tasks + 1 && queue_[queued_tasks + 1].started < last_finish_) {
    sim::warn(
        "more than %zu %ss of %s were waiting in the queue of their channel, and a card may drop the rest; "
        "await one before starting more, or merge them into one pattern",
        queued_tasks, transfer(), subject.c_str());
  }
  if (queue_.front().issues_token) {
    tokens_.push_back({last_finish_, tasks_started_ - (queue_.size() - 1), {}});
    strand->release(tokens_.back().after);
    if (is_awaited_) sequence_.actor->wake();
  }
  queue_.pop_front();
}

// A token does not say which task it is from, so this takes the oldest, as the chip does.
void Dma::await_token(sim::Site site) {
  sim::shuffle();
  for (is_awaited_ = true; tokens_.empty();) sim::suspend(token_wait_, site);
  is_awaited_ = false;
  sim::current->stall_until(tokens_.front().time, "a transfer");
  sim::current->strand->acquire(tokens_.front().after);
  tasks_awaited_ = tokens_.front().tasks_finished;
  tokens_.pop_front();
}

void Dma::finish_launch(sim::Cycles end) {
  const char* what = subject.c_str();
  if (!queue_.empty()) {
    if (!is_endless()) {
      sim::warn("the sequence ended with the %s of %s unfinished: %" PRIu64 " of %" PRIu64 " bytes moved",
                transfer(), what, bytes_moved() - bytes_finished_, bytes_started_ - bytes_finished_);
    }
    return keep_host_arrays();
  }
  bytes_finished_ = bytes_started_;
  if (!sends && last_finish_ > end) {
    sim::warn(
        "the sequence ended before the drain of %s did, so on a card the result may be incomplete; "
        "drain with wait=True",
        what);
  } else if (!sends && tasks_awaited_ != tasks_started_) {
    sim::warn(
        "nothing waits for the last drain of %s, so on a card it may still be in flight when the launch "
        "ends; drain with wait=True",
        what);
  } else if (last_finish_ > end) {
    sim::warn(
        "the sequence ended with the fill of %s in flight, so a card may read its array after the launch; "
        "fill with wait=True",
        what);
  }
  if (const Progress other = progress_of_other_end(); other.done > 0) {
    sim::warn("the %ss of %s end inside an object, after %" PRId64 " of its %" PRId64
              " bytes, and the next launch goes on from there; transfer whole objects",
              transfer(), what, other.done, other.total);
  }
}

// The caller may free its arrays, so what is left of a transfer goes on in a copy.
void Dma::keep_host_arrays() {
  struct Copy {
    Object object;
    std::vector<std::byte> bytes;
  };
  std::map<const Object*, std::shared_ptr<Copy>> copies;
  for (const Task& task : queue_) {
    for (const auto& descriptor : task.chain) {
      if (descriptor->copy) continue;
      const Object& array = *descriptor->array;
      std::shared_ptr<Copy>& copy = copies[&array];
      if (!copy) {
        copy = std::make_shared<Copy>(Copy{array, {array.data, array.data + array.size}});
        copy->object.data = copy->bytes.data();
        copy->object.shadow = nullptr;
      }
      if (descriptor.get() == descriptor_ && state_ == State::running) {
        cursor.rebase(array.data, copy->object.data);
      }
      descriptor->array = &copy->object;
      descriptor->copy = copy;
    }
  }
}

Progress Dma::progress() const {
  if (state_ == State::idle || descriptor_->object_bytes == 0) return {};
  const std::int64_t moved = state_ == State::running ? cursor.length() - cursor.remaining() : 0;
  const std::int64_t done = descriptor_->object_before + moved;
  return done ? Progress{done, std::max(descriptor_->object_bytes, cursor.length())} : Progress{};
}

Progress Dma::progress_of_other_end() const {
  Progress furthest;
  const auto consider = [&](const Agent* other) {
    if (const auto* dma = dynamic_cast<const Dma*>(other)) furthest = std::max(furthest, dma->progress());
  };
  std::ranges::for_each(senders, consider);
  for (const Outlet::Route& route : outlet.routes) {
    for (const Outlet::Route::Stop& stop : route.stops) consider(&stop.sink->agent());
  }
  return furthest;
}

std::string Dma::wish(Report& report) const {
  if (state_ == State::locking) {
    const Lock& lock = *descriptor_->acquire.lock;
    const std::string at =
        lock.ledger.objects ? "" : "at descriptor " + std::to_string(descriptor_->number) + " ";
    return "waits " + at + "for " + lock.explain(descriptor_->acquire, 0, report);
  }
  if (!when_stopped.empty()) return when_stopped;
  sequence_.blame(report);
  std::string text = std::string("waits for the sequence to start a ") + transfer() + " of " + subject;
  if (const Progress other = progress_of_other_end(); sends && other.done > 0) {
    text += " (those so far have left an object partly filled, with " + std::to_string(other.done) +
            " of its " + std::to_string(other.total) + " bytes)";
  }
  return text;
}

// Both ends of a FIFO go by its name, so there the sender speaks for the receiver.
std::string Dma::refusal(Report& report) const {
  const bool speaks_of_fifo =
      state_ == State::locking ? descriptor_->acquire.lock->ledger.objects != nullptr : when_stopped.empty();
  return speaks_of_fifo ? wish(report) : "sends to " + name + ", which " + wish(report);
}

void Dma::TokenWait::explain(Report& report) const {
  std::string text = std::string("waits for a ") + dma.transfer() + " of " + dma.subject + " to finish";
  if (std::ranges::none_of(dma.queue_, &Task::issues_token)) {
    text += ", and none that issues a token has been started";
  } else if (!dma.sends && dma.state_ == State::locking) {
    text += ", which " + dma.wish(report);
  } else if (!dma.blame(report)) {
    text += ", and no flow leads to that channel";
  }
  report.wish(text.c_str());
}

}  // namespace anytile::npu
