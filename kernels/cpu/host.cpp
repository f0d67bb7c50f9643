// Runs an exported kernel, with a thread for each core. anytile has a pool of its own, and does not build
// this.
#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

#include "launch.hpp"

namespace anytile::cpu {

extern "C" void run(const Launch&);

namespace {

struct Threads final : Pool {
  unsigned threads() const override { return larger(1, std::thread::hardware_concurrency()); }

  void run(Size count, Task task, const void* context) const override {
    std::atomic<Size> next = 0;
    const auto work = [&] {
      for (Size index; (index = next++) < count;) task(context, index);
    };
    std::vector<std::thread> others;
    while (others.size() + 1 < smaller(count, threads())) others.emplace_back(work);
    work();
    for (std::thread& other : others) other.join();
  }
};

struct Heap final : Allocator {
  void* acquire(Size bytes) override {
    piece = std::aligned_alloc(64, round_up(bytes + 1, 64));
    if (!piece) ran_out = true;
    return piece;
  }
  void release() override { std::free(piece); }

  static inline thread_local void* piece;
  std::atomic<bool> ran_out = false;
};

}  // namespace

// False if there was too little working memory.
extern "C" bool launch(void* const* arrays, const Scalar* scalars, const Size* grid, Size elements) {
  const Threads threads;
  Heap heap;
  run({arrays, scalars, grid, elements, /*cache_bytes=*/512 << 10, &threads, &heap});
  return !heap.ran_out;
}

}  // namespace anytile::cpu
