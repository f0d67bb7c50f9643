#include "connection.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <system_error>

namespace anytile::metalium {

void end_process(std::string_view message) {
  std::cout.flush();
  fmt::println(stderr, "{}", message);
  std::fflush(nullptr);
  std::_Exit(EXIT_FAILURE);  // a host may catch an exception and go on to report success
}

namespace {

constexpr int servers_descriptor = 3;
enum Status : uint64_t { done, refused, faulted };

int start_server() {
  const char *python = std::getenv("ANYTILE_METALIUM_PYTHON"), *start = std::getenv("ANYTILE_METALIUM_START");
  if (!python || !start)
    end_process(
        "This program was built against anytile's Metalium; run it with `anytile sdk tenstorrent -- "
        "COMMAND`.");
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot start the simulator");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], servers_descriptor);
  const char* command[] = {python, "-I", "-c", start, nullptr};
  const int error = posix_spawn(nullptr, python, &actions, nullptr, const_cast<char**>(command), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  if (error) {
    close(ends[0]);
    throw std::system_error(error, std::generic_category(),
                            fmt::format("cannot start the simulator with {}", python));
  }
  return ends[0];
}

template <typename Byte>
void transfer(int socket, std::span<Byte> rest) {
  while (!rest.empty()) {
    ssize_t moved;
    if constexpr (std::is_const_v<Byte>) {
      moved = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    } else {
      moved = recv(socket, rest.data(), rest.size(), 0);
    }
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) end_process("The simulator's process has ended, so this one cannot go on.");
    rest = rest.subspan(moved);
  }
}

}  // namespace

// Bytes above ASCII pass as they are, as a path need not be UTF-8.
Json::Json(std::string_view string) : text("\"") {
  for (char each : string) {
    const auto code = static_cast<unsigned char>(each);
    text += code < ' ' || each == '"' || each == '\\' ? fmt::format("\\u{:04x}", code) : std::string(1, each);
  }
  text += '"';
}

Json Json::object(std::initializer_list<std::pair<const char*, Json>> fields) {
  Json all;
  all.text = "{";
  for (const auto& [name, value] : fields)
    all.text += fmt::format("{}\"{}\":{}", all.text.size() > 1 ? "," : "", name, value.text);
  all.text += '}';
  return all;
}

std::vector<uint32_t> call(const char* method, const Json& arguments, std::span<const std::byte> sent,
                           std::span<std::byte> received) {
  static std::mutex turn;
  static const int socket = start_server();
  static const pid_t owner = getpid();
  if (getpid() != owner)
    throw std::runtime_error("a forked process cannot use the device that its parent opened");
  const std::lock_guard lock(turn);

  const std::string request = Json::list({method, arguments, sent.size()}).text + '\n';
  transfer(socket, std::as_bytes(std::span(request)));
  transfer(socket, sent);

  uint64_t header[2];
  transfer(socket, std::span<std::byte>(std::as_writable_bytes(std::span(header))));
  const auto [status, length] = header;
  if (status != done) {
    std::string message(length, 0);
    transfer(socket, std::as_writable_bytes(std::span(message)));
    if (status == faulted) end_process(message);
    throw std::runtime_error(message);
  }
  std::vector<uint32_t> numbers((length - received.size()) / sizeof(uint32_t));
  transfer(socket, std::as_writable_bytes(std::span(numbers)));
  transfer(socket, received);
  return numbers;
}

}  // namespace anytile::metalium
