"""Verilog from a group's circuit, and HLS C++ or OpenCL from a block kernel."""
