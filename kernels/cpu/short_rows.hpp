// Runs a map over many short rows as one over fewer long ones, which fill their vectors.
#pragma once

#include "launch.hpp"

namespace anytile::cpu {

struct RowArray {
  int stride;  // which scalar holds the distance between its rows
  Size element_bytes;
};

// `columns` says which scalar holds the length of a row. Rows can be joined if each array either has them
// one after another, or is a single row, as a bias is. That row is then repeated in a copy.
template <int arrays, int scalars>
void join_short_rows(const Launch& launch, int columns, const RowArray (&layouts)[arrays],
                     void (*run)(const Launch&)) {
  const Size rows = launch.grid[0], length = launch.scalars[columns].integer;
  Size repeated_bytes = 0;
  for (const auto [stride, element_bytes] : layouts) {
    const Size distance = launch.scalars[stride].integer;
    if (distance && distance != length) return run(launch);
    if (!distance) repeated_bytes += element_bytes * length;
  }
  alignas(64) char copies[16 << 10];
  const Size room = (sizeof copies - 64 * arrays) / larger(repeated_bytes, 1);
  Size joined = smaller(smaller(rows, room), program_width / length);
  if (joined > 32) joined -= joined % 32;  // so that each joined row ends with a whole vector
  if (joined < 4) return run(launch);

  void* pointers[arrays];
  Scalar numbers[scalars];
  __builtin_memcpy(pointers, launch.arrays, sizeof pointers);
  __builtin_memcpy(numbers, launch.scalars, sizeof numbers);
  for (Size array = 0, used = 0; array < arrays; ++array) {
    if (numbers[layouts[array].stride].integer *= joined) continue;
    const Size row = length * layouts[array].element_bytes, all = row * joined;
    char* copy = static_cast<char*>(__builtin_memcpy(copies + used, pointers[array], row));
    for (Size done = row; done < all; done *= 2)
      __builtin_memcpy(copy + done, copy, smaller(done, all - done));
    pointers[array] = copy;
    used += round_up(all, 64);
  }

  const auto run_rows = [&](Size count, Size each) {
    const Size grid[] = {count, 1};
    numbers[columns].integer = each * length;
    run({pointers, numbers, grid, count * each * length, launch.cache_bytes, launch.pool, launch.allocator});
  };
  run_rows(rows / joined, joined);
  if (rows % joined == 0) return;
  for (Size array = 0; array < arrays; ++array) {
    const auto [stride, element_bytes] = layouts[array];
    pointers[array] =
        static_cast<char*>(pointers[array]) + rows / joined * numbers[stride].integer * element_bytes;
  }
  run_rows(1, rows % joined);
}

}  // namespace anytile::cpu
