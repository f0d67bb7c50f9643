// libxrt_coreutil for the simulator: it carries the requests of xrt.h to server.py, which it starts.
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>

namespace {

// The server has said why it ended. A host might go on after an exception, and pass.
[[noreturn]] void end_host(const char* why) {
  std::fflush(nullptr);
  std::fprintf(stderr, "xrt (simulated): %s\n", why);
  std::_Exit(1);
}

int start_server() {
  char* program = std::getenv("ANYTILE_NPU_SERVER");
  if (!program) end_host("this program is linked with the simulator; run it under `anytile sdk npu`");
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) end_host("cannot make a socket");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  char* arguments[] = {program, nullptr};
  if (pid_t child; posix_spawn(&child, program, &actions, nullptr, arguments, environ) != 0) {
    end_host("cannot start the simulator");
  }
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  return ends[0];
}

void move_bytes(bool sends, char* data, std::uint64_t bytes) {
  static const int server = start_server();
  while (bytes > 0) {
    const ssize_t moved = sends ? send(server, data, bytes, MSG_NOSIGNAL) : recv(server, data, bytes, 0);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) end_host("the launch did not finish");
    data += moved;
    bytes -= moved;
  }
}

std::uint64_t move_number(bool sends, std::uint64_t number = 0) {
  move_bytes(sends, reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) void anytile_xrt_fail(bool now) {
  const auto end = [] { end_host("a launch did not finish"); };
  now ? end() : void(std::atexit(end));
}

// `room` gives the place for each field of the reply.
extern "C" __attribute__((visibility("default"))) void anytile_xrt_exchange(
    std::size_t count, const char* const* fields, const std::size_t* sizes,
    char* (*room)(void* reply, std::size_t bytes), void* reply) {
  static std::mutex turn;
  const std::lock_guard lock(turn);
  std::fflush(nullptr);  // what kernels print comes after what the host has
  move_number(true, count);
  for (std::size_t index = 0; index < count; ++index) {
    move_bytes(true, const_cast<char*>(fields[index]), move_number(true, sizes[index]));
  }
  for (std::uint64_t left = move_number(false); left > 0; --left) {
    const std::uint64_t bytes = move_number(false);
    move_bytes(false, room(reply, bytes), bytes);
  }
}
