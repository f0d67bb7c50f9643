// The chip's locks, which are counting semaphores, and the agents that use them.
#pragma once

#include <anytile/checks.hpp>
#include <string>
#include <vector>

namespace anytile::npu {

using Report = sim::Obstacle::Report;

class Lock;

// A core, a DMA channel or the sequence.
class Agent {
 public:
  std::string name;
  // A channel that receives has no actor: it is run by those of the agents that send to it.
  sim::Actor* actor = nullptr;
  std::vector<Agent*> senders;
  sim::Strand* strand = nullptr;

  // A lock that it enlisted with has changed.
  virtual void retry() { actor->wake(); }
  sim::Actor* driver() const { return actor || senders.empty() ? actor : senders[0]->actor; }
  // Names the actors that could move it on, and returns whether there are any.
  bool blame(Report& report) const;
  // To follow the account of a wait for `lock`, if this should have released it by now.
  virtual std::string overdue(const Lock&) const { return ""; }

 protected:
  ~Agent() = default;
};

struct Acquisition {
  Lock* lock = nullptr;
  std::uint32_t value = 0;
  bool exact = false;  // waits for this very value, and takes nothing
};

// Every unit of a lock's value carries the time of its release, so a taker stalls for the units that it
// takes, and not for later ones that the host happened to run first.
class Lock {
 public:
  // One of the two locks of a FIFO. They keep its count of objects, which only reports read.
  struct Ledger {
    sim::Channel* objects = nullptr;
    bool counts_filled = false;
    std::uint32_t per_object = 1;
  };

  Lock(std::string name, std::uint32_t initial, std::uint32_t limit, Ledger ledger);

  const std::string name;
  const std::string stall;  // names a wait for it in traces
  const Ledger ledger;
  std::vector<Agent*> releasers;

  std::uint32_t value() const { return static_cast<std::uint32_t>(given_ - taken_); }
  // A FIFO's has one agent on each side. Any other's are served in the order of their clocks.
  bool is_contended() const { return !ledger.objects; }
  bool allows(const Acquisition& wanted) const {
    return wanted.exact ? value() == wanted.value : value() >= wanted.value;
  }
  // It must allow this. Returns the time from which it did.
  sim::Cycles take(const Acquisition& wanted, const Agent& taker, sim::Site site);
  void enlist(Agent& waiter);
  // These two happen at the running actor's time. `release` returns false if the lock overflowed.
  bool release(std::int64_t amount, const Agent& by);
  void set(std::uint32_t value, const Agent& by);

  void expect(Agent& releaser);
  // What follows "waits for". A core may hold some of a FIFO's objects already.
  std::string explain(const Acquisition& wanted, std::uint32_t held, Report& report) const;

 private:
  void store(std::uint32_t value, const Agent& by);
  void changed();

  const std::uint32_t limit_;
  std::vector<sim::Cycles> times_;  // a ring, whose size is a power of two
  std::vector<sim::Stamp> stamps_;  // beside the times, while order is tracked
  sim::Stamp latest_;
  std::uint64_t given_ = 0, taken_ = 0;
  sim::Cycles last_change_ = 0;
  std::uint32_t unbooked_ = 0;
  std::vector<Agent*> waiters_;
  const Agent* holder_ = nullptr;  // the last to take it, until it is released
  sim::Site taken_at_;
};

}  // namespace anytile::npu
