#include "program.hpp"

#include "float_mode.hpp"
#include "thread_allocator.hpp"
#include "watch.hpp"

namespace anytile::cpu {

namespace nb = nanobind;

Program::Program(nb::object library, std::uintptr_t entry, unsigned threads, double timeout, Size cache_bytes,
                 bool tabulate)
    : library_(std::move(library)),
      entry_(reinterpret_cast<Entry>(entry)),
      threads_(threads),
      timeout_(timeout),
      cache_bytes_(cache_bytes),
      may_tabulate_(tabulate) {}

void Program::run(void* const* arrays, const Scalar* scalars, const Size* grid, Size elements) {
  ThreadAllocator allocator;
  Watch watch(timeout_);
  const ThreadPool pool(threads_, &watch);
  {
    const nb::gil_scoped_release unlocked;
    const StandardFloatMode mode;
    const Launch launch{arrays, scalars, grid, elements, cache_bytes_, &pool, &allocator};
    if (const Table* table = table_for(launch)) {
      table->run(launch);
    } else {
      entry_(launch);
    }
  }
  watch.raise_if_stopped();
  if (const Size bytes = allocator.refused) {
    PyErr_Format(nb::module_::import_("anytile").attr("ResourceError").ptr(),
                 "a kernel on cpu needs %zu MiB of working memory for a thread, and the host has no more; "
                 "use shorter rows, or drop arrays that are no longer needed",
                 divide_up(bytes, 1 << 20));
    throw nb::python_error();
  }
}

const Table* Program::table_for(const Launch& launch) {
  if (launch.elements < Table::fewest_elements) return nullptr;
  // Other threads go on computing while the first builds the table.
  if (may_tabulate_.load(std::memory_order_relaxed) && may_tabulate_.exchange(false)) {
    table_owner_ = Table::if_faster(entry_, launch);
    table_ = table_owner_.get();
  }
  return table_;
}

}  // namespace anytile::cpu
