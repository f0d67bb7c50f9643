// Dataflow regions and tasks, whose processes are actors of the engine.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>

#include "state.hpp"

namespace anytile::hls {
namespace {

// A design's RAMs and a testbench's data are local arrays, far larger than a fiber's stack.
constexpr std::size_t testbench_stack_bytes = std::size_t{512} << 20;
constexpr std::size_t process_stack_bytes = std::size_t{64} << 20;
constexpr std::size_t stack_guard_bytes = std::size_t{1} << 20;
constexpr std::size_t max_processes = 8192;
// A task that never waits, as one that only writes to the testbench, lets others run this often.
constexpr int task_calls_a_turn = 256;

std::vector<std::byte*> stacks;  // kept from launch to launch

void run_on_large_stack(void (*body)()) {
  const std::size_t number = state.stacks_taken++;
  const std::size_t bytes = number == 0 ? testbench_stack_bytes : process_stack_bytes;
  if (number == stacks.size()) {
    // Far from the fibers' stacks, or the engine would take any crash for an overflow of those.
    void* hint = reinterpret_cast<void*>((std::uintptr_t{1} << 38) + number * 2 * testbench_stack_bytes);
    void* mapped = mmap(hint, stack_guard_bytes + bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapped == MAP_FAILED || mprotect(mapped, stack_guard_bytes, PROT_NONE) != 0) {
      sim::fault({}, "cannot map a stack of %zu MiB; raise the limit on address space", bytes >> 20);
    }
    stacks.push_back(static_cast<std::byte*>(mapped));
  }
  const std::string beyond = "the page beyond its stack of " + std::to_string(bytes >> 20) +
                             " MiB; make its largest local arrays static";
  sim::engine().describe_memory(stacks[number], stack_guard_bytes, beyond.c_str());
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks[number] + stack_guard_bytes, .ss_flags = 0, .ss_size = bytes};
  context.uc_link = nullptr;
  makecontext(&context, body, 0);
  setcontext(&context);
}

void await_end(Process& process, Site site) {
  self();
  process.ended->wait(sim::Semaphore::Until::at_least, process.starts, engine_site(site));
}

void serve_region() {
  for (Process& process = self();;) {
    // anytile/fpga/_simulator/hls/launch.py knows an idle process by this semaphore's name.
    process.started->wait(sim::Semaphore::Until::at_least, process.ends + 1, {});
    for (Process* earlier : process.after) await_end(*earlier, process.site);
    process.run(process.body);
    ++process.ends;
    process.ended->changed(self().actor->now);
  }
}

void serve_task() {
  for (Process& process = self();; sim::poll(process.actor->site)) {
    for (int call = 0; call < task_calls_a_turn; ++call) process.run(process.body);
    self();
  }
}

Process& add_child(const std::string& name, void (*serve)()) {
  if (state.processes.size() > max_processes) {
    sim::fault({}, "starts %s, but a design may have %zu processes", name.c_str(), max_processes);
  }
  Process& parent = self();
  const int namesakes = ++state.namesakes[name];
  Process& child = add_process(namesakes > 1 ? name + " #" + std::to_string(namesakes) : name, serve);
  child.actor->set_daemon();
  child.parent = &parent;
  child.design_depth = 1;
  return child;
}

bool overlap(const Use& a, const Use& b) {
  const auto *first = static_cast<const char*>(a.object), *second = static_cast<const char*>(b.object);
  return a.bytes && b.bytes && first < second + b.bytes && second < first + a.bytes;
}

bool feeds(const Use& writer, const Use& reader) {
  return writer.how & Use::writes && reader.how & Use::reads;
}

// Only arrays on the testbench's stack are watched: elsewhere, the design's own data may lie right after one.
void watch_testbenchs_arrays(std::initializer_list<Use> parameters) {
  const std::byte* stack = stacks[0] + stack_guard_bytes;
  std::map<const std::byte*, const char*> starts{{stack + testbench_stack_bytes, ""}};
  for (const Use& parameter : parameters) {
    const auto* start = static_cast<const std::byte*>(parameter.pointee);
    if (start >= stack && start < stack + testbench_stack_bytes) starts.emplace(start, parameter.name);
  }
  for (auto each = starts.begin(), next = std::next(each); next != starts.end(); each = next++) {
    state.variables.add(Variables::testbenchs, each->second, each->first, next->first - each->first);
  }
}

}  // namespace

// `body` never returns.
Process& add_process(const std::string& name, void (*body)()) {
  Process& process = state.processes.emplace_back();
  process.serve = body;
  const auto enter = [](void* context) {
    void (*serve)() = static_cast<Process*>(context)->serve;
    state.launch.is_generated ? serve() : run_on_large_stack(serve);
  };
  process.actor = &sim::engine().add_actor(name.c_str(), {}, enter, &process);
  return process;
}

struct Region::State {
  bool is_concurrent;
  std::uint64_t number;
  std::vector<Process*> processes;
  std::vector<std::pair<Process*, Use>> variables;
  std::vector<std::pair<Process*, void*>> streams;

  // The processes that must end before one with these uses can start.
  std::vector<Process*> before(std::initializer_list<Use> uses, Site site) const {
    std::vector<Process*> found;
    std::vector<std::pair<Process*, const char*>> rivals;
    const bool has_streams = std::ranges::any_of(uses, &Use::holds_streams);
    for (const auto& [process, earlier] : variables) {
      for (const Use& use : uses) {
        if (!overlap(earlier, use)) continue;
        const bool is_shared = use.how & Use::is_parameter;
        const bool overwrites = earlier.how & use.how & Use::writes;
        if (!is_shared && (feeds(earlier, use) || feeds(use, earlier))) {
          found.push_back(process);
        } else if (overwrites && (!is_shared || use.how & Use::is_one_value)) {
          // To put two processes with streams in order could make them wait for each other.
          if (has_streams && uses_streams(process)) {
            rivals.emplace_back(process, use.name);
          } else {
            found.push_back(process);
          }
        } else if (is_shared && (overwrites || feeds(earlier, use)) && !shares_stream(process, uses)) {
          sim::warn(
              "%s:%d: this %s %s while %s may still write it; only a stream orders the uses of a parameter",
              site.file, site.line, overwrites ? "writes" : "reads", use.name, process->actor->name());
        }
      }
    }
    for (const auto& [rival, variable] : rivals) {
      if (std::ranges::count(found, rival)) continue;
      fault(
          site,
          "starts a second process that writes %s, after %s at line %d. They run at once, so either could be "
          "the last to write; give each a variable of its own, or pass each its own element or row",
          variable, rival->actor->name(), rival->site.line);
    }
    return found;
  }

  bool uses_streams(Process* process) const {
    return std::ranges::count(streams, process, &std::pair<Process*, void*>::first) > 0;
  }

  bool shares_stream(Process* process, std::initializer_list<Use> uses) const {
    return std::ranges::any_of(uses, [&](const Use& use) {
      return std::ranges::count(streams, std::pair(process, use.object)) > 0;
    });
  }
};

Region::Region(bool is_concurrent) : state_(new State{is_concurrent, ++state.region_runs, {}, {}, {}}) {}

Region::~Region() { delete state_; }

void Region::start(const char* name, std::initializer_list<Use> uses, Site site, void (*run)(void*),
                   void* body) {
  if (!state_->is_concurrent) return run(body);
  const auto repeats = static_cast<int>(std::ranges::count(state_->processes, run, &Process::run));
  Process*& known = self().children[{run, repeats}];
  if (!known) {
    known = &add_child(name, serve_region);
    const std::string runs = std::string("the finished runs of ") + known->actor->name();
    known->started = &sim::engine().add_semaphore("its next start", {}, &known->starts);
    known->ended = &sim::engine().add_semaphore(runs.c_str(), {}, &known->ends);
    known->ended->expect(*known->actor);
  }
  Process& process = *known;
  process.region_run = state_->number;
  process.run = run;
  process.body = body;
  process.site = site;
  process.after = state_->before(uses, site);
  state_->processes.push_back(&process);
  for (const Use& use : uses) {
    use.hand_to(use.object, &process);
    if (use.bytes) state_->variables.emplace_back(&process, use);
    if (use.holds_streams) state_->streams.emplace_back(&process, use.object);
  }
  ++process.starts;
  process.started->changed(sim::current->now);
}

void Region::await(std::initializer_list<Use> uses, Site site) {
  for (Process* process : state_->before(uses, site)) await_end(*process, site);
}

void Region::join(Site site) {
  for (Process* process : state_->processes) await_end(*process, site);
}

Top::Top(std::initializer_list<Use> parameters) {
  for (const Use& parameter : parameters) parameter.hand_to(parameter.object, nullptr);
  if (++self().design_depth == 1 && is_watched()) watch_testbenchs_arrays(parameters);
  ++state.results.calls;
  sim::progress();
}

Top::~Top() {
  if (--self().design_depth == 0 && is_watched()) state.variables.end_call();
}

void name_task(const char* name) { state.next_task = name; }

void start_task(std::initializer_list<Use> uses, void (*run)(void*), void* body) {
  const std::string name = std::exchange(state.next_task, "");
  Process& task = add_child(name.empty() ? "a task" : name, serve_task);
  task.run = run;
  task.body = body;
  for (const Use& use : uses) use.hand_to(use.object, &task);
}

void*& own_pointer(const void* key) { return self().own[key]; }

}  // namespace anytile::hls
