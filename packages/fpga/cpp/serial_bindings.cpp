#include "bindings.hpp"
#include "serial_line.hpp"

namespace anytile::fpga {

void bind_serial_line(nanobind::module_& module) {
  namespace nb = nanobind;
  nb::class_<SerialLine>(module, "SerialLine")
      .def("__init__",
           [](SerialLine* line, std::uintptr_t create_model, double clocks_per_bit, int waveform) {
             std::unique_ptr<anytile_rtl::Model> board(
                 reinterpret_cast<anytile_rtl::CreateModel*>(create_model)(waveform));
             new (line) SerialLine(std::move(board), clocks_per_bit);
           })
      .def("write", [](SerialLine& line, nb::bytes data) { line.write({data.c_str(), data.size()}); })
      .def("read",
           [](SerialLine& line, std::int64_t patience) {
             const auto byte = line.read(patience);
             return byte ? nb::bytes(&*byte, 1) : nb::bytes("");
           })
      .def_prop_ro("clocks", &SerialLine::clocks);
}

}  // namespace anytile::fpga
