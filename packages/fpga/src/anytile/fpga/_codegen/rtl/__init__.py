"""A circuit as Verilog, by way of Amaranth."""
