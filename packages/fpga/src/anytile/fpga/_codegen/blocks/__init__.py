"""Any block kernel as HLS or OpenCL: a compute unit, and units that load and store its blocks."""
