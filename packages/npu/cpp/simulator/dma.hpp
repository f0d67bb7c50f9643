// One channel of a tile's DMA.
#pragma once

#include <deque>

#include "descriptor.hpp"
#include "stream.hpp"

namespace anytile::npu {

// How far a channel is through an object of its FIFO, in bytes.
struct Progress {
  std::int64_t done = 0, total = 0;
  auto operator<=>(const Progress&) const = default;
};

// It works through a queue of tasks. For each descriptor it takes a lock, moves the data, and releases one.
//
// A channel that sends is an actor. One that receives needs none, as it only reacts: it takes its lock as
// soon as that is released, and the sender's actor moves the data. So a stream costs one fiber, not two.
class Dma final : public Agent, public Sink, sim::Obstacle {
 public:
  Dma(std::string name, std::string subject, sim::Place place, bool sends, int channel, Agent& sequence);

  const std::string subject;  // what messages call its transfers: a FIFO's name, or its own
  const sim::Place place;
  const bool sends;
  const int channel;
  std::int32_t pad_word = 0;
  std::string when_stopped;  // why it is idle, if the sequence is not what starts it
  Outlet outlet{*this};

  void start(const Task& task);
  // Drops its tasks. Locks keep their values.
  void reset(sim::Site site);
  void await_token(sim::Site site);
  [[noreturn]] void run();

  std::uint64_t bytes_moved() const { return sends ? outlet.bytes_sent - header_bytes_ : bytes_received_; }
  bool is_endless() const { return !queue_.empty() && queue_.front().loops_to >= 0; }
  // For a shim's channel, when the sequence has ended at `end` and the array has settled.
  void finish_launch(sim::Cycles end);

  void retry() override;
  Agent& agent() override { return *this; }
  void received(std::int64_t bytes) override;
  const Descriptor* descriptor() const override { return descriptor_; }
  std::string refusal(Report& report) const override;

 private:
  enum class State { idle, locking, running };
  struct Token {
    sim::Cycles time;
    std::uint64_t tasks_finished;
    sim::Stamp after;
  };
  struct TokenWait final : sim::Obstacle {
    explicit TokenWait(const Dma& dma) : dma(dma) {}
    void explain(Report& report) const override;
    const Dma& dma;
  };

  const char* transfer() const { return place.row > 0 ? "task" : sends ? "fill" : "drain"; }
  void load();
  void finish_descriptor();
  void finish_task();
  void keep_host_arrays();
  Progress progress() const;
  Progress progress_of_other_end() const;
  std::string wish(Report& report) const;
  void explain(Report& report) const override { report.wish(wish(report).c_str()); }

  Agent& sequence_;
  std::deque<Task> queue_;
  State state_ = State::idle;
  bool contends_ = false;  // for a lock
  Descriptor* descriptor_ = nullptr;
  std::size_t link_ = 0;
  std::int64_t run_ = 0;
  std::vector<std::byte> padded_;

  std::deque<Token> tokens_;
  TokenWait token_wait_{*this};
  bool is_awaited_ = false;
  std::uint64_t tasks_started_ = 0, tasks_awaited_ = 0;
  std::uint64_t bytes_started_ = 0, bytes_received_ = 0, header_bytes_ = 0;
  std::uint64_t bytes_finished_ = 0;  // when a launch last ended with nothing left to move
  sim::Cycles idle_since_ = 0, last_finish_ = 0;
};

}  // namespace anytile::npu
