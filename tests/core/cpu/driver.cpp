// Runs a kernel with no Python, so that it can be built for another CPU.
// Usage: driver ELEMENTS FILE...  The files hold the grid, the scalars and then each array, which is
// rewritten.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launch.hpp"

using namespace anytile;
using namespace anytile::cpu;

extern "C" void run(const Launch&);

struct : Pool {
  unsigned threads() const override { return 3; }
  void run(Size count, Task task, const void* context) const override {
    while (count--) task(context, count);
  }
} backwards;

struct : Allocator {
  void* acquire(Size bytes) override { return piece = aligned_alloc(64, round_up(bytes, 64)); }
  void release() override { free(piece); }
  void* piece;
} allocator;

int main(int argc, char** argv) {
  void* files[32];
  for (int position = 2; position < argc; ++position) {
    const int file = open(argv[position], O_RDWR);
    files[position - 2] =
        mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  run({files + 2, static_cast<Scalar*>(files[1]), static_cast<Size*>(files[0]), strtoul(argv[1], nullptr, 10),
       256 << 10, &backwards, &allocator});
}
