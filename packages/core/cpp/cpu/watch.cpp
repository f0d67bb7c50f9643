#include "watch.hpp"

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "thread_allocator.hpp"

namespace anytile::cpu {
namespace {

namespace nb = nanobind;

constexpr double signal_check_seconds = 0.1;  // taking the GIL can cost 5 ms

double coarse_seconds() {
  timespec now;
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec + 1e-9 * now.tv_nsec;
}

}  // namespace

bool Watch::stopped() {
  if (std::this_thread::get_id() == caller_ && !stopped_.load(std::memory_order_relaxed)) {
    const double now = coarse_seconds();
    if (started_ == 0) {
      started_ = now;
      next_signal_check_ = now + signal_check_seconds;
    } else if (now - started_ > timeout_) {
      stopped_ = true;
    } else if (now > next_signal_check_) {
      next_signal_check_ = now + signal_check_seconds;
      if (syscall(SYS_gettid) == getpid()) run_signal_handlers();  // Python runs them on its main thread
    }
  }
  return stopped_.load(std::memory_order_relaxed);
}

void Watch::run_signal_handlers() {
  const ThreadAllocator::SetAside scratch;  // a handler may launch a kernel of its own
  const nb::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() == 0) return;
  interruption_.emplace();
  stopped_ = true;
}

void Watch::raise_if_stopped() {
  if (interruption_) throw std::move(*interruption_);
  if (!stopped_) return;
  const nb::str message(
      "a kernel on cpu timed out after {:g} s, and left its results unfinished; "
      "open the device with a larger timeout=, or with none");
  PyErr_SetObject(nb::module_::import_("anytile").attr("KernelFault").ptr(), message.format(timeout_).ptr());
  throw nb::python_error();
}

}  // namespace anytile::cpu
