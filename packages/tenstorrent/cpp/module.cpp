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
#include "block_floats.hpp"
#include "chip.hpp"
#include "window.hpp"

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
               std::vector<Coordinates> l1_banks, uint32_t dram_alignment, uint32_t l1_size,
               uint32_t overflow_bytes, uint64_t accesses_to_watch) {
  [[maybe_unused]] static const bool exported = (export_symbols(), true);
  new (self)
      Chip({std::move(workers), columns, std::move(banks), std::move(l1_banks), dram_alignment, l1_size},
           overflow_bytes, accesses_to_watch);
}

using NetworkFields =
    std::tuple<int, int, uint32_t, uint32_t, double, Cycles, Cycles, Cycles, Cycles, Cycles, Cycles, Cycles>;

void add_network(Chip& self, const NetworkFields& fields, const std::vector<Coordinates>& workers) {
  self.add_network(std::apply([](auto... each) { return NetworkModel{each...}; }, fields), workers);
}

using Sizes = std::vector<uint32_t>;

void add_buffer(Chip& self, bool in_dram, uint32_t address, uint32_t page_size, uintptr_t data,
                std::size_t bytes, bool writable, std::optional<std::tuple<Sizes, Sizes, Sizes>> shards,
                uint64_t serial, bool starts_unwritten) {
  Buffer buffer{address, page_size, 0, reinterpret_cast<std::byte*>(data), bytes, writable, {}};
  if (shards) buffer.shards = {std::get<0>(*shards), std::get<1>(*shards), std::get<2>(*shards)};
  buffer.starts_unwritten = starts_unwritten;
  self.add_buffer(in_dram, std::move(buffer), serial);
}

void add_raw_buffer(Chip& self, bool in_dram, uint32_t address, uint32_t end, uintptr_t data,
                    std::size_t bytes, std::size_t bank_pitch) {
  self.add_raw_buffer(in_dram,
                      {address, 1, 1, reinterpret_cast<std::byte*>(data), bytes, true, {}, end, bank_pitch});
}

void add_circular_buffer(
    Chip& self, const std::vector<int>& cores,
    const std::vector<std::tuple<uint32_t, uint32_t, uint8_t, uint32_t, uint32_t>>& given, uint32_t address,
    uint32_t bytes, bool on_buffer) {
  std::vector<CircularBufferIndex> indices;
  for (const auto& [index, page_size, format, rows, columns] : given)
    indices.push_back({index, page_size, {DataFormat{format}, {rows, columns}}});
  self.add_circular_buffer(cores, indices, address, bytes, on_buffer);
}

void convert_block_floats(bool encodes, uintptr_t words, uintptr_t packed, std::size_t tiles, uint8_t code,
                          uint32_t rows, uint32_t columns) {
  const auto [format, shape] = TileLayout{DataFormat{code}, {rows, columns}};
  for (std::size_t each = 0; each < tiles; ++each) {
    uint32_t* values = reinterpret_cast<uint32_t*>(words) + each * shape.elements();
    std::byte* tile = reinterpret_cast<std::byte*>(packed) + each * tile_bytes(format, shape);
    encodes ? encode_block_floats(values, shape.elements(), format, BlockRounding::host, tile)
            : decode_block_floats(tile, shape.elements(), format, values);
  }
}

void add_kernel(Chip& self, std::string name, std::vector<std::filesystem::path> libraries,
                std::vector<int> cores, std::vector<std::vector<uint32_t>> arguments,
                std::vector<uint32_t> common_arguments,
                std::optional<std::tuple<bool, bool, int, uint64_t, bool>> compute) {
  const KernelImage image{std::move(name), std::move(libraries), std::move(cores), std::move(arguments),
                          std::move(common_arguments)};
  if (!compute) return self.add_kernel(image, nullptr);
  const auto [fp32_dst, full_sync, phases, unpack_to_dst, precise_bfp8] = *compute;
  const ComputeOptions options{fp32_dst, full_sync, phases, unpack_to_dst, precise_bfp8};
  self.add_kernel(image, &options);
}

}  // namespace

NB_MODULE(_native, module) {
  module.attr("ARGUMENTS_BASE") = arguments_base;
  module.attr("OVERFLOW_BASE") = overflow_base;
  module.attr("OVERFLOW_SIZE") = overflow_size;

  module.def("largest_magnitude", [](uintptr_t values, std::size_t count, int element_bytes) {
    return element_bytes == 2 ? largest_magnitude(reinterpret_cast<const uint16_t*>(values), count)
                              : largest_magnitude(reinterpret_cast<const uint32_t*>(values), count);
  });

  module.def("are_tiles_of", [](uintptr_t tiles, uintptr_t matrix, std::size_t rows, std::size_t columns) {
    return are_tiles_of(reinterpret_cast<const uint16_t*>(tiles), reinterpret_cast<const uint16_t*>(matrix),
                        rows, columns);
  });

  module.def("map_l1_on_demand", map_l1_on_demand);
  module.def("convert_block_floats", convert_block_floats);

  nb::class_<Chip>(module, "Chip")
      .def("__init__", make_chip)
      .def("add_buffer", add_buffer, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg(), nb::arg())
      .def("add_network", add_network)
      .def("add_raw_buffer", add_raw_buffer)
      .def("add_circular_buffer", add_circular_buffer)
      .def("add_semaphore", &Chip::add_semaphore)
      .def("add_kernel", add_kernel, nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_rw("joined_pages", &Chip::joined_pages);
}
