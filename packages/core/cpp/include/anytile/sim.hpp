// The deterministic dataflow engine that every simulator is a thin layer over.
//
// Actors are fibers on one thread, each with its own clock. An actor runs until it blocks, and what it
// waits for carries the time at which it happened. Channels count slots; the data is the vendor's to keep.
//
// Modelled cycles do not depend on the schedule. A channel has one actor at each end, so it needs no help.
// Whatever else actors share, they touch in the order of their clocks: see `take_turn`.
//
// A fiber is abandoned, not unwound, when a run ends or faults, so keep nothing on its stack that owns
// memory, and let no exception leave it. Compiled kernels include this header, so it stays light.
#pragma once

#include <cstddef>
#include <cstdint>

#pragma GCC visibility push(default)
namespace anytile::sim {

using Cycles = std::uint64_t;

class Shadow;  // these two are in checks.hpp
class Strand;

// A line of the user's source. As a default argument, `Site site = Site::here()` is the caller's.
struct Site {
  const char* file = nullptr;
  int line = 0;

  static constexpr int in_code = -1;  // as a line: see `code_site`

  static constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

// A place on the chip, as messages and pictures show it. The default is no place.
struct Place {
  int col = -1;
  int row = -1;
};

// A compiled kernel, loaded once for the life of the process.
class Library {
 public:
  static Library& open(const char* path);  // throws std::runtime_error
  void* find(const char* symbol) const;    // null if there is none

  // Its writable data, which is the running actor's copy if that is attached.
  std::byte* statics() const { return statics_; }
  std::size_t static_bytes() const { return static_bytes_; }

 private:
  std::byte* statics_ = nullptr;
  std::size_t static_bytes_ = 0;
};

class Actor {
 public:
  void* context = nullptr;   // the vendor's own state; the body's argument
  Cycles now = 0;            // add to it for work done
  Cycles arithmetic = 0;     // what that work would take its vector or matrix unit at the peak rate
  Site site;                 // where the actor last was; waits set it, and a crash reports it
  Strand* strand = nullptr;  // whose order its channels and semaphores pass on; its own, unless changed

  const char* name() const;
  Place place() const;

  // A run ends when every actor but the daemons has returned.
  void set_daemon();
  // Actors of a group run until all of them block before another group's do. See `Engine::on_enter`.
  void set_group(int group);
  // Gives the actor a fresh copy of the library's static data, swapped in whenever it runs.
  void attach(Library& library);
  // Stalls until `time`, if that is later than now. `why` is a literal that names the wait in traces.
  void stall_until(Cycles time, const char* why);
  // Lets an actor that called `suspend` run again. It does nothing to any other.
  void wake();
};

// The actor that is running.
extern Actor* current;

// Whether this launch is profiled. No other shows its cycles, so the costly parts of a model can rest.
extern bool is_timed;

// In a timed launch, waits until every other actor is blocked or waits for a later turn. Call it before
// touching anything that actors share, other than by a channel's four operations.
void take_turn();

// A bounded queue of slots with one producer and one consumer. Counts are from the front or the back, so
// waiting twice for 8 does not yield 16. A broadcast is one channel for each consumer. Under a
// schedule seed, any of the four operations may let other actors run.
class Channel {
 public:
  void reserve(std::uint32_t slots, Site site = Site::here());  // blocks until that many are free
  void push(std::uint32_t slots) { push_at(slots, current->now); }
  void wait(std::uint32_t slots, Site site = Site::here());  // blocks until that many are filled
  void pop(std::uint32_t slots) { pop_at(slots, current->now); }

  // For a transfer that completes, or lets go of its source, later than the actor's own clock.
  void push_at(std::uint32_t slots, Cycles time);
  void pop_at(std::uint32_t slots, Cycles time);

  std::uint32_t depth() const { return depth_; }
  std::uint64_t pushed() const { return pushed_; }
  std::uint64_t popped() const { return popped_; }
  std::uint32_t filled() const { return static_cast<std::uint32_t>(pushed_ - popped_); }
  std::uint32_t room() const { return depth_ - filled(); }
  const char* name() const;

  // Names the ends for a deadlock report. An end that is not named is the first actor seen there.
  void connect(Actor* producer, Actor* consumer);
  // Before the run: starts the channel with filled slots.
  void preload(std::uint32_t slots);
  // Data left here at the end is not reported, as for a prefetch that nothing was meant to take.
  void allow_leftovers();

 protected:
  std::uint32_t depth_ = 0;
  std::uint64_t pushed_ = 0;
  std::uint64_t popped_ = 0;
};

// A word that actors wait on: a semaphore, a lock, a barrier or a count of finished transfers.
class Semaphore {
 public:
  enum class Until { equal, at_least };

  void wait(Until until, std::uint32_t value, Site site = Site::here());
  // Call after any store to the word, with the time at which the store lands. Take a turn before the store.
  void changed(Cycles time);
  // Call before a kernel loads the word itself: puts what it does next after the stores that gave its value.
  void observe();
  // Names an actor that is expected to change it, for a deadlock report. Others are learnt as they do.
  void expect(Actor& signaller);
};

// What a suspended actor waits for, for a deadlock report.
class Obstacle {
 public:
  class Report {
   public:
    virtual void wish(const char* text) = 0;     // such as "waits for lock 3 to reach 1"
    virtual void peer(Actor& actor) = 0;         // one that could end the wait
    virtual void channel(Channel& channel) = 0;  // one whose counts would help
  };

  virtual void explain(Report& report) const = 0;
};

// For a vendor with locks of its own: blocks until `Actor::wake`. The clock is the vendor's to advance.
void suspend(const Obstacle& obstacle, Site site);
// Under a schedule seed, this may let other actors run.
void shuffle();

// Bandwidth that actors share, such as DRAM's.
class Link {
 public:
  // Takes what capacity is left from `start` on, and returns the time at which the last byte has moved.
  // A transfer cannot go faster than `bytes_per_cycle`, the rate of the port that it uses.
  Cycles transfer(Cycles start, std::uint64_t bytes, double bytes_per_cycle) {
    take_turn();
    return book(start, bytes, bytes_per_cycle);
  }
  // The same, for an actor that has its turn already.
  Cycles book(Cycles start, std::uint64_t bytes, double bytes_per_cycle);
};

// Memory for one object. It starts as `poison`, and a write outside it is a fault that names it.
class Block {
 public:
  std::byte* data = nullptr;  // aligned to 64 bytes
  std::size_t size = 0;

  // Faults if the bytes on either side have changed. Call it when a kernel lets go of the object, so
  // that the right actor is blamed; the engine looks again, further, when the run ends.
  void check(Site site = Site::here()) const;
};

// The byte that fills memory which nothing has written: NaN as a float, -1 as an integer.
inline constexpr std::byte poison{0xff};

// One launch. The worker process makes it, lets the vendor fill it, and runs it. It owns all that it
// hands out, and copies names. Things may share a name if their places differ: reports merge them.
//
// In a session it serves many launches. What was added before the first stays, and must not point at what a
// launch adds, which is dropped when the next begins. Clocks never go back, and reports count from each
// start.
class Engine {
 public:
  Actor& add_actor(const char* name, Place place, void (*body)(void* context), void* context);
  // `unit` is what messages call one slot: "page", "object", "word".
  Channel& add_channel(const char* name, Place place, std::uint32_t depth, std::size_t slot_bytes,
                       const char* unit);
  Semaphore& add_semaphore(const char* name, Place place, const volatile std::uint32_t* word);
  // The first link added is the one that a report compares the run with.
  Link& add_link(const char* name, double bytes_per_cycle);
  Block& add_block(const char* name, std::size_t bytes);
  // A copy that is read-only, and ends where a page does. A read past that end is a warning, with its line.
  std::byte* add_fenced_copy(const char* name, const void* data, std::size_t bytes);
  // It starts after what the running actor has done, and after the earlier launches.
  Strand& add_strand(const char* name, Place place);
  // Its bytes start unwritten. It takes a sixteenth of their size, as they are used.
  Shadow& add_shadow(const char* name, Place place, std::size_t bytes);

  // Called, off any fiber, before an actor runs whose group is not the last one's. It must not fault.
  void on_enter(void (*enter)(void* context, int group), void* context);
  // Gives a crash at an address in this range a name, such as "an input buffer, which is read-only".
  void describe_memory(const void* start, std::size_t bytes, const char* description);

 protected:
  Engine() = default;
};

// The engine of this launch. Actors may add to it while it runs.
Engine& engine();

// Lets every other actor run, for a kernel that polls. It takes no time: what ends the polling carries its
// own. Polling that nothing can end is a deadlock.
void poll(Site site = Site::here());

// Ends the run with a `KernelFault` that names the running actor, its tile and the site.
[[noreturn]] void fault(Site site, const char* format, ...) __attribute__((format(printf, 2, 3)));

// Adds a line to the report, and warns the user; the run goes on. A repeated line is kept once.
void warn(const char* format, ...) __attribute__((format(printf, 1, 2)));

// These show on the running actor's timeline, at its clock. Zones nest. A name must outlive the run.
void begin_zone(const char* name);
void end_zone();
void event(const char* name);

// Holds the time-out off. Channels do this themselves; work in the worker that has no engine calls it.
void progress();

}  // namespace anytile::sim
#pragma GCC visibility pop
