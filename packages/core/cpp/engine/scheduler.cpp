// Actors, and the order in which they run.
#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <functional>
#include <stdexcept>
#include <utility>

#include "state.hpp"

namespace anytile::sim {
namespace {

// So many polls with no progress anywhere are taken for a deadlock.
constexpr std::uint64_t max_idle_polls = 100'000;
// Actors that keep each other busy for this many dispatches, or turns, must let the others run.
constexpr std::uint64_t patience = 4096;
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
bool is_timed = false;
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

EngineState::EngineState(std::optional<std::uint64_t> schedule_seed, bool timed) {
  if (active) throw std::logic_error("a process runs one engine at a time");
  if (schedule_seed) random_.emplace(*schedule_seed);
  active = this;
  is_timed = timed;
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
  for (std::uint64_t busy_for = 0; unfinished > 0 && !fault;) {
    // New actors are queued here, so that their groups can be set after they are added.
    for (ActorState* actor : arrivals) make_ready(*actor);
    arrivals.clear();
    if (++busy_for % patience == 0) turns_.empty() ? void(release_pollers()) : hold_back_those_ahead();
    if (ActorState* actor = next_ready()) {
      dispatch(*actor);
      continue;
    }
    busy_for = 0;
    if (turns_since_poll_ >= patience && release_pollers()) continue;
    if (!grant_turn() && !release_pollers()) return false;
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
  ++ready_count_;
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
    --ready_count_;
    return actor;
  }
  return nullptr;
}

// When no actor can run, how far each has got is the same under every schedule. So is the earliest of the
// turns that they then wait for, and so in the end are all the cycles.
void EngineState::await_turn() {
  const Turn turn{current->now, running().number, &running()};
  const bool others_wait = ++turns_since_poll_ < patience && ready_count_ == 0 && arrivals.empty();
  if (others_wait && (turns_.empty() || turns_.front() > turn)) return;
  queue_turn(turn);
  block({});
}

void EngineState::queue_turn(Turn turn) {
  turns_.push_back(turn);
  std::ranges::push_heap(turns_, std::greater{});
}

bool EngineState::grant_turn() {
  if (turns_.empty()) return false;
  std::ranges::pop_heap(turns_, std::greater{});
  make_ready(*turns_.back().actor);
  turns_.pop_back();
  return true;
}

// Actors that run freely may never all block. Those that are past the earliest turn cannot affect it.
void EngineState::hold_back_those_ahead() {
  const Cycles earliest = turns_.front().time;
  for (Group& group : groups_) {
    ready_count_ -= std::erase_if(group.ready, [&](ActorState* actor) {
      if (actor->now >= earliest) queue_turn({actor->now, actors.size() + actor->number, actor});
      return actor->now >= earliest;
    });
  }
}

bool EngineState::release_pollers() {
  turns_since_poll_ = 0;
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
  actor.number = active->actors.size() - 1;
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

void take_turn() {
  if (is_timed && current) active->await_turn();
}

void poll(Site site) {
  current->site = site;
  active->pollers.push_back(&running());
  active->block({.kind = Wait::polling});
  take_turn();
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
