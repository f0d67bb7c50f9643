#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "opencl_host.hpp"

namespace anytile::fpga {

void bind_opencl_host(nanobind::module_& module) {
  namespace nb = nanobind;
  using Buffer = OpenClHost::Buffer;
  using Calls = std::vector<std::vector<std::variant<const Buffer*, nb::bytes>>>;
  static constexpr auto contents = [](const nb::bytes& bytes) {
    return std::string(bytes.c_str(), bytes.size());
  };

  nb::class_<Buffer>(module, "OpenClBuffer");
  nb::class_<OpenClHost>(module, "OpenClHost")
      .def("__init__", [](OpenClHost* host, const nb::bytes& library, const std::string& platform,
                          std::size_t index) { new (host) OpenClHost(contents(library), platform, index); })
      .def("compile",
           [](OpenClHost& host, const std::string& source, const std::string& options) {
             const std::string binary = host.compile(source, options);
             return nb::bytes(binary.data(), binary.size());
           })
      .def("load", [](OpenClHost& host, const nb::bytes& binary,
                      const std::vector<std::string>& kernels) { host.load(contents(binary), kernels); })
      .def("allocate", &OpenClHost::allocate)
      .def("write", [](OpenClHost& host, const Buffer& buffer, std::uintptr_t address,
                       std::size_t bytes) { host.write(buffer, reinterpret_cast<void*>(address), bytes); })
      .def("read", [](OpenClHost& host, const Buffer& buffer, std::uintptr_t address,
                      std::size_t bytes) { host.read(buffer, reinterpret_cast<void*>(address), bytes); })
      .def("copy", &OpenClHost::copy)
      .def("run", &OpenClHost::run)
      .def("set_arguments", [](OpenClHost& host, const Calls& calls) {
        std::vector<std::vector<OpenClHost::Argument>> arguments;
        for (const auto& call : calls) {
          auto& converted = arguments.emplace_back();
          for (const auto& argument : call) {
            if (const auto* value = std::get_if<nb::bytes>(&argument)) {
              converted.emplace_back(contents(*value));
            } else {
              converted.emplace_back(std::get<const Buffer*>(argument));
            }
          }
        }
        host.set_arguments(arguments);
      });
}

}  // namespace anytile::fpga
