"""Verilog, through CXXRTL."""
