"""Units joined by FIFOs, written in the C that Vitis HLS and Intel's OpenCL both take."""
