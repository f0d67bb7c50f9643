#include "bindings.hpp"

NB_MODULE(_native, module) {
  anytile::fpga::bind_stream_driver(module);
  anytile::fpga::bind_serial_line(module);
  anytile::fpga::bind_opencl_host(module);
  anytile::fpga::bind_hls(module);
}
