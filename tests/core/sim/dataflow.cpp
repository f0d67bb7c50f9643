// A toy vendor for the engine's tests: actors that follow scripts of three-word instructions.
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "anytile/checks.hpp"

namespace sim = anytile::sim;

namespace {

enum Code {
  END,
  RESERVE,
  PUSH,
  WAIT,
  POP,
  WORK,
  REPEAT,
  SIGNAL,
  AWAIT,
  POLL,
  TRANSFER,
  MISBEHAVE,
  PRINT,
  STORE,
  READ,
  WRITE,
  COPY,
  ZONE,
  EVENT
};

// In a block of the engine's rather than static, because `attach` gives each actor its own statics.
struct World {
  sim::Channel* channels[256];
  int channel_count;
  std::uint32_t word;
  sim::Semaphore* semaphore;
  sim::Link* link;
  sim::Block* block;
  std::uint32_t* memory;
  sim::Shadow* shadow;
};

World* world;
int calls = 0;

int recurse(volatile int depth) {
  volatile char frame[512] = {};
  return depth < 0 ? 0 : recurse(depth + 1) + frame[0];
}

void misbehave(int kind, int operand) {
  volatile int* volatile null = nullptr;
  volatile int value = operand;
  switch (kind) {
    case 0:
      *null = 1;  // segfault line
      break;
    case 1:
      std::abort();  // abort line
    case 2:
      value = recurse(0);
      break;
    case 3:
      while (value == 0) continue;  // spin line
      break;
    case 4:
      world->block->data[operand] = std::byte{1};
      world->block->check();
      break;
    case 5:
      std::exit(0);
    case 6:
      sim::fault(sim::Site::here(), "broke rule %d", operand);
  }
}

void follow(void* script) {
  const int* start = static_cast<const int*>(script);
  sim::Strand& strand = *sim::current->strand;
  int rounds = 0;
  for (const int* step = start;; step += 3) {
    const int a = step[1], b = step[2];
    switch (step[0]) {
      case END:
        return;
      case RESERVE:
        world->channels[a]->reserve(b);
        break;
      case PUSH:
        world->channels[a]->push(b);
        break;
      case WAIT:
        world->channels[a]->wait(b);
        break;
      case POP:
        world->channels[a]->pop(b);
        break;
      case WORK:
        sim::current->now += a;
        break;
      case REPEAT:
        if (++rounds != a) step = start - 3;
        break;
      case SIGNAL:
        sim::take_turn();
        ++world->word;
        world->semaphore->changed(sim::current->now + a);
        break;
      case AWAIT:
        world->semaphore->wait(sim::Semaphore::Until::at_least, a);
        break;
      case POLL:
        while (world->word == 0) sim::poll();
        world->semaphore->observe();
        break;
      case TRANSFER:
        sim::current->stall_until(world->link->transfer(sim::current->now, a, b), "DRAM");
        break;
      case MISBEHAVE:
        misbehave(a, b);
        break;
      case PRINT:
        std::printf("%s %d %02x\n", sim::current->name(), ++calls, static_cast<int>(world->block->data[0]));
        break;
      case STORE:
        world->memory[a] += b;
        break;
      case READ:
        if (const sim::Taint taint = world->shadow->read(strand, a, b, sim::Site::here())) {
          std::printf("%zu good, then %s\n", world->shadow->good_bytes(a, b), sim::explain(taint));
        }
        break;
      case WRITE:
        world->shadow->write(strand, a, b, sim::Site::here());
        break;
      case COPY:
        world->shadow->copy(strand, b, *world->shadow, strand, a, 100, sim::Site::here());
        break;
      case ZONE:
        a ? sim::begin_zone(a == 1 ? "outer" : "inner") : sim::end_zone();
        break;
      case EVENT:
        sim::event("tick");
        break;
    }
  }
}

}  // namespace

extern "C" void begin(std::uintptr_t memory) {
  sim::Engine& engine = sim::engine();
  world = reinterpret_cast<World*>(engine.add_block("world", sizeof(World)).data);
  std::memset(world, 0, sizeof(World));
  world->semaphore = &engine.add_semaphore("flag", {}, &world->word);
  world->link = &engine.add_link("DRAM", 8);
  world->block = &engine.add_block("object x", 100);
  world->memory = reinterpret_cast<std::uint32_t*>(memory);
  if (sim::checks_all) world->shadow = &engine.add_shadow("memory", {}, 1 << 20);
}

extern "C" void add_channel(const char* name, int depth) {
  world->channels[world->channel_count++] = &sim::engine().add_channel(name, {}, depth, 16, "item");
}

// Statics start as they were when the library was loaded, so an actor is handed the world anew.
extern "C" void add_actor(const char* library, const char* name, int col, const int* script, int words) {
  struct Launch {
    World* world;
    int script[1];
  };
  auto* launch =
      reinterpret_cast<Launch*>(sim::engine().add_block("script", sizeof(Launch) + 4 * words).data);
  launch->world = world;
  std::memcpy(reinterpret_cast<char*>(launch) + offsetof(Launch, script), script, 4 * words);
  const auto body = [](void* context) {
    world = static_cast<Launch*>(context)->world;
    follow(static_cast<char*>(context) + offsetof(Launch, script));
  };
  sim::Actor& actor = sim::engine().add_actor(name, {col, 0}, body, launch);
  for (const int* step = script; step < script + words; step += 3) {
    if (step[0] == PUSH) world->channels[step[1]]->connect(&actor, nullptr);
    if (step[0] == POP) world->channels[step[1]]->connect(nullptr, &actor);
  }
  actor.set_group(col % 3);
  actor.attach(sim::Library::open(library));
}

// The one core of a session, which counts the items that it passes on.
extern "C" std::uintptr_t configure_relay() {
  begin(0);
  add_channel("in", 2);
  add_channel("out", 2);
  const auto relay = [](void* context) {
    World& kept = *static_cast<World*>(context);
    for (int seen = 1;; ++seen) {
      kept.channels[0]->wait(1);
      kept.channels[1]->reserve(1);
      std::printf("item %d\n", seen);
      sim::current->stall_until(kept.link->transfer(sim::current->now, 80, 8), "DRAM");
      kept.channels[0]->pop(1);
      kept.channels[1]->push(1);
    }
  };
  sim::engine().add_actor("relay", {9, 0}, relay, world).set_daemon();
  return reinterpret_cast<std::uintptr_t>(world);
}

extern "C" void enter(std::uintptr_t kept) { world = reinterpret_cast<World*>(kept); }

extern "C" void open_library(const char* library) { sim::Library::open(library); }
