// The worker's handle on the HLS simulator.
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.hpp"
#include "hls/launch.hpp"

namespace anytile::fpga {

void bind_hls(nanobind::module_& module) {
  namespace nb = nanobind;
  using Row = std::tuple<std::string, int, std::uintptr_t, std::size_t, std::size_t>;

  module.def("prepare_hls", [](std::string name, nb::bytes library, bool is_private, bool is_generated,
                               const std::vector<Row>& rows, std::map<std::string, std::uint32_t> depths,
                               bool may_shrink, std::map<std::string, double> fillers) {
    hls::Launch launch{name, library.c_str(),   is_private, is_generated,
                       {},   std::move(depths), may_shrink, std::move(fillers)};
    for (const auto& [label, kind, address, bytes, word_bytes] : rows) {
      launch.arguments.push_back(
          {label, hls::Argument::Kind{kind}, reinterpret_cast<void*>(address), bytes, word_bytes});
    }
    hls::prepare(std::move(launch));
  });

  module.def("hls_results", [] {
    const hls::Results results = hls::results();
    nb::list depths, polls;
    for (const auto& [name, depth] : results.depths) {
      depths.append(nb::make_tuple(name, depth.declared, depth.word_bytes));
    }
    for (const auto& poll : results.polls)
      polls.append(nb::make_tuple(poll.actor, poll.channel, poll.wants_room));
    nb::dict unwritten;
    for (const auto& [name, read] : results.unwritten) unwritten[name.c_str()] = nb::bytes(read.c_str());
    return nb::make_tuple(results.status, results.calls, depths, polls, unwritten, results.digest);
  });
}

}  // namespace anytile::fpga
