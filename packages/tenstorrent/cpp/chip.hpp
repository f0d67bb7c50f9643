// One launch on a simulated chip: its cores, their memories and the kernels that run on them.
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "anytile/tensix/calls.hpp"
#include "costs.hpp"
#include "flags.hpp"
#include "mapping.hpp"
#include "network.hpp"
#include "page_map.hpp"
#include "tiles.hpp"

namespace anytile::tensix {

using sim::Cycles;
using sim::fault;
using Coordinates = std::pair<int, int>;

inline constexpr uint32_t l1_alignment = 16;
inline constexpr uint32_t max_circular_buffers = 64;
inline constexpr uint32_t max_semaphores = 16;
inline constexpr uint32_t semaphore_base = zeros_address + zeros_size;
inline constexpr uint32_t arguments_base = semaphore_base + max_semaphores * l1_alignment;

// The search for depths that end a deadlock tries circular buffers that L1 could not hold. They go here.
inline constexpr uint32_t overflow_base = 0xc0200000;
inline constexpr uint32_t overflow_size = 62 << 20;

struct ChipModel {
  std::vector<Coordinates> worker_coordinates;  // on the NoC, row by row
  int columns;
  std::vector<Coordinates> dram_coordinates, l1_bank_coordinates;
  uint32_t dram_alignment, l1_size;
};

// A memory that shadows.cpp follows.
struct Watched {
  explicit Watched(sim::Shadow& shadow) : shadow(shadow) {}

  sim::Shadow& shadow;
  sim::Stamp signals, polls;  // the stores that may have set a flag in it, and the loops that wait for one
  bool is_polled = false;
  bool has_scalars = false;  // a kernel that stores a few words commonly sends the rest of their page too
};

// The host's bytes, page after page. A page takes `stride` bytes in its bank.
struct Buffer {
  uint32_t address, page_size, stride;
  std::byte* data;
  std::size_t bytes;
  bool writable;
  std::optional<PageMap> shards;      // if it is not interleaved
  uint64_t end = 0;                   // in every bank
  std::size_t bank_pitch = 0;         // if `data` has each bank's bytes as they lie there, this far apart
  std::vector<std::byte> at_start{};  // of an L1 buffer
  bool is_sharded = false, starts_unwritten = false, was_written = false;
  Watched* watched = nullptr;

  std::size_t pages() const { return (bytes + page_size - 1) / page_size; }
};

// A stretch of L1 that the program has declared. Touching any other is a fault.
struct Object {
  enum Kind { zeros, semaphore, arguments, circular_buffer, l1_buffer };

  uint32_t start, end;
  Kind kind;
  uint32_t index = 0;
  bool starts_unwritten = kind == circular_buffer;
  mutable bool was_read = false;
  mutable Watched* watched = nullptr;

  std::string name() const;
};

struct Processor;

// A vector clock over one core's pushes and pops. It has a lane for each data-movement kernel, one for the
// compute kernel's pops, and one for its pushes, of which its unpack thread knows only by waiting.
using Clock = std::array<uint32_t, 4>;
inline constexpr uint8_t compute_lane = 2, packer_lane = 3;

// The last push or pop of a page.
struct Handover {
  Clock clock{};
  uint8_t lane = 0;
};

struct CircularBuffer {
  // The producer's or the consumer's side.
  struct End {
    Processor* owner = nullptr;
    uint32_t page = 0;
    uint32_t granted = 0;             // pages reserved, or waited for, and not yet given up
    std::optional<uint32_t> stray{};  // where a kernel has put the pointer, if not at a page
    bool steered = false;             // its owner has moved the pointer
    Site wrong_pointer{};             // where its owner last asked for the other end's, if not since for this
  };

  sim::Channel* channel;
  uint32_t index, object, address, pages, page_size;
  TileLayout tile;
  bool on_buffer;  // an L1 buffer's, whose pages are there before any push
  End back{}, front{};
  uint32_t packed = 0;   // tiles since the last push
  bool aliased = false;  // whether another index has the same memory
  std::vector<Handover> handovers = std::vector<Handover>(pages);

  // A use of a page that its user did not hold. It does harm only if the other end comes to that page.
  struct Trespass {
    const Processor* by;
    uint32_t page;
    Site site, last_call;
    bool may_be_ordered;  // by semaphores
    Site wrong_pointer{};
  };
  std::optional<Trespass> trespass{};
  // Of kernels that have neither end yet: one that stores to it, and a load that came before any push.
  const Processor* scratch_user = nullptr;
  std::optional<Trespass> early_load{};
  Site last_pop{};
  Site added_after_push{};  // by the packer, before the buffer had a consumer

  uint32_t address_of(const End& end) const { return end.stray.value_or(address + end.page * page_size); }
  uint32_t page_at(uint32_t at) const { return (at - address) / page_size; }
};

struct Watch {
  uint32_t address;
  sim::Semaphore* semaphore;
};

struct Mailbox {
  sim::Channel* channel = nullptr;
  std::vector<uint32_t> words;
};

struct Core {
  sim::Place place;
  Coordinates coordinates;
  std::byte *l1 = nullptr, *overflow = nullptr;
  std::vector<Object> objects{};
  std::vector<Watch> watches{};
  Node node{};
  Flags flags{};
  std::array<CircularBuffer*, max_circular_buffers> circular_buffers{};
  std::vector<Processor*> processors{};
  std::array<Clock, compute_lane + 1> clocks{};  // what each kernel knows to have happened
  std::map<std::pair<ThreadId, ThreadId>, Mailbox> mailboxes{};
  uint32_t ticks = 0;
  uint32_t arguments_end = arguments_base;
  bool poisoned = false, may_use_pointers = true;

  // Call before any use. Waiting until then leaves the circular buffers in the host's cache for that use.
  void poison_once();
  std::byte* host(uint32_t address) const {
    return address < overflow_base ? l1 + (address - zeros_address) : overflow + (address - overflow_base);
  }
  const Object* find(uint32_t address) const;
  // The object that holds all of a range. `action` starts the fault if none does.
  const Object& check(Site, const char* action, uint32_t address, uint32_t bytes) const;
  sim::Semaphore& watch(uint32_t address);
  // Wakes whoever waits on a word in the range.
  void changed(uint32_t address, uint32_t bytes, Cycles time);
};

// A transfer that no barrier has covered yet. The bytes have moved, but the kernel may not rely on that.
struct Transfer {
  uint32_t start, end;
  Route route;
  bool to_l1;
  Cycles left, done;
  Site site;
};

class InFlight {
 public:
  void add(const Transfer&);
  const Transfer* overlapping(uint32_t start, uint32_t end) const {
    return start < high_ && low_ < end ? search(start, end) : nullptr;
  }
  const Transfer* unlinked(uint32_t start, uint32_t end) const;  // the first such that overlaps
  const Transfer* any() const { return transfers_.empty() ? nullptr : &transfers_.front(); }

  template <typename Predicate>
  void retire(Predicate finished) {
    std::erase_if(transfers_, finished);
    if (transfers_.empty()) low_ = ~0u, high_ = 0;
  }

 private:
  const Transfer* search(uint32_t start, uint32_t end) const;

  std::vector<Transfer> transfers_;
  uint32_t low_ = ~0u, high_ = 0;
};

// What a kernel has given one NoC. It waits for its last write to leave, and for all but a few of its reads.
struct Commands {
  Cycles write_left = 0;
  std::array<Cycles, 16> replies_left{};
  uint32_t reads = 0;
  uint64_t last_source = 0;
  bool holds_path = false;

  Cycles& oldest_read() { return replies_left[reads % replies_left.size()]; }
};

struct ComputeOptions {
  bool fp32_dst, full_sync;
  int phases;
  uint64_t unpack_to_dst;  // a bit for each circular buffer
  bool precise_bfp8;
};

class ComputeUnit;

struct Arguments {
  uint32_t address, count;
};

// An address that an accessor gave, and what it made that of.
struct AccessedPage {
  uint64_t address;
  uint32_t base, stride, id, offset;
  bool in_dram, is_sharded;
};

using Threads = uint8_t;
inline constexpr Threads unpack_thread = 1, math_thread = 2, pack_thread = 4, all_threads = 7;

// One kernel on one core, or one thread of a compute kernel: see threads.hpp.
struct Processor {
  Processor(Core&, void (*entry)());
  ~Processor();

  Core& core;
  void (*entry)();
  uintptr_t library_base = 0;
  sim::Actor* actor = nullptr;
  sim::Place origin;  // of the kernel's cores
  Arguments arguments[2] = {};
  const void* stack_top = nullptr;
  uint8_t lane = 0;
  Threads threads = all_threads;
  std::shared_ptr<ComputeUnit> compute;
  bool compute_started = false;
  Threads sfpu_thread = math_thread;

  InFlight reads, writes, increments;
  Commands commands[2];
  Cycles writes_acknowledged = 0, turn_ends = 0, scalar_cycles = 0;
  AccessedPage last_page{};
  sim::Strand* dram_writes = nullptr;
  uint64_t last_read = 0, last_written = 0;
  Site open_link[2], write_tag[2];  // for each NoC: a linked multicast, and a transaction id, that still hold
  bool has_synchronised = false;    // through a semaphore, which may stand in for a reserve or a wait

  uint64_t located = 0;     // a bit for each circular buffer whose address the kernel has asked for
  bool has_loaded = false;  // since its last store, transfer or wait
  uint32_t last_load = 0, idle_loads = 0, accesses = 0;
  struct {
    uint32_t yields = 0, skipped = 0, to_skip = 0;
    std::array<uint64_t, 8> states{};
  } polling;
  struct {
    uint32_t address = 0, bytes = 0;
  } stored;  // a plain store that is about to change a watched word
  struct Loaded {
    Site site;
    uint32_t address;
    sim::Taint taint;
  } loaded{};  // since its last store

  std::string line;  // what it has printed since the last newline
  char integer_notation = 'd', real_notation = 'g';
  int width = 0, precision = -1;

  // Each faults if the kernel may not now use that part of its core's L1. `action` starts the message.
  void check_load(Site, const char* action, uint32_t address, uint32_t bytes) const;
  void check_store(Site, const char* action, uint32_t address, uint32_t bytes, bool by_noc) const;
  void check_arrived(Site, const char* action, uint32_t address, uint32_t bytes) const;
  void check_departed(Site, const char* action, uint32_t address, uint32_t bytes) const;

  Clock& clock() const { return core.clocks[lane]; }
  // Comes before whatever another kernel could see. One turn serves a burst of transfers or stores, as no
  // other kernel runs meanwhile. So a call that may let one run must `end_turn`.
  void take_turn() {
    constexpr Cycles longest_burst = 256;
    has_loaded = false;
    if (!sim::is_timed || actor->now < turn_ends) return;
    sim::take_turn();
    turn_ends = actor->now + longest_burst;
  }
  void end_turn() { turn_ends = 0, has_loaded = false; }
  // Lets other kernels run, for one that may be waiting for them.
  void poll(Site);
  void made_progress() { accesses = polling.yields = polling.skipped = polling.to_skip = 0; }
  void publish_store();
  void heard_from_peer();
  void flush_line();
};

inline Processor& running() { return *static_cast<Processor*>(sim::current->context); }

// The running kernel, at the start of one of its calls.
inline Processor& enter(Site site) {
  Processor& self = running();
  if (site.file) sim::current->site = site;
  if (self.stored.bytes) [[unlikely]]
    self.publish_store();
  return self;
}

CircularBuffer& find_circular_buffer(const Processor&, Site, uint32_t index);

// Warns of what the running kernel does, with the line of its last call.
void warn_near(const std::string& what);
void divide_as_riscv_does();
void on_access(const void* pointer, std::size_t bytes, bool store, const void* caller);

struct KernelImage {
  std::string name;
  std::vector<std::filesystem::path> libraries;  // one, or one for each thread
  std::vector<int> cores;
  std::vector<std::vector<uint32_t>> arguments;
  std::vector<uint32_t> common_arguments;
};

// One of the indices that share a circular buffer's memory.
struct CircularBufferIndex {
  uint32_t index, page_size;
  TileLayout tile;
};

// Cores are numbered row by row. The engine runs what is added here; it must outlive that run.
class Chip {
 public:
  Chip(ChipModel, uint32_t overflow_bytes, uint64_t accesses_to_watch);
  ~Chip();
  Chip(const Chip&) = delete;

  // For a timed launch. `workers` has each core's place on NoC 0. No result depends on the clocks.
  void add_network(const NetworkModel&, const std::vector<Coordinates>& workers);
  // `serial` tells a buffer from an earlier one at its address.
  void add_buffer(bool in_dram, Buffer, uint64_t serial);
  void add_raw_buffer(bool in_dram, Buffer);
  void add_circular_buffer(const std::vector<int>& cores, const std::vector<CircularBufferIndex>&,
                           uint32_t address, uint32_t bytes, bool on_buffer);
  void add_semaphore(const std::vector<int>& cores, uint32_t id, uint32_t initial);
  void add_kernel(const KernelImage&, const ComputeOptions* compute);

  // What answers at NoC coordinates: a core, a DRAM bank, or neither.
  struct Endpoint {
    Core* core = nullptr;
    int bank = -1;
  };
  Endpoint endpoint(uint32_t x, uint32_t y) const { return endpoints_[y << coordinate_bits | x]; }
  Buffer* buffer_around(bool in_dram, uint32_t address);

  const ChipModel model;
  std::optional<Network> network;
  std::vector<Flags> dram_flags;  // for each bank
  std::vector<Core> cores;
  bool has_raw_buffers = false;  // those of a real ttnn, whose pages and padding are not known
  uint64_t accesses_to_watch;
  std::deque<Watched> watched;
  // For the depth search, which turns it on by giving it a row for each circular buffer index. [i][n] says
  // that one call used the nth page to pass through cb i and the page before it, so no depth may divide n.
  std::vector<std::vector<bool>> joined_pages;

 private:
  static void run(void* processor);
  void finish(Processor&);
  void check_results_were_sent();
  void load_l1_buffers();
  void save_l1_buffers();
  void copy_raw_l1_buffers(bool outward);
  void for_each_l1_page(const Buffer&, auto visit);

  std::vector<Endpoint> endpoints_;
  std::vector<Buffer> dram_buffers_;  // by address
  std::vector<Buffer> l1_buffers_, raw_l1_buffers_;
  std::deque<CircularBuffer> circular_buffers_;
  std::deque<Processor> processors_;
  std::size_t running_ = 0;
  bool started_ = false;
  std::optional<CoreMemories> overflow_;
};

// The chip of this launch.
extern Chip* chip;

}  // namespace anytile::tensix
