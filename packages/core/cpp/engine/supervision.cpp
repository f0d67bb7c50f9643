#include "supervision.hpp"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "state.hpp"

namespace anytile::sim {
namespace {

constexpr int max_frames = 24;
constexpr std::uint64_t setting_up_bit = std::uint64_t{1} << 63;

char* last_words;
char* last_words_end;
auto& restart_command = *new std::vector<char*>;  // an exit() must not destroy it

__attribute__((format(printf, 1, 2))) void say(const char* format, ...) {
  if (last_words >= last_words_end) return;
  std::va_list arguments;
  va_start(arguments, format);
  last_words += std::vsnprintf(last_words, last_words_end - last_words, format, arguments) + 1;
  va_end(arguments);
}

const void* stack_pointer(const ucontext_t& context) {
#if defined(__x86_64__)
  return reinterpret_cast<const void*>(context.uc_mcontext.gregs[REG_RSP]);
#else
  return reinterpret_cast<const void*>(context.uc_mcontext.sp);
#endif
}

const void* instruction_pointer(const ucontext_t& context) {
#if defined(__x86_64__)
  return reinterpret_cast<const void*>(context.uc_mcontext.gregs[REG_RIP]);
#else
  return reinterpret_cast<const void*>(context.uc_mcontext.pc);
#endif
}

void say_bad_access(const void* address, const ucontext_t& context) {
  const auto* byte = static_cast<const std::byte*>(address);
  if (current && running().fiber.overflowed(stack_pointer(context), address)) {
    return say("overflowed its stack of %zu KiB; look for deep recursion or a large local array",
               Fiber::stack_bytes / 1024);
  }
  if (active) {
    for (const BlockState& block : active->blocks) {
      if (!block.guards(address)) continue;
      return say("wrote outside %s: at byte %td of its %zu", block.label.c_str(), byte - block.data,
                 block.size);
    }
    for (const Region& region : active->regions) {
      if (byte < region.start || byte >= region.start + region.bytes) continue;
      return say("crashed with a segmentation fault in %s", region.description.c_str());
    }
  }
  // Other addresses differ from run to run, and a report does not.
  const bool null = reinterpret_cast<std::uintptr_t>(address) < 4096;
  say("crashed with a segmentation fault, through %s pointer", null ? "a null or invalid" : "a wild");
}

[[noreturn]] void say_where_and_exit(const void* interrupted) {
  const Place place = current ? current->place() : Place{};
  const Site site = current ? current->site : Site{};
  say("%s", current ? current->name() : "");
  say("%d", place.col);
  say("%d", place.row);
  say("%s", site.file ? site.file : "");
  say("%d", site.line);
  std::fflush(stdout);

  // Last, since a smashed stack can crash the unwinder.
  void* frames[max_frames];
  const int depth = backtrace(frames, max_frames);
  for (int index = 0; index < depth; ++index) {
    Dl_info object;
    if (!dladdr(frames[index], &object)) continue;
    say("%s", object.dli_fname);
    // Every other frame holds a return address, which may be on the line after the call.
    const char* inside = static_cast<char*>(frames[index]) - (frames[index] != interrupted);
    say("%td", inside - static_cast<char*>(object.dli_fbase));
  }
  if (!restart_command.empty()) execv(restart_command[0], restart_command.data());
  _exit(1);
}

void on_signal(int signal, siginfo_t* information, void* context) {
  const void* instruction = instruction_pointer(*static_cast<ucontext_t*>(context));
  if (signal == SIGSEGV && current) {
    for (FencedCopy& copy : active->copies) {
      if (copy.gives_way(information->si_addr, instruction)) return;
    }
  }
  switch (signal) {
    case SIGALRM:
      say("timeout");
      break;
    case SIGABRT:
      say("aborted: an assertion failed, or it called abort()");
      break;
    case SIGFPE:
      say("divided an integer by zero");
      break;
    case SIGILL:
    case SIGTRAP:
      say("hit a trap or an illegal instruction");
      break;
    default:
      say_bad_access(information->si_addr, *static_cast<ucontext_t*>(context));
  }
  say_where_and_exit(instruction);
}

void catch_crashes() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);

  // The first backtrace loads the unwinder, which a signal handler must not do.
  void* frame;
  backtrace(&frame, 1);

  static std::byte handler_stack[1 << 17];
  const stack_t stack{.ss_sp = handler_stack, .ss_flags = 0, .ss_size = sizeof handler_stack};
  sigaltstack(&stack, nullptr);
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigfillset(&action.sa_mask);
  for (int signal : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGTRAP, SIGALRM}) {
    sigaction(signal, &action, nullptr);
  }
  std::atexit([] { die("called exit()"); });
}

// PR_SET_PDEATHSIG would fire when the thread that started us ends, not the process.
void die_with(int parent) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  while (getppid() == parent) usleep(100'000);
  kill(0, SIGKILL);
}

}  // namespace

void die(const char* cause) {
  say("%s", cause);
  say_where_and_exit(nullptr);
}

SettingUp::SettingUp() { *progress_counter = *progress_counter | setting_up_bit; }

SettingUp::~SettingUp() { *progress_counter = (*progress_counter & ~setting_up_bit) + 1; }

void report_to(std::byte* page, std::size_t bytes) {
  progress_counter = reinterpret_cast<std::uint64_t*>(page);
  last_words = reinterpret_cast<char*>(page) + sizeof(std::uint64_t);
  last_words_end = reinterpret_cast<char*>(page) + bytes;
}

void supervise(int parent) {
  catch_crashes();
  std::thread(die_with, parent).detach();
}

void supervise_and_restart(const std::vector<std::string>& command) {
  for (const std::string& word : command) restart_command.push_back(strdup(word.c_str()));
  restart_command.push_back(nullptr);
  catch_crashes();
}

}  // namespace anytile::sim
