#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <optional>
#include <thread>

namespace anytile::cpu {

// Ends a launch when its time is up, or when a Python signal handler raises, as Ctrl-C's does.
class Watch {
 public:
  explicit Watch(double timeout) : timeout_(timeout) {}

  // For any of the launch's threads, without the GIL. It is cheap enough to ask before every task.
  bool stopped();

  // For the calling thread, with the GIL, once the launch is over.
  void raise_if_stopped();

 private:
  void run_signal_handlers();

  const double timeout_;
  const std::thread::id caller_ = std::this_thread::get_id();
  double started_ = 0, next_signal_check_ = 0;
  std::atomic<bool> stopped_ = false;
  std::optional<nanobind::python_error> interruption_;
};

}  // namespace anytile::cpu
