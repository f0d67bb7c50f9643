// The streams between tiles: circuits, packets, the cores' own ports, and cascades.
#pragma once

#include <array>
#include <deque>

#include "timing.hpp"
#include "tracking.hpp"

namespace anytile::npu {

class Outlet;

// Where a stream ends. It takes data while its cursor has room.
class Sink {
 public:
  Cursor cursor;
  sim::Cycles ready_at = 0;
  const char* stall = "";   // names a wait for `ready_at` in traces
  bool is_host = false;     // its bytes cross DRAM
  bool is_a_cores = false;  // it loads no descriptors

  virtual Agent& agent() = 0;
  virtual void received(std::int64_t bytes) = 0;
  virtual const Descriptor* descriptor() const { return nullptr; }  // that `cursor` walks
  // Why it takes no data, to follow the name of one that sends to it.
  virtual std::string refusal(Report& report) const = 0;

 protected:
  ~Sink() = default;
  void wake_senders();

 private:
  friend class Outlet;
  std::vector<sim::Actor*> waiting_;
  const Outlet* owner_ = nullptr;  // a switch carries one packet to its end before it takes another
};

// Where a stream begins. Every sink of a route sees every byte, so the slowest sets the rate.
class Outlet final : sim::Obstacle {
 public:
  struct Route {
    struct Stop {
      Sink* sink;
      bool keeps_header;
    };
    int packet;  // or -1 for a circuit, which is then the only route
    std::vector<Stop> stops;
  };

  explicit Outlet(const Agent& sender) : sender_(sender) {}

  std::vector<Route> routes;
  timing::Interconnect* interconnect = nullptr;
  bool is_host = false, is_a_cores = false;
  std::uint64_t bytes_sent = 0;

  // The running actor blocks until all is sent. Where the routes are packets', the first word is a header.
  // `source` is the descriptor that `data` walks, if one does.
  void send(Cursor& data, sim::Site site, const Descriptor* source = nullptr);
  void end_packet();

 private:
  void begin_packet(Cursor& data, sim::Site site);
  void deliver(Cursor& data, const std::vector<Route::Stop>& stops, sim::Site site, const Descriptor* source);
  void track(const Cursor& data, const std::vector<Route::Stop>& stops, std::int64_t bytes,
             const Descriptor* source);
  void spend_cycles(const Cursor& data, const std::vector<Route::Stop>& stops, std::int64_t bytes);
  void await(Sink* sink, sim::Site site);
  void copy(Cursor& data, const std::vector<Route::Stop>& stops, std::int64_t bytes);
  void explain(Report& report) const override;

  const Agent& sender_;
  const Route* route_ = nullptr;
  Sink* awaited_ = nullptr;
  std::vector<Route::Stop> keeping_header_;
  std::vector<std::byte> in_flight_;
  std::vector<Stretch> stretches_;
};

// A core's own input from the switch.
class Inlet final : public Sink, sim::Obstacle {
 public:
  explicit Inlet(Agent& core);

  std::uint32_t get(sim::Site site);

  bool has_senders() const { return !port_.senders.empty(); }
  Agent& agent() override { return port_; }
  void received(std::int64_t bytes) override;
  std::string refusal(Report& report) const override;

 private:
  struct Word {
    std::uint32_t value;
    sim::Cycles time;
  };
  struct Port final : Agent {};

  // What the switches on the way to a core hold. AMD publishes no figure, and a real route holds more.
  static constexpr std::size_t depth = 4;

  void make_room();
  void explain(Report& report) const override;

  Agent& core_;
  Port port_;
  bool core_waits_ = false;
  std::deque<Word> words_;
  std::uint32_t arriving_ = 0;
  std::array<sim::Cycles, depth> freed_at_{};  // a ring, with a place for each word
  std::size_t words_read_ = 0;
};

// From one core's accumulators to its neighbour's.
class Cascade {
 public:
  static constexpr std::size_t word_bytes = 64, depth = 4;

  explicit Cascade(sim::Channel& words) : words_(words) {}

  void put(const std::byte* data, std::size_t bytes, sim::Site site);
  void get(std::byte* data, std::size_t bytes, sim::Site site);

 private:
  sim::Channel& words_;
  std::array<std::array<std::byte, word_bytes>, depth> ring_{};
};

}  // namespace anytile::npu
