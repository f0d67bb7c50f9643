// What gdb stops at and calls, under `anytile debug`. See anytile/_debug/in_gdb.py.
#include "state.hpp"

#pragma GCC visibility push(default)
extern "C" {
const char* anytile_stop_reason = "";
[[gnu::noinline]] void anytile_stop() { asm volatile("" ::: "memory"); }
const char* anytile_actors();
}
#pragma GCC visibility pop

namespace anytile::sim {
namespace {

struct Wish final : Obstacle::Report {
  void wish(const char* words) override { text = words; }
  void peer(Actor&) override {}
  void channel(Channel&) override {}

  std::string text;
};

std::string activity(const ActorState& actor) {
  using std::to_string;
  const Wait& wait = actor.wait;
  if (actor.done) return "has finished";
  if (wait.obstacle) {
    Wish said;
    wait.obstacle->explain(said);
    return said.text;
  }
  if (const ChannelState* channel = wait.channel) {
    return std::string(wait.kind == Wait::room ? "waits for room for " : "waits for ") +
           to_string(wait.wanted) + ' ' + channel->unit + (wait.wanted == 1 ? " in " : "s in ") +
           channel->label + ", which holds " + to_string(channel->filled()) + " of " +
           to_string(channel->depth());
  }
  if (const SemaphoreState* semaphore = wait.semaphore) {
    return "waits for " + semaphore->label + (wait.kind == Wait::equal ? " to equal " : " to reach ") +
           to_string(wait.wanted) + ", and it is " + to_string(*semaphore->word);
  }
  return wait.kind == Wait::polling ? "polls" : &actor == current ? "is running" : "is ready to run";
}

}  // namespace

void EngineState::visit(ActorState* actor, const char* reason) {
  anytile_stop_reason = reason;
  if (!actor || actor->done) return anytile_stop();
  is_visiting_ = true;
  dispatch(*actor);
  is_visiting_ = false;
}

void EngineState::pause() {
  for (running().fiber.suspend(); is_visiting_; running().fiber.suspend()) anytile_stop();
}

}  // namespace anytile::sim

const char* anytile_actors() {
  using namespace anytile::sim;
  static std::string text;
  text.clear();
  if (!active) return "";
  for (const ActorState& actor : active->actors) {
    text += (&actor == current ? "* " : "  ") + actor.with_place() + ' ' + activity(actor);
    if (actor.site.file && actor.wait.kind != Wait::nothing) text += std::string(", at ") + spell(actor.site);
    text += '\n';
  }
  return text.c_str();
}
