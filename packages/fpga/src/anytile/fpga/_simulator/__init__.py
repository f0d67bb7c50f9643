"""Runs Verilog cycle by cycle, and HLS C++ on the engine."""
