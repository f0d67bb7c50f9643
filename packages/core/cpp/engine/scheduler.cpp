// Actors, and the order in which they run.
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "state.hpp"

namespace anytile::sim {
namespace {

// So many polls with no progress anywhere are taken for a deadlock.
constexpr std::uint64_t max_idle_polls = 100'000;
// Pollers get a turn this often even while other actors keep each other busy.
constexpr std::uint64_t dispatches_per_poll = 4096;
constexpr std::size_t max_warnings = 32;

std::uint64_t unwatched_progress = 0;

void actor_main() noexcept {
  ActorState& actor = running();
  actor.fiber.entered();
  actor.body(actor.context);
  actor.done = true;
  if (!actor.daemon) --active->unfinished;
  tick();
  active->leave();
}

std::string vformat(const char* format, std::va_list arguments) {
  char text[4096];
  std::vsnprintf(text, sizeof text, format, arguments);
  return text;
}

}  // namespace

Actor* current = nullptr;
EngineState* active = nullptr;
volatile std::uint64_t* progress_counter = &unwatched_progress;

ActorState::ActorState(Named named, void (*body)(void*), void* context)
    : Named(std::move(named)), body(body), fiber(actor_main) {
  this->context = context;
}

std::string Named::with_place() const {
  const std::string place = "(" + std::to_string(where.col) + ", " + std::to_string(where.row) + ")";
  return where.col < 0 || label.find(place) != label.npos ? label : label + " at " + place;
}

const char* Actor::name() const { return static_cast<const ActorState*>(this)->label.c_str(); }

Place Actor::place() const { return static_cast<const ActorState*>(this)->where; }

void Actor::set_daemon() {
  if (!std::exchange(static_cast<ActorState*>(this)->daemon, true)) --active->unfinished;
}

void Actor::set_group(int group) {
  if (group < 0) throw std::invalid_argument("an actor's group cannot be negative");
  static_cast<ActorState*>(this)->group = group;
}

EngineState::EngineState(std::optional<std::uint64_t> schedule_seed, bool tracing) : tracing(tracing) {
  if (active) throw std::logic_error("a process runs one engine at a time");
  if (schedule_seed) random_.emplace(*schedule_seed);
  active = this;
  tracks_order = false;
  on_access = nullptr;
}

EngineState::~EngineState() {
  for (ActorState& actor : actors) {
    for (StaticsCopy& copy : actor.statics) copy.drop();
  }
  active = nullptr;
}

bool EngineState::run() {
  for (std::uint64_t dispatches = 1; unfinished > 0 && !fault; ++dispatches) {
    // New actors are queued here, so that their groups can be set after they are added.
    for (ActorState* actor : arrivals) make_ready(*actor);
    arrivals.clear();
    if (dispatches % dispatches_per_poll == 0) release_pollers();
    if (ActorState* actor = next_ready()) {
      dispatch(*actor);
    } else if (!release_pollers()) {
      return false;
    }
  }
  for (const BlockState& block : blocks) {
    if (fault) break;
    if (auto offset = block.trespass(block.page_bytes)) {
      fault = {nullptr,
               {},
               "wrote outside " + block.label + ": at byte " + std::to_string(*offset) + " of its " +
                   std::to_string(block.size)};
    }
  }
  return !fault;
}

void EngineState::make_ready(ActorState& actor) {
  actor.wait = {};
  if (groups_.size() <= static_cast<std::size_t>(actor.group)) groups_.resize(actor.group + 1);
  Group& group = groups_[actor.group];
  group.ready.push_back(&actor);
  if (!std::exchange(group.queued, true)) queued_groups_.push_back(actor.group);
}

ActorState* EngineState::next_ready() {
  while (!queued_groups_.empty()) {
    if (random_ && (*random_)() % 4 == 0) {
      std::swap(queued_groups_.front(), queued_groups_[(*random_)() % queued_groups_.size()]);
    }
    Group& group = groups_[queued_groups_.front()];
    if (group.ready.empty()) {
      group.queued = false;
      queued_groups_.pop_front();
      continue;
    }
    if (random_) std::swap(group.ready.front(), group.ready[(*random_)() % group.ready.size()]);
    ActorState* actor = group.ready.front();
    group.ready.pop_front();
    return actor;
  }
  return nullptr;
}

bool EngineState::release_pollers() {
  const std::uint64_t progress = *progress_counter;
  if (std::exchange(progress_at_last_poll_, progress) != progress) idle_polls_ = 0;
  if (pollers.empty() || idle_polls_ > max_idle_polls) return false;
  idle_polls_ += pollers.size();
  for (ActorState* actor : pollers) make_ready(*actor);
  pollers.clear();
  return true;
}

void EngineState::dispatch(ActorState& actor) {
  if (std::exchange(entered_group_, actor.group) != actor.group && enter) enter(enter_context, actor.group);
  for (StaticsCopy& copy : actor.statics) copy.swap_in();
  current = &actor;
  actor.fiber.resume();
  current = nullptr;
}

void EngineState::block(Wait wait) {
  running().wait = wait;
  pause();
}

void EngineState::maybe_yield() {
  if (!current || (*random_)() % 2 == 0) return;
  make_ready(running());
  running().fiber.suspend();
}

void EngineState::leave() {
  pause();
  __builtin_unreachable();
}

Actor& Engine::add_actor(const char* name, Place place, void (*body)(void*), void* context) {
  ActorState& actor = active->actors.emplace_back(Named{name, place}, body, context);
  actor.now = current ? current->now : active->origin;
  actor.strand = &active->new_strand(actor);
  active->arrivals.push_back(&actor);
  ++active->unfinished;
  return actor;
}

void Engine::on_enter(void (*enter)(void*, int), void* context) {
  active->enter = enter;
  active->enter_context = context;
}

Engine& engine() {
  if (!active) throw std::logic_error("no launch is being simulated in this process");
  return *active;
}

void suspend(const Obstacle& obstacle, Site site) {
  current->site = site;
  active->block({.kind = Wait::suspended, .obstacle = &obstacle});
}

void Actor::wake() {
  auto& self = *static_cast<ActorState*>(this);
  if (self.wait.kind == Wait::suspended) active->make_ready(self);
}

void shuffle() { active->shuffle(); }

void poll(Site site) {
  current->site = site;
  active->pollers.push_back(&running());
  active->block({.kind = Wait::polling});
  current->stall_until(active->last_signal, "polling");
}

void fault(Site site, const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  Fault found{static_cast<ActorState*>(current), site, vformat(format, arguments)};
  va_end(arguments);
  if (!current) throw std::runtime_error(found.message);
  if (!site.file) found.site = current->site;
  if (site.line == Site::in_code) found.site = {interned(spell_with_callers(site)), 0};
  active->fault = std::move(found);
  active->leave();
}

void warn(const char* format, ...) {
  std::va_list arguments;
  va_start(arguments, format);
  std::string line = vformat(format, arguments);
  va_end(arguments);
  auto& lines = active->warnings;
  if (lines.size() < max_warnings && std::ranges::find(lines, line) == lines.end()) {
    lines.push_back(std::move(line));
  }
}

void progress() { tick(); }

}  // namespace anytile::sim
