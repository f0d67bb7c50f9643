// The DMAs at the ends of a FIFO, and the stream between them.
#pragma once

#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "memory.hpp"
#include "pattern.hpp"

namespace anytile::npu {

inline constexpr sim::Cycles never = std::numeric_limits<sim::Cycles>::max();

// A shim's descriptor. Each time that it runs it moves on by `step` bytes, and wraps after `iterations`.
struct Descriptor {
  std::byte* array;
  Pattern pattern;
  std::int64_t iterations, step;
  int slot;  // of the shim's sixteen, or -1 until it has one
  // When the sequence wrote another descriptor over it. Copies that are queued share this.
  std::shared_ptr<sim::Cycles> overwritten;
};

struct Task {
  std::vector<Descriptor> chain;
  std::int64_t runs = 1;
  bool issues_token = false;
  sim::Cycles started = 0;
};

// How far a DMA is through an object, in bytes.
struct Progress {
  std::int64_t done = 0, total = 0;
  auto operator<=>(const Progress&) const = default;
};

// One DMA channel of a shim, with the queue of tasks that the sequence has started on it.
class Shim {
 public:
  Shim(std::string fifo, sim::Place place, bool fills);
  void connect(sim::Actor& stream, sim::Actor& sequence);

  const std::string fifo;
  const sim::Place place;
  const bool fills;

  // For the sequence.
  void start(const Task& task);
  void await_token(sim::Site site);
  std::size_t unfinished() const { return queue_.size(); }
  bool all_awaited() const { return tasks_awaited_ == tasks_started_; }
  std::uint64_t bytes_started() const { return bytes_started_; }
  std::uint64_t bytes_moved = 0;
  sim::Cycles last_finish = 0;

  // For the stream. `receiver` is for the report, should the fill that it waits for never come.
  Cursor open(Progress receiver);
  void close();

 private:
  sim::Semaphore& start_signal(Progress receiver);

  std::deque<Task> queue_;
  struct Token {
    sim::Cycles time;
    std::uint32_t tasks_finished;
  };
  std::deque<Token> tokens_;
  std::int64_t descriptors_run_ = 0;  // of the task at the front
  std::uint64_t bytes_started_ = 0;
  std::uint32_t tasks_started_ = 0, tasks_awaited_ = 0, tokens_issued_ = 0;
  sim::Cycles idle_since_ = 0;
  sim::Actor* sequence_ = nullptr;
  sim::Semaphore *on_start_, *on_token_;
  std::map<Progress, sim::Semaphore*> start_signals_;
};

// The zeros, or other constant, that a memory tile's DMA sends around what it reads.
struct Padding {
  struct Level {
    std::int64_t size, stride_bytes, before, after;
  };
  std::vector<Level> levels;  // outermost first
  std::int64_t element_bytes;
  std::int32_t word;

  void expand(const std::byte* from, std::vector<std::byte>& to, std::size_t level = 0) const;
};

// One end of a stream: a shim, or a DMA that goes round a pool.
class Endpoint {
 public:
  struct Part {
    sim::Channel* segment;
    Pattern pattern;
  };

  Shim* shim = nullptr;
  std::span<Object> ring;
  std::vector<Part> parts;
  std::optional<Padding> padding;
  std::int64_t repeats = 1;           // of each object
  std::int64_t replays = 1;           // of the whole ring, which nothing refills
  std::int64_t rounds = -1;           // of the ring, after which the DMA stops
  sim::Semaphore* stopped = nullptr;  // never changes
  Cursor cursor;

  // Blocks until there is a descriptor to run.
  void open(bool sends, Progress receiver = {});
  void close(bool sends);
  // Nothing, if this is a shim or is between objects.
  Progress progress() const;

 private:
  std::size_t part_ = 0, slot_ = 0;
  std::int64_t repeat_ = 0, replay_ = 0;
  std::vector<std::byte> padded_;
};

// An actor. Every consumer sees every byte, so the slowest sets the rate.
struct Stream {
  Endpoint source;
  std::vector<Endpoint> sinks;
  sim::Link* dram = nullptr;

  [[noreturn]] void run();
  // After the sequence: warns if the host's transfers have ended inside an object.
  void finish_launch() const;

 private:
  Progress receivers_progress() const;
  void copy(std::int64_t bytes);
  void spend_time(std::int64_t bytes);

  std::vector<std::byte> in_flight_;
};

}  // namespace anytile::npu
