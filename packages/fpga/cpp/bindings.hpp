// Each part of the module adds its own names to it.
#pragma once

#include <nanobind/nanobind.h>

namespace anytile::fpga {

void bind_stream_driver(nanobind::module_& module);
void bind_serial_line(nanobind::module_& module);
void bind_opencl_host(nanobind::module_& module);
void bind_hls(nanobind::module_& module);

}  // namespace anytile::fpga
