// Shared mappings, and DLPack export of types that NumPy cannot export.
#include <fcntl.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <new>
#include <string_view>

namespace nb = nanobind;

namespace {

using Bytes = nb::ndarray<nb::numpy, std::uint8_t, nb::ndim<1>>;

constexpr std::size_t mapping_guard_bytes = std::size_t{1} << 16;

// Python's mmap keeps a descriptor open for each mapping, which would cap the number of buffers.
Bytes map_file(int descriptor, std::int64_t offset, std::size_t bytes, bool writable, bool shared,
               bool populate) {
  struct Reservation {
    void* start;
    std::size_t bytes;
    ~Reservation() { munmap(start, bytes); }
  };
  const std::size_t reserved = bytes + 2 * mapping_guard_bytes;
  void* start = mmap(nullptr, reserved, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  nb::capsule owner(new Reservation{start, reserved},
                    [](void* reservation) noexcept { delete static_cast<Reservation*>(reservation); });

  void* data = mmap(
      static_cast<char*>(start) + mapping_guard_bytes, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ,
      MAP_FIXED | (shared ? MAP_SHARED : MAP_PRIVATE) | (populate ? MAP_POPULATE : 0), descriptor, offset);
  if (data == MAP_FAILED) throw std::bad_alloc();
  return Bytes(data, {bytes}, owner);
}

// Replaces a mapping in one step, so that pointers into it stay good.
void remap_file(std::uintptr_t address, int descriptor, std::int64_t offset, std::size_t bytes, bool shared) {
  const int flags = MAP_FIXED | (shared ? MAP_SHARED : MAP_PRIVATE | MAP_NORESERVE);
  void* const start = reinterpret_cast<void*>(address);
  if (mmap(start, bytes, PROT_READ | PROT_WRITE, flags, descriptor, offset) != start) throw std::bad_alloc();
}

// Copies memory to a file, and maps the file in its place. The GIL keeps Python from writing in between.
void move_to_file(std::uintptr_t address, int descriptor, std::int64_t offset, std::size_t bytes) {
  for (std::size_t done = 0; done < bytes;) {
    const auto written =
        pwrite(descriptor, reinterpret_cast<char*>(address) + done, bytes - done, offset + done);
    if (written < 0 && errno != EINTR) throw std::bad_alloc();
    if (written > 0) done += written;
  }
  remap_file(address, descriptor, offset, bytes, true);
}

void discard_pages(int descriptor, std::int64_t offset, std::int64_t bytes) {
  fallocate(descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

void relabel_as_bfloat16(const nb::capsule& capsule) {
  struct Versioned {  // DLManagedTensorVersioned. The older DLManagedTensor starts with its tensor.
    std::uint32_t version[2];
    void *context, *deleter;
    std::uint64_t flags;
    nb::dlpack::dltensor tensor;
  };
  auto* tensor = std::string_view(capsule.name()) == "dltensor_versioned"
                     ? &static_cast<Versioned*>(capsule.data())->tensor
                     : static_cast<nb::dlpack::dltensor*>(capsule.data());
  tensor->dtype.code = static_cast<std::uint8_t>(nb::dlpack::dtype_code::Bfloat);
}

}  // namespace

void bind_memory(nb::module_& module) {
  module.def("map_file", map_file, nb::arg("descriptor"), nb::arg("offset"), nb::arg("nbytes"), nb::kw_only(),
             nb::arg("writable") = true, nb::arg("shared") = true, nb::arg("populate") = false);
  module.def("remap_file", remap_file, nb::arg("address"), nb::arg("descriptor"), nb::arg("offset"),
             nb::arg("nbytes"), nb::kw_only(), nb::arg("shared"));
  module.def("move_to_file", move_to_file);
  module.def("discard_pages", discard_pages);
  module.def("relabel_as_bfloat16", relabel_as_bfloat16);
}
