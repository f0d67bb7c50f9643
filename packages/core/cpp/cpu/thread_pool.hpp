#pragma once

#include "anytile/pool.hpp"

namespace anytile::cpu {

class Watch;

// A claim on the process's one set of worker threads, which start when they are first needed.
class ThreadPool final : public Pool {
 public:
  static constexpr unsigned most_threads = 1024;

  // With `threads` of 0, one for each core that the calling thread may run on.
  constexpr explicit ThreadPool(unsigned threads = 0, Watch* watch = nullptr)
      : threads_(threads), watch_(watch) {}

  // The calling thread has just changed its affinity, which a job would otherwise notice a little later.
  static void follow_affinity();

  unsigned threads() const override;
  void run(Size count, Task task, const void* context) const override;
  bool stopped() const override;

 private:
  unsigned threads_;
  Watch* watch_;
};

}  // namespace anytile::cpu
