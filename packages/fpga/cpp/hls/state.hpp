// What lies behind anytile_hls/runtime.hpp.
//
// A testbench may call its design a million times, and the engine frees nothing until the run ends. So a
// process and a FIFO are made once, as on the chip, and serve every call.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "anytile/sim.hpp"
#include "anytile_hls/runtime.hpp"
#include "launch.hpp"
#include "variables.hpp"

namespace anytile::hls {

struct Process {
  sim::Actor* actor = nullptr;
  Process* parent = nullptr;
  // Which run of a region started it last. Siblings with the same number run at once; tasks have 0.
  std::uint64_t region_run = 0;
  int design_depth = 0;  // how many calls of the top function it is inside

  void (*serve)() = nullptr;
  void (*run)(void*) = nullptr;
  void* body = nullptr;
  Site site = {};
  std::vector<Process*> after;
  Queue* polled = nullptr;  // while it lets others run because this was empty or full
  bool wants_room = false;
  std::uint32_t starts = 0, ends = 0;
  sim::Semaphore *started = nullptr, *ended = nullptr;

  // By statement, and by how often the region has reached that statement before.
  std::map<std::pair<void (*)(void*), int>, Process*> children;
  std::map<std::string, std::vector<Queue*>> idle_queues;
  std::map<const void*, void*> own;
};

struct Queue {
  struct End {
    Process* process = nullptr;
    sim::Cycles free_from = 0;
    bool is_locked = false;
  };
  struct alignas(64) Line {
    std::byte bytes[64];
  };

  std::byte* slot(std::uint64_t position) {
    return reinterpret_cast<std::byte*>(rings.back().data()) + (position & (slots - 1)) * word_bytes;
  }

  std::string name;
  std::size_t word_bytes = 0;
  long declared_depth = 0;
  std::size_t number = 0;  // among the engine's channels
  bool is_port = false, is_shared = false, has_locks = false;
  // A port's channel shows only its first words. The rest wait their turn.
  sim::Channel* channel = nullptr;
  std::deque<sim::Cycles> write_times;
  std::uint64_t written = 0, taken = 0, slots = 0;
  // A port's ring grows. The old ones stay if a lock may point into them.
  std::vector<std::vector<Line>> rings;
  End reader, writer;
  Process* holders[2] = {};
};

// The card's DDR, as a generated kernel's m_axi ports see it.
class Memory {
 public:
  void add_port(const Array& array);
  void access(const void* address, std::size_t bytes, const char* verb);
  void report_traffic();

  static std::size_t padded(std::size_t bytes);

 private:
  std::vector<Array> ports_;
  std::vector<sim::Link*> banks_;
  sim::Link* total_ = nullptr;
  std::uint64_t moved_ = 0;
};

struct State {
  Launch launch;
  Results results;
  std::vector<Array> arguments;
  std::deque<Process> processes;  // the first is the testbench
  std::deque<Queue> queues;
  std::map<std::string, int> namesakes;
  std::string next_task;
  std::uint64_t region_runs = 0;
  std::uint64_t idle_polls = 0;  // since a word last moved
  std::size_t stacks_taken = 0;
  bool is_loading = false;
  Memory memory;
  Variables variables;
};

inline State state;
inline unsigned long launch_number = 0;

inline sim::Site engine_site(Site site) { return {site.file, site.line}; }

inline Process& running() { return *static_cast<Process*>(sim::current->context); }

// Whether each load and store of the design is seen.
inline bool is_watched() { return sim::checks_all && !state.launch.is_generated; }

// The running process, with its clock brought up to date. The testbench takes no time.
inline Process& self() {
  Process& process = running();
  if (process.design_depth > 0) process.actor->now += worked;
  worked = 0;
  return process;
}

Process& add_process(const std::string& name, void (*body)());

}  // namespace anytile::hls
