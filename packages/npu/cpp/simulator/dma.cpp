#include "dma.hpp"

#include <cinttypes>

#include "timing.hpp"

namespace anytile::npu {

// A DMA runs no line of the source, and a report can then merge all those that are stuck alike.
constexpr sim::Site no_site;
// Behind the task that is running. A channel drops any more.
constexpr std::size_t queued_tasks = 4;

Shim::Shim(std::string name, sim::Place place, bool fills)
    : fifo(std::move(name)), place(place), fills(fills) {
  const std::string transfers = (fills ? "fills of " : "drains of ") + fifo;
  on_token_ =
      &sim::engine().add_semaphore(("the count of finished " + transfers).c_str(), place, &tokens_issued_);
}

void Shim::connect(sim::Actor& stream, sim::Actor& sequence) {
  sequence_ = &sequence;
  on_start_ = &start_signal({});
  on_token_->expect(stream);
}

// They all watch one word. Their names tell a deadlock report where the transfers so far have ended.
sim::Semaphore& Shim::start_signal(Progress receiver) {
  sim::Semaphore*& signal = start_signals_[receiver];
  if (signal) return *signal;
  std::string name = "the count of started " + ((fills ? "fills of " : "drains of ") + fifo);
  if (receiver.done) {
    name += " (which have left an object partly filled, with " + std::to_string(receiver.done) + " of its " +
            std::to_string(receiver.total) + " bytes)";
  }
  signal = &sim::engine().add_semaphore(name.c_str(), place, &tasks_started_);
  signal->expect(*sequence_);
  return *signal;
}

void Shim::start(const Task& task) {
  queue_.emplace_back(task).started = sim::current->now;
  for (const Descriptor& descriptor : task.chain) bytes_started_ += task.runs * descriptor.pattern.length();
  ++tasks_started_;
  on_start_->changed(sim::current->now);
}

// A token does not say which task it is from, so this takes the oldest, as the chip does.
void Shim::await_token(sim::Site site) {
  if (tokens_.empty()) on_token_->wait(sim::Semaphore::Until::at_least, tokens_issued_ + 1, site);
  sim::current->stall_until(tokens_.front().time, "a transfer");
  tasks_awaited_ = tokens_.front().tasks_finished;
  tokens_.pop_front();
}

Cursor Shim::open(Progress receiver) {
  if (queue_.empty()) {
    on_start_ = &start_signal(receiver);
    on_start_->wait(sim::Semaphore::Until::at_least, tasks_started_ + 1, no_site);
  }
  const Task& task = queue_.front();
  sim::current->stall_until(task.started + timing::dram_latency, "the sequence");
  const auto [run, link] = std::lldiv(descriptors_run_, std::ssize(task.chain));
  const Descriptor& descriptor = task.chain[link];
  if (*descriptor.overwritten < std::max(idle_since_, task.started)) {
    sim::warn(
        "a %s of %s was still in flight when its descriptor, number %d of shim (%d, 0), went to another "
        "transfer, so a card may move the wrong data; await it before it is freed or its id is used again",
        fills ? "fill" : "drain", fifo.c_str(), descriptor.slot, place.col);
  }
  return {descriptor.array + run % descriptor.iterations * descriptor.step, descriptor.pattern};
}

void Shim::close() {
  const Task& task = queue_.front();
  idle_since_ = sim::current->now;
  if (++descriptors_run_ < task.runs * std::ssize(task.chain)) return;
  descriptors_run_ = 0;
  last_finish = sim::current->now;
  if (queue_.size() > queued_tasks + 1 && queue_[queued_tasks + 1].started < last_finish) {
    sim::warn(
        "more than %zu %s of %s were waiting in the queue of their channel, and a card drops the rest; "
        "await one before starting more, or merge them into one pattern",
        queued_tasks, fills ? "fills" : "drains", fifo.c_str());
  }
  if (task.issues_token) {
    tokens_.push_back({last_finish, tasks_started_ - static_cast<std::uint32_t>(queue_.size() - 1)});
    ++tokens_issued_;
    on_token_->changed(last_finish);
  }
  queue_.pop_front();
}

void Padding::expand(const std::byte* from, std::vector<std::byte>& to, std::size_t level) const {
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
    expand(from + index * loop.stride_bytes, to, level + 1);
  pad(loop.after);
}

void Endpoint::open(bool sends, Progress receiver) {
  if (shim) {
    cursor = shim->open(receiver);
    return;
  }
  const Part& part = parts[part_];
  sends ? part.segment->wait(1, no_site) : part.segment->reserve(1, no_site);
  if (replay_ == rounds) stopped->wait(sim::Semaphore::Until::at_least, 1, no_site);
  cursor = {ring[slot_].data, part.pattern};
  if (padding) {
    padded_.clear();
    padding->expand(ring[slot_].data + part.pattern.offset(), padded_);
    cursor = {padded_.data(), Pattern(0, std::ssize(padded_))};
  }
}

void Endpoint::close(bool sends) {
  if (shim) return shim->close();
  if (repeat_ == repeats - 1 && replay_ >= replays - 1) {
    sends ? parts[part_].segment->pop(1) : parts[part_].segment->push(1);
  }
  if (++part_ < parts.size()) return;
  part_ = 0;
  if (++repeat_ < repeats) return;
  repeat_ = 0;
  if (++slot_ < ring.size()) return;
  slot_ = 0;
  ++replay_;
}

Progress Endpoint::progress() const {
  Progress found;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    const std::int64_t length = padding ? cursor.length() : parts[index].pattern.length();
    if (index < part_) found.done += length;
    if (index == part_ && cursor.remaining() > 0) found.done += length - cursor.remaining();
    found.total += length;
  }
  return found.done ? found : Progress{};
}

Progress Stream::receivers_progress() const {
  Progress furthest;
  for (const Endpoint& sink : sinks) furthest = std::max(furthest, sink.progress());
  return furthest;
}

void Stream::finish_launch() const {
  const auto check = [](const Shim* shim, Progress other_end) {
    if (!shim || shim->unfinished() > 0 || other_end.done == 0) return;
    sim::warn("the %s of %s end inside an object, after %" PRId64 " of its %" PRId64
              " bytes, and on a card the next launch goes on from there; transfer whole objects",
              shim->fills ? "fills" : "drains", shim->fifo.c_str(), other_end.done, other_end.total);
  };
  check(source.shim, receivers_progress());
  for (const Endpoint& sink : sinks) check(sink.shim, source.progress());
}

void Stream::run() {
  while (true) {
    if (source.cursor.remaining() == 0) source.open(true, source.shim ? receivers_progress() : Progress{});
    std::int64_t bytes = source.cursor.remaining();
    for (Endpoint& sink : sinks) {
      if (sink.cursor.remaining() == 0) sink.open(false);
      bytes = std::min(bytes, sink.cursor.remaining());
    }
    copy(bytes);
    spend_time(bytes);
    if (source.cursor.remaining() == 0) source.close(true);
    for (Endpoint& sink : sinks) {
      if (sink.cursor.remaining() == 0) sink.close(false);
    }
  }
}

void Stream::copy(std::int64_t bytes) {
  std::byte* data;
  if (source.cursor.is_contiguous()) {
    data = source.cursor.take(bytes);
  } else if (sinks.size() == 1 && sinks[0].cursor.is_contiguous()) {
    return source.cursor.gather(sinks[0].cursor.take(bytes), bytes);
  } else {
    in_flight_.resize(bytes);
    source.cursor.gather(data = in_flight_.data(), bytes);
  }
  for (Endpoint& sink : sinks) sink.cursor.scatter(data, bytes);
}

void Stream::spend_time(std::int64_t bytes) {
  sim::Actor& actor = *sim::current;
  const sim::Cycles start = actor.now += timing::descriptor;
  actor.now += bytes / timing::stream_bytes_per_cycle;
  const auto cross_shim = [&](Endpoint& end) {
    if (!end.shim) return;
    end.shim->bytes_moved += bytes;
    actor.stall_until(dram->transfer(start, bytes, timing::stream_bytes_per_cycle), "DRAM");
  };
  cross_shim(source);
  std::ranges::for_each(sinks, cross_shim);
}

}  // namespace anytile::npu
