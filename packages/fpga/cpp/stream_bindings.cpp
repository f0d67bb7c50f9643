#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "bindings.hpp"
#include "stream_driver.hpp"

namespace anytile::fpga {
namespace {

namespace nb = nanobind;
using namespace nb::literals;

using AxisTuple = std::tuple<std::int64_t, std::int64_t, std::int64_t>;
using PortTuple = std::tuple<std::string, std::uintptr_t, int, std::vector<AxisTuple>>;

std::vector<Port> ports(const std::vector<PortTuple>& described) {
  std::vector<Port> result;
  for (const auto& [name, address, element_bytes, axes] : described) {
    Port& port = result.emplace_back(Port{name, address, element_bytes, {}});
    for (const auto& [size, stride, step] : axes) port.axes.push_back({size, stride, step});
  }
  return result;
}

nb::tuple drive_streams(std::uintptr_t create_model, const std::vector<PortTuple>& inputs,
                        const std::vector<PortTuple>& outputs,
                        std::vector<std::pair<std::string, std::uint32_t>> scalars,
                        std::vector<std::string> probes, std::int64_t patience,
                        std::optional<std::uint64_t> stall_seed, bool tracing, int waveform) {
  const Job job{ports(inputs), ports(outputs), std::move(scalars), std::move(probes), patience,
                stall_seed,    tracing};
  Outcome outcome;
  {
    nb::gil_scoped_release released;
    const std::unique_ptr<anytile_rtl::Model> model(
        reinterpret_cast<anytile_rtl::CreateModel*>(create_model)(waveform));
    outcome = drive(*model, job);
  }
  nb::dict activity;
  for (const auto& [name, seen] : outcome.activity)
    activity[name.c_str()] = nb::make_tuple(seen.cycles, seen.highest, seen.last, seen.spans);
  return nb::make_tuple(outcome.cycles, outcome.stalled, outcome.violation, activity);
}

}  // namespace

void bind_stream_driver(nb::module_& module) {
  module.def("drive_streams", drive_streams, "create_model"_a, "inputs"_a, "outputs"_a, "scalars"_a,
             "probes"_a, "patience"_a, "stall_seed"_a.none(), "tracing"_a, "waveform"_a);
}

}  // namespace anytile::fpga
