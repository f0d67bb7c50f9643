// Streams, as channels of the engine.
#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "state.hpp"

namespace anytile::hls {
namespace {

constexpr long max_depth = 1 << 22;
constexpr std::uint64_t max_idle_polls = 1 << 22;
constexpr std::uint64_t max_port_bytes = std::uint64_t{1} << 30;  // with the time of each word
constexpr std::uint32_t port_depth = 2;                           // enough for a word a clock

std::string element_name(const Name& name) {
  std::string text = std::string(name.variable) + name.member;
  for (int axis = 0; axis < name.rank; ++axis) text += '[' + std::to_string(name.index[axis]) + ']';
  return text;
}

// The depth to simulate, which is the declared one unless the launch is a trial of others.
std::uint32_t tried_depth(const std::string& name, long declared) {
  const auto& depths = state.launch.depths;
  const auto trial = depths.contains(name) ? depths.find(name) : depths.find("");
  const auto depth = static_cast<std::uint32_t>(declared);
  if (trial == depths.end()) return depth;
  return state.launch.may_shrink ? trial->second : std::max(depth, trial->second);
}

void resize(Queue& queue, std::uint64_t slots) {
  std::vector<Queue::Line> ring((slots * queue.word_bytes + sizeof(Queue::Line) - 1) / sizeof(Queue::Line));
  for (std::uint64_t word = queue.taken; word < queue.written; ++word) {
    std::byte* to = reinterpret_cast<std::byte*>(ring.data()) + (word & (slots - 1)) * queue.word_bytes;
    std::memcpy(to, queue.slot(word), queue.word_bytes);
  }
  if (!queue.has_locks) queue.rings.clear();
  queue.rings.push_back(std::move(ring));
  queue.slots = slots;
}

// Whether two processes run at once, rather than one after or inside the other.
bool are_concurrent(const Process* first, const Process* second) {
  for (; first->parent; first = first->parent) {
    for (const Process* other = second; other->parent; other = other->parent) {
      if (other->parent == first->parent) return other != first && other->region_run == first->region_run;
    }
  }
  return false;
}

// Who is likely to be at the end of a stream that nothing has used yet.
sim::Actor* other_end(const Queue& queue, const Process& process) {
  const Process* holder = queue.holders[queue.holders[0] == &process];
  if (!holder && queue.is_port && process.design_depth > 0) holder = &state.processes.front();
  return holder ? holder->actor : nullptr;
}

// Gives the running process one end of a stream. An end moves one word a clock.
void take_end(Queue& queue, Queue::End& end, Site site) {
  Process& process = self();
  state.idle_polls = 0;
  if (end.process != &process) {
    const bool reads = &end == &queue.reader;
    if (end.process && !queue.is_shared && are_concurrent(end.process, &process)) {
      fault(site, "%s %s, and so does %s; a stream has one writer and one reader, so give each its own",
            reads ? "reads" : "writes", queue.name.c_str(), end.process->actor->name());
    }
    end.process = &process;
    sim::Actor* other = (reads ? queue.writer : queue.reader).process ? nullptr : other_end(queue, process);
    queue.channel->connect(reads ? other : process.actor, reads ? process.actor : other);
  }
  if (queue.has_locks && std::exchange(end.is_locked, true)) {
    fault(site, "locks a second block of %s while it holds one; end the first lock's scope before this one",
          queue.name.c_str());
  }
  if (process.design_depth > 0) process.actor->now = std::max(process.actor->now, end.free_from);
}

// The other end sees a change a clock later, so a FIFO needs a depth of two to run at full rate.
sim::Cycles landing(Queue::End& end) {
  end.is_locked = false;
  return end.free_from = self().actor->now + 1;
}

// Lets the other processes run. A loop may poll a stream all through its real work, so the engine is told of
// progress for a long while before it may call that a deadlock.
void poll(Queue& queue, bool wants_room, Site site) {
  Process& process = self();
  if (++state.idle_polls < max_idle_polls) sim::progress();
  process.polled = &queue;
  process.wants_room = wants_room;
  if (!(wants_room ? queue.reader : queue.writer).process) {
    sim::Actor* other = other_end(queue, process);
    queue.channel->connect(wants_room ? nullptr : other, wants_room ? other : nullptr);
  }
  sim::poll(engine_site(site));
  process.polled = nullptr;
}

// Shows the reader of a port as many of its words as the channel holds.
void top_up(Queue& queue) {
  sim::Channel& channel = *queue.channel;
  if (channel.room() == 0 || queue.write_times.empty()) return;
  const sim::Cycles time = queue.write_times.front();
  queue.write_times.pop_front();
  channel.push_at(1, time);
}

}  // namespace

Fifo::Fifo(const char* label, std::size_t word_bytes, long depth, Kind kind, Site site)
    : site_(site), word_bytes_(word_bytes), kind_(kind), launch_(launch_number) {
  set_name(label);
  if (depth != 0) set_depth(depth, site);
  owner_ = sim::current && !state.is_loading ? &self() : nullptr;
  origin_ = !owner_ ? Origin::global : owner_->design_depth > 0 ? Origin::design : Origin::testbench;
}

// A FIFO of the design keeps its words for the next call, as it does on the chip. A port's are lost.
Fifo::~Fifo() {
  if (!queue_ || launch_ != launch_number) return;
  Queue& queue = *queue_;
  if (const std::uint64_t left = queue.written - queue.taken; queue.is_port && left > 0) {
    if (kind_ != wires) sim::warn("%lu of the words in %s were never read", left, queue.name.c_str());
    queue.taken = queue.written;
    queue.write_times.clear();
    queue.channel->pop(queue.channel->filled());
  }
  if (owner_) owner_->idle_queues[queue.name].push_back(&queue);
}

void Fifo::set_name(const char* label) { std::snprintf(label_, sizeof label_, "%s", label ? label : ""); }

void Fifo::set_depth(long depth, Site site) {
  if (depth < 1 || depth > max_depth) {
    fault(site, "gives a stream a depth of %ld; it must be from 1 to %ld", depth, max_depth);
  }
  if (queue_ && launch_ == launch_number && !queue_->is_port && depth != queue_->declared_depth) {
    sim::warn("%s:%d: %s is in use by now, so it keeps its depth of %ld; move the pragma to its declaration",
              site.file, site.line, queue_->name.c_str(), queue_->declared_depth);
  }
  depth_ = depth;
}

void Fifo::add_holder(Process& process) {
  forget_earlier_launch();
  holders_[holders_[0] != nullptr] = &process;
}

void Fifo::forget_earlier_launch() {
  if (std::exchange(launch_, launch_number) == launch_number) return;
  owner_ = holders_[0] = holders_[1] = nullptr;
  queue_ = nullptr;
}

Queue& Fifo::queue() const {
  if (queue_ && launch_ == launch_number) [[likely]]
    return *queue_;
  return targets_ ? targets_[turn_].queue() : const_cast<Fifo*>(this)->open();
}

// Not done at once, because the name and the pragma with the depth come after the declaration.
Queue& Fifo::open() {
  forget_earlier_launch();
  std::string variable = name_.variable ? std::string(name_.variable) + name_.member : label_;
  if (variable.empty())
    variable = "the stream of " + std::string(site_.file) + ':' + std::to_string(site_.line);
  const std::string name = name_.variable ? element_name(name_) : variable;
  const bool is_port = origin_ == Origin::global ? self().design_depth == 0 : origin_ == Origin::testbench;

  if (owner_) {
    std::vector<Queue*>& idle = owner_->idle_queues[name];
    const auto same = std::ranges::find_if(idle, [&](const Queue* queue) {
      return queue->word_bytes == word_bytes_ && queue->declared_depth == depth_ && queue->is_port == is_port;
    });
    if (same != idle.end()) {
      queue_ = *same;
      idle.erase(same);
      queue_->reader.process = queue_->writer.process = nullptr;
    }
  }
  if (!queue_) {
    Queue& queue = *(queue_ = &state.queues.emplace_back());
    queue.name = name;
    queue.word_bytes = word_bytes_;
    queue.declared_depth = depth_;
    queue.is_port = is_port;
    queue.is_shared = is_shared_;
    queue.has_locks = kind_ == blocks;
    queue.number = state.queues.size() - 1;
    const std::uint32_t depth = is_port ? port_depth : tried_depth(variable, depth_);
    queue.channel =
        &sim::engine().add_channel(name.c_str(), {}, depth, word_bytes_, kind_ == blocks ? "block" : "word");
    resize(queue, std::bit_ceil(depth));
    if (is_port) {
      queue.channel->allow_leftovers();
    } else {
      Results::Depth& known = state.results.depths[variable];
      known.declared = known.declared ? std::min(known.declared, depth_) : depth_;
      known.word_bytes += word_bytes_;
    }
  }
  std::ranges::copy(holders_, queue_->holders);
  return *queue_;
}

std::size_t Fifo::size() const { return queue().written - queue().taken; }

std::size_t Fifo::capacity() const { return queue().is_port ? depth_ : queue().channel->depth(); }

bool Fifo::empty(Site site) const {
  sim::take_turn();
  if (size() == 0) poll(queue(), false, site);
  return size() == 0;
}

bool Fifo::full(Site site) const {
  Queue& queue = this->queue();
  if (queue.is_port) return false;
  sim::take_turn();
  if (queue.channel->room() == 0) poll(queue, true, site);
  return queue.channel->room() == 0;
}

// A channel seats one waiter at each end, so the processes that share an end poll instead.
const void* Fifo::front(Site site) {
  Queue& queue = this->queue();
  take_end(queue, queue.reader, site);
  if (queue.is_shared) {
    sim::take_turn();
    while (queue.channel->filled() == 0) poll(queue, false, site);
  }
  queue.channel->wait(1, engine_site(site));
  return queue.slot(queue.taken);
}

void Fifo::pop() {
  Queue& queue = this->queue();
  if (targets_) turn_ = (turn_ + 1) % target_count_;
  ++queue.taken;
  queue.channel->pop_at(1, landing(queue.reader));
  if (queue.is_port) top_up(queue);
}

void* Fifo::back(Site site) {
  Queue& queue = this->queue();
  take_end(queue, queue.writer, site);
  if (queue.is_port) {
    if (queue.written - queue.taken == queue.slots) {
      if (queue.slots * (queue.word_bytes + sizeof(sim::Cycles)) >= max_port_bytes) {
        fault(site, "has written %lu words to %s that nothing has read; look for a loop that never ends",
              queue.slots, queue.name.c_str());
      }
      resize(queue, 2 * queue.slots);
    }
    sim::progress();
  } else {
    if (queue.is_shared) {
      sim::take_turn();
      while (queue.channel->room() == 0) poll(queue, true, site);
    }
    queue.channel->reserve(1, engine_site(site));
  }
  return queue.slot(queue.written);
}

void Fifo::push() {
  Queue& queue = this->queue();
  if (targets_) turn_ = (turn_ + 1) % target_count_;
  if (queue.is_port && is_watched() && running().design_depth > 0) {
    state.results.add_to_digest(queue.slot(queue.written), queue.word_bytes);
  }
  ++queue.written;
  const sim::Cycles time = landing(queue.writer);
  if (!queue.is_port) return queue.channel->push_at(1, time);
  queue.write_times.push_back(time);
  top_up(queue);
}

}  // namespace anytile::hls
