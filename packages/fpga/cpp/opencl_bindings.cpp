#include <nanobind/stl/set.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "opencl_host.hpp"

namespace anytile::fpga {

void bind_opencl_host(nanobind::module_& module) {
  namespace nb = nanobind;
  using Regions = std::vector<std::tuple<std::uintptr_t, std::size_t, bool, bool, std::string>>;
  using Calls = std::vector<std::vector<std::variant<std::size_t, nb::bytes>>>;
  static constexpr auto contents = [](const nb::bytes& bytes) {
    return std::string(bytes.c_str(), bytes.size());
  };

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
      .def("keep_only", &OpenClHost::keep_only)
      .def_rw("bytes_copied", &OpenClHost::bytes_copied)
      .def("run", [](OpenClHost& host, const Regions& regions, const Calls& calls, double seconds) {
        std::vector<OpenClHost::Buffer> buffers;
        for (const auto& [address, bytes, is_input, is_output, held] : regions) {
          buffers.push_back({reinterpret_cast<void*>(address), bytes, is_input, is_output, held});
        }
        std::vector<std::vector<OpenClHost::Argument>> arguments;
        for (const auto& call : calls) {
          auto& converted = arguments.emplace_back();
          for (const auto& argument : call) {
            if (const auto* value = std::get_if<nb::bytes>(&argument)) {
              converted.emplace_back(contents(*value));
            } else {
              converted.emplace_back(std::get<std::size_t>(argument));
            }
          }
        }
        return host.run(buffers, arguments, seconds);
      });
}

}  // namespace anytile::fpga
