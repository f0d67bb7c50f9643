"""Builds a kernel in Amaranth, from the operators in kernels/fpga/rtl. A cached kernel never imports this."""
