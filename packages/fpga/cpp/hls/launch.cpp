// Plays the host: loads a design, puts its arguments on the card, runs it, and brings its results back.
#include <dlfcn.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "state.hpp"

namespace anytile::hls {
namespace {

void* private_library = nullptr;

void run_main() {
  state.is_loading = true;
  void* library = dlopen(state.launch.library.c_str(), RTLD_NOW | RTLD_LOCAL);
  state.is_loading = false;
  if (!library) sim::fault({}, "does not load: %s", dlerror());
  if (state.launch.is_private) private_library = library;
  const auto main = reinterpret_cast<int (*)(int, const Array*)>(dlsym(library, "anytile_main"));
  finish(main(static_cast<int>(state.arguments.size()), state.arguments.data()));
}

Array put_on_card(const Argument& argument) {
  const bool is_result = argument.kind == Argument::output || argument.kind == Argument::update;
  Array array{argument.name.c_str(), argument.data, argument.bytes, is_result};
  const std::size_t whole_words =
      (array.bytes + argument.word_bytes - 1) / argument.word_bytes * argument.word_bytes;
  if (is_result) {
    // A block of its own is guarded, and cannot overwrite an input that is still needed.
    array.data = sim::engine().add_block(array.name, Memory::padded(array.bytes)).data;
    if (argument.kind == Argument::update) std::memcpy(array.data, argument.data, array.bytes);
  } else if (argument.kind == Argument::input) {
    if (!state.launch.is_generated)
      array.data = sim::engine().add_fenced_copy(array.name, array.data, whole_words);
    sim::engine().describe_memory(array.data, array.bytes, "an input buffer, which is read-only");
  }
  if (is_watched() && argument.kind != Argument::value) {
    state.variables.add(Variables::argument, array.name, array.data, whole_words);
  }
  if (state.launch.is_generated && argument.kind != Argument::value) state.memory.add_port(array);
  return array;
}

void watch(const void* address, std::size_t bytes, bool is_store, const void* return_address) {
  if (running().design_depth == 0 || bytes == 0) return;
  state.variables.access(address, bytes, is_store, sim::code_site(return_address));
}

}  // namespace

unsigned long worked = 0;

void prepare(Launch launch) {
  ++launch_number;
  // Not when its run ends, as the engine still has the names of its files then.
  if (private_library) dlclose(std::exchange(private_library, nullptr));
  state = {};
  state.launch = std::move(launch);
  worked = 0;
  std::srand(1);  // as in a new process
  for (const Argument& argument : state.launch.arguments) state.arguments.push_back(put_on_card(argument));
  if (is_watched()) sim::on_access = watch;
  add_process(state.launch.name, run_main);
}

Results results() {
  Results results = state.results;
  for (std::size_t actor = 0; const Process& process : state.processes) {
    if (process.polled) results.polls.push_back({actor, process.polled->number, process.wants_room});
    ++actor;
  }
  return results;
}

void Results::add_to_digest(const void* data, std::size_t bytes) {
  digest = digest * 31 + std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
}

void* guarded(const char* name, std::size_t bytes) {
  std::byte* data = sim::engine().add_block(name, bytes).data;
  if (is_watched()) state.variables.add(Variables::argument, name, data, bytes);
  return data;
}

void finish(int status) {
  self();
  state.results.status = status;
  state.memory.report_traffic();
  for (std::size_t n = 0; n < state.arguments.size(); ++n) {
    const Array& array = state.arguments[n];
    if (!array.is_result) continue;
    std::memcpy(state.launch.arguments[n].data, array.data, array.bytes);
    if (is_watched()) state.results.add_to_digest(array.data, array.bytes);
  }
  std::fflush(nullptr);
  // Every other actor is a daemon already, so this ends the run, whichever of them called exit().
  state.processes.front().actor->set_daemon();
  for (;;) sim::poll({});
}

void fault(Site site, const char* format, ...) {
  char message[512];
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  sim::fault(engine_site(site), "%s", message);
}

void refuse_pragma(const char* message, Site site) {
  if (self().design_depth > 0) fault(site, "%s", message);
}

void warn(Site site, const char* message) { sim::warn("%s:%d: %s", site.file, site.line, message); }

}  // namespace anytile::hls
