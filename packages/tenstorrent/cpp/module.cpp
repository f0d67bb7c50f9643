#include <dlfcn.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "arithmetic.hpp"
#include "chip.hpp"

namespace nb = nanobind;
using namespace anytile::tensix;

namespace {

// Python loads a module privately, but kernels link against this one.
void export_symbols() {
  Dl_info self;
  if (!dladdr(reinterpret_cast<void*>(export_symbols), &self) ||
      !dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL)) {
    throw std::runtime_error("cannot make the simulator visible to kernels");
  }
}

void make_chip(Chip* self, std::vector<Coordinates> workers, int columns, std::vector<Coordinates> banks,
               uint32_t dram_alignment, uint32_t l1_size, double noc_rate, double dram_rate, bool timed,
               uint32_t overflow_bytes) {
  [[maybe_unused]] static const bool exported = (export_symbols(), true);
  new (self)
      Chip({std::move(workers), columns, std::move(banks), dram_alignment, l1_size, noc_rate, dram_rate},
           timed, overflow_bytes);
}

void add_buffer(Chip& self, bool in_dram, uint32_t address, uint32_t page_size, uintptr_t data,
                std::size_t bytes, bool writable) {
  self.add_buffer(in_dram, address, page_size, reinterpret_cast<std::byte*>(data), bytes, writable);
}

void add_circular_buffer(Chip& self, const std::vector<int>& cores, const std::vector<uint32_t>& indices,
                         uint32_t address, uint32_t pages, uint32_t page_size, uint8_t format) {
  self.add_circular_buffer(cores, indices, address, pages, page_size, DataFormat{format});
}

void add_kernel(Chip& self, std::string name, std::vector<std::filesystem::path> libraries,
                std::vector<int> cores, std::vector<std::vector<uint32_t>> arguments,
                std::vector<uint32_t> common_arguments,
                std::optional<std::tuple<bool, bool, int, uint64_t>> compute) {
  const KernelImage image{std::move(name), std::move(libraries), std::move(cores), std::move(arguments),
                          std::move(common_arguments)};
  if (!compute) return self.add_kernel(image, nullptr);
  const auto [fp32_dst, full_sync, phases, unpack_to_dst] = *compute;
  const ComputeOptions options{fp32_dst, full_sync, phases, unpack_to_dst};
  self.add_kernel(image, &options);
}

}  // namespace

NB_MODULE(_native, module) {
  module.attr("ARGUMENTS_BASE") = arguments_base;
  module.attr("OVERFLOW_BASE") = overflow_base;
  module.attr("OVERFLOW_SIZE") = overflow_size;

  module.def("largest_magnitude", [](uintptr_t values, std::size_t count) {
    return largest_magnitude(reinterpret_cast<const uint16_t*>(values), count);
  });

  nb::class_<Chip>(module, "Chip")
      .def("__init__", make_chip)
      .def("add_buffer", add_buffer)
      .def("add_circular_buffer", add_circular_buffer)
      .def("add_semaphore", &Chip::add_semaphore)
      .def("add_kernel", add_kernel, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_rw("joined_pages", &Chip::joined_pages);
}
