// What a worker process tells its parent through a page of shared memory: that it is getting on, and,
// when it dies, why.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace anytile::sim {

// `page` starts with a 64-bit progress counter. A crash, or the SIGALRM that the parent sends at a
// time-out, writes NUL-terminated fields after it and exits: the cause, the actor, its column and row,
// the file and line where it last was, and then a library and an offset for each frame of its stack.
void report_to(std::byte* page, std::size_t bytes);

// Catches crashes. The process and its group are killed if `parent` dies.
void supervise(int parent);
// Catches crashes, after which the process becomes `command` instead of exiting, and so keeps its debugger.
void supervise_and_restart(const std::vector<std::string>& command);

// Ends the process as a crash does, for what goes wrong where no actor is running.
[[noreturn]] void die(const char* cause);

// While one lives, the progress counter has its top bit set, and the parent allows more time: loading
// kernels and laying out a chip is slow on a busy machine, and no sign of a kernel that hangs.
struct SettingUp {
  SettingUp();
  ~SettingUp();
};

}  // namespace anytile::sim
#pragma GCC visibility pop
