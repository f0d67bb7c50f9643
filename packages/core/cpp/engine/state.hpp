// What lies behind the handles of sim.hpp. Core's bindings read a finished run from here.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "anytile/checks.hpp"
#include "fiber.hpp"
#include "shadow.hpp"

#pragma GCC visibility push(default)
namespace anytile::sim {

struct ActorState;

struct Named {
  std::string label;
  Place where;

  std::string with_place() const;
};

struct LibraryState : Library {
  void* handle = nullptr;
  std::vector<std::byte> pristine;
  std::byte* resident = nullptr;  // the copy that `statics()` holds now
};

struct StaticsCopy {
  LibraryState* library;
  std::vector<std::byte> bytes;

  void swap_in();
  void drop();
};

struct ChannelState : Channel, Named {
  ChannelState(Named named, std::uint32_t depth, std::size_t slot_bytes, const char* unit);

  void fill(std::uint32_t slots, Cycles time);
  void drain(std::uint32_t slots, Cycles time);

  std::size_t slot_bytes;
  std::string unit;
  std::string until_filled, until_free;  // name its stalls in traces
  ActorState* producer = nullptr;
  ActorState* consumer = nullptr;
  ActorState* blocked_producer = nullptr;
  ActorState* blocked_consumer = nullptr;
  std::uint32_t preloaded = 0;
  bool reports_leftovers = true;
  std::uint64_t popped_earlier = 0;  // in a session's launches before this one

  // How far each end's last wait reached, and where it was made.
  std::uint64_t awaited = 0, reserved = 0;
  Site wait_site, reserve_site;

  // When each of the last `depth` slots was pushed and popped, in rings whose size is `mask + 1`.
  std::uint64_t mask;
  std::vector<Cycles> push_times, pop_times;
  std::vector<Stamp> push_stamps, pop_stamps;  // empty until order is tracked
  Cycles last_push = 0, last_pop = 0;
  std::uint32_t high_water = 0;
};

struct SemaphoreState : Semaphore, Named {
  struct Change {
    std::uint32_t value;
    Cycles time;  // these two are of this change and those before it
    Stamp stamp;
  };

  // Puts the running actor after the earliest change since which the word has always `satisfied` it. The
  // host may have run later ones, but a chip need not have.
  void acquire(auto satisfied);

  std::deque<Change> changes;
  const volatile std::uint32_t* word = nullptr;
  std::vector<ActorState*> waiters;
  std::vector<ActorState*> signallers;
};

struct LinkState : Link {
  struct Window {
    float bytes;
    std::uint32_t next_open;  // itself, until it is full
  };

  std::string label;
  double bytes_per_cycle = 0;
  std::uint64_t bytes = 0;
  std::vector<Window> windows;

  std::size_t first_open(std::size_t window);
};

struct BlockState : Block {
  BlockState(const char* name, std::size_t bytes);
  ~BlockState();
  BlockState(const BlockState&) = delete;

  // The offset from `data` of a changed byte within `reach` of the object.
  std::optional<std::ptrdiff_t> trespass(std::size_t reach) const;
  bool guards(const void* address) const;

  std::string label;
  std::byte* pages;
  std::size_t page_bytes;
};

struct FencedCopy {
  FencedCopy(const char* name, const void* original, std::size_t bytes);
  ~FencedCopy();
  FencedCopy(const FencedCopy&) = delete;

  // From the handler of a bad access: if that was the first to meet the fence, warns and takes it down.
  bool gives_way(const void* address, const void* instruction);

  std::string label;
  std::byte *pages, *data, *fence;
  bool is_fenced = true;
};

struct Wait {
  enum Kind { nothing, filled, room, equal, at_least, polling, suspended };

  Kind kind = nothing;
  std::uint32_t wanted = 0;
  ChannelState* channel = nullptr;
  SemaphoreState* semaphore = nullptr;
  const Obstacle* obstacle = nullptr;
};

struct Stall {
  Cycles start, end;
  const char* why;
};

// A zone, or with no `end` an event. A zone that is still open ends at `open`.
struct Mark {
  static constexpr Cycles open = ~Cycles{0};

  Cycles start;
  std::optional<Cycles> end;
  const char* name;
};

struct ActorState : Actor, Named {
  ActorState(Named named, void (*body)(void*), void* context);

  void (*body)(void*);
  Fiber fiber;
  bool daemon = false;
  bool done = false;
  int group = 0;
  std::size_t number = 0;  // its position among the actors
  Wait wait;
  std::vector<StaticsCopy> statics;

  Cycles stalled = 0;
  std::vector<Stall> stalls;                          // when timed, up to a limit
  std::optional<Cycles> traced_until;                 // set once the limit is met
  std::vector<std::pair<const char*, Cycles>> waits;  // when timed: the total for each reason
  std::vector<Mark> marks;
  std::vector<std::size_t> open_zones;  // positions in `marks`, or past its end for one that was not kept
};

struct Region {
  const std::byte* start;
  std::size_t bytes;
  std::string description;
};

struct Fault {
  const ActorState* actor;
  Site site;
  std::string message;
};

class EngineState : public Engine {
 public:
  EngineState(std::optional<std::uint64_t> schedule_seed, bool timed);
  EngineState(const EngineState&) = delete;
  ~EngineState();

  // Returns false on a fault or a deadlock.
  bool run();

  // For a session: what has been added so far stays for all its launches.
  void make_resident();
  // Drops what the last launch added, and starts the counts again. Clocks go on from `origin`.
  void begin_launch(bool timed);

  // Lets the process have another engine for a while, as a debugger's has one for each device.
  void set_aside();
  void take_up();
  // After a run that failed: stops a debugger on the actor's own stack, if there is one.
  void visit(ActorState* actor, const char* reason);

  Strand& new_strand(const Named& named);
  void make_ready(ActorState& actor);
  // These four are called by the running actor.
  void block(Wait wait);
  void await_turn();
  void shuffle() {
    if (random_) [[unlikely]]
      maybe_yield();
  }
  [[noreturn]] void leave();

  Cycles origin = 0;
  std::size_t traced_stalls = 0, traced_marks = 0;
  std::size_t unfinished = 0;  // daemons aside
  std::vector<ActorState*> arrivals, pollers;

  std::deque<ActorState> actors;
  std::deque<ChannelState> channels;
  std::deque<SemaphoreState> semaphores;
  std::deque<LinkState> links;
  std::deque<BlockState> blocks;
  std::deque<FencedCopy> copies;
  std::deque<ShadowState> shadows;
  Histories histories;
  std::vector<Region> regions;
  std::vector<std::string> warnings;
  std::optional<Fault> fault;

  void (*enter)(void*, int) = nullptr;
  void* enter_context = nullptr;

 private:
  struct Group {
    std::deque<ActorState*> ready;
    bool queued = false;
  };

  struct Turn {
    Cycles time;
    std::size_t rank;  // breaks a tie
    ActorState* actor;

    bool operator>(const Turn& other) const {
      return std::tie(time, rank) > std::tie(other.time, other.rank);
    }
  };

  void queue_turn(Turn turn);
  bool grant_turn();
  void hold_back_those_ahead();
  void forget(ActorState& actor);
  ActorState* next_ready();
  bool release_pollers();
  void dispatch(ActorState& actor);
  void maybe_yield();
  void pause();

  struct {
    std::size_t actors, channels, semaphores, links, blocks, copies, shadows, strands, regions;
  } resident_{};
  // A launch takes over the strands of the one before, so that stamps do not grow with each.
  std::deque<Strand> strands_;
  std::size_t strands_used_ = 0;
  Stamp earlier_launches_;
  std::optional<std::mt19937_64> random_;
  std::deque<Group> groups_;
  std::deque<int> queued_groups_;
  std::size_t ready_count_ = 0;
  std::vector<Turn> turns_;  // a heap, with the earliest on top
  std::uint64_t turns_since_poll_ = 0;
  int entered_group_ = -1;
  bool is_visiting_ = false;
  std::pair<bool, decltype(on_access)> set_aside_{};  // `tracks_order` and `on_access`
  std::uint64_t progress_at_last_poll_ = 0, idle_polls_ = 0;
};

extern EngineState* active;
extern volatile std::uint64_t* progress_counter;

// A copy that lasts as long as the process. Equal texts give the same one.
const char* interned(std::string_view text);
// As `spell`, for what the running actor is doing now: its callers are searched for the user's line too.
std::string spell_with_callers(Site site);

inline ActorState& running() { return *static_cast<ActorState*>(current); }
inline void tick() { *progress_counter = *progress_counter + 1; }

}  // namespace anytile::sim
#pragma GCC visibility pop
