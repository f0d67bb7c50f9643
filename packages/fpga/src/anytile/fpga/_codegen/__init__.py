"""From a group to a circuit, and from that to Verilog, HLS C++ or OpenCL."""
