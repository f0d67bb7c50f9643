#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <memory>

#include "table.hpp"
#include "thread_pool.hpp"

namespace anytile::cpu {

// A loaded kernel. Any number of threads may run it at once.
class Program {
 public:
  // `tabulate` allows a table to stand in for a kernel from one bf16 to another.
  Program(nanobind::object library, std::uintptr_t entry, unsigned threads, double timeout, Size cache_bytes,
          bool tabulate);

  // Call it with the GIL, which it releases. Raises ResourceError if there is no memory to work in,
  // KernelFault after `timeout` seconds, and whatever a signal handler raises.
  void run(void* const* arrays, const Scalar* scalars, const Size* grid, Size elements);

  bool tabulated() const { return table_.load() != nullptr; }

 private:
  const Table* table_for(const Launch& launch);

  nanobind::object library_;  // keeps the code loaded
  Entry entry_;
  unsigned threads_;
  double timeout_;
  Size cache_bytes_;
  std::atomic<bool> may_tabulate_;
  std::unique_ptr<Table> table_owner_;
  std::atomic<const Table*> table_ = nullptr;
};

}  // namespace anytile::cpu
